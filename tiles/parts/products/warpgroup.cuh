// wgmma on 64 rows and 32 bytes of depth, for a WarpTile whose warps take all the columns.
#pragma once

#include "tiles/parts/device/wgmma.cuh"
#include "tiles/parts/products/warp_tile.cuh"

// The swizzle goes by an address's own bits, so lines start where its pattern does.
DEVICE unsigned aligned_workspace() {
    constexpr unsigned PATTERN_BYTES = 8 * LINE_BYTES;
    return (shared_address(workspace) + PATTERN_BYTES - 1) & -PATTERN_BYTES;
}

template <class Warp> DEVICE auto &sums_of(Warp &warp) {
    if constexpr (Warp::TAKES_BYTES)
        return warp.whole_sums;
    else
        return warp.sums;
}

template <class Warp> DEVICE void pin_sums(Warp &warp) {
    UNROLLED (m, Warp::FRAGMENTS_M)
        pin(sums_of(warp)[m]);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// For lines that are swizzled(). The low word is the address, and a
// leading offset that goes unused. The high one is the step of eight lines, and the 128-byte
// swizzle.
DEVICE unsigned long long matrix_descriptor(unsigned lines, int chunk) {
    constexpr unsigned SWIZZLE_128 = 1 << 30;
    return descriptor_of((lines % (1 << 18) / CHUNK_BYTES | 1 << 16) + chunk,
                         8 * LINE_BYTES / CHUNK_BYTES | SWIZZLE_128);
}

// To the warp's mth row of fragments, from that chunk of the lines on. The warpgroup's inputs are
// 64 lines, or else each warp holds its own.
template <class Warp>
DEVICE void start_product(Warp &warp, int m, unsigned inputs, unsigned weights, int chunk) {
    wgmma(sums_of(warp)[m], matrix_descriptor(inputs, chunk), matrix_descriptor(weights, chunk));
}

template <class Warp>
DEVICE void start_product(Warp &warp, int m, uint4 inputs, unsigned weights, int chunk) {
    wgmma(sums_of(warp)[m], inputs, matrix_descriptor(weights, chunk));
}

// Both are by a whole warpgroup, and the second waits until the block has so many to spare.
template <int LEFT> DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LEFT));
}

template <int IN_ALL> DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(IN_ALL));
}

#else

template <class Warp>
DEVICE void start_product(Warp &warp, int m, uint4 inputs, unsigned weights, int chunk) {
    UNROLLED (n, Warp::FRAGMENTS_N) {
        const uint4 columns = load_matrices(weights + Warp::place_in_weights(16 * n, chunk));
        warp.add_product(m, 2 * n, inputs, columns.x, columns.y);
        warp.add_product(m, 2 * n + 1, inputs, columns.z, columns.w);
    }
}

template <class Warp>
DEVICE void start_product(Warp &warp, int m, unsigned inputs, unsigned weights, int chunk) {
    const int line = threadIdx.x / 32 % 4 * 16 + Warp::lane() % 16;
    start_product(warp, m, load_matrices(inputs + swizzled(line, chunk + Warp::lane() / 16)),
                  weights, chunk);
}

template <int LEFT> DEVICE void give_up_registers() {}
template <int IN_ALL> DEVICE void take_registers() {}

#endif
