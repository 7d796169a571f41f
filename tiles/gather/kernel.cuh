// The method `gather`, which serves every dense convolution and matrix product.
#pragma once

#include "tiles/parts/products/gathering.cuh"

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_N, int WARPS_K,
          int STAGES, class Turn>
DEVICE bool run_gather(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, WARPS_N, WARPS_K>;
    return multiply_tile<Kernel, GatherTile<Warp, STAGES>>(job, turn);
}
