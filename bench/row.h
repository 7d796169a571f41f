// A row of the benchmark is one way of running all of a bundle's models once. Every row takes and
// gives the models' own tensors, in their ONNX types and layouts, in device memory.
#pragma once

#include "bench/device/device.h"
#include "compiler/pipeline.h"

// What every row is made from.
typedef struct {
    Device *device;     // NULL while rows are only prepared
    const char *folder; // of the bundle
    const WeftBundle *bundle;
    const Gpu *gpu;         // that it was compiled for
    const Graph *graphs;    // by model, after the passes
    const Program *program; // the same, lowered
    SearchOptions search;   // the other plans are tuned as the bundle was
    Arena *arena;
    void (*progress)(const char *message);
    void (*notice)(const char *message);
    const char *gpu_folder;        // with that GPU's schedules
    const CompileSummary *summary; // from its report
    int gpu_index;                 // among the bundle's
    const char *plans_folder;      // keeps the searched schedules; may be NULL
} Workload;

typedef struct {
    const char *name;
    const char *skipped; // why the row cannot run here; the fields below are then unset
    const char *note;    // NULL, or what a reader should know about how it was set up
    void *state;
    const CUdeviceptr *tensors; // by the bundle's tensor number
    size_t device_bytes;
    double predicted_us; // 0 where the cost model has nothing to say
    const double *predicted_finishes_us;

    // Puts one run on `stream`. Other streams that it uses are forked from that one and joined.
    Status (*enqueue)(void *state, CUstream stream);

    // One run, waited for, that notes when each model finished, from the start of the run. It is
    // apart from the timed runs, which its probes would slow.
    Status (*probe)(void *state, CUstream stream, double *out_finishes_us);

    // May be NULL. Forgets the runs so far, and takes the batches of `values`, by tensor number.
    Status (*restart)(void *state, const Tensor *values);

    void (*release)(void *state); // may be NULL; called before the device is closed
} Row;

// Neighbours with one name are ways of running a row in the same memory, and the faster counts.
// Rows with one `state` differ only in name.
typedef ARRAY(Row) Rows;

// The emitted plan, and those that `plans` has a bit for. The workload needs no program for the
// emitted one alone.
MUST_CHECK Status add_plan_rows(const Workload *workload, unsigned plans, Rows *rows);

// The searching and compiling of just those that `plans` has a bit for. A `plans_folder` is filled
// whichever they are.
MUST_CHECK Status prepare_plan_rows(const Workload *workload, unsigned plans);

// `cudnn`, `cudnn_streams`, `cudnn_graph` and `cudnn_streams_graph`; each is there, skipped or not.
void add_cudnn_rows(const Workload *workload, Rows *rows);

// Compiles their glue kernels, unless the rows would be skipped.
MUST_CHECK Status prepare_cudnn_rows(const Workload *workload);
