// The fused kernel. Each block takes the next ticket, starts on that task's weights, waits for its
// counters, computes, and raises its own counter. Tickets follow a topological order, so the lowest
// unfinished task can always run, however many blocks are resident.
#pragma once

#include "codegen/device/guard.cuh"
#include "codegen/device/timeline.cuh"
#include "tiles/parts/device/task.cuh"

DEVICE Control *control_of(const Launch &launch) {
    return (Control *)launch.regions[REGION_CONTROL];
}

DEVICE unsigned *counters_of(const Launch &launch) {
    return (unsigned *)(control_of(launch) + 1);
}

DEVICE bool is_full(const Launch &launch, DeviceWait wait) {
    return load_acquire(counters_of(launch) + wait.counter) == wait.full_count;
}

// Each finished task takes a ticket, so a still ticket count means no progress anywhere. A clock
// would not do: it runs on while another process has the GPU.
DEVICE bool spin_until_full(const Launch &launch, const Job &job, DeviceWait wait) {
    constexpr unsigned POLLS_PER_CHECK = 256;
    Control *control = control_of(launch);
    unsigned idle_polls = 0, tickets_seen = 0;
    while (!is_full(launch, wait)) {
        if (!RARELY(++idle_polls % POLLS_PER_CHECK == 0))
            continue;
        if (load_relaxed(&control->gave_up))
            return false;
        unsigned tickets = load_relaxed(&control->next_ticket);
        if (tickets != tickets_seen) {
            tickets_seen = tickets;
            idle_polls = 0;
        } else if (idle_polls >= launch.poll_limit) {
            if (increment_relaxed(&control->gave_up) == 0) {
                control->stuck_step = job.task.step;
                control->stuck_counter = wait.counter;
                signal_gave_up(launch);
            }
            return false;
        }
    }
    return true;
}

// A block's turn at one task. The last thread takes the tickets, so that the last warp can fetch
// the next job while the first is still fencing this one's stores.
template <class Bundle> struct CounterTurn {
    const Launch &launch;
    const Job &job;
    Arrival arrival;
    unsigned next_ticket;
    PhaseClock<Bundle> clock;
    bool is_all_finite;

    DEVICE void take_ticket() {
        next_ticket = threadIdx.x == Bundle::THREADS - 1
                          ? increment_relaxed(&control_of(launch)->next_ticket)
                          : 0;
    }

    DEVICE DeviceWait wait_at(int index) const {
        if (index < INLINE_WAITS)
            return job.task.waits[index];
        const uint2 bits = load_constant_8(address_of_item(
            launch.regions[REGION_WAITS], job.task.first_wait + index, sizeof(DeviceWait)));
        return {int(bits.x), bits.y};
    }

    // A thread for each counter, so that several waits cost one trip to L2.
    DEVICE bool wait_for_inputs() {
        const int count = job.task.wait_count;
        bool is_ready = true;
        Arrival::prefetch<Bundle>(job);
        if (count) {
            int index = threadIdx.x;
#pragma unroll 1
            while (index < count && spin_until_full(launch, job, wait_at(index)))
                index += Bundle::THREADS;
            is_ready = __syncthreads_and(index >= count);
        }
        if (is_ready)
            arrival.note_start<Bundle>(job);
        clock.note(PHASE_READY);
        return is_ready;
    }

    // The atomic overlaps the epilogue. Any earlier, and ready work could be stranded behind a
    // block that is busy or still waiting.
    DEVICE void begin_epilogue() {
        take_ticket();
        clock.note(PHASE_SUMMED);
    }
};

// A step on its way to shared memory, in the registers of one warp.
struct StepFetch {
    static constexpr int CHUNKS = sizeof(DeviceStep) / 16, ROUNDS = (CHUNKS + 31) / 32;
    uint4 chunks[ROUNDS];

    template <class Bundle> DEVICE void start(const Launch &launch, int step) {
        const int lane = threadIdx.x % 32;
        const Address from =
            address_of_item(launch.regions[REGION_STEPS], step, sizeof(DeviceStep));
#pragma unroll
        for (int i = 0; i < ROUNDS; i++)
            chunks[i] = load_constant_16(from + 16 * min(lane + 32 * i, CHUNKS - 1));
        // The steps that come next: weights streaming through L2 have pushed them out.
        if (lane * LINE_BYTES < (Bundle::STEPS - step) * int(sizeof(DeviceStep)))
            prefetch_to_l2(from + lane * LINE_BYTES);
    }

