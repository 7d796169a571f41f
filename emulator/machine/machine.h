// The running state of a launch: its blocks, their warps, and each warp's divergent paths.
#pragma once

#include "emulator/machine/launch.h"
#include "emulator/machine/pages.h"
#include "support/numbers.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MAX_WARPS = 32, WARPGROUP = 4, BARRIERS = 16, REMEMBERED_POLLS = 8 };

// For hot code that must be specialised for its constant arguments.
#define INLINE static inline __attribute__((always_inline))

typedef struct Block Block;
typedef struct Checker Checker;

typedef struct {
    LaunchPlan plan;
    int threads_per_block, warps_per_block;
    size_t shared_bytes;
    Checker *checker; // NULL unless checks are on
    // Blocks hand over after every atomic, so that neighbouring work goes to different blocks.
    bool interleaves;
    pthread_mutex_t strong_lock; // held over each atomic, volatile or ordered access
    atomic_bool stopped;
    Fault *fault; // belongs to whoever set `stopped`
} Launch;

typedef enum {
    PATH_READY,
    PATH_GATHERING, // at a .sync instruction that other lanes have yet to reach
    PATH_AT_BARRIER,
    PATH_AWAITING, // an mbarrier's phase, or the rest of its warpgroup; `at` is tried again
    PATH_PARKED,   // spinning on memory; `at` follows the poll
} PathState;

// Lanes that stand at the same instruction.
typedef struct {
    const Instruction *at;
    LaneMask lanes;
    PathState state;
} Path;

// What a strong load saw, to tell a spin from work and to tell when the spin is worth resuming.
typedef struct {
    const Instruction *at;
    LaneMask lanes;
    int repeats, bytes;
    uint64_t first_address;
    const uint8_t *watched[LANES];
    uint8_t seen[LANES][16];
} Poll;

// One cp.async that has been issued and has not landed.
typedef struct {
    const Instruction *at;
    LaneMask lanes;
    uint32_t groups[LANES];  // how many groups each lane had committed before it
    uint32_t targets[LANES]; // offsets into the block's shared memory
    uint8_t read_bytes[LANES];
    const uint8_t *sources[LANES];
} AsyncCopy;

struct Warp {
    _Alignas(HOST_LINE_BYTES) char *banks[BANKS];
    LaneMask active; // the path that is running, which is not among `paths`
    LaneMask alive;
    bool is_checked;
    int index;
    Block *block;
    Launch *launch;
    uint32_t *local;   // word w of lane l is at [w * LANES + l], as on hardware
    uint32_t *returns; // likewise, for each function, the instruction to go back to

    AsyncCopy *copies; // oldest first
    int copy_count, copy_capacity;

    int path_count;
    Path paths[LANES];
    uint32_t committed_groups[LANES];
    LaneMask arrived[BARRIERS];

    uint32_t product_groups; // of wgmma, that it has committed
    bool has_wgmma_fence;
    bool has_products_in_flight;    // kept only in a checked launch
    const Instruction *failed_wait; // its latest look at an mbarrier, if that was in vain

    int patience; // polls that may repeat before the warp parks again
    int poll_count, oldest_poll;
    uint64_t writes_at_last_poll;
    Poll polls[REMEMBERED_POLLS];
};

typedef struct {
    const Instruction *first_arrival; // NULL while nobody waits
    int first_thread;
    int thread_count;            // 0 for the whole block
    int true_count, false_count; // of a reduction's predicates
} Barrier;

struct Block {
    Launch *launch;
    uint64_t index;
    uint32_t coordinates[3];
    Warp *warps;
    uint8_t *shared;      // registers and local memory follow it
    size_t storage_bytes; // of all three
    int live_warps, next_warp;
    int fuel;        // branches left before the block must give way
    bool yielding;   // to go back to the scheduler
    uint64_t writes; // instructions that have changed global memory
    uint64_t clock;
    Random random;
    struct BlockChecks *checks;
    Barrier barriers[BARRIERS];
};

// A warp's banks of registers lie one after another.
static inline size_t bank_bytes(const Program *program, Bank kind) {
    return (size_t)round_up(program->slot_counts[kind] * (int64_t)slot_bytes(kind),
                            HOST_LINE_BYTES);
}

