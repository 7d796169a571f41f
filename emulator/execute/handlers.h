// The general handlers: every supported form of every instruction, a lane at a time, as the PTX ISA
// words it. ../vector has faster ones for the common forms, which fall back on these.
#pragma once

#include "emulator/machine/machine.h"

// One lane's results from its sources. Sources come raw, as their registers hold them.
typedef void Evaluate(const Instruction *at, const uint64_t *sources, uint64_t *out_results);
Evaluate evaluate_integer, evaluate_bits, evaluate_move, evaluate_float, evaluate_comparison,
    evaluate_conversion, evaluate_packing;

// access.c, atomics.c, async_copy.c
Handler run_load, run_store, run_atomic, run_fence, run_await_kernel, run_copy_local,
    run_matrix_transfer;
Handler run_async_copy, run_async_commit, run_async_wait;

// hopper/
Handler run_mbarrier_init, run_mbarrier_arrive, run_mbarrier_wait, run_proxy_fence, run_map_address;
Handler run_bulk_copy, run_bulk_commit, run_bulk_wait;
Handler run_wgmma_fence, run_wgmma, run_wgmma_commit, run_wgmma_wait;

// collective.c, mma.c
Handler run_shuffle, run_vote, run_match, run_reduce, run_active_mask, run_move_matrix, run_elect,
    run_warp_sync, run_mma;

// control.c, barrier.c
Handler run_branch, run_indexed_branch, run_call, run_return, run_exit, run_barrier,
    run_read_special;

void barriers_release_if_complete(Block *block);

// For the instructions that need the whole warp. NULL if it is here, else what the handler returns.
const Instruction *gather_whole_warp(Warp *warp, const Instruction *at, LaneMask mask);

// The next free entry of the warp's copies, filled but for the addresses. NULL after a fault.
AsyncCopy *async_copy_add(Warp *warp, const Instruction *at, LaneMask mask);
