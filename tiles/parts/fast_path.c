#include "tiles/parts/fast_path.h"

#include "tiles/parts/device/tables.h"

bool is_half_rows(const Problem *problem, const Access *access) {
    return access->is_vector && buffer_of(problem->program, access)->storage == STORAGE_F16 &&
           access_row_pitch(problem->step, access) >= 0;
}

bool is_float_planes(const Problem *problem, const Access *access) {
    return !access->is_vector && buffer_of(problem->program, access)->storage == STORAGE_F32 &&
           access_row_pitch(problem->step, access) >= 0;
}

bool holds_bytes(const Problem *problem, const Access *access) {
    return buffer_of(problem->program, access)->storage == STORAGE_QUANTIZED;
}

bool moves_chunks(const Step *step, const Access *access) {
    bool is_aligned = access->is_vector && access->offset % VECTOR_BYTES == 0;
    for (int axis = 0; axis < COLUMN_AXIS; axis++)
        is_aligned &= access->strides[axis] % VECTOR_BYTES == 0;
    return is_aligned &&
           (step->kind == STEP_MATMUL || step->extent[COLUMN_AXIS] % VECTOR_BYTES == 0);
}

bool is_byte_rows(const Problem *problem, const Access *access) {
    return access->is_vector && holds_bytes(problem, access) &&
           access_row_pitch(problem->step, access) >= 0;
}

bool has_narrow_output(const Problem *problem) {
    const Step *step = problem->step;
    return step->zero_columns < LANES &&
           (is_half_rows(problem, &step->output) || is_byte_rows(problem, &step->output));
}

bool has_fast_operands(const Problem *problem) {
    const Step *step = problem->step;
    return !step->operand_count ||
           (step->operand_count == 1 && is_half_rows(problem, &step->operands[0]));
}

bool has_narrow_operands(const Problem *problem) {
    const Step *step = problem->step;
    return has_fast_operands(problem) ||
           (step->operand_count == 1 && is_byte_rows(problem, &step->operands[0]));
}

bool has_fast_product(const Problem *problem) {
    const Step *step = problem->step;
    // A fast epilogue looks for the NaN that a gap makes only after the formula: see gaps.cuh.
    // Quantised inputs, which those with scales have, are finite.
    bool may_have_gaps = (step->has_gaps || step->kind == STEP_DEPTHWISE) && !step->has_scales;
    return !(may_have_gaps && step->hides_nan) && has_narrow_output(problem) &&
           (step->kind == STEP_MATMUL ? has_narrow_operands : has_fast_operands)(problem);
}

bool has_fast_epilogue(const Problem *problem) {
    return has_fast_product(problem) && !problem->step->has_scales &&
           is_half_rows(problem, &problem->step->output) && has_fast_operands(problem);
}

bool is_one_batch(const Step *step) {
    return step->extent[0] * step->extent[1] == 1;
}

bool has_fast_rows(const Problem *problem) {
    return is_one_batch(problem->step) && has_fast_epilogue(problem);
}

bool stores_planes(const Step *step, const Tiling *tiling) {
    return step->kind == STEP_MATMUL && !step->output.is_vector &&
           step->output.strides[WIDTH_AXIS] == 1 && !tiling->earlier_steps && tiling->splits == 1 &&
           tiling->tile.rows >= 32 && tiling->tile.columns % (PLANE_VECTORS * LANES) == 0;
}
