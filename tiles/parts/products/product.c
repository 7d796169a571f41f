#include "tiles/parts/products/product.h"

enum { MAX_SIDE = 256, MAX_ACCUMULATORS = 128 };

void for_each_layout(TilingList *out, void (*offer)(TilingList *, Tile)) {
    int warps = out->limits.shape.warps;
    for (int rows = FRAGMENT; rows <= MAX_SIDE; rows += FRAGMENT)
        for (int columns = FRAGMENT; columns <= MAX_SIDE; columns *= 2)
            for (int m = 1; m <= warps && m <= rows / FRAGMENT; m *= 2)
                for (int n = 1; m * n <= warps && n <= columns / FRAGMENT; n *= 2)
                    offer(out, (Tile){rows, columns, m, n, .warps_k = warps / (m * n)});
}

void offer_rounds(TilingList *out, Tile tile, void (*offer)(TilingList *, Tile)) {
    enum { MOST_TRIED_ROUNDS = 32 };
    const TileLimits *limits = &out->limits;
    int offered = out->tilings.count;
    offer(out, tile);
    if (offered == out->tilings.count || limits->lacks_rounds || !holds_vectors(&tile) ||
        !has_fast_product(out->problem))
        return;
    TileGrid grid = tile_grid(out->problem->step, &out->tilings.items[offered]);
    int64_t per_row = grid.tasks / grid.strips_per_batch, sms = limits->sm_count;
    int64_t by_sm = ceil_div(grid.strips_per_batch, max_i64(sms / per_row, 1));
    int64_t by_block =
        ceil_div(grid.strips_per_batch, max_i64(sms * limits->shape.blocks_per_sm / per_row, 1));
    for (int rounds = 2; rounds <= min_i64(grid.strips_per_batch, MOST_TRIED_ROUNDS); rounds++) {
        Tile longer = tile;
        longer.rows *= longer.rounds = rounds;
        if (is_power_of_two(rounds) || rounds == by_sm || rounds == by_block)
            offer(out, longer);
    }
}

int accumulators(const Tile *tile) {
    return round_rows(tile) * tile->columns / (32 * tile->warps_m * tile->warps_n);
}

bool holds_vectors(const Tile *tile) {
    return tile->warps_k == 1 && tile->columns >= tile->warps_n * QUAD_COLUMNS;
}

static bool side_is_valid(int side, int warps) {
    return is_power_of_two(side) && side <= MAX_SIDE && is_power_of_two(warps) &&
           warps <= side / FRAGMENT;
}

static const char SIDES[] =
    "a tile's sides are powers of two up to 256, with at least 16 for each warp";

const char *layout_fault(const Tile *tile, int depth_at_a_time, KernelShape shape) {
    if (!side_is_valid(tile->columns, tile->warps_n))
        return SIDES;
    if (!side_is_valid(depth_at_a_time, tile->warps_k))
        return "the warps that share the depth are a power of two, with 16 terms or more for each";
    if (tile->warps_m * tile->warps_n * tile->warps_k != shape.warps)
        return "the warp layout must use all of the block's warps";
    return accumulators(tile) > MAX_ACCUMULATORS
               ? "a warp's part of the tile has at most 4096 elements"
               : NULL;
}

const char *product_fault(const Problem *problem, const Tile *tile, KernelShape shape) {
    const char *fault = side_is_valid(round_rows(tile), tile->warps_m)
                            ? layout_fault(tile, DEPTH_TILE, shape)
                            : SIDES;
    if (fault || tile->rounds <= 1)
        return fault;
    if (!holds_vectors(tile))
        return "only a tile with 32 columns for each warp takes several rounds";
    return has_fast_product(problem)
               ? NULL
               : "this step's output or operands are laid out so that it takes 1 round";
}

int product_registers(const Tile *tile, int own_rows) {
    enum { LOOP_REGISTERS = 48 };
    int fragments = (tile->rows / tile->warps_m + tile->columns / tile->warps_n) / 4;
    return accumulators(tile) + 2 * fragments + 3 * own_rows + LOOP_REGISTERS;
}

int64_t staging_bytes(const Tile *tile) {
    return (int64_t)tile->warps_k * round_rows(tile) * (tile->columns + STAGING_SKEW) * 4;
}

