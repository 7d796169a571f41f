#include "bench/harness/timing.h"

#include "bench/harness/energy.h"
#include "compiler/frontend/tensors/elements.h"
#include "runtime/bundle.h"
#include "support/numbers.h"
#include "support/terminal/console.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Short turns spread a drift in clocks or temperature over all rows alike.
enum { RUNS_PER_TURN = 10, WARM_UP_RUNS = 50, PROBES = 21 };

typedef struct {
    Device *device;
    const Samples *samples;
    double energy_window_s;
    CUstream stream;
    CUevent marks[RUNS_PER_TURN + 1];
} Timer;

void set_virtual_clock(bool is_on) {
    if (is_on)
        setenv("WEFT_VIRTUAL_TIMING", "1", true);
    else
        unsetenv("WEFT_VIRTUAL_TIMING");
}

static void set_what_if(bool is_on) {
    if (is_on) {
        setenv("WEFT_VIRTUAL_COUNTER_COST", "200", true);
        setenv("WEFT_VIRTUAL_LAUNCH_COST", "50", true);
    } else {
        unsetenv("WEFT_VIRTUAL_COUNTER_COST");
        unsetenv("WEFT_VIRTUAL_LAUNCH_COST");
    }
}

static Status send_tensors(const Timer *timer, const Row *row, Arena *scratch) {
    const Session *session = timer->samples->session;
    if (row->restart)
        TRY(row->restart(row->state, timer->samples->values));
    for (int i = 0; i < session->tensor_count; i++) {
        const WeftTensor *tensor = weft_bundle_tensor(session->bundle, i);
        if (tensor->is_output) {
            TRY(DRIVER(timer->device, cuMemsetD8_v2(row->tensors[i], POISON_NAN, tensor->bytes)));
            continue;
        }
        Bytes bytes = elements_pack(&timer->samples->values[i], scratch);
        TRY(DRIVER(timer->device, cuMemcpyHtoD_v2(row->tensors[i], bytes.data, bytes.size)));
    }
    return BENCH(timer->device, cuCtxSynchronize());
}

static Status judge_outputs(const Timer *timer, const Row *row, Arena *scratch, Outcome *outcome) {
    const Session *session = timer->samples->session;
    TRY(DRIVER(timer->device, cuStreamSynchronize(timer->stream)));
    Tensor *values =
        arena_copy(scratch, timer->samples->values, (size_t)session->tensor_count * sizeof *values);
    Ints outputs = session_tensors(session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        Tensor *value = &values[*output];
        size_t bytes = weft_bundle_tensor(session->bundle, *output)->bytes;
        void *data = NEW(scratch, char, bytes);
        TRY(DRIVER(timer->device, cuMemcpyDtoH_v2(data, row->tensors[*output], bytes)));
        value->data = elements_unpack(data, value->type, shape_elements(&value->shape), scratch);
    }
    TRY(references_follow(timer->samples->references, values, scratch));
    FOR_EACH (int, output, outputs)
        judge_output(timer->samples, *output, &values[*output], false, outcome);
    return OK;
}

// A state moves on with each run, so only the first one's outputs are known.
static Status judge_later_run(const Timer *timer, const Row *row, Arena *scratch,
                              Outcome *outcome) {
    return timer->samples->session->bundle->delay_count
               ? OK
               : judge_outputs(timer, row, scratch, outcome);
}

static Status check_row(const Timer *timer, const Row *row, Arena *scratch, Outcome *outcome) {
    say_progress("checking %s", row->name);
    TRY(send_tensors(timer, row, scratch));
    TRY(row->enqueue(row->state, timer->stream));
    return judge_outputs(timer, row, scratch, outcome);
}

// Runs follow each other with no wait on the host, so a row that launches many kernels pays only
// for what the host cannot issue in time. The lead-in gives the row back its caches.
static Status take_turn(const Timer *timer, const Row *row, int lead_in, int runs,
                        Outcome *outcome) {
    Device *device = timer->device;
    for (int i = 0; i < lead_in; i++)
        TRY(row->enqueue(row->state, timer->stream));
    TRY(BENCH(device, cuEventRecord(timer->marks[0], timer->stream)));
    for (int i = 1; i <= runs; i++) {
        TRY(row->enqueue(row->state, timer->stream));
        TRY(BENCH(device, cuEventRecord(timer->marks[i], timer->stream)));
    }
    TRY(BENCH(device, cuEventSynchronize(timer->marks[runs])));
    for (int i = 1; i <= runs; i++) {
        double time_us = 0;
        TRY(device_elapsed_us(device, timer->marks[i - 1], timer->marks[i], &time_us));
        PUSH(device->arena, &outcome->times_us, time_us);
    }
    return OK;
}

