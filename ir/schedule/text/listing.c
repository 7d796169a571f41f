#include "ir/schedule/text/listing.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    Arena *arena;
    Listing *listing;
    const char *at;
    int line;
} Parser;

static void skip_blanks(Parser *parser) {
    parser->at += strspn(parser->at, " \t\r");
    if (*parser->at != '#')
        return;
    if (!strncmp(parser->at, MODEL_COMMENT "\"", strlen(MODEL_COMMENT) + 1))
        PUSH(parser->arena, &parser->listing->model_starts, parser->listing->steps.count);
    parser->at += strcspn(parser->at, "\n");
}

static const char *comment_ahead(Parser *parser) {
    const char *at = parser->at + strcspn(parser->at, "#\n");
    at += strspn(at, "# ");
    return arena_printf(parser->arena, "%.*s", (int)strcspn(at, "\r\n"), at);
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

static bool is_ahead(Parser *parser, const char *word) {
    skip_blanks(parser);
    size_t length = strlen(word);
    return !strncmp(parser->at, word, length) && !isalnum((unsigned char)parser->at[length]);
}

static bool accept_word(Parser *parser, const char *word) {
    if (!is_ahead(parser, word))
        return false;
    parser->at += strlen(word);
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

static Status parse_range(Parser *parser, int *out_first, int *out_last) {
    TRY(parse_int(parser, MAX_TASKS, out_first));
    *out_last = *out_first;
    if (*parser->at != '-')
        return OK;
    parser->at++;
    TRY(parse_int(parser, MAX_TASKS, out_last));
    return *out_last < *out_first ? FAIL("the range runs backwards") : OK;
}

static Status parse_shape(Parser *parser, KernelShape *out_shape) {
    TRY(parse_word(parser, "kernel"));
    TRY(FIELD(parser, "warps", &out_shape->warps));
    TRY(FIELD(parser, "blocks_per_sm", &out_shape->blocks_per_sm));
    return kernel_shape_check(*out_shape);
}

static Status parse_separate_plan(Parser *parser) {
    Schedule *schedule = &parser->listing->header;
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT && !is_separate(schedule); plan++)
        if (accept_word(parser, plan_name(plan)))
            schedule->plan = plan;
    if (!is_separate(schedule))
        return expected(
            parser,
            "\"sequential\", \"multi_stream\", \"stages\", \"grouped_streams\" or \"branches\"");
    int starts_early = 0;
    TRY(parse_word(parser, "early"));
    TRY(parse_int(parser, 2, &starts_early));
    schedule->starts_early = starts_early;
    return end_line(parser);
}

static Status parse_header(Parser *parser) {
    int version = 0;
    skip_empty_lines(parser);
    TRY(FIELD(parser, "weft-schedule", &version));
    if (version < OLDEST_SCHEDULE_VERSION || version > SCHEDULE_VERSION)
        return FAIL("this is a version %d schedule, and this Weft reads versions %d to %d; %s",
                    version, OLDEST_SCHEDULE_VERSION, SCHEDULE_VERSION,
                    version > SCHEDULE_VERSION ? "upgrade Weft"
                                               : "compile without --schedule for a new one");
    TRY(end_line(parser));
    if (accept_word(parser, "separate"))
        return parse_separate_plan(parser);
    TRY(parse_shape(parser, &parser->listing->header.shape));
    if (accept_word(parser, "sms"))
        TRY(parse_int(parser, 1 << 16, &parser->listing->header.most_sms));
    return end_line(parser);
}

// NULL where none is named.
static const char *parse_method(Parser *parser) {
    if (is_ahead(parser, "tile"))
        return NULL;
    int length = (int)strspn(parser->at, "abcdefghijklmnopqrstuvwxyz0123456789_");
    parser->at += length;
    return arena_printf(parser->arena, "%.*s", length, parser->at - length);
}

static Status parse_kind(Parser *parser, StepLine *step) {
    for (step->kind = 0; step->kind < STEP_KIND_COUNT; step->kind++)
        for (int is_wide = 0; is_wide < 2; is_wide++)
            if (accept_word(parser, kind_word(step->kind, is_wide))) {
                step->is_wide = is_wide;
                return OK;
            }
    return expected(parser, "a kind of step");
}

static Status parse_kind_and_size(Parser *parser, StepLine *step) {
    TRY(parse_kind(parser, step));
    int64_t *sides[] = {&step->rows, &step->columns, &step->depth};
    for (int i = 0; i < COUNT_OF(sides); i++) {
        if (i && *parser->at != 'x')
            return expected(parser, "\"x\" and another number");
        parser->at += i > 0;
        TRY(parse_wide(parser, (int64_t)1 << 56, sides[i]));
    }
    return OK;
}

static Status parse_tiling(Parser *parser, StepLine *step) {
    const Listing *listing = parser->listing;
    Tiling *tiling = &step->tiling;
    Tile *tile = &tiling->tile;
    if (accept_word(parser, grouped_method.word)) {
        *tiling = (Tiling)GROUPED_TILING;
        PlanKind plan = listing->header.plan;
        return plan == PLAN_FUSED || plan >= PLAN_GROUPED_STREAMS
                   ? OK
                   : FAIL("the plan %s has no groups; use grouped_streams", plan_name(plan));
    }
    for (int i = listing->steps.count - 1; i >= 0 && is_grouped(&listing->steps.items[i].tiling);
         i--)
        tiling->earlier_steps++;
    step->method = parse_method(parser);
    TRY(FIELD(parser, "tile", &tile->rows, &tile->columns));
    if (accept_word(parser, "width"))
        TRY(parse_int(parser, MAX_TASKS, &tile->width));
    if (is_ahead(parser, "warps")) {
        TRY(FIELD(parser, "warps", &tile->warps_m, &tile->warps_n, &tile->warps_k));
        TRY(FIELD(parser, "stages", &tile->stages));
    }
    if (accept_word(parser, "rounds"))
        TRY(parse_int(parser, MAX_TASKS, &tile->rounds));
    tile->is_specialized = accept_word(parser, "specialized");
    tile->uses_wgmma = accept_word(parser, "wgmma");
    tile->is_padded = accept_word(parser, "padded");
    tiling->is_streamed = accept_word(parser, "streamed");
    TRY(FIELD(parser, "splits", &tiling->splits));
    tiling->is_flagged = accept_word(parser, "flagged");
    tiling->strips_per_band = 1;
    if (!is_separate(&listing->header))
        return FIELD(parser, "strips", &tiling->strips_per_band);
    TRY(parse_shape(parser, &step->shape));
    tiling->signals_late = accept_word(parser, "late");
    return OK;
}

static Status parse_step(Parser *parser) {
    Listing *listing = parser->listing;
    StepLine step = {parser->line, .shape = listing->header.shape,
                     .comment = comment_ahead(parser)};
    if (!accept_word(parser, arena_printf(parser->arena, "%d", listing->steps.count)))
        return FAIL("expected \"step %d ...\"; the steps are numbered in order",
                    listing->steps.count);
    TRY(parse_kind_and_size(parser, &step));
    TRY(parse_tiling(parser, &step));
    PUSH(parser->arena, &listing->steps, step);
    return end_line(parser);
}

static Status parse_take(Parser *parser, OrderLine *line) {
    line->kind = LINE_TAKE;
    TRY(parse_int(parser, parser->listing->steps.count, &line->subject));
    return parse_range(parser, &line->first, &line->last);
}

static Status parse_slot(Parser *parser, OrderLine *line) {
    line->kind = LINE_SLOT;
    line->comment = comment_ahead(parser);
    TRY(parse_int(parser, MAX_TASKS, &line->subject));
    TRY(parse_word(parser, "at"));
    return parse_wide(parser, (int64_t)1 << 40, &line->offset);
}

// Leaves the last range in `line`.
static Status parse_band(Parser *parser, OrderLine *line) {
    line->kind = LINE_BAND;
    TRY(parse_int(parser, MAX_TASKS, &line->subject));
    TRY(parse_word(parser, "waits"));
    TRY(parse_range(parser, &line->first, &line->last));
    while (!at_line_end(parser)) {
        PUSH(parser->arena, &parser->listing->rest, *line);
        TRY(parse_range(parser, &line->first, &line->last));
    }
    return OK;
}

static Status parse_barrier(Parser *parser, OrderLine *line) {
    if (parser->listing->header.plan != PLAN_STAGES)
        return FAIL("only the plan \"stages\" has barriers");
    line->kind = LINE_BARRIER;
    TRY(parse_int(parser, parser->listing->steps.count, &line->subject));
    TRY(parse_word(parser, "after"));
    return parse_int(parser, parser->listing->steps.count, &line->first);
}

static Status parse_order_line(Parser *parser, OrderLine *line) {
    if (accept_word(parser, "slot"))
        return parse_slot(parser, line);
    if (is_separate(&parser->listing->header))
        return accept_word(parser, "barrier")
                   ? parse_barrier(parser, line)
                   : expected(parser, "\"barrier\" or \"slot\" after the models' last step");
    if (accept_word(parser, "take"))
        return parse_take(parser, line);
    return accept_word(parser, "band")
               ? parse_band(parser, line)
               : expected(parser, "\"take\", \"slot\" or \"band\" after the models' last step");
}

static Status parse_lines(Parser *parser) {
    TRY(parse_header(parser));
    while (accept_word(parser, "step"))
        TRY(parse_step(parser));
    const Listing *listing = parser->listing;
    if (listing->steps.count && is_grouped(&listing->steps.items[listing->steps.count - 1].tiling))
        return FAIL("step %d is grouped with the next, and no step follows it",
                    listing->steps.count - 1);
    parser->listing->end_line = parser->line;
    while (*parser->at) {
        OrderLine line = {parser->line, .comment = ""};
        TRY(parse_order_line(parser, &line));
        PUSH(parser->arena, &parser->listing->rest, line);
        TRY(end_line(parser));
    }
    return OK;
}

Status listing_read(const char *text, Arena *arena, Listing *out_listing) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark)))
        text += strlen(byte_order_mark);
    *out_listing = (Listing){0};
    Parser parser = {arena, out_listing, text, .line = 1};
    TRY_AT(parse_lines(&parser), "line %d", parser.line);
    return OK;
}
