// A patch: all the input pixels that a tile's windows cover, copied to shared memory once. Every
// tap then reads the same copy at its own offset, so a 3 x 3 window costs L2 one read and not nine.
//
// Pixels are numbered through the whole input, and a patch is a range of those numbers. A spare
// chunk follows the pixels of each stride, which puts eight windows in a row on different banks.
// Unused numbers after each row and image keep that so where the eight run on to the next.
// A lane whose tap falls in the padding reads the zeros before the patch, on the same banks.
#pragma once

#include "tiles/parts/products/warp_tile.cuh"

// Sets a bit for each row of a window's taps that lies in the padding, and from 16 on for each
// column. The windows start at `ys` and `xs`.
template <int COUNT>
DEVICE void mark_padding(StepWindow window_y, StepWindow window_x, const int *ys, const int *xs,
                         unsigned (&outside)[COUNT]) {
#pragma unroll 1
    for (int tap = 0; tap < max(window_y.taps, window_x.taps); tap++) {
        UNROLLED (m, COUNT) {
            if (!is_below(ys[m] + tap * window_y.dilation, window_y.input_extent))
                outside[m] |= 1 << tap;
            if (!is_below(xs[m] + tap * window_x.dilation, window_x.input_extent))
                outside[m] |= 1 << 16 << tap;
        }
    }
}

