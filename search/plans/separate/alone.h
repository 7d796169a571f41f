// Tilings for steps that each have an idle GPU to themselves.
#pragma once

#include "search/plans/options.h"

// For each step, what is predicted to be fastest on an idle GPU, for a program that has a schedule.
StepChoice *fastest_alone(const Program *program, const Gpu *gpu, Arena *arena);

// Likewise up to `few` for each step, but none for a step that repeats an earlier one.
MUST_CHECK Status best_few_alone(const Program *program, const Gpu *gpu, uint64_t without, int few,
                                 StepChoice *out_choices, int *out_count);
