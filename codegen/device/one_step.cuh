// A kernel that runs one step, a task to a block, for the plans of separate kernels.
#pragma once

#include "codegen/device/guard.cuh"
#include "runtime/launch.h"
#include "tiles/parts/device/task.cuh"

DEVICE void await_kernel_before() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void let_next_kernel_in() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// For Kernel::set_sizes(), after which the compiler knows the field.
template <class Field, class... Words> DEVICE void set_words(Field &field, Words... words) {
    const int all[] = {int(words)...};
    static_assert(sizeof all == sizeof field);
    memcpy(&field, all, sizeof field);
}

// With programmatic dependent launch a kernel starts, and fetches its weights, while the one before
// it still runs. It lets the next one in only after its own wait, so at most one is ever waiting.
// Waiting blocks hold SMs that other models could use, so a kernel may put that off to its
// epilogue.
template <class Kernel, bool RECORDS_TIMELINE> struct KernelTurn {
    const StepLaunch &launch;
    const Job &job;
    Arrival arrival;
    bool is_all_finite;

    DEVICE void note(int phase) const {
        if (!RECORDS_TIMELINE || threadIdx.x != 0)
            return;
        TaskTimes *times = (TaskTimes *)launch.task_times + blockIdx.x;
        times->phases_ns[phase] = unsigned(nanoseconds());
        times->sm = sm_number();
    }

    DEVICE void begin_epilogue() const {
        if (launch.signals_late)
            let_next_kernel_in();
        note(PHASE_SUMMED);
    }
    // For a loading warp, which leaves the rest of the wait to the others.
    static DEVICE void wait_to_load() {
        await_kernel_before();
    }
    DEVICE bool wait_for_inputs() {
        Arrival::prefetch<Kernel>(job);
        await_kernel_before();
        if (!launch.signals_late)
            let_next_kernel_in();
        arrival.note_start<Kernel>(job);
        note(PHASE_READY);
        return true;
    }
};

// False for a task with no item. A kernel starts only once the one before has had its own wait, so
// the count can be read before this one's, unless that very kernel writes it. The first block
// always waits, which keeps that true for the next kernel.
template <class Kernel> DEVICE bool keep_present_items(const DeviceGuard &guard, Job &job) {
    if (guard.follows_count)
        await_kernel_before();
    const int all_rows = job.task.row_count;
    job.task.row_count = present_rows(guard, job.task, load_relaxed((const unsigned *)guard.count));
    if (Kernel::CLEARS_ITEMS)
        clear_absent_rows<Kernel>(job, all_rows, guard.cleared_bytes);
    if (!job.task.row_count && blockIdx.x == 0)
        await_kernel_before();
    return job.task.row_count;
}

template <class Kernel, bool RECORDS_TIMELINE> DEVICE void run_one_step(const StepLaunch &launch) {
    Job job = {launch.step}; // never copied: each field is read from the arguments where it is used
    DeviceGrid grid = launch.grid;
    Kernel::set_sizes(job.step, grid);
    job.signals = launch.signals;
    DeviceTask &task = job.task;
    task.step = launch.step_number;
    int rest = blockIdx.x;
    task.split = peel(rest, job.step.splits, grid.by_splits);
    task.tile = task.arrival_counter = rest;
    task.first_column =
        peel(rest, grid.tiles_per_strip, grid.by_tiles_per_strip) * job.step.tile_vectors * LANES;
    const int row =
        peel(rest, grid.strips_per_batch, grid.by_strips_per_batch) * job.step.tile_rows;
    task.first_row = rest * grid.rows_per_batch + row;
    task.row_in_batch = row;
    task.batch[1] = peel(rest, job.step.extent[1], job.step.by_extent[1]);
    task.batch[0] = rest;
    task.row_count = min(job.step.tile_rows, grid.rows_per_batch - row);
    task.prefetches_weights = job.step.prefetches_weights && row == 0;
    KernelTurn<Kernel, RECORDS_TIMELINE> turn = {
        launch, job, {(unsigned *)launch.arrival_counters}};
    turn.note(PHASE_TAKEN);
    IF_POSSIBLE (Kernel::TRAITS & TRAIT_IS_COUNTED,
                 !keep_present_items<Kernel>(launch.guard, job)) {
        for (int phase = PHASE_READY; phase < PHASE_COUNT; phase++)
            turn.note(phase);
        return;
    }
    Kernel::template start<Kernel>(job, turn);
    finish_task<Kernel>(job, turn);
    if (RECORDS_TIMELINE)
        __syncthreads();
    turn.note(PHASE_STORED);
}
