// The method `wgmma`: a product on Hopper's warpgroups, whose tensor cores read both factors from
// shared memory. They run by themselves, so the same warps fill the pipeline meanwhile.
#pragma once

#include "tiles/parts/products/pipeline.cuh"
#include "tiles/parts/products/product.cuh"
#include "tiles/parts/products/warpgroup.cuh"

template <class Warp> struct RowsByWarpgroup {
    static DEVICE unsigned first_stage() {
        return aligned_workspace();
    }

    // One wgmma takes a fragment of each of the four warps, from 64 lines in a row.
    static DEVICE constexpr int line_of(int row) {
        constexpr int EACH = Warp::FRAGMENTS_M;
        const unsigned fragment = unsigned(row) / 16;
        return (row & -(64 * EACH)) | fragment % EACH * 64 | fragment / EACH % 4 * 16 | (row & 15);
    }
};

// One stage is being multiplied and one may still be, so all but two are being filled.
template <class WarpShare, int STAGES>
struct WarpgroupTile : StagePipeline<WarpShare, RowsByWarpgroup<WarpShare>, STAGES, STAGES - 2> {
    using Warp = WarpShare;
    using Layout = RowsByWarpgroup<Warp>;
    using Pipeline = StagePipeline<Warp, Layout, STAGES, STAGES - 2>;
    using Pipeline::AHEAD, Pipeline::FRAGMENTS_K, Pipeline::Pipeline;

    static DEVICE void start_products(Warp &warp, unsigned stage, int k) {
        UNROLLED (m, Warp::FRAGMENTS_M) {
            const int line = Layout::line_of(Warp::first_row() + 16 * m) & -64;
            start_product(warp, m, stage + line * LINE_BYTES, stage + Pipeline::WEIGHTS_AT,
                          2 * (Warp::plane() * FRAGMENTS_K + k));
        }
    }

    DEVICE void multiply(const Job &, Warp &warp, int) const {
        unsigned stage = Layout::first_stage(),
                 free_stage = stage + (STAGES - 2) * Pipeline::STAGE_BYTES;
        pin_sums(warp);
        int depth = this->first_depth;
#pragma unroll 1
        do {
            wait_for_copies<STAGES - 3>();
            fence_for_products();
            __syncthreads(); // this stage has landed, and no product reads the one before last
            open_products();
            UNROLLED (k, FRAGMENTS_K) {
                start_products(warp, stage, k);
                if (k == 0)
                    this->load_windows(free_stage, depth + AHEAD);
                if (k == FRAGMENTS_K / 2)
                    this->load_weights(free_stage, depth + AHEAD);
            }
            commit_products();
            commit_copies();
            wait_for_products<1>();
            free_stage = Pipeline::stage_after(free_stage);
            stage = Pipeline::stage_after(stage);
        } while ((depth += DEPTH_TILE) < this->end_depth);
        wait_for_products<0>();
        pin_sums(warp);
    }
};

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_K, int STAGES,
          class Turn>
DEVICE bool run_wgmma(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, 1, WARPS_K>;
    return multiply_tile<Kernel, WarpgroupTile<Warp, STAGES>>(job, turn);
}
