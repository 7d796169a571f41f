// An mbarrier's eight bytes of shared memory. Their format is the virtual GPU's own.
#pragma once

#include "emulator/machine/place.h"

typedef struct {
    uint64_t expected : 20, pending : 20; // arrivals
    int64_t bytes : 22;                   // that are still to land
    uint64_t parity : 1;                  // of the current phase
    uint64_t is_uninitialised : 1;        // as fresh memory has it
} Mbarrier;

// Both are false after a fault.
bool mbarrier_locate(Warp *warp, const Instruction *at, uint64_t lane, uint64_t address,
                     Place *out_place);
bool mbarrier_update(const Place *place, int64_t arrivals, int64_t bytes);

// The address of an mbarrier instruction.
static inline uint64_t mbarrier_address(const Warp *warp, const Instruction *at, uint64_t lane) {
    return read_lane(warp, sources_of(at)[0], lane) + at->displacements[0];
}

// The parity of the phase that a wait is for. An arrival's result is its phase's parity.
static inline bool awaited_parity(const Warp *warp, const Instruction *at, uint64_t lane) {
    return read_lane(warp, sources_of(at)[1], lane) & 1;
}

static inline Mbarrier *mbarrier_at(const Place *place) {
    return (Mbarrier *)place->host;
}
