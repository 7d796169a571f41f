#include "ir/schedule/ordering/hazards.h"

#include "support/numbers.h"

// The elements that each band of a step's group touches through one of the step's accesses.
typedef struct {
    Span *spans;
    Span *in_planes; // see plane_footprint()
    int count;
} Footprints;

static Footprints band_footprints(const Program *program, const Tiling *tilings, int index,
                                  const Access *access, Arena *arena) {
    const Step *step = &program->steps.items[index];
    int last = last_of_group(tilings, index);
    const Problem group = tiled_problem(program, last, &tilings[last]);
    int count = tile_grid(group.step, &tilings[last]).bands;
    Span *spans = NEW(arena, Span, count);
    Span *in_planes = walks_planes(program, step, access) ? NEW(arena, Span, count) : NULL;
    for (int band = 0; band < count; band++) {
        Span rows = rows_needed(&group, step, band_rows(group.step, &tilings[last], band));
        spans[band] = footprint(program, step, access, rows);
        if (in_planes)
            in_planes[band] = plane_footprint(program, step, access, rows);
    }
    return (Footprints){spans, in_planes, count};
}

// Of a step in a group that starts at `first_step`.
static void add_dependencies(const Program *program, const Tiling *tilings, int step,
                             int first_step, Arena *arena, Dependencies *dependencies) {
    Arena scratch = {0};
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(&program->steps.items[step], reads); i < count; i++) {
        const Ints *writers = &program->buffers.items[reads[i]->buffer].writers;
        if (!writers->count || writers->items[0] >= first_step)
            continue;
        Footprints read = band_footprints(program, tilings, step, reads[i], &scratch);
        FOR_EACH (int, writer, *writers) {
            if (!is_source(program, step, reads[i], *writer) || *writer >= first_step)
                continue;
            Footprints written = band_footprints(program, tilings, *writer,
                                                 &program->steps.items[*writer].output, &scratch);
            int source_step = last_of_group(tilings, *writer);
            bool has_planes = read.in_planes && written.in_planes &&
                              reads[i]->strides[COLUMN_AXIS] ==
                                  program->steps.items[*writer].output.strides[COLUMN_AXIS];
            for (int band = 0; band < read.count; band++)
                for (int source = 0; source < written.count; source++)
                    if (spans_overlap(read.spans[band], written.spans[source]) &&
                        (!has_planes ||
                         spans_overlap(read.in_planes[band], written.in_planes[source])))
                        PUSH(arena, dependencies, (Dependency){band, source_step, source});
        }
    }
    arena_free(&scratch);
}

Dependencies step_dependencies(const Program *program, const Tiling *tilings, int step,
                               Arena *arena) {
    Dependencies dependencies = {0};
    int first_step = step - tilings[step].earlier_steps;
    for (int member = first_step; member <= step && !is_grouped(&tilings[step]); member++)
        add_dependencies(program, tilings, member, first_step, arena, &dependencies);
    return dependencies;
}

Span *band_tickets(const Schedule *schedule, Arena *arena) {
    Span *tickets = NEW(arena, Span, schedule->bands.count);
    for (int i = 0; i < schedule->order.count; i++) {
        Span *own = &tickets[task_band(schedule, schedule->order.items[i])];
        *own = span_hull(*own, (Span){i, i + 1});
    }
    return tickets;
}

Ints bands_in_order(const Program *program, const Schedule *schedule, Span models, Arena *arena) {
    Span steps = steps_of_models(program, models);
    Ints bands = {0};
    bool *seen = NEW(arena, bool, schedule->bands.count);
    FOR_EACH (Task, task, schedule->order) {
        int band = task_band(schedule, *task);
        if (!seen[band] && task->step >= steps.first && task->step < steps.end)
            PUSH(arena, &bands, band);
        seen[band] = true;
    }
    return bands;
}

void slot_users(const Program *program, int slot, Arena *arena, Ints *out_writers,
                Ints *out_readers) {
    *out_writers = *out_readers = (Ints){0};
    if (slot >= program->buffers.count) {
        PUSH(arena, out_writers, slot - program->buffers.count);
        return;
    }
    *out_writers = program->buffers.items[slot].writers;
    *out_readers = program->buffers.items[slot].readers;
}

Span *slot_lifetimes(const Program *program, const Schedule *schedule, Arena *arena) {
    Span *step_tickets = NEW(arena, Span, program->steps.count);
    for (int i = 0; i < schedule->order.count; i++) {
        Span *own = &step_tickets[schedule->order.items[i].step];
        *own = span_hull(*own, (Span){i, i + 1});
    }
    Span *lifetimes = NEW(arena, Span, slot_count(program));
    for (int slot = 0; slot < slot_count(program); slot++) {
        Ints users[2];
        slot_users(program, slot, arena, &users[0], &users[1]);
        for (int i = 0; i < 2; i++)
            FOR_EACH (int, step, users[i])
                lifetimes[slot] = span_hull(lifetimes[slot],
                                            step_tickets[last_of_group(schedule->tilings, *step)]);
    }
    return lifetimes;
}

// The arena bytes that one band touches.
typedef struct {
    int band;
    Span bytes;
} Touch;

