// Which groups are stacks, and the sizes of their tiles.
#pragma once

#include "tiles/parts/groups/layers.h"
#include "tiles/stack/sizes.h"

bool supports_stack(const Problem *problem);

static inline bool converts_input(const Problem *problem) {
    StepKind kind = problem_first_step(problem)->kind;
    return kind == STEP_MAP || kind == STEP_LOOKUP || kind == STEP_FRAME;
}

// Of a stack's layer. The first has one only if it converts.
static inline const Step *layer_step(const Problem *problem, int layer) {
    return problem_first_step(problem) + layer - !converts_input(problem);
}

// Whether a conversion's rows are whole images, and not rows of them.
bool is_flattened(const Step *conversion);

Stack stack_of(const Problem *problem, const Tile *tile);
