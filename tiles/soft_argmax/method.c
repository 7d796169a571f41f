// A softmax over a few bins, and the sum of its shares times the bins' positions, as one group. It
// is how detectors decode the sides of a box (distribution focal loss).
#include "tiles/parts/groups/layers.h"

enum { MOST_BINS = 40, MOST_RESULTS = 4096 }; // the first are in a thread's registers

static int64_t shares_pitch(const Problem *problem) {
    const Step *softmax = problem_first_step(problem);
    return max_i64(access_row_pitch(softmax, &softmax->output), 1);
}

// Whether each result is the sum of one whole row of the softmax.
static bool sums_rows(const Problem *problem) {
    const Step *softmax = problem_first_step(problem), *sum = problem->step;
    bool starts_rows =
        sum->input.buffer == softmax->output.buffer && sum->input.offset == softmax->output.offset;
    for (int axis = 0; axis < STEP_RANK; axis++)
        starts_rows &=
            sum->extent[axis] == 1 || sum->input.strides[axis] % shares_pitch(problem) == 0;
    return starts_rows && sum->combiner == COMBINE_SUM &&
           step_depth(sum) == softmax->extent[COLUMN_AXIS] &&
           step_depth(sum) == sum->reduce_extent[REDUCE_RANK - 1] &&
           sum->reduce_strides[REDUCE_RANK - 1] == softmax->output.strides[COLUMN_AXIS];
}

static bool holds_floats(const Problem *problem, const Access *access) {
    return buffer_of(problem->program, access)->storage <= STORAGE_F32;
}

static bool is_weighted_softmax(const Problem *problem, const Step *step) {
    return step->kind == STEP_NORMALIZE && step->normalizer == NORMALIZE_SOFTMAX &&
           is_one_batch(step) && !is_present(&step->gain) && !step->checks_input &&
           multiplies_by_operand(step) &&
           buffer_of(problem->program, step->operands)->kind == BUFFER_CONSTANT &&
           count_repeats(step, step->operands) == step_rows(step) &&
           holds_floats(problem, &step->input) && holds_floats(problem, step->operands) &&
           holds_floats(problem, &step->output);
}

static bool supports(const Problem *problem) {
    const Step *softmax = problem_first_step(problem), *sum = problem->step;
    for (int i = 0; i < sum->operand_count; i++)
        if (sum->operands[i].buffer == softmax->output.buffer)
            return false;
    return problem->group.step_count == 2 && is_weighted_softmax(problem, softmax) &&
           !is_stored(problem, softmax) && sums_rows(problem) && step_depth(sum) <= MOST_BINS;
}

// One to eight results for each thread.
static void candidates(const Problem *problem, TilingList *out) {
    int threads = kernel_threads(out->limits.shape);
    int64_t row = round_up(step_stored_columns(problem->step), LANES);
    for (int results = threads; results <= LANES * threads; results *= 2) {
        int columns = even_cut(row, results, LANES);
        offer_tile(out, (Tile){(int)min_i64(results / columns, step_rows(problem->step)),
                               .columns = columns});
    }
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return tiling->tile.rows * tiling->tile.columns > MOST_RESULTS
               ? "this tile has at most 4096 results"
               : NULL;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return (int64_t)sizeof(float) * tiling->tile.rows * tiling->tile.columns;
}

static int logit_bytes(const Problem *problem) {
    return storage_bytes(buffer_of(problem->program, &problem_first_step(problem)->input)->storage);
}

static void cost(Work *work) {
    double results = work->rows * work->columns, turns = ceil(results / (32.0 * work->warps));
    double instructions = 60 + 9 * work->depth;
    work->head = trip_cycles(work->gpu);
    work->core = issue_cycles(work, turns * instructions);
    work->body = (turns - 1) * work->head + alone_cycles(work, turns * instructions);
    work->l2_bytes += results * work->depth * logit_bytes(work->problem);
    work->tail = BARRIER_CYCLES + count_epilogue(work, 0);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return (Variant){"run_soft_argmax",
                     .arguments = {(int)step_depth(problem->step), logit_bytes(problem)}};
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    device->input = steps->input;
    device->input.walk_stride = steps->input.strides[COLUMN_AXIS];
    for (int axis = 0; axis < STEP_RANK; axis++)
        device->input.strides[axis] =
            (int)(problem->step->input.strides[axis] / shares_pitch(problem));
    for (int i = 0; i < REDUCE_RANK; i++) {
        device->reduction.extent[i] = steps->extent[BATCH_RANK + i];
        device->reduction.by_extent[i] = steps->by_extent[BATCH_RANK + i];
        device->reduction.strides[i] = steps->input.strides[BATCH_RANK + i];
    }
    device->weights = steps->operands[0];
}

const TileMethod soft_argmax_method = {
    .name = "soft_argmax",
    .word = "soft_argmax",
    .kinds = BIT(STEP_REDUCE),
    .operand_types = BIT(OPERAND_ANY),
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe_group = describe_group,
};
