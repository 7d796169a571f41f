// What the methods for groups share: copying operands to shared memory, and rounding the results
// that stay there. Places are offsets into the workspace.
#pragma once

#include "tiles/parts/device/faults.cuh"
#include "tiles/parts/groups/sizes.h"

DEVICE unsigned in_workspace(int offset) {
    return shared_address(workspace) + offset;
}

// A size to divide by. A specialized kernel has it as a constant.
struct Extent {
    int size;
    Divisor by_size;
    bool is_constant;

    // Returns n % size, and leaves n / size in `n`.
    DEVICE int peel(int &n) const {
        const int rest = is_constant ? unsigned(n) / unsigned(size) : quotient(n, by_size),
                  remainder = n - rest * size;
        n = rest;
        return remainder;
    }
};

// Deals items to the threads, and calls visit(item, exists). Warps stay whole: lanes past the last
// item repeat it.
template <class Kernel, int UNROLL = 1, class Visit>
DEVICE void for_each_item(int count, Visit visit) {
#pragma unroll UNROLL
    for (int index = threadIdx.x; (index & ~31) < count; index += Kernel::THREADS)
        visit(min(index, count - 1), index < count);
}

// A row's first chunk in global memory. One that does not exist is copied as zeros.
struct SourceRow {
    Address from;
    bool exists;
};

// Copies rows of 16-byte chunks, of which those past `real_chunks` are zeros. A
// row's lines of chunks lie `line_pitch` apart. A few lanes share it, and work out its address
// once. With FILLS, words of `padding` stand for those zeros.
template <class Kernel, bool IS_UNROLLED, bool FILLS = false, int CHUNK_PITCH = CHUNK_BYTES,
          class Locate>
DEVICE void copy_rows(int to, int pitch, int rows, int chunks, int real_chunks, int line_pitch,
                      Locate locate, unsigned padding = 0) {
    const int shift = IS_UNROLLED && chunks > 6 ? 3
                      : chunks > 2              ? 2
                                                : chunks - 1,
              lane = threadIdx.x & ((1 << shift) - 1);
    for_each_item<Kernel>(rows << shift, [&](int index, bool exists) {
        const SourceRow source = locate(index >> shift);
        const int real = source.exists ? real_chunks - lane : 0;
        Address from = source.from + lane * CHUNK_BYTES;
        const unsigned first = in_workspace(to + (index >> shift) * pitch + lane * CHUNK_PITCH);
#pragma unroll(IS_UNROLLED ? 32 : 1)
        for (int line = 0; line < chunks; line += CHUNKS_PER_LINE, from += line_pitch)
            UNROLLED (half, 2) {
                const int k = line + 4 * half;
                if (IS_UNROLLED && (k >= chunks || (half && shift == 3)))
                    continue;
                const bool is_wanted =
                    exists & ((IS_UNROLLED && k + (1 << shift) <= chunks) || k + lane < chunks);
                copy_async(first + k * CHUNK_PITCH, from + 4 * half * CHUNK_BYTES,
                           FILLS || k < real, is_wanted & (!FILLS || k < real));
                if constexpr (FILLS)
                    fill_shared_16_if(is_wanted & (k >= real), first + k * CHUNK_PITCH, padding);
            }
    });
}

// Some of a product's columns, and of its depth. What lies past either end is copied as zeros.
struct WeightRange {
    int first_column, columns, end_column;
    int first_depth, chunks, end_depth; // it starts a depth tile, and the chunks are even
};

// Each column's chunks lie together, or else each chunk's columns, and CHUNK_PITCH from the next's.
template <class Kernel, bool IS_UNROLLED, int CHUNK_PITCH = CHUNK_BYTES>
DEVICE void copy_weights(int to, const DeviceAccess &weights, WeightRange range) {
    const int line_pitch = weights.strides[WIDTH_AXIS];
    const Address first =
        address_of_item(weights.address, unsigned(range.first_depth) / DEPTH_TILE, line_pitch);
    copy_rows<Kernel, IS_UNROLLED, false, CHUNK_PITCH>(
        to, CHUNK_PITCH == CHUNK_BYTES ? row_pitch_for(range.chunks) : CHUNK_BYTES, range.columns,
        range.chunks, unsigned(range.end_depth - range.first_depth) / LANES, line_pitch,
        [&](int n) {
            n += range.first_column;
            return SourceRow{address_of_item(first, n, weights.strides[COLUMN_AXIS]),
                             n < range.end_column};
        });
}

