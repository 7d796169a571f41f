// Reads the text form. The order, the places and the waits may each be left out, and are then
// derived, so that a person can change a tiling by hand.
#include "ir/schedule/schedule.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const Program *program;
    Arena *arena;
    Schedule *schedule;
    const char *at;
    int line;
} Parser;

static void skip_blanks(Parser *parser) {
    parser->at += strspn(parser->at, " \t\r");
    if (*parser->at == '#')
        parser->at += strcspn(parser->at, "\n");
}

static bool at_line_end(Parser *parser) {
    skip_blanks(parser);
    return *parser->at == '\n' || !*parser->at;
}

static void skip_empty_lines(Parser *parser) {
    for (; at_line_end(parser) && *parser->at; parser->at++)
        parser->line++;
}

static Status expected(Parser *parser, const char *what) {
    if (at_line_end(parser))
        return FAIL("expected %s before the end of the line", what);
    size_t length = strcspn(parser->at, " \t\r\n");
    const char *found =
        arena_printf(parser->arena, "%.*s", length < 40 ? (int)length : 40, parser->at);
    return FAIL("expected %s, not %s", what, quoted(parser->arena, found));
}

static Status end_line(Parser *parser) {
    if (!at_line_end(parser))
        return expected(parser, "the end of the line");
    skip_empty_lines(parser);
    return OK;
}

static bool accept_word(Parser *parser, const char *word) {
    skip_blanks(parser);
    size_t length = strlen(word);
    if (strncmp(parser->at, word, length) != 0 || isalnum((unsigned char)parser->at[length]))
        return false;
    parser->at += length;
    return true;
}

static Status parse_word(Parser *parser, const char *word) {
    return accept_word(parser, word) ? OK : expected(parser, quoted(parser->arena, word));
}

static Status parse_wide(Parser *parser, int64_t limit, int64_t *out_number) {
    skip_blanks(parser);
    if (!isdigit((unsigned char)*parser->at))
        return expected(parser, "a number");
    for (*out_number = 0; isdigit((unsigned char)*parser->at); parser->at++) {
        *out_number = *out_number * 10 + (*parser->at - '0');
        if (*out_number >= limit)
            return FAIL("the number must be below %" PRId64, limit);
    }
    return OK;
}

static Status parse_int(Parser *parser, int limit, int *out_number) {
    int64_t number = 0;
    TRY(parse_wide(parser, limit, &number));
    *out_number = (int)number;
    return OK;
}

// "name 3", or "name 3x4x5" for several numbers; the list ends with NULL.
static Status parse_field(Parser *parser, const char *name, int *const *out_numbers) {
    TRY(parse_word(parser, name));
    for (int i = 0; out_numbers[i]; i++) {
        skip_blanks(parser);
        if (i && *parser->at != 'x')
            return expected(parser, "\"x\" and another number");
        parser->at += i > 0;
        TRY(parse_int(parser, MAX_TASKS, out_numbers[i]));
    }
    return OK;
}
#define FIELD(parser, name, ...) parse_field(parser, name, (int *const[]){__VA_ARGS__, NULL})

static Status parse_range(Parser *parser, int limit, int *out_first, int *out_last) {
    TRY(parse_int(parser, limit, out_first));
    *out_last = *out_first;
    if (*parser->at != '-')
        return OK;
    parser->at++;
    TRY(parse_int(parser, limit, out_last));
    return *out_last < *out_first ? FAIL("the range runs backwards") : OK;
}

static Status parse_shape(Parser *parser, KernelShape *out_shape) {
    TRY(parse_word(parser, "kernel"));
    TRY(FIELD(parser, "warps", &out_shape->warps));
    TRY(FIELD(parser, "blocks_per_sm", &out_shape->blocks_per_sm));
    return kernel_shape_check(*out_shape);
}

