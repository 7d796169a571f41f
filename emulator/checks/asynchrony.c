// The asynchronous proxy: wgmma and bulk copies. Each warpgroup's tensor cores, and the loads that
// complete on each mbarrier, are an agent of their own, numbered after the block's threads.
#include "emulator/checks/checker.h"

enum {
    FIRST_WARPGROUP = MAX_WARPS * LANES,
    FIRST_MBARRIER = FIRST_WARPGROUP + MAX_WARPS / WARPGROUP,
    AGENTS = (1 << AGENT_THREAD_BITS) - 1,
};

static int number_of_warpgroup(const Warp *warp) {
    return FIRST_WARPGROUP + warp->index / WARPGROUP;
}

// Two that share a number can hide a finding, but never invent one.
static int number_of_mbarrier(const Place *mbarrier) {
    return FIRST_MBARRIER + (int)(mbarrier->address / 8 % (AGENTS - FIRST_MBARRIER));
}

static int word_slots(const Launch *launch) {
    return launch->plan.program->slot_counts[BANK_WORD];
}

void asynchrony_start_block(Block *block) {
    BlockChecks *checks = block->checks;
    for (int i = 0; checks->in_flight && i < AGENTS; i++)
        checks->in_flight[i].count = 0;
    if (checks->ready_after)
        memset(checks->ready_after, 0,
               sizeof(uint32_t) * block->launch->warps_per_block * word_slots(block->launch));
}

static bool start(const Place *place, AccessKind kind, int number, uint32_t group) {
    Block *block = place->warp->block;
    Checker *checker = block->launch->checker;
    if (!block->checks->in_flight)
        block->checks->in_flight = NEW(checker->arena, InFlights, AGENTS);
    PUSH(
        checker->arena, &block->checks->in_flight[number],
        (InFlight){(uint32_t)(place->address - SHARED_START) / GRANULE_BYTES, checker->now, group});
    return check_in_flight(place, kind, thread_agent(block->index, number));
}

// Ends the agent's accesses of the groups from `first` up to `end`. True if it had any.
static bool finish(Block *block, int number, uint32_t first, uint32_t end) {
    if (!block->checks->in_flight)
        return false;
    InFlights *list = &block->checks->in_flight[number];
    Agent agent = thread_agent(block->index, number);
    int kept = 0, count = list->count;
    FOR_EACH (InFlight, access, *list) {
        if (access->group < first || access->group >= end) {
            list->items[kept++] = *access;
            continue;
        }
        const Cell *cell = &block->checks->cells[access->granule];
        for (Record *record = cell->records; record < cell->records + cell->count; record++) {
            if (record->kind < ACCESS_IN_FLIGHT || record->agent != agent ||
                record->time != access->time)
                continue;
            record->kind = record->kind == ACCESS_IN_FLIGHT ? ACCESS_WRITE : ACCESS_READ;
            record->time = block->launch->checker->now;
        }
    }
    list->count = kept;
    return kept < count;
}

bool check_product_read(const Place *place) {
    return start(place, ACCESS_READ_IN_FLIGHT, number_of_warpgroup(place->warp),
                 place->warp->product_groups);
}

bool check_bulk_read(const Place *place) {
    return start(place, ACCESS_READ_IN_FLIGHT, thread_of(place->warp, place->lane),
                 order_of(place->warp, place->lane)->bulk_groups);
}

bool check_bulk_write(const Place *place, const Place *mbarrier, bool parity) {
    return start(place, ACCESS_IN_FLIGHT, number_of_mbarrier(mbarrier), parity);
}

void checks_proxy_fence(Warp *warp, LaneMask mask) {
    uint32_t now = ++warp->launch->checker->now;
    FOR_LANES (lane, mask)
        order_of(warp, lane)->proxy_fenced_at = now;
}

void checks_bulk_commit(Warp *warp, LaneMask mask) {
    warp->launch->checker->now++;
    FOR_LANES (lane, mask)
        order_of(warp, lane)->bulk_groups++;
}

void checks_bulk_awaited(Warp *warp, LaneMask mask, uint32_t may_be_pending) {
    FOR_LANES (lane, mask) {
        uint32_t groups = order_of(warp, lane)->bulk_groups;
        if (groups > may_be_pending)
            finish(warp->block, thread_of(warp, lane), 0, groups - may_be_pending);
    }
}

void checks_phase_awaited(const Place *mbarrier, LaneMask mask, bool parity) {
    Block *block = mbarrier->warp->block;
    int number = number_of_mbarrier(mbarrier);
    Clock **released = ordering_released_in_block(mbarrier);
    if (finish(block, number, parity, parity + 1u)) {
        ClockEntry landed = {thread_agent(block->index, number), ++block->launch->checker->now};
        clock_add(released, &landed, 1);
    }
    ordering_learn(mbarrier->warp, mask, *released);
}

static uint32_t *ready_after(const Warp *warp, Operand operand) {
    return &warp->block->checks->ready_after[(size_t)warp->index * word_slots(warp->launch) +
                                             operand.offset / slot_bytes(BANK_WORD)];
}

void checks_product_issued(Warp *warp, const Instruction *at) {
    const Launch *launch = warp->launch;
    BlockChecks *checks = warp->block->checks;
    if (!(launch->plan.checks & CHECK_RACES))
        return;
    if (!checks->ready_after)
        checks->ready_after =
            NEW(launch->checker->arena, uint32_t, launch->warps_per_block * word_slots(launch));
    for (int i = 0; i < wgmma_sum_count(at); i++)
        *ready_after(warp, wgmma_sum(at, i)) = warp->product_groups + 1;
    warp->has_products_in_flight = true;
}

void checks_products_awaited(Warp *warp, uint32_t groups) {
    Block *block = warp->block;
    int number = number_of_warpgroup(warp);
    finish(block, number, 0, groups);
    Clock *ended = NULL;
    clock_add(&ended,
              &(ClockEntry){thread_agent(block->index, number), ++warp->launch->checker->now}, 1);
    ordering_learn(warp, ALL_LANES, ended);
    clock_assign(&ended, NULL);
    if (!warp->has_products_in_flight)
        return;
    warp->has_products_in_flight = false;
    uint32_t *first = ready_after(warp, (Operand){0});
    for (uint32_t *each = first; each < first + word_slots(warp->launch); each++) {
        *each = *each > groups ? *each : 0;
        warp->has_products_in_flight |= *each != 0;
    }
}

// A move only renames a sum, since ptxas gives both names one register.
bool check_registers(Warp *warp, const Instruction *at, LaneMask mask) {
    uint32_t latest = 0;
    for (int i = 0; i < source_count(at); i++)
        if (sources_of(at)[i].bank == BANK_WORD)
            latest |= *ready_after(warp, sources_of(at)[i]);
    if (latest && at->op != OP_MOV) {
        fault(warp, at, first_lane(mask), CUDA_ERROR_LAUNCH_FAILED,
              "use of a wgmma accumulator before its wait");
        return false;
    }
    for (int i = 0; i < at->result_count; i++)
        if (at->operands[i].bank == BANK_WORD)
            *ready_after(warp, at->operands[i]) = latest;
    return true;
}
