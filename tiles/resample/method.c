// Weighted sums of taps along the height and the width.
#include "tiles/parts/method.h"

// Bilinear, which may also write the fp32 planes of a model's output.
static bool is_fast(const Problem *problem) {
    const Step *step = problem->step;
    bool writes_planes = !step->zero_columns && is_float_planes(problem, &step->output);
    return step_depth(step) == 4 && is_one_batch(step) && has_fast_operands(problem) &&
           (writes_planes || has_narrow_output(problem));
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    if (problem->step->operand_type != OPERAND_F16)
        return (Variant){.value = "resample32_at"};
    return is_fast(problem) ? (Variant){.run = "resample_fast", .epilogue = EPILOGUE_FAST}
                            : (Variant){.value = "resample_at"};
}

static void cost(Work *work) {
    VectorWork halves = {30 + 25 * work->depth, work->is_fast ? 1 : 1 + work->depth / 4,
                         .input_rows = work->rows};
    count_vector_tile(work, work->step->operand_type == OPERAND_F16 ? halves : term_by_term(work));
}

const TileMethod resample_method = {
    .name = "resample",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_RESAMPLE),
    .operand_types = FLOAT_OPERANDS,
    .candidates = offer_vector_tiles,
    .cost = cost,
    .variant = variant,
};
