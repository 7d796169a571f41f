// The method `wgmma_bulk`: a product or a convolution on Hopper's warpgroups, which only multiply.
// Loading warps feed them by bulk copies, and run on into the next round during an epilogue. No
// barrier joins the warpgroups, so one's epilogue can also overlap the other's products.
#pragma once

#include "tiles/parts/products/patch.cuh"
#include "tiles/parts/products/product.cuh"
#include "tiles/wgmma_bulk/loaders.cuh"

template <class Kernel, class WarpShare, int ROUNDS> struct BulkTile : BulkTask<WarpShare> {
    using Warp = WarpShare;
    using Task = BulkTask<Warp>;
    static constexpr bool TAKES_ROUNDS = ROUNDS == SEVERAL_ROUNDS, OVERLAPS_EPILOGUE = false;
    static constexpr int FRAGMENTS_K = DEPTH_TILE / 16;

    DEVICE BulkTile(const Job &job) : Task(job.step) {}

    // Only the scales are left. The loading warps take no part in this barrier.
    DEVICE void load_inputs(const Job &) const {
        if constexpr (Warp::TAKES_BYTES || Kernel::TRAITS & TRAIT_HAS_SCALES) {
            commit_copies();
            wait_for_copies<0>();
            asm volatile("bar.sync 1, %0;" ::"n"(Warp::THREADS) : "memory");
        }
    }

    DEVICE void begin_round(Warp &warp) {
        if (TAKES_ROUNDS && Task::keeps_weights())
            Task::weights.parity = 0;
        pin_sums(warp);
    }
};

// Each row is one pixel, so the tensor cores read a patch as it lies.
template <class Kernel, class Warp, int ROUNDS>
struct PointwiseBulkTile : BulkTile<Kernel, Warp, ROUNDS> {
    using Base = BulkTile<Kernel, Warp, ROUNDS>;
    using Base::Base, Base::weights, Base::patches;

    DEVICE void multiply(const Job &, Warp &warp, int) {
        const unsigned own_lines = (Warp::first_row() & -64) * LINE_BYTES;
        unsigned last_stage = 0, last_patch = 0; // their mbarriers
        const auto release_last = [&](bool exists) {
            Ring::release_if(exists & !Base::keeps_weights(), last_stage);
            Ring::release_if(exists, last_patch);
        };
        Base::begin_round(warp);
        int tile = 0;
#pragma unroll 1
        do {
            weights.await_full();
            patches.await_full();
            open_products();
            UNROLLED (k, Base::FRAGMENTS_K)
                start_product(warp, 0, patches.slot() + own_lines, weights.slot(), 2 * k);
            commit_products();
            wait_for_products<1>();
            release_last(tile > 0);
            last_stage = weights.empty(), last_patch = patches.empty();
            weights.advance(), patches.advance();
        } while (++tile < Base::tiles);
        wait_for_products<0>();
        pin_sums(warp);
        release_last(true);
    }
};

// Every tap's rows go from the patch to registers. A tap in the padding reads the line for that, on
// the same banks.
template <class Kernel, class Warp, int ROUNDS>
struct WindowBulkTile : BulkTile<Kernel, Warp, ROUNDS> {
    using Base = BulkTile<Kernel, Warp, ROUNDS>;
    using Base::weights, Base::patches;
    static constexpr int PENDING = PENDING_PRODUCTS(Warp::FRAGMENTS_M);
    int corners[Warp::FRAGMENTS_M]; // the lines at which this lane's windows start
    unsigned outside[Warp::FRAGMENTS_M];

    DEVICE WindowBulkTile(const Job &job) : Base(job) {
        aim(job, 0);
    }

    DEVICE void aim(const Job &job, int first_row) {
        const int first_pixel = Base::first_pixel(job, first_row);
        int ys[Warp::FRAGMENTS_M], xs[Warp::FRAGMENTS_M];
        UNROLLED (m, Warp::FRAGMENTS_M) {
            const int row = first_row + Warp::first_row() + m * 16 + Warp::lane() % 16;
            const Corner corner(job.step, job.task.row_in_batch + row);
            corners[m] = Base::pixel_of(job.step, corner) - first_pixel;
            outside[m] = row < job.task.row_count ? 0 : ~0u;
            ys[m] = corner.top, xs[m] = corner.left;
        }
        mark_padding(job.step.window[0], job.step.window[1], ys, xs, outside);
    }

