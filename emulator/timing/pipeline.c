// One turn of a warp: each instruction is given its time and then run.
#include "emulator/timing/chip.h"

#include <inttypes.h>

enum {
    TURN_CYCLES = 128,          // how far a warp may run ahead of the others
    CODE_PREFETCH_DISTANCE = 8, // in instructions
    DEADLOCK_POLLS = 1 << 22,
    LONGEST_SLEEP_NS = 1000000, // as the PTX ISA gives it
};

INLINE Moment operands_ready(const TimedWarp *warp, const Cost *cost) {
    const uint32_t *sources = cost->registers + cost->result_count;
    Moment ready = 0;
    for (int i = 0; i < LEAST_SOURCES; i++)
        ready = max_i64(ready, warp->scoreboard[sources[i]]);
    for (int i = cost->result_count + LEAST_SOURCES; i < cost->register_count; i++)
        ready = max_i64(ready, warp->scoreboard[cost->registers[i]]);
    return ready;
}

// When only some lanes are written, the others may still be on their way.
INLINE void set_results(TimedWarp *warp, const Cost *cost, LaneMask mask, Moment ready) {
    Moment *scoreboard = warp->scoreboard, kept = mask != warp->warp->alive ? INT64_MAX : 0;
    for (int i = 0; i < cost->result_count; i++)
        scoreboard[cost->registers[i]] = max_i64(scoreboard[cost->registers[i]] & kept, ready);
}

INLINE Moment time_arithmetic(TimedWarp *warp, const Cost *cost, Unit unit, Moment ready) {
    WarpScheduler *scheduler = warp->scheduler;
    Stall cause = unit == UNIT_TENSOR ? STALL_TENSOR : STALL_ARITHMETIC;
    Cycle start = cycle_of(ready);
    if (unit == UNIT_LOGIC) { // half of all arithmetic, and its slots are whole cycles
        int64_t last_slot =
            calendar_take(&scheduler->logic, start / HALF_RATE_INTERVAL, cost->unit_slots);
        start = max_i64(start, (last_slot - (cost->unit_slots - 1)) * HALF_RATE_INTERVAL);
    } else if (unit != UNIT_INTEGER) {
        Calendar *pipe = unit == UNIT_TENSOR  ? &scheduler->tensor
                         : unit == UNIT_FLOAT ? &scheduler->floating
                                              : &scheduler->special;
        Cycle last_slot = calendar_book(pipe, start, cost->unit_slots);
        if (cost->unit_slots != 1)
            last_slot -= (Cycle)((cost->unit_slots - 1) * pipe->slot_cycles);
        start = max_i64(start, last_slot);
    }
    Cycle issue = calendar_take(&scheduler->issue, start, cost->issues);
    if (issue > warp->front) {
        warp_advance(warp, ready);
        warp_advance(warp, moment(start, cause));
        warp_advance(warp, moment(issue, STALL_ISSUE));
    }
    return moment(issue + cost->latency, cause);
}

static Cycle copies_awaited(const TimedWarp *warp, const Instruction *at, LaneMask mask) {
    if (at->flags & FLAG_WAIT_ALL)
        return warp->copies_end;
    uint64_t pending = read_lane(warp->warp, at->operands[0], first_lane(mask));
    if (pending >= warp->groups || pending >= COUNT_OF(warp->group_ends))
        return 0;
    return warp->group_ends[(warp->groups - 1 - pending) % COUNT_OF(warp->group_ends)];
}

static void arrive_at_barrier(TimedWarp *warp, const Instruction *at, LaneMask mask) {
    uint64_t id = read_lane(warp->warp, sources_of(at)[0], first_lane(mask)) % BARRIERS;
    Cycle *latest = &warp->block->barrier_arrivals[id];
    *latest = max_i64(*latest, max_i64(warp->front, warp->shared_end));
    warp->barriers |= at->flags & FLAG_ARRIVE_ONLY ? 0 : 1u << id;
}

