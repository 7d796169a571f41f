// The verifier catches each kind of unsafe schedule, and the text form parses back.
#include "ir/program/footprint.h"
#include "ir/program/program_text.h"
#include "ir/schedule/ordering/hazards.h"
#include "tests/unit/pipeline/fixture.h"

static const char *printed(const Fixture *fixture, const Schedule *schedule) {
    Text text = text_new(fixture->arena);
    schedule_print(&fixture->program, schedule, &text);
    return text.data;
}

static const char *replaced(Arena *arena, const char *text, const char *old, const char *new) {
    const char *at = strstr(text, old);
    assert_non_null(at);
    return arena_printf(arena, "%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

TEST(the_text_form_parses_back) {
    for (uint64_t seed = 0; seed < 39; seed++) {
        Arena arena = {0};
        Fixture fixture = fixture_new(seed, 1 + (int)seed % 3, 10, &arena);
        PlanKind plan = seed < 30 ? PLAN_FUSED : (PlanKind)(PLAN_SEQUENTIAL + seed / 3 % 3);
        Schedule schedule =
                     plan ? random_separate_schedule(&fixture, plan) : random_schedule(&fixture),
                 parsed;
        const char *text = printed(&fixture, &schedule);
        assert_ok(schedule_parse(&fixture.program, tile_methods, text, &arena, &parsed));
        assert_string_equal(printed(&fixture, &parsed), text);
        arena_free(&arena);
    }
}

TEST(what_is_left_out_is_derived_and_windows_text_reads_the_same) {
    Arena arena = {0};
    Fixture fixture = fixture_new(1, 2, 8, &arena);
    Schedule schedule = random_schedule(&fixture), parsed;
    const char *text = printed(&fixture, &schedule);
    Text windows = text_new(&arena);
    text_printf(&windows, "\xef\xbb\xbf");
    for (const char *at = text; at < strstr(text, "# Each slot"); at++)
        text_printf(&windows, *at == '\n' ? " \r%c" : "%c", *at);
    assert_ok(schedule_parse(&fixture.program, tile_methods, windows.data, &arena, &parsed));
    assert_string_equal(printed(&fixture, &parsed), text);

    const char *tilings = arena_copy(&arena, text, strlen(text) + 1);
    *strstr(tilings, "# The order") = '\0';
    assert_ok(schedule_parse(&fixture.program, tile_methods, tilings, &arena, &parsed));
    assert_int_equal(parsed.order.count, schedule.order.count);
    arena_free(&arena);
}

TEST(a_line_that_names_no_method_gets_the_first_that_fits) {
    Arena arena = {0};
    Fixture fixture = fixture_new(1, 2, 8, &arena);
    const Program *program = &fixture.program;
    Text text = text_new(&arena);
    text_printf(&text, "weft-schedule 4\nkernel warps 4 blocks_per_sm 2\n");
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        text_printf(&text, "step %d %s %dx%dx%d tile %s splits 1 strips 1\n", i, step_word(step),
                    (int)step_rows(step), (int)step->extent[COLUMN_AXIS], (int)step_depth(step),
                    step->kind == STEP_MATMUL ? "32x32 warps 2x2x1 stages 3" : "16x32");
    }
    Schedule parsed;
    assert_ok(schedule_parse(program, tile_methods, text.data, &arena, &parsed));
    for (int i = 0; i < program->steps.count; i++)
        assert_string_equal(parsed.tilings[i].method->word,
                            program->steps.items[i].kind == STEP_MATMUL ? "gather" : "vectors");
    arena_free(&arena);
}

TEST(mistakes_in_the_text_are_named_with_their_line) {
    static const char *const mistakes[][3] = {
        {"weft-schedule 5", "weft-schedule 6", "line 1: this is a version 6 schedule"},
        {" gather tile ", " diagonal tile ", "the method diagonal cannot run this step"},
        {"weft-schedule 5", "weft-schedule 3", "compile without --schedule"},
        {" gather tile ", " gater tile ", "there is no method gater; use gather"},
        {" vectors tile ", " vectors tile 16x8 padded splits 1 strips 1 # ", "is never padded"},
        {"kernel warps", "kernel warp", "line 2: expected \"warps\", not \"warp\""},
        {"step 0 ", "step 1 ", "line 5: expected \"step 0 "},
        {" splits 1 ", " splits 99999999999999999999 ", "the number must be below"},
        {" splits 1 ", " splits 0 ", "splits"},
        {"\ntake ", "\ntook ", "not \"took\""},
        {"\ntake ", "\ntake 0 99999\ntake ", "after changing a tiling"},
        {"\ntake ", "\n# take ", "is missing from the order"},
        {"\nslot ", "\n# slot ", "has no place"},
        {"\nband ", "\n# band ", "nothing makes band"},
    };
    Arena arena = {0};
    Fixture fixture = fixture_new(2, 1, 10, &arena);
    Schedule schedule = random_schedule(&fixture), parsed;
    const char *text = printed(&fixture, &schedule);
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        assert_fails_with(schedule_parse(&fixture.program, tile_methods,
                                         replaced(&arena, text, mistakes[i][0], mistakes[i][1]),
                                         &arena, &parsed),
                          mistakes[i][2]);
    arena_free(&arena);
}

TEST(mistakes_in_a_schedule_of_separate_kernels_are_named) {
    Arena arena = {0};
    Fixture fixture = fixture_new(2, 2, 10, &arena);
    Schedule schedule = random_separate_schedule(&fixture, PLAN_STAGES), parsed;
    assert_true(schedule.barriers.count > 0);
    const char *text = printed(&fixture, &schedule);
    int second = fixture.program.models.items[1].first_step;
    const char *const mistakes[][3] = {
        {"separate stages", "separate fused", "line 2: expected \"sequential\""},
        {"separate stages", "separate sequential", "only the plan \"stages\" has barriers"},
        {" kernel warps ", " strips ", "line 5: expected \"kernel\""},
        {"\nbarrier ", "\ntake ", "not \"take\""},
        {"\nbarrier ", "\nbarrier 1 after 0\nbarrier ", "are of one model"},
        {"\nbarrier ", "\nbarrier 1 after 9999\nbarrier ", "must be below"},
        {"\nbarrier ",
         arena_printf(&arena, "\nbarrier 0 after %d\nbarrier %d after 1\nbarrier ", second, second),
         "form a ring"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        assert_fails_with(schedule_parse(&fixture.program, tile_methods,
                                         replaced(&arena, text, mistakes[i][0], mistakes[i][1]),
                                         &arena, &parsed),
                          mistakes[i][2]);
    memset(schedule.offsets, 0, (size_t)slot_count(&fixture.program) * sizeof *schedule.offsets);
    assert_fails_with(schedule_verify(&fixture.program, &schedule), "slot");
    arena_free(&arena);
}

TEST(every_wait_is_needed) {
    Arena arena = {0};
    Fixture fixture = fixture_new(3, 1, 10, &arena);
    Schedule schedule = random_schedule(&fixture);
    int dropped = 0;
    FOR_EACH (Band, band, schedule.bands) {
        if (!band->waits.count || dropped++ > 100)
            continue;
        band->waits.count--;
        assert_fails_with(schedule_verify(&fixture.program, &schedule), "nothing makes band");
        band->waits.count++;
    }
    assert_true(dropped > 10);
    arena_free(&arena);
}

TEST(an_order_that_could_deadlock_or_repeats_a_task_is_refused) {
    Arena arena = {0};
    Fixture fixture = fixture_new(4, 1, 10, &arena);
    Schedule schedule = random_schedule(&fixture);
    Task *first = &schedule.order.items[0], *last = &schedule.order.items[schedule.order.count - 1],
         swapped = *first;
    *first = *last;
    assert_fails_with(schedule_verify(&fixture.program, &schedule), "twice");
    *last = swapped;
    assert_fails_with(schedule_verify(&fixture.program, &schedule), "deadlock");
    FOR_EACH (Band, band, schedule.bands)
        band->waits.count = 0;
    schedule_derive_waits(&fixture.program, &arena, &schedule);
    assert_fails_with(schedule_verify(&fixture.program, &schedule), "is taken before all of band");
    arena_free(&arena);
}

TEST(space_is_reused_but_never_early) {
    Arena arena = {0};
    Fixture fixture = fixture_new(5, 1, 30, &arena);
    const Program *program = &fixture.program;
    Schedule schedule = random_schedule(&fixture);
    int64_t total_bytes = 0;
    for (int slot = 0; slot < slot_count(program); slot++)
        total_bytes += slot_bytes(program, &schedule, slot);
    assert_true(schedule_arena_bytes(program, &schedule, 0) < total_bytes);
    memset(schedule.offsets, 0, (size_t)slot_count(program) * sizeof *schedule.offsets);
    assert_fails_with(schedule_verify(program, &schedule), "which still uses slot");
    arena_free(&arena);
}

TEST(a_program_must_write_each_element_once) {
    Arena arena = {0};
    Fixture fixture = fixture_new(6, 1, 5, &arena);
    Program *program = &fixture.program;
    Step *step = &program->steps.items[0];
    Buffer *buffer = &program->buffers.items[step->output.buffer];
    buffer->elements++;
    assert_fails_with(program_verify(program), "never written");
    buffer->elements--;
    PUSH(&arena, &buffer->writers, 0);
    assert_fails_with(program_verify(program), "written twice");
    step->input.offset += buffer_bytes(&program->buffers.items[step->input.buffer]);
    assert_fails_with(program_verify(program), "reaches outside");
    arena_free(&arena);
}

TEST(a_step_depends_only_on_the_writers_of_the_rows_that_it_reads) {
    enum { INPUT, JOINED, OUTPUT, ROWS = 4, HALF = ROWS * LANES };
    Arena arena = {0};
    Program program = {.arena = &arena};
    PUSH(&arena, &program.models, (Model){.name = "m"});
    for (int i = INPUT; i <= OUTPUT; i++)
        PUSH(&arena, &program.buffers, (Buffer){"b", .elements = 2L * HALF});
    const int copies[][4] = {// from a buffer and an offset, to another
                             {INPUT, 0, JOINED, 0},
                             {INPUT, 0, JOINED, HALF},
                             {JOINED, HALF, OUTPUT, 0},
                             {JOINED, HALF / 2, OUTPUT, HALF}};
    for (int i = 0; i < COUNT_OF(copies); i++) {
        Step step = step_new("copy", STEP_MAP);
        step.formula.arena = &arena;
        step.formula.result = formula_input(&step.formula, 0);
        memcpy(step.extent, (int64_t[]){1, 1, 1, 1, ROWS, LANES}, sizeof step.extent);
        step.input = (Access){copies[i][0], copies[i][1], .strides = {[WIDTH_AXIS] = LANES, 1}};
        step.output = (Access){copies[i][2], copies[i][3], .strides = {[WIDTH_AXIS] = LANES, 1}};
        program_add_step(&program, &step);
    }
    Ints sources = step_sources(&program, 2, &arena);
    assert_int_equal(sources.count, 1);
    assert_int_equal(sources.items[0], 1);
    assert_int_equal(step_sources(&program, 3, &arena).count, 2);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_text_form_parses_back),
        cmocka_unit_test(what_is_left_out_is_derived_and_windows_text_reads_the_same),
        cmocka_unit_test(a_line_that_names_no_method_gets_the_first_that_fits),
        cmocka_unit_test(mistakes_in_the_text_are_named_with_their_line),
        cmocka_unit_test(mistakes_in_a_schedule_of_separate_kernels_are_named),
        cmocka_unit_test(every_wait_is_needed),
        cmocka_unit_test(an_order_that_could_deadlock_or_repeats_a_task_is_refused),
        cmocka_unit_test(space_is_reused_but_never_early),
        cmocka_unit_test(a_program_must_write_each_element_once),
        cmocka_unit_test(a_step_depends_only_on_the_writers_of_the_rows_that_it_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