static inline void *operand_data(const Warp *warp, Operand operand) {
    return warp->banks[operand.bank] + operand.offset;
}

static inline uint64_t read_lane(const Warp *warp, Operand operand, uint64_t lane) {
    const void *data = operand_data(warp, operand);
    switch (operand_kind(operand)) {
    case BANK_WORD: return ((const uint32_t *)data)[lane];
    case BANK_WIDE: return ((const uint64_t *)data)[lane];
    default: return *(const LaneMask *)data >> lane & 1;
    }
}

static inline void write_predicate(const Warp *warp, Operand operand, LaneMask mask,
                                   LaneMask bits) {
    LaneMask *data = operand_data(warp, operand);
    *data = (*data & ~mask) | (bits & mask);
}

static inline void write_lane(const Warp *warp, Operand operand, uint64_t lane, uint64_t value) {
    switch (operand_kind(operand)) {
    case BANK_WORD: ((uint32_t *)operand_data(warp, operand))[lane] = (uint32_t)value; break;
    case BANK_WIDE: ((uint64_t *)operand_data(warp, operand))[lane] = value; break;
    default: write_predicate(warp, operand, 1u << lane, value & 1 ? ALL_LANES : 0);
    }
}

static inline int thread_of(const Warp *warp, uint64_t lane) {
    return warp->index * LANES + (int)lane;
}

// How many of the warp's groups a wgmma.wait_group is for.
static inline uint32_t wgmma_groups_awaited(const Warp *warp, const Instruction *at) {
    return (uint32_t)max_i64(0,
                             warp->product_groups - (int64_t)read_lane(warp, at->operands[0], 0));
}

// scheduler.c
void launch_prepare(const LaunchPlan *plan, Fault *fault, Launch *out_launch);

// warp.c

// What a handler returns when it has put all of the running lanes back among the paths.
extern const Instruction path_ends;

// Takes the ready lanes of the lowest rank. They may run until they reach `out_rank_limit`.
const Instruction *warp_take_path(Warp *warp, uint32_t *out_rank_limit);
bool warp_run(Warp *warp); // until no path is ready; false if none was
void warp_add_path(Warp *warp, const Instruction *at, LaneMask lanes, PathState state);
void warp_wake(Warp *warp, PathState state);
const Path *warp_find_path(const Warp *warp, PathState state);

// The lanes of `mask` wait at `resume`; those that the guard of `at` left out go on after it.
const Instruction *warp_suspend(Warp *warp, const Instruction *at, LaneMask mask,
                                const Instruction *resume, PathState state);

// block.c
typedef enum { BLOCK_FINISHED, BLOCK_YIELDED, BLOCK_OUT_OF_FUEL, BLOCK_PARKED } BlockOutcome;

Block *block_new(Launch *launch); // NULL if the host is out of memory
void block_free(Block *block);

// The same, in the caller's memory.
size_t block_bytes(const Launch *launch);
Block *block_make(Launch *launch, void *memory);
void block_unmake(Block *block);

void block_start(Block *block); // as the block numbered `index`
BlockOutcome block_run(Block *block);
void block_wake(Block *block, PathState state);
void block_report_stuck(const Block *block); // when no path is ready and none is polling

// polls.c

// Takes what a strong load, or an atomic that changed nothing, has just seen. True if the lanes
// are spinning and should park.
bool poll_is_spin(Warp *warp, const Poll *poll);
bool polls_wake_if_changed(Warp *warp);
const Poll *polls_most_repeated(const Warp *warp);

// fault.c

// Stops the launch. The message gains the thread and its place in the code.
PRINTF_LIKE(5)
const Instruction *fault(const Warp *warp, const Instruction *at, uint64_t lane, CUresult error,
                         const char *format, ...);

typedef struct {
    char text[512];
} Description;

// "block (1,0,0) thread (5,0,0), `ld.global.f32` at PTX line 40 (conv.cuh:12)"
Description describe_thread(const Launch *launch, uint64_t block, int thread,
                            const Instruction *at);
void split_index(uint64_t index, const uint32_t shape[3], uint32_t out_coordinates[3]);
