// A warp's share of a tile on the tensor cores: its sums, and how they become vectors.
#pragma once

#include "tiles/parts/device/vector.cuh"

// A stage holds one 128-byte line for each row. Turning the chunks by the row's number puts the
// eight rows of an ldmatrix, and the eight chunks of a copy, on different banks.
DEVICE unsigned swizzled(int line, int chunk) {
    return line * LINE_BYTES + (chunk ^ (line % CHUNKS_PER_LINE)) * CHUNK_BYTES;
}

// FRAGMENTS_M x FRAGMENTS_N fragments of 16 x 16. Warps that share the depth each sum a plane of
// the tile.
//
// An mma leaves a lane two columns in every eight. A warp with whole sums of 32 columns needs no
// shared memory to make vectors of them: with the weights dealt in the right order a lane's eight
// are neighbours, and where they cannot be, four lanes trade theirs.
template <int OPERAND, int TILE_ROWS, int TILE_COLUMNS, int WARPS_M, int WARPS_N, int WARPS_K,
          bool MAY_DEAL = true>
struct WarpTile {
    static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, PLANES = WARPS_K;
    static constexpr int THREADS = 32 * WARPS_M * WARPS_N * WARPS_K;
    static constexpr int FRAGMENTS_M = ROWS / WARPS_M / 16, FRAGMENTS_N = COLUMNS / WARPS_N / 16;
    static constexpr int PITCH = COLUMNS + STAGING_SKEW;
    static constexpr bool HOLDS_VECTORS = PLANES == 1 && FRAGMENTS_N * 16 % QUAD_COLUMNS == 0;
    static constexpr bool IS_DEALT = HOLDS_VECTORS && MAY_DEAL;
    static constexpr bool TAKES_BYTES = OPERAND == OPERAND_I8;
    float sums[FRAGMENTS_M][2 * FRAGMENTS_N][4];
    int whole_sums[FRAGMENTS_M][2 * FRAGMENTS_N][4]; // of bytes, until they are scaled
    uint2 biases[2 * FRAGMENTS_N];

    static DEVICE int lane() {
        return threadIdx.x % 32;
    }
    static DEVICE int first_column() {
        return threadIdx.x / 32 % WARPS_N * FRAGMENTS_N * 16;
    }
    static DEVICE int first_row() {
        return threadIdx.x / 32 / WARPS_N % WARPS_M * FRAGMENTS_M * 16;
    }
    static DEVICE int plane() {
        return WARPS_K == 1 ? 0 : threadIdx.x / 32 / (WARPS_N * WARPS_M);
    }

    // The column whose weights go in a line of a stage. It only moves bits, so sums of lines that
    // share none carry over.
    static DEVICE constexpr int column_of(int line) {
        return IS_DEALT ? (line & ~30) | (line & 6) << 2 | (line & 24) >> 2 : line;
    }

    // The sums start from the bias, which so arrives during the wait instead of after the product.
    // Where there are scales, it waits with them in shared memory instead.
    DEVICE WarpTile(const Job &job, bool has_scales) {
        const DeviceAccess &bias = job.step.bias;
        if (has_scales)
            copy_scales(job);
        if constexpr (TAKES_BYTES)
            return;
        const int column = job.task.first_column + first_column() + column_of(lane() % 4 * 2);
        const bool has_bias =
            (bias.flags != 0) & !has_scales & (job.task.split == 0) & (plane() == 0);
        const int columns = has_bias ? columns_from(job.step, column) : 0;
        const Address first = batch_address(bias, job.task) + column * 4;
#pragma unroll
        for (int n = 0; n < 2 * FRAGMENTS_N; n++)
            biases[n] =
                load_constant_8_if(column_of(n * 8) < columns, first + column_of(n * 8) * 4);
    }

    DEVICE void start_from_bias() {
#pragma unroll
        for (int n = 0; n < 2 * FRAGMENTS_N; n++) {
#pragma unroll
            for (int m = 0; m < FRAGMENTS_M; m++) {
                UNROLLED (i, 4) {
                    if constexpr (TAKES_BYTES)
                        whole_sums[m][n][i] = 0;
                    else
                        sums[m][n][i] = __uint_as_float(i % 2 ? biases[n].y : biases[n].x);
                }
            }
        }
    }

    // They land with the tile's first copies.
    static DEVICE void copy_scales(const Job &job) {
        constexpr int CHUNKS = COLUMNS / 4;
        const DeviceAccess &bias = job.step.bias;
        const int is_scale = threadIdx.x / CHUNKS,
                  column = job.task.first_column + threadIdx.x % CHUNKS * 4;
        copy_async(shared_address(workspace) + job.step.pixels.scales_at +
                       threadIdx.x * CHUNK_BYTES,
                   batch_address(bias, job.task) + column * 4 + is_scale * bias.walk_stride,
                   (columns_from(job.step, column) > 0) & (is_scale | (job.task.split == 0)),
                   is_scale < 2);
    }

