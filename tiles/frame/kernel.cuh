// A camera's frame, or the boxes in it, as a model's pictures: colours, size and scaling at once.
#pragma once

#include "tiles/parts/device/staging.cuh"
#include "tiles/parts/vectors/fast_rows.cuh"
#include "tiles/parts/vectors/frames.cuh"

DEVICE Vector frame_at(const Job &job, Cell, const Point &point) {
    const DeviceStep &step = job.step;
    const FrameSampler sampler(step.fit);
    const Placement place = step.boxes.region ? sampler.place_item(step.boxes, point.at[BATCH_RANK])
                                              : sampler.fit.placement;
    return sampler.sample<1>(address_of(step.input, point), place, point.at[HEIGHT_AXIS],
                             point.at[WIDTH_AXIS]);
}

// Each row is one vector, of fp16 or of quantised bytes.
template <class Kernel, int PIXELS, int HAS_BOXES = 0, class Turn>
DEVICE bool frame_fast(const Job &job, Turn &turn) {
    const DeviceStep &step = job.step;
    const FastRows rows(job);
    const FrameSampler sampler(step.fit);
    Placement place = sampler.fit.placement;
    int placed_item = -1;
    if (!turn.wait_for_inputs())
        return false;

    turn.begin_epilogue();
#pragma unroll 1
    for (int row = threadIdx.x; row < job.task.row_count; row += Kernel::THREADS) {
        int item = job.task.first_row + row;
        const int x = peel(item, step.extent[WIDTH_AXIS], step.by_extent[WIDTH_AXIS]),
                  y = peel(item, step.extent[HEIGHT_AXIS], step.by_extent[HEIGHT_AXIS]);
        if (HAS_BOXES && item != placed_item)
            place = sampler.place_item(step.boxes, placed_item = item);
        Vector value = sampler.sample<PIXELS>(
            address_of_item(step.input.address, item, step.input.strides[BATCH_RANK]), place, y, x);
        Kernel::template apply_fast_formula<1>(rows.formula, step.constants, &value, &value);
        rows.store<Kernel>(job, {row, 0, rows.columns}, value);
    }
    return true;
}