static Status parse_separate_plan(Parser *parser) {
    Schedule *schedule = parser->schedule;
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT && !is_separate(schedule); plan++)
        if (accept_word(parser, plan_name(plan)))
            schedule->plan = plan;
    if (!is_separate(schedule))
        return expected(parser, "\"sequential\", \"multi_stream\" or \"stages\"");
    int starts_early = 0;
    TRY(parse_word(parser, "early"));
    TRY(parse_int(parser, 2, &starts_early));
    schedule->starts_early = starts_early;
    schedule->shapes = NEW(parser->arena, KernelShape, parser->program->steps.count);
    return end_line(parser);
}

static Status parse_header(Parser *parser) {
    int version = 0;
    skip_empty_lines(parser);
    TRY(FIELD(parser, "weft-schedule", &version));
    if (version < 1 || version > SCHEDULE_VERSION)
        return FAIL("this is a version %d schedule, and this Weft reads versions 1 to %d; %s",
                    version, SCHEDULE_VERSION,
                    version ? "upgrade Weft" : "compile without --schedule for a new one");
    TRY(end_line(parser));
    if (accept_word(parser, "separate"))
        return parse_separate_plan(parser);
    TRY(parse_shape(parser, &parser->schedule->shape));
    if (accept_word(parser, "sms"))
        TRY(parse_int(parser, 1 << 16, &parser->schedule->most_sms));
    return end_line(parser);
}

// Where none is named, as in version 1, it is the method that serves every step of the kind.
static TileMethod parse_method(Parser *parser, const Step *step) {
    for (TileMethod method = 0; method < METHOD_COUNT; method++)
        if (accept_word(parser, method_name(method)))
            return method;
    return step->kind == STEP_MATMUL ? METHOD_GATHER : METHOD_VECTORS;
}

static Status parse_step(Parser *parser, int index) {
    const Step *step = &parser->program->steps.items[index];
    const char *number = arena_printf(parser->arena, "%d", index);
    const char *size = arena_printf(parser->arena, "%" PRId64 "x%" PRId64 "x%" PRId64,
                                    step_rows(step), step->extent[COLUMN_AXIS], step_depth(step));
    if (!accept_word(parser, "step") || !accept_word(parser, number) ||
        !accept_word(parser, step_kind_name(step->kind)) || !accept_word(parser, size))
        return FAIL("expected \"step %s %s %s\"; a schedule fits only the models and shapes that "
                    "it was made for, in the same order",
                    number, step_kind_name(step->kind), size);

    Tiling *tiling = &parser->schedule->tilings[index];
    Variant *tile = &tiling->tile;
    tile->method = parse_method(parser, step);
    TRY(FIELD(parser, "tile", &tile->rows, &tile->columns));
    if (tile->method) {
        TRY(FIELD(parser, "warps", &tile->warps_down, &tile->warps_across, &tile->warps_deep));
        TRY(FIELD(parser, "stages", &tile->stages));
        if (accept_word(parser, "rounds"))
            TRY(parse_int(parser, MAX_TASKS, &tile->rounds));
        tile->is_padded = accept_word(parser, "padded");
        tiling->is_streamed = accept_word(parser, "streamed");
    }
    TRY(FIELD(parser, "splits", &tiling->splits));
    tiling->strips_per_band = 1;
    TRY(is_separate(parser->schedule) ? parse_shape(parser, &parser->schedule->shapes[index])
                                      : FIELD(parser, "strips", &tiling->strips_per_band));
    TRY(tiling_check(parser->program, step, tiling, step_shape(parser->schedule, index)));
    return end_line(parser);
}

static Status parse_take(Parser *parser) {
    int step = 0, first = 0, last = 0;
    TRY(parse_int(parser, parser->program->steps.count, &step));
    TRY(parse_range(parser, MAX_TASKS, &first, &last));
    if (last >= parser->schedule->grids[step].tasks)
        return FAIL("step %d ends with task %d; after changing a tiling, delete everything after "
                    "the last step",
                    step, parser->schedule->grids[step].tasks - 1);
    if (parser->schedule->order.count + (last - first) >= MAX_TASKS)
        return FAIL("the order is longer than %d tasks", MAX_TASKS);
    for (int index = first; index <= last; index++)
        PUSH(parser->arena, &parser->schedule->order, (Task){step, index});
    return OK;
}

