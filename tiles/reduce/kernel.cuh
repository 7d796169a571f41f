// Reductions: global pools, and the statistics of softmax and the normalisations. The threads that
// a small tile leaves over each take a slice of the depth, and the slices meet in a fixed tree.
#pragma once

#include "tiles/parts/device/splits.cuh"
#include "tiles/parts/vectors/combine.cuh"
#include "tiles/parts/vectors/fast_rows.cuh"

// One thread's slice of a sum of fp16 vectors along one axis, such as a global average pool. Its
// latency is all that it costs, so many loads are in flight.
struct HalfTerms {
    Address first;
    int stride, slices, first_depth, end_depth;

    DEVICE HalfTerms(const Job &job, Address first, int slice, int slices, bool exists)
        : first(first), stride(job.step.reduction.strides[REDUCE_RANK - 1]), slices(slices),
          first_depth(job.task.split * job.step.split_depth + slice),
          end_depth(exists ? min((job.task.split + 1) * job.step.split_depth, job.step.depth) : 0) {
    }

    DEVICE Vector sum() const {
        constexpr int IN_FLIGHT = 8;
        Vector total = splat(0.0f);
#pragma unroll 1
        for (int depth = first_depth; depth < end_depth; depth += IN_FLIGHT * slices) {
            uint4 terms[IN_FLIGHT];
            UNROLLED (i, IN_FLIGHT)
                terms[i] = load_16_if(depth + i * slices < end_depth,
                                      address_of_item(first, depth + i * slices, stride));
            UNROLLED (i, IN_FLIGHT / 2)
                total += from_halves(terms[i]);
            if (depth + IN_FLIGHT / 2 * slices < end_depth)
                UNROLLED (i, IN_FLIGHT / 2)
                    total += from_halves(terms[IN_FLIGHT / 2 + i]);
        }
        return total;
    }
};

DEVICE bool is_equal_or_nan(float term, float centre) {
    return term == centre || term != term;
}

// One thread's slice of a maximum, a minimum or the place of one, over vectors of floats along one
// axis. Several loads are in flight. The last ones may repeat a term, which changes nothing.
DEVICE Vector extreme_slice(const DeviceStep &step, Address first, int depth, int end, int slices,
                            const Vector &centre) {
    constexpr int IN_FLIGHT = 4;
    const int combiner = combiner_of(step) == COMBINE_MAX ? COMBINE_MAX : COMBINE_MIN;
    const bool is_f32 = step.input.flags & ACCESS_IS_F32;
    Vector total = splat(identity_of(combiner));
#pragma unroll 1
    for (; depth < end; depth += IN_FLIGHT * slices) {
        uint4 low[IN_FLIGHT], high[IN_FLIGHT];
        UNROLLED (i, IN_FLIGHT) {
            const Address from = address_of_item(first, min(depth + i * slices, end - 1),
                                                 step.reduction.strides[REDUCE_RANK - 1]);
            low[i] = load_16(from), high[i] = load_16_if(is_f32, from + 16);
        }
        Vector terms[IN_FLIGHT];
        if (is_f32)
            UNROLLED (i, IN_FLIGHT)
                terms[i] = from_floats(low[i], high[i]);
        else
            UNROLLED (i, IN_FLIGHT)
                terms[i] = from_halves(low[i]);
        if (is_match(step.combiner))
            UNROLLED (i, IN_FLIGHT)
                FOR_LANES (lane)
                    terms[i][lane] = is_equal_or_nan(terms[i][lane], centre[lane])
                                         ? float(min(depth + i * slices, end - 1))
                                         : total[lane];
        UNROLLED (i, IN_FLIGHT)
            combine(combiner, total, terms[i]);
    }
    return total;
}

DEVICE float grade(float size, float low, float high) {
    return size > high ? GRADE_HIGH : size >= low ? GRADE_WITHIN : size > 0.0f ? GRADE_LOW : 0.0f;
}

