// The product that ends a group. Its sums pass through shared memory, so that idle warps can share
// its depth, and each thread then stores whole vectors.
#pragma once

#include "tiles/parts/device/splits.cuh"
#include "tiles/parts/groups/warp_product.cuh"

// Warps that share the depth each sum a plane.
struct StagedSums {
    int at, planes, most_rows, rows; // the last is this task's
    Extent vectors;                  // of a row

    DEVICE int columns() const {
        return vectors.size * LANES;
    }
    DEVICE int place(int plane, int row, int column) const {
        return at + ((plane * most_rows + row) * (columns() + STAGING_SKEW) + column) * 4;
    }

    template <class Product>
    DEVICE void store(const Product &product, int plane, int row, int column) const {
        const unsigned first =
            in_workspace(place(plane, row + Product::row(0, 0), column + Product::column(0, 0)));
        UNROLLED (vector, Product::VECTORS)
            UNROLLED (half, 2)
                if (row + Product::row(vector, half) < rows)
                    UNROLLED (n, 2) {
                        const Vector &v = product.sums[vector];
                        store_shared_8(first - at +
                                           place(0, 16 * (vector / Product::ACROSS) + 8 * half,
                                                 16 * (vector % Product::ACROSS) + 8 * n),
                                       __float_as_uint(v[4 * n + 2 * half]),
                                       __float_as_uint(v[4 * n + 2 * half + 1]));
                    }
    }

    // In a fixed order.
    DEVICE Vector total(int row, int column) const {
        Vector sum = load_vector_at(place(0, row, column));
#pragma unroll 2
        for (int plane = 1; plane < planes; plane++)
            sum += load_vector_at(place(plane, row, column));
        return sum;
    }
};

// Multiplies a matrix of `chunks` in a row by what copy_layer() has put at `weights`.
template <class Kernel, bool IS_UNROLLED, bool HAS_SCALES = false, bool TAKES_BYTES = false>
DEVICE void project(int matrix, int chunks, int weights, const StagedSums &sums) {
    constexpr int APART = WARP_COLUMNS / LANES;
    const int pitch = row_pitch_for(chunks), turns = unsigned(chunks) / (2 * sums.planes),
              sharing = unsigned(Kernel::THREADS / 32) / sums.planes,
              plane = threadIdx.x / 32 / sharing;
#pragma unroll 1
    for (int index = (threadIdx.x / 32 - plane * sharing) * APART;
         plane < sums.planes && index < divide_up(sums.rows, WARP_ROWS) * sums.vectors.size;
         index += sharing * APART) {
        int row = index;
        const int column = LANES * sums.vectors.peel(row), depth = plane * turns * 32;
        const int bias = bias_after(weights, sums.columns(), chunks) + 4 * column;
        WarpProduct<WARP_ROWS, WARP_COLUMNS, TAKES_BYTES> product;
        product.start_from(bias, !HAS_SCALES && plane == 0);
        product.template multiply_rows<IS_UNROLLED>(matrix + depth, row * WARP_ROWS, sums.rows,
                                                    weights + column * pitch + depth, pitch, turns);
        if constexpr (HAS_SCALES)
            product.scale(bias, plane == 0, sums.columns());
        sums.store(product, plane, row * WARP_ROWS, column);
    }
    __syncthreads();
}

// A vector of the group's last step, whose formula has been applied. Row -1 is not stored.
template <class Kernel> DEVICE void store_result(const Job &job, int row, int column, Vector v) {
    const DeviceStep &step = job.step;
    if (Kernel::HAS_PART_VECTORS)
        zero_past(v, columns_from(step, column));
    IF_POSSIBLE (Kernel::TRAITS & TRAIT_IS_STRIDED, step.traits & TRAIT_IS_STRIDED) {
        if (row < 0)
            return;
        store_vector(step.output, address_of(step.output, locate(step, row, column)), v,
                     step.stored_columns - column);
        if (holds_halves(step.output))
            check_overflow<Kernel>(job, v);
        return;
    }
    if (stores_bytes<Kernel>(step))
        return store_8_if(row >= 0,
                          address_of_item(step.output.address + column, row, step.output.row_pitch),
                          to_bytes(v, zero_point_of(step.output)));
    const Vector values[1] = {v};
    uint4 halves[1];
    round_layer<Kernel>(job, values, halves, 0, [&](int, int) { return row >= 0; });
    store_16_if(row >= 0,
                address_of_item(step.output.address + 2 * column, row, step.output.row_pitch),
                *halves);
}

