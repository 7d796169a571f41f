// What Weft knows about a GPU. Each description is a YAML file in this folder, compiled into the
// program; a user's own is given by its path.
#pragma once

#include "support/core/arena.h"

typedef struct {
    const char *name;    // as given to --gpu: "h100"
    const char *product; // "NVIDIA H100 SXM5 80 GB"
    int architecture;    // compute capability, 90 for sm_90
    int driver_version;  // the oldest that a kernel must load on: 12060 for CUDA 12.6; 0 if unknown

    int sm_count;
    int threads_per_sm;
    int registers_per_sm;
    int shared_bytes_per_sm;
    int shared_bytes_per_block; // the most that one block can opt in to
    int shared_bytes_reserved;  // what the driver takes from the SM for each block
    double l2_mib;
    double memory_gib;
    int first_instruction_cache_kib; // nearest to each warp scheduler
    int instruction_cache_kib;       // the last level before L2

    double clock_mhz;
    double mma_flop_per_sm_cycle;   // dense fp16 mma.sync with fp32 accumulation, as reached
    double wgmma_flop_per_sm_cycle; // the same for wgmma; 0 where it is not to be used
    double l2_gb_per_s;
    double dram_gb_per_s;
    double l2_bytes_per_sm_cycle; // the most that one SM can pull from L2

    double shared_latency_cycles;
    double mma_latency_cycles;
    double l2_latency_cycles;
    double l2_crossing_cycles; // more for the far half of an L2 that has two; else 0
    double dram_latency_cycles;

    // From one tiny dependent step to the next, its own load and store included.
    double stream_step_us;  // kernels in a stream
    double graph_step_us;   // kernels in a CUDA graph
    double counter_step_us; // fence, atomic add and spin inside one kernel

    // From a kernel's end to the end of the next one's griddepcontrol.wait, in a graph.
    double dependent_launch_us;
} Gpu;

// By its fastest instruction.
static inline double gpu_flop_per_sm_cycle(const Gpu *gpu) {
    return gpu->wgmma_flop_per_sm_cycle > gpu->mma_flop_per_sm_cycle ? gpu->wgmma_flop_per_sm_cycle
                                                                     : gpu->mma_flop_per_sm_cycle;
}

// `name_or_path` is a built-in name, or the path of a YAML file. An unknown name lists the known.
MUST_CHECK Status gpu_load(const char *name_or_path, Arena *arena, Gpu *out_gpu);

// Every built-in description, sorted by name.
MUST_CHECK Status gpu_load_built_in(Arena *arena, Gpu **out_gpus, int *out_count);
