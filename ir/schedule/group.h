// A group is a run of steps that one task computes, each from the result of the one before. Its
// tiling and its tasks are those of its last step, and the earlier steps have none.
#pragma once

#include "ir/schedule/tiling.h"

// The tiling of every step of a group but the last.
extern const TileMethod grouped_method;
#define GROUPED_TILING                                                                             \
    { .method = &grouped_method, .splits = 1 }

static inline bool is_grouped(const Tiling *tiling) {
    return tiling->method == &grouped_method;
}

// `tilings` is by step.
static inline int last_of_group(const Tiling *tilings, int step) {
    while (is_grouped(&tilings[step]))
        step++;
    return step;
}

static inline const Step *problem_first_step(const Problem *problem) {
    return &problem->program->steps.items[problem->group.first_step];
}

// Whether each step reads rows that the one before alone writes, and nothing else that the group
// writes.
bool is_chain(const Problem *problem);

// Whether a step's result reaches memory: it is the last, or a step outside the group reads it.
bool is_stored(const Problem *problem, const Step *step);

// The rows of one of a chain's steps that some rows of its last step need.
Span rows_needed(const Problem *problem, const Step *step, Span last_rows);

int64_t problem_weight_bytes(const Problem *problem);
