// The alternatives to the fused schedule: a kernel for each step or group, replayed as a CUDA
// graph. Each kernel has the block shape and tiling that suit it, with no limit on variants.
#pragma once

#include "search/plans/separate/streams.h"

typedef struct {
    StepPlan by_plan[PLAN_KIND_COUNT]; // all but the fused one
} SeparatePlans;

MUST_CHECK Status search_separate_plans(const Program *program, const Gpu *gpu,
                                        SearchOptions options, Arena *arena,
                                        SeparatePlans *out_plans);

// Searches the tiling and the block shape of each step that is not kept.
MUST_CHECK Status complete_separate_schedule(const Program *program, const Gpu *gpu,
                                             SearchOptions options, const PartialSchedule *partial,
                                             Arena *arena, Schedule *out_schedule);

// The timing and the timeline of a schedule of separate kernels.
MUST_CHECK Status replay_separate(const Program *program, const Schedule *schedule, const Gpu *gpu,
                                  SearchOptions options, Arena *arena, StepPlan *out_plan);
