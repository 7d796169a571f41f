#include "compiler/frontend/precision/trials.h"

#include "compiler/frontend/precision/rules.h"
#include "ir/accuracy/seeds.h"
#include "support/numbers.h"

#include <math.h>

// Other inputs will fare somewhat worse than these.
#define TRIAL_MARGIN 0.5

// A small model gets many draws: with few outputs, one draw says little about the next.
#define SECONDS_FOR_DRAWS 0.02
enum { MOST_DRAWS = 16 };

#define NORMALIZED_PEAK 32.0

typedef struct {
    const char *name;
    double low, high;
} Scale;

// Every model is tried on the first three.
enum { UNIT, PIXELS, FAINT, FIRST_SCALES };
static const Scale SCALES[] = {
    {"seeded inputs within 1 of zero", -1, 1},
    {"seeded inputs from 0 to 255", 0, 255},
    {"seeded inputs within 0.0002 of zero", -0x1p-12, 0x1p-12},
    {"seeded inputs from 0 to 1", 0, 1},
    {"seeded inputs within 512 of zero", -512, 512},
    {"seeded inputs within 16 of zero", -16, 16},
    {"seeded inputs within 0.02 of zero", -0x1p-6, 0x1p-6},
    {"seeded inputs from 0 to 0.001", 0, 1e-3},
};

static double seconds_for_a_run(const Graph *graph) {
    double nanoseconds = 0;
    FOR_EACH (const Node, node, graph->nodes)
        nanoseconds += 2000 + node_multiplications(graph, node) / 20;
    FOR_EACH (const Tensor, tensor, graph->tensors)
        nanoseconds += 4 * (double)shape_elements(&tensor->shape);
    return nanoseconds * 1e-9;
}

// Bytes take their whole range. Other integers are 0 or 1, which suits a mask, unless they index.
static void *draw_input(const Graph *graph, int input, Scale scale, Random *random, Arena *arena) {
    Tensor value = graph->tensors.items[graph->inputs.items[input]];
    value.data = arena_alloc(arena, tensor_host_bytes(&value), 1);
    bool is_byte = value.type == TYPE_U8 || value.type == TYPE_I8;
    for (int64_t i = 0, count = shape_elements(&value.shape); i < count; i++) {
        if (type_is_float(value.type))
            tensor_set(&value, i, scale.low + (scale.high - scale.low) * random_unit(random));
        else
            ((int64_t *)value.data)[i] =
                type_wrap(value.type, random_below(random, is_byte ? 256 : 2));
    }
    if (type_is_float(value.type))
        tensor_round_to_type(&value);
    seed_for_use(graph, input, random_bits(random), arena, &value);
    return value.data;
}

// On noise such a model can be far worse conditioned than on its data, and is allowed for that.
static bool is_deep_and_seeded(const Trials *trials) {
    return trials->are_seeded && trials->run_seconds > SECONDS_FOR_DRAWS;
}

static Status judge_trial(const Trials *trials, Arena *arena, Trial *trial) {
    Standard standard = {precision_tolerance(PRECISION_FP16), is_deep_and_seeded(trials),
                         TRIAL_MARGIN};
    return judge_create(trials->graph, trial->inputs, standard, arena, &trial->judge);
}

// Inputs for which the model has no answer, such as a bad index, make no trial.
static bool has_answer(const Trials *trials, Arena *arena, Trial *trial) {
    Status status = judge_trial(trials, arena, trial);
    bool has_it = !failed(status);
    status_free(status);
    return has_it;
}

static bool has_float_input(const Graph *graph) {
    FOR_EACH (const int, input, graph->inputs)
        if (type_is_float(graph->tensors.items[*input].type))
            return true;
    return false;
}

// With several inputs, every other round gives each a scale of its own.
static void add_draw(Trials *trials, int draw) {
    const Graph *graph = trials->graph;
    const Scale *scale = &SCALES[draw % COUNT_OF(SCALES)];
    bool is_mixed = draw / COUNT_OF(SCALES) % 2 && graph->inputs.count > 1;
    Trial trial = {is_mixed || !has_float_input(graph) ? "seeded inputs" : scale->name,
                   .inputs = NEW(trials->arena, const void *, graph->inputs.count), .draw = draw};
    for (int i = 0; i < graph->inputs.count; i++)
        trial.inputs[i] = draw_input(
            graph, i, is_mixed ? SCALES[random_below(&trials->random, COUNT_OF(SCALES))] : *scale,
            &trials->random, trials->arena);
    if (has_answer(trials, trials->arena, &trial))
        PUSH(trials->arena, &trials->all, trial);
}

static int affordable_draws(const Trials *trials) {
    return (int)fmin(SECONDS_FOR_DRAWS / trials->run_seconds, MOST_DRAWS) * COUNT_OF(SCALES);
}

static void add_seeded_trials(Trials *trials) {
    double affordable = SECONDS_FOR_DRAWS * COUNT_OF(SCALES) / trials->run_seconds;
    int fewest = has_float_input(trials->graph) ? FIRST_SCALES : 1;
    int count = (int)fmin(fmax(affordable, fewest), MOST_DRAWS * COUNT_OF(SCALES));
    for (int draw = 0; draw < count; draw++)
        add_draw(trials, draw);
}

