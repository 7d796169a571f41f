// Attention as one tile: the scores never leave registers. A warp takes 16 queries and 32 keys at a
// time, and keeps a running maximum and sum for each query (online softmax). At batch 1 there are
// few queries, so the warps that a short tile leaves over share the keys, and merge at the end.
#pragma once

#include "tiles/attention/sizes.h"
#include "tiles/parts/products/planes.cuh"

// What lies past the real rows and chunks becomes zero.
template <int THREADS, class Rows>
DEVICE void copy_tokens(const Rows &to, Address from, int stride, int real_rows, int real_chunks) {
    // Eight lanes write together. The pitch is odd, so rows four apart are on other banks.
    const int first_row = threadIdx.x / 32 * 8 + threadIdx.x / 8 % 4 + threadIdx.x / 4 % 2 * 4;
#pragma unroll 1
    for (int row = first_row; row < to.rows; row += THREADS / 4) {
#pragma unroll 1
        for (int chunk = threadIdx.x % 4; chunk < to.chunks; chunk += 4)
            copy_async(to.at(row, chunk), address_at(from, row * stride + chunk * 16),
                       row < real_rows && chunk < real_chunks, true);
    }
}

// Two fragments of sums have the layout of one left-hand fragment, so no data moves.
DEVICE uint4 as_left_fragment(const float (&first)[4], const float (&second)[4]) {
    return {pack_halves(first[0], first[1]), pack_halves(first[2], first[3]),
            pack_halves(second[0], second[1]), pack_halves(second[2], second[3])};
}

// The two products, by mma.sync. wgmma.cuh has the other way.
struct WarpAttention {
    static constexpr int KEYS = ATTENTION_KEYS, COLUMNS = ATTENTION_COLUMNS, QUERIES = 16;

    // Of 16-byte chunks in shared memory. A spare chunk after each spreads them over the banks.
    struct Rows {
        unsigned start;
        int rows, chunks;

        DEVICE unsigned at(int row, int chunk) const {
            return start + (row * (chunks + 1) + chunk) * 16;
        }
        DEVICE unsigned end() const {
            return at(rows, 0);
        }
    };

    static DEVICE void publish_copies() {}

    static DEVICE void add_scores(float (&scores)[KEYS / 8][4], const Rows &queries,
                                  int first_query, const Rows &keys, int first_key) {
        const int lane = threadIdx.x % 32;
#pragma unroll 2
        for (int chunk = 0; chunk < keys.chunks; chunk += 2) {
            const uint4 q = load_matrices(queries.at(first_query + lane % 16, chunk + lane / 16));
#pragma unroll
            for (int n = 0; n < KEYS / 8; n += 2) {
                const uint4 k = load_matrices(
                    keys.at(first_key + n * 8 + lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2));
                multiply_add_16x8x16(scores[n], q, k.x, k.y);
                multiply_add_16x8x16(scores[n + 1], q, k.z, k.w);
            }
        }
    }

    static DEVICE void add_values(float (&sums)[COLUMNS / 8][4],
                                  const float (&weights)[KEYS / 8][4], const Rows &values,
                                  int first_key) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int k = 0; k < KEYS / 8; k += 2) {
            const uint4 left = as_left_fragment(weights[k], weights[k + 1]);
#pragma unroll
            for (int n = 0; n < COLUMNS / 8; n += 2) {
                if (n < values.chunks) {
                    const uint4 v = load_transposed_matrices(
                        values.at(first_key + k * 8 + lane % 16, n + lane / 16));
                    multiply_add_16x8x16(sums[n], left, v.x, v.y);
                    multiply_add_16x8x16(sums[n + 1], left, v.z, v.w);
                }
            }
        }
    }
};

