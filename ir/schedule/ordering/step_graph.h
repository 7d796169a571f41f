// Which steps need which others' results, whatever the schedule.
#pragma once

#include "ir/schedule/tiling.h"
#include "support/bits.h"

typedef struct {
    const Ints *sources; // by step: those that write what it reads
    BitTable ancestors;  // [a][b]: step a needs step b, however indirectly
} StepGraph;

StepGraph step_graph_of(const Program *program, Arena *arena);

// The fewest groups that a group must wait for, each named by its last step, ascending. `lasts` is
// by step, and names its group so.
Ints awaited_groups(const StepGraph *graph, Group group, const int *lasts, Arena *arena);
