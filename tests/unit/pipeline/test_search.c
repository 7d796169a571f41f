#include "search/learning/features.h"
#include "search/search.h"
#include "tests/unit/pipeline/fixture.h"
#include "tiles/sources.h"

static Schedule searched(const Fixture *fixture, uint64_t seed) {
    Schedule schedule;
    assert_ok(search_schedule(&fixture->program, &fixture->gpu, (SearchOptions){.seed = seed},
                              fixture->arena, &schedule));
    assert_ok(schedule_verify(&fixture->program, &schedule));
    assert_ok(schedule_check_fit(&fixture->program, &schedule, &fixture->gpu));
    return schedule;
}

TEST(every_described_gpu_gets_a_schedule_that_beats_chance_and_respects_the_bound) {
    Arena arena = {0};
    Fixture fixture = fixture_new(1, 2, 5, &arena);
    Schedule random = random_schedule(&fixture);
    Gpu *gpus = NULL;
    int count = 0;
    assert_ok(gpu_load_built_in(&arena, &gpus, &count));
    for (int i = 0; i < count; i++) {
        fixture.gpu = gpus[i];
        Schedule schedule = searched(&fixture, 0);
        Prediction time;
        assert_ok(
            predict(&fixture.program, &schedule, &gpus[i], (SearchOptions){0}, &arena, &time));
        Prediction by_chance;
        assert_ok(
            predict(&fixture.program, &random, &gpus[i], (SearchOptions){0}, &arena, &by_chance));
        assert_true(time.fused < by_chance.fused);
        assert_true(time.lower_bound > 0 && time.lower_bound <= time.fused &&
                    time.lower_bound <= time.stages);
        assert_true(time.stages <= time.multi_stream && time.multi_stream < time.sequential);
    }
    arena_free(&arena);
}

TEST(a_seed_decides_the_schedule_and_the_models_are_interleaved) {
    Arena arena = {0};
    Fixture fixture = fixture_new(2, 3, 6, &arena);
    Text texts[2] = {text_new(&arena), text_new(&arena)};
    Schedule schedule;
    for (int i = 0; i < 2; i++) {
        schedule = searched(&fixture, 7);
        schedule_print(&fixture.program, &schedule, &texts[i]);
    }
    assert_string_equal(texts[0].data, texts[1].data);

    const Step *steps = fixture.program.steps.items;
    int switches = 0;
    for (int i = 1; i < schedule.order.count; i++)
        switches += steps[schedule.order.items[i].step].model !=
                    steps[schedule.order.items[i - 1].step].model;
    assert_true(switches > 2 * fixture.program.models.count);
    arena_free(&arena);
}

TEST(a_gpu_too_small_for_any_tile_is_refused) {
    Arena arena = {0};
    Fixture fixture = fixture_new(3, 1, 4, &arena);
    Schedule schedule = random_schedule(&fixture);
    fixture.gpu.shared_bytes_per_block = 4096;
    assert_fails_with(schedule_check_fit(&fixture.program, &schedule, &fixture.gpu),
                      "shared memory");
    assert_fails_with(
        search_schedule(&fixture.program, &fixture.gpu, (SearchOptions){0}, &arena, &schedule),
        "no tile fits");
    arena_free(&arena);
}

TEST(a_deadline_outweighs_a_priority_and_a_priority_the_whole) {
    const ModelGoal goals[] = {{.priority = 1}, {0}, {.deadline_us = 50}};
    assert_true(goals_score(NULL, 3, (double[]){10, 30, 20}) == 30);
    assert_true(goals_score(goals, 2, (double[]){10, 60}) <
                goals_score(goals, 2, (double[]){20, 30}));
    assert_true(goals_score(goals, 3, (double[]){70, 70, 45}) <
                goals_score(goals, 3, (double[]){10, 55, 55}));
    assert_int_equal(goals_rank(goals, 3, 1), 0);
    assert_int_equal(goals_rank(goals, 3, 0), 1);
    assert_int_equal(goals_rank(goals, 3, 2), 2);
}

