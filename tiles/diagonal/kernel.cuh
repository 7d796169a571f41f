// The method `diagonal`: depthwise convolution on the tensor cores. Eight channels at two taps are
// sixteen terms, and their weights are two diagonals. Seven products in eight are with zero, but
// one ldmatrix and one mma replace about thirty conversions and multiply-adds in every lane.
#pragma once

#include "tiles/diagonal/sizes.h"
#include "tiles/parts/products/patch.cuh"
#include "tiles/parts/products/product.cuh"

template <int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_N> struct DiagonalTile {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, WARPS_N, 1, false>;
    static constexpr bool TAKES_ROUNDS = Warp::HOLDS_VECTORS; // staging would overwrite the patch
    static constexpr bool OVERLAPS_EPILOGUE = false;
    static constexpr int CHUNKS = COLUMNS / LANES, TAP_BYTES = COLUMNS * 2;
    const int taps, padded_taps;
    Patch<Warp> patch;

    // The workspace holds the weights, tap by tap, and then the patch.
    DEVICE DiagonalTile(const Job &job)
        : taps(job.step.depth),
          padded_taps((taps + DIAGONAL_TAPS - 1) / unsigned(DIAGONAL_TAPS) * DIAGONAL_TAPS),
          patch(job,
                shared_address(workspace) +
                    (padded_taps * TAP_BYTES + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES,
                job.task.first_column, Warp::first_column() * 2) {
        const DeviceAccess &weights = job.step.weights;
        const int column = job.task.first_column + threadIdx.x % CHUNKS * LANES;
        const int real_taps = columns_from(job.step, column) > 0 ? taps : 0;
#pragma unroll 1
        for (int tap = threadIdx.x / CHUNKS; tap < padded_taps; tap += Warp::THREADS / CHUNKS)
            copy_async(
                shared_address(workspace) + tap * TAP_BYTES + threadIdx.x % CHUNKS * CHUNK_BYTES,
                address_of_item(weights.address + column * 2, tap, weights.strides[WIDTH_AXIS]),
                tap < real_taps, true);
    }

    DEVICE void load_inputs(const Job &job) const {
        patch.template load_fixed<CHUNKS>(job.step);
    }

    DEVICE void multiply(const Job &job, Warp &warp, int first_row) {
        // All eight rows of a weight matrix are the same, and a lane keeps what is on the diagonal.
        const int lane = Warp::lane();
        const unsigned diagonal = lane / 8 != lane % 4 ? 0 : lane / 4 % 2 ? 0xffff0000 : 0xffff;
        unsigned weights = shared_address(workspace) + Warp::first_column() * 2 +
                           lane / 8 % 2 * TAP_BYTES + lane / 16 * CHUNK_BYTES;
        unsigned rows[DIAGONAL_TAPS / 2][Warp::FRAGMENTS_M];
        const auto find_rows = [&](int first_tap) {
#pragma unroll
            for (int pair = 0; pair < DIAGONAL_TAPS / 2; pair++) {
                const int number = first_tap + 2 * pair + lane / 16;
                typename Patch<Warp>::Tap tap = patch.tap(min(number, taps - 1));
                tap.bits = number < taps ? tap.bits : Patch<Warp>::EVERY_TAP;
#pragma unroll
                for (int m = 0; m < Warp::FRAGMENTS_M; m++)
                    rows[pair][m] = patch.row(m, tap);
            }
        };
        if (first_row)
            patch.aim(job, first_row, Warp::first_column() * 2);
        find_rows(0);
        if (!first_row) {
            wait_for_copies<0>();
            __syncthreads(); // the patch has landed
        }
#pragma unroll 1
        for (int next_tap = DIAGONAL_TAPS;; next_tap += DIAGONAL_TAPS) {
#pragma unroll
            for (int pair = 0; pair < DIAGONAL_TAPS / 2; pair++, weights += 2 * TAP_BYTES) {
#pragma unroll
                for (int n = 0; n < Warp::FRAGMENTS_N; n++) {
                    const uint4 both = load_matrices(weights + n * 2 * CHUNK_BYTES);
#pragma unroll
                    for (int m = 0; m < Warp::FRAGMENTS_M; m++) {
                        const unsigned row = rows[pair][m] + n * 2 * CHUNK_BYTES;
                        multiply_add_16x8x16(warp.sums[m][2 * n], load_matrices(row),
                                             both.x & diagonal, both.y & diagonal);
                        multiply_add_16x8x16(warp.sums[m][2 * n + 1],
                                             load_matrices(row + CHUNK_BYTES), both.z & diagonal,
                                             both.w & diagonal);
                    }
                }
            }
            if (next_tap >= taps)
                break;
            find_rows(next_tap);
        }
    }
};

template <class Kernel, int... SHAPE, class Turn>
DEVICE bool run_diagonal(const Job &job, Turn &turn) {
    return multiply_tile<Kernel, DiagonalTile<SHAPE...>>(job, turn);
}
