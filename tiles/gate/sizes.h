// What the host and the device must agree on.
#pragma once

#include "tiles/parts/groups/sizes.h"

// What a group does besides scaling. Without a map, the second product's formula does that.
enum { GATE_SQUEEZES = 1, GATE_EXCITES = 2, GATE_MAPS = 4, GATE_PROJECTS = 8 };
// The scaling formula is the image times something else, which is worked out once for a channel.
enum { GATE_MULTIPLIES = 16 };
// The projection has scales, and takes bytes. Only a specialized kernel can.
enum { GATE_HAS_SCALES = 32, GATE_PROJECTS_BYTES = 64 };

// Where a step's `operands` hold the accesses. Its `input` is the image, and the projection's are
// its own. The vector is what the group's first step reads of each image.
enum { GATE_VECTOR = 1, SQUEEZE_WEIGHTS, SQUEEZE_BIAS, EXCITE_WEIGHTS, EXCITE_BIAS };

typedef struct {
    int parts;
    int rows, slice, columns, planes; // of a tile; it scales `slice` channels
    int mean_chunks, hidden_chunks;   // both even
    int channels, means, hidden;      // the real ones
    int zero_point;                   // of the scaled values, if they are bytes
    Divisor by_pixels, by_slice_vectors;
} Gate;

// Shared memory, in bytes.
typedef struct {
    int squeeze, excite, projection;
    int means, partial_sums, hidden, gates, tile, bytes, sums, end;
} GateLayout;

BOTH_SIDES int gate_depth_chunks(const Gate *gate) {
    return gate->slice / (gate->parts & GATE_PROJECTS_BYTES ? VECTOR_BYTES : LANES);
}

BOTH_SIDES GateLayout lay_out_gate(const Gate *gate, int warps) {
    const int hidden = gate->parts & GATE_EXCITES ? gate->hidden_chunks * LANES : 0,
              squeezed = gate->parts & GATE_SQUEEZES ? hidden : 0,
              projected = gate->parts & GATE_PROJECTS ? gate->columns : 0;
    GateLayout at = {0, weights_bytes(squeezed, gate->mean_chunks), 0, 0, 0, 0, 0, 0, 0, 0, 0};
    at.projection = at.excite + weights_bytes(hidden ? gate->slice : 0, gate->hidden_chunks);
    at.means = at.projection + weights_bytes(projected, gate_depth_chunks(gate)) +
               (gate->parts & GATE_HAS_SCALES ? projected * 4 : 0);
    at.partial_sums = at.means + gate->mean_chunks * 16;
    at.hidden = at.partial_sums + warps * squeezed * 4;
    at.gates = at.hidden + hidden * 2;
    at.tile = at.gates + gate->slice * 4;
    const int tile = gate->rows * row_pitch_for(gate->slice / LANES),
              sums = projected ? staged_bytes(gate->rows, projected, gate->planes) : 0;
    if (gate->parts & GATE_PROJECTS_BYTES) { // the sums then overwrite the halves
        at.sums = at.tile;
        at.bytes = at.tile + larger_of(tile, sums);
        at.end = at.bytes + gate->rows * row_pitch_for(gate_depth_chunks(gate));
        return at;
    }
    at.sums = at.tile + tile;
    at.end = at.sums + sums;
    return at;
}
