// The maximum or the mean of a window.
#pragma once

#include "tiles/parts/vectors/fast_rows.cuh"
#include "tiles/parts/vectors/window.cuh"

DEVICE int taps_in_mean(const StepWindow &window, int output) {
    int count = 0;
#pragma unroll 1
    for (int tap = 0; tap < window.taps; tap++) {
        int coordinate = output * window.stride - window.pad_before + tap * window.dilation;
        count += coordinate >= window.mean_first && coordinate < window.mean_end;
    }
    return count;
}

DEVICE Vector pool_at(const Job &job, Cell, const Point &point) {
    const DeviceStep &step = job.step;
    const bool is_max = step.combiner == COMBINE_MAX;
    Vector result = splat(is_max ? -INFINITE : 0.0f);
    for_each_tap<false>(step, point, [&](const Vector &pixel, const Vector &) {
        FOR_LANES (lane)
            result[lane] =
                is_max ? max_or_nan(result[lane], pixel[lane]) : result[lane] + pixel[lane];
    });
    if (!is_max) {
        int count = taps_in_mean(step.window[0], point.at[HEIGHT_AXIS]) *
                    taps_in_mean(step.window[1], point.at[WIDTH_AXIS]);
        float share = divide_roughly(1.0f, float(max(count, 1)));
        FOR_LANES (lane)
            result[lane] *= share;
    }
    return result;
}

// Each byte becomes the half that is BYTE_BASE more.
constexpr float BYTE_BASE = 1024;
DEVICE uint4 load_bytes_as_halves(bool is_wanted, Address from) {
    const uint2 v = load_8_if(is_wanted, from);
    return {__byte_perm(v.x, 0x64, 0x4140), __byte_perm(v.x, 0x64, 0x4342),
            __byte_perm(v.y, 0x64, 0x4140), __byte_perm(v.y, 0x64, 0x4342)};
}

// A maximum is exact in fp16, so it takes two channels an instruction.
template <class Kernel, int ELEMENT_BYTES, class Turn>
DEVICE bool max_pool_fast(const Job &job, Turn &turn) {
    constexpr int PATCH = 3;
    constexpr unsigned LOWEST_HALVES = 0xfc00fc00;
    const DeviceStep &step = job.step;
    const FastRows rows(job);
    const StepWindow window_y = step.window[0], window_x = step.window[1];
    const int row_stride = step.input.strides[HEIGHT_AXIS],
              pixel_stride = step.input.strides[WIDTH_AXIS];
    const Address input = step.input.address + job.task.first_column * ELEMENT_BYTES;
    if (!turn.wait_for_inputs())
        return false;

    turn.begin_epilogue();
#pragma unroll 1
    for (int index = threadIdx.x; (index & ~31) < rows.vectors; index += Kernel::THREADS) {
        const FastRows::Place at = rows.place(index);
        const Corner corner(step, job.task.first_row + at.row);
        const Address image = address_of_item(input + at.column * ELEMENT_BYTES, corner.image,
                                              step.input.strides[BATCH_RANK]);
        uint4 most = {LOWEST_HALVES, LOWEST_HALVES, LOWEST_HALVES, LOWEST_HALVES};
#pragma unroll 1
        for (int first_y = 0; first_y < window_y.taps; first_y += PATCH) {
#pragma unroll 1
            for (int first_x = 0; first_x < window_x.taps; first_x += PATCH) {
                uint4 pixels[PATCH * PATCH];
                UNROLLED (i, PATCH * PATCH) {
                    const int tap_y = first_y + i / PATCH,
                              y = corner.top + tap_y * window_y.dilation;
                    const int tap_x = first_x + i % PATCH,
                              x = corner.left + tap_x * window_x.dilation;
                    const bool has_row = (at.count > 0) & (tap_y < window_y.taps) &
                                         is_below(y, window_y.input_extent);
                    const bool has_column =
                        (tap_x < window_x.taps) & is_below(x, window_x.input_extent);
                    const Address from =
                        address_of_item(address_of_item(image, y, row_stride), x, pixel_stride);
                    pixels[i] = ELEMENT_BYTES == 1
                                    ? load_bytes_as_halves(has_row & has_column, from)
                                    : load_16_if(has_row & has_column, from, LOWEST_HALVES);
                }
                UNROLLED (i, PATCH * PATCH)
                    most = {max_of_halves(most.x, pixels[i].x), max_of_halves(most.y, pixels[i].y),
                            max_of_halves(most.z, pixels[i].z), max_of_halves(most.w, pixels[i].w)};
            }
        }
        Vector value = from_halves(most);
        if (ELEMENT_BYTES == 1)
            value += splat(-BYTE_BASE - zero_point_of(step.input));
        Kernel::template apply_fast_formula<1>(rows.formula, step.constants, &value, &value);
        rows.store<Kernel>(job, at, value);
    }
    return true;
}
