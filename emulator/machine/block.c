// A resident block: its storage, and the turns that its warps take.
#include "emulator/machine/checks.h"

#include <stdlib.h>

// A block that neither ends nor waits still gives way after this many taken branches.
enum { FUEL_BRANCHES = 1 << 19 };

// Hands out the block's storage; with none yet, only measures it.
static char *carve(char *storage, size_t *used_bytes, size_t bytes) {
    char *piece = storage ? storage + *used_bytes : NULL;
    *used_bytes += (size_t)round_up((int64_t)bytes, HOST_LINE_BYTES);
    return piece;
}

static void lay_out_warp(const Program *program, char *storage, size_t *used_bytes, Warp *warp) {
    for (int kind = 0; kind < BANK_KINDS; kind++) {
        warp->banks[kind] = carve(storage, used_bytes, bank_bytes(program, (Bank)kind));
        warp->banks[kind | BANK_CONSTANT] = program->constants[kind];
    }
    warp->local = (uint32_t *)carve(storage, used_bytes, program->local_bytes * LANES);
    warp->returns = (uint32_t *)carve(storage, used_bytes,
                                      (size_t)program->function_count * slot_bytes(BANK_WORD));
}

size_t block_bytes(const Launch *launch) {
    size_t used = 0;
    Warp warp;
    carve(NULL, &used, sizeof(Block));
    carve(NULL, &used, (size_t)launch->warps_per_block * sizeof(Warp));
    carve(NULL, &used, launch->shared_bytes + 1);
    for (int i = 0; i < launch->warps_per_block; i++)
        lay_out_warp(launch->plan.program, NULL, &used, &warp);
    return used;
}

Block *block_make(Launch *launch, void *memory) {
    size_t used = 0;
    Block *block = (Block *)carve(memory, &used, sizeof(Block));
    Warp *warps = (Warp *)carve(memory, &used, (size_t)launch->warps_per_block * sizeof(Warp));
    size_t storage_start = used;
    *block = (Block){.launch = launch, .warps = warps};
    block->shared = (uint8_t *)carve(memory, &used, launch->shared_bytes + 1);
    for (int i = 0; i < launch->warps_per_block; i++) {
        warps[i] = (Warp){
            .index = i, .block = block, .launch = launch, .is_checked = launch->checker != NULL};
        lay_out_warp(launch->plan.program, memory, &used, &warps[i]);
    }
    block->storage_bytes = used - storage_start;
    return block;
}

void block_unmake(Block *block) {
    for (int i = 0; i < block->launch->warps_per_block; i++)
        free(block->warps[i].copies);
}

Block *block_new(Launch *launch) {
    void *memory = aligned_alloc(HOST_LINE_BYTES, block_bytes(launch));
    return memory ? block_make(launch, memory) : NULL;
}

void block_free(Block *block) {
    block_unmake(block);
    free(block);
}

void block_start(Block *block) {
    const Launch *launch = block->launch;
    const Program *program = launch->plan.program;
    split_index(block->index, launch->plan.grid, block->coordinates);
    memset(block->shared, POISON_BYTE, block->storage_bytes);
    memset(block->barriers, 0, sizeof block->barriers);
    block->live_warps = launch->warps_per_block;
    block->next_warp = 0;
    block->clock = 0;
    block->random = (Random){launch->plan.seed ^ block->index << 32};
    for (int i = 0; i < launch->warps_per_block; i++) {
        Warp *warp = &block->warps[i];
        int lanes = launch->threads_per_block - i * LANES;
        warp->alive = lanes >= LANES ? ALL_LANES : (1u << lanes) - 1;
        warp->copy_count = warp->path_count = warp->poll_count = warp->patience = 0;
        warp->product_groups = warp->has_wgmma_fence = warp->has_products_in_flight = 0;
        warp->failed_wait = NULL;
        memset(warp->arrived, 0, sizeof warp->arrived);
        warp_add_path(warp, &program->code.items[program->entry], warp->alive, PATH_READY);
    }
    if (launch->checker)
        checks_start_block(block);
}

void block_wake(Block *block, PathState state) {
    for (int i = 0; i < block->launch->warps_per_block; i++)
        warp_wake(&block->warps[i], state);
}

void block_report_stuck(const Block *block) {
    const Launch *launch = block->launch;
    const Warp *warps[2] = {0};
    const Path *paths[2] = {0};
    for (const Warp *warp = block->warps; warp < block->warps + launch->warps_per_block; warp++) {
        for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (paths[0] && path->at == paths[0]->at)
                continue;
            warps[paths[0] ? 1 : 0] = warp;
            paths[paths[0] ? 1 : 0] = path;
        }
    }
    if (!paths[0])
        return;
    Description other = {"no other thread is coming"};
    if (paths[1])
        other = describe_thread(launch, block->index,
                                thread_of(warps[1], first_lane(paths[1]->lanes)), paths[1]->at);
    fault(warps[0], paths[0]->at, first_lane(paths[0]->lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "deadlock: every thread of the block waits for another (%s%s)",
          paths[1] ? "so does " : "", other.text);
}

// One turn for each warp. Returns whether any ran.
static bool run_round(Block *block, bool *out_any_parked) {
    const Launch *launch = block->launch;
    int count = launch->warps_per_block, step = 1;
    if (launch->plan.is_seeded) {
        block->next_warp = random_below(&block->random, count);
        step = random_below(&block->random, 2) ? 1 : count - 1;
    }
    bool ran = false;
    *out_any_parked = false;
    for (int turn = 0; turn < count && !block->yielding; turn++) {
        Warp *warp = &block->warps[block->next_warp];
        block->next_warp = (block->next_warp + step) % count;
        *out_any_parked |= warp_find_path(warp, PATH_PARKED) && !polls_wake_if_changed(warp);
        ran |= warp_run(warp);
    }
    return ran;
}

BlockOutcome block_run(Block *block) {
    Launch *launch = block->launch;
    block->fuel = FUEL_BRANCHES;
    block->yielding = false;
    while (block->live_warps > 0) {
        bool any_parked, ran = run_round(block, &any_parked);
        if (block->yielding || atomic_load_explicit(&launch->stopped, memory_order_relaxed))
            return block->fuel > 0 ? BLOCK_YIELDED : BLOCK_OUT_OF_FUEL;
        if (!ran && !any_parked)
            block_report_stuck(block);
        if (!ran)
            return BLOCK_PARKED;
        if (launch->plan.is_seeded && block->live_warps && random_below(&block->random, 8) == 0)
            return BLOCK_YIELDED;
    }
    return BLOCK_FINISHED;
}
