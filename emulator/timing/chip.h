// The state of the timing model: the chip, and the kernels, blocks and warps that are on it.
#pragma once

#include "emulator/timing/memory/code_cache.h"
#include "emulator/timing/memory/l2.h"
#include "emulator/timing/model/timing.h"

// A cycle with the reason for waiting until then. The later of two is the greater.
typedef int64_t Moment;

static inline Moment moment(Cycle cycle, Stall cause) {
    return cycle << 4 | cause;
}

static inline Cycle cycle_of(Moment moment) {
    return moment >> 4;
}

typedef struct {
    CodeCache code;
    Calendar issue, logic, floating, special, tensor;
    int warps;
} WarpScheduler;

typedef struct {
    WarpScheduler schedulers[SCHEDULERS];
    Calendar load_store; // a slot is a pass through shared memory or L1
    Calendar tags;       // of L1; a slot is a line
    Calendar requests, replies, fences;
    Cache l1;
    CodeCache code;
    Cycle code_settled;             // when all the code that it has asked for is there
    Cycle answers[LINES_IN_FLIGHT]; // a ring, of the latest requests to L2
    int oldest_answer;
    int half;                                   // of L2
    int blocks, warps, registers, shared_bytes; // in use
    int carveout_bytes;                         // changes only while it is empty
    const struct Run *latest_run;
} Sm;

typedef struct TimedBlock TimedBlock;

// When a warp's committed groups of asynchronous work end, and all that it has issued.
typedef struct {
    int64_t count;
    Cycle ends[8], end; // a ring
} TimedGroups;

enum { TIMED_MBARRIERS = 64 }; // any more share their times

typedef struct {
    // What prefetch.c needs comes first, in one line of the host's cache.
    _Alignas(HOST_LINE_BYTES) Warp *warp;
    TimedBlock *block;
    Sm *sm;
    WarpScheduler *scheduler;
    Moment *scoreboard; // when each register is ready
    const char *registers;
    const Cost *next_cost; // of the instruction at which it last stopped
    int scoreboard_bytes;

    Counters *counters;

    // Between control instructions, ptxas is taken to have found the best order.
    Moment floor; // nothing issues before it
    Cycle front;  // the latest issue
    unsigned issued;
    int code_line;                       // of its latest instruction, from the kernel's first
    Cycle last_access[2], last_store[2]; // in global and shared memory, whose order must be kept

    Cycle loads_end, shared_end, copies_end;
    Cycle strong_sent; // when the strong access that it stands at left for L2, or 0
    unsigned barriers; // a bit for each that it waits at
    unsigned groups;
    bool is_on_agenda, awaits_kernel;

    Cycle recent[REORDERING];
    Cycle group_ends[16]; // a ring, of cp.async groups
    TimedGroups products, bulk;
    Cycle product_started; // its latest wgmma
    double slots_owed;     // a part of one, to its tensor core
} TimedWarp;

struct TimedBlock {
    Block *block;
    struct Run *run;
    Sm *sm;
    TimedBlock *next, *next_spare;
    bool has_signalled; // that dependent kernels may start
    Cycle stores_end, end, barrier_arrivals[BARRIERS];
    Cycle phase_ends[TIMED_MBARRIERS][2]; // by parity
    TimedWarp warps[];
};

// An activity under way.
typedef struct Run {
    Activity *activity;
    Ints followers;
    int unmet;             // how many activities it must still wait for to start
    struct Run *leader;    // which it may overlap, by programmatic dependent launch
    bool is_idle, is_over; // all its own work is done; and so is its leader's
    Cycle earliest, start;
    Cycle last_exit, end; // of its blocks; and of their stores

    Launch launch;
    Arena arena;
    Slab *slabs; // which hold its blocks
    uint64_t block_count, started, signalled, finished;
    TimedBlock *blocks, *spare_blocks;
    Counters counters;
    bool *has_preloaded;     // by SM
    Cycle *preload_arrivals; // by half of L2 and line of code; 0 until it is asked for
} Run;

typedef enum { DUE_WARP, DUE_BLOCK_END, DUE_START, DUE_END } DueKind;