static Cycle sleep_cycles(const Chip *chip, const TimedWarp *warp, const Instruction *at,
                          LaneMask mask) {
    int64_t ns = (uint32_t)read_lane(warp->warp, at->operands[0], first_lane(mask));
    return (Cycle)((double)min_i64(ns, LONGEST_SLEEP_NS) * chip->gpu->clock_mhz / 1000);
}

static Moment time_control(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                           Moment ready) {
    warp_advance(warp, ready);
    Cycle issue = calendar_take(&warp->scheduler->issue, warp->front, 1);
    warp_advance(warp, moment(issue, STALL_ISSUE));
    warp_hold(warp, moment(issue + 1, STALL_ISSUE));
    if (!mask)
        return warp->floor;
    switch (at->op) {
    case OP_BRA:
    case OP_BRX:
    case OP_CALL:
    case OP_RET: warp_hold(warp, moment(issue + TAKEN_BRANCH_CYCLES, STALL_BRANCH)); break;
    case OP_CP_WAIT: warp_hold(warp, moment(copies_awaited(warp, at, mask), STALL_GLOBAL)); break;
    case OP_FENCE: time_fence(chip, warp, at); break;
    case OP_BARRIER: arrive_at_barrier(warp, at, mask); break;
    case OP_SLEEP:
        warp_hold(warp, moment(issue + sleep_cycles(chip, warp, at, mask), STALL_SLEEP));
        break;
    case OP_SIGNAL_DEPENDENTS: block_signal(chip, warp->block, issue); break;
    case OP_AWAIT_KERNEL:
        warp_hold(warp, moment(leader_visible(chip, warp->block->run), STALL_OTHER_KERNEL));
        break;
    case OP_READ_SPECIAL:
        warp->warp->block->clock = at->special == SPECIAL_GLOBALTIMER
                                       ? (uint64_t)((double)issue * 1000 / chip->gpu->clock_mhz)
                                       : (uint64_t)issue;
        break;
    default: time_asynchronous(chip, warp, at, mask);
    }
    return warp->floor;
}

// Other blocks can tell when a strong access happens, so it runs at the very cycle that it arrives.
static bool must_wait(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                      Moment ready) {
    const Run *leader = warp->block->run->leader;
    if (warp->strong_sent)
        return false;
    Cycle due = cycle_of(ready) > chip->now + TURN_CYCLES ? cycle_of(ready) : 0;
    if (!due && mask && at->flags & FLAG_STRONG && at->op != OP_FENCE)
        due = send_strong_access(chip, warp, at, mask, ready);
    if (due)
        agenda_add_warp(chip, warp, due);
    else
        warp->awaits_kernel = at->op == OP_AWAIT_KERNEL && mask && leader && !leader->is_over;
    return due || warp->awaits_kernel;
}

// Gives the instruction its time. False if the warp must first let others catch up.
INLINE bool time_instruction(Chip *chip, TimedWarp *warp, const Instruction *at, const Cost *cost,
                             LaneMask mask) {
    Moment ready = operands_ready(warp, cost);
    Counters *counters = warp->counters;
    if (cost->unit != UNIT_NONE) {
        if (cost->code_line != warp->code_line)
            fetch_code(chip, warp, cost->code_line);
        Cycle *passed = &warp->recent[warp->issued % REORDERING];
        ready = max_i64(ready, max_i64(warp->floor, moment(*passed, STALL_ISSUE)));
        if (cost->unit >= UNIT_MEMORY && must_wait(chip, warp, at, mask, ready))
            return false;
        if (cost->unit == UNIT_CONTROL)
            ready = time_control(chip, warp, at, mask, ready);
        else if (cost->unit == UNIT_MEMORY && mask)
            ready = time_memory(chip, warp, at, mask, ready);
        else
            ready = time_arithmetic(warp, cost, mask ? cost->unit : UNIT_INTEGER, ready);
        *passed = warp->front;
        warp->issued++;
    }
    counters->instructions[cost->unit]++;
    if (cost->unit == UNIT_TENSOR && mask)
        counters->tensor_slots += cost->unit_slots;
    if (mask)
        set_results(warp, cost, mask, ready);
    return true;
}