    DEVICE unsigned row_at(const DeviceStep &step, int m, int y, int x) const {
        const unsigned line = corners[m] + x * step.window[1].dilation +
                              y * step.window[0].dilation * step.pixels.patch_row;
        const unsigned chunk = (Warp::lane() / 16 ^ line) % CHUNKS_PER_LINE * CHUNK_BYTES;
        return chunk + (outside[m] & (1 << y | 1 << 16 << x) ? Base::padding()
                                                             : patches.slot() + line * LINE_BYTES);
    }

    // Returns the mbarrier of its stage, which the tensor cores may still be reading.
    DEVICE unsigned multiply_tap(const DeviceStep &step, Warp &warp, int y, int x,
                                 unsigned last_stage) {
        unsigned rows[Warp::FRAGMENTS_M];
        UNROLLED (m, Warp::FRAGMENTS_M)
            rows[m] = row_at(step, m, y, x);
        weights.await_full();
        UNROLLED (k, Base::FRAGMENTS_K) {
            wait_for_products<PENDING>();
            uint4 inputs[Warp::FRAGMENTS_M];
            UNROLLED (m, Warp::FRAGMENTS_M)
                inputs[m] = load_matrices(Warp::advance_k(rows[m], k));
            open_products();
            UNROLLED (m, Warp::FRAGMENTS_M)
                start_product(warp, m, inputs[m], weights.slot(), 2 * k);
            commit_products();
            if (k == PENDING)
                Ring::release_if(last_stage != 0, last_stage);
        }
        const unsigned stage = Base::keeps_weights() ? 0 : weights.empty();
        weights.advance();
        return stage;
    }

    DEVICE void multiply(const Job &job, Warp &warp, int first_row) {
        const DeviceStep &step = job.step;
        if (Base::TAKES_ROUNDS && first_row)
            aim(job, first_row);
        unsigned last_stage = 0;
        Base::begin_round(warp);
        // ptxas serialises the products unless it can see that the loop runs at least once.
        int tile = 0, y = 0, x = 0;
        patches.await_full();
#pragma unroll 1
        do {
            last_stage = multiply_tap(step, warp, y, x, last_stage);
            const bool ends_row = ++x == step.window[1].taps;
            y += ends_row, x = ends_row ? 0 : x;
            if (y == step.window[0].taps) {
                Ring::release_if(true, patches.empty());
                patches.advance();
                y = 0;
                if (++tile < Base::tiles)
                    patches.await_full();
            }
        } while (tile < Base::tiles);
        wait_for_products<0>();
        pin_sums(warp);
        Ring::release_if(last_stage != 0, last_stage);
    }
};

// The loading warps end here, and so count as present at every later barrier.
template <class Kernel, class Tile, class Turn> DEVICE bool run_bulk(const Job &job, Turn &turn) {
    BulkTask<typename Tile::Warp> task(job.step);
    task.start(job.step);
    if (__shfl_sync(~0u, threadIdx.x >= Kernel::THREADS, 0)) {
        give_up_registers<LOADER_REGISTERS>();
        task.template load<Turn>(job, turn.launch.maps);
        asm volatile("exit;");
        __builtin_unreachable();
    }
    take_registers<MULTIPLYING_REGISTERS(Kernel::THREADS, Kernel::BLOCKS_PER_SM)>();
    return multiply_tile<Kernel, Tile>(job, turn);
}

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int ROUNDS, class Turn>
DEVICE bool run_bulk_pointwise(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, Kernel::THREADS / 32, 1, 1>;
    return run_bulk<Kernel, PointwiseBulkTile<Kernel, Warp, ROUNDS>>(job, turn);
}

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int ROUNDS, class Turn>
DEVICE bool run_bulk_window(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, Kernel::THREADS / 32, 1, 1>;
    return run_bulk<Kernel, WindowBulkTile<Kernel, Warp, ROUNDS>>(job, turn);
}
