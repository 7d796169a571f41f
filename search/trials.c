#include "search/trials.h"

#include "search/plans/cost_model.h"
#include "search/plans/separate/plans.h"
#include "tiles/sources.h"

#include <math.h>

typedef struct {
    const Program *program;
    const Gpu *gpu;
    SearchOptions *options;
    Trials trials;
    Arena *arena;
    Schedule *best;
    double best_score, best_us;
} Series;

static TaskSpans expected_spans(const Machine *machine, const Schedule *schedule,
                                const Candidate **choices, Arena *arena) {
    if (is_separate(schedule))
        return replay_streams(machine, schedule, arena).timeline;
    Trace trace = {.arena = arena};
    simulate_schedule(machine, schedule, choices, &trace);
    return trace.spans;
}

typedef struct {
    double sum_us, longest_us;
} Durations;

static void add_duration(double duration_us, Durations *durations) {
    durations->sum_us += duration_us;
    durations->longest_us = fmax(durations->longest_us, duration_us);
}

// A kernel that starts after the one before has ended never waits, so a slow set-up counts too.
static double seen_us(const Schedule *schedule, const TaskSpan *seen, const TaskSpan *expected) {
    double running_us = seen->end_us - seen->ready_us;
    if (!is_separate(schedule) || schedule->starts_early)
        return running_us;
    return fmax(seen->end_us - seen->taken_us - (expected->ready_us - expected->taken_us),
                running_us / 2);
}

// Every wave of tasks but the last lasts as long as the mean one, and the last as the slowest.
static double step_duration_us(Durations durations, const Candidate *choice) {
    double waves = ceil((double)choice->grid.tasks / choice->resident_blocks);
    return (waves - 1) * durations.sum_us / choice->grid.tasks + durations.longest_us;
}

// The device's time for a step's tasks, less the slowing by neighbours that the simulator expects.
static Records records_of(const Machine *machine, const Schedule *schedule, Timeline timeline,
                          Arena *scratch, Arena *arena) {
    const Program *program = machine->program;
    const Candidate **choices = schedule_choices(machine, schedule, scratch);
    TaskSpans spans = expected_spans(machine, schedule, choices, scratch);
    Durations *seen = NEW(scratch, Durations, program->steps.count),
              *expected = NEW(scratch, Durations, program->steps.count);
    for (int ticket = 0; ticket < schedule->order.count; ticket++) {
        const TaskSpan *span = &spans.items[ticket];
        add_duration(seen_us(schedule, &timeline.spans[ticket], span), &seen[span->step]);
        add_duration(span->end_us - span->ready_us, &expected[span->step]);
    }
    Records records = {0};
    for (int i = 0; i < program->steps.count; i++) {
        if (seen[i].sum_us <= 0) // it has no tasks, or a coarse clock has not ticked
            continue;
        Problem problem = tiled_problem(program, i, &schedule->tilings[i]);
        Candidate analytic = candidate_of(machine, &problem, &schedule->tilings[i],
                                          choices[i]->shape, choices[i]->setting);
        PUSH(arena, &records,
             (Record){task_key(&problem, &analytic, arena),
                      method_code_version(analytic.tiling.method, arena),
                      task_features(machine, &problem, &analytic),
                      task_latency_us(&choices[i]->cost) * step_duration_us(seen[i], choices[i]) /
                          step_duration_us(expected[i], choices[i]),
                      1, timeline.is_measured});
    }
    return records;
}

static Status learn(Series *series, const Schedule *schedule, Timeline timeline, Arena *scratch,
                    Records *out_records) {
    CostModel cost_model;
    SearchOptions sober = *series->options;
    sober.exploration = 0;
    TRY(cost_model_open(series->program, series->gpu, sober, scratch, &cost_model));
    *out_records = records_of(&cost_model.machine, schedule, timeline, scratch, series->arena);
    FOR_EACH (Record, record, *out_records)
        PUSH(series->arena, &series->options->records, *record);
    return cost_model_close(&cost_model, OK);
}

// The first trial is the search that no trials would give, and the last few trust what has been
// learnt. Of those between, every other one favours what the learner is least sure of.
static SearchOptions options_for(const Series *series, int trial) {
    SearchOptions options = *series->options;
    if (!trial)
        return options;
    bool is_finalist = trial >= series->trials.count - (series->trials.count + 3) / 4;
    options.seed += (uint64_t)trial;
    options.out_milestones = NULL;
    if (!is_finalist) {
        options.exploration = fmaxf(options.exploration, trial % 2 ? EXPLORING : 0);
        options.haste += 4;
    }
    return options;
}

void timeline_finishes(const Program *program, const TaskSpan *spans, int count,
                       double *out_finishes_us) {
    for (int model = 0; model < program->models.count; model++)
        out_finishes_us[model] = 0;
    for (const TaskSpan *span = spans; span < spans + count; span++) {
        double *finish_us = &out_finishes_us[program->steps.items[span->step].model];
        *finish_us = fmax(*finish_us, span->end_us);
    }
}

static Status search_trial(const Series *series, int trial, Schedule *out_schedule) {
    SearchOptions options = options_for(series, trial);
    if (!series->trials.are_separate)
        return search_schedule(series->program, series->gpu, options, series->arena, out_schedule);
    SeparatePlans plans;
    TRY(search_separate_plans(series->program, series->gpu, options, series->arena, &plans));
    *out_schedule = plans.by_plan[PLAN_BRANCHES].schedule;
    return OK;
}

static Status run_trial(Series *series, int trial, Arena *scratch) {
    const Program *program = series->program;
    Schedule schedule;
    Timeline timeline = {0};
    TRY(search_trial(series, trial, &schedule));
    if (!trial)
        *series->best = schedule;
    if (series->options->is_interrupted && series->options->is_interrupted())
        return OK;
    TRY(series->trials.measure(series->trials.context, &schedule, scratch, &timeline));
    if (!timeline.spans)
        return OK;

    double finishes_us[MAX_MODELS];
    timeline_finishes(program, timeline.spans, schedule.order.count, finishes_us);
    double score = goals_score(series->options->goals, program->models.count, finishes_us);
    double total_us = goals_score(NULL, program->models.count, finishes_us);
    if (score < series->best_score) {
        *series->best = schedule;
        series->best_score = score;
        series->best_us = total_us;
    }
    Records records;
    TRY(learn(series, &schedule, timeline, scratch, &records));
    return series->trials.keep(series->trials.context, trial, records, total_us, series->best_us);
}

Status search_with_trials(const Program *program, const Gpu *gpu, SearchOptions *options,
                          Trials trials, Arena *arena, Schedule *out_schedule) {
    Series series = {program, gpu, options, trials, arena, out_schedule, .best_score = INFINITY};
    for (int trial = 0; trial < trials.count; trial++) {
        Arena scratch = {0};
        Status status = run_trial(&series, trial, &scratch);
        arena_free(&scratch);
        TRY(status);
        if (options->is_interrupted && options->is_interrupted())
            break;
    }
    return OK;
}