// The last warps take it, since the first have the most rows to copy.
template <class Kernel>
DEVICE void copy_bias(int to, const DeviceAccess &bias, int first, int count, int end,
                      int offset = 0) {
#pragma unroll 1
    for (int i = 4 * (Kernel::THREADS - 1 - threadIdx.x); i < count; i += 4 * Kernel::THREADS)
        copy_async(in_workspace(to + 4 * i), address_of_item(bias.address + offset, first + i, 4),
                   (bias.flags != 0) & (first + i < end), true);
}

// They follow the bias, in both memories.
template <class Kernel>
DEVICE void copy_scales(int bias_at, const DeviceAccess &bias, int first, int count, int end) {
    copy_bias<Kernel>(bias_at + 4 * count, bias, first, count, end, bias.walk_stride);
}

DEVICE int bias_after(int weights, int columns, int chunks) {
    return weights + columns * row_pitch_for(chunks);
}

// Only the split that starts the depth gets the bias. It follows the weights, unless it has a
// place.
template <class Kernel, bool IS_UNROLLED, bool HAS_SCALES = false, int CHUNK_PITCH = CHUNK_BYTES>
DEVICE void copy_layer(int to, const DeviceAccess &weights, const DeviceAccess &bias,
                       WeightRange range, int bias_at = 0) {
    bias_at = bias_at ? bias_at : bias_after(to, range.columns, range.chunks);
    copy_weights<Kernel, IS_UNROLLED, CHUNK_PITCH>(to, weights, range);
    copy_bias<Kernel>(bias_at, bias, range.first_column, range.columns,
                      range.first_depth ? 0 : range.end_column);
    if constexpr (HAS_SCALES)
        copy_scales<Kernel>(bias_at, bias, range.first_column, range.columns, range.end_column);
}

struct WithoutWgmma {
    static DEVICE void publish_copies() {}
};

template <class Readers = WithoutWgmma> DEVICE void finish_copies() {
    commit_copies();
    wait_for_copies<0>();
    Readers::publish_copies();
    __syncthreads();
}

// The formula of the layer that lies `steps_back` before the group's last.
template <class Kernel, int COUNT>
DEVICE void apply_layer(const Job &job, int steps_back, Vector (&values)[COUNT],
                        const Vector *operands = nullptr) {
    Kernel::template apply_fast_formula<COUNT>(Kernel::formula_of(job.step, steps_back),
                                               job.step.constants + FIRST_CONSTANT(steps_back),
                                               values, operands ? operands : values);
}

// Rounds to fp16, and fails the run if a word overflows for which counts(vector, word) holds.
template <class Kernel, int COUNT, class Counts>
DEVICE void round_layer(const Job &job, const Vector (&values)[COUNT], uint4 (&out)[COUNT],
                        int steps_back, Counts counts, int fault = FAULT_OVERFLOW) {
    FiniteCheck check, again;
    UNROLLED (m, COUNT)
        check.add(out[m] = to_halves(values[m]));
    if (!RARELY(check.has_failed()))
        return;
    UNROLLED (m, COUNT)
        UNROLLED (word, 4)
            again.add(pack_halves(finite_or_zero(values[m][2 * word]),
                                  finite_or_zero(values[m][2 * word + 1])) &
                      -unsigned(counts(m, word)));
    if (again.has_failed())
        steps_back ? report_fault(job, fault, steps_back) : report_overflow<Kernel>(job);
}

// One vector through a layer's formula, with zeros after its first `count` lanes.
template <class Kernel>
DEVICE uint4 finish_vector(const Job &job, int steps_back, Vector value, int count,
                           const Vector *operand = nullptr, int fault = FAULT_OVERFLOW) {
    Vector v[1] = {value};
    apply_layer<Kernel>(job, steps_back, v, operand);
    zero_past(*v, count);
    uint4 halves[1];
    round_layer<Kernel>(
        job, v, halves, steps_back, [](int, int) { return true; }, fault);
    return *halves;
}

DEVICE uint4 load_chunk(int offset) {
    return *(const uint4 *)((const char *)workspace + offset);
}

DEVICE Vector load_vector_at(int offset) {
    return from_floats(load_chunk(offset), load_chunk(offset + CHUNK_BYTES));
}

DEVICE unsigned word_of(const uint4 &words, int index) {
    return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}
