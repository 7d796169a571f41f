// The loading warps of `wgmma_bulk`. One fills a ring of weights, and never waits for the kernel
// before. One fills a ring of patches: 64 channels of all the pixels that a round's windows cover.
// The other two ask L2 for the weights that the ring has no room for yet.
#pragma once

#include "tiles/parts/device/bulk.cuh"
#include "tiles/parts/products/warpgroup.cuh"
#include "tiles/wgmma_bulk/sizes.h"

// What both sides know of a task. The workspace has the weights' slots, the patches' slots, and a
// line of padding.
template <class Warp> struct BulkTask {
    static constexpr int STAGE_BYTES = Warp::COLUMNS * LINE_BYTES;
    const int taps, tiles; // the second of 64 channels, in this split
    Ring weights, patches;

    static DEVICE unsigned mbarriers() {
        __shared__ unsigned long long storage[4 * MOST_BULK_STAGES];
        return shared_address(storage);
    }

    DEVICE BulkTask(const DeviceStep &step)
        : taps(step.window[0].taps * step.window[1].taps),
          tiles(step.pixels.channel_tiles), weights{aligned_workspace(), mbarriers(), STAGE_BYTES,
                                                    step.stages},
          patches{aligned_workspace() + step.stages * STAGE_BYTES,
                  mbarriers() + MOST_BULK_STAGES * Ring::SLOT_MBARRIER_BYTES,
                  step.pixels.patch_bytes, step.pixels.patch_count} {}

    DEVICE unsigned padding() const {
        return patches.first_slot + patches.slot_count * patches.slot_bytes;
    }

    // Then every round uses those that the first one loaded.
    DEVICE bool keeps_weights() const {
        return weights.slot_count == taps * tiles;
    }

    // By the whole block.
    DEVICE void start(const DeviceStep &step) const {
        if (threadIdx.x < 4 * MOST_BULK_STAGES)
            start_mbarrier(mbarriers() + threadIdx.x * 8, threadIdx.x % 2 ? Warp::THREADS / 32 : 1);
        const unsigned zero = Warp::TAKES_BYTES ? zero_bytes(step.input) : 0;
        fill_shared_16_if(threadIdx.x < CHUNKS_PER_LINE, padding() + threadIdx.x * CHUNK_BYTES,
                          zero);
        fence_mbarriers();
        __syncthreads();
    }

    static DEVICE int pixel_of(const DeviceStep &step, Corner corner) {
        return corner.image * step.pixels.patch_image + corner.top * step.pixels.patch_row +
               corner.left;
    }

    // Of the patch of the round that starts `first_row` into the task.
    static DEVICE int first_pixel(const Job &job, int first_row) {
        return max(pixel_of(job.step, Corner(job.step, job.task.row_in_batch + first_row)), 0);
    }

    // Stages run over channels and then taps, and the weights' depth tiles the other way round.
    DEVICE int depth_tile(const Job &job, int tile, int tap) const {
        return (tap * job.step.splits + job.task.split) * tiles + tile;
    }

    DEVICE void load_weights(const Job &job, const TensorMapSlot &map) {
        constexpr int BOX_BYTES = QUAD_COLUMNS * LINE_BYTES;
        const int per_tile = unsigned(job.step.weights.strides[WIDTH_AXIS]) / BOX_BYTES,
                  first = unsigned(job.task.first_column) / QUAD_COLUMNS;
#pragma unroll 1
        for (int rows = keeps_weights() ? 1 : job.task.row_count; rows > 0; rows -= Warp::ROWS) {
#pragma unroll 1
            for (int tile = 0; tile < tiles; tile++) {
#pragma unroll 1
                for (int tap = 0; tap < taps; tap++, weights.advance()) {
                    weights.begin_filling();
                    copy_box_5d(weights.slot(), map, first + depth_tile(job, tile, tap) * per_tile,
                                weights.full());
                }
            }
        }
    }

    template <class Turn> DEVICE void load_patches(const Job &job, const TensorMapSlot &map) {
        const int box_pixels = job.step.pixels.box_pixels;
        int pixel = first_pixel(job, 0);
        prefetch_map(map);
        Turn::wait_to_load();
#pragma unroll 1
        for (int row = 0; row < job.task.row_count; pixel = first_pixel(job, row += Warp::ROWS)) {
#pragma unroll 1
            for (int tile = 0; tile < tiles; tile++, patches.advance()) {
                patches.begin_filling();
#pragma unroll 1
                for (int done = 0; done * LINE_BYTES < patches.slot_bytes; done += box_pixels)
                    copy_box_2d(patches.slot() + done * LINE_BYTES, map,
                                (job.task.split * tiles + tile) * LINE_BYTES, pixel + done,
                                patches.full());
            }
        }
    }

    DEVICE void prefetch_weights(const Job &job, int thread, int threads) const {
        const int columns = min(Warp::COLUMNS, columns_from(job.step, job.task.first_column));
        const Address first = job.step.weights.address + job.task.first_column * LINE_BYTES;
#pragma unroll 1
        for (int stage = weights.slot_count; stage < taps * tiles; stage++) {
            const Address lines =
                address_of_item(first, depth_tile(job, stage / taps, stage % taps),
                                job.step.weights.strides[WIDTH_AXIS]);
#pragma unroll 1
            for (int column = thread; column < columns; column += threads)
                prefetch_to_l2(lines + column * LINE_BYTES);
        }
    }

    template <class Turn> DEVICE void load(const Job &job, const TensorMaps &maps) {
        const int thread = threadIdx.x - Warp::THREADS, warp = __shfl_sync(~0u, thread / 32, 0);
        if (warp >= 2) {
            if (job.task.prefetches_weights)
                prefetch_weights(job, thread - 64, 64);
        } else if (is_elected()) {
            if (warp == 0)
                load_weights(job, maps.weights);
            else
                load_patches<Turn>(job, maps.input);
        }
    }
};
