// wgmma, bulk copies and mbarriers. They take effect as they issue, and whoever waits for one is
// held until it would have ended.
#include "emulator/execute/hopper/bulk.h"
#include "emulator/timing/chip.h"

enum { WGMMA_ROWS = 64, WGMMA_ROW_BYTES = 32 };

static Cycle *phase_end(TimedBlock *block, const Place *mbarrier, bool parity) {
    return &block->phase_ends[mbarrier->address / sizeof(Mbarrier) % TIMED_MBARRIERS][parity];
}

static void extend_phase(TimedBlock *block, const Place *mbarrier, Cycle until) {
    Cycle *end = phase_end(block, mbarrier, mbarrier_at(mbarrier)->parity);
    *end = max_i64(*end, until);
}

static void time_mbarrier(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask) {
    Cycle served = calendar_take(&warp->sm->load_store, warp->front, 1);
    Cycle latency = (Cycle)chip->gpu->shared_latency_cycles;
    FOR_LANES (lane, mask) {
        Place place;
        if (!mbarrier_locate(warp->warp, at, lane, mbarrier_address(warp->warp, at, lane), &place))
            return;
        if (at->op == OP_MBARRIER_ARRIVE) {
            extend_phase(warp->block, &place, max_i64(served, warp->shared_end));
            continue;
        }
        bool parity = awaited_parity(warp->warp, at, lane);
        Cycle end =
            mbarrier_at(&place)->parity != parity ? *phase_end(warp->block, &place, parity) : 0;
        warp_hold(warp, moment(max_i64(served, end) + latency, STALL_BARRIER));
    }
}

// The copy engine passes by L1, and asks L2 for a line each cycle. Returns when the last has
// landed.
static Cycle move_row(Chip *chip, TimedWarp *warp, BulkRow row, bool stores, Cycle start) {
    Sm *sm = warp->sm;
    Cycle done = start;
    for (uint64_t at = row.address, end = at + (uint64_t)(row.end - row.first); at < end;
         at += LINE_BYTES - at % LINE_BYTES) {
        uint64_t last = (uint64_t)min_i64((int64_t)end - 1, (int64_t)(at | (LINE_BYTES - 1)));
        unsigned sectors =
            (2u << last % LINE_BYTES / SECTOR_BYTES) - (1u << at % LINE_BYTES / SECTOR_BYTES);
        LineRequest request = {at / LINE_BYTES, sectors, sm->half, warp->counters};
        warp->counters->global_sectors += sector_count(sectors);
        Cycle sent = leave_sm(warp, start, stores ? sector_count(sectors) : 1);
        Cycle answer = stores ? l2_write(&chip->l2, request, sent)
                              : calendar_book(&sm->replies, l2_read(&chip->l2, request, sent),
                                              sector_count(sectors));
        done = max_i64(done, note_answer(sm, answer));
    }
    return done;
}

static void time_bulk_copy(Chip *chip, TimedWarp *warp, const Instruction *at, uint64_t lane) {
    BulkCopy copy;
    if (!bulk_copy_of(warp->warp, at, lane, &copy))
        return;
    Calendar *shared = &warp->sm->load_store;
    Cycle start = warp->front + BULK_START_CYCLES, end = start;
    int passes = (int)ceil_div(copy.row_bytes, LINE_BYTES);
    warp->counters->global_requests++;
    for (int i = 0; passes && i < copy.rows; i++) {
        if (at->bulk.stores)
            start = calendar_take(shared, start, passes);
        Cycle moved = move_row(chip, warp, bulk_row(&copy, i), at->bulk.stores, start);
        end = max_i64(end, at->bulk.stores ? moved : calendar_take(shared, moved, passes));
    }
    if (!at->bulk.stores) {
        extend_phase(warp->block, &copy.mbarrier, end);
        return;
    }
    warp->block->stores_end = max_i64(warp->block->stores_end, end);
    warp->bulk.end = max_i64(warp->bulk.end, start); // a wait is taken to be for the reads
}

// The machine's instruction is the warp's, so lanes that ask for the same store get it once.
// CUTLASS counts on that.
static bool repeats_a_store(const Warp *warp, const Instruction *at, uint64_t first,
                            uint64_t lane) {
    bool is_same = at->bulk.stores && lane != first;
    for (int i = 0; is_same && i < at->operand_count; i++)
        is_same = read_lane(warp, at->operands[i], lane) == read_lane(warp, at->operands[i], first);
    return is_same;
}

