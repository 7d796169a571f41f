// A chain of pointwise operators, or a change of layout.
#include "tiles/parts/method.h"

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Access *input = &problem->step->input;
    if (is_one_batch(problem->step) && has_narrow_output(problem) && has_fast_operands(problem) &&
        (is_half_rows(problem, input) || is_float_planes(problem, input)))
        return (Variant){.run = "map_fast", .epilogue = EPILOGUE_FAST};
    return (Variant){.value = "map_at"};
}

static void cost(Work *work) {
    double trips = work->is_fast ? fmax(0.4, 1 / passes(work)) : 1;
    count_vector_tile(work, (VectorWork){access_instructions(&work->step->input), trips,
                                         .input_rows = work->rows});
}

const TileMethod map_method = {
    .name = "map",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_MAP),
    .operand_types = BIT(OPERAND_ANY),
    .candidates = offer_vector_tiles,
    .cost = cost,
    .variant = variant,
};
