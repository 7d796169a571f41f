// The task simulator: plays all the tasks of a plan on a described GPU, event by event. A block
// takes a task, sets it up, waits for its inputs, and runs it beside whatever else is on its SM.
#pragma once

#include "ir/schedule/schedule.h"
#include "search/costs/candidates.h"
#include "search/simulator/task_spans.h"

// Tasks that wait together: a band of the fused kernel, or a whole kernel of another plan.
typedef struct {
    int step, first_task, task_count;
    double urgency; // among units that are ready, the highest goes first
    // A block takes a unit that will be ready this soon rather than a less urgent one that is
    // ready now. It fetches the weights meanwhile.
    double lookahead_us;
    bool signals_late; // see Tiling
} Unit;

typedef struct {
    int before, after; // units
} Edge;

typedef ARRAY(Edge) Edges;

typedef struct {
    const Machine *machine;
    Setting setting;
    const Candidate *const *choices; // by step
    ARRAY(Unit) units;
    Edges edges;
    bool starts_early; // kernels use programmatic dependent launch
    int error_seed;    // 0, or else each step's time is off by a random factor
} Plan;

typedef struct {
    double total_us;
    double model_finishes_us[MAX_MODELS];
} Timing;

// What was played, in the order in which tasks were taken.
typedef struct {
    Arena *arena;
    Tasks order;
    TaskSpans spans;
} Trace;

// Builds the order as it goes. `trace` may be NULL.
Timing simulate(const Plan *plan, Trace *trace);

// A search finds plans whose steps just happen to mesh, which they will not on a device. So the
// time of a finished plan is the mean of several plays with errors. The trace has none.
Timing predict_timing(const Plan *plan, Trace *trace);

// The same for the order and the waits of a finished schedule. `choices` are those of its tilings.
Timing simulate_schedule(const Machine *machine, const Schedule *schedule,
                         const Candidate *const *choices, Trace *trace);