enum { UNPLACED = -1 };

static Status parse_slot(Parser *parser) {
    Schedule *schedule = parser->schedule;
    int count = slot_count(parser->program), slot = 0;
    if (!schedule->offsets) {
        schedule->offsets = NEW(parser->arena, int64_t, count);
        for (int i = 0; i < count; i++)
            schedule->offsets[i] = slot_bytes(parser->program, schedule, i) ? UNPLACED : 0;
    }
    TRY(parse_int(parser, count, &slot));
    if (schedule->offsets[slot] != UNPLACED)
        return FAIL("slot %d is placed already, or needs no place", slot);
    TRY(parse_word(parser, "at"));
    return parse_wide(parser, (int64_t)1 << 40, &schedule->offsets[slot]);
}

static Status parse_band(Parser *parser) {
    int count = parser->schedule->bands.count, band = 0;
    TRY(parse_int(parser, count, &band));
    TRY(parse_word(parser, "waits"));
    Ints *waits = &parser->schedule->bands.items[band].waits;
    do {
        int first = 0, last = 0;
        TRY(parse_range(parser, count, &first, &last));
        if (waits->count && first <= waits->items[waits->count - 1])
            return FAIL("a band's waits must ascend");
        for (int awaited = first; awaited <= last; awaited++)
            PUSH(parser->arena, waits, awaited);
    } while (!at_line_end(parser));
    return OK;
}

static Status parse_barrier(Parser *parser) {
    if (parser->schedule->plan != PLAN_STAGES)
        return FAIL("only the plan \"stages\" has barriers");
    StepBarrier barrier = {0};
    TRY(parse_int(parser, parser->program->steps.count, &barrier.after));
    TRY(parse_word(parser, "after"));
    TRY(parse_int(parser, parser->program->steps.count, &barrier.before));
    return schedule_add_barrier(parser->program, barrier, parser->arena, parser->schedule);
}

static Status parse_separate_lines(Parser *parser) {
    TRY(schedule_cut_separate(parser->program, parser->arena, parser->schedule));
    while (*parser->at) {
        if (accept_word(parser, "barrier"))
            TRY(parse_barrier(parser));
        else if (accept_word(parser, "slot"))
            TRY(parse_slot(parser));
        else
            return expected(parser, "\"barrier\" or \"slot\" after the models' last step");
        TRY(end_line(parser));
    }
    return OK;
}

static Status parse_lines(Parser *parser) {
    TRY(parse_header(parser));
    for (int step = 0; step < parser->program->steps.count; step++)
        TRY(parse_step(parser, step));
    if (is_separate(parser->schedule))
        return parse_separate_lines(parser);
    TRY(schedule_cut(parser->program, parser->arena, parser->schedule));
    while (*parser->at) {
        if (accept_word(parser, "take"))
            TRY(parse_take(parser));
        else if (accept_word(parser, "slot"))
            TRY(parse_slot(parser));
        else if (accept_word(parser, "band"))
            TRY(parse_band(parser));
        else
            return expected(parser, "\"take\", \"slot\" or \"band\" after the models' last step");
        TRY(end_line(parser));
    }
    return OK;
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

Status schedule_parse(const Program *program, const char *text, Arena *arena,
                      Schedule *out_schedule) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark)))
        text += strlen(byte_order_mark);
    *out_schedule = (Schedule){.tilings = NEW(arena, Tiling, program->steps.count)};
    Parser parser = {program, arena, out_schedule, text, .line = 1};
    TRY_AT(parse_lines(&parser), "line %d", parser.line);
    TRY(derive_the_rest(program, arena, out_schedule));
    return schedule_verify(program, out_schedule);
}
