// From an address to the bytes that it names, with the checks of bounds and alignment.
#pragma once

#include "emulator/machine/machine.h"

// One lane's access, once it is known to be legal.
typedef struct {
    const Instruction *at;
    Warp *warp;
    uint64_t lane;
    Space space;      // never generic; constant memory counts as global
    uint64_t address; // in that space
    int bytes;
    uint8_t *host;          // of the first byte
    Allocation *allocation; // in global memory
} Place;

typedef struct {
    int position; // among the instruction's addresses
    Space space;
    int bytes, alignment;
    bool writes;
} Request;

// False after a fault.
bool locate(Warp *warp, const Instruction *at, uint64_t lane, Request request, Place *out_place);
bool locate_address(Warp *warp, const Instruction *at, uint64_t lane, uint64_t address,
                    Request request, Place *out_place);

void place_read(const Place *place, void *out_bytes);
void place_write(const Place *place, const void *bytes);

// A strong load, or an atomic that changes nothing, may be one turn of a spin.
void poll_start(Poll *poll, const Instruction *at);
void poll_add(Poll *poll, const Place *place);
const Instruction *poll_finish(Warp *warp, const Poll *poll, LaneMask mask); // what to run next
