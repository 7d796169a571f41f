// Softmax and layer norm of rows in shared memory. A row stays in the registers of up to a warp.
#pragma once

#include "tiles/parts/groups/layers.cuh"

// As many threads as keep the block busy, and no fewer than hold four chunks each.
DEVICE constexpr int threads_per_row(int threads, int rows, int chunks) {
    int width = 32;
    while (width > 1 &&
           (width / 2 >= chunks || (rows * width > threads && width / 2 * 4 >= chunks)))
        width /= 2;
    return width;
}

// The gain and then the bias lie at `gain`, unless that is -1. Each vector is given to
// keep(row, column, vector, exists).
template <class Kernel, int MOST_ROWS, int COLUMNS, int NORMALIZER, class Keep>
DEVICE void normalize_rows(int matrix, int pitch, int rows, int gain, float epsilon, Keep keep) {
    constexpr int CHUNKS = divide_up(COLUMNS, LANES),
                  WIDTH = threads_per_row(Kernel::THREADS, MOST_ROWS, CHUNKS),
                  HELD = divide_up(CHUNKS, WIDTH);
    constexpr bool IS_SOFTMAX = NORMALIZER <= NORMALIZE_LOG_SOFTMAX;
    for_each_item<Kernel>(rows * WIDTH, [&](int index, bool has_row) {
        const int row = index / WIDTH, first = threadIdx.x % WIDTH * LANES;
        const auto column = [&](int i) { return first + i * WIDTH * LANES; };
        Vector values[HELD];
        UNROLLED (i, HELD) {
            values[i] = {};
            if (has_row & (column(i) < COLUMNS))
                values[i] = from_halves(load_chunk(matrix + row * pitch + 2 * column(i)));
        }
        // Of the values, or else of their squares or exponentials around a centre.
        const auto fold = [&](bool is_spread, float centre) {
            const bool is_max = IS_SOFTMAX && !is_spread;
            const auto term = [=](float x) {
                return !is_spread   ? x
                       : IS_SOFTMAX ? __expf(x - centre)
                                    : (x - centre) * (x - centre);
            };
            const auto join = [=](float a, float b) { return is_max ? max_or_nan(a, b) : a + b; };
            const float none = is_max ? -INFINITE : 0.0f;
            float totals[HELD];
            UNROLLED (i, HELD) {
                totals[i] = none;
                FOR_LANES (lane) {
                    const bool exists =
                        (i + 1) * WIDTH * LANES <= COLUMNS || column(i) + lane < COLUMNS;
                    totals[i] = join(totals[i], exists ? term(values[i][lane]) : none);
                }
            }
            UNROLLED (i, HELD - 1)
                *totals = join(*totals, totals[i + 1]);
#pragma unroll
            for (int distance = WIDTH / 2; distance; distance /= 2)
                *totals = join(*totals, __shfl_xor_sync(~0u, *totals, distance));
            return *totals;
        };
        const float centre = NORMALIZER == NORMALIZE_RMS
                                 ? 0.0f
                                 : fold(false, 0.0f) * (IS_SOFTMAX ? 1.0f : 1.0f / COLUMNS),
                    sum = fold(true, centre);
        const float factor = !IS_SOFTMAX ? rsqrtf(sum * (1.0f / COLUMNS) + epsilon)
                             : NORMALIZER == NORMALIZE_SOFTMAX ? divide(1.0f, sum)
                                                               : logf(sum);
        UNROLLED (i, HELD) {
            FOR_LANES (lane) {
                const float x = values[i][lane] - centre;
                values[i][lane] = NORMALIZER == NORMALIZE_LOG_SOFTMAX
                                      ? x - factor
                                      : (IS_SOFTMAX ? __expf(x) : x) * factor;
            }
            if (gain >= 0) {
                const int own = gain + 4 * min(column(i), (CHUNKS - 1) * LANES);
                const Vector scale = load_vector_at(own),
                             offset = load_vector_at(own + 4 * CHUNKS * LANES);
                FOR_LANES (lane)
                    values[i][lane] = fmaf(values[i][lane], scale[lane], offset[lane]);
            }
            keep(row, column(i), values[i], has_row & (column(i) < COLUMNS));
        }
    });
}
