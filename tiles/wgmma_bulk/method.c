// A product or a convolution on the warpgroups of sm_90a, with loading warps and bulk copies.
#include "tiles/parts/products/patch.h"
#include "tiles/parts/products/warpgroup.h"
#include "tiles/wgmma_bulk/rings.h"
#include "tiles/wgmma_bulk/sizes.h"

_Static_assert(LOADER_THREADS == 32 * LOADING_WARPS, "as many as are launched");

enum {
    LEAST_STAGES = 2,
    LOOP_REGISTERS = 40,
    OPERAND_REGISTERS = 32, // of one wgmma, besides its sums
    TAIL_REGISTERS = 128,   // of the merge of splits, and of the generic epilogue
};

// A box may reach past its tile, so no item may be absent.
static bool supports(const Problem *problem) {
    const Step *step = problem->step;
    return has_patches_of_lines(problem) && is_one_batch(step) && !is_present(&step->count) &&
           step->extent[COLUMN_AXIS] % QUAD_COLUMNS == 0 && !step->zero_columns &&
           step->weights.strides[WIDTH_AXIS] % ((int64_t)QUAD_COLUMNS * DEPTH_TILE) == 0 &&
           (step_is_pointwise(step) || window_taps(step) > 1);
}

static int64_t tile_bytes(const Problem *problem, const Tile *tile, int splits) {
    Rings rings = rings_of(problem->step, tile, splits);
    return warpgroup_shared_bytes(problem, tile, rings_bytes(&rings, tile));
}

// With several rounds, the biases stay in registers.
static int registers_of(const Step *step, const Tile *tile) {
    int fragments = step_is_pointwise(step) ? 0 : round_rows(tile) / tile->warps_m / FRAGMENT;
    return accumulators(tile) + LOOP_REGISTERS + (4 * PENDING_PRODUCTS(fragments) + 8) * fragments +
           (tile->rounds > 1 && !step->has_scales ? tile->columns / 4 : 0);
}

static void offer_stages(TilingList *out, Tile tile) {
    const TileLimits *limits = &out->limits;
    int registers =
        MULTIPLYING_REGISTERS(kernel_threads(limits->shape), limits->shape.blocks_per_sm);
    bool fits_any_tail = registers >= TAIL_REGISTERS, may_split = fits_any_tail && tile.rounds <= 1;
    if (registers_of(out->problem->step, &tile) > registers ||
        !(fits_any_tail || has_fast_product(out->problem)))
        return;
    for (int splits = 1; splits; splits = may_split ? next_splits(out, splits) : 0) {
        tile.stages = MOST_BULK_STAGES;
        while (tile.stages > LEAST_STAGES &&
               tile_bytes(out->problem, &tile, splits) > limits->shared_bytes)
            tile.stages--;
        offer_tiling(out, tile, splits);
    }
}

static void offer(TilingList *out, Tile tile) {
    if (!warpgroup_fault(&tile, out->limits.shape) && tile.warps_k == 1)
        offer_rounds(out, tile, offer_stages);
}

static void candidates(const Problem *problem, TilingList *out) {
    if (out->limits.is_own_kernel && out->limits.has_wgmma)
        for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    if (tile->warps_k != 1 || tile->stages < LEAST_STAGES || tile->stages > MOST_BULK_STAGES)
        return "its warps do not share the depth, and it has 2 to 12 stages";
    if (step_is_pointwise(problem->step) && round_rows(tile) != FRAGMENT * tile->warps_m)
        return "without a window, each warp takes 16 rows in a round";
    if (tile->rounds > 1 && (tiling->splits > 1 || !has_fast_product(problem)))
        return "it takes 1 round where it has splits, or this layout of output or operands";
    if (shape.warps * shape.blocks_per_sm < 8)
        return "an SM has 8 or more warps that multiply, to take the loading warps' registers";
    if (tile->columns / 2 + OPERAND_REGISTERS >
        STARTING_REGISTERS(kernel_threads(shape), shape.blocks_per_sm))
        return "one wgmma must fit the registers that a thread starts with; take fewer columns or "
               "blocks";
    const char *found = line_splits_fault(problem->step, tiling);
    return found ? found : warpgroup_fault(tile, shape);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return tile_bytes(problem, &tiling->tile, tiling->splits);
}

static void cost(Work *work) {
    const Gpu *gpu = work->gpu;
    const Tile *tile = &work->tiling->tile;
    Rings rings = rings_of(work->step, tile, work->tiling->splits);
    bool is_pointwise = step_is_pointwise(work->step);
    // A step lasts as long as a whole tile takes, however short its last one is.
    double rounds = fmin(tile_rounds(tile), ceil((double)step_rows(work->step) / round_rows(tile)));
    double taps = (double)window_taps(work->step);
    double stages = rings.channel_tiles * taps, weight_loads = rings.stages < stages ? rounds : 1;
    double weight_bytes = stages * tile->columns * LINE_BYTES,
           patch_bytes = (double)rings.patch_pixels * LINE_BYTES;
    work->l2_bytes = weight_loads * weight_bytes + rounds * rings.channel_tiles * patch_bytes;
    work->early_bytes = (double)rings.stages * tile->columns * LINE_BYTES;

    // One stage of the main loop.
    double late_bytes = (work->l2_bytes - work->early_bytes) / (rounds * stages);
    double tensor = warpgroup_cycles(work);
    double shared = warpgroup_passes(tile) + late_bytes / SHARED_BYTES_PER_CYCLE;
    double busiest = fmax(1.05 * tensor, 1.15 * shared);
    double serial = is_pointwise ? 130 : 330;
    double ahead = is_pointwise ? rings.patches : rings.stages;
    double arrival = fmax(late_bytes / gpu->l2_bytes_per_sm_cycle,
                          ahead < rounds * stages && (is_pointwise || ahead < stages)
                              ? (weights_trip_cycles(work) + 2 * busiest + 200) / ahead
                              : 0);
    work->setup = alone_cycles(work, is_pointwise ? 200 : 300);
    work->head = trip_cycles(gpu) + 120 + patch_bytes / gpu->l2_bytes_per_sm_cycle;
    work->body = rounds * (stages * fmax(fmax(busiest, serial), arrival) + 80);
    work->core = rounds * stages * busiest;
    count_product_tail(work, 14);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    const char *run = step_is_pointwise(problem->step) ? "run_bulk_pointwise" : "run_bulk_window";
    int rounds = tile->rounds > 1 ? SEVERAL_ROUNDS : ONE_ROUND;
    return product_variant(problem,
                           (Variant){run, .arguments = {round_rows(tile), tile->columns, rounds}});
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    Rings rings = rings_of(problem->step, &tiling->tile, tiling->splits);
    describe_patch(problem, tiling, DEPTH_TILE, device);
    device->stages = rings.stages;
    device->pixels.patch_bytes = rings.patch_pixels * LINE_BYTES;
    device->pixels.patch_count = rings.patches;
    device->pixels.channel_tiles = rings.channel_tiles;
    device->pixels.box_pixels = rings.box_pixels;
}

const TileMethod wgmma_bulk_method = {
    .name = "wgmma_bulk",
    .word = "wgmma_bulk",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_SPLITS | HAS_ROUNDS | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 7,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
    .describe_maps = describe_bulk_maps,
};
