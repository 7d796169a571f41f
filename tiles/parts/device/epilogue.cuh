// The generic epilogue: each vector gets its value, passes through the step's formula, and is
// stored. There is one copy of this however many variants the kernel has.
#pragma once

#include "tiles/parts/device/curves.cuh"
#include "tiles/parts/device/gaps.cuh"

// The value of a variant that leaves its sums in the workspace.
template <class Kernel>
DEVICE Vector staged_value(const Job &job, Cell cell, const Point &point, int planes) {
    const DeviceStep &step = job.step;
    const Vector sums = staged_sum(step, cell, planes);
    IF_POSSIBLE (Kernel::TRAITS & TRAIT_HAS_GAPS,
                 step.traits & TRAIT_HAS_GAPS && RARELY(has_nan(sums)))
        return sums_without_gaps<Kernel>(step, point);
    return sums;
}

template <class Kernel>
DEVICE void finish_vector(const Job &job, Cell cell, const Point &point, int planes) {
    const DeviceStep &step = job.step;
    const int column = point.at[COLUMN_AXIS], count = columns_from(step, column);
    Vector v = splat(0.0f);
    if (count > 0) {
        v = Kernel::template value<Kernel>(job, cell, point, planes);
        Vector operands[MAX_OPERANDS] = {};
#pragma unroll
        for (int i = 0; i < Kernel::MOST_OPERANDS; i++) {
            if (i < step.operand_count)
                operands[i] =
                    load_vector(step.operands[i], address_of(step.operands[i], point), count);
        }
        Kernel::apply_formula(step.formula, step.constants, v, operands);
        zero_past(v, count);
    }
    store_vector(step.output, address_of(step.output, point), v, step.stored_columns - column);
    if (holds_halves(step.output))
        check_overflow<Kernel>(job, v);
}

// For any kind of step, any layout and any storage type. Where the output is planes, a warp takes
// 32 rows, which lie side by side, and goes on through a few vectors of each.
template <class Kernel> DEVICE void finish_tile(const Job &job, int planes) {
    const DeviceStep &step = job.step;
    const bool goes_down = has_trait<Kernel>(step, TRAIT_STORES_PLANES);
    const int along = goes_down ? PLANE_VECTORS : 1;
    const int turns = goes_down ? ((job.task.row_count + 31) & -32) * step.tile_vectors / along
                                : vectors_in_tile(job);
#pragma unroll 1
    for (int index = threadIdx.x; index < turns; index += Kernel::THREADS) {
        Cell cell(step, goes_down ? index / 32 * along : index);
        if (goes_down)
            cell.row = cell.row * 32 + threadIdx.x % 32;
        int &column = cell.column;
        if ((goes_down && cell.row >= job.task.row_count) ||
            job.task.first_column + column >= step.stored_columns)
            continue;
        Point point = locate(step, job.task.first_row + cell.row, job.task.first_column + column);
        const int end = min(column + along * LANES, step.stored_columns - job.task.first_column);
#pragma unroll 1
        do {
            finish_vector<Kernel>(job, cell, point, planes);
            point.at[COLUMN_AXIS] += LANES;
        } while (goes_down && (column += LANES) < end);
    }
}
