// Each trial searches a schedule, runs it on a device, and learns from the time of
// every task in it. The fastest schedule that ran is the result.
#pragma once

#include "search/search.h"

typedef struct {
    const TaskSpan *spans; // by ticket, from the start of the launch
    bool is_measured;      // on a real GPU
} Timeline;

// When each model's last task ends.
void timeline_finishes(const Program *program, const TaskSpan *spans, int count,
                       double *out_finishes_us);

typedef struct {
    int count;
    // `out_timeline->spans` stays NULL for a schedule that is not worth running: its kernel spills.
    Status (*measure)(void *context, const Schedule *schedule, Arena *arena,
                      Timeline *out_timeline);
    // After each run: what it taught, how long it took, and the least so far.
    Status (*keep)(void *context, int trial, Records records, double total_us, double best_us);
    void *context;
    bool are_separate; // kernels, in place of the fused one
} Trials;

// Adds what it learns to `options->records`.
MUST_CHECK Status search_with_trials(const Program *program, const Gpu *gpu, SearchOptions *options,
                                     Trials trials, Arena *arena, Schedule *out_schedule);
