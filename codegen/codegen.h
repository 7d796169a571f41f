// From a verified schedule to a bundle: CUDA text, machine code, and the tables that it reads.
#pragma once

#include "codegen/binary/machine_code.h"
#include "codegen/tables/layout.h"

// Whether a kernel's source was generated with this version's tile code.
bool codegen_is_current(const char *source, Arena *arena);

// Where a block of the fused kernel keeps its step and ticket, as WEFT_VIRTUAL_LABELS takes it.
const char *codegen_task_labels(Arena *arena);

const char *codegen_kernel_source(const Program *program, const Schedule *schedule, Arena *arena);
MUST_CHECK Status codegen_kernel(const Program *program, const Schedule *schedule, const Gpu *gpu,
                                 Arena *arena, Kernel *out_kernel);

// The same kernel, but it also records a timeline: see TaskTimes in runtime/launch.h.
MUST_CHECK Status codegen_profiling_kernel(const Program *program, const Schedule *schedule,
                                           const Gpu *gpu, Arena *arena, Kernel *out_kernel);

// The program as it runs on one GPU.
typedef struct {
    const Gpu *gpu;
    Schedule schedule;
    Kernel kernel;
    const char **kernel_names; // by step, only where separate kernels share another plan's module
} Target;

// The bytes of the bundle file, for several GPUs or for one.
Bytes codegen_bundle_of(const Program *program, const Target *targets, int target_count,
                        Arena *arena);
Bytes codegen_bundle(const Program *program, const Schedule *schedule, const Gpu *gpu,
                     const Kernel *kernel, Arena *arena);