    // Turns its offsets into addresses on the way.
    DEVICE void finish(const Launch &launch, Job &job) const {
        constexpr int CHUNKS_PER_ACCESS = sizeof(DeviceAccess) / 16;
#pragma unroll
        for (int i = 0; i < ROUNDS; i++) {
            int index = threadIdx.x % 32 + 32 * i;
            uint4 chunk = chunks[i];
            if (index < STEP_ACCESSES * CHUNKS_PER_ACCESS && index % CHUNKS_PER_ACCESS == 0) {
                Address address = launch.regions[chunk.z] + (Address(chunk.y) << 32 | chunk.x);
                chunk.x = unsigned(address);
                chunk.y = unsigned(address >> 32);
            }
            if (index < CHUNKS)
                store_shared_16(shared_address(&job.step) + 16 * index, chunk);
        }
    }
};

// One warp fetches the job that its last lane holds the ticket for, or the next of a model that
// this launch runs. It polls the task's counters once meanwhile: a busy GPU finds most of them
// full.
template <class Bundle>
DEVICE void fetch_job(const Launch &launch, unsigned ticket, int &fetched_step, Job &job) {
    constexpr int CHUNKS = sizeof(DeviceTask) / 16;
    constexpr int WAITS_AT = sizeof(DeviceTask) - sizeof(DeviceTask::waits);
    const int lane = threadIdx.x % 32;
    uint4 chunk;
    uint2 wait;
    for (;;) {
        ticket = __shfl_sync(~0u, ticket, 31);
        if (ticket >= Bundle::TASKS) {
            if (lane == 0)
                job.task.step = -1, job.task.model = 0;
            return;
        }
        const Address task = launch.regions[REGION_TASKS] + Address(ticket) * sizeof(DeviceTask);
        chunk = load_constant_16(task + 16 * min(lane, CHUNKS - 1));
        wait = load_constant_8_if(lane < INLINE_WAITS, task + WAITS_AT + lane * sizeof(DeviceWait));
        if (lane == 0 && ticket + 2 * gridDim.x < Bundle::TASKS)
            prefetch_to_l2(task + 2 * gridDim.x * sizeof(DeviceTask));
        if (launch.models >> __shfl_sync(~0u, chunk.y, 0) & 1)
            break;
        if (lane == 31)
            ticket = increment_relaxed(&control_of(launch)->next_ticket);
    }

    const int step = __shfl_sync(~0u, chunk.x, 0);
    StepFetch fetch = {}; // or ptxas keeps its registers through every task
    if (step != fetched_step)
        fetch.start<Bundle>(launch, step);
    const bool is_met = !wait.y || is_full(launch, {int(wait.x), wait.y});
    if (__all_sync(~0u, is_met) && lane == 0 && chunk.w <= INLINE_WAITS)
        chunk.w = 0; // the count of waits
    if (lane < CHUNKS)
        store_shared_16(shared_address(&job.task) + 16 * lane, chunk);
    if (step != fetched_step)
        fetch.finish(launch, job);
    fetched_step = step;
}

// What a block knows of the guards, in shared memory.
struct Guarded {
    int counted_model, items;
    int all_rows, cleared_bytes; // of the task
};

// For the thread that has fetched the job. A task that is left out has no rows.
template <class Bundle> DEVICE void apply_guard(const Launch &launch, Job &job, Guarded &guarded) {
    union {
        DeviceGuard guard;
        uint4 chunks[sizeof(DeviceGuard) / 16];
    };
    const Address from =
        address_of_item(launch.regions[REGION_STEPS] + Bundle::STEPS * sizeof(DeviceStep),
                        job.task.step, sizeof guard);
    UNROLLED (i, sizeof guard / 16)
        chunks[i] = load_constant_16(from + 16 * i);
    const int phase = guard.phase_region ? int(launch.regions[guard.phase_region]) : ALL_PHASES;
    guarded.all_rows = job.task.row_count;
    guarded.cleared_bytes = 0;
    if (phase != ALL_PHASES && phase != guard.phase)
        job.task.row_count = 0;
    if (!guard.region || !job.task.row_count)
        return;
    if (guarded.counted_model != job.task.model) {
        if (guard.counter >= 0 && !spin_until_full(launch, job, {guard.counter, 1})) {
            job.task.step = -1;
            return;
        }
        guarded.items = load_4(launch.regions[guard.region] + guard.count);
        guarded.counted_model = job.task.model;
    }
    job.task.row_count = present_rows(guard, job.task, guarded.items);
    guarded.cleared_bytes = guard.cleared_bytes;
}

