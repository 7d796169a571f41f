// Instructions that exchange values between the lanes of a warp.
#include "emulator/execute/handlers.h"
#include "emulator/machine/checks.h"

const Instruction *gather_whole_warp(Warp *warp, const Instruction *at, LaneMask mask) {
    if (mask == ALL_LANES)
        return NULL;
    if (warp->alive != ALL_LANES || mask != warp->active)
        return fault(warp, at, first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "an .aligned instruction needs all 32 lanes, and has only 0x%08x", mask);
    return warp_suspend(warp, at, mask, at, PATH_GATHERING);
}

// The member mask is the last operand.
static LaneMask members_of(const Warp *warp, const Instruction *at, uint64_t lane) {
    return (LaneMask)read_lane(warp, at->operands[at->operand_count - 1], lane) & warp->alive;
}

// NULL if every member is among `present`, else what the handler returns.
static const Instruction *gather(Warp *warp, const Instruction *at, LaneMask mask,
                                 LaneMask present) {
    LaneMask needed = 0;
    FOR_LANES (lane, mask) {
        LaneMask members = members_of(warp, at, lane);
        if (!(members >> lane & 1))
            return fault(warp, at, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "the thread is not in its own member mask 0x%08x", members);
        needed |= members;
    }
    return needed & ~present ? warp_suspend(warp, at, mask, at, PATH_GATHERING) : NULL;
}

static int shuffle_source(Mode mode, int lane, int offset, int control, bool *out_in_range) {
    int segment = control >> 8 & 31, base = lane & segment,
        limit = base | (control & 31 & ~segment);
    int source = mode == MODE_UP     ? lane - offset
                 : mode == MODE_DOWN ? lane + offset
                 : mode == MODE_BFLY ? lane ^ offset
                                     : base | (offset & ~segment);
    *out_in_range = mode == MODE_UP ? source >= limit : source <= limit;
    return *out_in_range ? source : lane;
}

HANDLER(run_shuffle) {
    const Instruction *elsewhere = gather(warp, at, mask, mask);
    if (elsewhere)
        return elsewhere;
    uint32_t values[LANES], *results = operand_data(warp, at->operands[0]);
    memcpy(values, operand_data(warp, sources_of(at)[0]), sizeof values);
    const uint32_t *offsets = operand_data(warp, sources_of(at)[1]);
    const uint32_t *controls = operand_data(warp, sources_of(at)[2]);
    LaneMask found = 0;
    FOR_LANES (lane, mask) {
        bool in_range;
        int source = shuffle_source(at->mode, (int)lane, (int)(offsets[lane] & 31),
                                    (int)(controls[lane] & 0xffff), &in_range);
        results[lane] = mask >> source & 1 ? values[source] : UINT32_MAX; // undefined: poison
        found |= (LaneMask)in_range << lane;
    }
    if (at->result_count == 2)
        write_predicate(warp, at->operands[1], mask, found);
    return at + 1;
}

HANDLER(run_vote) {
    const Instruction *elsewhere = gather(warp, at, mask, mask);
    if (elsewhere)
        return elsewhere;
    LaneMask votes = *(const LaneMask *)operand_data(warp, sources_of(at)[0]);
    FOR_LANES (lane, mask) {
        LaneMask members = members_of(warp, at, lane), ayes = votes & members;
        uint64_t result = at->mode == MODE_BALLOT ? ayes
                          : at->mode == MODE_ANY
                              ? ayes != 0
                              : ayes == members || (at->mode == MODE_UNI && !ayes);
        write_lane(warp, at->operands[0], lane, result);
    }
    return at + 1;
}

