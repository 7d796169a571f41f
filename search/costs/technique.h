// What a search may be told to leave out, to see what each is worth. A set of them has a bit for
// each of these, and then one for each place in the registry of tile methods.
#pragma once

#include <stdint.h>

typedef enum {
    TECHNIQUE_ORDER,    // otherwise tasks go in the order that they become ready
    TECHNIQUE_TILINGS,  // otherwise each step takes what is fastest alone
    TECHNIQUE_SHAPES,   // otherwise a block has 8 warps, and an SM two blocks
    TECHNIQUE_LEARNING, // otherwise the analytic model stands uncorrected
    TECHNIQUE_SPLITS,
    TECHNIQUE_BANDS,     // otherwise a step has one counter
    TECHNIQUE_ROUNDS,    // otherwise a ticket is one round of rows
    TECHNIQUE_PIPELINES, // otherwise two stages hold the weights
    TECHNIQUE_PREFETCH,  // otherwise L2 is not asked for a task's weights during its wait
    TECHNIQUE_PADDING,   // of patches
    TECHNIQUE_GROUPS,
    TECHNIQUE_FLAGS, // otherwise splits meet by a fence and a counter
    TECHNIQUE_COUNT,
} Technique;

enum { TECHNIQUE_BITS = 64 };

const char *technique_name(int bit);      // NULL where that bit has no technique
uint64_t technique_bit(const char *name); // 0 for any other word

uint64_t wgmma_techniques(void); // the methods that use it

// Those that separate kernels can do without too.
uint64_t techniques_of_every_plan(void);
