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

// For any kind of step, any layout and any storage type.
template <class Kernel> DEVICE void finish_tile(const Job &job, int planes) {
    const DeviceStep &step = job.step;
#pragma unroll 1
    for (int index = threadIdx.x; index < vectors_in_tile(job); index += Kernel::THREADS) {
        const Cell cell(step, index);
        const int column = job.task.first_column + cell.column, count = columns_from(step, column);
        if (column >= step.stored_columns)
            continue;
        const Point point = locate(step, job.task.first_row + cell.row, column);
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
}
