// Random graphs under random valid schedules give the reference's result, twice in a row and for
// every subset of their models. For a longer hunt: pipeline_test_random_bundles FIRST_SEED COUNT.
#include "tests/unit/pipeline/fixture.h"

#include <stdlib.h>

static void assert_same_bits(const WeftBundle *bundle, void **a, void **b, uint64_t models) {
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        if (models >> tensor->model & 1)
            assert_memory_equal(a[i], b[i], tensor->bytes);
    }
}

static void check_seed(long seed) {
    Arena arena = {0};
    int model_count = 1 + (int)(seed % 4);
    Fixture fixture = fixture_new((uint64_t)seed, model_count, 14 - 2 * model_count, &arena);
    static const PlanKind SEPARATE[] = {PLAN_SEQUENTIAL, PLAN_MULTI_STREAM, PLAN_STAGES,
                                        PLAN_BRANCHES};
    PlanKind separate = SEPARATE[seed / 3 % COUNT_OF(SEPARATE)];
    Schedule schedule =
        seed % 10 < 8 ? random_schedule(&fixture) : random_separate_schedule(&fixture, separate);
    print_message("seed %ld: %s, %d models, %d steps, %d tasks\n", seed, plan_name(schedule.plan),
                  model_count, fixture.program.steps.count, schedule.order.count);
    WeftBundle *bundle = NULL;
    WeftInstance *instance = NULL;
    assert_runs(open_bundle(bundle_bytes(&fixture, &schedule), &bundle, &error));
    assert_runs(weft_instance_create(bundle, test_device(), &instance, &error));

    // The virtual GPU's checks are slow, so they watch one launch, and a hostile order the rest.
    setenv("WEFT_VIRTUAL_SEED", arena_printf(&arena, "%ld", seed + 1), true);
    setenv("WEFT_VIRTUAL_CHECKS", "all", true);
    void **first = run_and_check(&fixture, bundle, instance, WEFT_ALL_MODELS);
    unsetenv("WEFT_VIRTUAL_CHECKS");
    for (uint64_t models = (1u << model_count); models-- > 0;)
        assert_same_bits(bundle, first, run_and_check(&fixture, bundle, instance, models), models);

    weft_instance_destroy(instance);
    weft_bundle_close(bundle);
    arena_free(&arena);
}

typedef struct {
    long first, count;
} Seeds;

static void random_bundles_match_the_reference(void **state) {
    const Seeds *seeds = *state;
    for (long seed = seeds->first; seed < seeds->first + seeds->count; seed++)
        check_seed(seed);
}

int main(int argc, char **argv) {
    Seeds seeds = {8, 2};
    if (argc == 3)
        seeds = (Seeds){strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(random_bundles_match_the_reference, &seeds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