    DEVICE void apply_scales(const Job &job) {
        const float *first = (const float *)((const char *)workspace + job.step.pixels.scales_at) +
                             first_column() + column_of(lane() % 4 * 2);
        UNROLLED (n, 2 * FRAGMENTS_N) {
            const float *own = first + column_of(n * 8);
            const float2 bias = plane() ? float2{} : *(const float2 *)own,
                         scale = *(const float2 *)(own + COLUMNS);
            UNROLLED (m, FRAGMENTS_M)
                UNROLLED (i, 4)
                    sums[m][n][i] = fmaf(TAKES_BYTES ? float(whole_sums[m][n][i]) : sums[m][n][i],
                                         i % 2 ? scale.y : scale.x, i % 2 ? bias.y : bias.x);
        }
    }

    // To the nth eight columns of a row of fragments.
    DEVICE void add_product(int m, int n, uint4 inputs, unsigned low, unsigned high) {
        if constexpr (TAKES_BYTES)
            multiply_add_16x8x16(whole_sums[m][n], inputs, low, high);
        else
            multiply_add_16x8x16(sums[m][n], inputs, low, high);
    }

    // The swizzle is an XOR, so the step to a later sixteen of a line's terms is one too.
    static DEVICE unsigned advance_k(unsigned place, int sixteens) {
        return place ^ sixteens * 2 * CHUNK_BYTES;
    }
    static DEVICE unsigned place_in_weights(int first_line, int first_chunk) {
        return swizzled(first_line + lane() % 8 + lane() / 16 * 8, first_chunk + lane() / 8 % 2);
    }

    DEVICE void multiply_add(const uint4 (&inputs)[FRAGMENTS_M],
                             const uint4 (&weights)[FRAGMENTS_N]) {
        UNROLLED (m, FRAGMENTS_M) {
            UNROLLED (n, FRAGMENTS_N) {
                add_product(m, 2 * n, inputs[m], weights[n].x, weights[n].y);
                add_product(m, 2 * n + 1, inputs[m], weights[n].z, weights[n].w);
            }
        }
    }

    // This lane's part of the nth QUAD_COLUMNS, in the row that is `eights` x 8 below its first.
    DEVICE Vector held(int eights, int n) const {
        Vector v;
        FOR_LANES (i)
            v[i] = sums[eights / 2][4 * n + i / 2][eights % 2 * 2 + i % 2];
        return v;
    }

    // From the order of `held` to that of memory, and back: a 4 x 4 transpose among four lanes.
    static DEVICE uint4 trade(uint4 v) {
        const auto exchange = [](unsigned &low, unsigned &high, int distance) {
            const bool is_upper = lane() & distance;
            const unsigned got = __shfl_xor_sync(~0u, is_upper ? low : high, distance);
            low = is_upper ? got : low;
            high = is_upper ? high : got;
        };
        if (HOLDS_VECTORS && !IS_DEALT) {
            exchange(v.x, v.y, 1), exchange(v.z, v.w, 1);
            exchange(v.x, v.z, 2), exchange(v.y, v.w, 2);
        }
        return v;
    }

    // Threads that read whole vectors 32 bytes apart would use half of the banks at a time. So for
    // the fast epilogue, every other vector of those that meet has its halves the other way round.
    static DEVICE int half_swap(unsigned row, unsigned vector) {
        return (COLUMNS == 16 ? vector : COLUMNS == 32 ? row : vector / 4) % 2 * (LANES / 2);
    }

    // Through shared memory, so that the epilogue has whole vectors to store.
    DEVICE void stage_sums(bool swaps_halves) const {
        float *corner =
            workspace + (plane() * ROWS + first_row() + lane() / 4) * PITCH + first_column();
        if constexpr (IS_DEALT) {
            UNROLLED (eights, 2 * FRAGMENTS_M)
                UNROLLED (n, FRAGMENTS_N / 2)
                    store_shared(corner + eights * 8 * PITCH + n * QUAD_COLUMNS +
                                     lane() % 4 * LANES,
                                 held(eights, n));
            return;
        }
        UNROLLED (n, 2 * FRAGMENTS_N) {
            const int swap =
                swaps_halves ? half_swap(lane() / 4, unsigned(first_column()) / LANES + n) : 0;
            UNROLLED (m, FRAGMENTS_M) {
                float *upper = corner + (lane() % 4 * 2 ^ swap) + m * 16 * PITCH + n * 8;
                *(float2 *)upper = {sums[m][n][0], sums[m][n][1]};
                *(float2 *)(upper + 8 * PITCH) = {sums[m][n][2], sums[m][n][3]};
            }
        }
    }
};
