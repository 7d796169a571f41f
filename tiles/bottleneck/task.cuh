// Where a task lies, and what it copies to shared memory.
#pragma once

#include "tiles/bottleneck/sizes.h"
#include "tiles/parts/groups/layers.cuh"

// All that decides the trip counts and the layout. A specialized kernel has these as constants.
struct BottleneckSizes : Bottleneck {
    int taps, stride, dilation, input_chunks, columns;
    Divisor by_vectors;
    bool are_constant = false;

    DEVICE BottleneckSizes(const DeviceStep &step)
        : Bottleneck(*(const Bottleneck *)step.parameters), taps(step.window[1].taps),
          stride(step.window[1].stride), dilation(step.window[1].dilation),
          input_chunks(step.patch_chunks), columns(step.tile_vectors * LANES),
          by_vectors(step.by_tile_vectors) {
        parts &= SCALES_EXPANSION - 1;
    }

    template <class... Ints>
    DEVICE BottleneckSizes(const DeviceStep &step, Ints... known) : BottleneckSizes(step) {
        const int values[] = {known...}, *next = values;
        parts = *next++, height = *next++, width = *next++, slice = *next++;
        loaded_width = *next++, loaded_pixels = *next++;
        taps = *next++, stride = *next++, dilation = *next++;
        input_chunks = *next++, columns = *next++, planes = *next++;
        size_patch(this, taps, stride, dilation);
        are_constant = true;
    }

    // As peel(), by one of these sizes.
    DEVICE int peel(int &n, int size, Divisor by_size) const {
        return Extent{size, by_size, are_constant}.peel(n);
    }
};

