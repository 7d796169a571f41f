// Lays out each model's arena. A small arena stays in L2, but reusing space adds waits, so a slot
// takes only space whose users are already two steps behind its writers.
#include "ir/schedule/ordering/hazards.h"

#include "support/bits.h"
#include "support/numbers.h"

#include <stdlib.h>

typedef struct {
    int slot;
    Span tickets, bytes;
    Ints writers, readers;
} Tenant;

typedef struct {
    int first_step;
    BitTable far_behind; // [a][b]: b feeds a step that feeds a
} Ancestry;

static Ancestry trace_ancestry(const Program *program, Span steps, Arena *arena) {
    int first_step = (int)steps.first, count = (int)(steps.end - steps.first);
    BitTable far_behind = bit_table_new(arena, count);
    Ints *sources = NEW(arena, Ints, count);
    for (int step = 0; step < count; step++) {
        sources[step] = step_sources(program, first_step + step, arena);
        FOR_EACH (int, source, sources[step]) {
            int parent = *source - first_step;
            bit_table_merge(far_behind, step, parent);
            FOR_EACH (int, grandparent, sources[parent])
                bit_table_set(far_behind, step, *grandparent - first_step);
        }
    }
    return (Ancestry){first_step, far_behind};
}

static bool are_far_behind(const Ancestry *ancestry, Ints steps, int later_step) {
    FOR_EACH (int, step, steps)
        if (!bit_table_get(ancestry->far_behind, later_step - ancestry->first_step,
                           *step - ancestry->first_step))
            return false;
    return true;
}

static bool may_follow(const Ancestry *ancestry, const Tenant *earlier, const Tenant *later) {
    if (earlier->tickets.end > later->tickets.first)
        return false;
    FOR_EACH (int, writer, later->writers)
        if (!are_far_behind(ancestry, earlier->readers, *writer) ||
            !are_far_behind(ancestry, earlier->writers, *writer))
            return false;
    return true;
}

static int compare_i64(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int largest_first(const void *left, const void *right) {
    const Tenant *a = left, *b = right;
    int by_size = compare_i64(b->bytes.end, a->bytes.end);
    return by_size ? by_size : a->slot - b->slot;
}

static int lowest_first(const void *a, const void *b) {
    return compare_i64(((const Span *)a)->first, ((const Span *)b)->first);
}

static int64_t lowest_gap(Span *taken, int count, int64_t size) {
    qsort(taken, (size_t)count, sizeof *taken, lowest_first);
    int64_t offset = 0;
    for (int i = 0; i < count && taken[i].first < offset + size; i++)
        offset = max_i64(offset, round_up(taken[i].end, ARENA_ALIGNMENT));
    return offset;
}

static void place_model(const Program *program, int model, const Span *lifetimes, Arena *scratch,
                        Schedule *schedule) {
    Tenant *tenants = NEW(scratch, Tenant, slot_count(program));
    int count = 0;
    for (int slot = 0; slot < slot_count(program); slot++) {
        int64_t size = slot_bytes(program, schedule, slot);
        if (!size || slot_model(program, slot) != model)
            continue;
        Tenant *tenant = &tenants[count++];
        *tenant = (Tenant){slot, lifetimes[slot], .bytes = {0, size}};
        slot_users(program, slot, scratch, &tenant->writers, &tenant->readers);
    }
    qsort(tenants, (size_t)count, sizeof *tenants, largest_first);

    Ancestry ancestry =
        trace_ancestry(program, steps_of_models(program, linked_models(program, model)), scratch);
    Span *taken = NEW(scratch, Span, count);
    for (Tenant *tenant = tenants; tenant < tenants + count; tenant++) {
        int taken_count = 0;
        for (const Tenant *other = tenants; other < tenant; other++)
            if (!may_follow(&ancestry, other, tenant) && !may_follow(&ancestry, tenant, other))
                taken[taken_count++] = other->bytes;
        int64_t offset = lowest_gap(taken, taken_count, tenant->bytes.end);
        tenant->bytes = (Span){offset, offset + tenant->bytes.end};
        schedule->offsets[tenant->slot] = offset;
    }
}

void schedule_place(const Program *program, Arena *arena, Schedule *schedule) {
    Arena scratch = {0};
    schedule->offsets = NEW(arena, int64_t, slot_count(program));
    const Span *lifetimes = slot_lifetimes(program, schedule, &scratch);
    for (int model = 0; model < program->models.count; model++)
        place_model(program, model, lifetimes, &scratch, schedule);
    arena_free(&scratch);
}
