// 3 x 3 and 5 x 5 depthwise layers. A thread keeps the weights of a few
// channels in registers, and takes runs of neighbouring outputs, whose windows share most of their
// pixels. No shared memory and no barrier: L1 catches what the runs have in common.
#pragma once

#include "tiles/parts/device/faults.cuh"
#include "tiles/runs/sizes.h"

template <int TAPS, int STRIDE> struct DepthwiseRun {
    static constexpr int CHANNELS = RUN_CHANNELS(TAPS), PAIRS = CHANNELS / 2;
    static constexpr int OUTPUTS = RUN_OUTPUTS(STRIDE), PIXELS = (OUTPUTS - 1) * STRIDE + TAPS;
    static constexpr int VECTORS = (OUTPUTS * CHANNELS + LANES - 1) / LANES;
    int first_row, first_output, end_output; // the run's ends may belong to other tasks
    int left, width;                         // from the first pixel that is needed, and how many
    int top;
    Address corner;

    // Runs are numbered through the whole step, and none passes the end of an image's row.
    static DEVICE int number_of(const DeviceStep &step, int row) {
        const int x = peel(row, step.extent[WIDTH_AXIS], step.by_extent[WIDTH_AXIS]);
        return row * step.pixels.runs_per_row + unsigned(x) / OUTPUTS;
    }

    DEVICE DepthwiseRun(const Job &job, Address input, int number, bool exists) {
        const DeviceStep &step = job.step;
        const StepWindow &window_y = step.window[0], &window_x = step.window[1];
        const int x = OUTPUTS * peel(number, step.pixels.runs_per_row, step.pixels.by_runs_per_row);
        first_row = number * step.extent[WIDTH_AXIS] + x;
        first_output = max(job.task.first_row - first_row, 0);
        end_output = exists ? min(job.task.first_row + job.task.row_count - first_row,
                                  step.extent[WIDTH_AXIS] - x)
                            : first_output;

        const int start = x * STRIDE - window_x.pad_before;
        const int first = max(start + first_output * STRIDE, 0);
        width =
            exists
                ? max(min(start + (end_output - 1) * STRIDE + TAPS, window_x.input_extent) - first,
                      0)
                : 0;
        left = start - first;
        top =
            peel(number, step.extent[HEIGHT_AXIS], step.by_extent[HEIGHT_AXIS]) * window_y.stride -
            window_y.pad_before;
        corner = address_of_item(address_of_item(input, number, step.input.strides[BATCH_RANK]),
                                 start, step.input.strides[WIDTH_AXIS]);
    }

    DEVICE void load(const DeviceStep &step, unsigned (&out_pixels)[TAPS][PIXELS][PAIRS]) const {
        UNROLLED (tap, TAPS) {
            const int y = top + tap * step.window[0].dilation;
            const int extent = is_below(y, step.window[0].input_extent) ? width : 0;
            const Address row = address_of_item(corner, y, step.input.strides[HEIGHT_AXIS]);
            UNROLLED (i, PIXELS)
                load_words_below(left + i, extent,
                                 address_of_item(row, i, step.input.strides[WIDTH_AXIS]),
                                 out_pixels[tap][i]);
        }
    }
};

template <int PAIRS> DEVICE void unpack_pairs(const unsigned (&pairs)[PAIRS], float *out_values) {
    UNROLLED (i, PAIRS) {
        const float2 both = unpack_halves(pairs[i]);
        out_values[2 * i] = both.x, out_values[2 * i + 1] = both.y;
    }
}

