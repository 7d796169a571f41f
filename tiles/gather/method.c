// Any fp16 or int8 product. Windows and weights stream through a pipeline that the whole block
// fills.
#include "tiles/parts/products/gathering.h"

static void offer(TilingList *out, Tile tile) {
    offer_gathering_tile(out, tile, scales_bytes(out->problem, &tile));
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_layout(out, offer);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return max_i64(pipeline_bytes(&tiling->tile), staging_bytes(&tiling->tile)) +
           scales_bytes(problem, &tiling->tile);
}

static void cost(Work *work) {
    count_gathering(work, 0);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return gathering_variant(problem, &tiling->tile, "run_gather");
}

const TileMethod gather_method = {
    .name = "gather",
    .word = "gather",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_SPLITS | HAS_STREAMING,
    .learned_id = 1,
    .candidates = candidates,
    .fault = gathering_fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe_product,
};