// PARTS are those of a specialized kernel, and otherwise 0.
template <class Kernel, int PARTS = 0, int... OTHER_SIZES> struct BottleneckTask {
    static constexpr bool IS_SPECIALIZED = PARTS != 0;
    template <int PART> static constexpr bool KNOWS = (PARTS & PART) != 0;
    const Job &job;
    const DeviceStep &step;
    const BottleneckSizes b;
    const BottleneckLayout at;
    int image, top, left, height; // of its outputs
    int column, channel;          // its first output column, and its first depthwise channel

    DEVICE BottleneckTask(const Job &job, const BottleneckSizes &sizes)
        : job(job), step(job.step), b(sizes),
          at(lay_out_bottleneck(&b, b.input_chunks, b.taps * b.taps, b.columns)) {
        const int split = Kernel::HAS_SPLITS ? job.task.split : 0;
        column = job.task.first_column;
        image = job.task.first_row;
        if (has(AVERAGES)) { // whose splits share an image
            top = split;
            left = peel(top, b.tiles_across, b.by_tiles_across) * b.width;
            top *= b.height;
        } else {
            int tile = unsigned(column) / LANES;
            b.peel(tile, b.columns / LANES, b.by_vectors);
            left = peel(tile, b.tiles_across, b.by_tiles_across) * b.width;
            column = tile * b.columns;
            image = quotient(image, step.by_extent[WIDTH_AXIS]);
            top = peel(image, step.extent[HEIGHT_AXIS], step.by_extent[HEIGHT_AXIS]);
        }
        height = min(b.height, step.extent[HEIGHT_AXIS] - top);
        channel = has(PROJECTS) ? split * b.slice : column;
    }

    DEVICE bool has(int part) const {
        return b.parts & part;
    }
    DEVICE int output_pixel(int y, int x) const {
        return (image * step.extent[HEIGHT_AXIS] + top + y) * step.extent[WIDTH_AXIS] + left + x;
    }

    DEVICE void copy_all_weights() const {
        if (has(EXPANDS))
            copy_layer<Kernel, IS_SPECIALIZED, KNOWS<SCALES_EXPANSION>>(
                at.expansion, step.operands[EXPANSION_WEIGHTS], step.operands[EXPANSION_BIAS],
                {channel, b.slice, b.channels, 0, b.input_chunks, step.channels});
        const DeviceAccess &filter = step.operands[FILTER_WEIGHTS];
        copy_rows<Kernel, IS_SPECIALIZED>(
            at.filter_weights, 2 * b.slice, b.taps * b.taps, b.slice / LANES,
            unsigned(b.channels - channel) / LANES, LINE_BYTES, [&](int tap) {
                return SourceRow{
                    address_of_item(filter.address + 2 * channel, tap, filter.strides[WIDTH_AXIS]),
                    true};
            });
        copy_bias<Kernel>(at.filter_bias, step.operands[FILTER_BIAS], channel, b.slice, b.channels);
        if constexpr (KNOWS<SCALES_FILTER>)
            copy_scales<Kernel>(at.filter_bias, step.operands[FILTER_BIAS], channel, b.slice,
                                b.channels);
        constexpr int PACKING = KNOWS<PROJECTS_BYTES> ? 2 : 1;
        if (has(PROJECTS))
            copy_layer<Kernel, IS_SPECIALIZED, KNOWS<SCALES_PROJECTION>>(
                at.projection, step.weights, step.bias,
                {column, b.columns, step.extent[COLUMN_AXIS], channel / PACKING,
                 projected_chunks(&b), b.channels / PACKING});
    }

    // Notes each loaded pixel's number in the input and its offset in the patch, or -1 for both.
    // Only pixels under a window have a place, since the task has waited for no others.
    DEVICE void place_pixels() const {
        const StepWindow &window_y = step.window[0], &window_x = step.window[1];
        const auto reach = [&](int outputs) {
            return window_reach(b.taps, b.stride, b.dilation, outputs);
        };
        const int patch_top = top * b.stride - window_y.pad_before,
                  patch_left = left * b.stride - window_x.pad_before;
        const int width = min(b.width, step.extent[WIDTH_AXIS] - left);
        const int bottom = max(min(patch_top + reach(height), window_y.input_extent), 0),
                  right = max(min(patch_left + reach(width), window_x.input_extent), 0);
        const int first_y = has(EXPANDS) ? max(patch_top, 0) : patch_top,
                  first_x = has(EXPANDS) ? max(patch_left, 0) : patch_left;
#pragma unroll 1
        for (int i = Kernel::THREADS - 1 - threadIdx.x; i < (at.patch - at.pixels) / 8;
             i += Kernel::THREADS) {
            int y = i;
            const int x = first_x + b.peel(y, b.loaded_width, b.by_loaded_width);
            y += first_y;
            const bool is_inside = is_below(y, bottom) & is_below(x, right);
            const int source = (image * window_y.input_extent + y) * window_x.input_extent + x,
                      target = ((y - patch_top) * b.patch_width + x - patch_left) * at.slice_pitch;
            store_shared_8(in_workspace(at.pixels + 8 * i), is_inside ? source : -1,
                           is_inside ? target : -1);
        }
    }
    DEVICE int pixel_source(int pixel) const {
        return load_shared_4(in_workspace(at.pixels + 8 * pixel));
    }
    DEVICE int pixel_target(int pixel) const {
        return load_shared_4(in_workspace(at.pixels + 8 * pixel + 4));
    }

    DEVICE void clear_patch() const {
#pragma unroll 1
        for (unsigned to = in_workspace(at.patch + threadIdx.x * CHUNK_BYTES);
             to < in_workspace(at.patch + b.patch_height * b.patch_width * at.slice_pitch);
             to += Kernel::THREADS * CHUNK_BYTES)
            store_shared_16(to, {0, 0, 0, 0});
    }

    // Without an expansion, the input goes straight to the patch.
    DEVICE void copy_input() const {
        const int first = has(EXPANDS) ? 0 : channel, pitch = step.input.row_pitch;
        const Address input = step.input.address + first * 2;
        copy_rows<Kernel, IS_SPECIALIZED>(
            has(EXPANDS) ? at.scratch : at.patch, at.input_pitch, b.loaded_pixels, b.input_chunks,
            unsigned(step.channels - first) / LANES, LINE_BYTES, [&](int pixel) {
                const int source = pixel_source(pixel);
                return SourceRow{address_of_item(input, source, pitch), source >= 0};
            });
    }
};
