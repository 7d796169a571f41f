// An implicit GEMM whose windows and weights stream through a pipeline that the whole block fills.
#pragma once

#include "tiles/parts/products/pipeline.cuh"
#include "tiles/parts/products/product.cuh"

struct RowsInOrder {
    static DEVICE unsigned first_stage() {
        return shared_address(workspace);
    }
    static DEVICE constexpr int line_of(int row) {
        return row;
    }
};

template <class WarpShare, int STAGES>
struct GatherTile : StagePipeline<WarpShare, RowsInOrder, STAGES, STAGES - 1> {
    using Warp = WarpShare;
    using Pipeline = StagePipeline<Warp, RowsInOrder, STAGES, STAGES - 1>;
    using Pipeline::AHEAD, Pipeline::FRAGMENTS_K, Pipeline::Pipeline;

    struct Fragments {
        uint4 inputs[Warp::FRAGMENTS_M], weights[Warp::FRAGMENTS_N];
    };

    static DEVICE Fragments load_fragments(unsigned stage, int k) {
        const int chunk = 2 * Warp::plane() * FRAGMENTS_K;
        const unsigned inputs =
            stage + swizzled(Warp::first_row() + Warp::lane() % 16, chunk + Warp::lane() / 16);
        const unsigned weights =
            stage + Warp::place_in_weights(Warp::ROWS + Warp::first_column(), chunk);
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
    // prepare(inputs, depth) may change the input's fragments of the 16 terms from that depth.
    template <class Prepare> DEVICE void multiply_prepared(Warp &warp, Prepare prepare) const {
        unsigned stage = RowsInOrder::first_stage(),
                 free_stage = stage + (STAGES - 1) * Pipeline::STAGE_BYTES;
        Fragments fragments = {};
#pragma unroll 1
        for (int depth = this->first_depth; depth < this->end_depth; depth += DEPTH_TILE) {
            wait_for_copies<STAGES - 2>();
            __syncthreads(); // this stage has landed, and every warp has left the one before
            UNROLLED (k, FRAGMENTS_K) {
                const Fragments next = load_fragments(stage, k);
                warp.multiply_add(fragments.inputs, fragments.weights);
                if (k == 0)
                    this->load_windows(free_stage, depth + AHEAD);
                if (k == FRAGMENTS_K / 2)
                    this->load_weights(free_stage, depth + AHEAD);
                fragments = next;
                prepare(fragments.inputs, depth + 16 * (Warp::plane() * FRAGMENTS_K + k));
            }
            commit_copies();
            free_stage = stage;
            stage = Pipeline::stage_after(stage);
        }
        warp.multiply_add(fragments.inputs, fragments.weights);
    }

    DEVICE void multiply(const Job &, Warp &warp, int) const {
        multiply_prepared(warp, [](uint4 *, int) {});
    }
};
