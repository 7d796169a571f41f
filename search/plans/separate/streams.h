// Separate kernels as the task simulator sees them: what each waits for under a plan.
#pragma once

#include "search/plans/climb.h"

enum { MOST_BARRIERS = 8 };

// A barrier holds, for each model, how many of its steps come before it. They need not be sorted:
// the n-th barrier is every model's n-th lowest cut.
typedef struct {
    int count;
    int cuts[MAX_MODELS][MOST_BARRIERS];
} Barriers;

typedef struct {
    const Machine *machine;
    PlanKind plan;
    bool starts_early;
    bool keeps_signals; // the tilings say which kernels signal late, and not the knobs
    Barriers barriers;
} Streams;

typedef struct {
    Schedule schedule;
    Timing timing;      // predicted
    TaskSpans timeline; // by ticket
} StepPlan;

Timing simulate_streams(const Streams *streams, const Solution *solution);

// The schedule of a solution, played.
MUST_CHECK Status finish_streams(const Streams *streams, const Solution *solution, Arena *arena,
                                 StepPlan *out_plan);
StepPlan replay_streams(const Machine *machine, const Schedule *schedule, Arena *arena);
