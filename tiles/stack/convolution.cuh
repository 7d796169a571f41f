// A warp's share of a convolution whose input and weights are in shared memory.
#pragma once

#include "tiles/parts/groups/warp_product.cuh"
#include "tiles/stack/sizes.h"

// `Layer::sizes(0)` is the layer, and `Layer::sizes(-1)` the one before it.
template <class Layer, int ROWS, int COLUMNS, class Wgmma>
struct WarpConvolution : WarpProduct<ROWS, COLUMNS, Layer::sizes(-1).keeps_bytes> {
    using Product = WarpProduct<ROWS, COLUMNS, Layer::sizes(-1).keeps_bytes>;
    static constexpr int CHUNKS = Layer::sizes(-1).chunks, PITCH = row_pitch_for(CHUNKS),
                         DEPTH_CHUNKS = Layer::sizes(0).taps_y * Layer::sizes(0).taps_x * CHUNKS,
                         TURNS = divide_up(DEPTH_CHUNKS, 2),
                         PIXELS = Layer::sizes(0).height * Layer::sizes(0).width;

    static DEVICE constexpr int weight_offset(int column, int chunk) {
        constexpr StackLayer layers[] = {Layer::sizes(-1), Layer::sizes(0)};
        return column * weights_column_pitch(layers + 1) + chunk * weights_chunk_pitch(layers + 1);
    }

    // Rows past the last repeat it.
    static DEVICE int window_of(unsigned row) {
        constexpr StackLayer own = Layer::sizes(0), input = Layer::sizes(-1);
        row = min(row, PIXELS - 1);
        return input.results +
               (row / own.width * own.stride_y * input.width + row % own.width * own.stride_x) *
                   PITCH;
    }

    // From a window's corner. The depth runs over taps, and then channels.
    static DEVICE int chunk_offset(int chunk) {
        constexpr StackLayer own = Layer::sizes(0), input = Layer::sizes(-1);
        const int tap = chunk / CHUNKS;
        return (tap / own.taps_x * input.width + tap % own.taps_x) * PITCH +
               chunk % CHUNKS * CHUNK_BYTES;
    }

    DEVICE WarpConvolution(int row, int column) {
        constexpr StackLayer own = Layer::sizes(0);
        const int weights = own.weights + weight_offset(column, 0), bias = own.bias + 4 * column;
        unsigned windows[Product::DOWN];
        UNROLLED (m, Product::DOWN)
            windows[m] = in_workspace(window_of(row + Product::loaded_row(m)));
        this->start_from(bias, !own.has_scales);
        const auto load = [&](int m, int turn) {
            const bool is_whole = 2 * turn + 1 < DEPTH_CHUNKS;
            const int first = chunk_offset(2 * turn),
                      apart = chunk_offset(2 * turn + is_whole) - first;
            const uint4 v =
                load_matrices(windows[m] + Product::loads_later_chunk() * apart + first);
            return is_whole ? v : uint4{v.x, v.y, 0, 0};
        };
        if constexpr (own.uses_wgmma)
            Wgmma::template multiply<TURNS>(*(Product *)this, weights, weight_offset(0, 1), load);
        else
            this->template multiply<true>(weights, weight_offset(1, 0), TURNS, load);
        if constexpr (own.has_scales)
            this->scale(bias, true, layer_columns(&own));
        if constexpr (own.kind == STACK_GAPPED_PRODUCT)
            mend_gaps(row, weights, bias);
    }

    static DEVICE float half_at(int offset) {
        const float2 pair = unpack_halves(load_shared_4(in_workspace(offset & ~2)));
        return offset & 2 ? pair.y : pair.x;
    }

    // See gaps.cuh.
    DEVICE void mend_gaps(int row, int weights, int bias) {
        constexpr int COUNT = Product::VECTORS * LANES;
        float *sums = this->sums->lanes, total = 0.0f;
        UNROLLED (i, COUNT)
            total += sums[i];
        if (!RARELY(total != total))
            return;
#pragma unroll 1
        for (int i = 0; i < COUNT; i++) { // shifting, since registers cannot be indexed
            const int window = window_of(row + Product::row(i / LANES, i % LANES / 2)),
                      column = Product::column(i / LANES, i % LANES / 2) + i % 2;
            float sum = __uint_as_float(load_shared_4(in_workspace(bias + 4 * column)));
#pragma unroll 1
            for (int k = 0; k < DEPTH_CHUNKS * LANES; k++) {
                const float weight =
                    half_at(weights + weight_offset(column, k / LANES) + k % LANES * 2);
                if (weight != 0.0f)
                    sum += weight * half_at(window + chunk_offset(k / LANES) + k % LANES * 2);
            }
            UNROLLED (j, COUNT - 1)
                sums[j] = sums[j + 1];
            sums[COUNT - 1] = sum;
        }
    }
};
