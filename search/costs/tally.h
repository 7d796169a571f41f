// What the parts of the analytic model share: one task's cycles and bytes, as they are counted up.
#pragma once

#include "search/costs/machine.h"

#include <math.h>

// True of every SM from Ampere on.
enum {
    SCHEDULERS = 4,
    SHARED_BYTES_PER_CYCLE = 128,
    SECTOR_BYTES = 32,
    LINE_BYTES = 128,
};

// Estimates, in cycles: a barrier, and the gap between a lone warp's instructions.
static const double BARRIER_CYCLES = 30, LONE_WARP_CYCLES = 2.5;

typedef struct {
    const Machine *machine;
    const Step *step;
    const Tiling *tiling;
    int warps;
    double rows, columns, depth; // of the average task, edges counted
    double setup, head, body, tail;
    double core; // cycles for which it keeps the SM's busiest unit busy
    double l1_cycles, l2_bytes;
    double early_bytes; // those of `l2_bytes` that are asked for during the set-up
} Tally;

static inline const Buffer *buffer_of(const Tally *tally, const Access *access) {
    return &tally->machine->program->buffers.items[access->buffer];
}

static inline double issue_cycles(const Tally *tally, double instructions_per_warp) {
    return instructions_per_warp * tally->warps / SCHEDULERS;
}

static inline double alone_cycles(const Tally *tally, double instructions_per_warp) {
    return fmax(issue_cycles(tally, instructions_per_warp),
                instructions_per_warp * LONE_WARP_CYCLES);
}

// How many vectors each thread takes.
static inline double passes(const Tally *tally) {
    return ceil(tally->rows * tally->tiling->tile.columns / LANES / (32.0 * tally->warps));
}

static inline double access_instructions(const Access *access) {
    return access->is_vector ? 20 : 45;
}

double formula_instructions(const Step *step); // for a vector

// Counts `unique` elements that cross L2 in whole sectors, and `touched` ones that pass L1, which
// looks up one line a cycle.
void tally_access(Tally *tally, const Access *access, double unique, double touched);

double
window_pixels(const Tally *tally); // that a tile's windows cover; L1 catches those they share

double tally_epilogue(Tally *tally); // returns the cycles that it takes alone

void tally_product(Tally *tally); // a task on the tensor cores
void tally_vectors(Tally *tally); // any other
