// Up to three thin convolutions and max pools, with the conversion of a model's input before them.
// A tile is a rectangle of pixels. Each layer's results stay in shared memory, with the halo that
// the later ones need, and all the weights arrive during the wait. A kernel knows its sizes.
#pragma once

#include "tiles/parts/groups/projection.cuh"
#include "tiles/parts/vectors/frames.cuh"
#include "tiles/parts/vectors/largest.cuh"
#include "tiles/stack/convolution.cuh"

// The last layer's height and width, the first one's form and vectors, and then all that the others
// are given.
template <int... SIZES> DEVICE constexpr Stack stack_of() {
    constexpr int sizes[] = {SIZES...};
    Stack stack = {1, {{sizes[2], sizes[3]}}};
    for (const int *next = sizes + 4; next < sizes + sizeof...(SIZES); next += 6)
        stack.layers[stack.count++] = {next[0], next[1], next[2], next[3], next[4], next[5]};
    stack.layers[stack.count - 1].height = sizes[0];
    stack.layers[stack.count - 1].width = sizes[1];
    lay_out_stack(&stack);
    return stack;
}

// Where a layer's results lie in its image. Only those before `bottom` and `right` are needed, and
// the task has waited for the inputs of no others.
struct Rectangle {
    int top, left, bottom, right;

    DEVICE bool holds(int y, int x) const {
        return is_below(top + y, bottom) & is_below(left + x, right);
    }
};

