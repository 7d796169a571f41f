// The way of a memory instruction through its SM: the load-store unit, L1, and the link to L2.
#include "emulator/timing/chip.h"
#include "emulator/timing/memory/footprint.h"

static LineRequest line_request(const TimedWarp *warp, uint64_t line, unsigned sectors) {
    return (LineRequest){line, sectors, warp->sm->half, warp->counters};
}

static Cycle counter_cost(const TimedWarp *warp, Cycle cycles) {
    return cycles * warp->block->run->activity->what_if.counter_percent / 100;
}

// A full queue keeps the instruction from issuing.
static void push_back(TimedWarp *warp, Cycle served) {
    warp_advance(warp, moment(served - MEMORY_QUEUE_CYCLES, STALL_MEMORY_QUEUE));
}

static Cycle pass_through_unit(TimedWarp *warp, Cycle issue, int passes) {
    Cycle served = calendar_take(&warp->sm->load_store, issue, passes);
    push_back(warp, served - passes);
    return served;
}

static Cycle read_from_l2(Chip *chip, TimedWarp *warp, LineRequest request, Cycle time) {
    Sm *sm = warp->sm;
    Cycle sent = leave_sm(warp, time, 1);
    push_back(warp, sent - chip->l2.near_cycles);
    Cycle answer = l2_read(&chip->l2, request, sent);
    return note_answer(sm, calendar_book(&sm->replies, answer, sector_count(request.sectors)));
}

static Cycle read_through_l1(Chip *chip, TimedWarp *warp, LineRequest request, Cycle time) {
    int dirty_sectors;
    CacheLine *line = cache_claim(&warp->sm->l1, request.line, &dirty_sectors);
    LineRequest missing = request;
    missing.sectors &= ~(unsigned)line->held;
    if (missing.sectors)
        line_fill(line, missing.sectors, read_from_l2(chip, warp, missing, time));
    return max_i64(time + L1_LATENCY, line_arrival(line, request.sectors));
}

static Cycle serve_line(Chip *chip, TimedWarp *warp, const Instruction *at, LineRequest request,
                        int lanes, Cycle time) {
    bool is_atomic = at->op == OP_ATOM || at->op == OP_RED;
    if (is_atomic || warp->strong_sent)
        return l2_strong_access(&chip->l2, request, is_atomic ? lanes : 1, at->op != OP_LD,
                                calendar_take(&warp->sm->requests, time, 1));
    if (at->op == OP_ST) {
        Cycle sent = leave_sm(warp, time, sector_count(request.sectors));
        push_back(warp, sent - chip->l2.near_cycles);
        return note_answer(warp->sm, l2_write(&chip->l2, request, sent));
    }
    if (at->op == OP_PREFETCH) {
        request.sectors = ALL_SECTORS;
        return l2_read(&chip->l2, request, calendar_take(&warp->sm->requests, time, 1));
    }
    return at->flags & FLAG_SKIPS_L1 ? read_from_l2(chip, warp, request, time)
                                     : read_through_l1(chip, warp, request, time);
}

// Returns when the last line is answered.
static Cycle serve_global(Chip *chip, TimedWarp *warp, const Instruction *at, const Access *access,
                          Cycle issue) {
    Lines lines;
    access_lines(access, &lines);
    for (int i = 0; i < lines.count; i++)
        l2_prefetch(&chip->l2, lines.lines[i], warp->sm->half);
    Counters *counters = warp->counters;
    counters->global_requests++;
    Cycle served = calendar_take(&warp->sm->tags, issue, lines.count), end = served;
    push_back(warp, served - lines.count);
    int64_t rows = ceil_div(access->bytes * __builtin_popcount(access->lanes), LINE_BYTES);
    if (at->op != OP_CP_ASYNC) // whose data makes its pass when it lands
        end = pass_through_unit(warp, issue, (int)max_i64(rows, lines.count));
    for (int i = 0; i < lines.count; i++) {
        LineRequest request = line_request(warp, lines.lines[i], lines.sectors[i]);
        counters->global_sectors += sector_count(request.sectors);
        Cycle time = max_i64(issue, served - (lines.count - 1 - i));
        end = max_i64(end, serve_line(chip, warp, at, request, lines.lanes[i], time));
    }
    return end;
}

static int count_passes(TimedWarp *warp, const Instruction *at, const Access *access) {
    int conflicts, passes = access_passes(access, &conflicts);
    Counters *counters = warp->counters;
    counters->shared_requests++;
    counters->shared_passes += passes;
    counters->bank_conflicts += conflicts;
    if (at->op == OP_LDMATRIX || at->op == OP_CP_ASYNC)
        counters->operand_conflicts += conflicts;
    return passes;
}

