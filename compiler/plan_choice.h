// Whether a bundle gets the fused kernel or a kernel for each step, and why.
#pragma once

#include "search/search.h"

typedef enum { REQUEST_AUTO, REQUEST_FUSED, REQUEST_SEPARATE, REQUEST_COUNT } PlanRequest;

const char *plan_request_name(PlanRequest request);
bool plan_request_parse(const char *name, PlanRequest *out_request);

// Priorities, deadlines and a limit on SMs act through the fused kernel's order and grid.
bool needs_fused_kernel(const ModelGoal *goals, int model_count, int64_t most_sms,
                        uint64_t without);
MUST_CHECK Status refuse_separate_kernels(const char *other_way);

typedef struct {
    bool is_separate;
    const char *reason; // follows the plan's name in a sentence
} PlanChoice;

// The share that the fused kernel must be predicted to gain; 0 where L2 holds the activations.
double doubt_of_fused(const Program *program, const Schedule *schedule, const Gpu *gpu);

PlanChoice choose_by_prediction(double fused_us, double separate_us, double doubt, Arena *arena);
PlanChoice choose_by_trial(double fused_us, double separate_us, bool is_measured, Arena *arena);
