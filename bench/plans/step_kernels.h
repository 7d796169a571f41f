// Single steps as kernels on a device, outside any bundle: for cuDNN's rows and the studies.
//
//     StepChoice *choices = fastest_alone(program, gpu, arena);          //
//     search/plans/separate/alone.h TRY(allocate_slots(workload, choices, &slots));
//     TRY(load_step_kernels(workload, choices, count, kernels));         // any of the choices
//     TRY(bind_step_kernel(workload, slots, &kernels[i]));
//     TRY(launch_step_kernel(device, &kernels[i], stream));
#pragma once

#include "bench/row.h"
#include "codegen/source/step_kernels.h"

typedef struct {
    StepChoice choice;
    CUfunction function;
    unsigned blocks, shared_bytes;
    StepLaunch argument;
} StepKernel;

// Gives an address to every slot (ir/schedule/schedule.h), with the constants filled in. Arena
// space is reused on the terms that each model's steps run one after the other. `choices` has one
// for every step.
MUST_CHECK Status allocate_slots(const Workload *workload, const StepChoice *choices,
                                 CUdeviceptr **out_slots);

// The addresses of the models' inputs and outputs, by the bundle's tensor number.
CUdeviceptr *port_addresses(const Workload *workload, const CUdeviceptr *slots);

// Compiles the choices together.
MUST_CHECK Status load_step_kernels(const Workload *workload, const StepChoice *choices, int count,
                                    StepKernel *out_kernels);

// Points the kernel at its buffers. A copy of a kernel may be bound to others.
MUST_CHECK Status bind_step_kernel(const Workload *workload, const CUdeviceptr *slots,
                                   StepKernel *kernel);

MUST_CHECK Status launch_step_kernel(const Device *device, const StepKernel *kernel,
                                     CUstream stream);
