// The analytic model: how long one task takes alone, and how much of each shared resource it uses.
// The tile method counts the task's work, and this adds what all methods share.
#pragma once

#include "search/costs/machine.h"

typedef struct {
    double setup_us; // addresses and the first weights, which can overlap the wait
    double head_us;  // until the first inputs arrive
    double body_us;  // the work, with the SM to itself
    double tail_us;  // the merge of split sums, and the epilogue until its last store is issued
    // The time for which it would occupy one SM, all of L2 and all of DRAM.
    double sm_us, l2_us, dram_us;
    double early_sm_us, early_l2_us; // the same for the set-up
    double weights_us;               // of DRAM, in the set-up of the tasks that read them first
    double code_bytes;               // that it runs in a fused kernel
} TaskCost;

static inline double task_latency_us(const TaskCost *cost) {
    return cost->head_us + cost->body_us + cost->tail_us;
}

TaskCost task_cost(const Machine *machine, const Problem *problem, const Tiling *tiling,
                   KernelShape shape);

// For a task that takes `factor` times as long as the model says.
void task_cost_scale(TaskCost *cost, double factor);
