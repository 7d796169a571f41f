// The tilings worth trying for each step. A tiling that is fastest alone spreads a step thinly over
// the whole GPU; in company a leaner one may be better. Both ends, and what lies between, are kept.
#pragma once

#include "search/costs/task_cost.h"
#include "tiles/parts/candidates.h"

typedef enum { IN_FUSED_KERNEL, AS_OWN_KERNEL } Setting;

struct Candidate {
    KernelShape shape;
    Tiling tiling;
    TileGrid grid;
    TaskCost cost;
    Setting setting;
    int resident_blocks;
    int present_tasks; // with the usual count of items; the others end at once
    uint64_t variant;  // see variant_id()
    bool is_limited;   // as in Variant
    double alone_us;   // the whole step, on an idle GPU
    double busy_us;    // how long it denies the whole GPU to others
};

typedef ARRAY(Candidate) Candidates;

extern const Candidate grouped_candidate; // for every step of a group but the last

Candidate candidate_of(const Machine *machine, const Problem *problem, const Tiling *tiling,
                       KernelShape shape, Setting setting);

// Passes a step's candidates through the machine's corrector.
void correct_candidates(const Machine *machine, const Problem *problem, Candidate *candidates,
                        int count);

// The block shapes that fit the GPU.
typedef ARRAY(KernelShape) KernelShapes;
KernelShapes kernel_shapes(const Gpu *gpu, Arena *arena);

// What a search may use in blocks of that shape.
TileLimits tile_limits(const Machine *machine, KernelShape shape, Setting setting,
                       int registers_held_back);

// By step; NULL if some step has none. Steps that do the same work share their array.
Candidates *list_candidates(const Machine *machine, KernelShapes shapes, Setting setting,
                            int registers_held_back, Arena *arena);

// By step, for the groups that end with it; NULL if there are none at all.
Candidates *list_group_candidates(const Machine *machine, KernelShapes shapes, Setting setting,
                                  Arena *arena);

MUST_CHECK Status no_tile_fits(const Gpu *gpu);

// `busy_weight` is how much a microsecond of the whole GPU weighs against one of the step's own.
static inline double candidate_score(const Candidate *candidate, double busy_weight) {
    return candidate->alone_us + busy_weight * candidate->busy_us;
}

const Candidate *best_candidate(const Candidates *candidates, double busy_weight);
