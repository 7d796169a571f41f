// What the runtime and the kernel say to each other. Device code reads this file too, so it is
// plain C with no includes. It is part of the bundle format.
#pragma once

// A region is one allocation. These come first; then each model's weights, arena, inputs, outputs.
enum { REGION_CONTROL, REGION_TASKS, REGION_STEPS, REGION_WAITS, FIXED_REGION_COUNT };

// A kernel's parameters may take 4 KB. A kernel declares only as many regions as it has.
enum { MAX_REGIONS = 500 };
#ifndef LAUNCH_REGIONS
#define LAUNCH_REGIONS MAX_REGIONS
#endif

// A model that is spread over runs has a region with no memory. In the place of its address stands
// the phase that this launch computes, or ALL_PHASES.
enum { ALL_PHASES = -1 };

typedef struct {
    unsigned long long signals; // the address of the instance's Signals
    unsigned long long watched; // a bit for each model whose end is signalled
    unsigned serial, unused;    // differs from that of the launch before

    unsigned long long models; // a bit for each model to run
    unsigned poll_limit;       // polls with no progress anywhere before a block gives up
    unsigned notes_times;      // whether to fill in the times of Control
    unsigned long long regions[LAUNCH_REGIONS];
} Launch;

// REGION_CONTROL starts with this, and the counters follow. All of it is zero between launches.
// It fills whole 128-byte lines, so that taking a ticket does not contend with polling a counter.
typedef struct {
    unsigned next_ticket;
    unsigned blocks_out;
    unsigned gave_up; // stops every block; the host reports it and zeroes the region
    unsigned stuck_step, stuck_counter;
    unsigned unused[25];
    unsigned long long inverted_start_ns; // so that the earliest is a maximum too
    unsigned long long finishes_ns[64];   // by model; the host zeroes these after reading them
    unsigned tasks_done[64];              // by watched model
} Control;

// Why a launch that ran to its end has not given the model's answer. An earlier one may cause a
// later one.
enum { FAULT_INPUT_RANGE, FAULT_OVERFLOW, FAULT_INDEX, FAULT_KIND_COUNT };

// In the host's memory, so that the host can look while the kernel runs, and needs no copy after.
typedef struct {
    unsigned gave_up;
    unsigned finished[64];             // by model: the serial of the last launch that watched it
    unsigned faults[FAULT_KIND_COUNT]; // 0, or 1 more than the first step that had it
} Signals;

// A profiling build ends REGION_CONTROL with one of these for each ticket. Times are the low bits
// of the GPU's clock, which ticks every 32 ns on Hopper and may tick every 1024 ns before it.
enum { PHASE_TAKEN, PHASE_READY, PHASE_SUMMED, PHASE_STORED, PHASE_COUNT };
typedef struct {
    unsigned phases_ns[PHASE_COUNT];
    unsigned sm;
} TaskTimes;