template <class Warp> struct Patch {
    // A tap, as an offset from a window's corner and as a bit for its row and one for its column.
    struct Tap {
        unsigned offset, bits;
    };
    static constexpr unsigned EVERY_TAP = ~0u;

    unsigned zeros;
    unsigned corners[Warp::FRAGMENTS_M],
        outside[Warp::FRAGMENTS_M]; // of the windows that this lane reads
    Address source;
    int first_pixel, pixel_count, chunks_per_pixel, channels_left, pixel_stride;
    int stride_shift, pitch;
    bool is_padded;
    int taps_x, step_y, step_x;
    Divisor by_chunks_per_pixel, by_taps_x;

    static DEVICE int pixel_number(const DeviceStep &step, int image, int y, int x) {
        return image * step.pixels.patch_image + y * step.pixels.patch_row + x;
    }

    // The first pixel of a window that is not padding, and the one after its last.
    static DEVICE int start_of(const DeviceStep &step, Corner corner) {
        return pixel_number(step, corner.image, max(corner.top, 0), max(corner.left, 0));
    }
    static DEVICE int end_of(const DeviceStep &step, Corner corner) {
        const StepWindow &window_y = step.window[0], &window_x = step.window[1];
        return pixel_number(
            step, corner.image,
            min(corner.top + (window_y.taps - 1) * window_y.dilation, window_y.input_extent - 1),
            min(corner.left + (window_x.taps - 1) * window_x.dilation + 1, window_x.input_extent));
    }

    // `lane_offset` is where this lane's ldmatrix rows start within a pixel.
    DEVICE Patch(const Job &job, unsigned at, int first_channel, unsigned lane_offset)
        : zeros(at), chunks_per_pixel(job.step.patch_chunks),
          channels_left(job.step.channels - first_channel), pixel_stride(job.step.input.row_pitch),
          is_padded(job.step.pixels.patch_image !=
                    job.step.window[0].input_extent * job.step.window[1].input_extent),
          taps_x(job.step.window[1].taps), by_chunks_per_pixel(job.step.by_patch_chunks),
          by_taps_x(job.step.by_taps_x) {
        const DeviceStep &step = job.step;
        const StepWindow window_y = step.window[0], window_x = step.window[1];
        // Each pixel counts its share of the spare chunk, and addresses are then rounded down.
        stride_shift = window_x.stride % 2 ? 0 : 1;
        pitch = chunks_per_pixel * CHUNK_BYTES + (CHUNK_BYTES >> stride_shift);
        step_x = window_x.dilation * pitch;
        step_y = window_y.dilation * step.pixels.patch_row * pitch;

        first_pixel = job.task.row_in_batch, pixel_count = job.task.row_count;
        if (!step.pixels.is_pointwise)
            find_range(job);
        source = address_of_item(batch_address(step.input, job.task) + first_channel * 2,
                                 first_pixel, pixel_stride);
        aim(job, 0, lane_offset);
        const unsigned zero = Warp::TAKES_BYTES ? zero_bytes(step.input) : 0;
        if (threadIdx.x < PATCH_ZERO_BYTES / CHUNK_BYTES)
            store_shared_16(zeros + threadIdx.x * CHUNK_BYTES, {zero, zero, zero, zero});
    }

    // No pixel before or after those that are used: it may not be ready. Where padding cuts the
    // windows short, the next row's first may start earlier, and the row before's last end
    // later.
    DEVICE void find_range(const Job &job) {
        const DeviceStep &step = job.step;
        const StepWindow window_y = step.window[0];
        const int first_row = job.task.row_in_batch, last_row = first_row + job.task.row_count - 1;
        const Corner first(step, first_row), last(step, last_row);
        first_pixel = start_of(step, first);
        int end_pixel = end_of(step, last);
        if (first.top < 0) {
            const Corner next(step, min(first_row - first.x + step.extent[WIDTH_AXIS], last_row));
            first_pixel = min(first_pixel, start_of(step, next));
        }
        if (last.top + (window_y.taps - 1) * window_y.dilation >= window_y.input_extent)
            end_pixel =
                max(end_pixel, end_of(step, Corner(step, max(last_row - last.x - 1, first_row))));
        pixel_count = end_pixel - first_pixel;
    }

    // At the round that starts `first_row` into the task.
    DEVICE void aim(const Job &job, int first_row, unsigned lane_offset) {
        const DeviceStep &step = job.step;
        const StepWindow window_y = step.window[0], window_x = step.window[1];
        const int row = first_row + Warp::first_row() + Warp::lane() % 16;
        const unsigned start = zeros + PATCH_ZERO_BYTES + lane_offset;
        UNROLLED (m, Warp::FRAGMENTS_M) {
            corners[m] = start + (row + m * 16) * pitch;
            outside[m] = row + m * 16 < job.task.row_count ? 1u << 31 : EVERY_TAP;
        }
        if (step.pixels.is_pointwise)
            return;
        int ys[Warp::FRAGMENTS_M], xs[Warp::FRAGMENTS_M];
        UNROLLED (m, Warp::FRAGMENTS_M) {
            const Corner corner(step, job.task.row_in_batch + row + m * 16);
            corners[m] =
                start +
                (pixel_number(step, corner.image, corner.top, corner.left) - first_pixel) * pitch;
            ys[m] = corner.top;
            xs[m] = corner.left;
        }
        if (window_y.taps * window_x.taps > 1)
            mark_padding(window_y, window_x, ys, xs, outside);
    }

    // `pixel` counts from the patch's first.
    template <bool IS_PADDED> DEVICE void copy(const DeviceStep &step, int pixel, int chunk) const {
        const unsigned to =
            zeros + PATCH_ZERO_BYTES + chunk * CHUNK_BYTES + (pixel * pitch & -CHUNK_BYTES);
        bool exists = pixel < pixel_count;
        if (IS_PADDED) {
            const int height = step.window[0].input_extent, width = step.window[1].input_extent;
            int image = first_pixel + pixel,
                y = peel(image, step.pixels.patch_image, step.pixels.by_patch_image);
            const int x = peel(y, step.pixels.patch_row, step.pixels.by_patch_row);
            exists &= (y < height) & (x < width);
            pixel = (image * height + y) * width + x - first_pixel;
        }
        copy_async(
            to, address_of_item(address_of_item(source, chunk, CHUNK_BYTES), pixel, pixel_stride),
            chunk * LANES < channels_left, exists);
    }

    // `place` gives this thread's pixel and chunk, once the block has copied so many chunks.
    template <class Place> DEVICE void load(const DeviceStep &step, int end, Place place) const {
        constexpr int IN_FLIGHT = 4;
        if (is_padded) {
#pragma unroll 1
            for (int first = 0; first < end; first += 2 * Warp::THREADS) {
                UNROLLED (i, 2) {
                    const int2 at = place(first + i * Warp::THREADS);
                    copy<true>(step, at.x, at.y);
                }
            }
        } else {
#pragma unroll 1
            for (int first = 0; first < end; first += IN_FLIGHT * Warp::THREADS) {
                UNROLLED (i, IN_FLIGHT) {
                    const int2 at = place(first + i * Warp::THREADS);
                    copy<false>(step, at.x, at.y);
                }
            }
        }
        commit_copies();
    }

    DEVICE void load_any(const DeviceStep &step) const {
        load(step, pixel_count * chunks_per_pixel - threadIdx.x, [&](int first) {
            int pixel = first + threadIdx.x;
            const int chunk = peel(pixel, chunks_per_pixel, by_chunks_per_pixel);
            return int2{pixel, chunk};
        });
    }

    // Eight lanes that copy several narrow pixels take them CHUNKS strides apart, where their banks
    // do not overlap.
    template <int CHUNKS> DEVICE void load_fixed(const DeviceStep &step) const {
        constexpr int SHARING = CHUNKS < CHUNKS_PER_LINE ? CHUNKS_PER_LINE / CHUNKS : 1;
        const unsigned slot = threadIdx.x / CHUNKS, apart = CHUNKS << stride_shift;
        const int pixel = SHARING == 1 ? slot
                                       : (slot & -(SHARING * apart)) + slot % SHARING * apart +
                                             (slot / SHARING & (apart - 1));
        load(step, (pixel_count - pixel) * CHUNKS, [&](unsigned first) {
            return int2{int(pixel + first / CHUNKS), int(threadIdx.x % CHUNKS)};
        });
    }

    DEVICE Tap tap(int number) const {
        const int x = peel(number, taps_x, by_taps_x);
        return {unsigned(number * step_y + x * step_x), (1u << number) + (1u << 16 << x)};
    }

    // Where this lane's row of a fragment starts. Up to LINE_BYTES from there may be read.
    DEVICE unsigned row(int m, Tap tap) const {
        const unsigned inside = (corners[m] + tap.offset) & ~(CHUNK_BYTES - 1u);
        return outside[m] & tap.bits ? zeros + inside % LINE_BYTES : inside;
    }
};