// As in an mma fragment, a thread has rows lane / 4 and 8 below, and two of every 8 columns.
template <int KEYS, int COLUMNS> struct OnlineSoftmax {
    static constexpr int SCORES = KEYS / 8, FRAGMENTS_N = COLUMNS / 8;
    float sums[FRAGMENTS_N][4] = {}, scores[SCORES][4], added[SCORES * 4] = {};
    float largest[2] = {-INFINITE, -INFINITE}, total[2] = {};

    static DEVICE int lane() {
        return threadIdx.x % 32;
    }
    // Subtracting minus infinity from itself would give NaN.
    static DEVICE float centre(float largest) {
        return largest == -INFINITE ? 0.0f : largest;
    }

    static DEVICE float largest_of_row(float value) {
        value = fmaxf(value, __shfl_xor_sync(~0u, value, 1));
        return fmaxf(value, __shfl_xor_sync(~0u, value, 2));
    }
    static DEVICE float sum_of_row(float value) {
        value += __shfl_xor_sync(~0u, value, 1);
        return value + __shfl_xor_sync(~0u, value, 2);
    }

    static DEVICE int key_of(int score) {
        return score / 4 * 8 + lane() % 4 * 2 + score % 2;
    }

    DEVICE void load_mask(const DeviceStep &step, const Address (&mask_rows)[2], int first_key) {
        const DeviceAccess &mask = step.operands[MASK_OPERAND];
        const int last_key = step.depth - 1, stride = mask.walk_stride;
        const auto load = [&](int storage) {
            UNROLLED (i, SCORES * 4)
                added[i] = load_as(mask, storage,
                                   address_of_item(mask_rows[i / 2 % 2],
                                                   min(first_key + key_of(i), last_key), stride));
        };
        if (step.has_mask && mask.flags & ACCESS_IS_F32)
            load(STORAGE_F32);
        else if (step.has_mask)
            load(STORAGE_F16);
    }

    DEVICE void scale_and_mask(float scale, int keys_left) {
#pragma unroll
        for (int i = 0; i < SCORES * 4; i++)
            scores[i / 4][i % 4] =
                key_of(i) < keys_left ? fmaf(scores[i / 4][i % 4], scale, added[i]) : -INFINITE;
    }

    // Turns the scores into weights about the new maximum, and moves the sums to it too.
    DEVICE void soften() {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float top = largest[half];
#pragma unroll
            for (int n = 0; n < SCORES; n++)
                top = fmaxf(top, fmaxf(scores[n][2 * half], scores[n][2 * half + 1]));
            top = largest_of_row(top);
            const float shrink = __expf(largest[half] - centre(top));
            largest[half] = top;
            total[half] *= shrink;
#pragma unroll
            for (int i = 2 * half; i < 2 * half + 2; i++) {
#pragma unroll
                for (int n = 0; n < SCORES; n++)
                    total[half] += scores[n][i] = __expf(scores[n][i] - centre(top));
#pragma unroll
                for (int n = 0; n < FRAGMENTS_N; n++)
                    sums[n][i] *= shrink;
            }
        }
    }

    // Divides by the total over all planes, so that adding the planes gives the result.
    DEVICE void normalize(const DeviceStep &step, int first_query, int plane, int planes) {
        float2 *rows = (float2 *)workspace + first_query + lane() / 4;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            total[half] = sum_of_row(total[half]);
            if (lane() % 4 == 0)
                rows[plane * step.tile_rows + 8 * half] = {largest[half], total[half]};
        }
        __syncthreads();
#pragma unroll
        for (int half = 0; half < 2; half++) {
            // The four lanes of a row take two planes each, of the eight that there can be.
            float2 parts[2];
            UNROLLED (i, 2) {
                const int other = lane() % 4 + 4 * i;
                parts[i] = rows[min(other, planes - 1) * step.tile_rows + 8 * half];
                parts[i].y = other < planes ? parts[i].y : 0.0f;
            }
            const float top = largest_of_row(fmaxf(parts[0].x, parts[1].x));
            const float sum = sum_of_row(parts[0].y * __expf(parts[0].x - centre(top)) +
                                         parts[1].y * __expf(parts[1].x - centre(top)));
            const float share =
                sum == 0.0f ? step.fill : divide_roughly(__expf(largest[half] - centre(top)), sum);
#pragma unroll
            for (int n = 0; n < FRAGMENTS_N; n++) {
                sums[n][2 * half] *= share;
                sums[n][2 * half + 1] *= share;
            }
        }
        __syncthreads();
    }
};