typedef struct {
    Cycle cycle;
    uint64_t order; // breaks ties
    DueKind kind;
    void *subject;
} Due;

struct Chip {
    const Gpu *gpu;
    int blocks_per_sm;
    Sm *sms;
    L2 l2;
    Calendar dispatch;
    Cycle now;
    Slab *spare_slabs;

    // During chip_run().
    Arena scratch;
    ARRAY(Due) agenda; // a heap
    uint64_t agenda_order;
    Run *runs;
    ARRAY(Run *) dispatching; // kernels with blocks to start, oldest first
    int64_t idle_polls;       // since anything was written
    Fault *fault;
    const char *upcoming_registers; // of the warp whose turn is next
    const int *upcoming_lines;      // those of them that are yet to be prefetched; may be NULL
};

// agenda.c
void agenda_add(Chip *chip, Cycle cycle, DueKind kind, void *subject);
Due agenda_take(Chip *chip); // the earliest
void agenda_add_warp(Chip *chip, TimedWarp *warp, Cycle cycle);

// activities.c
void run_signalled(Chip *chip, Run *run, Cycle cycle); // by one more of its blocks
Cycle leader_visible(const Chip *chip, const Run *run);

// blocks.c
void blocks_dispatch(Chip *chip);
void block_signal(Chip *chip, TimedBlock *block, Cycle cycle);
void block_retire(Chip *chip, TimedBlock *block);
void blocks_free(Chip *chip, Run *run);

// pipeline.c
void warp_take_turn(Chip *chip, TimedWarp *warp);

// prefetch.c
void prefetch_turns(Chip *chip); // those that are due next

// A few at a time, since the host drops prefetches that come in a burst.
INLINE void prefetch_registers(Chip *chip) {
    const int *lines = chip->upcoming_lines;
    if (!lines || *lines == END_OF_LINES)
        return;
    for (int i = 0; i < LINES_PER_PREFETCH; i++)
        prefetch_line(chip->upcoming_registers + lines[i]);
    chip->upcoming_lines += LINES_PER_PREFETCH;
}

static inline Cycle next_issue(const TimedWarp *warp) {
    return max_i64(warp->front, cycle_of(warp->floor));
}

// Nothing more issues before `until`.
static inline void warp_hold(TimedWarp *warp, Moment until) {
    warp->floor = max_i64(warp->floor, until);
}

// Notes an issue, and blames the time since the latest one on its cause.
static inline void warp_advance(TimedWarp *warp, Moment issue) {
    Cycle waited = max_i64(0, cycle_of(issue) - warp->front), *stalls = warp->counters->stalls;
    warp->front += waited;
    stalls[STALL_ISSUE] += waited > 0;
    stalls[issue & 15] += waited - (waited > 0);
}

// A request for L2 takes `slots` of the SM's port, once few enough others are in flight.
static inline Cycle leave_sm(TimedWarp *warp, Cycle time, int slots) {
    Sm *sm = warp->sm;
    time = max_i64(time, sm->answers[sm->oldest_answer]);
    return calendar_take(&sm->requests, time, slots);
}

static inline Cycle note_answer(Sm *sm, Cycle answer) {
    sm->answers[sm->oldest_answer] = answer;
    sm->oldest_answer = sm->oldest_answer + 1 < LINES_IN_FLIGHT ? sm->oldest_answer + 1 : 0;
    return answer;
}

// hopper.c
void time_asynchronous(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask);
void resume_awaiting(Chip *chip, TimedWarp *running); // those whose paths it may have woken

// instructions.c
void preload_code(Chip *chip, Sm *sm, Run *run);                  // as a block is placed there
void fetch_code(Chip *chip, TimedWarp *warp, int line_in_kernel); // as the warp moves to that line

// requests.c
Moment time_memory(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask, Moment ready);
void time_fence(Chip *chip, TimedWarp *warp, const Instruction *at);

// Sends off a strong access to global memory and returns when it reaches L2; 0 for any other.
Cycle send_strong_access(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                         Moment ready);