TEST(every_technique_can_be_left_out) {
    Arena arena = {0};
    Fixture fixture = fixture_new(4, 2, 6, &arena);
    Schedule schedule;
    uint64_t without = 0;
    for (int bit = 0; bit < TECHNIQUE_BITS; bit++)
        without |= technique_name(bit) ? technique_bit(technique_name(bit)) : 0;
    assert_ok(search_schedule(&fixture.program, &fixture.gpu, (SearchOptions){.without = without},
                              &arena, &schedule));
    assert_ok(schedule_verify(&fixture.program, &schedule));
    assert_true(schedule.shape.warps == 8 && schedule.shape.blocks_per_sm == 2);
    assert_int_equal(schedule.bands.count, fixture.program.steps.count);
    for (int step = 0; step < fixture.program.steps.count; step++)
        assert_true(schedule.tilings[step].splits == 1 &&
                    (!schedule.tilings[step].method->is_optional ||
                     schedule.tilings[step].method == find_tile_method("runs")));
    arena_free(&arena);
}

TEST(tasks_that_differ_have_different_keys_and_a_name_makes_no_difference) {
    Arena arena = {0};
    Fixture fixture = fixture_new(1, 1, 5, &arena);
    const Step *first = &fixture.program.steps.items[0];
    enum { CHANGES = 10 };
    Step steps[CHANGES + 1];
    Candidate options[CHANGES + 1] = {0};
    for (int i = 0; i <= CHANGES; i++) {
        steps[i] = *first;
        options[i].tiling.method = tile_methods[0];
    }
    options[0].tiling.tile.is_padded = true;
    options[1].tiling.is_streamed = true;
    steps[2].combiner = COMBINE_PRODUCT;
    steps[3].normalizer = NORMALIZE_RMS;
    steps[4].operand_type = OPERAND_TF32;
    steps[5].input.strides[WIDTH_AXIS] += LANES;
    steps[6].zero_columns++;
    steps[7].window[0].taps++;
    steps[8].tables[WIDTH_AXIS].taps_each += 4;
    steps[9].mask = first->input;
    steps[CHANGES].name = "another";
    const char *keys[CHANGES + 1];
    for (int i = 0; i <= CHANGES; i++) {
        keys[i] = task_key(&(Problem){&fixture.program, {0, 1}, &steps[i]}, &options[i], &arena);
        for (int other = 0; other < i; other++)
            assert_string_not_equal(keys[i], keys[other]);
    }
    assert_string_equal(keys[CHANGES], task_key(&(Problem){&fixture.program, {0, 1}, first},
                                                &options[CHANGES], &arena));
    arena_free(&arena);
}

static uint64_t hashed(const char *code) {
    return hash_code(HASH_START, code);
}

TEST(a_methods_version_is_of_its_own_code_without_comments) {
    assert_true(hashed("int a = 1; // one\n") == hashed("/* An a. */ int  a=1;"));
    assert_true(hashed("int a = 1;") != hashed("int a = 2;"));
    assert_true(hashed("int a;") != hashed("inta;"));
    assert_true(hashed("asm(\"a // b\");") != hashed("asm(\"a // c\");"));

    Arena arena = {0};
    for (TileMethods method = tile_methods; *method; method++) {
        DeviceFiles files = {0};
        add_method_source(*method, (*method)->parts & HAS_WGMMA, &arena, &files);
        const char *own = arena_printf(&arena, "tiles/%s/", (*method)->name);
        for (int i = 0; i < files.count; i++) {
            const char *name = files.items[i]->name;
            assert_true(strstr(name, own) || strstr(name, "tiles/parts/") ||
                        !strstr(name, "tiles/"));
        }
    }
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            every_described_gpu_gets_a_schedule_that_beats_chance_and_respects_the_bound),
        cmocka_unit_test(a_seed_decides_the_schedule_and_the_models_are_interleaved),
        cmocka_unit_test(a_gpu_too_small_for_any_tile_is_refused),
        cmocka_unit_test(a_deadline_outweighs_a_priority_and_a_priority_the_whole),
        cmocka_unit_test(every_technique_can_be_left_out),
        cmocka_unit_test(a_methods_version_is_of_its_own_code_without_comments),
        cmocka_unit_test(tasks_that_differ_have_different_keys_and_a_name_makes_no_difference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