// ptxas cannot tell whether two addresses of one space overlap, so no access passes a store.
static Cycle issue_in_order(TimedWarp *warp, const Instruction *at, bool is_shared, Moment ready) {
    bool stores = at->op != OP_LD && at->op != OP_LDMATRIX && at->op != OP_PREFETCH;
    if (!(at->flags & FLAG_NON_COHERENT))
        ready = max_i64(ready,
                        moment(stores ? warp->last_access[is_shared] : warp->last_store[is_shared],
                               STALL_ISSUE));
    warp_advance(warp, ready);
    Cycle issue = calendar_take(&warp->scheduler->issue, cycle_of(ready), 1);
    warp_advance(warp, moment(issue, STALL_ISSUE));
    warp->last_access[is_shared] = max_i64(warp->last_access[is_shared], issue);
    if (stores)
        warp->last_store[is_shared] = issue;
    return issue;
}

static void time_async_copy(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                            const Access *target, Moment ready) {
    Access source;
    access_of(warp->warp, at, mask, 1, &source);
    Cycle arrival = serve_global(chip, warp, at, &source, issue_in_order(warp, at, true, ready));
    Cycle landed = calendar_take(&warp->sm->load_store, arrival, count_passes(warp, at, target));
    warp->copies_end = max_i64(warp->copies_end, landed + COPY_LANDING_CYCLES);
}

static Moment time_global(Chip *chip, TimedWarp *warp, const Instruction *at, const Access *access,
                          Moment ready) {
    bool is_strong = warp->strong_sent;
    Cycle issue = is_strong ? warp->strong_sent : issue_in_order(warp, at, false, ready);
    Cycle end = serve_global(chip, warp, at, access, issue);
    if (is_strong)
        end = issue + counter_cost(warp, end - issue);
    warp->strong_sent = 0;
    if (at->op == OP_LD || at->op == OP_ATOM)
        warp->loads_end = max_i64(warp->loads_end, end);
    else if (at->op != OP_PREFETCH)
        warp->block->stores_end = max_i64(warp->block->stores_end, end);
    Moment answer = moment(end, is_strong ? STALL_STRONG : STALL_GLOBAL);
    if (is_strong && at->flags & FLAG_ACQUIRE) {
        warp_hold(warp, answer);
        if (!(at->flags & FLAG_BLOCK_SCOPE))
            cache_forget(&warp->sm->l1);
    }
    return answer;
}

Moment time_memory(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                   Moment ready) {
    Cycle shared_cycles = (Cycle)chip->gpu->shared_latency_cycles;
    if (at->op == OP_CP_COMMIT) {
        warp->group_ends[warp->groups++ % COUNT_OF(warp->group_ends)] = warp->copies_end;
        return ready;
    }
    if (at->op >= OP_SHFL) {
        warp_advance(warp, ready);
        Cycle issue = calendar_take(&warp->scheduler->issue, cycle_of(ready), 1);
        return moment(pass_through_unit(warp, issue, 1) + shared_cycles, STALL_SHARED);
    }
    Access access;
    access_of(warp->warp, at, mask, 0, &access);
    if (at->op == OP_CP_ASYNC) {
        time_async_copy(chip, warp, at, mask, &access, ready);
        return ready;
    }
    if (access.space == SPACE_GLOBAL)
        return time_global(chip, warp, at, &access, ready);
    // Local memory is taken to stay in L1.
    int passes = access.space == SPACE_SHARED ? count_passes(warp, at, &access)
                                              : (int)ceil_div(access.bytes, 4);
    Cycle served = pass_through_unit(warp, issue_in_order(warp, at, true, ready), passes);
    warp->shared_end = max_i64(warp->shared_end, served);
    return moment(served + shared_cycles, STALL_SHARED);
}

// It waits for the block's stores, since barriers pass them on, and then asks both halves of L2.
void time_fence(Chip *chip, TimedWarp *warp, const Instruction *at) {
    Sm *sm = warp->sm;
    Cycle end = max_i64(warp->front, max_i64(warp->loads_end, warp->shared_end));
    if (!(at->flags & FLAG_BLOCK_SCOPE)) {
        end = calendar_book(&sm->fences, max_i64(end, warp->block->stores_end), 1);
        end += counter_cost(warp, chip->l2.near_cycles + chip->l2.crossing_cycles + FENCE_CYCLES);
        if (at->flags & FLAG_ACQUIRE)
            cache_forget(&sm->l1);
    }
    warp_hold(warp, moment(end, STALL_FENCE));
}

Cycle send_strong_access(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask,
                         Moment ready) {
    Access access;
    access_of(warp->warp, at, mask, 0, &access);
    if (access.space != SPACE_GLOBAL)
        return 0;
    if (at->flags & FLAG_RELEASE)
        time_fence(chip, warp, at);
    ready = max_i64(max_i64(ready, warp->floor), moment(warp->front + 1, STALL_ISSUE));
    warp->strong_sent = issue_in_order(warp, at, false, ready);
    uint64_t line = access.addresses[first_lane(mask)] / LINE_BYTES;
    return warp->strong_sent +
           counter_cost(warp, l2_round_trip(&chip->l2, line, warp->sm->half)) / 2;
}
