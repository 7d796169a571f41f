// A product whose input fits in shared memory. Each warp streams its own weights through a ring.
#include "tiles/parts/products/patch.h"

enum { MAX_ROWS = 128, MAX_STAGES = 64 };

static bool supports(const Problem *problem) {
    const Step *step = problem->step;
    return step_weight_bytes(problem->program, step) > 0 &&
           step->weights.strides[COLUMN_AXIS] == DEPTH_TILE &&
           (window_taps(step) == 1 || step->channels % DEPTH_TILE == 0) && has_patches(problem);
}

static int split_channels(const Step *step, int splits) {
    return (int)round_up(step->channels, DEPTH_TILE) / splits;
}

// How many depth tiles the busiest warp takes.
static int64_t count_turns(const Step *step, const Tile *tile, int splits) {
    return ceil_div(window_taps(step) * split_channels(step, splits) / DEPTH_TILE, tile->warps_k);
}

static int64_t stage_bytes(const Tile *tile) {
    return (int64_t)tile->warps_k * tile->columns * LINE_BYTES;
}

static int registers(const Tile *tile) {
    return product_registers(tile, tile->rows / FRAGMENT);
}

// With the longest useful ring that fits.
static void offer(TilingList *out, Tile tile) {
    const Step *step = out->problem->step;
    if (tile.warps_m != 1 || tile.rows > MAX_ROWS || registers(&tile) > out->limits.registers)
        return;
    tile.is_padded = wants_padding(out);
    for (int splits = 1; splits; splits = next_splits(out, splits)) {
        int64_t room = out->limits.shared_bytes - scales_bytes(out->problem, &tile) -
                       patch_bytes(step, &tile, split_channels(step, splits));
        tile.stages = (int)min_i64(
            min_i64(room / stage_bytes(&tile), count_turns(step, &tile, splits)), MAX_STAGES);
        if (tile.stages > 0)
            offer_tiling(out, tile, splits);
    }
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    if (tile->warps_m != 1 || tile->rows % FRAGMENT || tile->rows > MAX_ROWS)
        return "a resident tile has one warp along the rows, which are a multiple of 16 up to 128";
    const char *found = layout_fault(tile, FRAGMENT * shape.warps, shape);
    if (found)
        return found;
    if (ceil_div(problem->step->channels, DEPTH_TILE) % tiling->splits)
        return "the splits of a resident tile take equal multiples of 64 channels";
    if (tile->stages < min_i64(MIN_STAGES, count_turns(problem->step, tile, tiling->splits)) ||
        tile->stages > MAX_STAGES)
        return "a ring has 2 to 64 stages, or 1 where that holds all of a warp's weights";
    return NULL;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    int channels = split_channels(problem->step, tiling->splits);
    return max_i64(tile->stages * stage_bytes(tile) + patch_bytes(problem->step, tile, channels),
                   staging_bytes(tile)) +
           scales_bytes(problem, tile);
}

static void cost(Work *work) {
    const Gpu *gpu = work->gpu;
    const Tile *tile = &work->tiling->tile;
    double tiles = ceil(work->depth / DEPTH_TILE), turns = ceil(tiles / tile->warps_k);
    double weight_bytes = tiles * work->columns * LINE_BYTES, early = fmin(tile->stages / turns, 1);
    count_patch(work, (PatchWork){split_channels(work->step, work->tiling->splits),
                                  work->step->channels, 12, weight_bytes});

    // One warp's turn.
    double lines = (double)tile->columns / tile->warps_n;
    double fragments = tile->rows / 16.0 * lines / 16;
    double tensor = fragments * 2 * 16 * 16 * DEPTH_TILE * SCHEDULERS / gpu->mma_flop_per_sm_cycle;
    double reading = (tile->rows + lines) * LINE_PASSES, writing = lines * LINE_PASSES;
    double addressing = 22 + 5 * tile->rows / 16.0, refilling = early < 1 ? 20 + lines / 2 : 0;
    double all_turns = tiles * tile->warps_n;
    double held = fmin(all_turns, work->warps) * writing; // read while the patch is on its way
    double shared = all_turns * (reading + (1 - early) * writing) - held;
    double busiest = fmax(shared, all_turns * tensor / SCHEDULERS);
    double lone_turn = fmax(tensor, 4 * gpu->mma_latency_cycles) + 12 + addressing +
                       LONE_WARP_CYCLES * refilling + (1 - early) * copy_stall_cycles(gpu);
    double streaming =
        (1 - early) * fmax(weight_bytes / gpu->l2_bytes_per_sm_cycle,
                           turns * (weights_trip_cycles(work) + lone_turn) / fmin(tile->stages, 4));
    work->body = gpu->shared_latency_cycles +
                 fmax(fmax(turns * lone_turn, busiest + 0.25 * turns * lone_turn), streaming);
    work->setup += fmax(early * weight_bytes / gpu->l2_bytes_per_sm_cycle,
                        tile->stages * alone_cycles(work, 12 + lines / 2));
    work->early_bytes = early * weight_bytes;
    work->core +=
        fmax(fmax(busiest, shared + held),
             all_turns * (addressing + refilling + reading / 4 + 8 * fragments) / SCHEDULERS);
    count_product_tail(work, 14);
}

// How many sixteens of the depth a warp holds weights for.
static int lookahead(const Tile *tile, KernelShape shape) {
    enum { REGISTERS_PER_SM = 1 << 16, MOST_REGISTERS = 255, SPARE_REGISTERS = 16 };
    int64_t limit =
        min_i64(REGISTERS_PER_SM / (kernel_threads(shape) * shape.blocks_per_sm), MOST_REGISTERS);
    int two_more_sets = tile->columns / tile->warps_n / 2;
    return registers(tile) + two_more_sets + SPARE_REGISTERS <= limit ? 4 : 2;
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    return product_variant(
        problem, (Variant){"run_resident", .arguments = {tile->rows, tile->columns, tile->warps_n,
                                                         tile->warps_k, lookahead(tile, shape)}});
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    describe_patch(problem, tiling, split_channels(problem->step, tiling->splits), device);
    device->stages = tiling->tile.stages;
}

const TileMethod resident_method = {
    .name = "resident",
    .word = "resident",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_SPLITS | HAS_PADDING | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 2,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