// After a barrier or an exit, which may have let other warps go.
static void release_barriers(Chip *chip, TimedWarp *running) {
    TimedBlock *block = running->block;
    for (int i = 0; i < block->run->launch.warps_per_block; i++) {
        TimedWarp *warp = &block->warps[i];
        FOR_LANES (id, warp->barriers) {
            if (block->block->barriers[id].first_arrival)
                continue;
            Cycle last = max_i64(block->barrier_arrivals[id], running->front);
            warp->barriers &= ~(1u << id);
            warp_hold(warp, moment(last + BARRIER_CYCLES, STALL_BARRIER));
            if (warp != running)
                agenda_add_warp(chip, warp, next_issue(warp));
        }
    }
}

// False if the turn is over.
static bool run_path(Chip *chip, TimedWarp *timed, const Instruction *at, uint32_t rank_limit) {
    Warp *warp = timed->warp;
    const Instruction *code = warp->launch->plan.program->code.items;
    const Cost *costs = warp->launch->plan.costs;
    const LaneMask active = warp->active;
    bool goes_on = true;
    while (at->rank < rank_limit) {
        LaneMask mask =
            active & (*(const LaneMask *)operand_data(warp, at->guard) ^ at->guard_flip);
        timed->next_cost = &costs[at - code];
        prefetch_registers(chip);
        prefetch_bytes(at + CODE_PREFETCH_DISTANCE, sizeof *at);
        prefetch_line(timed->next_cost + CODE_PREFETCH_DISTANCE);
        goes_on = time_instruction(chip, timed, at, timed->next_cost, mask);
        if (!goes_on)
            break;
        Op op = at->op;
        at = mask ? at->run(warp, at, mask) : at + 1;
        if (mask && (op == OP_BARRIER || op == OP_EXIT))
            release_barriers(chip, timed);
        else if (mask && (op == OP_MBARRIER_ARRIVE || op == OP_BULK_COPY || op == OP_WGMMA_COMMIT))
            resume_awaiting(chip, timed);
    }
    if (at != &path_ends)
        warp_add_path(warp, at, active, PATH_READY);
    return goes_on;
}

// Every poll is simulated, since it takes time at L2 that others want.
static void resume_spinning(Chip *chip, TimedWarp *timed) {
    Warp *warp = timed->warp;
    warp_wake(warp, PATH_PARKED);
    agenda_add_warp(chip, timed, next_issue(timed));
    if (++chip->idle_polls < DEADLOCK_POLLS)
        return;
    const Poll *poll = polls_most_repeated(warp);
    fault(warp, poll->at, first_lane(poll->lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "deadlock: nothing was written during %d polls, like this one of 0x%" PRIx64,
          DEADLOCK_POLLS, poll->first_address);
}

static bool is_stuck(const TimedBlock *block) {
    for (int i = 0; i < block->run->launch.warps_per_block; i++)
        if (block->warps[i].is_on_agenda || block->warps[i].awaits_kernel)
            return false;
    return true;
}

static void stop_running(Chip *chip, TimedWarp *warp) {
    TimedBlock *block = warp->block;
    block->end = max_i64(block->end, next_issue(warp));
    if (warp_find_path(warp->warp, PATH_PARKED))
        resume_spinning(chip, warp);
    else if (block->block->live_warps == 0)
        agenda_add(chip, block->end, DUE_BLOCK_END, block);
    else if (is_stuck(block))
        block_report_stuck(block->block);
}

void warp_take_turn(Chip *chip, TimedWarp *warp) {
    Block *block = warp->warp->block;
    uint64_t writes_before = block->writes;
    warp->is_on_agenda = false;
    block->fuel = INT32_MAX;
    for (bool goes_on = true; goes_on && !chip->fault->error;) {
        uint32_t rank_limit;
        const Instruction *at = warp_take_path(warp->warp, &rank_limit);
        if (at == &path_ends)
            stop_running(chip, warp);
        goes_on = at != &path_ends && run_path(chip, warp, at, rank_limit);
    }
    if (block->writes != writes_before)
        chip->idle_polls = 0;
}
