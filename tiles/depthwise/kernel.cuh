// Depthwise convolution with any window and any layout, a vector of channels to a thread.
#pragma once

#include "tiles/parts/vectors/window.cuh"

DEVICE Vector depthwise_at(const Job &job, Cell, const Point &point) {
    const DeviceStep &step = job.step;
    const Address biases = step.bias.address + point.at[COLUMN_AXIS] * 4;
    const Vector bias = step.bias.flags ? load_floats(biases) : splat(0.0f);
    const Vector scale =
        step.traits & TRAIT_HAS_SCALES ? load_floats(biases + step.bias.walk_stride) : splat(1.0f);
    Vector sum = splat(0.0f);
    for_each_tap<true>(step, point, [&](const Vector &pixel, const Vector &weight) {
        FOR_LANES (lane)
            sum[lane] = fmaf(pixel[lane], weight[lane], sum[lane]);
    });
    FOR_LANES (lane)
        sum[lane] = fmaf(sum[lane], scale[lane], bias[lane]);
    return sum;
}
