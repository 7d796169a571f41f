// Stands in for the calls of cuDNN and cuBLASLt that need a GPU, so that tuning, streams and graphs
// run on the virtual one. It knows nothing of the plan: it reads back the descriptors that it is
// given, and launches a plain kernel that does what the libraries document.
#pragma once

#include "bench/cudnn/calls/calls.h"
#include "bench/device/device.h"
#include "gpus/gpu.h"
#include "tests/unit/cudnn/stand_in/job.h"

typedef struct {
    CUstream stream;
    const void *workspace;
} Use;

typedef struct {
    bool works[CALL_KIND_COUNT]; // the other APIs refuse everything
    bool refuses_epilogues;
    Libraries real;
    Device *device;
    CUfunction kernel;
    ARRAY(Use) uses; // of a workspace, by each launch
    int live_objects;
} StandIn;

// The libraries' functions take no context.
extern StandIn stand_in;

// Of each API's methods, the first is the fastest, and wrong: it computes nothing.
Libraries stand_in_open(const Libraries *real, Device *device, const Gpu *gpu);

// For backend.c.
void stand_in_for_backend(Libraries *libraries);
void stand_in_launch(const Job *job, CUstream stream, const void *workspace);

struct cudnnContext {
    CUstream stream;
};

static inline int element_bytes_of(cudnnDataType_t type) {
    return type == CUDNN_DATA_INT8 ? 1 : type == CUDNN_DATA_HALF ? 2 : 4;
}