HANDLER(run_match) {
    const Instruction *elsewhere = gather(warp, at, mask, mask);
    if (elsewhere)
        return elsewhere;
    uint64_t values[LANES] = {0};
    FOR_LANES (lane, mask)
        values[lane] = read_lane(warp, sources_of(at)[0], lane);
    FOR_LANES (lane, mask) {
        LaneMask members = members_of(warp, at, lane), same = 0;
        FOR_LANES (other, members)
            same |= (LaneMask)(values[other] == values[lane]) << other;
        write_lane(warp, at->operands[0], lane, at->mode == MODE_ANY || same == members ? same : 0);
        if (at->result_count == 2)
            write_lane(warp, at->operands[1], lane, same == members);
    }
    return at + 1;
}

static int64_t reduce(Mode mode, int64_t a, int64_t b) {
    switch (mode) {
    case MODE_MIN: return min_i64(a, b);
    case MODE_MAX: return max_i64(a, b);
    case MODE_AND: return a & b;
    case MODE_OR: return a | b;
    case MODE_XOR: return a ^ b;
    default: return a + b;
    }
}

HANDLER(run_reduce) {
    if (type_bits(at->type) != 32 || type_is_float(at->type))
        return fault(warp, at, first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "only 32-bit integer reductions are supported");
    const Instruction *elsewhere = gather(warp, at, mask, mask);
    if (elsewhere)
        return elsewhere;
    int64_t values[LANES] = {0};
    FOR_LANES (lane, mask)
        values[lane] = (int64_t)type_extend(at->type, read_lane(warp, sources_of(at)[0], lane));
    FOR_LANES (lane, mask) {
        int64_t result = values[lane];
        FOR_LANES (other, members_of(warp, at, lane) & ~lane_bits[lane])
            result = reduce(at->mode, result, values[other]);
        write_lane(warp, at->operands[0], lane, (uint64_t)result);
    }
    return at + 1;
}

HANDLER(run_active_mask) {
    FOR_LANES (lane, mask)
        write_lane(warp, at->operands[0], lane, mask);
    return at + 1;
}

HANDLER(run_move_matrix) {
    const Instruction *elsewhere = gather_whole_warp(warp, at, mask);
    if (elsewhere)
        return elsewhere;
    uint16_t matrix[8][8], *transposed = operand_data(warp, at->operands[0]);
    memcpy(matrix, operand_data(warp, at->operands[1]), sizeof matrix);
    for (int i = 0; i < 64; i++)
        transposed[i] = matrix[i % 8][i / 8];
    return at + 1;
}

static bool waits_at_warp_sync(const Path *path) {
    return path->state == PATH_GATHERING && path->at->op == OP_WARP_SYNC;
}

// The two sides of a branch may each have a bar.warp.sync of their own.
HANDLER(run_warp_sync) {
    LaneMask members = 0, present = mask;
    FOR_LANES (lane, mask)
        members |= members_of(warp, at, lane);
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        present |= waits_at_warp_sync(path) && !(path->lanes & ~members) ? path->lanes : 0;
    const Instruction *elsewhere = gather(warp, at, mask, present);
    if (elsewhere)
        return elsewhere;
    for (LaneMask left = mask; left && warp->is_checked;) {
        LaneMask lanes_of_warps[MAX_WARPS] = {0};
        lanes_of_warps[warp->index] = members_of(warp, at, first_lane(left));
        checks_synchronise(warp->block, lanes_of_warps, lanes_of_warps);
        left &= ~lanes_of_warps[warp->index];
    }
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (waits_at_warp_sync(path) && path->lanes & present)
            *path = (Path){path->at + 1, path->lanes, PATH_READY};
    return present == mask ? at + 1 : warp_suspend(warp, at, mask, at + 1, PATH_READY);
}

HANDLER(run_elect) {
    const Instruction *elsewhere = gather(warp, at, mask, mask);
    if (elsewhere)
        return elsewhere;
    FOR_LANES (lane, mask) {
        uint64_t leader = (uint64_t)first_lane(members_of(warp, at, lane));
        write_lane(warp, at->operands[0], lane, leader);
        write_lane(warp, at->operands[at->result_count - 1], lane, lane == leader);
    }
    return at + 1;
}
