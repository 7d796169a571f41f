// The method `direct`: a thin product, whose time goes on moving its input and output. All the
// weights stay in shared memory, and the task takes many rounds of rows. Inputs go straight to the
// registers of the warp that multiplies them, so no warp waits for another, and a round's epilogue
// overlaps the next one's loads.
//
// An mma sums its terms in any order that both operands share. So a lane loads eight neighbouring
// terms of a row, and of a column, and they serve two mmas as they lie.
#pragma once

#include "tiles/parts/products/loaders.cuh"
#include "tiles/parts/products/product.cuh"

template <int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_N> struct DirectTile {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, WARPS_N, 1>;
    using Lines = LineCopier<Warp::THREADS, COLUMNS>;
    static constexpr bool TAKES_ROUNDS = true, OVERLAPS_EPILOGUE = true;
    static constexpr int HALF_DEPTH = DEPTH_TILE / 2, TILE_BYTES = COLUMNS * LINE_BYTES;
    const int end_depth;
    const unsigned padding;
    Windows<2 * Warp::FRAGMENTS_M, 8> windows;
    uint4 inputs[2][2 * Warp::FRAGMENTS_M]; // by half of a depth tile, and window

    static DEVICE int own_row() {
        return Warp::first_row() + Warp::lane() / 4;
    }

    // Eight lanes read half of each of two lines, so odd lines have their halves swapped.
    static DEVICE int place(int line, int chunk) {
        return line * LINE_BYTES + (chunk ^ line % 2 * 4) * CHUNK_BYTES;
    }

    DEVICE DirectTile(const Job &job)
        : end_depth(job.step.depth), padding(Warp::TAKES_BYTES ? zero_bytes(job.step.input) : 0),
          windows(job, end_depth), inputs() {
        const WeightLoader<Warp> weights(job, end_depth);
        unsigned to = shared_address(workspace) + place(Lines::line(), Lines::chunk());
#pragma unroll 1
        for (int depth = 0; depth < end_depth; depth += DEPTH_TILE, to += TILE_BYTES)
            weights.load(to, depth);
        commit_copies();
        windows.aim(job, own_row());
    }

    DEVICE void load_half(int half, int depth) {
        depth += half * HALF_DEPTH;
        if (half == 0 || depth < end_depth)
            windows.at_depth(depth + Warp::lane() % 4 * LANES,
                             [&](int i, Address from, bool is_inside) {
                                 inputs[half][i] = load_16_if(is_inside, from, padding);
                             });
    }

    DEVICE void load_inputs(const Job &) {
        UNROLLED (half, 2)
            load_half(half, 0);
    }

    DEVICE void multiply_half(Warp &warp, int half, int depth) const {
        const int at = depth * (TILE_BYTES / DEPTH_TILE) +
                       place(Warp::first_column() + Warp::lane() / 4, half * 4 + Warp::lane() % 4);
        UNROLLED (quad, Warp::FRAGMENTS_N / 2) {
            uint4 weights[4];
            UNROLLED (n, 4)
                weights[n] =
                    *(const uint4 *)((char *)workspace + at + (4 * quad + n) * 8 * LINE_BYTES);
            UNROLLED (m, Warp::FRAGMENTS_M) {
                const uint4 upper = inputs[half][2 * m], lower = inputs[half][2 * m + 1];
                UNROLLED (n, 4)
                    warp.add_product(m, 4 * quad + n, {upper.x, lower.x, upper.y, lower.y},
                                     weights[n].x, weights[n].y);
                UNROLLED (n, 4)
                    warp.add_product(m, 4 * quad + n, {upper.z, lower.z, upper.w, lower.w},
                                     weights[n].z, weights[n].w);
            }
        }
    }

    // Each half is refilled as soon as it is used, at the end of a round with the next one's first.
    DEVICE void multiply(const Job &job, Warp &warp, int first_row) {
        if (first_row == 0) {
            wait_for_copies<0>();
            __syncthreads(); // the weights have landed
        }
        if (first_row + Warp::first_row() >= job.task.row_count)
            return;
#pragma unroll 1
        for (int depth = 0; depth < end_depth; depth += DEPTH_TILE) {
            const int next_depth = depth + DEPTH_TILE < end_depth ? depth + DEPTH_TILE : 0;
            const bool has_next = next_depth || first_row + ROWS < job.task.row_count;
            multiply_half(warp, 0, depth);
            if (has_next) {
                if (!next_depth)
                    windows.aim(job, first_row + ROWS + own_row());
                load_half(0, next_depth);
            }
            if (depth + HALF_DEPTH < end_depth)
                multiply_half(warp, 1, depth);
            if (has_next)
                load_half(1, next_depth);
        }
    }
};

template <class Kernel, int... SHAPE, class Turn>
DEVICE bool run_direct(const Job &job, Turn &turn) {
    return multiply_tile<Kernel, DirectTile<SHAPE...>>(job, turn);
}