// Finishes the staged sums. `Rows` gives the step's row for one of theirs, or -1 for none.
template <class Kernel, class Rows> struct GroupEpilogue {
    const Job &job;
    const StagedSums &sums;
    const int first_column;
    const Rows step_row;
    struct Place {
        int staged_row, column, row; // the last is -1 for a vector that does not exist
    } next;
    uint4 residual = {};

    // The first vector's address is worked out before the wait.
    DEVICE GroupEpilogue(const Job &job, const StagedSums &sums, int first_column, Rows step_row)
        : job(job), sums(sums), first_column(first_column), step_row(step_row),
          next(place_of(threadIdx.x)) {}

    DEVICE Place place_of(int index) const {
        const int column = LANES * sums.vectors.peel(index);
        const bool exists = (index < sums.rows) & (first_column + column < job.step.stored_columns);
        return {min(index, sums.rows - 1), column, exists ? step_row(index) : -1};
    }

    DEVICE void load_residual() {
        const DeviceAccess &operand = job.step.operands[0];
        const int column = first_column + next.column;
        const bool is_wanted =
            (job.step.operand_count != 0) & (next.row >= 0) & (columns_from(job.step, column) > 0);
        const Address row = address_of_item(operand.address, next.row, operand.row_pitch);
        if (adds_bytes<Kernel>(job.step)) {
            const uint2 bytes = load_8_if(is_wanted, row + column);
            residual = {bytes.x, bytes.y};
        } else if constexpr (Kernel::HAS_RESIDUALS) {
            residual = load_16_if(is_wanted, row + 2 * column);
        }
    }

    template <class Turn> DEVICE void finish(Turn &turn) {
        const int count = sums.rows * sums.vectors.size,
                  splits = Kernel::HAS_SPLITS ? job.step.splits : 1;
        const Partials<Kernel> partials(job, sums.most_rows * sums.vectors.size);
        turn.begin_epilogue();
        IF_POSSIBLE (Kernel::HAS_SPLITS, splits > 1) {
            for_each_item<Kernel>(count, [&](int index, bool exists) {
                int row = index;
                const int column = LANES * sums.vectors.peel(row);
                const Vector total = sums.total(row, column);
                if (exists)
                    partials.store(job.task.split, index, total);
            });
            if (!turn.arrival.template is_last<Kernel>(job))
                return;
        }
#pragma unroll 1
        for (int index = threadIdx.x; (index & ~31) < count; index += Kernel::THREADS) {
            const Place own = next;
            const Vector operand =
                adds_bytes<Kernel>(job.step)
                    ? from_bytes({residual.x, residual.y}, zero_point_of(job.step.operands[0]))
                    : from_halves(residual);
            if (sums.most_rows * sums.vectors.size > Kernel::THREADS) {
                next = place_of(index + Kernel::THREADS);
                load_residual();
            }
            Vector v[1];
            if (splits > 1)
                partials.template add_up<0>(splits, index, index < count, v);
            else
                *v = sums.total(own.staged_row, own.column);
            apply_layer<Kernel>(job, 0, v, &operand);
            store_result<Kernel>(job, own.row, first_column + own.column, *v);
        }
    }
};

template <class Kernel, class Rows>
DEVICE GroupEpilogue<Kernel, Rows> group_epilogue(const Job &job, const StagedSums &sums,
                                                  int first_column, Rows step_row) {
    return {job, sums, first_column, step_row};
}
