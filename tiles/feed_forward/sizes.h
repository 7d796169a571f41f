// What the host and the device must agree on.
#pragma once

#include "tiles/parts/groups/sizes.h"

// A group's layers, in order. It has two or three, and at most one norm.
enum { NORMS_FIRST = 1, HAS_HIDDEN = 2, NORMS_LAST = 4, HAS_PROJECTION = 8 };
// The first norm's result is read outside the group; the hidden layer adds a residual.
enum { STORES_NORM = 16, ADDS_TO_HIDDEN = 32 };

// Where a step's `operands` hold the accesses. The projection's are the step's own.
enum { HIDDEN_WEIGHTS = 1, HIDDEN_BIAS, NORM_GAIN, NORM_BIAS, NORM_OUTPUT };

enum { MOST_NORM_COLUMNS = 1024 }; // a row stays in the registers of a warp

// All of it is constant in a kernel. Chunks are even.
typedef struct {
    int parts, rows;
    int input_chunks, columns;
    int hidden_chunks; // a split's share of those that the last layer takes
    int hidden_planes, planes;
    int norm_columns, normalizer;
} FeedForward;

// The rest, which is in the step's parameters.
typedef struct {
    int input_columns, hidden_columns;
} FeedForwardEnds;

// Shared memory, in bytes.
typedef struct {
    int hidden_weights, projection, gain, input, hidden, sums, end;
} FeedForwardLayout;

BOTH_SIDES FeedForwardLayout lay_out_feed_forward(const FeedForward *f) {
    const int hidden = f->parts & HAS_HIDDEN ? f->hidden_chunks * LANES : 0,
              projected = f->parts & HAS_PROJECTION ? f->columns : 0;
    FeedForwardLayout at = {0, weights_bytes(hidden, f->input_chunks), 0, 0, 0, 0, 0};
    at.gain = at.projection + weights_bytes(projected, f->hidden_chunks);
    at.input = at.gain + 2 * divide_up(f->norm_columns, LANES) * LANES * 4;
    at.hidden = at.input + f->rows * row_pitch_for(f->input_chunks);
    at.sums = at.hidden + (hidden ? f->rows * row_pitch_for(f->hidden_chunks) : 0);
    at.end = at.sums + larger_of(staged_bytes(f->rows, hidden, f->hidden_planes),
                                 staged_bytes(f->rows, projected, f->planes));
    return at;
}
