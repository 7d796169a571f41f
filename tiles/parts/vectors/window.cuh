// Pooling and depthwise convolution compute each vector of channels from its own window.
#pragma once

#include "tiles/parts/device/staging.cuh"

// Calls visit(pixels, weights) for each tap inside the input. A tap's latency is all that these
// steps cost, so the loads of a 3 x 3 patch are issued together before any of them is used.
template <bool HAS_WEIGHTS, class Visit>
DEVICE void for_each_tap(const DeviceStep &step, Point point, Visit visit) {
    constexpr int PATCH = 3;
    const StepWindow &window_y = step.window[0], &window_x = step.window[1];
    const int top = point.at[HEIGHT_AXIS] * window_y.stride - window_y.pad_before;
    const int left = point.at[WIDTH_AXIS] * window_x.stride - window_x.pad_before;
    const Address weights = step.weights.address + point.at[COLUMN_AXIS] * 2;
    point.at[HEIGHT_AXIS] = point.at[WIDTH_AXIS] = 0;
    const unsigned image = offset_of(step.input, point);

#pragma unroll 1
    for (int first_y = 0; first_y < window_y.taps; first_y += PATCH) {
#pragma unroll 1
        for (int first_x = 0; first_x < window_x.taps; first_x += PATCH) {
            uint4 pixels[PATCH * PATCH];
            unsigned inside = 0;
#pragma unroll
            for (int i = 0; i < PATCH * PATCH; i++) {
                int tap_y = first_y + i / PATCH, y = top + tap_y * window_y.dilation;
                int tap_x = first_x + i % PATCH, x = left + tap_x * window_x.dilation;
                pixels[i] = {0, 0, 0, 0};
                if (tap_y < window_y.taps && is_below(y, window_y.input_extent) &&
                    tap_x < window_x.taps && is_below(x, window_x.input_extent)) {
                    inside |= 1 << i;
                    pixels[i] = load_16(
                        address_at(step.input.address, image + y * step.input.strides[HEIGHT_AXIS] +
                                                           x * step.input.strides[WIDTH_AXIS]));
                }
            }
#pragma unroll
            for (int y = 0; y < PATCH; y++) {
                uint4 factors[PATCH] = {};
#pragma unroll
                for (int x = 0; x < PATCH; x++) {
                    int tap = (first_y + y) * window_x.taps + first_x + x;
                    if (HAS_WEIGHTS && inside >> (y * PATCH + x) & 1)
                        factors[x] =
                            load_constant_16(weights + tap * step.weights.strides[WIDTH_AXIS]);
                }
#pragma unroll
                for (int x = 0; x < PATCH; x++) {
                    if (inside >> (y * PATCH + x) & 1)
                        visit(from_halves(pixels[y * PATCH + x]), from_halves(factors[x]));
                }
            }
        }
    }
}

// On fp32 elements or bytes: a depthwise convolution if the step has weights, and else a pooling.
DEVICE Vector window32_at(const Job &job, Cell, Point point) {
    const DeviceStep &step = job.step;
    const StepWindow &window_y = step.window[0], &window_x = step.window[1];
    const int top = point.at[HEIGHT_AXIS] * window_y.stride - window_y.pad_before;
    const int left = point.at[WIDTH_AXIS] * window_x.stride - window_x.pad_before;
    const int channel_bytes = point.at[COLUMN_AXIS] * 4;
    const bool has_weights = step.weights.flags, is_max = step.combiner == COMBINE_MAX;
    Vector result = splat(is_max ? -INFINITE : 0.0f);
    if (step.bias.flags)
        result = load_floats(step.bias.address + channel_bytes);
    int counted = 0;
#pragma unroll 1
    for (int tap = 0; tap < step.depth; tap++) {
        int tap_y = tap;
        const int x = left + peel(tap_y, window_x.taps, step.by_taps_x) * window_x.dilation;
        const int y = top + tap_y * window_y.dilation;
        counted += y >= window_y.mean_first && y < window_y.mean_end && x >= window_x.mean_first &&
                   x < window_x.mean_end;
        if (!is_below(y, window_y.input_extent) || !is_below(x, window_x.input_extent))
            continue;
        point.at[HEIGHT_AXIS] = y, point.at[WIDTH_AXIS] = x;
        const Address from = address_of(step.input, point);
        const Vector pixel = is_stored_as(step.input, STORAGE_QUANTIZED)
                                 ? from_bytes(load_8_if(true, from), zero_point_of(step.input))
                                 : load_floats(from);
        Vector weight = splat(1.0f);
        if (has_weights)
            weight = load_floats(step.weights.address + tap * step.weights.strides[WIDTH_AXIS] +
                                 channel_bytes);
        FOR_LANES (lane)
            result[lane] = is_max ? max_or_nan(result[lane], pixel[lane])
                                  : fmaf(pixel[lane], weight[lane], result[lane]);
    }
    if (!has_weights && !is_max)
        FOR_LANES (lane)
            result[lane] = divide_roughly(result[lane], float(max(counted, 1)));
    return result;
}
