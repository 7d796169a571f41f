// A stack's convolutions on warpgroups. Each warp gathers its 16 windows into registers, and the
// tensor cores read the weights from shared memory, once for all four.
#pragma once

#include "tiles/parts/device/wgmma.cuh"
#include "tiles/stack/kernel.cuh"

struct StackWgmma {
    static DEVICE void publish_copies() {
        fence_for_products();
    }

    // One batch of windows is loaded while the one before is multiplied.
    template <int TURNS, class Sums, class Load>
    static DEVICE void add_products(Sums &sums, CoreMatrices weights, Load load) {
        constexpr int BATCH = 4;
        pin(sums);
        UNROLLED (batch, divide_up(TURNS, BATCH)) {
            const int first = batch * BATCH;
            uint4 windows[BATCH];
            UNROLLED (i, BATCH)
                if (first + i < TURNS)
                    windows[i] = load(0, first + i);
            open_products();
            UNROLLED (i, BATCH)
                if (first + i < TURNS)
                    start_product(sums, windows[i], weights.from(0, 2 * (first + i)));
            commit_products();
            wait_for_products<1>();
        }
        wait_for_products<0>();
        pin(sums);
    }

    template <int TURNS, int COLUMNS, bool TAKES_BYTES, class Load>
    static DEVICE void multiply(WarpProduct<16, COLUMNS, TAKES_BYTES> &product, int weights,
                                unsigned chunk_pitch, Load load) {
        const CoreMatrices right = {in_workspace(weights), chunk_pitch};
        if constexpr (TAKES_BYTES)
            add_products<TURNS>((int(&)[COLUMNS / 8][4]) product.whole_sums, right, load);
        else
            add_products<TURNS>((float(&)[COLUMNS / 8][4]) product.sums, right, load);
    }
};

template <class Kernel, int... SIZES, class Turn>
DEVICE bool run_wgmma_stack(const Job &job, Turn &turn) {
    return compute_stack<Kernel, StackWgmma, SIZES...>(job, turn);
}
