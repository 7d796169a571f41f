// Samples a camera's frame: see ir/program/frames.h.
#pragma once

#include "ir/program/frames.h"
#include "tiles/parts/device/vector.cuh"

struct FrameSampler {
    union {
        FrameFit fit;
        uint4 chunks[sizeof(FrameFit) / 16];
    };

    DEVICE FrameSampler(const DeviceAccess &table) {
        UNROLLED (i, sizeof(FrameFit) / 16)
            chunks[i] = load_constant_16(table.address + 16 * i);
    }

    DEVICE Placement place_item(const DeviceAccess &boxes, int item) const {
        const Address row =
            address_of_item(boxes.address, item, boxes.strides[BATCH_RANK] + boxes.walk_stride);
        float corners[4];
        UNROLLED (i, 4)
            corners[i] = __uint_as_float(load_4(row + 4 * i));
        return place_box(&fit, box_in_frame(&fit, corners));
    }

    // The vector of one pixel, or of two side by side. All their bytes are in flight at once.
    template <int PIXELS>
    DEVICE Vector sample(Address frame, const Placement &place, int y, int vector) const {
        y -= place.to.top;
        const int left = vector * PIXELS - place.to.left;
        const bool has_row = is_below(y, place.to.height);
        const Neighbours ys = neighbours_of(y, place.step_y, place.from.top, place.from.height);
        Neighbours xs[PIXELS];
        int pixels[PIXELS][4][3] = {};
        UNROLLED (p, PIXELS)
            xs[p] = neighbours_of(left + p, place.step_x, place.from.left, place.from.width);
        if (has_row) {
            UNROLLED (p, PIXELS)
                UNROLLED (i, 4)
                    UNROLLED (c, 3)
                        pixels[p][i][c] = load_1(
                            frame + unsigned(fit.firsts[c] + component_offset(&fit, c, ys.at[i / 2],
                                                                              xs[p].at[i % 2])));
            if (fit.is_yuv)
                UNROLLED (i, 4 * PIXELS)
                    yuv_to_colours(&fit, pixels[i / 4][i % 4]);
        }
        Vector value = splat(0.0f);
        UNROLLED (p, PIXELS)
            blend_pixels(&fit, pixels[p], has_row & is_below(left + p, place.to.width), ys.weight,
                         xs[p].weight, value.lanes + LANES / 2 * p);
        return value;
    }
};
