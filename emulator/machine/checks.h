// The checks that cost time: uninitialised reads and races. The general handlers report every
// access and every synchronisation here. A checked launch runs on one host thread.
#pragma once

#include "emulator/machine/place.h"

// Called for every launch; sets `launch->checker` if its plan asks for these checks.
void checks_start_launch(Launch *launch, Arena *arena);
void checks_end_launch(Launch *launch);
void checks_start_block(Block *block);

// Each comes before the access itself, and returns false after a fault.
bool check_read(const Place *place);
bool check_write(const Place *place, const void *new_bytes);
bool check_update(const Place *place); // an atomic
bool check_copy_issued(const Place *target);

void checks_copy_landed(Warp *warp, uint64_t lane, uint32_t shared_offset, int bytes);
void checks_fence(Warp *warp, const Instruction *at, LaneMask mask);
void checks_await_kernel(Warp *warp, LaneMask mask);

// What the `arrived` lanes of each warp have done or seen comes before all that the `waiting` do.
void checks_synchronise(Block *block, const LaneMask arrived[MAX_WARPS],
                        const LaneMask waiting[MAX_WARPS]);

// The asynchronous proxy. What one of its units touches in shared memory is in flight until a wait
// covers it: that of the warpgroup, of the thread that stores, or at the mbarrier of a load.
bool check_product_read(const Place *place);
bool check_bulk_read(const Place *place);
bool check_bulk_write(const Place *place, const Place *mbarrier, bool parity);
void checks_proxy_fence(Warp *warp, LaneMask mask);
void checks_product_issued(Warp *warp, const Instruction *at);
void checks_products_awaited(Warp *warp, uint32_t groups); // the first so many
void checks_bulk_commit(Warp *warp, LaneMask mask);
void checks_bulk_awaited(Warp *warp, LaneMask mask, uint32_t may_be_pending);
void checks_phase_awaited(const Place *mbarrier, LaneMask mask, bool parity);

// Before each instruction of a warp that has products in flight.
bool check_registers(Warp *warp, const Instruction *at, LaneMask mask);
