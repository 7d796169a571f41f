// TopK and non-maximum suppression, a row to a block.
#include "tiles/parts/method.h"
#include "tiles/selection/sizes.h"

enum { MOST_COLUMNS = 1024, MOST_PARTITIONED = 1 << 17 };

static bool partitions(const Step *step) {
    return step->ranks_truths && step_depth(step) <= MOST_PARTITIONED;
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    if (tiling->tile.rows != 1 || tiling->tile.columns > MOST_COLUMNS)
        return "a selection's tile is one row of at most 1024 columns";
    return power_of_two_fault(&tiling->tile);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    int64_t columns = tiling->tile.columns, warps = shape.warps;
    if (partitions(problem->step))
        return columns * 4 + round_up(step_depth(problem->step), 128) / 8;
    if (problem->step->kind == STEP_RANK_ORDER)
        return columns * 12 + (int64_t)(RANK_BUCKETS + 4) * 4;
    return columns * 4 + CANDIDATES_BYTES +
           round_up(step_depth(problem->step), warps * 32 * 32) / 8;
}

// How many boxes are kept depends on the data; a few dozen is usual.
static void cost(Work *work) {
    enum { PASSES = 7, USUAL_CANDIDATES = 256, USUALLY_KEPT = 32 };
    const Step *step = work->step;
    double threads = 32.0 * work->warps, loads = ceil(work->depth / threads);
    double columns = work->tiling->tile.columns;
    VectorWork counts = {access_instructions(&step->input), 1,
                         .staging = {.trips = ceil(loads / 8), .l2_bytes = 4 * work->depth}};
    if (partitions(step)) {
        counts.staging.instructions = 100 + 35 * loads;
    } else if (step->kind == STEP_RANK_ORDER) {
        counts.staging.instructions =
            PASSES * (120 + 25 * loads) + 4 * columns * ceil(columns / threads);
    } else {
        double rounds = fmin((double)step->extent[COLUMN_AXIS], USUALLY_KEPT);
        double candidates = fmin(work->depth, USUAL_CANDIDATES), share = ceil(candidates / threads);
        counts.staging.instructions = 8 * loads + (2 * candidates + 15 * (32 + rounds)) * share;
        counts.staging.trips += share;
    }
    count_vector_tile(work, counts);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return (Variant){.stage = partitions(problem->step)                ? "partition_tile"
                              : problem->step->kind == STEP_RANK_ORDER ? "rank_tile"
                                                                       : "suppress_tile"};
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    device->overlap_limit = problem->step->overlap_limit;
    device->score_limit = problem->step->score_limit;
    device->parameters[CORNER_STRIDE] = (int)problem->step->boxes.walks[1].stride * 4;
}

const TileMethod selection_method = {
    .name = "selection",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_RANK_ORDER) | BIT(STEP_SUPPRESS),
    .operand_types = BIT(OPERAND_ANY),
    .candidates = offer_power_of_two_tiles,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
