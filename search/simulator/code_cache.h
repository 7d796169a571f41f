// The SMs' instruction caches, as the task simulator sees them. A fused kernel is a few pieces of
// code, one for each variant, and a task fetches what its SM has lost of its piece.
#pragma once

#include "search/costs/candidates.h"

typedef struct {
    int *pieces; // by step
    int piece_count;
    float capacity_bytes;
    float first_miss_share; // of a piece that the SM last ran in the launch before
    float *fetched_bytes;   // by SM, so far
    float *fetched_at_use;  // by SM and piece: the same when it last ran, or 0
} CodeCaches;

CodeCaches code_caches_new(const Machine *machine, const Candidate *const *choices, Arena *arena);

// Returns the bytes that a task of the step must fetch.
float code_caches_run(CodeCaches *caches, int sm, int step, float code_bytes);

// The distinct kernels that a plan of separate ones has launched so far.
typedef ARRAY(uint64_t) LaunchedKernels;

// Notes the candidate's kernel among them.
bool is_first_launch(LaunchedKernels *launched, const Candidate *candidate, Arena *arena);