bool trials_draw_more_like(Trials *trials, int trial) {
    int count = trials->are_seeded ? affordable_draws(trials) : 0;
    for (int i = 0; i < count; i++)
        add_draw(trials, trials->all.items[trial].draw);
    return count > 0;
}

Status trials_create(const Graph *graph, const PrecisionChoice *choice, Arena *arena,
                     Trials *out_trials) {
    *out_trials = (Trials){graph, arena, .are_seeded = !choice->samples.count,
                           .run_seconds = seconds_for_a_run(graph), .random = {1}};
    if (out_trials->are_seeded)
        add_seeded_trials(out_trials);
    FOR_EACH (const InputSample, sample, choice->samples) {
        Trial trial = {sample->name, .inputs = NEW(arena, const void *, graph->inputs.count)};
        for (int i = 0; i < graph->inputs.count; i++)
            trial.inputs[i] = sample->inputs[i]
                                  ? sample->inputs[i]
                                  : draw_input(graph, i, SCALES[0], &out_trials->random, arena);
        TRY_AT(judge_trial(out_trials, arena, &trial), "on %s", sample->name);
        PUSH(arena, &out_trials->all, trial);
    }
    return OK;
}

Status trials_lower_ceiling(Trials *trials, const double *excesses) {
    Trial *all = trials->all.items;
    if (!is_deep_and_seeded(trials) || trials->all.count <= PIXELS || excesses[UNIT] > 1 ||
        input_peak(trials, &all[PIXELS], ALL_INPUTS) <= NORMALIZED_PEAK)
        return OK;
    bool is_wanted = false, suits;
    for (int i = 0; i < trials->all.count; i++)
        is_wanted |= excesses[i] > 1 && input_peak(trials, &all[i], ALL_INPUTS) > NORMALIZED_PEAK;
    if (!is_wanted)
        return OK;
    TRY(suits_larger_inputs(trials->graph, all[UNIT].inputs, all[PIXELS].inputs, &suits));
    if (suits)
        return OK;
    trials->ceiling = NORMALIZED_PEAK;
    FOR_EACH (Trial, trial, trials->all) {
        double peak = input_peak(trials, trial, ALL_INPUTS);
        Trial smaller;
        if (peak > NORMALIZED_PEAK &&
            trial_rescaled(trials, trial, ALL_INPUTS, NORMALIZED_PEAK / peak, trials->arena,
                           &smaller))
            *trial = (Trial){"seeded inputs up to 32", smaller.inputs, smaller.judge, trial->draw};
    }
    return OK;
}

static bool is_chosen_float(const Trials *trials, const Trial *trial, int chosen, int input,
                            Tensor *out_value) {
    *out_value = trials->graph->tensors.items[trials->graph->inputs.items[input]];
    out_value->data = (void *)trial->inputs[input];
    return type_is_float(out_value->type) && (chosen == ALL_INPUTS || chosen == input);
}

bool trial_rescaled(const Trials *trials, const Trial *trial, int input, double factor,
                    Arena *arena, Trial *out_trial) {
    int count = trials->graph->inputs.count;
    *out_trial = (Trial){
        trial->name, .inputs = arena_copy(arena, trial->inputs, (size_t)count * sizeof(void *))};
    for (int i = 0; i < count; i++) {
        Tensor value;
        if (!is_chosen_float(trials, trial, input, i, &value))
            continue;
        out_trial->inputs[i] = value.data =
            arena_copy(arena, value.data, tensor_host_bytes(&value));
        for (int64_t j = 0, elements = shape_elements(&value.shape); j < elements; j++)
            tensor_set(&value, j, tensor_element(&value, j) * factor);
        tensor_round_to_type(&value);
    }
    return has_answer(trials, arena, out_trial);
}

double input_peak(const Trials *trials, const Trial *trial, int input) {
    double peak = 0;
    for (int i = 0; i < trials->graph->inputs.count; i++) {
        Tensor value;
        int64_t count =
            is_chosen_float(trials, trial, input, i, &value) ? shape_elements(&value.shape) : 0;
        for (int64_t j = 0; j < count; j++)
            if (isfinite(tensor_element(&value, j)))
                peak = fmax(peak, fabs(tensor_element(&value, j)));
    }
    return peak;
}

Status try_plan(const PlannedGraph *planned, const Trial *trial, Arena *arena,
                Outcome *out_outcome) {
    const Graph *graph = &planned->graph;
    *out_outcome = (Outcome){0};
    Status status = run_rounded(graph, trial->inputs, false, arena, &out_outcome->run);
    if (failed(status)) { // rounding has led to a bad index, or a division by zero
        status_free(status);
        out_outcome->excess = out_outcome->error = INFINITY;
        return OK;
    }
    for (int i = 0; i < graph->tensors.count; i++)
        out_outcome->overflows |=
            out_outcome->run.is_half[i] && out_outcome->run.peaks[i] > HALF_MAX;
    for (int i = 0; i < graph->outputs.count; i++) {
        Verdict verdict;
        TRY(judge_result(trial->judge, i, out_outcome->run.outputs[i], arena, &verdict));
        if (verdict.excess <= out_outcome->excess)
            continue;
        out_outcome->excess = verdict.excess;
        out_outcome->error = verdict.error;
        out_outcome->output = i;
    }
    return OK;
}