// Leaves the task's results staged in the workspace.
template <class Kernel, class Products, class Turn> DEVICE bool attend(const Job &job, Turn &turn) {
    using TokenRows = typename Products::Rows;
    constexpr int THREADS = Kernel::THREADS;
    const DeviceStep &step = job.step;
    const int warps_m = step.tile_rows / 16, shift = __ffs(warps_m) - 1;
    const int first_query = (threadIdx.x / 32 & (warps_m - 1)) * 16;
    const int plane = threadIdx.x / 32 >> shift, planes = THREADS / 32 >> shift;
    const int stage_keys = planes * Products::KEYS, depth_chunks = step.channels / LANES;
    const Point corner = locate(step, job.task.first_row, job.task.first_column);

    const TokenRows queries = {shared_address(workspace), step.tile_rows, (depth_chunks + 1) & ~1};
    const unsigned stage_bytes = TokenRows{0, stage_keys, queries.chunks}.end() +
                                 TokenRows{0, stage_keys, step.tile_vectors}.end();
    const auto keys_in = [&](int stage) {
        return TokenRows{queries.end() + stage * stage_bytes, stage_keys, queries.chunks};
    };
    const auto values_in = [&](int stage) {
        return TokenRows{keys_in(stage).end(), stage_keys, step.tile_vectors};
    };
    const Address keys = address_of(step.keys, corner), values = address_of(step.values, corner);
    const auto load_stage = [&](int stage, int key) {
        const int key_stride = step.keys.walk_stride, value_stride = step.values.walk_stride;
        copy_tokens<THREADS>(keys_in(stage), address_at(keys, key * key_stride), key_stride,
                             step.depth - key, depth_chunks);
        copy_tokens<THREADS>(values_in(stage), address_at(values, key * value_stride), value_stride,
                             step.depth - key,
                             (columns_from(step, job.task.first_column) + LANES - 1) / LANES);
        commit_copies();
    };
    const Address own_queries = address_of(step.input, corner);
    const DeviceAccess &mask = step.operands[MASK_OPERAND];
    Address mask_rows[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row =
            min(first_query + int(threadIdx.x % 32) / 4 + 8 * half, job.task.row_count - 1);
        mask_rows[half] = address_at(address_of(mask, corner), row * mask.strides[WIDTH_AXIS]);
    }

    if (!turn.wait_for_inputs())
        return false;

    copy_tokens<THREADS>(queries, own_queries, step.input.strides[WIDTH_AXIS], job.task.row_count,
                         depth_chunks);
    load_stage(0, 0);
    OnlineSoftmax<Products::KEYS, Products::COLUMNS> warp;
#pragma unroll 1
    for (int key = 0, stage = 0; key < step.depth; key += stage_keys, stage ^= 1) {
        const int own = plane * Products::KEYS;
        warp.load_mask(step, mask_rows, key + own);
        wait_for_copies<0>();
        Products::publish_copies();
        __syncthreads(); // this stage has landed, and every warp has left the other
        if (key + stage_keys < step.depth)
            load_stage(stage ^ 1, key + stage_keys);
        if (key + own >= step.depth || (first_query & -Products::QUERIES) >= job.task.row_count)
            continue;
        UNROLLED (i, Products::KEYS / 2)
            warp.scores[i / 4][i % 4] = 0.0f;
        Products::add_scores(warp.scores, queries, first_query, keys_in(stage), own);
        warp.scale_and_mask(step.scale, step.depth - key - own);
        warp.soften();
        Products::add_values(warp.sums, warp.scores, values_in(stage), own);
    }
    turn.begin_epilogue();
    __syncthreads();
    warp.normalize(step, first_query, plane, planes);
    stage_fragments(step, warp.sums, plane, first_query, 0);
    add_planes<THREADS>(step, planes);
    return true;
}

template <class Kernel, class Turn> DEVICE bool attend_tile(const Job &job, Turn &turn) {
    return attend<Kernel, WarpAttention>(job, turn);
}