// `Wgmma` is WithoutWgmma, or what wgmma.cuh has for the layers that use it.
template <class Kernel, class Wgmma, int... SIZES> struct StackTask {
    static constexpr int LAST = stack_of<SIZES...>().count - 1, WARPS = Kernel::THREADS / 32;
    template <int I> struct Layer {
        static DEVICE constexpr StackLayer sizes(int after = 0) {
            return stack_of<SIZES...>().layers[I + after];
        }
    };
    const Job &job;
    const DeviceStep &step;
    const StackPlaces &places;
    int image, column;
    Rectangle rectangles[LAST + 1];

    DEVICE StackTask(const Job &job)
        : job(job), step(job.step), places(*(const StackPlaces *)step.parameters) {
        constexpr Stack stack = stack_of<SIZES...>();
        constexpr StackLayer last = stack.layers[LAST];
        int tile = unsigned(job.task.first_column) / (last.vectors * LANES);
        const int left = peel(tile, places.tiles_across, places.by_tiles_across) * last.width;
        column = tile * last.vectors * LANES;
        image = quotient(job.task.first_row, step.by_extent[WIDTH_AXIS]);
        const int top = peel(image, step.extent[HEIGHT_AXIS], step.by_extent[HEIGHT_AXIS]);
        rectangles[LAST] = {top, left, min(top + last.height, step.extent[HEIGHT_AXIS]),
                            min(left + last.width, step.extent[WIDTH_AXIS])};
        UNROLLED (back, LAST) {
            const int i = LAST - back;
            const StackLayer own = stack.layers[i];
            const auto &window = places.windows[i - 1];
            const Rectangle &out = rectangles[i];
            rectangles[i - 1] = {out.top * own.stride_y - window.pad_y,
                                 out.left * own.stride_x - window.pad_x,
                                 min((out.bottom - 1) * own.stride_y - window.pad_y + own.taps_y,
                                     window.input_height),
                                 min((out.right - 1) * own.stride_x - window.pad_x + own.taps_x,
                                     window.input_width)};
        }
    }

    // Of the last layer's pixel, or -1.
    DEVICE int step_row(unsigned pixel) const {
        constexpr int WIDTH = Layer<LAST>::sizes().width;
        const Rectangle &own = rectangles[LAST];
        const int y = own.top + pixel / WIDTH, x = own.left + pixel % WIDTH;
        return (y < own.bottom) & (x < own.right)
                   ? (image * step.extent[HEIGHT_AXIS] + y) * step.extent[WIDTH_AXIS] + x
                   : -1;
    }

    template <int I = 1> DEVICE void copy_all_weights() const {
        constexpr StackLayer own = Layer<I>::sizes();
        constexpr int CHUNKS = own.taps_y * own.taps_x * Layer<I>::sizes(-1).chunks;
        const DeviceAccess *earlier = &step.operands[I < LAST ? EARLIER_WEIGHTS + 2 * (I - 1) : 0];
        if constexpr (own.kind >= STACK_PRODUCT) {
            const int first = I < LAST ? 0 : column,
                      end = I < LAST ? own.vectors * LANES : step.extent[COLUMN_AXIS];
            copy_layer<Kernel, true, own.has_scales, weights_chunk_pitch(&own)>(
                own.weights, I < LAST ? earlier[0] : step.weights,
                I < LAST ? earlier[1] : step.bias,
                {first, layer_columns(&own), end, 0, 2 * divide_up(CHUNKS, 2), CHUNKS * LANES},
                own.bias);
        }
        if constexpr (I < LAST)
            copy_all_weights<I + 1>();
    }

    DEVICE SourceRow input_pixel(unsigned pixel) const {
        constexpr int WIDTH = Layer<0>::sizes().width;
        const int y = pixel / WIDTH, x = pixel % WIDTH;
        const int *strides = step.input.strides;
        return {address_at(step.input.address,
                           unsigned(image) * strides[BATCH_RANK] +
                               unsigned(rectangles[0].top + y) * strides[HEIGHT_AXIS] +
                               unsigned(rectangles[0].left + x) * strides[WIDTH_AXIS]),
                rectangles[0].holds(y, x)};
    }

    template <int I> static DEVICE constexpr bool is_read_as_padding() {
        constexpr StackLayer next = Layer<I>::sizes(1);
        return next.kind != STACK_POOL && next.taps_y * next.taps_x > 1;
    }

    // A word of the zeros that pad a layer's results.
    template <int I> DEVICE unsigned padding() const {
        return Layer<I>::sizes().keeps_bytes ? places.zero_points[I] * 0x01010101u : 0;
    }

    DEVICE void copy_input() const {
        constexpr StackLayer own = Layer<0>::sizes();
        constexpr bool FILLS = own.keeps_bytes && is_read_as_padding<0>();
        copy_rows<Kernel, true, FILLS>(
            own.results, row_pitch_for(own.chunks), own.height * own.width, own.chunks, own.chunks,
            LINE_BYTES, [&](int pixel) { return input_pixel(pixel); }, padding<0>());
    }

    // The column that each lane takes, or -1.
    DEVICE void find_lanes(int (&out_lanes)[LANES]) const {
        const DeviceAccess &table = step.operands[LANE_TABLE];
        FOR_LANES (lane)
            out_lanes[lane] = places.has_table
                                  ? int(load_constant_8(table.address + lane * sizeof(Tap)).x)
                              : lane < places.converted_columns ? lane
                                                                : -1;
    }

    // From fp32. The loads of several pixels are in flight at a time.
    DEVICE void convert_input(const int (&lanes)[LANES]) const {
        constexpr StackLayer own = Layer<0>::sizes();
        constexpr int PIXELS = own.height * own.width, PASSES = divide_up(PIXELS, Kernel::THREADS),
                      BATCH = divide_up(PASSES, divide_up(PASSES, 4));
#pragma unroll 1
        for (int first = threadIdx.x; (first & ~31) < PIXELS; first += BATCH * Kernel::THREADS) {
            Vector values[BATCH];
            bool exist[BATCH];
            UNROLLED (i, BATCH) {
                const int pixel = first + i * Kernel::THREADS;
                const SourceRow source = input_pixel(pixel);
                exist[i] = source.exists & (pixel < PIXELS);
                FOR_LANES (lane)
                    values[i][lane] = __uint_as_float(
                        load_4_if(exist[i] & (lanes[lane] >= 0),
                                  address_of_item(source.from, lanes[lane],
                                                  step.input.strides[COLUMN_AXIS])));
            }
            UNROLLED (i, BATCH) {
                const uint4 halves = finish_vector<Kernel>(
                    job, LAST, values[i], exist[i] ? places.converted_columns : 0, nullptr,
                    places.checks_input ? FAULT_INPUT_RANGE : FAULT_OVERFLOW);
                if (first + i * Kernel::THREADS < PIXELS)
                    store_shared_16(
                        in_workspace(own.results + (first + i * Kernel::THREADS) * CHUNK_BYTES),
                        halves);
            }
        }
    }

    DEVICE void sample_input() const {
        constexpr StackLayer own = Layer<0>::sizes();
        const FrameSampler sampler(step.operands[FRAME_TABLE]);
        const Address frame =
            address_of_item(step.input.address, image, step.input.strides[BATCH_RANK]);
#pragma unroll 1
        for (unsigned pixel = threadIdx.x; pixel < own.height * own.width;
             pixel += Kernel::THREADS) {
            const int y = pixel / own.width, x = pixel % own.width;
            Vector value = sampler.sample<2>(frame, sampler.fit.placement, rectangles[0].top + y,
                                             rectangles[0].left + x);
            store_shared_16(in_workspace(own.results + pixel * CHUNK_BYTES),
                            finish_vector<Kernel>(job, LAST, value,
                                                  rectangles[0].holds(y, x) ? LANES : 0, nullptr,
                                                  FAULT_OVERFLOW));
        }
    }

    // Pixels outside the image become the next layer's padding.
    template <int I, class Product> DEVICE void keep(Product &product, int row, int first) const {
        constexpr StackLayer own = Layer<I>::sizes();
        constexpr int PITCH = row_pitch_for(own.chunks);
        const auto exists = [&](int vector, int word) {
            const bool has_chunk =
                own.vectors % 2 == 0 || first + Product::column(vector, word) < own.vectors * LANES;
            return has_chunk & (row + Product::row(vector, word) < own.height * own.width);
        };
        const auto is_inside = [&](int vector, int word) {
            const unsigned pixel = row + Product::row(vector, word);
            return rectangles[I].holds(pixel / own.width, pixel % own.width);
        };
        constexpr int SIZE = own.keeps_bytes ? 1 : 2;
        const unsigned corner = in_workspace(own.results + row * PITCH + SIZE * first),
                       zeros = padding<I>();
        const auto store = [&](int vector, int word, unsigned bits) {
            const unsigned to =
                corner + Product::row(vector, word) * PITCH + SIZE * Product::column(vector, word);
            bits = !is_read_as_padding<I>() || is_inside(vector, word) ? bits : zeros;
            if constexpr (SIZE == 1)
                store_shared_2_if(exists(vector, word), to, bits);
            else
                store_shared_4_if(exists(vector, word), to, bits);
        };
        if constexpr (own.keeps_bytes)
            product.template finish_as_bytes<Kernel>(job, LAST - I, places.zero_points[I], store);
        else
            product.template finish<Kernel>(
                job, LAST - I,
                [&](int vector, int word) {
                    return exists(vector, word) & is_inside(vector, word);
                },
                store);
    }

    template <int I> DEVICE void convolve(const StagedSums &sums) const {
        constexpr Stack stack = stack_of<SIZES...>();
        constexpr StackLayer own = stack.layers[I];
        constexpr WarpShape shape = layer_warp_shape(&stack.layers[I], WARPS);
        constexpr int ROWS = shape.rows, COLUMNS = shape.columns,
                      ACROSS = layer_columns(&own) / COLUMNS, TOGETHER = own.uses_wgmma ? 4 : 1;
#pragma unroll 1
        for (unsigned tile = threadIdx.x / (32 * TOGETHER);
             tile < divide_up(own.height * own.width, ROWS * TOGETHER) * ACROSS;
             tile += WARPS / TOGETHER) {
            const int row = (tile / ACROSS * TOGETHER + threadIdx.x / 32 % TOGETHER) * ROWS,
                      first = tile % ACROSS * COLUMNS;
            WarpConvolution<Layer<I>, ROWS, COLUMNS, Wgmma> product(row, first);
            if constexpr (I < LAST)
                keep<I>(product, row, first);
            else
                sums.store(product, 0, row, first);
        }
    }

    // A tap in the padding takes the nearest pixel instead, which its window holds too.
    template <int I> DEVICE void pool() const {
        constexpr StackLayer own = Layer<I>::sizes(), input = Layer<I>::sizes(-1);
        constexpr int PITCH = row_pitch_for(own.chunks);
        const Rectangle &from = rectangles[I - 1];
        const auto clamp = [](int place, int first, int end) {
            return min(max(place, -first), end - 1 - first);
        };
        for_each_item<Kernel>(
            own.height * own.width * own.chunks, [&](unsigned index, bool exists) {
                const unsigned pixel = index / own.chunks, chunk = index % own.chunks;
                const int y = pixel / own.width, x = pixel % own.width;
                Largest<own.keeps_bytes> largest;
                UNROLLED (i, own.taps_y * own.taps_x) {
                    const uint4 more = load_chunk(
                        input.results + chunk * CHUNK_BYTES +
                        clamp(y * own.stride_y + i / own.taps_x, from.top, from.bottom) *
                            input.width * PITCH +
                        clamp(x * own.stride_x + i % own.taps_x, from.left, from.right) * PITCH);
                    largest.add(more, i == 0);
                }
                const uint4 most = largest.chunk();
                if constexpr (I == LAST) {
                    const int row = step_row(pixel);
                    store_16_if(exists & (row >= 0),
                                address_of_item(step.output.address + chunk * CHUNK_BYTES, row,
                                                step.output.row_pitch),
                                most);
                } else if (exists) {
                    const unsigned zeros = padding<I>();
                    store_shared_16(in_workspace(own.results + pixel * PITCH + chunk * CHUNK_BYTES),
                                    rectangles[I].holds(y, x) ? most
                                                              : uint4{zeros, zeros, zeros, zeros});
                }
            });
    }

    template <int I = 1, class Turn>
    DEVICE void run_layers(const StagedSums &sums, Turn &turn) const {
        if constexpr (Layer<I>::sizes().kind != STACK_POOL) {
            convolve<I>(sums);
        } else if constexpr (I < LAST) {
            pool<I>();
        } else {
            turn.begin_epilogue();
            return pool<I>();
        }
        __syncthreads();
        if constexpr (I < LAST)
            run_layers<I + 1>(sums, turn);
    }
};

