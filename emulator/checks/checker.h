// What the checks remember: who knows what (ordering.c) and who touched what (accesses.c).
#pragma once

#include "emulator/checks/clock.h"
#include "emulator/machine/checks.h"

_Static_assert(CHECKED_BLOCK_LIMIT == 1 << (32 - AGENT_THREAD_BITS), "an Agent names every block");

// How far a release, an acquire or a fence reaches.
typedef enum { WITHIN_BLOCK, WITHIN_GPU, REACHES } Reach;

typedef struct {
    Clock *known;                // what happens before the thread's next access
    Clock *observed[REACHES];    // released to it through relaxed reads; a fence makes it known
    Clock *fenced[REACHES];      // what it knew at its last fence; a relaxed write releases that
    uint32_t fenced_at[REACHES]; // 0 if there was none
    uint32_t proxy_fenced_at;
    uint32_t bulk_groups; // that it has committed
} ThreadOrder;

typedef enum __attribute__((packed)) {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_IN_FLIGHT, // a write
    ACCESS_READ_IN_FLIGHT
} AccessKind;

typedef enum __attribute__((packed)) { WEAK, STRONG_IN_BLOCK, STRONG_IN_GPU } Strength;

// An access to some bytes of one granule, which a later one may still conflict with.
typedef struct {
    Agent agent;
    uint32_t time;
    uint32_t instruction;
    uint16_t bytes; // a bit for each
    AccessKind kind;
    Strength strength;
} Record;

typedef struct Cell {
    Record *records;
    uint16_t count, capacity;
} Cell;

// A granule that an asynchronous unit has touched, and the group or the phase that covers it.
typedef struct {
    uint32_t granule, time, group;
} InFlight;

typedef ARRAY(InFlight) InFlights;

typedef struct BlockChecks {
    ThreadOrder *threads;
    uint32_t barrier_time; // of the latest that the whole block passed
    Cell *cells;           // of shared memory
    uint16_t *written;
    // These two are made when they are first needed.
    InFlights *in_flight;  // by the agent's number in the block, oldest first
    uint32_t *ready_after; // by warp and register: how many groups of wgmma must have ended
} BlockChecks;

enum { CAPACITY_CLASSES = 16 };

struct Checker {
    Arena *arena;
    uint32_t now;
    Map released; // the Clock that each synchronising address holds
    ARRAY(BlockChecks *) blocks;
    void *spare_records[CAPACITY_CLASSES]; // free lists, by the logarithm of the capacity
};

static inline ThreadOrder *order_of(const Warp *warp, uint64_t lane) {
    return &warp->block->checks->threads[thread_of(warp, lane)];
}

static inline Agent agent_of(const Warp *warp, uint64_t lane) {
    return thread_agent(warp->block->index, thread_of(warp, lane));
}

// Judges, and marks, one granule's part of a global access by a kernel that overlaps another.
bool overlap_visit(const Place *place, size_t granule, const Record *access);

// Judges an access by an asynchronous unit, which `agent` stands for, and records it.
bool check_in_flight(const Place *place, AccessKind kind, Agent agent);

void asynchrony_start_block(Block *block);

// What the lanes know grows by `learnt`.
void ordering_learn(Warp *warp, LaneMask mask, Clock *learnt);
Clock **ordering_released_in_block(const Place *place);

// The synchronising side of a strong access.
void ordering_read(const Place *place);
void ordering_write(const Place *place, bool continues_sequence);
