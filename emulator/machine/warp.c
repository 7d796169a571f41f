// Runs a warp's paths, lowest rank first, and merges those that meet.
#include "emulator/machine/checks.h"

const Instruction path_ends = {.rank = UINT32_MAX};

void warp_add_path(Warp *warp, const Instruction *at, LaneMask lanes, PathState state) {
    if (!lanes)
        return;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->at == at && path->state <= PATH_GATHERING && state <= PATH_GATHERING) {
            // With more lanes, a .sync instruction is worth another try.
            *path = (Path){at, path->lanes | lanes, PATH_READY};
            return;
        }
    }
    warp->paths[warp->path_count++] = (Path){at, lanes, state};
}

const Instruction *warp_suspend(Warp *warp, const Instruction *at, LaneMask mask,
                                const Instruction *resume, PathState state) {
    warp_add_path(warp, resume, mask, state);
    warp_add_path(warp, at + 1, warp->active & ~mask, PATH_READY);
    return &path_ends;
}

const Path *warp_find_path(const Warp *warp, PathState state) {
    for (int i = 0; i < warp->path_count; i++)
        if (warp->paths[i].state == state)
            return &warp->paths[i];
    return NULL;
}

void warp_wake(Warp *warp, PathState state) {
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->state == state)
            path->state = PATH_READY;
}

const Instruction *warp_take_path(Warp *warp, uint32_t *out_rank_limit) {
    const Instruction *at = &path_ends;
    for (int i = 0; i < warp->path_count; i++)
        if (warp->paths[i].state == PATH_READY && warp->paths[i].at->rank < at->rank)
            at = warp->paths[i].at;
    *out_rank_limit = path_ends.rank;
    warp->active = 0;
    for (int i = warp->path_count - 1; i >= 0; i--) {
        Path *path = &warp->paths[i];
        if (path->state == PATH_READY && path->at == at) {
            warp->active |= path->lanes;
            *path = warp->paths[--warp->path_count];
        } else if (path->state == PATH_READY && path->at->rank < *out_rank_limit) {
            *out_rank_limit = path->at->rank;
        }
    }
    return at;
}

bool warp_run(Warp *warp) {
    bool ran = false;
    while (!warp->block->yielding) {
        uint32_t rank_limit;
        const Instruction *at = warp_take_path(warp, &rank_limit);
        if (at == &path_ends)
            break;
        ran = true;
        const LaneMask active = warp->active;
        while (at->rank < rank_limit) {
            LaneMask guard = *(const LaneMask *)operand_data(warp, at->guard) ^ at->guard_flip;
            if (warp->has_products_in_flight && active & guard &&
                !check_registers(warp, at, active & guard))
                return true;
            at = active & guard ? at->run(warp, at, active & guard) : at + 1;
        }
        if (at != &path_ends)
            warp_add_path(warp, at, active, PATH_READY);
    }
    return ran;
}
