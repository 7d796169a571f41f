// Branches, calls, exits and special registers.
#include "emulator/execute/handlers.h"

static const Instruction *jump(Warp *warp, const Instruction *at, LaneMask mask,
                               const Instruction *target) {
    if (--warp->block->fuel <= 0)
        warp->block->yielding = true;
    else if (mask == warp->active)
        return target;
    return warp_suspend(warp, at, mask, target, PATH_READY);
}

HANDLER(run_branch) {
    return jump(warp, at, mask, at + at->jump.distance);
}

// Each lane goes to its own target.
static const Instruction *scatter(Warp *warp, const Instruction *at, LaneMask mask,
                                  const int distances[LANES]) {
    LaneMask first_lanes = 0;
    int first_distance = distances[first_lane(mask)];
    FOR_LANES (lane, mask)
        first_lanes |= distances[lane] == first_distance ? lane_bits[lane] : 0;
    if (first_lanes == mask)
        return jump(warp, at, mask, at + first_distance);
    FOR_LANES (lane, mask)
        warp_add_path(warp, at + distances[lane], lane_bits[lane], PATH_READY);
    warp->block->yielding |= --warp->block->fuel <= 0;
    warp_add_path(warp, at + 1, warp->active & ~mask, PATH_READY);
    return &path_ends;
}

HANDLER(run_indexed_branch) {
    int distances[LANES] = {0};
    FOR_LANES (lane, mask) {
        uint64_t index = read_lane(warp, at->operands[0], lane);
        if (index >= (uint64_t)at->jump.count)
            return fault(warp, at, lane, CUDA_ERROR_INVALID_PC,
                         "branch to entry %u of a list of %d", (unsigned)index, at->jump.count);
        distances[lane] =
            warp->launch->plan.program->branch_targets.items[at->jump.first + (int)index];
    }
    return scatter(warp, at, mask, distances);
}

HANDLER(run_call) {
    uint32_t next = (uint32_t)(at + 1 - warp->launch->plan.program->code.items);
    FOR_LANES (lane, mask)
        warp->returns[at->jump.return_slot * LANES + lane] = next;
    return run_branch(warp, at, mask);
}

HANDLER(run_return) {
    int distances[LANES] = {0}, here = (int)(at - warp->launch->plan.program->code.items);
    FOR_LANES (lane, mask)
        distances[lane] = (int)warp->returns[at->jump.return_slot * LANES + lane] - here;
    return scatter(warp, at, mask, distances);
}

// Nobody waits for a thread that has exited.
HANDLER(run_exit) {
    warp->alive &= ~mask;
    warp->block->live_warps -= !warp->alive;
    warp_add_path(warp, at + 1, warp->active & ~mask, PATH_READY);
    warp_wake(warp, PATH_GATHERING);
    barriers_release_if_complete(warp->block);
    return &path_ends;
}

static uint64_t special_value(Warp *warp, Special special, uint64_t lane) {
    const LaunchPlan *plan = &warp->launch->plan;
    uint32_t thread[3];
    if (special <= SPECIAL_TID_Z) {
        split_index((uint64_t)thread_of(warp, lane), plan->block, thread);
        return thread[special % 3];
    }
    if (special <= SPECIAL_NCTAID_Z) {
        const uint32_t *triples[] = {NULL, plan->block, warp->block->coordinates, plan->grid};
        return triples[special / 3][special % 3];
    }
    LaneMask own = lane_bits[lane];
    switch (special) {
    case SPECIAL_LANEID: return lane;
    case SPECIAL_WARPID: return (uint64_t)warp->index;
    case SPECIAL_NWARPID: return (uint64_t)plan->warps_per_sm;
    case SPECIAL_SMID: return warp->block->index % (uint64_t)plan->sm_count;
    case SPECIAL_NSMID: return (uint64_t)plan->sm_count;
    case SPECIAL_LANEMASK_EQ: return own;
    case SPECIAL_LANEMASK_LT: return own - 1;
    case SPECIAL_LANEMASK_LE: return own | (own - 1);
    case SPECIAL_LANEMASK_GT: return ~(own | (own - 1));
    case SPECIAL_LANEMASK_GE: return ~(own - 1);
    case SPECIAL_DYNAMIC_SMEM_SIZE: return plan->dynamic_shared_bytes;
    case SPECIAL_TOTAL_SMEM_SIZE: return warp->launch->shared_bytes;
    case SPECIAL_PLACE_IN_CLUSTER: return 0;
    case SPECIAL_CLUSTER_SIZE: return 1;
    default: return warp->block->clock; // only ever rises; it measures nothing
    }
}

HANDLER(run_read_special) {
    warp->block->clock += at->special >= SPECIAL_CLOCK ? 1000 : 0;
    if (at->special == SPECIAL_TID_X &&
        warp->launch->plan.block[0] == (uint32_t)warp->launch->threads_per_block) {
        FOR_LANES (lane, mask)
            write_lane(warp, at->operands[0], lane, (uint64_t)thread_of(warp, lane));
        return at + 1;
    }
    FOR_LANES (lane, mask)
        write_lane(warp, at->operands[0], lane, special_value(warp, at->special, lane));
    return at + 1;
}
