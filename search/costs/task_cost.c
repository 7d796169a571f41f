#include "search/costs/task_cost.h"

#include "search/costs/traffic.h"
#include "support/numbers.h"
#include "tiles/parts/variant.h"

// Without flags, every split pays for a fence and a counter's round trip. With them, the last one
// polls about once in vain. It then reads them all.
static void count_merge(Work *work) {
    const Gpu *gpu = work->gpu;
    int splits = work->tiling->splits;
    if (splits == 1)
        return;
    double bytes = 4 * work->rows * work->tiling->tile.columns;
    bool is_flagged = work->tiling->is_flagged;
    work->l2_bytes += (is_flagged ? 5 : 3) * bytes;
    work->core += issue_cycles(work, passes(work) * 45);
    work->tail += (is_flagged ? 0.7 * trip_cycles(gpu) : 3 * trip_cycles(gpu) + FENCE_CYCLES) +
                  200 + bytes / SECTOR_BYTES +
                  (work->merges_at_once ? 1 : ceil(passes(work) / 2) * ceil(splits / 4.0)) *
                      (trip_cycles(gpu) + 100) +
                  splits * bytes / gpu->l2_bytes_per_sm_cycle / 2;
}

TaskCost task_cost(const Machine *machine, const Problem *problem, const Tiling *tiling,
                   KernelShape shape) {
    enum { USUAL_SETUP_CYCLES = 100, USUAL_CODE_BYTES = 12000 };
    const Gpu *gpu = machine->gpu;
    const Step *step = problem->step;
    TileGrid grid = tile_grid(step, tiling);
    Work work = {gpu,
                 problem,
                 step,
                 tiling,
                 shape.warps,
                 .is_fast = tiling_variant(problem, tiling, shape).epilogue == EPILOGUE_FAST,
                 .rows = (double)step_rows(step) / grid.strips,
                 .columns =
                     (double)round_up(step_stored_columns(step), LANES) / grid.tiles_per_strip,
                 .depth = (double)min_i64(step_depth(step), tiling_split_depth(step, tiling)),
                 .setup = USUAL_SETUP_CYCLES,
                 .code_bytes = USUAL_CODE_BYTES};
    tiling->method->cost(&work);
    count_merge(&work);

    double cycle_us = 1 / gpu->clock_mhz, dram_us_per_byte = 1e-3 / gpu->dram_gb_per_s;
    double weight_bytes = machine->weights_stay_in_l2 ? 0 : (double)problem_weight_bytes(problem);
    double flag_bytes = tiling->is_flagged && !machine->weights_stay_in_l2
                            ? 2.0 * (double)tiling_partial_bytes(step, tiling)
                            : 0;
    double late_bytes = work.l2_bytes - work.early_bytes;
    double readers = (double)grid.tasks_per_strip * (double)step_batches(step);
    double streamed_bytes =
        tiling->is_streamed ? fmax(weight_bytes - readers * work.early_bytes, 0) : 0;
    return (TaskCost){
        .setup_us = work.setup * cycle_us,
        .head_us = work.head * cycle_us,
        .body_us = work.body * cycle_us,
        .tail_us = work.tail * cycle_us,
        .sm_us = fmax(fmax(work.core, work.l1_cycles), late_bytes / gpu->l2_bytes_per_sm_cycle) *
                 cycle_us,
        .l2_us = late_bytes * 1e-3 / gpu->l2_gb_per_s,
        .early_sm_us = fmax(0.3 * work.setup, work.early_bytes / SHARED_BYTES_PER_CYCLE) * cycle_us,
        .early_l2_us = work.early_bytes * 1e-3 / gpu->l2_gb_per_s,
        .dram_us = (activation_dram_bytes(machine, problem) + streamed_bytes) * dram_us_per_byte /
                   grid.tasks,
        .weights_us = (weight_bytes - streamed_bytes + flag_bytes) * dram_us_per_byte / readers,
        .code_bytes = work.code_bytes,
    };
}

void task_cost_scale(TaskCost *cost, double factor) {
    cost->head_us *= factor;
    cost->body_us *= factor;
    cost->tail_us *= factor;
    cost->sm_us *= factor;
}