int64_t scales_bytes(const Problem *problem, const Tile *tile) {
    return problem->step->has_scales ? 2 * (int64_t)sizeof(float) * tile->columns : 0;
}

Variant product_variant(const Problem *problem, Variant variant) {
    memmove(variant.arguments + 1, variant.arguments, sizeof variant.arguments - sizeof(int));
    variant.arguments[0] = problem->step->operand_type;
    variant.is_limited = true;
    variant.epilogue = has_fast_product(problem) ? EPILOGUE_FAST : EPILOGUE_GENERIC;
    variant.traits |= problem->step->has_gaps * TRAIT_HAS_GAPS;
    return variant;
}

bool step_has_one_tap(const Step *step) {
    for (int i = 0; i < 2; i++) {
        const StepWindow *window = &step->window[i];
        if (window->taps != 1 || window->stride != 1 || window->pad_before ||
            window->input_extent != step->extent[HEIGHT_AXIS + i])
            return false;
    }
    return true;
}

bool step_is_pointwise(const Step *step) {
    return step_has_one_tap(step) && access_row_pitch(step, &step->input) >= 0;
}

void describe_product(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    device->staged_planes = tiling->tile.warps_k;
    device->staged_pitch += STAGING_SKEW;
    device->pixels.is_pointwise = step_is_pointwise(problem->step);
    device->pixels.scales_at =
        (int)(tiling->method->shared_bytes(problem, tiling, (KernelShape){0}) -
              scales_bytes(problem, &tiling->tile));
}

double weights_trip_cycles(const Work *work) {
    return work->tiling->is_streamed ? work->gpu->dram_latency_cycles : trip_cycles(work->gpu);
}

// Without cp.async, a warp waits for each stage that it copies.
double copy_stall_cycles(const Gpu *gpu) {
    return gpu->architecture < 80 ? trip_cycles(gpu) : 0;
}

static double copies_of(const Work *work, int lines) {
    return ceil(lines * 8 / (32.0 * work->warps));
}

double copying_instructions(const Work *work) {
    const Tile *tile = &work->tiling->tile;
    return 35 + 8 * copies_of(work, tile->rows) + 4 * copies_of(work, tile->columns);
}

void count_pipeline(Work *work, int stages_ahead, double stage_cycles, double busiest_cycles) {
    const Gpu *gpu = work->gpu;
    const Tile *tile = &work->tiling->tile;
    double input_copies = copies_of(work, tile->rows);
    double stage_bytes = (work->rows + work->columns) * LINE_BYTES;
    double arrival =
        fmax(stage_bytes / gpu->l2_bytes_per_sm_cycle, weights_trip_cycles(work) / stages_ahead);
    double stages = ceil(work->depth / DEPTH_TILE), early = fmin(stages, stages_ahead);
    work->setup = alone_cycles(work, 150 + 20 * input_copies +
                                         early * (20 + 4 * copies_of(work, tile->columns)));
    work->head = trip_cycles(gpu) + 60 +
                 fmax(alone_cycles(work, 30 + 9 * input_copies), 25.0 * (stages_ahead + 1));
    work->body = stages * (fmax(stage_cycles, arrival) + copy_stall_cycles(gpu));
    work->core = stages * busiest_cycles;
    work->early_bytes = fmin(early, work->depth / DEPTH_TILE) * work->columns * LINE_BYTES;
    work->l2_bytes = stage_bytes * work->depth / DEPTH_TILE;
}

// Fitted to what the virtual GPU's SMs fetch. Sums in registers unroll the code.
double product_code_bytes(const Tile *tile) {
    return 15000 + 200.0 * accumulators(tile);
}

void count_product_tail(Work *work, double held_instructions) {
    const Tile *tile = &work->tiling->tile;
    bool is_held = holds_vectors(tile) && work->is_fast;
    double staging = 4.0 * tile->warps_k * tile->rows * tile->columns / SHARED_BYTES_PER_CYCLE;
    staging *= is_held ? 0.25 : 1; // stores of half a line, or trades between lanes
    double epilogue = count_epilogue(work, is_held ? held_instructions : 0);
    work->core += 2 * staging;
    work->tail =
        work->gpu->mma_latency_cycles +
        (is_held ? fmax(epilogue, 4 * staging) : 2 * BARRIER_CYCLES + 2 * staging + epilogue);
    work->code_bytes = product_code_bytes(tile);
}
