// Chooses a schedule: the block shape, each step's tiling, and the order of all models' tasks. The
// cost model proposes and the task simulator decides. Effort is counted in simulated tasks, not
// seconds, so the same seed and records give the same schedule on any machine.
#pragma once

#include "search/plans/fused.h"
#include "search/simulator/task_spans.h"

// Refuses a schedule whose blocks do not fit the GPU as many times as it says.
MUST_CHECK Status schedule_check_fit(const Program *program, const Schedule *schedule,
                                     const Gpu *gpu);

// All predicted, in microseconds.
typedef struct {
    union {
        struct {
            double fused, sequential, multi_stream, stages, grouped_streams, branches;
        };
        double by_plan[PLAN_KIND_COUNT];
    };
    double lower_bound;
    double *model_finishes[PLAN_KIND_COUNT];
    TaskSpans timelines[PLAN_KIND_COUNT]; // by ticket
    Schedule best_separate;
} Prediction;

// Searches the plans of separate kernels, and predicts them and the schedule.
MUST_CHECK Status predict(const Program *program, const Schedule *schedule, const Gpu *gpu,
                          SearchOptions options, Arena *arena, Prediction *out_prediction);

// Puts the schedule in the place of the prediction's plan of the same kind.
MUST_CHECK Status predict_again(const Program *program, const Schedule *schedule, const Gpu *gpu,
                                SearchOptions options, Arena *arena, Prediction *prediction);
