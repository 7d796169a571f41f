// The fast epilogue, for rows of fp16 or of bytes a fixed pitch apart and at most a residual to
// add. The next layer is waiting for these stores, so the shape is fixed at compile time, the
// addresses are known before the wait, and the residual is asked for together with the input.
#pragma once

#include "tiles/parts/device/faults.cuh"
#include "tiles/parts/device/splits.cuh"
#include "tiles/parts/products/warp_tile.cuh"

template <class Kernel, class Warp, bool MAY_SPLIT> struct FastEpilogue {
    // A thread takes ALONG vectors, QUAD_COLUMNS apart, in every PASS-th row: those that it holds,
    // or else one from shared memory. It finishes BATCH of them at a time.
    static constexpr bool IS_HELD = Warp::HOLDS_VECTORS;
    static constexpr int ROW_VECTORS = Warp::COLUMNS / LANES,
                         ALONG = IS_HELD ? Warp::FRAGMENTS_N / 2 : 1;
    static constexpr int PASS = IS_HELD ? 8 : Warp::THREADS / ROW_VECTORS;
    static constexpr int VECTORS =
        IS_HELD ? 2 * Warp::FRAGMENTS_M * ALONG : (Warp::ROWS + PASS - 1) / PASS;
    static constexpr int BATCH = VECTORS < 2 ? 1 : 2, AHEAD = VECTORS < 4 ? VECTORS : 4;
    Address output, residual;
    int output_pitch, residual_pitch;
    int rows, columns; // from this thread's first
    bool has_byte_output, has_byte_residual;
    bool has_residual, is_all_finite = true;
    uint4 residuals[4];

    DEVICE void prepare(const Job &job, bool is_fast, int first_row) {
        const DeviceStep &step = job.step;
        const int row = first_row + (IS_HELD ? Warp::first_row() + Warp::lane() / 4
                                             : threadIdx.x / ROW_VECTORS);
        const int column =
            job.task.first_column + (IS_HELD ? Warp::first_column() + Warp::lane() % 4 * LANES
                                             : threadIdx.x % ROW_VECTORS * LANES);
        columns = columns_from(step, column);
        rows = is_fast & (columns > 0) ? job.task.row_count - row : 0;
        has_residual = Kernel::HAS_RESIDUALS && is_fast && step.operand_count;
        has_byte_output = stores_bytes<Kernel>(step);
        has_byte_residual = adds_bytes<Kernel>(step);
        output_pitch = step.output.row_pitch;
        residual_pitch = step.operands[0].row_pitch;
        output =
            address_of_item(batch_address(step.output, job.task) + (column << !has_byte_output),
                            job.task.row_in_batch + row, output_pitch);
        residual = address_of_item(batch_address(step.operands[0], job.task) +
                                       (column << !has_byte_residual),
                                   job.task.row_in_batch + row, residual_pitch);
    }

    DEVICE void start_next_round() {
        rows -= Warp::ROWS;
        output = address_of_item(output, Warp::ROWS, output_pitch);
        residual = address_of_item(residual, Warp::ROWS, residual_pitch);
    }

    DEVICE int count(int vector) const {
        return columns - vector % ALONG * QUAD_COLUMNS;
    }
    DEVICE bool exists(int vector) const {
        return (vector / ALONG * PASS < rows) & (vector % ALONG == 0 || count(vector) > 0);
    }
    static DEVICE Address place(Address first, int vector, int pitch, int size) {
        return address_of_item(first, vector / ALONG * PASS, pitch) +
               vector % ALONG * QUAD_COLUMNS * size;
    }

    DEVICE uint4 load_residual(int vector) const {
        const bool is_wanted = has_residual & exists(vector);
        const Address from = place(residual, vector, residual_pitch, has_byte_residual ? 1 : 2);
        if constexpr (!(Kernel::TRAITS & TRAIT_ADDS_BYTES))
            return load_16_if(is_wanted, from);
        // No branch on the type, whose join would wait for each load in turn.
        const uint2 low = load_8_if(is_wanted, from),
                    high = Kernel::TRAITS & TRAIT_ADDS_FLOATS
                               ? load_8_if(is_wanted & !has_byte_residual, from + 8)
                               : uint2{};
        return {low.x, low.y, high.x, high.y};
    }

    DEVICE Vector residual_from(const DeviceStep &step, uint4 bits) const {
        if (has_byte_residual)
            return from_bytes({bits.x, bits.y}, zero_point_of(step.operands[0]));
        return from_halves(IS_HELD && !Warp::IS_DEALT && has_residual ? Warp::trade(bits) : bits);
    }

    // No product reads the padding of bytes but with weights of zero, so any value will do there.
    DEVICE void store_bytes(const DeviceStep &step, int first,
                            const Vector (&values)[BATCH]) const {
        UNROLLED (i, BATCH) {
            const uint4 pairs = to_byte_pairs(values[i], zero_point_of(step.output));
            store_8_if(exists(first + i), place(output, first + i, output_pitch, 1),
                       join_byte_pairs(Warp::trade(pairs)));
        }
    }

    DEVICE void load_first_residuals() {
        UNROLLED (i, 4)
            residuals[i] = {};
        if (has_residual)
            UNROLLED (i, AHEAD)
                residuals[i] = load_residual(i);
    }

    static DEVICE float *staged(int vector) {
        const int row = threadIdx.x / ROW_VECTORS + vector * PASS;
        return workspace +
               (Warp::ROWS % (BATCH * PASS) ? min(row, Warp::ROWS - 1) : row) * Warp::PITCH +
               threadIdx.x % ROW_VECTORS * LANES;
    }

    static DEVICE Vector own_sum(const Warp &warp, int vector) {
        if constexpr (IS_HELD)
            return warp.held(vector / ALONG, vector % ALONG);
        const int swap = Warp::half_swap(threadIdx.x / ROW_VECTORS, threadIdx.x % ROW_VECTORS);
        const float *low = staged(vector) + swap, *high = staged(vector) + (swap ^ LANES / 2);
        Vector sum = from_floats(*(const uint4 *)low, *(const uint4 *)high);
#pragma unroll
        for (int at = Warp::ROWS * Warp::PITCH; at < Warp::PLANES * Warp::ROWS * Warp::PITCH;
             at += Warp::ROWS * Warp::PITCH)
            sum += from_floats(*(const uint4 *)(low + at), *(const uint4 *)(high + at));
        return sum;
    }

    DEVICE void look_for_overflow(const Job &job, int first, const Vector (&values)[BATCH]) {
        is_all_finite = false;
        bool has_overflowed = false;
        UNROLLED (i, BATCH) {
            uint4 halves = Warp::trade(finite_to_halves(values[i]));
            if (Kernel::HAS_PART_VECTORS)
                zero_past(halves, count(first + i));
            has_overflowed |= exists(first + i) & !are_finite(halves);
        }
        if (has_overflowed)
            report_overflow<Kernel>(job);
    }

    DEVICE void finish_batch(const Job &job, int first, Vector (&sums)[BATCH]) {
        const DeviceStep &step = job.step;
        Vector operands[BATCH];
        UNROLLED (i, BATCH) {
            operands[i] = residual_from(step, residuals[i]);
            residuals[i] = residuals[i + 2];
            if (VECTORS > AHEAD && first + AHEAD < VECTORS && has_residual)
                residuals[i + 2] = load_residual(first + i + AHEAD);
        }
        Kernel::template apply_fast_formula<BATCH>(step.formula, step.constants, sums, operands);
        if (has_byte_output)
            return store_bytes(step, first, sums);
        uint4 halves[BATCH];
        UNROLLED (i, BATCH)
            halves[i] = Warp::trade(to_halves(sums[i]));
        if (Kernel::HAS_PART_VECTORS && columns % LANES)
            UNROLLED (i, BATCH)
                zero_past(halves[i], count(first + i));
        UNROLLED (i, BATCH)
            store_16_if(exists(first + i), place(output, first + i, output_pitch, 2), halves[i]);
        FiniteCheck check;
        UNROLLED (i, BATCH)
            check.add(halves[i]);
        // Trading takes the whole warp.
        if (RARELY(IS_HELD && !Warp::IS_DEALT ? __any_sync(~0u, check.has_failed())
                                              : check.has_failed()))
            look_for_overflow(job, first, sums);
    }

    DEVICE void finish(const Job &job, const Warp &warp, const Arrival &arrival) {
        constexpr bool HAS_SPLITS = MAY_SPLIT && Kernel::HAS_SPLITS;
        const int splits = HAS_SPLITS ? job.step.splits : 1;
        const Partials<Kernel> partials(job, Warp::ROWS * ROW_VECTORS);
        IF_POSSIBLE (HAS_SPLITS, splits > 1) {
#pragma unroll(IS_HELD ? VECTORS : 2)
            for (int i = 0; i < VECTORS; i++) {
                if (i / ALONG * PASS < rows)
                    partials.store(job.task.split, threadIdx.x + i * Warp::THREADS,
                                   own_sum(warp, i));
            }
            if (!arrival.is_last<Kernel>(job))
                return;
        }
        if (!IS_HELD && PASS > Warp::ROWS && rows <= 0)
            return; // and so leaves shared memory to the warps that have rows
        IF_POSSIBLE (IS_HELD, splits == 1) { // unrolled, since registers cannot be indexed
#pragma unroll
            for (int first = 0; first < VECTORS; first += BATCH) {
                Vector sums[BATCH];
                UNROLLED (i, BATCH)
                    sums[i] = own_sum(warp, first + i);
                finish_batch(job, first, sums);
            }
            return;
        }
        if constexpr (!IS_HELD || HAS_SPLITS) {
#pragma unroll 1
            for (int first = 0; first < VECTORS; first += BATCH) {
                Vector sums[BATCH];
                const int wanted = (rows + PASS - 1) / PASS * ALONG - first;
                IF_POSSIBLE (HAS_SPLITS, IS_HELD || splits > 1)
                    partials.template add_up<Warp::THREADS>(
                        splits, threadIdx.x + first * Warp::THREADS, wanted, sums);
                IF_POSSIBLE (!IS_HELD, splits == 1)
                    UNROLLED (i, BATCH)
                        sums[i] = own_sum(warp, first + i);
                finish_batch(job, first, sums);
            }
        }
    }
};
