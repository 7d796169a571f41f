// Judges each access against the earlier ones to the same bytes. A record is dropped once a later
// access makes it redundant, so a granule holds its last writes and the reads since.
#include "emulator/checks/checker.h"

#include <inttypes.h>

// Beyond this many unordered reads, or atomics, of a granule, a new one takes an old one's place.
// That can hide a race but never invents one.
enum { PEER_LIMIT = 4 };

// One granule's part of an access.
typedef struct {
    const Place *place;
    Cell *cell;
    uint16_t *written; // NULL if all is
    Record record;
    bool changes_nothing; // it writes the bytes that are there
} Visit;

static bool is_ordered(const Visit *visit, const Record *earlier) {
    const Place *place = visit->place;
    Agent agent = agent_of(place->warp, place->lane);
    if (earlier->agent == agent || (earlier->time < place->warp->block->checks->barrier_time &&
                                    whole_block(earlier->agent) == whole_block(agent)))
        return true;
    return clock_covers(order_of(place->warp, place->lane)->known, earlier->agent, earlier->time);
}

// Two strong accesses whose scopes include each other do not race.
static bool are_morally_strong(const Record *a, const Record *b) {
    Strength needed =
        whole_block(a->agent) == whole_block(b->agent) ? STRONG_IN_BLOCK : STRONG_IN_GPU;
    return a->strength >= needed && b->strength >= needed;
}

static const Instruction *instruction_of(const Visit *visit, const Record *record) {
    return &visit->place->warp->launch->plan.program->code.items[record->instruction];
}

// An asynchronous unit that is no thread's own has -1.
static int thread_of_record(const Visit *visit, const Record *record) {
    int thread = (int)(record->agent - whole_block(record->agent)) - 1;
    return thread < visit->place->warp->launch->threads_per_block ? thread : -1;
}

static bool report(const Visit *visit, const char *finding, const Record *earlier) {
    static const char *const nouns[] = {"read", "write", "asynchronous write", "asynchronous read"};
    const Place *place = visit->place;
    Description other =
        describe_thread(place->warp->launch, earlier->agent >> AGENT_THREAD_BITS,
                        thread_of_record(visit, earlier), instruction_of(visit, earlier));
    fault(place->warp, place->at, place->lane, CUDA_ERROR_LAUNCH_FAILED,
          "%s: %s %s of %d bytes at %s address 0x%" PRIx64 " follows the %s by %s", finding,
          visit->record.kind < ACCESS_IN_FLIGHT ? "a" : "an", nouns[visit->record.kind],
          place->bytes, space_names[place->space], place->address, nouns[earlier->kind],
          other.text);
    return false;
}

static const char *const race = "race, with nothing to order the two";

static bool report_too_early(const Visit *visit, const Record *earlier) {
    Op op = instruction_of(visit, earlier)->op;
    return report(visit,
                  op == OP_CP_ASYNC ? "use of a cp.async target before its wait"
                  : op == OP_WGMMA  ? "reuse of a wgmma operand before its wait"
                  : earlier->kind == ACCESS_IN_FLIGHT
                      ? "use of a bulk copy's target before its wait"
                      : "reuse of a bulk copy's source before its wait",
                  earlier);
}

// The writer may fence before the two meet, or the reader after.
static bool lacks_proxy_fence(const Visit *visit, const Record *write) {
    const Place *place = visit->place;
    if (instruction_of(visit, write)->op == OP_BULK_COPY)
        return false;
    const ThreadOrder *writer =
        &place->warp->block->checks->threads[thread_of_record(visit, write)];
    return writer->proxy_fenced_at <= write->time &&
           order_of(place->warp, place->lane)->proxy_fenced_at <= write->time;
}

static inline void push_record(Checker *checker, Cell *cell, Record record) {
    if (cell->count == cell->capacity) {
        int size_class = cell->capacity ? __builtin_ctz(cell->capacity) + 1 : 0;
        Record *grown = checker->spare_records[size_class];
        if (grown)
            checker->spare_records[size_class] = *(void **)grown;
        else
            grown = NEW(checker->arena, Record, 1 << size_class);
        if (size_class) {
            memcpy(grown, cell->records, cell->count * sizeof *grown);
            *(void **)cell->records = checker->spare_records[size_class - 1];
            checker->spare_records[size_class - 1] = cell->records;
        }
        cell->records = grown;
        cell->capacity = (uint16_t)(1 << size_class);
    }
    cell->records[cell->count++] = record;
}

