#include "search/plans/separate/streams.h"

#include "search/plans/cost_model.h"

static int nth_lowest(const int *values, int count, int n) {
    for (int i = 0;; i++) {
        int lower = 0, equal = 0;
        for (int j = 0; j < count; j++) {
            lower += values[j] < values[i];
            equal += values[j] == values[i];
        }
        if (lower <= n && n < lower + equal)
            return values[i];
    }
}

static void add_barrier(const Streams *streams, int barrier, Arena *arena, Edges *edges) {
    const Program *program = streams->machine->program;
    int cuts[MAX_MODELS];
    for (int m = 0; m < program->models.count; m++)
        cuts[m] = nth_lowest(streams->barriers.cuts[m], streams->barriers.count, barrier);
    for (int a = 0; a < program->models.count; a++)
        for (int b = 0; b < program->models.count; b++) {
            const Model *before = &program->models.items[a], *after = &program->models.items[b];
            if (a != b && cuts[a] > 0 && cuts[b] < after->step_count)
                PUSH(arena, edges,
                     (Edge){before->first_step + cuts[a] - 1, after->first_step + cuts[b]});
        }
}

// With no barriers yet.
static Plan plan_streams(const Streams *streams, const Candidate *const *choices, Arena *arena) {
    const Machine *machine = streams->machine;
    const Program *program = machine->program;
    Plan plan = {machine, AS_OWN_KERNEL, .choices = choices, .starts_early = streams->starts_early};
    int *units = NEW(arena, int, program->steps.count),
        *lasts = NEW(arena, int, program->steps.count); // both by step
    for (int step = 0; step < program->steps.count; step++) {
        if (is_grouped(&choices[step]->tiling))
            continue;
        Group group = tiled_problem(program, step, &choices[step]->tiling).group;
        int unit = plan.units.count,
            first_step = program->models.items[program->steps.items[step].model].first_step;
        for (int member = group.first_step; member <= step; member++) {
            units[member] = unit;
            lasts[member] = step;
        }
        PUSH(arena, &plan.units,
             (Unit){step, .task_count = choices[step]->grid.tasks,
                    .signals_late = choices[step]->tiling.signals_late});
        bool has_streams = streams->plan != PLAN_BRANCHES;
        if (has_streams && unit > (streams->plan == PLAN_SEQUENTIAL ? 0 : units[first_step]))
            PUSH(arena, &plan.edges, (Edge){unit - 1, unit});
        if (streams->plan == PLAN_SEQUENTIAL || (has_streams && !machine->has_linked_models))
            continue;
        Ints awaited = awaited_groups(&machine->graph, group, lasts, arena);
        FOR_EACH (int, source, awaited)
            if (!has_streams || *source < first_step)
                PUSH(arena, &plan.edges, (Edge){units[*source], unit});
    }
    return plan;
}

static bool signals_late(const Streams *streams, const Solution *solution, int step) {
    const Candidate *choice = solution->choices[step];
    int model = streams->machine->program->steps.items[step].model;
    if (streams->keeps_signals || !streams->starts_early || is_grouped(&choice->tiling))
        return choice->tiling.signals_late;
    return choice->alone_us >= solution->knobs[model].late_from_us;
}

Timing simulate_streams(const Streams *streams, const Solution *solution) {
    Arena scratch = {0};
    Plan plan = plan_streams(streams, solution->choices, &scratch);
    FOR_EACH (Unit, unit, plan.units)
        unit->signals_late = signals_late(streams, solution, unit->step);
    for (int barrier = 0; barrier < streams->barriers.count; barrier++)
        add_barrier(streams, barrier, &scratch, &plan.edges);
    Timing timing = simulate(&plan, NULL);
    arena_free(&scratch);
    return timing;
}

StepPlan replay_streams(const Machine *machine, const Schedule *schedule, Arena *arena) {
    int steps = machine->program->steps.count;
    Arena scratch = {0};
    Streams streams = {machine, schedule->plan, .starts_early = schedule->starts_early};
    Plan plan = plan_streams(&streams, schedule_choices(machine, schedule, &scratch), &scratch);
    FOR_EACH (StepBarrier, barrier, schedule->barriers)
        PUSH(&scratch, &plan.edges, (Edge){barrier->before, barrier->after});
    Trace trace = {.arena = &scratch};
    Timing timing = predict_timing(&plan, &trace);
    StepPlan result = {
        *schedule, timing, {NEW(arena, TaskSpan, trace.spans.count), trace.spans.count, 0}};
    int *next_tickets = NEW(&scratch, int, steps + 1);
    for (int step = 0; step < steps; step++)
        next_tickets[step + 1] = next_tickets[step] + schedule->grids[step].tasks;
    FOR_EACH (TaskSpan, span, trace.spans)
        result.timeline.items[next_tickets[span->step]++] = *span;
    arena_free(&scratch);
    return result;
}

Status finish_streams(const Streams *streams, const Solution *solution, Arena *arena,
                      StepPlan *out_plan) {
    const Program *program = streams->machine->program;
    Schedule schedule = {.tilings = NEW(arena, Tiling, program->steps.count),
                         .plan = streams->plan,
                         .shapes = NEW(arena, KernelShape, program->steps.count),
                         .starts_early = streams->starts_early};
    for (int step = 0; step < program->steps.count; step++) {
        schedule.tilings[step] = solution->choices[step]->tiling;
        schedule.tilings[step].signals_late = signals_late(streams, solution, step);
        schedule.shapes[step] = solution->choices[step]->shape;
    }
    TRY(schedule_cut_separate(program, arena, &schedule));
    schedule_place(program, arena, &schedule);
    Edges edges = {0};
    for (int barrier = 0; barrier < streams->barriers.count; barrier++)
        add_barrier(streams, barrier, arena, &edges);
    FOR_EACH (Edge, edge, edges)
        TRY(schedule_add_barrier(program, (StepBarrier){edge->before, edge->after}, arena,
                                 &schedule));
    *out_plan = replay_streams(streams->machine, &schedule, arena);
    return OK;
}