// A warp has its own tensor core, and a quarter of what the warpgroup reads from shared memory.
// That reading is what bounds the narrow shapes.
static void time_wgmma(Chip *chip, TimedWarp *warp, const Instruction *at) {
    const Gpu *gpu = chip->gpu;
    int columns = at->wgmma.columns;
    int rows = columns + (at->wgmma.has_left_in_registers ? 0 : WGMMA_ROWS);
    Cycle start = max_i64(warp->front, warp->product_started);
    int passes = (int)ceil_div(rows * WGMMA_ROW_BYTES, LINE_BYTES * WARPGROUP);
    Cycle read = calendar_take(&warp->sm->load_store, start, passes);

    // The calendar's slots are those of mma.sync, two of which do eight columns.
    Calendar *tensor = &warp->scheduler->tensor;
    warp->slots_owed += columns / 4.0 * gpu->mma_flop_per_sm_cycle / gpu_flop_per_sm_cycle(gpu);
    int slots = (int)max_i64(1, (int64_t)warp->slots_owed);
    warp->slots_owed -= slots;
    warp->counters->tensor_slots += slots;
    warp->counters->shared_passes += passes;
    Cycle end = max_i64(read, calendar_book(tensor, start, slots) + (Cycle)tensor->slot_cycles);

    warp_hold(warp, moment(warp->product_started, STALL_TENSOR)); // only one waits behind it
    warp->product_started = max_i64(start, end - (Cycle)(slots * tensor->slot_cycles));
    warp->products.end = max_i64(
        warp->products.end, end + (Cycle)(gpu->shared_latency_cycles + gpu->mma_latency_cycles));
}

static void commit(TimedGroups *groups) {
    groups->ends[groups->count++ % COUNT_OF(groups->ends)] = groups->end;
}

// Of the first so many. One that has left the ring is long over.
static Cycle end_of(const TimedGroups *groups, int64_t count) {
    bool is_known =
        count > 0 && count <= groups->count && groups->count - count < COUNT_OF(groups->ends);
    return is_known ? groups->ends[(count - 1) % COUNT_OF(groups->ends)] : 0;
}

static void await_products(TimedWarp *warp, const Instruction *at) {
    int first = warp->warp->index - warp->warp->index % WARPGROUP;
    int end = (int)min_i64(first + WARPGROUP, warp->block->run->launch.warps_per_block);
    for (int i = first; i < end; i++)
        warp_hold(warp, moment(end_of(&warp->block->warps[i].products,
                                      wgmma_groups_awaited(warp->warp, at)),
                               STALL_TENSOR));
}

void time_asynchronous(Chip *chip, TimedWarp *warp, const Instruction *at, LaneMask mask) {
    switch (at->op) {
    case OP_MBARRIER_ARRIVE:
    case OP_MBARRIER_WAIT: time_mbarrier(chip, warp, at, mask); break;
    case OP_PROXY_FENCE:
        warp_hold(warp, moment(max_i64(warp->front, warp->shared_end) +
                                   (Cycle)chip->gpu->shared_latency_cycles,
                               STALL_FENCE));
        break;
    case OP_BULK_COPY:
        FOR_LANES (lane, mask)
            if (!repeats_a_store(warp->warp, at, (uint64_t)first_lane(mask), lane))
                time_bulk_copy(chip, warp, at, lane);
        break;
    case OP_BULK_COMMIT: commit(&warp->bulk); break;
    case OP_BULK_WAIT: {
        int64_t pending = (int64_t)read_lane(warp->warp, at->operands[0], first_lane(mask));
        warp_hold(warp, moment(end_of(&warp->bulk, warp->bulk.count - pending), STALL_GLOBAL));
        break;
    }
    case OP_WGMMA: time_wgmma(chip, warp, at); break;
    case OP_WGMMA_COMMIT: commit(&warp->products); break;
    case OP_WGMMA_WAIT: await_products(warp, at); break;
    default: break;
    }
}

void resume_awaiting(Chip *chip, TimedWarp *running) {
    TimedBlock *block = running->block;
    for (TimedWarp *warp = block->warps; warp < block->warps + block->run->launch.warps_per_block;
         warp++)
        if (warp != running && !warp->awaits_kernel && warp_find_path(warp->warp, PATH_READY))
            agenda_add_warp(chip, warp, next_issue(warp));
}
