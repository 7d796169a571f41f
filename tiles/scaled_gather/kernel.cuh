// A projection that scales its input's channels in registers, between ldmatrix and mma. The scaled
// image is never stored, and each of its values is rounded as if it had been.
#pragma once

#include "tiles/parts/products/gathering.cuh"
#include "tiles/scaled_gather/sizes.h"

DEVICE unsigned multiply_halves(unsigned a, unsigned b) {
    constexpr unsigned MINUS_ZEROS = 0x80008000;
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(MINUS_ZEROS));
    return a;
}

template <class WarpShare, int STAGES> struct ScaledTile : GatherTile<WarpShare, STAGES> {
    using Warp = WarpShare;
    using Tile = GatherTile<Warp, STAGES>;
    using Tile::Tile;

    // Those of the task's depth follow the stages.
    DEVICE unsigned gate_at(int depth) const {
        return shared_address(workspace) + STAGES * Tile::STAGE_BYTES +
               2 * (depth - this->first_depth);
    }

    // The gates land with the first stage, and zeros fill their last depth tile.
    DEVICE void load_inputs(const Job &job) const {
        const DeviceAccess &gates = job.step.operands[GATES_OPERAND];
        const int image = quotient(job.task.first_row, job.step.pixels.by_patch_image);
        const Address first = address_of_item(gates.address, image, gates.row_pitch);
#pragma unroll 1
        for (int depth = this->first_depth + threadIdx.x * LANES;
             (depth & -DEPTH_TILE) < this->end_depth; depth += Warp::THREADS * LANES)
            copy_async(gate_at(depth), first + 2 * depth, depth < this->end_depth, true);
        Tile::load_inputs(job);
    }

    DEVICE void multiply(const Job &, Warp &warp, int) const {
        this->multiply_prepared(warp, [&](uint4 *inputs, int depth) {
            const unsigned own = gate_at(depth + Warp::lane() % 4 * 2), low = load_shared_4(own),
                           high = load_shared_4(own + CHUNK_BYTES);
            UNROLLED (m, Warp::FRAGMENTS_M)
                inputs[m] = {multiply_halves(inputs[m].x, low), multiply_halves(inputs[m].y, low),
                             multiply_halves(inputs[m].z, high),
                             multiply_halves(inputs[m].w, high)};
        });
    }
};

template <class Kernel, int OPERAND, int ROWS, int COLUMNS, int WARPS_M, int WARPS_N, int WARPS_K,
          int STAGES, class Turn>
DEVICE bool run_scaled_gather(const Job &job, Turn &turn) {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, WARPS_M, WARPS_N, WARPS_K>;
    return multiply_tile<Kernel, ScaledTile<Warp, STAGES>>(job, turn);
}
