// What the host and the device must agree on, for all groups.
#pragma once

#include "tiles/parts/device/tables.h"

#ifdef __CUDACC__
#define BOTH_SIDES __device__ __forceinline__ constexpr
#else
#define BOTH_SIDES static inline
#endif

enum { WARP_ROWS = 32, WARP_COLUMNS = 16 }; // that a warp usually multiplies at a time

BOTH_SIDES int divide_up(int a, int b) {
    return (a + b - 1) / b;
}

BOTH_SIDES int larger_of(int a, int b) {
    return a > b ? a : b;
}

// Roughly the cycles of a product whose warps take tiles of so many fragments. Large tiles read
// shared memory less, and small ones keep more warps busy.
BOTH_SIDES int product_cycles(int rows, int columns, int turns, int warps, int down, int across) {
    const int tiles = divide_up(rows, 16 * down) * divide_up(columns, 16 * across),
              fragments = down * across;
    return tiles * turns * 4 * (down + across) +
           divide_up(tiles, warps) * (120 + 160 * fragments + turns * (12 + 6 * fragments));
}

BOTH_SIDES int warp_rows_for(int rows, int columns, int turns, int warps) {
    return product_cycles(rows, columns, turns, warps, 1, 1) <
                   product_cycles(rows, columns, turns, warps, 2, 1)
               ? 16
               : WARP_ROWS;
}

// Of a matrix in shared memory. An odd multiple of 16 bytes keeps ldmatrix free of bank conflicts.
BOTH_SIDES int row_pitch_for(int chunks) {
    return 16 * (chunks | 1);
}

// The input pixels that some outputs in a line cover.
BOTH_SIDES int window_reach(int taps, int stride, int dilation, int outputs) {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
}

// A product's weights, and then its bias.
BOTH_SIDES int weights_bytes(int columns, int even_chunks) {
    return columns * (row_pitch_for(even_chunks) + 4);
}

BOTH_SIDES int staged_bytes(int rows, int columns, int planes) {
    return planes * rows * (columns + STAGING_SKEW) * 4;
}
