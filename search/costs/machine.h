// A program on a GPU, with the costs that do not depend on a tiling.
#pragma once

#include "ir/schedule/ordering/step_graph.h"
#include "search/costs/technique.h"
#include "tiles/parts/work.h"

typedef struct Machine Machine;
typedef struct Candidate Candidate;

// Changes the costs of a step's candidates to what experience says.
typedef struct {
    void (*correct)(void *context, const Machine *machine, const Problem *problem,
                    Candidate *candidates, int count);
    void *context;
} Corrector;

struct Machine {
    const Program *program;
    const Gpu *gpu;
    int sm_count; // that the program may use
    uint64_t without;
    Corrector corrector; // may be empty
    StepGraph graph;     // only that of a CostModel has one

    bool has_linked_models;  // see linked_models()
    bool weights_stay_in_l2; // from one launch to the next
    double mean_step_bytes;  // see touched_bytes()
    double weights_latency_us;
    double cold_code_us; // for a kernel's first launch in a run, where weights push code out of L2
    double code_trip_us; // for code that a fused kernel's SM lacks, in the mean
    double trip_us;      // to the further half of L2 and back
    double fetch_us;     // from a task's last store until its block has the next
    double signal_us; // from a task's last store until all that wait for it have seen it, roughly
    double launch_us; // from a kernel's stores landing, or its signal to start early, to the next's
                      // start
    double block_start_us; // from there to a block's first instruction
};

// `most_sms` is 0 for all of them, and `without` has a bit for each technique left out.
Machine machine_of(const Program *program, const Gpu *gpu, int most_sms, uint64_t without);

static inline bool machine_lacks(const Machine *machine, Technique technique) {
    return machine->without >> technique & 1;
}

enum { FENCE_CYCLES = 120 }; // besides its trip to L2

bool fits_in_l2(const Gpu *gpu, double bytes);

// What each block of `shape` may use.
int block_registers(const Gpu *gpu, KernelShape shape);
int block_shared_bytes(const Gpu *gpu, KernelShape shape); // dynamic
