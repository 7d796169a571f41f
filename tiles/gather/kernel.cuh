// The method `gather`, which serves every dense convolution and matrix product. Windows and weights
// stream through a pipeline of stages that the whole block fills.
#pragma once

#include "tiles/parts/products/loaders.cuh"
#include "tiles/parts/products/product.cuh"

template <int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_N, int WARPS_K, int STAGES>
struct GatherTile {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, WARPS_N, WARPS_K>;
    using Lines = LineCopier<Warp::THREADS, ROWS>;
    static constexpr bool TAKES_ROUNDS = false, OVERLAPS_EPILOGUE = false;
    static constexpr int FRAGMENTS_K = DEPTH_TILE / WARPS_K / 16; // of a stage's four sixteens
    static constexpr int STAGE_BYTES = (ROWS + COLUMNS) * LINE_BYTES,
                         WEIGHTS_AT = ROWS * LINE_BYTES;
    static constexpr int AHEAD = (STAGES - 1) * DEPTH_TILE;
    const int first_depth, end_depth;
    const bool weights_are_early;
    const unsigned padding;
    const WeightLoader<Warp> weights;
    Windows<Lines::COPIES, Lines::PASS> windows;

    DEVICE GatherTile(const Job &job)
        : first_depth(job.task.split * job.step.split_depth),
          end_depth(min(first_depth + job.step.split_depth, job.step.depth)),
          weights_are_early(job.step.weights_are_constant), padding(zero_bytes(job.step.input)),
          weights(job, end_depth), windows(job, end_depth) {
        const int end_of_ahead = min(first_depth + AHEAD, end_depth);
        unsigned stage = shared_address(workspace);
#pragma unroll 1
        for (int depth = first_depth; weights_are_early && depth < end_of_ahead;
             depth += DEPTH_TILE, stage += STAGE_BYTES)
            load_weights(stage, depth);
        if (job.task.prefetches_weights)
            weights.prefetch(end_of_ahead);
        windows.aim(job, Lines::line());
    }

    DEVICE void load_weights(unsigned stage, int depth) const {
        weights.load(stage + swizzled(Lines::line(), Lines::chunk()) + WEIGHTS_AT, depth);
    }

    DEVICE void load_windows(unsigned stage, int depth) const {
        windows.at_depth(depth + Lines::chunk() * LANES, [&](int i, Address from, bool is_inside) {
            const unsigned to = stage + swizzled(Lines::line(), Lines::chunk());
            if constexpr (Warp::TAKES_BYTES)
                Lines::copy_line(to, i, from, is_inside, depth < end_depth, padding);
            else
                Lines::copy_line(to, i, from, is_inside, depth < end_depth);
        });
    }

    DEVICE void load_inputs(const Job &) const {
        unsigned stage = shared_address(workspace);
#pragma unroll 1
        for (int depth = first_depth; depth < first_depth + AHEAD;
             depth += DEPTH_TILE, stage += STAGE_BYTES) {
            if (depth < end_depth) {
                load_windows(stage, depth);
                if (!weights_are_early)
                    load_weights(stage, depth);
            }
            commit_copies();
        }
    }

    struct Fragments {
        uint4 inputs[Warp::FRAGMENTS_M], weights[Warp::FRAGMENTS_N];
    };

    static DEVICE Fragments load_fragments(unsigned stage, int k) {
        const int chunk = 2 * Warp::plane() * FRAGMENTS_K;
        const unsigned inputs =
            stage + swizzled(Warp::first_row() + Warp::lane() % 16, chunk + Warp::lane() / 16);
        const unsigned weights = stage + Warp::place_in_weights(ROWS + Warp::first_column(), chunk);
        Fragments fragments;
        UNROLLED (m, Warp::FRAGMENTS_M)
            fragments.inputs[m] = load_matrices(Warp::advance_k(inputs, k) + m * 16 * LINE_BYTES);
        UNROLLED (n, Warp::FRAGMENTS_N)
            fragments.weights[n] = load_matrices(Warp::advance_k(weights, k) + n * 16 * LINE_BYTES);
        return fragments;
    }

    // A stage's last fragments are multiplied after the barrier, while the next one's first are on
    // their way; the first turn multiplies zeros. No branch inside, so the address arithmetic can
    // be scheduled between the multiplications.
    DEVICE void multiply(const Job &, Warp &warp, int) const {
        const unsigned first_stage = shared_address(workspace),
                       last_stage = first_stage + (STAGES - 1) * STAGE_BYTES;
        unsigned stage = first_stage, free_stage = last_stage;
        Fragments fragments = {};
#pragma unroll 1
        for (int depth = first_depth; depth < end_depth; depth += DEPTH_TILE) {
            wait_for_copies<STAGES - 2>();
            __syncthreads(); // this stage has landed, and every warp has left the one before
            UNROLLED (k, FRAGMENTS_K) {
                const Fragments next = load_fragments(stage, k);
                warp.multiply_add(fragments.inputs, fragments.weights);
                if (k == 0)
                    load_windows(free_stage, depth + AHEAD);
                if (k == FRAGMENTS_K / 2)
                    load_weights(free_stage, depth + AHEAD);
                fragments = next;
            }
            commit_copies();
            free_stage = stage;
            stage = stage == last_stage ? first_stage : stage + STAGE_BYTES;
        }
        warp.multiply_add(fragments.inputs, fragments.weights);
    }
};

template <class Kernel, int... SHAPE, class Turn>
DEVICE bool run_gather(const Job &job, Turn &turn) {
    return multiply_tile<Kernel, GatherTile<SHAPE...>>(job, turn);
}
