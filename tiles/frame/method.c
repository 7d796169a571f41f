// A camera's frame, or the boxes in it, as a model's pictures.
#include "tiles/parts/method.h"

static int pixels_in_vector(const Step *step) {
    return step->extent[COLUMN_AXIS] == LANES ? 2 : 1;
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Step *step = problem->step;
    if (!has_narrow_output(problem) || step->operand_count)
        return (Variant){.value = "frame_at"};
    return (Variant){.run = "frame_fast",
                     .arguments = {pixels_in_vector(step), is_present(&step->boxes)},
                     .epilogue = EPILOGUE_FAST};
}

static void cost(Work *work) {
    enum { PIXEL_INSTRUCTIONS = 170, PIXEL_BYTES = 12, PLACING_INSTRUCTIONS = 250 };
    const Step *step = work->step;
    double pixels = work->rows * pixels_in_vector(step),
           frame_bytes = (double)step->input.walks[0].extent * work->rows / (double)step_rows(step);
    VectorWork counts = {PIXEL_INSTRUCTIONS * pixels_in_vector(step),
                         .trips = work->is_fast ? 1 : 2};
    counts.staging.l2_bytes = fmin(frame_bytes, PIXEL_BYTES * pixels);
    if (is_present(&step->boxes)) {
        counts.staging.instructions = PLACING_INSTRUCTIONS * (work->is_fast ? 1 : passes(work));
        counts.staging.trips = 1;
    }
    count_vector_tile(work, counts);
    work->l1_cycles += 2 * PIXEL_BYTES * pixels / 32;
}

const TileMethod frame_method = {
    .name = "frame",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_FRAME),
    .operand_types = BIT(OPERAND_ANY),
    .candidates = offer_vector_tiles,
    .cost = cost,
    .variant = variant,
};
