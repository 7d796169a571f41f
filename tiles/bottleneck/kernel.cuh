// A depthwise convolution with the 1x1 expansion before it, and the 1x1 projection or the global
// mean after it. What lies between them stays in shared memory, so they cost one wait and not
// three. A tile is a rectangle of pixels, and neighbours each expand the halo that they share.
#pragma once

#include "tiles/bottleneck/mean.cuh"
#include "tiles/bottleneck/task.cuh"
#include "tiles/parts/groups/projection.cuh"

template <class Kernel, bool IS_UNROLLED, int ROWS, class Task>
DEVICE void expand(const Task &task) {
    using Product = WarpProduct<ROWS, WARP_COLUMNS, Task::template KNOWS<EXPANDS_BYTES>>;
    constexpr bool HAS_SCALES = Task::template KNOWS<SCALES_EXPANSION>;
    const BottleneckSizes &b = task.b;
    const BottleneckLayout &at = task.at;
    const int count = divide_up(b.loaded_pixels, ROWS) * (b.slice / 2);
#pragma unroll 1
    for (int index = threadIdx.x / 32 * (WARP_COLUMNS / 2); index < count;
         index += Kernel::THREADS / 32 * (WARP_COLUMNS / 2)) {
        int row = index;
        const int column = 2 * b.peel(row, b.slice / 2, b.by_pairs);
        row *= ROWS;
        int targets[Product::VECTORS][2];
        UNROLLED (m, Product::VECTORS)
            UNROLLED (half, 2)
                targets[m][half] = task.pixel_target(row + Product::row(m, half));
        Product product;
        const int bias = bias_after(at.expansion, b.slice, b.input_chunks) + 4 * column;
        product.start_from(bias, !HAS_SCALES);
        product.template multiply_rows<IS_UNROLLED>(at.scratch, row, b.loaded_pixels,
                                                    at.expansion + column * at.input_pitch,
                                                    at.input_pitch, b.input_chunks / 2);
        if constexpr (HAS_SCALES)
            product.scale(bias, true, b.slice);
        const unsigned first = in_workspace(at.patch + 2 * (column + Product::column(0, 0)));
        product.template finish<Kernel>(
            task.job, task.has(PROJECTS | AVERAGES) ? 2 : 1,
            [&](int m, int word) {
                return targets[m][word % 2] >= 0 &&
                       task.channel + column + word / 2 * 8 < b.channels;
            },
            [&](int m, int word, unsigned bits) {
                store_shared_4_if(targets[m][word % 2] >= 0,
                                  first + targets[m][word % 2] + word / 2 * 16, bits);
            });
    }
}

// A run of outputs for two channels. Each pixel of a row is converted once for all its taps.
template <int TAPS, int STRIDE>
DEVICE void filter_run(unsigned pixels, int pixel_pitch, int row_pitch, unsigned weights,
                       int tap_pitch, Vector &sums) {
    constexpr int SPAN = (BOTTLENECK_RUN - 1) * STRIDE + TAPS;
#pragma unroll(TAPS == 3 ? 3 : 1)
    for (int y = 0; y < TAPS; y++, pixels += row_pitch, weights += TAPS * tap_pitch) {
        float2 row[SPAN], factors[TAPS];
        UNROLLED (x, TAPS)
            factors[x] = unpack_halves(load_shared_4(weights + x * tap_pitch));
        UNROLLED (x, SPAN)
            row[x] = unpack_halves(load_shared_4(pixels + x * pixel_pitch));
        UNROLLED (x, TAPS)
            UNROLLED (i, BOTTLENECK_RUN) {
                sums[2 * i] = fmaf(row[i * STRIDE + x].x, factors[x].x, sums[2 * i]);
                sums[2 * i + 1] = fmaf(row[i * STRIDE + x].y, factors[x].y, sums[2 * i + 1]);
            }
    }
}

