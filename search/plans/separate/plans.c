#include "search/plans/separate/plans.h"

#include "search/plans/cost_model.h"
#include "search/plans/separate/barriers.h"
#include "search/plans/slack.h"

static const double EFFORT = 5e6;

static Timing evaluate(void *streams, const Solution *solution) {
    return simulate_streams(streams, solution);
}

// `earlier` may be NULL, or the solution of a plan with less freedom.
static Solution tune(Streams *streams, SearchSpace space, const Solution *earlier, double effort,
                     Random *random) {
    space.context = streams;
    Solution best = first_solution(&space);
    int trials = affordable_trials(&space, &best, effort);
    turn_knobs(&space, streams->plan == PLAN_SEQUENTIAL ? 0 : trials / 8, random, &best);
    if (earlier)
        try_solution(&space, earlier, &best);
    retile_steps(&space, trials, random, &best);
    return best;
}

static void repeat_plan(PlanKind from, PlanKind to, StepPlan *plans) {
    plans[to] = plans[from];
    plans[to].schedule.plan = to;
}

// Barriers and groups may have gained only by luck. The prediction takes most of that away.
static void keep_if_faster(PlanKind kind, StepPlan *plans) {
    const double LEAST_GAIN = 0.02;
    if (plans[kind].timing.total_us > (1 - LEAST_GAIN) * plans[PLAN_MULTI_STREAM].timing.total_us)
        repeat_plan(PLAN_MULTI_STREAM, kind, plans);
}

// Leaves the streams' solution in `solution`.
static Status search_ungrouped(SearchSpace space, Random *random, Arena *arena, Solution *solution,
                               StepPlan *plans) {
    Streams streams = {space.machine, PLAN_SEQUENTIAL,
                       .starts_early = space.machine->gpu->architecture >= 90};
    *solution = tune(&streams, space, NULL, EFFORT / 2, random);
    TRY(finish_streams(&streams, solution, arena, &plans[PLAN_SEQUENTIAL]));
    if (space.machine->program->models.count == 1) {
        repeat_plan(PLAN_SEQUENTIAL, PLAN_MULTI_STREAM, plans);
        repeat_plan(PLAN_SEQUENTIAL, PLAN_STAGES, plans);
        return OK;
    }
    streams.plan = PLAN_MULTI_STREAM;
    *solution = tune(&streams, space, NULL, 2 * EFFORT, random);
    TRY(finish_streams(&streams, solution, arena, &plans[PLAN_MULTI_STREAM]));
    streams.plan = PLAN_STAGES;
    if (!space.machine->has_linked_models) // whose own edges could close a ring with them
        streams = place_barriers(&streams, &space, solution, EFFORT / 2, random);
    TRY(finish_streams(&streams, solution, arena, &plans[PLAN_STAGES]));
    keep_if_faster(PLAN_STAGES, plans);
    return OK;
}

static bool has_branches(const Machine *machine) {
    const Step *steps = machine->program->steps.items;
    for (int step = 1; step < machine->program->steps.count; step++)
        if (steps[step].model == steps[step - 1].model &&
            !bit_table_get(machine->graph.ancestors, step, step - 1))
            return true;
    return false;
}

