// Where the two operands of an implicit GEMM lie, and how a block copies lines of them.
//
// A row of the left matrix is an output pixel's window, gathered 16 bytes at a time, so no im2col
// buffer exists. The depth runs over taps and then channels with no padding between taps, which
// keeps narrow inputs (a stem's 8 channels) on the same path.
//
// What they need of the step stays in registers: the compiler would otherwise read it from shared
// memory again after every barrier of a main loop.
#pragma once

#include "tiles/parts/products/warp_tile.cuh"

// A thread's windows, which are APART rows from each other. Offsets count chunks.
template <int COUNT, int APART> struct Windows {
    unsigned corners[COUNT]; // each one's offset, and the coordinates of its first tap
    int tops[COUNT], lefts[COUNT];
    Address image;
    int end_depth, channels, row_stride, pixel_stride;
    StepWindow window_y, window_x;
    Divisor by_channels, by_taps_x;

    DEVICE Windows(const Job &job, int end_depth)
        : image(batch_address(job.step.input, job.task)), end_depth(end_depth),
          channels(job.step.channels), row_stride(in_chunks(job.step.input.strides[HEIGHT_AXIS])),
          pixel_stride(in_chunks(job.step.input.strides[WIDTH_AXIS])), window_y(job.step.window[0]),
          window_x(job.step.window[1]), by_channels(job.step.by_channels),
          by_taps_x(job.step.by_taps_x) {}

    static DEVICE int in_chunks(int bytes) {
        return bytes >> 4;
    }

    // `first_row` counts from the task's.
    DEVICE void aim(const Job &job, int first_row) {
        if (job.step.pixels.is_pointwise) {
            UNROLLED (i, COUNT) {
                const int row = first_row + i * APART;
                corners[i] =
                    unsigned(job.task.row_in_batch + row) * in_chunks(job.step.input.row_pitch);
                tops[i] = row < job.task.row_count ? 0 : window_y.input_extent;
                lefts[i] = 0;
            }
            return;
        }
        UNROLLED (i, COUNT) {
            const int row = first_row + i * APART;
            const Corner corner(job.step, job.task.row_in_batch + row);
            corners[i] = unsigned(corner.image) * in_chunks(job.step.input.strides[BATCH_RANK]) +
                         unsigned(corner.top) * row_stride + unsigned(corner.left) * pixel_stride;
            tops[i] = row < job.task.row_count ? corner.top : window_y.input_extent;
            lefts[i] = corner.left;
        }
    }

    // Calls visit(window, address, is_inside) for the chunk that each has at `depth`.
    template <class Visit> DEVICE void at_depth(int depth, Visit visit) const {
        int tap = depth;
        const unsigned channel = peel(tap, channels, by_channels);
        const int x = peel(tap, window_x.taps, by_taps_x) * window_x.dilation,
                  y = tap * window_y.dilation;
        const unsigned offset =
            unsigned(y) * row_stride + unsigned(x) * pixel_stride + channel / LANES;
        const int height = depth < end_depth ? window_y.input_extent : 0;
        UNROLLED (i, COUNT)
            visit(i, address_of_item(image, int(corners[i] + offset), CHUNK_BYTES),
                  is_below(tops[i] + y, height) & is_below(lefts[i] + x, window_x.input_extent));
    }
};

// Each thread copies the same chunk of every PASS-th line.
template <int THREADS, int LINES> struct LineCopier {
    static constexpr int PASS = THREADS / CHUNKS_PER_LINE, COPIES = (LINES + PASS - 1) / PASS;

    static DEVICE int line() {
        return threadIdx.x / CHUNKS_PER_LINE;
    }
    static DEVICE int chunk() {
        return threadIdx.x % CHUNKS_PER_LINE;
    }
    // `place` is where this thread's first copy goes.
    static DEVICE void copy_line(unsigned place, int copy, Address from, bool is_inside,
                                 bool is_wanted) {
        copy_async(place + copy * PASS * LINE_BYTES, from, is_inside,
                   is_wanted && (LINES >= PASS || line() < LINES));
    }
    // The same, with words of `padding` for what is not inside.
    static DEVICE void copy_line(unsigned place, int copy, Address from, bool is_inside,
                                 bool is_wanted, unsigned padding) {
        copy_line(place, copy, from, true, is_wanted & is_inside);
        fill_shared_16_if(is_wanted & !is_inside && (LINES >= PASS || line() < LINES),
                          place + copy * PASS * LINE_BYTES, padding);
    }
};

template <class Warp> struct WeightLoader : LineCopier<Warp::THREADS, Warp::COLUMNS> {
    using Lines = LineCopier<Warp::THREADS, Warp::COLUMNS>;
    Address first;
    int end_depth, columns_left, tile_stride, column_stride;

    DEVICE WeightLoader(const Job &job, int end_depth)
        : end_depth(end_depth), tile_stride(job.step.weights.strides[WIDTH_AXIS]),
          column_stride(job.step.weights.strides[COLUMN_AXIS]) {
        const int column = job.task.first_column + Warp::column_of(Lines::line());
        first = address_at(batch_address(job.step.weights, job.task),
                           column * column_stride + Lines::chunk() * CHUNK_BYTES);
        columns_left = columns_from(job.step, column);
    }

    static DEVICE constexpr int column_of(int copy) {
        return Warp::column_of(copy * Lines::PASS);
    }

    DEVICE Address source(int copy, int first_depth) const {
        return address_of_item(
            address_of_item(first, unsigned(first_depth) / DEPTH_TILE, tile_stride),
            column_of(copy), column_stride);
    }

    DEVICE void load(unsigned place, int first_depth) const {
        const int columns = first_depth + Lines::chunk() * LANES < end_depth ? columns_left : 0;
        UNROLLED (i, Lines::COPIES)
            Lines::copy_line(place, i, source(i, first_depth), column_of(i) < columns,
                             first_depth < end_depth);
    }

    // The threads that share a line's chunks take a depth tile each.
    DEVICE void prefetch(int first_depth) const {
#pragma unroll 1
        for (int depth = first_depth + Lines::chunk() * DEPTH_TILE; depth < end_depth;
             depth += CHUNKS_PER_LINE * DEPTH_TILE) {
            UNROLLED (i, Lines::COPIES) {
                if (Lines::line() + i * Lines::PASS < Warp::COLUMNS && column_of(i) < columns_left)
                    prefetch_to_l2(source(i, depth) - Lines::chunk() * CHUNK_BYTES);
            }
        }
    }
};
