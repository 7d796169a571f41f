// The maximum or the mean of a window.
#include "tiles/parts/vectors/window.h"

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Step *step = problem->step;
    if (!operand_is_wide(step->operand_type) && step->combiner == COMBINE_MAX &&
        !step->operand_count && is_one_batch(step) && has_narrow_output(problem))
        return (Variant){"max_pool_fast",
                         {storage_bytes(buffer_of(problem->program, &step->input)->storage)},
                         .epilogue = EPILOGUE_FAST};
    return (Variant){.value = step->operand_type == OPERAND_F16 ? "pool_at" : "window32_at"};
}

static void cost(Work *work) {
    VectorWork counts = window_work(work, 30);
    if (work->is_fast)
        counts.instructions = 40 + 110 * counts.trips;
    count_vector_tile(work, counts);
}

const TileMethod pool_method = {
    .name = "pool",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_POOL),
    .operand_types = FLOAT_OPERANDS | BIT(OPERAND_I8),
    .candidates = offer_vector_tiles,
    .cost = cost,
    .variant = variant,
};
