// A task as the learned model and the tuning records see it.
#pragma once

#include "search/costs/candidates.h"
#include "search/learning/records.h"

// For a candidate that has not been corrected.
Features task_features(const Machine *machine, const Problem *problem, const Candidate *candidate);

// The same for the same work, in whatever model or bundle.
const char *task_key(const Problem *problem, const Candidate *candidate, Arena *arena);