// Adds the visit's record, and sweeps out those that have no bytes left.
INLINE void remember(const Visit *visit) {
    Cell *cell = visit->cell;
    const Record *added = &visit->record;
    Record *victim = NULL;
    int count = cell->count, peers = 0;
    Agent nearest = UINT32_MAX;
    for (int i = 0; i < count; i++) {
        Record *record = &cell->records[i];
        while (i < count && !record->bytes)
            *record = cell->records[--count];
        if (i < count && record->kind == added->kind && record->strength == added->strength &&
            record->bytes & added->bytes) {
            peers++;
            // A neighbour is the likeliest to be ordered just as the new access is.
            victim = !victim || (record->agent ^ added->agent) <= nearest ? record : victim;
            nearest = victim->agent ^ added->agent;
        }
    }
    cell->count = (uint16_t)count;
    if (peers >= PEER_LIMIT)
        *victim = *added;
    else
        push_record(visit->place->warp->launch->checker, cell, *added);
}

INLINE bool judge_read(const Visit *visit) {
    const Record *read = &visit->record, *unordered = NULL;
    uint16_t ordered_bytes = 0, unordered_bytes = 0;
    uint32_t barrier_time = visit->place->warp->block->checks->barrier_time;
    for (Record *earlier = visit->cell->records, *end = earlier + visit->cell->count; earlier < end;
         earlier++) {
        if (!(earlier->bytes & read->bytes))
            continue;
        if (earlier->kind == ACCESS_READ) {
            bool follows = earlier->agent == read->agent ||
                           (earlier->time < barrier_time &&
                            whole_block(earlier->agent) == whole_block(read->agent));
            if (follows && read->strength <= earlier->strength)
                earlier->bytes &= (uint16_t)~read->bytes;
        } else if (earlier->kind == ACCESS_READ_IN_FLIGHT) {
            continue;
        } else if (earlier->kind == ACCESS_IN_FLIGHT) {
            return report_too_early(visit, earlier);
        } else if (visit->place->at->flags & FLAG_NON_COHERENT) {
            return report(visit, "stale non-coherent read, of what this launch wrote", earlier);
        } else if (is_ordered(visit, earlier)) {
            if (read->kind == ACCESS_READ_IN_FLIGHT && lacks_proxy_fence(visit, earlier))
                return report(visit, "no fence.proxy.async lies between the two", earlier);
            ordered_bytes |= earlier->strength == WEAK ? earlier->bytes : 0;
        } else if (!are_morally_strong(read, earlier)) {
            if (earlier->strength != WEAK)
                return report(visit, race, earlier);
            unordered = earlier;
            unordered_bytes |= earlier->bytes;
        }
    }
    // Weak writes only share a byte if they wrote the same value; one of them is enough.
    return unordered && unordered_bytes & read->bytes & ~ordered_bytes
               ? report(visit, race, unordered)
               : true;
}

// Several threads may store one value to one place: whoever wins, nobody can tell.
static bool repeats_a_write(const Visit *visit) {
    uint16_t bytes = 0;
    for (int i = 0; visit->changes_nothing && i < visit->cell->count; i++)
        bytes |= visit->cell->records[i].kind == ACCESS_WRITE ? visit->cell->records[i].bytes : 0;
    return visit->record.strength == WEAK && !(visit->record.bytes & ~bytes);
}

static bool judge_write(const Visit *visit) {
    const Record *write = &visit->record;
    bool harmless = repeats_a_write(visit);
    for (Record *earlier = visit->cell->records, *end = earlier + visit->cell->count; earlier < end;
         earlier++) {
        if (!(earlier->bytes & write->bytes))
            continue;
        if (earlier->kind >= ACCESS_IN_FLIGHT)
            return report_too_early(visit, earlier);
        if (is_ordered(visit, earlier)) {
            // What a strong write would excuse, or a repeated one vouch for, stays on record.
            if (earlier->strength >= write->strength &&
                (!harmless || earlier->agent == write->agent))
                earlier->bytes &= (uint16_t)~write->bytes;
        } else if (!harmless && !are_morally_strong(write, earlier)) {
            return report(visit, race, earlier);
        }
    }
    return true;
}

INLINE Visit start_visit(const Place *place, AccessKind kind, int done_bytes) {
    Warp *warp = place->warp;
    Checker *checker = warp->launch->checker;
    Allocation *allocation = place->allocation;
    size_t offset =
        place->address + (size_t)done_bytes - (allocation ? allocation->address : SHARED_START);
    Visit visit = {.place = place};
    if (allocation) {
        if (!allocation->cells)
            allocation->cells = NEW(checker->arena, Cell, allocation->bytes / GRANULE_BYTES + 1);
        visit.cell = &allocation->cells[offset / GRANULE_BYTES];
        visit.written =
            allocation->all_written ? NULL : &allocation->written[offset / GRANULE_BYTES];
    } else {
        visit.cell = &warp->block->checks->cells[offset / GRANULE_BYTES];
        visit.written = &warp->block->checks->written[offset / GRANULE_BYTES];
    }
    uint32_t flags = place->at->flags;
    visit.record = (Record){
        .agent = agent_of(warp, place->lane),
        .time = checker->now,
        .instruction = (uint32_t)(place->at - warp->launch->plan.program->code.items),
        .bytes = (uint16_t)(((1u << min_i64(place->bytes, GRANULE_BYTES)) - 1)
                            << offset % GRANULE_BYTES),
        .kind = kind,
        .strength = !(flags & FLAG_STRONG)     ? WEAK
                    : flags & FLAG_BLOCK_SCOPE ? STRONG_IN_BLOCK
                                               : STRONG_IN_GPU,
    };
    return visit;
}

