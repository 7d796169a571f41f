// Schedules with a kernel for each step, or for each group.
#include "ir/schedule/ordering/step_graph.h"
#include "ir/schedule/schedule.h"

const char *plan_name(PlanKind plan) {
    static const char *const names[PLAN_KIND_COUNT] = {"fused",  "sequential",      "multi_stream",
                                                       "stages", "grouped_streams", "branches"};
    return names[plan];
}

// A grouped step's first band is its group's.
static void derive_stream_waits(const Program *program, const StepGraph *graph, int band,
                                Arena *arena, Schedule *schedule) {
    int last = schedule->bands.items[band].step,
        first_of_model = program->models.items[program->steps.items[last].model].first_step;
    Ints *waits = &schedule->bands.items[band].waits, foreign = {0};
    for (int step = last - schedule->tilings[last].earlier_steps; step <= last; step++)
        FOR_EACH (const int, source, graph->sources[step])
            if (*source < first_of_model)
                PUSH(arena, &foreign, schedule->first_bands[*source]);
    ints_sort(&foreign);
    FOR_EACH (int, source, foreign)
        if (source == foreign.items || source[-1] != *source)
            PUSH(arena, waits, *source);
    if (band > schedule->first_bands[first_of_model])
        PUSH(arena, waits, band - 1);
}

static void derive_branch_waits(const Program *program, const StepGraph *graph, Arena *arena,
                                Schedule *schedule) {
    int *lasts = NEW(arena, int, program->steps.count);
    for (int step = 0; step < program->steps.count; step++)
        lasts[step] = last_of_group(schedule->tilings, step);
    FOR_EACH (Band, band, schedule->bands) {
        Problem problem = tiled_problem(program, band->step, &schedule->tilings[band->step]);
        band->waits = awaited_groups(graph, problem.group, lasts, arena);
        FOR_EACH (int, awaited, band->waits)
            *awaited = schedule->first_bands[*awaited];
    }
}

Status schedule_cut_separate(const Program *program, Arena *arena, Schedule *schedule) {
    for (int step = 0; step < program->steps.count; step++) {
        Tiling *tiling = &schedule->tilings[step];
        tiling->strips_per_band = tile_grid(&program->steps.items[step], tiling).strips;
    }
    TRY(schedule_cut(program, arena, schedule));
    schedule_order_by_step(program, arena, schedule);
    Arena scratch = {0};
    const StepGraph graph = step_graph_of(program, &scratch);
    if (schedule->plan == PLAN_BRANCHES)
        derive_branch_waits(program, &graph, arena, schedule);
    else
        for (int band = 0; band < schedule->bands.count; band++)
            derive_stream_waits(program, &graph, band, arena, schedule);
    arena_free(&scratch);
    return OK;
}

Ints schedule_awaited_steps(const Program *program, const Schedule *schedule, int step,
                            Arena *arena) {
    Ints awaited = {0};
    FOR_EACH (StepBarrier, barrier, schedule->barriers)
        if (barrier->after == step)
            PUSH(arena, &awaited, barrier->before);
    if (!is_separate(schedule) || schedule->plan == PLAN_SEQUENTIAL)
        return awaited;
    FOR_EACH (int, band, schedule->bands.items[schedule->first_bands[step]].waits) {
        int source = schedule->bands.items[*band].step;
        if (schedule->plan == PLAN_BRANCHES ||
            program->steps.items[source].model != program->steps.items[step].model)
            PUSH(arena, &awaited, source);
    }
    return awaited;
}

static bool is_released(const Program *program, const Schedule *schedule, const int *next_steps,
                        int step, Arena *arena) {
    Ints awaited = schedule_awaited_steps(program, schedule, step, arena);
    FOR_EACH (int, before, awaited)
        if (next_steps[program->steps.items[*before].model] <= *before)
            return false;
    return true;
}

Ints schedule_launch_order(const Program *program, const Schedule *schedule, Arena *arena) {
    Ints steps = {0};
    if (schedule->plan == PLAN_SEQUENTIAL) {
        for (int step = 0; step < program->steps.count; step++)
            PUSH(arena, &steps, step);
        return steps;
    }
    int next_steps[MAX_MODELS];
    for (int m = 0; m < program->models.count; m++)
        next_steps[m] = program->models.items[m].first_step;
    for (int before = -1; before < steps.count;) {
        before = steps.count;
        for (int m = 0; m < program->models.count; m++) {
            const Model *model = &program->models.items[m];
            if (next_steps[m] == model->first_step + model->step_count)
                continue;
            int last = last_of_group(schedule->tilings, next_steps[m]);
            if (is_released(program, schedule, next_steps, last, arena)) {
                PUSH(arena, &steps, last);
                next_steps[m] = last + 1;
            }
        }
    }
    return steps;
}

Status schedule_add_barrier(const Program *program, StepBarrier barrier, Arena *arena,
                            Schedule *schedule) {
    const Step *steps = program->steps.items;
    if (steps[barrier.before].model == steps[barrier.after].model)
        return FAIL("steps %d and %d are of one model, whose stream orders them already",
                    barrier.before, barrier.after);
    FOR_EACH (StepBarrier, known, schedule->barriers)
        if (known->after == barrier.after &&
            steps[known->before].model == steps[barrier.before].model) {
            known->before = barrier.before > known->before ? barrier.before : known->before;
            return OK;
        }
    PUSH(arena, &schedule->barriers, barrier);
    return OK;
}

Status schedule_verify_barriers(const Program *program, const Schedule *schedule) {
    Arena scratch = {0};
    int held = schedule_group_count(program, schedule) -
               schedule_launch_order(program, schedule, &scratch).count;
    arena_free(&scratch);
    return held ? FAIL("the barriers form a ring, so %d steps could never start; delete one", held)
                : OK;
}

StepChoice *schedule_step_choices(const Program *program, const Schedule *schedule, Arena *arena) {
    StepChoice *choices = NEW(arena, StepChoice, program->steps.count);
    for (int step = 0; step < program->steps.count; step++)
        choices[step] = (StepChoice){step, step_shape(schedule, step), schedule->tilings[step]};
    return choices;
}
