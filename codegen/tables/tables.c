#include "codegen/tables/tables.h"

#include "runtime/launch.h"
#include "support/numbers.h"

_Static_assert(sizeof(DeviceAccess) % 16 == 0 && sizeof(DeviceStep) % 16 == 0 &&
                   sizeof(DeviceTask) % 16 == 0,
               "a block fetches these 16 bytes at a time");
_Static_assert(sizeof(DeviceStep) + sizeof(DeviceTask) + 32 <= STATIC_SHARED_BYTES,
               "the search leaves this much room for a block's job");

_Static_assert(sizeof(DeviceTask) == 128, "a task is one cache line");

static int band_counter(const Schedule *schedule, const int *counters, int band) {
    int step = schedule->bands.items[band].step;
    return counters[step] + band - schedule->first_bands[step];
}

static DeviceTask device_task(const Layout *layout, Task task, const int *first_waits,
                              const int *counters) {
    const Schedule *schedule = layout->schedule;
    const Step *step = &layout->program->steps.items[task.step];
    const Tiling *tiling = &schedule->tilings[task.step];
    const TileGrid *grid = &schedule->grids[task.step];
    int tile = task.index / tiling->splits, strip = tile / grid->tiles_per_strip;
    int band = task_band(schedule, task);
    Span rows = strip_rows(step, tiling, strip);
    int batch = strip / grid->strips_per_batch, inner_batches = (int)step->extent[BATCH_RANK - 1];
    return (DeviceTask){.step = task.step,
                        .model = step->model,
                        .first_row = (int)rows.first,
                        .row_count = (int)(rows.end - rows.first),
                        .first_column = tile % grid->tiles_per_strip * tiling->tile.columns,
                        .batch = {batch / inner_batches, batch % inner_batches},
                        .row_in_batch = strip % grid->strips_per_batch * tiling->tile.rows,
                        .tile = tile,
                        .split = task.index % tiling->splits,
                        .counter = band_counter(schedule, counters, band),
                        .arrival_counter = counters[task.step] + grid->bands + tile,
                        .first_wait = first_waits[band],
                        .wait_count = schedule->bands.items[band].waits.count,
                        .prefetches_weights = step_weight_bytes(layout->program, step) > 0 &&
                                              !tiling->is_streamed &&
                                              strip % grid->strips_per_batch == 0};
}

static Bytes list_waits(const Schedule *schedule, const int *counters, Arena *arena,
                        int *out_first_waits) {
    ARRAY(DeviceWait) waits = {0};
    for (int band = 0; band < schedule->bands.count; band++) {
        out_first_waits[band] = waits.count;
        FOR_EACH (int, awaited, schedule->bands.items[band].waits)
            PUSH(arena, &waits,
                 (DeviceWait){band_counter(schedule, counters, *awaited),
                              (unsigned)schedule->bands.items[*awaited].task_count});
    }
    return (Bytes){(const uint8_t *)waits.items, (size_t)waits.count * sizeof(DeviceWait)};
}

Tables tables_of(const Layout *layout, Arena *arena) {
    const Schedule *schedule = layout->schedule;
    int step_count = layout->program->steps.count, task_count = schedule->order.count;
    int *first_waits = NEW(arena, int, schedule->bands.count);
    const int *counters = layout->first_counters;
    Tables tables = {.waits = list_waits(schedule, counters, arena, first_waits)};

    // The guards follow the steps.
    bool has_guards = guarded_models(layout->program);
    size_t step_bytes = sizeof(DeviceStep) + has_guards * sizeof(DeviceGuard);
    DeviceStep *steps = arena_alloc(arena, (size_t)step_count, step_bytes);
    DeviceGuard *guards = (DeviceGuard *)(steps + step_count);
    for (int i = 0; i < step_count; i++) {
        steps[i] =
            describe_step(layout->program, &(StepChoice){i, schedule->shape, schedule->tilings[i]},
                          layout->locations, layout->formulas.numbers);
        steps[i].variant = layout->variant_numbers[i];
        if (has_guards)
            guards[i] = describe_guard(layout, i);
    }
    DeviceTask *tasks = NEW(arena, DeviceTask, task_count);
    for (int i = 0; i < task_count; i++) {
        tasks[i] = device_task(layout, schedule->order.items[i], first_waits, counters);
        tasks[i].ticket = i;
        for (int wait = 0; wait < tasks[i].wait_count && wait < INLINE_WAITS; wait++)
            tasks[i].waits[wait] =
                ((const DeviceWait *)tables.waits.data)[tasks[i].first_wait + wait];
    }
    tables.steps = (Bytes){(const uint8_t *)steps, (size_t)step_count * step_bytes};
    tables.tasks = (Bytes){(const uint8_t *)tasks, (size_t)task_count * sizeof *tasks};
    return tables;
}