template <class Kernel, int TAPS, int STRIDE, class Turn>
DEVICE bool convolve_runs(const Job &job, Turn &turn) {
    using Run = DepthwiseRun<TAPS, STRIDE>;
    constexpr int CHANNELS = Run::CHANNELS, PAIRS = Run::PAIRS, SHARING = LANES / CHANNELS;
    const DeviceStep &step = job.step;
    const int slots = quotient(Kernel::THREADS / SHARING, step.by_tile_vectors);
    int slot = threadIdx.x / SHARING;
    const int vector =
        job.task.first_column + LANES * peel(slot, step.tile_vectors, step.by_tile_vectors);
    const int column = vector + threadIdx.x % SHARING * CHANNELS;
    const bool has_work = (slot < slots) & (columns_from(step, vector) > 0);

    float weights[TAPS * TAPS][CHANNELS], biases[CHANNELS];
    unsigned packed[TAPS * TAPS][PAIRS];
    UNROLLED (tap, TAPS * TAPS)
        load_words_below(0, has_work,
                         address_of_item(step.weights.address + column * 2, tap,
                                         step.weights.strides[WIDTH_AXIS]),
                         packed[tap]);
    UNROLLED (i, PAIRS) {
        const uint2 both = load_constant_8_if(has_work & (step.bias.flags != 0),
                                              step.bias.address + (column + 2 * i) * 4);
        biases[2 * i] = __uint_as_float(both.x), biases[2 * i + 1] = __uint_as_float(both.y);
    }
    const Address input = step.input.address + column * 2,
                  output = step.output.address + column * 2;
    const int end =
        has_work ? Run::number_of(step, job.task.first_row + job.task.row_count - 1) + 1 : 0;
    int number = Run::number_of(step, job.task.first_row) + slot;
    Run run(job, input, number, number < end);
    // Fifty floats do not fit beside the pixels in 128 registers, so there they stay in pairs.
    constexpr bool STAYS_PACKED = TAPS == 5 && Kernel::THREADS * Kernel::BLOCKS_PER_SM > 384;
    if (!STAYS_PACKED)
        UNROLLED (tap, TAPS * TAPS)
            unpack_pairs(packed[tap], weights[tap]);
    if (!turn.wait_for_inputs())
        return false;

    turn.begin_epilogue();
#pragma unroll 1
    while (__any_sync(~0u, number < end)) { // warps stay whole
        unsigned pixels[TAPS][Run::PIXELS][PAIRS];
        run.load(step, pixels);
        Vector sums[Run::VECTORS];
        const auto sum = [&](int output, int channel) -> float & {
            const int lane = output * CHANNELS + channel;
            return sums[lane / LANES][lane % LANES];
        };
        UNROLLED (i, Run::VECTORS * LANES)
            sum(0, i) = biases[i % CHANNELS];
        UNROLLED (y, TAPS) {
            if (STAYS_PACKED) {
                UNROLLED (x, TAPS) {
                    asm volatile("" : "+r"(packed[y * TAPS + x][0])); // keeps this in the loop
                    unpack_pairs(packed[y * TAPS + x], weights[y * TAPS + x]);
                }
            }
            UNROLLED (x, Run::PIXELS) {
                float pixel[CHANNELS];
                unpack_pairs(pixels[y][x], pixel);
                UNROLLED (i, Run::OUTPUTS)
                    if (is_below(x - i * STRIDE, TAPS))
                        UNROLLED (c, CHANNELS)
                            sum(i, c) =
                                fmaf(pixel[c], weights[y * TAPS + x - i * STRIDE][c], sum(i, c));
            }
        }
        Kernel::template apply_fast_formula<Run::VECTORS>(step.formula, step.constants, sums, sums);
        if (Kernel::HAS_PART_VECTORS && columns_from(step, column) < CHANNELS)
            UNROLLED (i, Run::OUTPUTS * CHANNELS)
                sum(0, i) = i % CHANNELS < columns_from(step, column) ? sum(0, i) : 0.0f;
        FiniteCheck check;
        UNROLLED (i, Run::OUTPUTS) {
            unsigned words[PAIRS];
            UNROLLED (pair, PAIRS)
                check.add(words[pair] = pack_halves(sum(i, 2 * pair), sum(i, 2 * pair + 1)));
            store_words_below(i - run.first_output, run.end_output - run.first_output,
                              address_of_item(output, run.first_row + i, step.output.row_pitch),
                              words);
        }
        if (RARELY(check.has_failed())) {
            UNROLLED (i, Run::OUTPUTS * CHANNELS)
                if (!is_below(i / CHANNELS - run.first_output, run.end_output - run.first_output))
                    sum(0, i) = 0.0f;
            UNROLLED (i, Run::VECTORS)
                check_overflow<Kernel>(job, sums[i]);
        }
        number += slots;
        if (__any_sync(~0u, number < end))
            run = Run(job, input, number, number < end);
    }
    return true;
}
