#include "search/costs/machine.h"

#include "search/costs/traffic.h"
#include "support/numbers.h"

#include <math.h>

enum { MOST_REGISTERS = 255, BLOCK_START_CYCLES = 300, FETCH_CYCLES = 150 };

// On so many SMs, the mean miss costs as much as a cold launch. Fitted to profiles of the Orin.
static const double CODE_QUEUE_SMS = 16;

// The share of L2 that one kind of data can count on; the rest streams through.
static const double L2_SHARE = 0.6;

int block_registers(const Gpu *gpu, KernelShape shape) {
    int registers = gpu->registers_per_sm / (kernel_threads(shape) * shape.blocks_per_sm);
    return (int)min_i64(registers - registers % 8, MOST_REGISTERS);
}

int block_shared_bytes(const Gpu *gpu, KernelShape shape) {
    int share = gpu->shared_bytes_per_sm / shape.blocks_per_sm - gpu->shared_bytes_reserved;
    return (int)min_i64(share, gpu->shared_bytes_per_block) - STATIC_SHARED_BYTES;
}

bool fits_in_l2(const Gpu *gpu, double bytes) {
    return bytes <= L2_SHARE * gpu->l2_mib * (1 << 20);
}

Machine machine_of(const Program *program, const Gpu *gpu, int most_sms, uint64_t without) {
    double weight_bytes = 0, cycle_us = 1 / gpu->clock_mhz, trip_us = trip_cycles(gpu) * cycle_us;
    FOR_EACH (Step, step, program->steps)
        weight_bytes += (double)step_weight_bytes(program, step);
    Machine machine = {program,
                       gpu,
                       most_sms ? (int)min_i64(most_sms, gpu->sm_count) : gpu->sm_count,
                       without,
                       .weights_stay_in_l2 = fits_in_l2(gpu, weight_bytes),
                       .trip_us = trip_us,
                       .block_start_us = BLOCK_START_CYCLES * cycle_us};
    for (int step = 0; step < program->steps.count; step++) {
        Problem problem = problem_of(program, step);
        machine.mean_step_bytes += touched_bytes(&problem) / program->steps.count;
    }
    for (int model = 0; model < program->models.count; model++)
        machine.has_linked_models |= linked_models(program, model).first < model;
    machine.weights_latency_us =
        machine.weights_stay_in_l2 ? trip_us : gpu->dram_latency_cycles * cycle_us;
    machine.cold_code_us = machine.weights_stay_in_l2 ? 0 : 1.5 * machine.weights_latency_us;
    // The first SM to want code that weights have pushed out of L2 queues behind them at DRAM.
    machine.code_trip_us = trip_us + CODE_QUEUE_SMS * machine.cold_code_us / machine.sm_count;
    // The stores land and the fence returns; then the counter is raised, and a poll sees it.
    machine.fetch_us = 2 * trip_us + (FENCE_CYCLES + FETCH_CYCLES) * cycle_us;
    machine.signal_us = fmax(gpu->counter_step_us, machine.fetch_us + 2.2 * trip_us);
    // The published step has a block's start, a load and a store in it.
    machine.launch_us = fmax(gpu->graph_step_us - 2 * trip_us - machine.block_start_us, 0);
    return machine;
}
