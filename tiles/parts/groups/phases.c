#include "tiles/parts/groups/phases.h"

double copy_instructions(const Work *work, double rows, double chunks) {
    double lanes = work->tiling->tile.is_specialized && chunks > 6 ? 8 : chunks > 2 ? 4 : chunks;
    return ceil(rows * lanes / (32.0 * work->warps)) *
           indexing(work, 18 + 8 * ceil(chunks / lanes));
}

void count_weights(Work *work, double columns, double chunks) {
    double bytes = 16 * columns * chunks;
    work->early_bytes += bytes;
    work->l2_bytes += bytes;
    work->setup += fmax(alone_cycles(work, 25 + copy_instructions(work, columns, chunks)),
                        bytes / work->gpu->l2_bytes_per_sm_cycle);
}

double count_input(Work *work, double rows, double chunks) {
    double bytes = rows * fmax(16 * chunks, SECTOR_BYTES),
           copying = copy_instructions(work, rows, chunks);
    work->core += issue_cycles(work, copying);
    work->l2_bytes += bytes;
    work->l1_cycles += 1.5 * bytes / SHARED_BYTES_PER_CYCLE;
    return trip_cycles(work->gpu) + 60 +
           fmax(alone_cycles(work, copying), bytes / work->gpu->l2_bytes_per_sm_cycle);
}

// It takes as long as its slowest warp, or as its instructions take to issue. The factors are
// fitted to profiles of whole bundles, in which neighbours compete for the SM and its code cache.
double count_phase(Work *work, double count, double instructions, double stall_cycles) {
    double rounds = ceil(count / work->warps), on_busiest = ceil(count / SCHEDULERS) * instructions;
    work->core += count * instructions / SCHEDULERS;
    double crowding = work->tiling->tile.is_specialized ? 1.2 : 1.3;
    return BARRIER_CYCLES +
           crowding * hypot(on_busiest, rounds * (1.6 * instructions + stall_cycles));
}

// Four warps read the weights once, and the tensor cores work beside the other warps' finishing.
static double count_wgmma_product(Work *work, ProductPhase phase) {
    double across = phase.warp_columns / 16,
           count = 4 * ceil(phase.rows / 64) * ceil(phase.columns / phase.warp_columns);
    double tensor = phase.turns * across * 2 * 16 * 16 * 16 * SCHEDULERS /
                    gpu_flop_per_sm_cycle(work->gpu),
           passes = count * (phase.turns * (4 * (1 + phase.conflicts) + across) + 8 * across);
    work->l1_cycles += passes;
    double issuing = count_phase(
        work, count, indexing(work, 45) + across * phase.finishing + 5 * phase.turns, 220 + tensor);
    return hypot(fmax(passes, count * tensor / SCHEDULERS), issuing);
}

// A turn is bound by its ldmatrix, which all schedulers share, or by its mma.
double count_product(Work *work, ProductPhase phase) {
    if (phase.uses_wgmma)
        return count_wgmma_product(work, phase);
    double down = phase.warp_rows / 16, across = phase.warp_columns / 16,
           turns = phase.turns / phase.planes,
           count = ceil(phase.rows / phase.warp_rows) * ceil(phase.columns / phase.warp_columns) *
                   phase.planes;
    double tensor =
               down * across * 2 * 16 * 16 * 16 * SCHEDULERS / work->gpu->mma_flop_per_sm_cycle,
           passes =
               count * (turns * 4 * (down * (1 + phase.conflicts) + across) + 8 * down * across);
    double turn = fmax(tensor, indexing(work, 16));
    work->l1_cycles += passes;
    return hypot(passes,
                 count_phase(work, count,
                             indexing(work, 35) + down * across * phase.finishing + turns * turn,
                             180 + turns * fmax(35 - 1.6 * turn, -0.6 * turn)));
}

double count_projection(Work *work, int rows, int columns, int chunks) {
    int planes = count_planes(rows, columns, chunks, (KernelShape){.warps = work->warps});
    return count_product(work, (ProductPhase){rows, columns, chunks / 2.0, WARP_ROWS, WARP_COLUMNS,
                                              planes, .finishing = indexing(work, 16)});
}

double count_group_epilogue(Work *work, double rows, double columns, double planes) {
    const Step *step = work->step;
    bool is_strided = !has_narrow_output(work->problem);
    double elements = rows * columns / work->tiling->splits;
    work->rows = rows; // of the tile itself, which may be narrower than its strip
    work->columns = columns;
    count_access(work, &step->output, elements, elements);
    work->l2_bytes += 2 * elements * step->operand_count;
    return count_phase(work, ceil(rows * columns / LANES / 32),
                       indexing(work, 40) + 10 * planes + 12 * step->operand_count +
                           110 * is_strided + formula_instructions(step),
                       40 + 15 * planes);
}