static Status probe_finishes(const Timer *timer, const Row *row, Outcome *outcome) {
    Arena *arena = timer->device->arena;
    int models = weft_bundle_model_count(timer->samples->session->bundle);
    int probes = timer->device->driver.facts.is_virtual ? 1 : PROBES;
    double *medians_us = NEW(arena, double, models),
           (*seen_us)[PROBES] = arena_alloc(arena, (size_t)models, sizeof *seen_us);
    for (int probe = 0; probe < probes; probe++) {
        TRY(row->probe(row->state, timer->stream, medians_us));
        for (int m = 0; m < models; m++)
            seen_us[m][probe] = medians_us[m];
    }
    for (int m = 0; m < models; m++)
        medians_us[m] = quantile(seen_us[m], probes, 0.5);
    outcome->finishes_us = medians_us;
    return OK;
}

// After the first run: the rest of its period, in which slow models are idle, and one whole period.
static Status probe_periods(const Timer *timer, const Row *row, Outcome *outcome) {
    const WeftBundle *bundle = timer->samples->session->bundle;
    int period = weft_longest_period(bundle);
    for (int run = 1; period > 1 && run < 2 * period; run++) {
        double *finishes_us = NEW(timer->device->arena, double, bundle->model_count);
        TRY(row->probe(row->state, timer->stream, finishes_us));
        PUSH(timer->device->arena, &outcome->later_finishes_us, finishes_us);
    }
    return OK;
}

static bool has_several_models(const Timer *timer) {
    return weft_bundle_model_count(timer->samples->session->bundle) > 1;
}

static Status find_finishes(const Timer *timer, const Row *row, Outcome *outcome) {
    if (quantile(outcome->times_us.items, outcome->times_us.count, 0.5) <= 0)
        return FAIL("the device's events show no time passing");
    if (has_several_models(timer))
        return outcome->finishes_us ? OK : probe_finishes(timer, row, outcome);
    double *only_us = NEW(timer->device->arena, double, 1);
    *only_us = quantile(outcome->times_us.items, outcome->times_us.count, 0.5);
    outcome->finishes_us = only_us;
    return OK;
}

static void use_prediction(const Row *row, Arena *arena, Outcome *outcome) {
    outcome->source = SOURCE_PREDICTED;
    outcome->times_us.count = 0;
    PUSH(arena, &outcome->times_us, row->predicted_us);
    outcome->finishes_us = row->predicted_finishes_us;
}

static void time_in_turns(const Timer *timer, const Rows *rows, int runs, Outcome *outcomes) {
    for (int done = 0; done < runs; done += RUNS_PER_TURN)
        for (int i = 0; i < rows->count; i++) {
            // Each round starts one row later, so that none always follows the same one.
            int index = (i + done / RUNS_PER_TURN) % rows->count;
            if (!has_figures(&outcomes[index]))
                continue;
            if (!done)
                say_progress("timing %s", outcomes[index].name);
            note_failure(timer->samples,
                         take_turn(timer, &rows->items[index], done ? 2 : WARM_UP_RUNS,
                                   (int)min_i64(RUNS_PER_TURN, runs - done), &outcomes[index]),
                         &outcomes[index]);
        }
}

static void judge_rows(const Timer *timer, const Rows *rows,
                       Status (*judge)(const Timer *, const Row *, Arena *, Outcome *),
                       Outcome *outcomes) {
    for (int i = 0; i < rows->count; i++) {
        Arena scratch = {0};
        if (has_figures(&outcomes[i]))
            note_failure(timer->samples, judge(timer, &rows->items[i], &scratch, &outcomes[i]),
                         &outcomes[i]);
        arena_free(&scratch);
    }
}

static Status check_and_probe(const Timer *timer, const Row *row, Arena *scratch,
                              Outcome *outcome) {
    TRY(check_row(timer, row, scratch, outcome));
    return probe_periods(timer, row, outcome);
}

static void measure_rows(const Timer *timer, const Rows *rows, int runs, Outcome *outcomes) {
    judge_rows(timer, rows, check_and_probe, outcomes);
    time_in_turns(timer, rows, runs, outcomes);
    measure_energy(timer->device, timer->stream, rows, timer->energy_window_s, outcomes);
    // A race may show only once in many runs.
    judge_rows(timer, rows, judge_later_run, outcomes);
}

