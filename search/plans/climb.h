// Hill climbing, shared by the fused plan and those of separate kernels so that all get the same
// care. It first turns a few knobs from which every step's candidate follows, and then changes
// single steps.
#pragma once

#include "search/plans/options.h"
#include "search/plans/variant_choice.h"
#include "search/simulator/simulator.h"
#include "support/numbers.h"

typedef struct {
    double busy_weight;  // see candidate_score()
    double urgency;      // scales the model's claim on the next ticket
    double lookahead_us; // see Unit
    double late_from_us; // a kernel that takes so long signals late: see Tiling
} Knobs;

typedef struct {
    Knobs knobs[MAX_MODELS];
    int most_variants; // fewer suit each step less well, and fit the instruction cache better
    const Candidates *candidates; // by step: those that the kernel's variants leave
    const Candidate **choices;    // by step
    double score, time_us;
} Solution;

typedef struct {
    const Machine *machine;
    const SearchOptions *search;
    Setting setting;
    const Candidates *candidates; // by step
    const bool *has_slack;        // by step, or NULL: off its model's longest chain
    Timing (*simulate_solution)(void *context, const Solution *solution);
    void *context;
    Arena *arena;             // of the candidates
    VariantIds kept_variants; // that the fused kernel holds in any case
    const Candidates *groups; // see list_group_candidates()
} SearchSpace;

static inline bool is_in_group(const Solution *solution, int step) {
    const Tiling *tiling = &solution->choices[step]->tiling;
    return is_grouped(tiling) || tiling->earlier_steps;
}

double step_busy_weight(const SearchSpace *space, const Solution *solution, int step);

// A plausible candidate for a group with so many earlier steps.
// It is never `present`, and NULL if there is no other.
const Candidate *pick_candidate(const Candidates *candidates, int earlier_steps,
                                const Candidate *present, double busy_weight, Random *random);

// A copy of `candidates` in which each kept step has its own tiling and no other.
Candidates *pin_candidates(const Machine *machine, const Candidates *candidates,
                           const PartialSchedule *partial, Arena *arena);

// The best of a few settings of the knobs. Its score is infinite if no kernel can run every step.
Solution first_solution(const SearchSpace *space);

// Takes another space's solution, or what its knobs give in this one, if either is better.
void try_solution(const SearchSpace *space, const Solution *other, Solution *best);

// How many simulations of this solution fit in `effort`, a number of simulated tasks.
int affordable_trials(const SearchSpace *space, const Solution *solution, double effort);

void turn_knobs(const SearchSpace *space, int trials, Random *random, Solution *solution);
void retile_steps(const SearchSpace *space, int trials, Random *random, Solution *solution);

static inline bool is_interrupted(const SearchOptions *search) {
    return search->is_interrupted && search->is_interrupted();
}
