// Indices that are computed at run time. One is never trusted: if it is out of range it reads zero,
// writes nothing, and fails the run.
#pragma once

#include "tiles/parts/device/faults.cuh"

DEVICE int wrapped_index(float lane, int extent) {
    const int index = __float_as_int(lane);
    return index < 0 ? index + extent : index;
}

DEVICE bool check_index(const Job &job, int index, int extent) {
    if (!is_below(index, extent))
        report_fault(job, FAULT_INDEX);
    return is_below(index, extent);
}
