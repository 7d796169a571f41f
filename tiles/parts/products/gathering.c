#include "tiles/parts/products/gathering.h"

enum { MAX_STAGES = 8 };

int64_t pipeline_bytes(const Tile *tile) {
    return (int64_t)tile->stages * (tile->rows + tile->columns) * LINE_BYTES;
}

// Two stages cannot hide a load behind the arithmetic, and more than six hide nothing further.
void offer_gathering_tile(TilingList *out, Tile tile, int64_t other_bytes) {
    const TileLimits *limits = &out->limits;
    int copied_rows = (int)ceil_div(tile.rows, kernel_threads(limits->shape) / LANES);
    int64_t room = limits->shared_bytes - other_bytes;
    for (tile.stages = 6; tile.stages >= 3 && pipeline_bytes(&tile) > room;)
        tile.stages--;
    if (tile.stages >= 3 && is_power_of_two(tile.rows) &&
        product_registers(&tile, copied_rows) <= limits->registers)
        offer_tile(out, tile);
}

const char *gathering_fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    const char *found = product_fault(problem, tile, shape);
    return !found && (tile->stages < MIN_STAGES || tile->stages > MAX_STAGES)
               ? "a pipeline has 2 to 8 stages"
               : found;
}

void count_gathering(Work *work, double more_instructions) {
    const Gpu *gpu = work->gpu;
    const Tile *tile = &work->tiling->tile;
    double fragment_lines = tile->warps_n * tile->rows + tile->warps_m * tile->columns;

    // One stage of the main loop.
    double tensor = 2.0 * tile->rows * tile->columns * DEPTH_TILE / gpu->mma_flop_per_sm_cycle;
    double shared = (fragment_lines + tile->rows + tile->columns) * LINE_PASSES;
    double copying = copying_instructions(work) + more_instructions;
    double multiplying = (tile->rows * tile->columns / 32.0 + fragment_lines / 4) / work->warps;
    double busiest = fmax(fmax(tensor, shared), issue_cycles(work, 1.3 * copying + multiplying));
    double stage = fmax(tensor, shared) + 0.5 * issue_cycles(work, copying) + BARRIER_CYCLES + 5;
    count_pipeline(work, tile->stages - 1, stage, busiest);
    work->body += tensor * tile->warps_k / 8;
    work->core += tensor * tile->warps_k / 8;
    count_product_tail(work, 14);
}

Variant gathering_variant(const Problem *problem, const Tile *tile, const char *run) {
    return product_variant(
        problem, (Variant){run, .arguments = {tile->rows, tile->columns, tile->warps_m,
                                              tile->warps_n, tile->warps_k, tile->stages}});
}
