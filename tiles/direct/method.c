// A thin product whose weights fit in shared memory. Its inputs go straight to registers.
#include "tiles/parts/products/product.h"

enum { MAX_ACCUMULATORS = 64, MAX_WARP_ROWS = 32 };

static bool supports(const Problem *problem) {
    return step_weight_bytes(problem->program, problem->step) > 0 && has_fast_product(problem);
}

// The sums, a depth tile of inputs, the bias, the residuals, and the loop's own state.
static int registers(const Tile *tile) {
    enum { LOOP_REGISTERS = 56 };
    int warp_rows = tile->rows / tile->warps_m, warp_columns = tile->columns / tile->warps_n;
    return accumulators(tile) + warp_rows + 3 * warp_rows / 8 + warp_columns / 4 + LOOP_REGISTERS;
}

static void offer(TilingList *out, Tile tile) {
    if (holds_vectors(&tile) && registers(&tile) <= out->limits.registers)
        offer_rounds(out, tile, offer_tile);
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    const char *found = product_fault(problem, tile, shape);
    if (!found && (!holds_vectors(tile) || tile->stages || accumulators(tile) > MAX_ACCUMULATORS ||
                   round_rows(tile) > tile->warps_m * MAX_WARP_ROWS))
        return "a direct tile has one warp in depth and no stages, and a warp takes at most 32 "
               "rows, at least 32 columns and at most 2048 elements in a round";
    return found;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return ceil_div(step_depth(problem->step), DEPTH_TILE) * tiling->tile.columns * LINE_BYTES +
           scales_bytes(problem, &tiling->tile);
}

// Each round's epilogue is counted here, since the next round's loads hide behind it.
static void cost(Work *work) {
    const Gpu *gpu = work->gpu;
    const Step *step = work->step;
    const Tile *tile = &work->tiling->tile;
    double fragments_m = round_rows(tile) / 16.0 / tile->warps_m,
           quads = (double)tile->columns / tile->warps_n / QUAD_COLUMNS;
    double rounds = ceil(work->rows / round_rows(tile)),
           halves = ceil(2 * work->depth / DEPTH_TILE);
    double warp_rounds = ceil(work->rows / (16 * fragments_m)) * tile->warps_n;
    double warps = fmin(warp_rounds, work->warps), sharing = ceil(warps / SCHEDULERS);

    // One warp's round. A load or store touches a line for each of its rows, unless they are short.
    double lines = fmin(8, fmax(2, 8.0 * step->channels * step->window[1].stride / DEPTH_TILE));
    double passes = halves * (2 * fragments_m * lines + 16 * quads) +
                    2 * fragments_m * quads * 8 * (1 + step->operand_count);
    double tensor = halves * fragments_m * quads * 8 * (2 * 16 * 8 * 16) * SCHEDULERS /
                    gpu->mma_flop_per_sm_cycle;
    double loading = halves * (16 + 22 * fragments_m),
           multiplying = halves * quads * (4 + 8 * fragments_m);
    double finishing =
        2 * fragments_m * quads * (14 + formula_instructions(step) + 25 * step->operand_count);
    double aiming = (step_is_pointwise(step) ? 10 : 45) * fragments_m;
    double instructions = 30 + aiming + loading + multiplying + finishing;
    double busiest =
        fmax(fmax(1.25 * instructions, tensor + 0.4 * instructions) / SCHEDULERS, passes);

    double multiplied =
        fmax(sharing * tensor, warps * (passes - 16 * fragments_m * quads)) + 40 * halves;
    double round = fmax(multiplied + fmax(2, 1.25 * sharing) * (instructions - multiplying) * 0.75,
                        warps * busiest);
    double tiles = ceil(halves / 2), streamed = tiles * (trip_cycles(gpu) + multiplied / halves);
    work->early_bytes = tiles * work->columns * LINE_BYTES;
    work->setup =
        alone_cycles(work, 130 + aiming + tiles * (12 + 2.0 * tile->columns / work->warps)) +
        work->early_bytes / gpu->l2_bytes_per_sm_cycle / 2;
    work->head = trip_cycles(gpu) + 60 + alone_cycles(work, 16 + 22 * fragments_m);
    work->body = (rounds - 1) * fmax(round, streamed) +
                 fmax(multiplied + sharing * (tiles - 1) * 60, streamed - trip_cycles(gpu));
    work->tail = gpu->mma_latency_cycles +
                 fmax(finishing * fmax(2, 1.25 * sharing), warps * 16 * fragments_m * quads);
    work->core = 1.1 * warp_rounds * busiest;
    int output_bytes = holds_bytes(work->problem, &step->output) ? 1 : 2,
        operand_bytes = !step->operand_count                         ? 0
                        : holds_bytes(work->problem, step->operands) ? 1
                                                                     : 2;
    work->l2_bytes =
        work->early_bytes +
        2 * (step_depth(step) > step->channels ? 2 * window_pixels(work) : work->rows) *
            step->channels +
        work->rows * work->columns * (2 * output_bytes + operand_bytes);
    work->code_bytes = product_code_bytes(tile);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    return product_variant(problem,
                           (Variant){"run_direct", .arguments = {round_rows(tile), tile->columns,
                                                                 tile->warps_m, tile->warps_n}});
}

const TileMethod direct_method = {
    .name = "direct",
    .word = "direct",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_ROUNDS | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 4,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe_product,
};
