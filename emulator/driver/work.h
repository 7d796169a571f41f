// What a stream is given to do, and graphs of it. Streams and events stand for places in a graph:
// a capture's, or the context's queue of timed work.
#pragma once

#include "emulator/timing/model/timing.h"

typedef enum { WORK_KERNEL, WORK_COPY, WORK_FILL, WORK_EVENT, WORK_WAIT, WORK_NOTHING } WorkKind;

// Each side is on the host if it has a pointer, else on the device.
typedef struct {
    void *host_target;
    const void *host_source;
    CUdeviceptr target, source;
    size_t bytes;
    uint32_t value; // of a fill
    size_t value_bytes;
} Transfer;

typedef struct {
    WorkKind kind;
    Ints after;                            // earlier work in the same graph
    bool starts_early;                     // programmatic dependent launch
    bool is_inside_graph, prints_counters; // once it is queued
    WhatIf what_if;                        // likewise
    CUfunction kernel;
    LaunchPlan plan;
    Transfer transfer;
    CUevent event; // to record, or for a graph to wait for
} Work;

static inline bool work_takes_time(const Work *work) {
    return work->kind == WORK_KERNEL || work->kind == WORK_COPY || work->kind == WORK_FILL;
}

typedef struct {
    Arena arena;
    ARRAY(Work) work; // in an order that `after` allows
    uint32_t serial;  // an executable graph has that of its original
} WorkGraph;

// The work that must end before whatever comes next.
typedef struct {
    struct Capture *capture; // NULL outside one
    Ints latest;             // in the graph's arena, and never changed in place
} Frontier;

// Copies `work` in, to follow `after`, and returns the frontier that it makes.
Ints graph_add(WorkGraph *graph, const Work *work, Ints after);
Ints graph_join(WorkGraph *graph, Ints a, Ints b);

// Runs or queues the work, or records it if the stream is being captured.
CUresult work_submit(CUcontext context, CUstream stream, const Work *work);
CUresult work_submit_graph(CUcontext context, CUstream stream, const WorkGraph *graph);

// Runs all that is queued, and returns the fault if there is one.
CUresult queue_drain(CUcontext context);

CUresult transfer_check(CUcontext context, const Work *work);
CUresult transfer_run(CUcontext context, const Work *work);
