// Makes a schedule of a listing. The order, the places and the waits may each be left out, and are
// then derived, so that a person can change a tiling by hand.
#include "ir/schedule/text/listing.h"

#include <inttypes.h>
#include <string.h>

StepLine step_line_of(const Step *step) {
    return (StepLine){.kind = step->kind,
                      .is_wide = operand_is_wide(step->operand_type),
                      .rows = step_rows(step),
                      .columns = step->extent[COLUMN_AXIS],
                      .depth = step_depth(step),
                      .comment = ""};
}

bool same_kind(const StepLine *a, const StepLine *b) {
    return !strcmp(kind_word(a->kind, a->is_wide), kind_word(b->kind, b->is_wide));
}

bool same_kind_and_size(const StepLine *a, const StepLine *b) {
    return same_kind(a, b) && a->rows == b->rows && a->columns == b->columns &&
           a->depth == b->depth;
}

const char *step_line_text(const StepLine *line, Arena *arena) {
    return arena_printf(arena, "%s %" PRId64 "x%" PRId64 "x%" PRId64,
                        kind_word(line->kind, line->is_wide), line->rows, line->columns,
                        line->depth);
}

#define ONLY_ITS_MODELS                                                                            \
    "a schedule fits only the models and shapes that it was made for, in the same order"

static Status check_same_steps(const Program *program, const Listing *listing, Arena *arena) {
    for (int i = 0; i < program->steps.count; i++) {
        const StepLine wanted = step_line_of(&program->steps.items[i]),
                       *line = i < listing->steps.count ? &listing->steps.items[i] : NULL;
        if (!line || !same_kind_and_size(line, &wanted))
            return FAIL("line %d: expected \"step %d %s\"; " ONLY_ITS_MODELS,
                        line ? line->line : listing->end_line, i, step_line_text(&wanted, arena));
    }
    if (listing->steps.count > program->steps.count)
        return FAIL("line %d: the models have no step %d; " ONLY_ITS_MODELS,
                    listing->steps.items[program->steps.count].line, program->steps.count);
    return OK;
}

static Status take_steps(const Program *program, TileMethods methods, const Listing *listing,
                         Arena *arena, Schedule *schedule) {
    TRY(check_same_steps(program, listing, arena));
    for (int i = 0; i < program->steps.count; i++) {
        const StepLine *line = &listing->steps.items[i];
        Problem problem = tiled_problem(program, i, &line->tiling);
        schedule->tilings[i] = line->tiling;
        if (is_grouped(&line->tiling))
            continue;
        TRY_AT(choose_method(methods, line->method, &problem, line->shape, &schedule->tilings[i]),
               "line %d", line->line);
        if (is_separate(schedule))
            schedule->shapes[i] = line->shape;
    }
    return OK;
}

static Status check_below(int number, int limit) {
    return number < limit ? OK : FAIL("the number must be below %d", limit);
}

static Status add_tasks(const OrderLine *line, Arena *arena, Schedule *schedule) {
    int step = line->subject;
    if (is_grouped(&schedule->tilings[step]))
        return FAIL("step %d is grouped, and has no tasks; after changing a group, delete "
                    "everything after the last step",
                    step);
    if (line->last >= schedule->grids[step].tasks)
        return FAIL("step %d ends with task %d; after changing a tiling, delete everything after "
                    "the last step",
                    step, schedule->grids[step].tasks - 1);
    if (schedule->order.count + (line->last - line->first) >= MAX_TASKS)
        return FAIL("the order is longer than %d tasks", MAX_TASKS);
    for (int index = line->first; index <= line->last; index++)
        PUSH(arena, &schedule->order, (Task){step, index});
    return OK;
}

enum { UNPLACED = -1 };

static Status place_slot(const Program *program, const OrderLine *line, Arena *arena,
                         Schedule *schedule) {
    int count = slot_count(program);
    if (!schedule->offsets) {
        schedule->offsets = NEW(arena, int64_t, count);
        for (int i = 0; i < count; i++)
            schedule->offsets[i] = slot_bytes(program, schedule, i) ? UNPLACED : 0;
    }
    TRY(check_below(line->subject, count));
    if (schedule->offsets[line->subject] != UNPLACED)
        return FAIL("slot %d is placed already, or needs no place", line->subject);
    schedule->offsets[line->subject] = line->offset;
    return OK;
}

static Status add_waits(const OrderLine *line, Arena *arena, Schedule *schedule) {
    TRY(check_below(line->subject, schedule->bands.count));
    TRY(check_below(line->last, schedule->bands.count));
    Ints *waits = &schedule->bands.items[line->subject].waits;
    if (waits->count && line->first <= waits->items[waits->count - 1])
        return FAIL("a band's waits must ascend");
    for (int awaited = line->first; awaited <= line->last; awaited++)
        PUSH(arena, waits, awaited);
    return OK;
}

static Status follow_line(const Program *program, const OrderLine *line, Arena *arena,
                          Schedule *schedule) {
    switch (line->kind) {
    case LINE_TAKE: return add_tasks(line, arena, schedule);
    case LINE_SLOT: return place_slot(program, line, arena, schedule);
    case LINE_BAND: return add_waits(line, arena, schedule);
    default:
        return schedule_add_barrier(
            program, (StepBarrier){.before = line->first, .after = line->subject}, arena, schedule);
    }
}

static Status derive_the_rest(const Program *program, Arena *arena, Schedule *schedule) {
    if (!schedule->order.count)
        schedule_order_by_step(program, arena, schedule);
    TRY(schedule_verify_order(program, schedule));
    if (!schedule->offsets)
        schedule_place(program, arena, schedule);
    for (int slot = 0; slot < slot_count(program); slot++)
        if (schedule->offsets[slot] == UNPLACED)
            return FAIL("slot %d has no place; give every slot one, or none", slot);
    FOR_EACH (Band, band, schedule->bands)
        if (band->waits.count)
            return OK;
    schedule_derive_waits(program, arena, schedule);
    return OK;
}

Status listing_to_schedule(const Program *program, TileMethods methods, const Listing *listing,
                           Arena *arena, Schedule *out_schedule) {
    *out_schedule = listing->header;
    out_schedule->tilings = NEW(arena, Tiling, program->steps.count);
    if (is_separate(out_schedule))
        out_schedule->shapes = NEW(arena, KernelShape, program->steps.count);
    TRY(take_steps(program, methods, listing, arena, out_schedule));
    TRY((is_separate(out_schedule) ? schedule_cut_separate : schedule_cut)(program, arena,
                                                                           out_schedule));
    FOR_EACH (const OrderLine, line, listing->rest)
        TRY_AT(follow_line(program, line, arena, out_schedule), "line %d", line->line);
    TRY(derive_the_rest(program, arena, out_schedule));
    return schedule_verify(program, out_schedule);
}

Status schedule_parse(const Program *program, TileMethods methods, const char *text, Arena *arena,
                      Schedule *out_schedule) {
    Listing listing;
    TRY(listing_read(text, arena, &listing));
    return listing_to_schedule(program, methods, &listing, arena, out_schedule);
}
