// Reductions. The threads that a small tile leaves over each take a slice of the depth.
#include "tiles/parts/method.h"

static void candidates(const Problem *problem, TilingList *out) {
    int64_t row_vectors = ceil_div(step_stored_columns(problem->step), LANES);
    for (int total = 1; total <= kernel_threads(out->limits.shape); total *= 2)
        for (int vectors = 1; vectors <= total && vectors < 2 * row_vectors; vectors *= 2)
            offer_tile(out, (Tile){.rows = total / vectors, .columns = vectors * LANES});
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    int vectors = tiling->tile.rows * (tiling->tile.columns / LANES);
    return is_power_of_two(vectors) && vectors <= kernel_threads(shape)
               ? NULL
               : "a reduction's tile holds a power of two of vectors, at most one for each thread";
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return (int64_t)kernel_threads(shape) * LANES * 4;
}

static bool finds_extreme(const Step *step) {
    return step->combiner == COMBINE_MAX || step->combiner == COMBINE_MIN ||
           step->combiner == COMBINE_FIRST_MATCH || step->combiner == COMBINE_LAST_MATCH;
}

static void cost(Work *work) {
    const Gpu *gpu = work->gpu;
    const Step *step = work->step;
    const Tile *tile = &work->tiling->tile;
    double slices = 32.0 * work->warps * LANES / (tile->rows * tile->columns);
    double terms = ceil(work->depth / slices);
    bool is_batched = step->combiner == COMBINE_SUM && step->input.is_vector;
    double in_flight = is_batched ? 8 : finds_extreme(step) && step->input.is_vector ? 4 : 1;
    double instructions = (work->is_fast ? 40 : 140) +
                          terms * (is_batched ? 22 : 25 + access_instructions(&step->input));
    double trips = ceil(terms / in_flight) + is_present(&step->centre);
    work->head = trip_cycles(gpu);
    work->body = (trips - 1) * trip_cycles(gpu) + alone_cycles(work, instructions);
    work->core = issue_cycles(work, instructions + 15 * log2(slices));
    double elements = work->rows * work->columns * work->depth;
    count_access(work, &step->input, elements, elements);
    work->tail = (log2(slices) + 1) * (BARRIER_CYCLES + gpu->shared_latency_cycles);
    work->tail += count_epilogue(work, 0);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Step *step = problem->step;
    if (step->combiner == COMBINE_SUM && !step->operand_count &&
        step->reduce_extent[REDUCE_RANK - 1] == step_depth(step) &&
        is_half_rows(problem, &step->input) && has_fast_rows(problem))
        return (Variant){.run = "average_fast", .epilogue = EPILOGUE_FAST};
    return (Variant){.stage = "reduce_tile"};
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    if (problem->step->combiner != COMBINE_SUM_OF_GRADES)
        return;
    device->low_limit = problem->step->low_limit;
    device->high_limit = problem->step->high_limit;
}

const TileMethod reduce_method = {
    .name = "reduce",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_REDUCE),
    .operand_types = BIT(OPERAND_ANY),
    .parts = HAS_SPLITS,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
