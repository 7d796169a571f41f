// Runs a schedule's profiling build, and reads the timeline that the device recorded.
#pragma once

#include "codegen/codegen.h"
#include "runtime/weft.h"
#include "search/trials.h"

// Launches all models as their inputs stand: a real GPU until a launch is typical, and the virtual
// one once, or twice if its caches are cold.
MUST_CHECK Status profile_instance(WeftInstance *instance, const Schedule *schedule, bool is_cold,
                                   Arena *arena, TaskSpans *out_spans);

// Compiles the profiling build and runs it on zeros, unless it spills too much to be worth it.
MUST_CHECK Status profile_schedule(const Program *program, const Schedule *schedule, const Gpu *gpu,
                                   int device, Arena *arena, Timeline *out_timeline);

// How long a run of a finished target takes on zeros: the median, on a real GPU.
MUST_CHECK Status time_target(const Program *program, const Target *target, int device,
                              double *out_us, bool *out_is_measured);

// NVRTC takes SIGINT for itself, and would end the program with the best so far unwritten. So it is
// held back while NVRTC runs, and while the driver starts threads, which inherit that.
void hold_interrupts(bool is_held);
