// How far each step lies from its model's longest chain.
#pragma once

#include "search/costs/candidates.h"

// For each step, the longest chain of work that follows it.
double *time_after(const Machine *machine, const Candidate *const *choices, Arena *arena);

// The steps that could take twice as long and not hold their model up: a shortcut's projection.
bool *find_slack(const Machine *machine, const Candidates *candidates, Arena *arena);
