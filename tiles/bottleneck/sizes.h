// What the host and the device must agree on.
#pragma once

#include "tiles/parts/groups/sizes.h"

enum { BOTTLENECK_RUN = 4 }; // outputs along a row that a thread filters at a time

// What a group does besides its depthwise layer.
enum { EXPANDS = 1, PROJECTS = 2, AVERAGES = 4, STORES_FILTERED = 8 };

// Which of its layers have scales, and which products take bytes. Only a specialized kernel can.
enum {
    SCALES_EXPANSION = 16,
    SCALES_FILTER = 32,
    SCALES_PROJECTION = 64,
    EXPANDS_BYTES = 128,
    PROJECTS_BYTES = 256,
    STORES_BYTES = 512, // a depthwise layer that ends the group does
};

// Where a step's `operands` hold the other layers' accesses. The projection's are the step's own.
enum { EXPANSION_WEIGHTS = 1, EXPANSION_BIAS, FILTER_WEIGHTS, FILTER_BIAS, FILTERED_OUTPUT };

typedef struct {
    int parts;
    int height, width; // of a tile, in the depthwise layer's outputs
    int tiles_across, runs_per_row;
    int patch_height, patch_width;   // the depthwise layer's input, with its padding
    int loaded_width, loaded_pixels; // an expansion leaves out what must be padding
    int channels, slice;             // of the depthwise layer: all, and a task's with padding
    int planes;                      // of the projection
    Divisor by_tiles_across, by_runs_per_row, by_loaded_width, by_pairs, by_width;
} Bottleneck;

// Shared memory, in bytes.
typedef struct {
    int input_pitch, slice_pitch, filtered_pitch;
    int expansion, filter_weights, filter_bias, projection, pixels;
    int patch;   // and later the projection's sums
    int scratch; // first the expansion's input, and then the filtered values or their sums
    int end;
} BottleneckLayout;

// Fills in what follows from the tile's height and width.
BOTH_SIDES void size_patch(Bottleneck *b, int taps, int stride, int dilation) {
    const int span = BOTTLENECK_RUN * dilation;
    b->runs_per_row = (b->width + span - 1) / span * dilation;
    b->patch_height = window_reach(taps, stride, dilation, b->height);
    b->patch_width = window_reach(taps, stride, dilation, b->runs_per_row * BOTTLENECK_RUN);
}

BOTH_SIDES int projected_chunks(const Bottleneck *b) {
    return b->slice / (b->parts & PROJECTS_BYTES ? VECTOR_BYTES : LANES);
}

BOTH_SIDES BottleneckLayout lay_out_bottleneck(const Bottleneck *b, int input_chunks, int taps,
                                               int columns) {
    const int expanded = b->parts & EXPANDS ? b->slice : 0,
              projected = b->parts & PROJECTS ? columns : 0;
    BottleneckLayout at = {row_pitch_for(input_chunks),
                           row_pitch_for(b->slice / LANES),
                           row_pitch_for(projected_chunks(b)),
                           0,
                           0,
                           0,
                           0,
                           0,
                           0,
                           0,
                           0};
    at.filter_weights =
        weights_bytes(expanded, input_chunks) + (b->parts & SCALES_EXPANSION ? expanded * 4 : 0);
    at.filter_bias = at.filter_weights + taps * b->slice * 2;
    at.projection = at.filter_bias + b->slice * (b->parts & SCALES_FILTER ? 8 : 4);
    at.pixels = at.projection + weights_bytes(projected, projected_chunks(b)) +
                (b->parts & SCALES_PROJECTION ? projected * 4 : 0);
    at.patch = at.pixels + divide_up(b->loaded_pixels, WARP_ROWS) * WARP_ROWS * 8;
    at.scratch =
        at.patch +
        larger_of(b->patch_height * b->patch_width * at.slice_pitch,
                  projected ? staged_bytes(b->height * b->width, projected, b->planes) : 0);
    const int runs = b->height * b->runs_per_row;
    const int input = expanded ? b->loaded_pixels * at.input_pitch : 0;
    const int filtered = projected             ? b->height * b->width * at.filtered_pitch
                         : b->parts & AVERAGES ? runs * b->slice * 4
                                               : 0;
    at.end = at.scratch + larger_of(input, filtered);
    return at;
}
