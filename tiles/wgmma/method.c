// Any fp16 or int8 product, on the warpgroups of sm_90a.
#include "tiles/parts/products/warpgroup.h"

enum { LOOP_REGISTERS = 44 };

static int64_t tile_bytes(const Problem *problem, const Tile *tile) {
    return warpgroup_shared_bytes(
        problem, tile, (int64_t)tile->stages * (tile->rows + tile->columns) * LINE_BYTES);
}

// No fragment passes through registers.
static void offer(TilingList *out, Tile tile) {
    const TileLimits *limits = &out->limits;
    int copied_rows = (int)ceil_div(tile.rows, kernel_threads(limits->shape) / LANES);
    for (tile.stages = MOST_WGMMA_STAGES; tile.stages > LEAST_WGMMA_STAGES &&
                                          tile_bytes(out->problem, &tile) > limits->shared_bytes;)
        tile.stages--;
    if (!warpgroup_pipeline_fault(&tile, limits->shape) &&
        accumulators(&tile) + 3 * copied_rows + LOOP_REGISTERS <= warpgroup_registers(limits))
        offer_tile(out, tile);
}

static void candidates(const Problem *problem, TilingList *out) {
    if (suits_warpgroups(out))
        for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const char *found = warpgroup_pipeline_fault(&tiling->tile, shape);
    return found ? found : product_fault(problem, &tiling->tile, shape);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return tile_bytes(problem, &tiling->tile);
}

static void cost(Work *work) {
    const Tile *tile = &work->tiling->tile;

    // One stage of the main loop, whose products overlap most of the rest.
    double tensor = warpgroup_cycles(work), copying = copying_instructions(work) + 30;
    double shared = warpgroup_passes(tile) + (tile->rows + tile->columns) * LINE_PASSES;
    double busiest = fmax(fmax(tensor, shared), issue_cycles(work, 1.3 * copying));
    double serial = 0.5 * tensor + alone_cycles(work, copying) + 2 * BARRIER_CYCLES;
    double ahead = tile->stages - 2;
    double arrival = (weights_trip_cycles(work) + 1.5 * busiest) / ahead;
    count_pipeline(work, (int)ahead, fmax(fmax(1.05 * busiest, serial), arrival), busiest);
    work->body += 2 * work->gpu->shared_latency_cycles;
    count_product_tail(work, 14);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    return product_variant(
        problem, (Variant){"run_wgmma", .arguments = {tile->rows, tile->columns, tile->warps_m,
                                                      tile->warps_k, tile->stages}});
}

const TileMethod wgmma_method = {
    .name = "wgmma",
    .word = "wgmma",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_SPLITS | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 6,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe_product,
};