// A slot and all its touches, the writes first.
typedef struct {
    int slot;
    Span bytes;
    ARRAY(Touch) touches;
    int write_count;
} Occupant;

static void add_touches(const Program *program, const Schedule *schedule, int step,
                        const Access *access, Arena *arena, Occupant *occupant) {
    int64_t size = storage_bytes(program->buffers.items[access->buffer].storage);
    int64_t base = occupant->bytes.first;
    Footprints elements = band_footprints(program, schedule->tilings, step, access, arena);
    for (int i = 0; i < elements.count; i++) { // a grouped step's first band is its group's
        Span bytes = {base + elements.spans[i].first * size, base + elements.spans[i].end * size};
        PUSH(arena, &occupant->touches, (Touch){schedule->first_bands[step] + i, bytes});
    }
}

static void add_buffer_touches(const Program *program, const Schedule *schedule, Arena *arena,
                               Occupant *occupant) {
    const Buffer *buffer = &program->buffers.items[occupant->slot];
    FOR_EACH (int, step, buffer->writers)
        add_touches(program, schedule, *step, &program->steps.items[*step].output, arena, occupant);
    occupant->write_count = occupant->touches.count;
    FOR_EACH (int, step, buffer->readers) {
        const Access *reads[MAX_READS];
        for (int i = 0, count = step_reads(&program->steps.items[*step], reads); i < count; i++)
            if (reads[i]->buffer == occupant->slot)
                add_touches(program, schedule, *step, reads[i], arena, occupant);
    }
}

static void add_partial_touches(const Schedule *schedule, int step, Arena *arena,
                                Occupant *occupant) {
    int64_t next = occupant->bytes.first;
    int64_t task_bytes = (occupant->bytes.end - next) / schedule->grids[step].tasks;
    for (int band = schedule->first_bands[step]; band < schedule->first_bands[step + 1]; band++) {
        Span bytes = {next, next + schedule->bands.items[band].task_count * task_bytes};
        PUSH(arena, &occupant->touches, (Touch){band, bytes});
        next = bytes.end;
    }
    occupant->write_count = occupant->touches.count;
}

static Occupant occupant_of(const Program *program, const Schedule *schedule, int slot,
                            Arena *arena) {
    int64_t offset = schedule->offsets[slot];
    Occupant occupant = {slot, .bytes = {offset, offset + slot_bytes(program, schedule, slot)}};
    if (slot < program->buffers.count)
        add_buffer_touches(program, schedule, arena, &occupant);
    else
        add_partial_touches(schedule, slot - program->buffers.count, arena, &occupant);
    return occupant;
}

static bool visit_reuse(const Occupant *earlier, const Occupant *later, HazardVisitor *visit,
                        void *context) {
    for (int i = 0; i < later->write_count; i++) {
        const Touch *write = &later->touches.items[i];
        if (!spans_overlap(write->bytes, earlier->bytes))
            continue;
        FOR_EACH (Touch, use, earlier->touches)
            if (spans_overlap(use->bytes, write->bytes) &&
                !visit(context, (Hazard){use->band, write->band, earlier->slot}))
                return false;
    }
    return true;
}

static bool visit_reuses(const Program *program, const Schedule *schedule, int model, Arena *arena,
                         HazardVisitor *visit, void *context) {
    const Span *lifetimes = slot_lifetimes(program, schedule, arena);
    ARRAY(Occupant) occupants = {0};
    for (int slot = 0; slot < slot_count(program); slot++)
        if (slot_model(program, slot) == model && slot_bytes(program, schedule, slot))
            PUSH(arena, &occupants, occupant_of(program, schedule, slot, arena));
    for (int i = 0; i < occupants.count; i++)
        for (int j = 0; j < i; j++) {
            const Occupant *a = &occupants.items[i], *b = &occupants.items[j];
            bool a_is_earlier = lifetimes[a->slot].first < lifetimes[b->slot].first;
            if (spans_overlap(a->bytes, b->bytes) &&
                !visit_reuse(a_is_earlier ? a : b, a_is_earlier ? b : a, visit, context))
                return false;
        }
    return true;
}

static bool visit_reads(const Program *program, const Schedule *schedule, int step, Arena *arena,
                        HazardVisitor *visit, void *context) {
    Dependencies dependencies = step_dependencies(program, schedule->tilings, step, arena);
    FOR_EACH (Dependency, read, dependencies) {
        Hazard hazard = {schedule->first_bands[read->source_step] + read->source_band,
                         schedule->first_bands[step] + read->band, NO_SLOT};
        if (!visit(context, hazard))
            return false;
    }
    return true;
}

bool visit_hazards(const Program *program, const Schedule *schedule, Span models,
                   HazardVisitor *visit, void *context) {
    Arena scratch = {0};
    Span steps = steps_of_models(program, models);
    bool goes_on = true;
    for (int step = (int)steps.first; goes_on && step < steps.end; step++)
        goes_on = visit_reads(program, schedule, step, &scratch, visit, context);
    for (int model = (int)models.first; goes_on && model < models.end; model++)
        goes_on = visit_reuses(program, schedule, model, &scratch, visit, context);
    arena_free(&scratch);
    return goes_on;
}