INLINE bool is_initialised(const Visit *visit) {
    const Place *place = visit->place;
    if (!(place->warp->launch->plan.checks & CHECK_UNINITIALISED) || !visit->written ||
        !(visit->record.bytes & ~*visit->written))
        return true;
    fault(place->warp, place->at, place->lane, CUDA_ERROR_LAUNCH_FAILED,
          "uninitialised read of %d bytes at %s address 0x%" PRIx64
          ": nothing has written byte %d of them",
          place->bytes, space_names[place->space], place->address,
          __builtin_ctz(visit->record.bytes & ~*visit->written) -
              __builtin_ctz(visit->record.bytes));
    return false;
}

INLINE bool check(const Place *place, AccessKind kind, bool reads, const uint8_t *new_bytes) {
    const LaunchPlan *plan = &place->warp->launch->plan;
    bool checks_races = plan->checks & CHECK_RACES;
    for (int done = 0; done < place->bytes; done += GRANULE_BYTES) {
        Visit visit = start_visit(place, kind, done);
        visit.changes_nothing =
            new_bytes && memcmp(new_bytes + done, place->host + done,
                                (size_t)min_i64(place->bytes, GRANULE_BYTES)) == 0;
        if (checks_races && !(kind == ACCESS_READ ? judge_read(&visit) : judge_write(&visit)))
            return false;
        if (checks_races && place->allocation && (plan->leader || plan->leads_as) &&
            !overlap_visit(place, (size_t)(visit.cell - place->allocation->cells), &visit.record))
            return false;
        if (reads && !is_initialised(&visit))
            return false;
        if (kind != ACCESS_READ && visit.written)
            *visit.written |= visit.record.bytes;
        if (checks_races)
            remember(&visit);
    }
    return true;
}

static bool is_private(const Place *place) {
    return place->space != SPACE_GLOBAL && place->space != SPACE_SHARED;
}

bool check_read(const Place *place) {
    if (is_private(place))
        return true;
    if (place->at->flags & FLAG_STRONG)
        ordering_read(place);
    return check(place, ACCESS_READ, true, NULL);
}

bool check_write(const Place *place, const void *new_bytes) {
    if (is_private(place))
        return true;
    bool well = check(place, ACCESS_WRITE, false, new_bytes);
    if (place->at->flags & FLAG_STRONG)
        ordering_write(place, false);
    return well;
}

bool check_update(const Place *place) {
    if (is_private(place))
        return true;
    if (place->at->op == OP_ATOM) // red reads nothing, as far as ordering goes
        ordering_read(place);
    bool well = check(place, ACCESS_WRITE, place->at->mode != MODE_EXCH, NULL);
    ordering_write(place, true);
    return well;
}

bool check_in_flight(const Place *place, AccessKind kind, Agent agent) {
    Visit visit = start_visit(place, kind, 0);
    visit.record.agent = agent;
    bool reads = kind == ACCESS_READ_IN_FLIGHT;
    if (place->warp->launch->plan.checks & CHECK_RACES) {
        if (!(reads ? judge_read(&visit) : judge_write(&visit)))
            return false;
        remember(&visit);
    }
    if (!reads && visit.written)
        *visit.written |= visit.record.bytes;
    return is_initialised(&visit);
}

bool check_copy_issued(const Place *target) {
    return check(target, ACCESS_IN_FLIGHT, false, NULL);
}

void checks_copy_landed(Warp *warp, uint64_t lane, uint32_t shared_offset, int bytes) {
    const Cell *cell = &warp->block->checks->cells[shared_offset / GRANULE_BYTES];
    unsigned landed = ((1u << bytes) - 1) << shared_offset % GRANULE_BYTES;
    for (int i = 0; i < cell->count; i++) {
        Record *record = &cell->records[i];
        if (record->kind == ACCESS_IN_FLIGHT && record->agent == agent_of(warp, lane) &&
            record->bytes == landed) {
            record->kind = ACCESS_WRITE;
            record->time = warp->launch->checker->now;
        }
    }
}
