// A task in two halves. `Kernel` is the struct that codegen writes. It has the block's size, and
// switches over the variants and formulas that this kernel runs: see tiles/parts/variant.h.
// `Turn` is how the task waits for the others: see CounterTurn and KernelTurn in codegen/device.
#pragma once

#include "tiles/parts/device/epilogue.cuh"
#include "tiles/parts/device/splits.cuh"

// The first half of every variant that has no `run` of its own. False if the wait gave up.
template <class Kernel, class Turn> DEVICE bool wait_and_stage(const Job &job, Turn &turn) {
    if (!turn.wait_for_inputs())
        return false;
    Kernel::template stage<Kernel>(job);
    turn.begin_epilogue();
    return true;
}

template <class Kernel, class Turn> DEVICE void finish_task(const Job &job, const Turn &turn) {
    const DeviceStep &step = job.step;
    if (!has_epilogue<Kernel>(EPILOGUE_GENERIC) || (Kernel::EPILOGUES != 1u << EPILOGUE_GENERIC &&
                                                    !RARELY(step.epilogue == EPILOGUE_GENERIC))) {
        IF_POSSIBLE (Kernel::TRAITS & TRAIT_HAS_GAPS && has_epilogue<Kernel>(EPILOGUE_FAST),
                     step.traits & TRAIT_HAS_GAPS && RARELY(!__syncthreads_and(turn.is_all_finite)))
            mend_tile<Kernel>(job);
        return;
    }
    if constexpr (has_epilogue<Kernel>(EPILOGUE_GENERIC)) {
        const bool is_split = Kernel::HAS_SPLITS && step.splits > 1;
        IF_POSSIBLE (Kernel::HAS_SPLITS, is_split && !merge_splits<Kernel>(job, turn.arrival))
            return;
        finish_tile<Kernel>(job, is_split ? 1 : step.staged_planes);
    }
}
