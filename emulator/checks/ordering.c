// Happens-before as the PTX memory model defines it: barriers, release and acquire patterns with
// their scopes, release sequences through atomics, and cumulativity.
#include "emulator/checks/checker.h"

static void forget(ThreadOrder *thread) {
    clock_assign(&thread->known, NULL);
    for (int reach = 0; reach < REACHES; reach++) {
        clock_assign(&thread->observed[reach], NULL);
        clock_assign(&thread->fenced[reach], NULL);
        thread->fenced_at[reach] = 0;
    }
    thread->proxy_fenced_at = thread->bulk_groups = 0;
}

void checks_start_launch(Launch *launch, Arena *arena) {
    if (launch->plan.checks & (CHECK_UNINITIALISED | CHECK_RACES)) {
        launch->checker = NEW(arena, Checker, 1);
        launch->checker->arena = arena;
        return;
    }
    // Nobody will see what this launch writes, and a later check must not cry wolf.
    for (int i = 0; i < launch->plan.memory->count; i++)
        launch->plan.memory->allocations[i].all_written = true;
}

void checks_end_launch(Launch *launch) {
    Checker *checker = launch->checker;
    if (!checker)
        return;
    FOR_EACH (BlockChecks *, block, checker->blocks)
        for (int i = 0; i < launch->threads_per_block; i++)
            forget(&(*block)->threads[i]);
    for (size_t i = 0; i < checker->released.capacity; i++)
        clock_assign((Clock **)&checker->released.entries[i].value, NULL);
    for (int i = 0; i < launch->plan.memory->count; i++)
        launch->plan.memory->allocations[i].cells = NULL;
}

void checks_start_block(Block *block) {
    const Launch *launch = block->launch;
    Checker *checker = launch->checker;
    size_t granules = launch->shared_bytes / GRANULE_BYTES + 1;
    if (!block->checks) {
        block->checks = NEW(checker->arena, BlockChecks, 1);
        block->checks->threads = NEW(checker->arena, ThreadOrder, launch->threads_per_block);
        block->checks->cells = NEW(checker->arena, Cell, granules);
        block->checks->written = NEW(checker->arena, uint16_t, granules);
        PUSH(checker->arena, &checker->blocks, block->checks);
    }
    block->checks->barrier_time = 0;
    for (int i = 0; i < launch->threads_per_block; i++)
        forget(&block->checks->threads[i]);
    for (size_t i = 0; i < granules; i++)
        block->checks->cells[i].count = block->checks->written[i] = 0;
    asynchrony_start_block(block);
}

static Reach reach_of(const Instruction *at) {
    return at->flags & FLAG_BLOCK_SCOPE ? WITHIN_BLOCK : WITHIN_GPU;
}

static Reach reach_of_access(const Place *place) {
    return place->space == SPACE_SHARED ? WITHIN_BLOCK : reach_of(place->at);
}

// An address holds one clock for the whole GPU and one for each block that has released there.
static uint64_t release_key(const Place *place, Reach reach) {
    uint64_t block = reach == WITHIN_BLOCK ? place->warp->block->index + 1 : 0;
    return place->address + block * 0x9e3779b97f4a7c15;
}

Clock **ordering_released_in_block(const Place *place) {
    Checker *checker = place->warp->launch->checker;
    return (Clock **)map_slot(&checker->released, checker->arena, release_key(place, WITHIN_BLOCK));
}

// Most lanes share one clock, and go on sharing it.
void ordering_learn(Warp *warp, LaneMask mask, Clock *learnt) {
    Clock *before = NULL, *after = NULL;
    FOR_LANES (lane, mask) {
        Clock **known = &order_of(warp, lane)->known;
        if (!after || *known != before) {
            clock_assign(&before, *known);
            clock_join(known, learnt);
            after = *known;
        } else {
            clock_assign(known, after);
        }
    }
    clock_assign(&before, NULL);
}

void ordering_read(const Place *place) {
    ThreadOrder *thread = order_of(place->warp, place->lane);
    for (Reach reach = WITHIN_BLOCK; reach <= reach_of_access(place); reach++)
        clock_join(place->at->flags & FLAG_ACQUIRE ? &thread->known : &thread->observed[reach],
                   map_get(&place->warp->launch->checker->released, release_key(place, reach)));
}

void ordering_write(const Place *place, bool continues_sequence) {
    Checker *checker = place->warp->launch->checker;
    ThreadOrder *thread = order_of(place->warp, place->lane);
    bool releases = place->at->flags & FLAG_RELEASE;
    checker->now += releases;
    for (Reach reach = WITHIN_BLOCK; reach <= reach_of_access(place); reach++) {
        ClockEntry own = {agent_of(place->warp, place->lane),
                          releases ? checker->now : thread->fenced_at[reach]};
        if (!own.before && !map_get(&checker->released, release_key(place, reach)))
            continue;
        Clock **held =
            (Clock **)map_slot(&checker->released, checker->arena, release_key(place, reach));
        if (!continues_sequence)
            clock_assign(held, NULL);
        clock_join(held, releases ? thread->known : thread->fenced[reach]);
        clock_add(held, &own, own.before ? 1 : 0);
    }
}

void checks_fence(Warp *warp, const Instruction *at, LaneMask mask) {
    uint32_t now = ++warp->launch->checker->now;
    FOR_LANES (lane, mask) {
        ThreadOrder *thread = order_of(warp, lane);
        for (Reach reach = WITHIN_BLOCK; reach <= reach_of(at) && at->flags & FLAG_ACQUIRE;
             reach++) {
            clock_join(&thread->known, thread->observed[reach]);
            clock_assign(&thread->observed[reach], NULL);
        }
        for (Reach reach = WITHIN_BLOCK; reach <= reach_of(at) && at->flags & FLAG_RELEASE;
             reach++) {
            clock_assign(&thread->fenced[reach], thread->known);
            thread->fenced_at[reach] = now;
        }
    }
}

// The join of what the lanes know. Most share one clock, so only a change is looked at.
static Clock *pool_knowledge(const Block *block, const LaneMask *lanes_of_warps) {
    Clock *pooled = NULL;
    const Clock *latest = NULL;
    for (int i = 0; i < block->launch->warps_per_block; i++) {
        FOR_LANES (lane, lanes_of_warps[i]) {
            Clock *known = order_of(&block->warps[i], lane)->known;
            if (known != latest)
                clock_join(&pooled, known);
            latest = known;
        }
    }
    return pooled;
}

void checks_synchronise(Block *block, const LaneMask arrived[MAX_WARPS],
                        const LaneMask waiting[MAX_WARPS]) {
    int warp_count = block->launch->warps_per_block, entry_count = 0;
    uint32_t now = ++block->launch->checker->now;
    bool everyone = true;
    for (int i = 0; i < warp_count; i++)
        everyone &= waiting[i] == block->warps[i].alive;
    ClockEntry entries[MAX_WARPS * LANES];
    if (everyone) {
        entries[entry_count++] = (ClockEntry){whole_block(thread_agent(block->index, 0)), now};
        block->checks->barrier_time = now;
    }
    for (int i = 0; i < warp_count && !everyone; i++)
        FOR_LANES (lane, arrived[i])
            entries[entry_count++] = (ClockEntry){agent_of(&block->warps[i], lane), now};
    Clock *pooled = pool_knowledge(block, arrived);
    clock_add(&pooled, entries, entry_count);
    for (int i = 0; i < warp_count; i++)
        FOR_LANES (lane, waiting[i])
            clock_assign(&order_of(&block->warps[i], lane)->known, pooled);
    clock_assign(&pooled, NULL);
}
