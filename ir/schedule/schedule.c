#include "ir/schedule/schedule.h"

#include "support/numbers.h"

Span model_bands(const Program *program, const Schedule *schedule, Span models) {
    Span steps = steps_of_models(program, models);
    return (Span){schedule->first_bands[steps.first], schedule->first_bands[steps.end]};
}

int schedule_group_count(const Program *program, const Schedule *schedule) {
    int count = 0;
    for (int step = 0; step < program->steps.count; step++)
        count += !is_grouped(&schedule->tilings[step]);
    return count;
}

static Status check_groups(const Program *program, const Schedule *schedule) {
    int grouped = 0;
    for (int step = 0; step < program->steps.count; step++) {
        const Tiling *tiling = &schedule->tilings[step];
        if (!is_grouped(tiling) && tiling->earlier_steps != grouped)
            return FAIL("step %d: its tiling is for another group", step);
        grouped = is_grouped(tiling) ? grouped + 1 : 0;
    }
    return grouped ? FAIL("the last group has no end") : OK;
}

static Status make_grids(const Program *program, Arena *arena, Schedule *schedule) {
    schedule->grids = NEW(arena, TileGrid, program->steps.count);
    schedule->first_bands = NEW(arena, int, program->steps.count + 1);
    int tasks = 0;
    for (int i = 0; i < program->steps.count; i++) {
        Problem problem = tiled_problem(program, i, &schedule->tilings[i]);
        if (has_loading_warps(&schedule->tilings[i]) && !is_separate(schedule))
            return FAIL("step %d: the method %s runs only as a kernel of its own; use wgmma", i,
                        schedule->tilings[i].method->word);
        if (!is_grouped(&schedule->tilings[i]))
            TRY_AT(tiling_check(&problem, &schedule->tilings[i], step_shape(schedule, i)),
                   "step %d", i);
        schedule->grids[i] = tile_grid(problem.step, &schedule->tilings[i]);
        schedule->first_bands[i + 1] = schedule->first_bands[i] + schedule->grids[i].bands;
        tasks += schedule->grids[i].tasks;
        if (tasks > MAX_TASKS)
            return FAIL("there are more than %d tasks; use larger tiles or a smaller batch",
                        MAX_TASKS);
    }
    return OK;
}

Status schedule_cut(const Program *program, Arena *arena, Schedule *schedule) {
    if (!is_separate(schedule))
        TRY(kernel_shape_check(schedule->shape));
    TRY(check_groups(program, schedule));
    TRY(make_grids(program, arena, schedule));
    for (int model = 0; model < program->models.count; model++) {
        Span bands = model_bands(program, schedule, linked_models(program, model));
        if (bands.end - bands.first > MAX_BANDS_PER_MODEL)
            return FAIL("model %s has more than %d bands; put more strips in each",
                        quoted(arena, program->models.items[model].name), MAX_BANDS_PER_MODEL);
    }
    for (int step = 0; step < program->steps.count; step++) {
        const TileGrid *grid = &schedule->grids[step];
        for (int first = 0; first < grid->tasks; first += grid->tasks_per_band) {
            int task_count = (int)min_i64(grid->tasks_per_band, grid->tasks - first);
            PUSH(arena, &schedule->bands, (Band){.step = step, .task_count = task_count});
        }
    }
    return OK;
}

void schedule_order_by_step(const Program *program, Arena *arena, Schedule *schedule) {
    for (int step = 0; step < program->steps.count; step++)
        for (int index = 0; index < schedule->grids[step].tasks; index++)
            PUSH(arena, &schedule->order, (Task){step, index});
}

int slot_model(const Program *program, int slot) {
    int step = slot - program->buffers.count;
    return step < 0 ? program->buffers.items[slot].model : program->steps.items[step].model;
}

int64_t slot_bytes(const Program *program, const Schedule *schedule, int slot) {
    int step = slot - program->buffers.count;
    if (step >= 0)
        return schedule->tilings[step].is_flagged
                   ? 0
                   : tiling_partial_bytes(&program->steps.items[step], &schedule->tilings[step]);
    const Buffer *buffer = &program->buffers.items[slot];
    if (buffer->writers.count && is_grouped(&schedule->tilings[buffer->writers.items[0]])) {
        int writer = buffer->writers.items[0], last = last_of_group(schedule->tilings, writer);
        Problem problem = tiled_problem(program, last, &schedule->tilings[last]);
        if (!is_stored(&problem, &program->steps.items[writer]))
            return 0;
    }
    return buffer->kind == BUFFER_ARENA ? buffer_bytes(buffer) : 0;
}

int64_t schedule_arena_bytes(const Program *program, const Schedule *schedule, int model) {
    int64_t end = 0;
    for (int slot = 0; slot < slot_count(program); slot++)
        if (slot_model(program, slot) == model)
            end = max_i64(end, schedule->offsets[slot] + slot_bytes(program, schedule, slot));
    return end;
}

int schedule_shared_bytes(const Program *program, const Schedule *schedule) {
    int64_t most = 0;
    for (int i = 0; i < program->steps.count; i++) {
        Problem problem = tiled_problem(program, i, &schedule->tilings[i]);
        most = max_i64(
            most, tiling_shared_bytes(&problem, &schedule->tilings[i], step_shape(schedule, i)));
    }
    return (int)most;
}
