// The method `wgmma_patch`: a convolution on Hopper's warpgroups that reads each input pixel once.
// It takes 64 channels at a time, as a patch from which every tap's rows go to registers. The next
// patch arrives meanwhile, and the weights stream through a ring that the whole block fills.
#pragma once

#include "tiles/parts/products/loaders.cuh"
#include "tiles/parts/products/patch.cuh"
#include "tiles/parts/products/product.cuh"
#include "tiles/parts/products/warpgroup.cuh"

template <class WarpShare, int STAGES> struct WarpgroupPatchTile {
    using Warp = WarpShare;
    using Lines = LineCopier<Warp::THREADS, Warp::COLUMNS>;
    static constexpr bool TAKES_ROUNDS = false, OVERLAPS_EPILOGUE = false;
    static constexpr int FRAGMENTS_K = DEPTH_TILE / 16, STAGE_BYTES = Warp::COLUMNS * LINE_BYTES;
    static constexpr int AHEAD = STAGES - 2; // one is being multiplied, and one may still be

    // Stages run over channels and then taps, and the weights' depth tiles the other way round.
    struct Position {
        int tap, tile; // of the tap's channels, from the split's first
    };
    const int taps, tiles, tiles_per_tap, tile_stride, patch_bytes, columns_left;
    const Address weights;
    const Position ahead; // first, so that the weights travel while the patch is worked out
    const Patch<Warp> patch;

    static DEVICE int own_column(const Job &job) {
        return job.task.first_column + Warp::column_of(Lines::line());
    }

    DEVICE WarpgroupPatchTile(const Job &job)
        : taps(job.step.window[0].taps * job.step.window[1].taps),
          tiles(job.step.pixels.patch_count), tiles_per_tap(tiles * job.step.splits),
          tile_stride(job.step.weights.strides[WIDTH_AXIS]),
          patch_bytes(job.step.pixels.patch_bytes),
          columns_left(columns_from(job.step, own_column(job))),
          weights(address_of_item(batch_address(job.step.weights, job.task) +
                                      own_column(job) * LINE_BYTES + Lines::chunk() * CHUNK_BYTES,
                                  job.task.split * tiles, tile_stride)),
          ahead(load_first_weights(job)),
          patch(job, aligned_workspace() + STAGES * STAGE_BYTES,
                job.task.split * tiles * DEPTH_TILE, Warp::lane() / 16 * CHUNK_BYTES) {}

    DEVICE Position after(Position at) const {
        return at.tap + 1 < taps ? Position{at.tap + 1, at.tile} : Position{0, at.tile + 1};
    }

    static DEVICE unsigned stage_after(unsigned stage) {
        const unsigned first = aligned_workspace();
        return stage == first + (STAGES - 1) * STAGE_BYTES ? first : stage + STAGE_BYTES;
    }

    // Calls visit(copy, address, exists) for this thread's chunks of a stage.
    template <class Visit> DEVICE void for_weights(Position at, Visit visit) const {
        const Address first =
            address_of_item(weights, at.tap * tiles_per_tap + at.tile, tile_stride);
        UNROLLED (i, Lines::COPIES) {
            const int column = Warp::column_of(i * Lines::PASS);
            visit(i, first + column * LINE_BYTES, column < columns_left);
        }
    }

    DEVICE void load_weights(unsigned stage, Position at) const {
        const unsigned to = stage + swizzled(Lines::line(), Lines::chunk());
        for_weights(at, [&](int i, Address from, bool exists) {
            Lines::copy_line(to, i, from, exists, at.tile < tiles);
        });
    }

    // For L2's sake, the threads that share a line's chunks then take a stage each.
    DEVICE Position load_first_weights(const Job &job) const {
        Position at = {};
#pragma unroll 1
        for (int stage = 0; stage < AHEAD; stage++, at = after(at))
            load_weights(aligned_workspace() + stage * STAGE_BYTES, at);
#pragma unroll 1
        for (int stage = AHEAD + Lines::chunk();
             job.task.prefetches_weights && stage < taps * tiles; stage += CHUNKS_PER_LINE)
            for_weights({stage % taps, stage / taps}, [](int, Address from, bool exists) {
                if (exists)
                    prefetch_to_l2(from);
            });
        return at;
    }

    DEVICE void load_inputs(const Job &job) const {
        patch.template load_fixed<CHUNKS_PER_LINE>(job.step);
        UNROLLED (i, AHEAD - 1)
            commit_copies();
    }

    // Ends the stage's group of copies. Patches take turns in two places, and a window has at
    // least AHEAD taps, so this one lands in time.
    DEVICE void load_next_patch(const Job &job, Position at) const {
        if (!RARELY((at.tap == 0) & (at.tile + 1 < tiles)))
            return commit_copies();
        Patch<Warp> next = patch;
        next.zeros += (~at.tile & 1) * patch_bytes;
        next.source += (at.tile + 1) * LINE_BYTES;
        next.template load_fixed<CHUNKS_PER_LINE>(job.step);
    }

    DEVICE void multiply(const Job &job, Warp &warp, int) const {
        Position at = {}, loading = ahead;
        unsigned stage = aligned_workspace(), free_stage = stage + AHEAD * STAGE_BYTES;
        pin_sums(warp);
#pragma unroll 1
        do {
            typename Patch<Warp>::Tap tap = patch.tap(at.tap);
            tap.offset += (at.tile & 1) * patch_bytes;
            unsigned rows[Warp::FRAGMENTS_M];
            UNROLLED (m, Warp::FRAGMENTS_M)
                rows[m] = patch.row(m, tap);
            wait_for_copies<AHEAD - 1>();
            fence_for_products();
            __syncthreads(); // this stage has landed, and no product reads the one before last
            UNROLLED (k, FRAGMENTS_K) {
                wait_for_products<1>(); // ptxas serialises them if more hold registers
                uint4 inputs[Warp::FRAGMENTS_M];
                UNROLLED (m, Warp::FRAGMENTS_M)
                    inputs[m] = load_matrices(rows[m] + k * 2 * CHUNK_BYTES);
                open_products();
                UNROLLED (m, Warp::FRAGMENTS_M)
                    start_product(warp, m, inputs[m], stage, 2 * k);
                commit_products();
                if (k == 0)
                    load_weights(free_stage, loading);
                if (k == 1)
                    load_next_patch(job, at);
            }
            at = after(at), loading = after(loading);
            stage = stage_after(stage), free_stage = stage_after(free_stage);
        } while (at.tile < tiles);
        wait_for_products<0>();
        pin_sums(warp);
    }
};

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int STAGES, class Turn>
DEVICE bool run_wgmma_patch(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, Kernel::THREADS / 32, 1, 1>;
    return multiply_tile<Kernel, WarpgroupPatchTile<Warp, STAGES>>(job, turn);
}