DEVICE Vector reduce_slice(const Job &job, const Point &point, int slice, int slices) {
    const DeviceStep &step = job.step;
    const int combiner = combiner_of(step), count = columns_from(step, point.at[COLUMN_AXIS]);
    const Address first = address_of(step.input, point);
    const int end = min((job.task.split + 1) * step.split_depth, step.depth);
    int depth = job.task.split * step.split_depth + slice;
    Vector total = splat(identity_of(combiner));

    const bool has_one_axis = step.reduction.extent[REDUCE_RANK - 1] == step.depth;
    if (combiner == COMBINE_SUM && step.input.flags == ACCESS_IS_VECTOR && has_one_axis)
        return HalfTerms(job, first, slice, slices, true).sum();

    Vector centre = splat(0.0f);
    if (step.has_centre)
        centre = load_vector(step.centre, address_of(step.centre, point), count);
    if ((combiner == COMBINE_MAX || combiner == COMBINE_MIN) && has_one_axis &&
        vector_flags(step.input) & ACCESS_IS_VECTOR && !holds_integers(step.input))
        return extreme_slice(step, first, depth, end, slices, centre);
#pragma unroll 1
    for (; depth < end; depth += slices) {
        Vector v = load_vector(step.input, address_at(first, reduce_offset(step, depth)), count);
        if (combiner == COMBINE_SUM_OF_SQUARES)
            FOR_LANES (lane)
                v[lane] = (v[lane] - centre[lane]) * (v[lane] - centre[lane]);
        if (combiner == COMBINE_SUM_OF_EXPS)
            FOR_LANES (lane)
                v[lane] = __expf(v[lane] - centre[lane]);
        if (combiner == COMBINE_SUM_OF_GRADES)
            FOR_LANES (lane)
                v[lane] = grade(fabsf(finite_or_zero(v[lane])), step.low_limit, step.high_limit);
        if (is_match(step.combiner))
            FOR_LANES (lane) {
                bool is_equal = holds_integers(step.input)
                                    ? __float_as_int(v[lane]) == __float_as_int(centre[lane])
                                    : is_equal_or_nan(v[lane], centre[lane]);
                v[lane] = is_equal ? float(depth) : total[lane];
            }
        combine(combiner, total, v);
    }
    return total;
}

// Threads that are `vectors` apart hold slices of one result. The first slice's gets it all.
template <int THREADS> DEVICE void join_slices(int combiner, int vectors, Vector &total) {
    float *mine = workspace + threadIdx.x * LANES;
    const int apart = max(vectors, 32);
#pragma unroll 1
    for (int half = 16; half >= vectors; half /= 2) {
        Vector other;
        FOR_LANES (lane)
            other[lane] = __shfl_down_sync(~0u, total[lane], half);
        combine(combiner, total, other);
    }
    if ((threadIdx.x & (apart - 1)) < vectors)
        store_shared(mine, total);
    __syncthreads();
#pragma unroll 1
    for (int other = apart; other < THREADS && threadIdx.x < vectors; other += apart)
        combine(combiner, total, load_shared(mine + other * LANES));
}

// Leaves each of the task's results staged by the thread that will finish it.
template <class Kernel> DEVICE void reduce_tile(const Job &job) {
    constexpr int THREADS = Kernel::THREADS;
    const DeviceStep &step = job.step;
    const int vectors = step.tile_rows * step.tile_vectors, shift = __ffs(vectors) - 1;
    int row = threadIdx.x & (vectors - 1);
    const int column =
        job.task.first_column + LANES * peel(row, step.tile_vectors, step.by_tile_vectors);

    Vector total = splat(0.0f);
    if (row < job.task.row_count && columns_from(step, column) > 0)
        total = reduce_slice(job, locate(step, job.task.first_row + row, column),
                             threadIdx.x >> shift, THREADS >> shift);
    join_slices<THREADS>(combiner_of(step), vectors, total);
    if (!holds_integers(step.input) && step.combiner != COMBINE_SUM_OF_GRADES)
        FOR_LANES (lane)
            total[lane] *= step.scale;
    if (threadIdx.x < vectors)
        store_shared(workspace + threadIdx.x * LANES, total);
}

// A global average pool. The next layer waits for the whole of it, so everything but the input is
// fetched before the wait.
template <class Kernel, class Turn> DEVICE bool average_fast(const Job &job, Turn &turn) {
    constexpr int THREADS = Kernel::THREADS;
    const DeviceStep &step = job.step;
    const FastRows rows(job);
    const int vectors = step.tile_rows * step.tile_vectors, shift = __ffs(vectors) - 1;
    const FastRows::Place at = rows.place(threadIdx.x & (vectors - 1));
    const HalfTerms terms(
        job,
        address_of_item(FastRows::corner_of(step.input, job.task, 2) + at.column * 2, at.row,
                        step.input.row_pitch),
        threadIdx.x >> shift, THREADS >> shift, at.count > 0);
    const int splits = Kernel::HAS_SPLITS ? step.splits : 1;
    const float scale = step.scale;
    if (!turn.wait_for_inputs())
        return false;

    Vector total[1] = {terms.sum()};
    turn.begin_epilogue();
    join_slices<THREADS>(COMBINE_SUM, vectors, total[0]);
    FOR_LANES (lane)
        total[0][lane] *= scale;
    if (splits > 1) {
        const Partials<Kernel> partials(job, vectors);
        if (threadIdx.x < vectors)
            partials.store(job.task.split, threadIdx.x, total[0]);
        if (!turn.arrival.template is_last<Kernel>(job))
            return true;
        partials.template add_up<0>(splits, threadIdx.x, threadIdx.x < vectors, total);
    }
    if (threadIdx.x < vectors) {
        Kernel::template apply_fast_formula<1>(rows.formula, step.constants, total, total);
        rows.store<Kernel>(job, at, total[0]);
    }
    return true;
}
