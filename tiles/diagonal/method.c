// Depthwise convolution on the tensor cores, whose weights are the diagonals of a product.
#include "tiles/diagonal/sizes.h"
#include "tiles/parts/products/patch.h"

enum { MAX_ACCUMULATORS = 32 };

static bool supports(const Problem *problem) {
    return is_one_batch(problem->step) && has_patches(problem);
}

static void offer(TilingList *out, Tile tile) {
    if (tile.warps_k != 1 ||
        product_registers(&tile, tile.rows / tile.warps_m / FRAGMENT) > out->limits.registers)
        return;
    tile.is_padded = wants_padding(out);
    offer_rounds(out, tile, offer_tile);
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    const char *found = product_fault(problem, tile, shape);
    return !found && (tile->warps_k != 1 || tile->stages || accumulators(tile) > MAX_ACCUMULATORS)
               ? "a diagonal tile has one warp in depth, no stages, and 1024 elements a warp at "
                 "most"
               : found;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    int64_t weights = round_up(step_depth(problem->step), DIAGONAL_TAPS) * tile->columns * 2;
    return max_i64(round_up(weights, LINE_BYTES) + patch_bytes(problem->step, tile, tile->columns),
                   staging_bytes(tile)) +
           scales_bytes(problem, tile);
}

static void cost(Work *work) {
    const Tile *tile = &work->tiling->tile;
    count_patch(work,
                (PatchWork){tile->columns, tile->columns, 8, work->depth * work->columns * 2});
    double fragments_m = round_rows(tile) / 16.0 / tile->warps_m,
           fragments_n = tile->columns / 16.0 / tile->warps_n;
    double turns = ceil(work->depth / DIAGONAL_TAPS), pairs = turns * DIAGONAL_TAPS / 2;
    double shared = work->warps * pairs * fragments_n * 4 * (1 + 2 * fragments_m);
    double addressing = DIAGONAL_TAPS / 2.0 * (12 + 5 * fragments_m);
    double rounds = ceil(work->rows / round_rows(tile));
    double aiming = (rounds - 1) * issue_cycles(work, addressing + 60 * fragments_m);
    work->body =
        1.5 * aiming + rounds * (fmax(shared, pairs * work->gpu->mma_latency_cycles) + 60 * turns +
                                 (turns - 1) * 1.5 * issue_cycles(work, addressing));
    work->core +=
        aiming +
        rounds * fmax(shared, issue_cycles(work, turns * addressing +
                                                     pairs * fragments_n * (5 + 4 * fragments_m)));
    count_product_tail(work, 35);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    return product_variant(
        problem, (Variant){"run_diagonal",
                           {round_rows(tile), tile->columns, tile->warps_m, tile->warps_n},
                           .traits = TRAIT_HAS_GAPS | TRAIT_IS_DEPTHWISE});
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    describe_patch(problem, tiling, tiling->tile.columns, device);
    device->channels = (int)problem->step->extent[COLUMN_AXIS];
}

const TileMethod diagonal_method = {
    .name = "diagonal",
    .word = "diagonal",
    .kinds = BIT(STEP_DEPTHWISE),
    .operand_types = BIT(OPERAND_F16),
    .parts = HAS_WARPS | HAS_ROUNDS | HAS_PADDING | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 3,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
