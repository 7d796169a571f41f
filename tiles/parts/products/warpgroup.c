#include "tiles/parts/products/warpgroup.h"

enum { WARPGROUP = 4, LEAST_COLUMNS = 32, PATTERN_BYTES = 8 * LINE_BYTES };

const char *warpgroup_fault(const Tile *tile, KernelShape shape) {
    if (tile->warps_m < WARPGROUP || tile->warps_m % WARPGROUP || tile->warps_n != 1 ||
        tile->columns < LEAST_COLUMNS)
        return "whole warpgroups share the rows, and each takes all of 32 or more columns";
    return round_rows(tile) % (FRAGMENT * tile->warps_m) ? "each warp takes a multiple of 16 rows"
                                                         : layout_fault(tile, DEPTH_TILE, shape);
}

const char *warpgroup_pipeline_fault(const Tile *tile, KernelShape shape) {
    return tile->stages < LEAST_WGMMA_STAGES || tile->stages > MOST_WGMMA_STAGES
               ? "this pipeline has 3 to 8 stages"
               : warpgroup_fault(tile, shape);
}

// Smaller layers are mostly latency, and whole bundles of them simulate slower with wgmma.
bool suits_warpgroups(const TilingList *out) {
    static const double LEAST_FLOP = 0.5e9;
    return out->limits.has_wgmma && step_flop(out->problem->step) >= LEAST_FLOP;
}

// Where registers are short, ptxas serialises the products instead of spilling. A fused kernel
// keeps many through all of its tasks.
int warpgroup_registers(const TileLimits *limits) {
    enum { FUSED_MARGIN = 56 };
    return limits->registers - (limits->is_own_kernel ? 0 : FUSED_MARGIN);
}

int64_t warpgroup_shared_bytes(const Problem *problem, const Tile *tile, int64_t loop_bytes) {
    bool is_staged = !holds_vectors(tile) || !has_fast_product(problem);
    return max_i64(PATTERN_BYTES + loop_bytes, is_staged * staging_bytes(tile)) +
           scales_bytes(problem, tile);
}

// A given schedule may have the method on a GPU that lacks the instruction.
double warpgroup_cycles(const Work *work) {
    const Tile *tile = &work->tiling->tile;
    return 2.0 * round_rows(tile) * tile->columns * DEPTH_TILE / gpu_flop_per_sm_cycle(work->gpu);
}

double warpgroup_passes(const Tile *tile) {
    return (double)round_rows(tile) / WGMMA_ROWS * (WGMMA_ROWS + tile->columns) * LINE_PASSES;
}
