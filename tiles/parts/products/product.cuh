// A task on the tensor cores, by any method. Everything that does not depend on the input happens
// before the wait.
#pragma once

#include "tiles/parts/products/fast_epilogue.cuh"

template <class Kernel> DEVICE bool is_fast(const DeviceStep &step) {
    return has_epilogue<Kernel>(EPILOGUE_FAST) &&
           (!has_epilogue<Kernel>(EPILOGUE_GENERIC) || step.epilogue == EPILOGUE_FAST);
}

// Finishes a task with a fast epilogue, and leaves any other's sums staged in the workspace.
// False if the wait gave up.
template <class Kernel, class Tile, class Turn>
DEVICE bool multiply_tile(const Job &job, Turn &turn) {
    using Warp = typename Tile::Warp;
    // With larger sums, the epilogue's registers are needed by the main loop.
    constexpr bool HAS_SPARE_REGISTERS =
        Tile::OVERLAPS_EPILOGUE || Warp::FRAGMENTS_M * Warp::FRAGMENTS_N <=
                                       (Kernel::THREADS * Kernel::BLOCKS_PER_SM <= 256   ? 8
                                        : Kernel::THREADS * Kernel::BLOCKS_PER_SM <= 384 ? 4
                                                                                         : 2);
    const auto has_scales = [&] {
        return Warp::TAKES_BYTES || has_trait<Kernel>(job.step, TRAIT_HAS_SCALES);
    };
    Warp warp(job, has_scales());
    Tile tile(job);
    FastEpilogue<Kernel, Warp, !Tile::TAKES_ROUNDS> epilogue;
    if constexpr (HAS_SPARE_REGISTERS)
        epilogue.prepare(job, is_fast<Kernel>(job.step), 0);
    if (!turn.wait_for_inputs())
        return false;

    tile.load_inputs(job);
#pragma unroll 1
    for (int first_row = 0;; first_row += Warp::ROWS) {
        if constexpr (HAS_SPARE_REGISTERS)
            epilogue.load_first_residuals();
        warp.start_from_bias();
        tile.multiply(job, warp, first_row);
        if constexpr (!HAS_SPARE_REGISTERS) {
            epilogue.prepare(job, is_fast<Kernel>(job.step), first_row);
            epilogue.load_first_residuals();
        }
        const bool is_last = !Tile::TAKES_ROUNDS || first_row + Warp::ROWS >= job.task.row_count;
        if (is_last)
            turn.begin_epilogue();
        if (has_scales())
            warp.apply_scales(job);

        IF_POSSIBLE (!Warp::HOLDS_VECTORS || has_epilogue<Kernel>(EPILOGUE_GENERIC),
                     !Warp::HOLDS_VECTORS || !is_fast<Kernel>(job.step)) {
            __syncthreads(); // the sums overwrite the inputs
            warp.stage_sums(!Warp::HOLDS_VECTORS && is_fast<Kernel>(job.step));
            __syncthreads();
        }
        IF_POSSIBLE (has_epilogue<Kernel>(EPILOGUE_FAST), is_fast<Kernel>(job.step))
            epilogue.finish(job, warp, turn.arrival);
        turn.is_all_finite = epilogue.is_all_finite;
        if (is_last)
            return true;
        epilogue.start_next_round();
    }
}