template <class Bundle> DEVICE bool is_guarded(const Job &job) {
    return job.task.step >= 0 && Bundle::GUARDED_MODELS >> job.task.model & 1;
}

// A task that is left out still waits and raises its counter, since other waits may rest on its
// own.
template <class Bundle>
DEVICE bool run_task(const Job &job, const Guarded &guarded, CounterTurn<Bundle> &turn) {
    IF_POSSIBLE (Bundle::GUARDED_MODELS, is_guarded<Bundle>(job)) {
        IF_POSSIBLE (Bundle::CLEARS_ITEMS, guarded.cleared_bytes)
            clear_absent_rows<Bundle>(job, guarded.all_rows, guarded.cleared_bytes);
        if (!job.task.row_count) {
            const bool is_ready = turn.wait_for_inputs();
            turn.begin_epilogue();
            return is_ready;
        }
    }
    if (!Bundle::template start<Bundle>(job, turn))
        return false;
    finish_task<Bundle>(job, turn);
    return true;
}

// The last block out leaves the counters ready for the next launch, which may be a replay of a
// CUDA graph with the same arguments.
template <class Bundle> DEVICE void leave(const Launch &launch) {
    Control *control = control_of(launch);
    if (!__syncthreads_or(threadIdx.x == 0 && arrive(&control->blocks_out, gridDim.x)))
        return;
#pragma unroll 1
    for (int i = threadIdx.x; i < Bundle::COUNTERS; i += Bundle::THREADS)
        counters_of(launch)[i] = 0;
    if (threadIdx.x == 0)
        control->next_ticket = 0;
}

template <class Bundle> DEVICE void run_tasks(const Launch &launch) {
    constexpr int THREADS = Bundle::THREADS;
    __shared__ struct {
        Job job;
        Guarded guarded;
    } block;
    Job &job = block.job;
    if (Bundle::GUARDED_MODELS && threadIdx.x == THREADS - 32)
        block.guarded = {-1};
    if (launch.notes_times && threadIdx.x == 0)
        atomicMax(&control_of(launch)->inverted_start_ns, ~nanoseconds());
    if (threadIdx.x == 0)
        job.signals = launch.signals;
    CounterTurn<Bundle> turn = {launch, job, {counters_of(launch)}};
    turn.take_ticket();
    int fetched_step = -1;
    for (;;) {
        if (threadIdx.x >= THREADS - 32) {
            fetch_job<Bundle>(launch, turn.next_ticket, fetched_step, job);
            if constexpr (Bundle::GUARDED_MODELS != 0) {
                __syncwarp();
                if (threadIdx.x == THREADS - 32 && is_guarded<Bundle>(job))
                    apply_guard<Bundle>(launch, job, block.guarded);
            }
        }
        __syncthreads();
        if (job.task.step < 0)
            return leave<Bundle>(launch);

        turn.next_ticket = turn.arrival.earlier = 0; // frees their registers until they are needed
        turn.is_all_finite = true;
        turn.clock.note(PHASE_TAKEN);
        if (!run_task<Bundle>(job, block.guarded, turn))
            return;
        const int counter = job.task.counter, model = job.task.model, ticket = job.task.ticket;
        __syncthreads(); // every thread has stored
        turn.clock.note(PHASE_STORED);
        turn.clock.store(launch, ticket);
        if (threadIdx.x == 0) {
            increment_release(counters_of(launch) + counter);
            signal_task_done<Bundle>(launch, model);
            if (launch.notes_times)
                atomicMax(&control_of(launch)->finishes_ns[model], nanoseconds());
        }
    }
}
