// The mean of the bins' positions under a softmax. A thread takes a whole result, so neighbouring
// threads read neighbouring anchors, and all of a result's logits are in flight at once.
#pragma once

#include "tiles/parts/device/staging.cuh"
#include "tiles/parts/vectors/combine.cuh"

// The input is the logits, whose bins lie along its walk. Its strides count the softmax's rows, and
// the reduction's axes say where each row lies. The weights are the positions.
template <class Kernel, int BINS, int LOGIT_BYTES, class Turn>
DEVICE bool run_soft_argmax(const Job &job, Turn &turn) {
    constexpr int STORAGE = LOGIT_BYTES == 2 ? STORAGE_F16 : STORAGE_F32;
    const DeviceStep &step = job.step;
    float positions[BINS];
    with_storage(step.weights, [&](int storage) {
        UNROLLED (bin, BINS)
            positions[bin] =
                load_as(step.weights, storage,
                        step.weights.address + bin * step.weights.strides[COLUMN_AXIS]);
    });
    if (!turn.wait_for_inputs())
        return false;

#pragma unroll 1
    for (int index = threadIdx.x; index < vectors_in_tile(job) * LANES; index += Kernel::THREADS) {
        const Cell cell(step, index / LANES);
        const int column =
            min(job.task.first_column + cell.column + index % LANES, step.extent[COLUMN_AXIS] - 1);
        const Point point = locate(step, job.task.first_row + cell.row, column);
        const Address first =
            address_at(step.input.address, reduce_offset(step, offset_of(step.input, point)));
        float logits[BINS], largest = -INFINITE, sum = 0.0f, moment = 0.0f;
        UNROLLED (bin, BINS)
            logits[bin] =
                load_as(step.input, STORAGE, address_of_item(first, bin, step.input.walk_stride));
        UNROLLED (bin, BINS)
            largest = max_or_nan(largest, logits[bin]);
        UNROLLED (bin, BINS) {
            const float share = __expf(logits[bin] - largest);
            sum += share;
            moment = fmaf(share, positions[bin], moment);
        }
        workspace[index] = divide(moment, sum) * step.scale;
    }
    turn.begin_epilogue();
    __syncthreads();
    return true;
}