template <class Kernel, class Task> DEVICE void filter(const Task &task) {
    const DeviceStep &step = task.step;
    const BottleneckSizes &b = task.b;
    const BottleneckLayout &at = task.at;
    const int width = min(b.width, step.extent[WIDTH_AXIS] - task.left);
    for_each_item<Kernel>(task.height * b.runs_per_row * (b.slice / 2), [&](int index,
                                                                            bool is_own) {
        int run = index;
        const int channel = 2 * b.peel(run, b.slice / 2, b.by_pairs);
        int y = run;
        // Under a dilation of 2, neighbouring runs take the even and the odd pixels.
        const int across = b.peel(y, b.runs_per_row, b.by_runs_per_row),
                  x = (across & -b.dilation) * BOTTLENECK_RUN + (across & (b.dilation - 1));
        const unsigned pixels = in_workspace(at.patch +
                                             (y * b.patch_width + x) * b.stride * at.slice_pitch +
                                             channel * 2),
                       weights = in_workspace(at.filter_weights + channel * 2);
        const float2 bias = load_shared_floats(in_workspace(at.filter_bias + channel * 4));
        constexpr bool HAS_SCALES = Task::template KNOWS<SCALES_FILTER>;
        Vector v[1];
        FOR_LANES (lane)
            v[0][lane] = HAS_SCALES ? 0.0f : lane % 2 ? bias.y : bias.x;
        const int pixel_pitch = b.dilation * at.slice_pitch,
                  row_pitch = b.patch_width * pixel_pitch;
        if (b.taps == 3 && b.stride == 1)
            filter_run<3, 1>(pixels, pixel_pitch, row_pitch, weights, b.slice * 2, *v);
        else if (b.taps == 3)
            filter_run<3, 2>(pixels, pixel_pitch, row_pitch, weights, b.slice * 2, *v);
        else if (b.stride == 1)
            filter_run<5, 1>(pixels, pixel_pitch, row_pitch, weights, b.slice * 2, *v);
        else
            filter_run<5, 2>(pixels, pixel_pitch, row_pitch, weights, b.slice * 2, *v);
        if constexpr (HAS_SCALES) {
            const float2 scale =
                load_shared_floats(in_workspace(at.filter_bias + (b.slice + channel) * 4));
            FOR_LANES (lane)
                v[0][lane] = lane % 2 ? fmaf(v[0][lane], scale.y, bias.y)
                                      : fmaf(v[0][lane], scale.x, bias.x);
        }
        apply_layer<Kernel>(task.job, task.has(PROJECTS | AVERAGES), v);
        if constexpr (Task::template KNOWS<PROJECTS_BYTES>) {
            const uint4 pairs = to_byte_pairs(*v, zero_point_of(step.operands[FILTERED_OUTPUT]));
            const unsigned first =
                in_workspace(at.scratch + (y * b.width + x) * at.filtered_pitch + channel);
            UNROLLED (i, BOTTLENECK_RUN)
                store_shared_2_if(is_own & (x + i * b.dilation < b.width),
                                  first + i * b.dilation * at.filtered_pitch, word_of(pairs, i));
            return;
        }

        const int room = is_own & (task.channel + channel < b.channels) ? width - x : 0;
        const auto exists = [&](int, int i) { return i * b.dilation < room; };
        const DeviceAccess &output = step.operands[FILTERED_OUTPUT];
        if constexpr (Task::template KNOWS<STORES_BYTES>) {
            const uint4 pairs = to_byte_pairs(*v, zero_point_of(output));
            const Address first = address_of_item(output.address + task.channel + channel,
                                                  task.output_pixel(y, x), output.row_pitch);
            UNROLLED (i, BOTTLENECK_RUN)
                store_2_if(exists(0, i), address_of_item(first, i * b.dilation, output.row_pitch),
                           word_of(pairs, i));
            return;
        }
        uint4 halves[1];
        round_layer<Kernel>(task.job, v, halves, task.has(PROJECTS | AVERAGES), exists);
        if (task.has(PROJECTS)) {
            const unsigned first =
                in_workspace(at.scratch + (y * b.width + x) * at.slice_pitch + channel * 2);
            UNROLLED (i, BOTTLENECK_RUN)
                store_shared_4_if(is_own & (x + i * b.dilation < b.width), first + i * pixel_pitch,
                                  room > 0 ? word_of(*halves, i) : 0);
            return;
        }
        const Address first = address_of_item(output.address + 2 * (task.channel + channel),
                                              task.output_pixel(y, x), output.row_pitch);
        UNROLLED (i, BOTTLENECK_RUN)
            store_4_if(task.has(STORES_FILTERED) & exists(0, i),
                       address_of_item(first, i * b.dilation, output.row_pitch),
                       word_of(*halves, i));
        if (task.has(AVERAGES)) {
            float2 sum = {0, 0};
            UNROLLED (i, BOTTLENECK_RUN)
                if (exists(0, i))
                    sum.x += v[0][2 * i], sum.y += v[0][2 * i + 1];
            if (is_own)
                store_shared_8(in_workspace(at.scratch + 8 * index), __float_as_uint(sum.x),
                               __float_as_uint(sum.y));
        }
    });
}

template <class Kernel, int... SIZES, class Turn>
DEVICE bool run_bottleneck(const Job &job, Turn &turn) {
    using Task = BottleneckTask<Kernel, SIZES...>;
    constexpr bool IS_SPECIALIZED = Task::IS_SPECIALIZED;
    const Task task(job, BottleneckSizes(job.step, SIZES...));
    const BottleneckSizes &b = task.b;
    task.copy_all_weights();
    commit_copies();
    task.place_pixels();
    if (task.has(EXPANDS))
        task.clear_patch();
    const StagedSums sums = {task.at.patch,
                             b.planes,
                             b.height * b.width,
                             task.height * b.width,
                             {b.columns / LANES, b.by_vectors, IS_SPECIALIZED}};
    auto epilogue = group_epilogue<Kernel>(job, sums, task.column, [&](int y) {
        const int x = b.peel(y, b.width, b.by_width);
        return task.left + x < job.step.extent[WIDTH_AXIS] ? task.output_pixel(y, x) : -1;
    });
    __syncthreads();
    if (!turn.wait_for_inputs())
        return false;

    task.copy_input();
    if (task.has(PROJECTS))
        epilogue.load_residual();
    finish_copies();
    if (task.has(EXPANDS)) {
        if (IS_SPECIALIZED &&
            warp_rows_for(b.loaded_pixels, b.slice, b.input_chunks / 2, Kernel::THREADS / 32) == 16)
            expand<Kernel, IS_SPECIALIZED, IS_SPECIALIZED ? 16 : WARP_ROWS>(task);
        else
            expand<Kernel, IS_SPECIALIZED, WARP_ROWS>(task);
        __syncthreads();
    }
    filter<Kernel>(task);
    if (task.has(PROJECTS)) {
        __syncthreads();
        project<Kernel, IS_SPECIALIZED, Task::template KNOWS<SCALES_PROJECTION>,
                Task::template KNOWS<PROJECTS_BYTES>>(task.at.scratch, projected_chunks(&b),
                                                      task.at.projection, sums);
        epilogue.finish(turn);
        return true;
    }
    turn.begin_epilogue();
    if (task.has(AVERAGES)) {
        __syncthreads();
        average<Kernel, IS_SPECIALIZED ? 8 : 1>(task, turn.arrival);
    }
    return true;
}