// A simulated run takes many seconds and has no noise. So one run warms the caches, is probed and
// is checked, and the rows take no turns.
static Status simulate_row(const Timer *timer, const Row *row, bool is_warm, int runs,
                           Arena *scratch, Outcome *outcome) {
    say_progress("simulating %s", row->name);
    set_virtual_clock(false); // which keeps the tensors out of the caches
    TRY(send_tensors(timer, row, scratch));
    set_virtual_clock(true);
    if (!is_warm || row->restart) {
        TRY(has_several_models(timer) ? probe_finishes(timer, row, outcome)
                                      : row->enqueue(row->state, timer->stream));
        TRY(judge_outputs(timer, row, scratch, outcome));
    }
    TRY(probe_periods(timer, row, outcome));
    runs *= weft_longest_period(timer->samples->session->bundle);
    for (int done = 0; done < runs && has_figures(outcome); done += RUNS_PER_TURN)
        TRY(take_turn(timer, row, 0, (int)min_i64(RUNS_PER_TURN, runs - done), outcome));
    return judge_later_run(timer, row, scratch, outcome);
}

static Status simulate_what_if(const Timer *timer, const Row *row, Arena *scratch,
                               Outcome *outcome) {
    Outcome changed = {0};
    set_what_if(true);
    Status status = take_turn(timer, row, 0, 1, &changed);
    set_what_if(false);
    TRY(status);
    outcome->what_if_us = changed.times_us.items[0];
    return judge_later_run(timer, row, scratch, outcome);
}

static bool is_further_way(const Rows *rows, int index) {
    return index && !strcmp(rows->items[index].name, rows->items[index - 1].name);
}

static void simulate_rows(const Timer *timer, const Rows *rows, int runs, bool has_what_if,
                          Outcome *outcomes) {
    for (int i = 0; i < rows->count; i++) {
        const Row *row = &rows->items[i], *first = rows->items;
        Outcome *outcome = &outcomes[i];
        if (row->skipped)
            continue;
        while (first->skipped || first->state != row->state)
            first++;
        if (first != row) {
            *outcome = outcomes[first - rows->items];
            outcome->name = row->name;
            continue;
        }
        Arena scratch = {0};
        note_failure(timer->samples,
                     simulate_row(timer, row, is_further_way(rows, i), runs, &scratch, outcome),
                     outcome);
        if (has_what_if && has_figures(outcome))
            note_failure(timer->samples, simulate_what_if(timer, row, &scratch, outcome), outcome);
        arena_free(&scratch);
    }
}

static double median_us(const Outcome *outcome) {
    return quantile(outcome->times_us.items, outcome->times_us.count, 0.5);
}

// Of the ways from `first` to before `end`: one that failed, else the fastest.
static int choose_way(Outcome *outcomes, int first, int end) {
    int best = first;
    double what_if_us = outcomes[first].what_if_us;
    for (int i = first + 1; i < end && has_figures(&outcomes[best]); i++) {
        if (!has_figures(&outcomes[i]) ||
            (outcomes[i].times_us.count && median_us(&outcomes[i]) < median_us(&outcomes[best])))
            best = i;
        what_if_us = fmin(what_if_us, outcomes[i].what_if_us);
    }
    outcomes[best].what_if_us = what_if_us;
    return best;
}

static void conclude(const Timer *timer, const Row *row, Outcome *outcome) {
    if (!has_figures(outcome))
        return;
    if (outcome->times_us.count)
        note_failure(timer->samples, find_finishes(timer, row, outcome), outcome);
    else if (row->predicted_us > 0)
        use_prediction(row, timer->device->arena, outcome);
    else
        outcome->skipped = "its outputs are right, but --runs is 0 and Weft cannot predict it";
}

Status time_rows(Device *device, const Rows *rows, const Samples *samples, int runs,
                 bool has_what_if, double energy_window_s, Outcomes *all_outcomes) {
    Timer timer = {device, .samples = samples, energy_window_s};
    TRY(device_new_stream(device, &timer.stream));
    for (int i = 0; i < COUNT_OF(timer.marks); i++)
        TRY(device_new_event(device, true, &timer.marks[i]));
    bool is_virtual = device->driver.facts.is_virtual;
    Outcome *outcomes = NEW(device->arena, Outcome, rows->count);
    for (int i = 0; i < rows->count; i++) {
        const Row *row = &rows->items[i];
        outcomes[i] = (Outcome){row->name, row->note, row->skipped,
                                .source = is_virtual ? SOURCE_SIMULATED : SOURCE_MEASURED,
                                .device_bytes = row->device_bytes};
    }

    set_what_if(false);
    if (!runs)
        judge_rows(&timer, rows, check_row, outcomes);
    else if (is_virtual)
        simulate_rows(&timer, rows, runs, has_what_if, outcomes);
    else
        measure_rows(&timer, rows, runs, outcomes);

    for (int first = 0, end = 1; first < rows->count; first = end++) {
        while (end < rows->count && is_further_way(rows, end))
            end++;
        int way = choose_way(outcomes, first, end);
        conclude(&timer, &rows->items[way], &outcomes[way]);
        PUSH(device->arena, all_outcomes, outcomes[way]);
    }
    return OK;
}
