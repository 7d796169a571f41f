// A ring of stages, which the whole block fills with lines of windows and then of weights.
#pragma once

#include "tiles/parts/products/loaders.cuh"

// `Layout` gives the first stage's address, and the line of each row. That only moves bits.
template <class Warp, class Layout, int STAGES, int STAGES_AHEAD> struct StagePipeline {
    using Lines = LineCopier<Warp::THREADS, Warp::ROWS>;
    static constexpr bool TAKES_ROUNDS = false, OVERLAPS_EPILOGUE = false;
    static constexpr int FRAGMENTS_K = DEPTH_TILE / Warp::PLANES / 16; // of a stage's four sixteens
    static constexpr int STAGE_BYTES = (Warp::ROWS + Warp::COLUMNS) * LINE_BYTES,
                         WEIGHTS_AT = Warp::ROWS * LINE_BYTES;
    static constexpr int AHEAD = STAGES_AHEAD * DEPTH_TILE;
    const int first_depth, end_depth;
    const bool weights_are_early;
    const unsigned padding;
    const WeightLoader<Warp> weights;
    Windows<Lines::COPIES, Lines::PASS> windows;

    DEVICE StagePipeline(const Job &job)
        : first_depth(job.task.split * job.step.split_depth),
          end_depth(min(first_depth + job.step.split_depth, job.step.depth)),
          weights_are_early(job.step.weights_are_constant), padding(zero_bytes(job.step.input)),
          weights(job, end_depth), windows(job, end_depth) {
        const int end_of_ahead = min(first_depth + AHEAD, end_depth);
        unsigned stage = Layout::first_stage();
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
            const unsigned to = stage + swizzled(Layout::line_of(Lines::line()), Lines::chunk()) +
                                Layout::line_of(i * Lines::PASS) * LINE_BYTES;
            if constexpr (Warp::TAKES_BYTES)
                Lines::copy_line(to, 0, from, is_inside, depth < end_depth, padding);
            else
                Lines::copy_line(to, 0, from, is_inside, depth < end_depth);
        });
    }

    DEVICE void load_inputs(const Job &) const {
        unsigned stage = Layout::first_stage();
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

    static DEVICE unsigned stage_after(unsigned stage) {
        const unsigned first = Layout::first_stage();
        return stage == first + (STAGES - 1) * STAGE_BYTES ? first : stage + STAGE_BYTES;
    }
};