static Status search_plans(const Machine *machine, const SearchOptions *options, Arena *scratch,
                           Arena *arena, StepPlan *plans) {
    KernelShapes shapes = kernel_shapes(machine->gpu, scratch);
    SearchSpace space = {machine,
                         options,
                         AS_OWN_KERNEL,
                         list_candidates(machine, shapes, AS_OWN_KERNEL, 0, scratch),
                         .simulate_solution = evaluate,
                         .arena = scratch};
    if (!space.candidates)
        return known_failure(no_tile_fits(machine->gpu));
    Random random = {options->seed};
    Solution solution;
    TRY(search_ungrouped(space, &random, arena, &solution, plans));

    repeat_plan(PLAN_MULTI_STREAM, PLAN_GROUPED_STREAMS, plans);
    Streams streams = {machine, PLAN_GROUPED_STREAMS,
                       .starts_early = plans[PLAN_MULTI_STREAM].schedule.starts_early};
    space.groups = list_group_candidates(machine, shapes, AS_OWN_KERNEL, scratch);
    if (space.groups) {
        solution = tune(&streams, space, &solution, 2 * EFFORT, &random);
        TRY(finish_streams(&streams, &solution, arena, &plans[PLAN_GROUPED_STREAMS]));
        keep_if_faster(PLAN_GROUPED_STREAMS, plans);
    }

    streams.plan = PLAN_BRANCHES;
    if (has_branches(machine)) {
        space.has_slack = find_slack(machine, space.candidates, scratch);
        solution = tune(&streams, space, &solution, 2 * EFFORT, &random);
    }
    return finish_streams(&streams, &solution, arena, &plans[PLAN_BRANCHES]);
}

// They have no way to heed a goal or a limit, and only a few techniques may be left out of them.
static SearchOptions unconstrained(SearchOptions options) {
    return (SearchOptions){.seed = options.seed,
                           .without = options.without & techniques_of_every_plan(),
                           .records = options.records,
                           .is_interrupted = options.is_interrupted,
                           .exploration = options.exploration,
                           .haste = options.haste};
}

Status replay_separate(const Program *program, const Schedule *schedule, const Gpu *gpu,
                       SearchOptions options, Arena *arena, StepPlan *out_plan) {
    CostModel cost_model;
    TRY(cost_model_open(program, gpu, unconstrained(options), arena, &cost_model));
    *out_plan = replay_streams(&cost_model.machine, schedule, arena);
    return cost_model_close(&cost_model, OK);
}

Status search_separate_plans(const Program *program, const Gpu *gpu, SearchOptions options,
                             Arena *arena, SeparatePlans *out_plans) {
    options = unconstrained(options);
    Arena scratch = {0};
    CostModel cost_model;
    Status status = cost_model_open(program, gpu, options, &scratch, &cost_model);
    if (!failed(status))
        status = cost_model_close(&cost_model, search_plans(&cost_model.machine, &options, &scratch,
                                                            arena, out_plans->by_plan));
    arena_free(&scratch);
    return status;
}

static Status complete_plan(const Machine *machine, const SearchOptions *options,
                            const PartialSchedule *partial, Arena *scratch, Arena *arena,
                            Schedule *out_schedule) {
    const Schedule *kept = &partial->schedule;
    const Candidates *all =
        list_candidates(machine, kernel_shapes(machine->gpu, scratch), AS_OWN_KERNEL, 0, scratch);
    if (!all)
        return known_failure(no_tile_fits(machine->gpu));
    Streams streams = {machine, kept->plan, .starts_early = kept->starts_early,
                       .keeps_signals = true};
    SearchSpace space = {machine,
                         options,
                         AS_OWN_KERNEL,
                         pin_candidates(machine, all, partial, scratch),
                         .simulate_solution = evaluate,
                         .context = &streams,
                         .arena = scratch};
    Random random = {options->seed};
    Solution best = first_solution(&space);
    retile_steps(&space, affordable_trials(&space, &best, EFFORT), &random, &best);
    StepPlan plan;
    TRY(finish_streams(&streams, &best, arena, &plan));
    *out_schedule = plan.schedule;
    out_schedule->barriers = kept->barriers;
    return OK;
}

Status complete_separate_schedule(const Program *program, const Gpu *gpu, SearchOptions options,
                                  const PartialSchedule *partial, Arena *arena,
                                  Schedule *out_schedule) {
    options = unconstrained(options);
    Arena scratch = {0};
    CostModel cost_model;
    Status status = cost_model_open(program, gpu, options, &scratch, &cost_model);
    if (!failed(status))
        status = cost_model_close(&cost_model, complete_plan(&cost_model.machine, &options, partial,
                                                             &scratch, arena, out_schedule));
    arena_free(&scratch);
    return status;
}
