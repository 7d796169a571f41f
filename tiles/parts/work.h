// What a method's `cost` counts: one task's cycles and bytes, with an SM to itself. The GPU's
// constants come from its description, and counts of instructions are read off the device code.
#pragma once

#include "gpus/gpu.h"
#include "ir/schedule/method.h"

#include <math.h>

// True of every SM from Ampere on.
enum { SCHEDULERS = 4, SHARED_BYTES_PER_CYCLE = 128, SECTOR_BYTES = 32, LINE_BYTES = 128 };

// Estimates, in cycles: a barrier, and the gap between a lone warp's instructions.
static const double BARRIER_CYCLES = 30, LONE_WARP_CYCLES = 2.5;

struct Work {
    // Given.
    const Gpu *gpu;
    const Problem *problem;
    const Step *step;
    const Tiling *tiling;
    int warps;
    bool is_fast;                // its variant has EPILOGUE_FAST
    double rows, columns, depth; // of the average task, edges counted

    // Counted. The first four are cycles: before the wait, until the first inputs arrive, of the
    // work itself, and until the last store is issued.
    double setup, head, body, tail;
    double core; // cycles for which it keeps the SM's busiest unit busy
    double l1_cycles, l2_bytes;
    double early_bytes;  // those of `l2_bytes` that are asked for during the set-up
    bool merges_at_once; // the last split reads all the others in one trip
    double code_bytes;   // that it brings into the instruction cache
};

// To the further half of L2 and back.
static inline double trip_cycles(const Gpu *gpu) {
    return gpu->l2_latency_cycles + gpu->l2_crossing_cycles;
}

static inline double issue_cycles(const Work *work, double instructions_per_warp) {
    return instructions_per_warp * work->warps / SCHEDULERS;
}

static inline double alone_cycles(const Work *work, double instructions_per_warp) {
    return fmax(issue_cycles(work, instructions_per_warp),
                instructions_per_warp * LONE_WARP_CYCLES);
}

// How many vectors each thread takes.
static inline double passes(const Work *work) {
    return ceil(work->rows * work->tiling->tile.columns / LANES / (32.0 * work->warps));
}

static inline double access_instructions(const Access *access) {
    return access->is_vector ? 20 : 45;
}

double formula_instructions(const Step *step); // for a vector

// Counts `unique` elements that cross L2 in whole sectors, and `touched` ones that pass L1, which
// looks up one line a cycle.
void count_access(Work *work, const Access *access, double unique, double touched);

// That a tile's windows cover; L1 catches those that they share.
double window_pixels(const Work *work);

// Returns the cycles that the epilogue takes alone. `held_instructions` is 0, or what a fast one
// spends on a vector that it takes straight from registers, besides the formula.
double count_epilogue(Work *work, double held_instructions);

// A tile that the threads take a vector at a time, from its first load to its last store.
typedef struct {
    double instructions, trips; // for each vector; trips to L2 follow each other
    double input_rows;          // that those read; 0 where they read only the workspace
    struct {
        double instructions, trips, l2_bytes; // the first is of each warp
    } staging;                                // what the block does together before that
} VectorWork;

void count_vector_tile(Work *work, VectorWork counts);

// What most steps that read each tap or term by itself take.
VectorWork term_by_term(const Work *work);
