// Launches the microbenchmarks' kernels, and reads their times.
#pragma once

#include "bench/kit/program/probes/facts.h"
#include "bench/kit/program/probes/probe.h"

enum { MIB = 1 << 20 };

typedef struct {
    Device *device;
    const Gpu *gpu;
    bool is_rehearsal; // the virtual GPU runs every kernel, but briefly
    CUmodule module;
    CUstream stream;
    CUevent start, end;
    CUdeviceptr memory, result;
    unsigned memory_bytes; // many times L2
} Rig;

typedef struct {
    const char *kernel;
    int blocks, threads;
    unsigned set_bytes;
    int repeats;
    unsigned offset_bytes; // of its set in the rig's memory
    bool starts_early;     // by programmatic dependent launch
    CUstream stream;       // NULL for the rig's
} Launch;

typedef struct {
    double time_us, cycles, busy_us;
    unsigned counter;
    bool shares_sm; // the first two blocks ran on one
} Reading;

// A figure, or a curve of one at each of `points`.
typedef struct {
    const char *key; // NULL ends a list
    Status (*measure)(const Rig *rig, double *out_value);
    bool starts_early;
    Status (*measure_at)(const Rig *rig, int point, double *out_value);
    const int *points; // 0 ends them
} Microbenchmark;

extern const Microbenchmark RATE_MICROBENCHMARKS[], LINK_MICROBENCHMARKS[],
    CODE_SIZE_MICROBENCHMARKS[], HOPPER_MICROBENCHMARKS[];

MUST_CHECK Status rig_compile(const Gpu *gpu, Arena *arena, const void **out_image);
MUST_CHECK Status rig_open(Device *device, const Gpu *gpu, Rig *out_rig);

static inline int repeats(const Rig *rig, int real, int rehearsed) {
    return rig->is_rehearsal ? rehearsed : real;
}

unsigned power_of_two_below(double bytes);

MUST_CHECK Status enqueue(const Rig *rig, const Launch *launch);

// These time `graph` if there is one, else `launch`.
MUST_CHECK Status read_once(const Rig *rig, const Launch *launch, CUgraphExec graph,
                            Reading *out_reading);
MUST_CHECK Status read_median(const Rig *rig, const Launch *launch, CUgraphExec graph,
                              Reading *out_reading);
MUST_CHECK Status cycles_per_repeat(const Rig *rig, Launch launch, double *out_cycles);