template <class Kernel, class Wgmma, int... SIZES, class Turn>
DEVICE bool compute_stack(const Job &job, Turn &turn) {
    using Task = StackTask<Kernel, Wgmma, SIZES...>;
    constexpr StackLayer first = Task::template Layer<0>::sizes(),
                         last = Task::template Layer<Task::LAST>::sizes();
    const Task task(job);
    task.copy_all_weights();
    commit_copies();
    int lanes[LANES];
    if constexpr (first.kind == STACK_CONVERSION)
        task.find_lanes(lanes);
    const StagedSums sums = {last.results,
                             1,
                             last.height * last.width,
                             last.height * last.width,
                             {last.vectors, {}, true}};
    auto epilogue = group_epilogue<Kernel>(job, sums, task.column,
                                           [&](int pixel) { return task.step_row(pixel); });
    if (!turn.wait_for_inputs())
        return false;

    if constexpr (first.kind == STACK_CONVERSION)
        task.convert_input(lanes);
    else if constexpr (first.kind == STACK_FRAME)
        task.sample_input();
    else
        task.copy_input();
    if constexpr (last.kind != STACK_POOL)
        epilogue.load_residual();
    finish_copies<Wgmma>();
    task.run_layers(sums, turn);
    if constexpr (last.kind != STACK_POOL)
        epilogue.finish(turn);
    return true;
}

template <class Kernel, int... SIZES, class Turn>
DEVICE bool run_stack(const Job &job, Turn &turn) {
    return compute_stack<Kernel, WithoutWgmma, SIZES...>(job, turn);
}
