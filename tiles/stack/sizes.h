// What the host and the device must agree on.
#pragma once

#include "tiles/parts/groups/sizes.h"

// The first layer of a stack is its input, which is copied, converted, or sampled from a frame in
// pairs of pixels.
enum {
    STACK_COPY = 1,
    STACK_CONVERSION,
    STACK_FRAME,
    STACK_POOL,
    STACK_PRODUCT,
    STACK_GAPPED_PRODUCT
};
// What is added to a kind. A product multiplies bytes if the layer before keeps them.
enum { STACK_HAS_SCALES = 8, STACK_KEEPS_BYTES = 16, STACK_USES_WGMMA = 32 };
enum { MOST_STACK_LAYERS = 4 };

// Where a step's `operands` hold the accesses. The last layer's are the step's own, and each
// product before it has its weights and its bias from EARLIER_WEIGHTS on.
enum { LANE_TABLE = 1, FRAME_TABLE = LANE_TABLE, EARLIER_WEIGHTS };

typedef struct {
    int form, vectors; // its kind with those flags, and a pixel of its results
    int taps_y, taps_x, stride_y, stride_x;
    // These follow.
    int kind, has_scales, keeps_bytes, uses_wgmma;
    int chunks;                 // of that pixel in shared memory
    int height, width;          // of its results in a tile
    int weights, bias, results; // in shared memory
} StackLayer;

// All of it is constant in a kernel.
typedef struct {
    int count;
    StackLayer layers[MOST_STACK_LAYERS];
    int end; // of shared memory
} Stack;

// The rest, which is in the step's parameters.
typedef struct {
    struct {
        int pad_y, pad_x, input_height, input_width;
    } windows[MOST_STACK_LAYERS - 1]; // of the layers after the first
    int tiles_across;
    Divisor by_tiles_across;
    int converted_columns, has_table, checks_input;
    int zero_points[MOST_STACK_LAYERS - 1]; // of the layers before the last
} StackPlaces;

BOTH_SIDES int layer_columns(const StackLayer *layer) {
    return divide_up(layer->vectors, 2) * 2 * LANES;
}

BOTH_SIDES int depth_chunks(const StackLayer *layer) {
    return layer->taps_y * layer->taps_x * layer[-1].chunks;
}

BOTH_SIDES int depth_turns(const StackLayer *layer) {
    return divide_up(depth_chunks(layer), 2);
}

// For wgmma the weights are CoreMatrices, with a spare row that spreads the copies over the banks.
BOTH_SIDES int weights_column_pitch(const StackLayer *layer) {
    return layer->uses_wgmma ? 16 : row_pitch_for(2 * depth_turns(layer));
}

BOTH_SIDES int weights_chunk_pitch(const StackLayer *layer) {
    return layer->uses_wgmma ? 16 * (layer_columns(layer) + 1) : 16;
}

// Fills in what follows from the last layer's height and width. Results take turns in two places.
BOTH_SIDES void lay_out_stack(Stack *stack) {
    StackLayer *layers = stack->layers;
    const int last = stack->count - 1;
    int place_bytes[2] = {0, 0}, at = 0;
    for (int i = last; i > 0; i--) {
        layers[i - 1].height =
            window_reach(layers[i].taps_y, layers[i].stride_y, 1, layers[i].height);
        layers[i - 1].width =
            window_reach(layers[i].taps_x, layers[i].stride_x, 1, layers[i].width);
    }
    for (int i = 0; i <= last; i++) {
        layers[i].kind = layers[i].form % STACK_HAS_SCALES;
        layers[i].has_scales = (layers[i].form & STACK_HAS_SCALES) != 0;
        layers[i].keeps_bytes = (layers[i].form & STACK_KEEPS_BYTES) != 0;
        layers[i].uses_wgmma = (layers[i].form & STACK_USES_WGMMA) != 0;
        layers[i].chunks = layers[i].vectors >> layers[i].keeps_bytes;
        const int pixels = layers[i].height * layers[i].width,
                  is_product = layers[i].kind >= STACK_PRODUCT;
        layers[i].weights = at;
        if (is_product) {
            const int columns = layer_columns(&layers[i]);
            layers[i].bias =
                at + larger_of(columns * weights_column_pitch(&layers[i]),
                               2 * depth_turns(&layers[i]) * weights_chunk_pitch(&layers[i]));
            at = layers[i].bias + (1 + layers[i].has_scales) * columns * 4;
        }
        place_bytes[i % 2] = larger_of(
            place_bytes[i % 2], i < last     ? pixels * row_pitch_for(layers[i].chunks)
                                : is_product ? staged_bytes(pixels, layer_columns(&layers[i]), 1)
                                             : 0);
    }
    for (int i = 0; i <= last; i++)
        layers[i].results = at + i % 2 * place_bytes[0];
    stack->end = at + place_bytes[0] + place_bytes[1];
}

typedef struct {
    int rows, columns;
} WarpShape;

BOTH_SIDES WarpShape layer_warp_shape(const StackLayer *layer, int warps) {
    const int rows = layer->height * layer->width, columns = layer_columns(layer),
              turns = depth_turns(layer);
    WarpShape best = {16, 16};
    if (layer->uses_wgmma) {
        best.columns = columns % 64 ? 32 : 64;
        return best;
    }
    for (int down = 1; down <= 3; down++)
        for (int across = 1; across * down <= 6; across++)
            if (columns % (16 * across) == 0 &&
                product_cycles(rows, columns, turns, warps, down, across) <
                    product_cycles(rows, columns, turns, warps, best.rows / 16,
                                   best.columns / 16)) {
                best.rows = 16 * down;
                best.columns = 16 * across;
            }
    return best;
}
