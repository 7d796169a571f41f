#include "tests/unit/check.h"

#include "compiler/cli/manifest/target_gpu.h"
#include "compiler/frontend/tensors/image.h"
#include "compiler/plan_choice.h"
#include "support/core/array.h"

static const char *nearest(int architecture, int sm_count) {
    static const Gpu gpus[] = {{.name = "a100", .architecture = 80, .sm_count = 108},
                               {.name = "l4", .architecture = 89, .sm_count = 58},
                               {.name = "rtx4090", .architecture = 89, .sm_count = 128},
                               {.name = "h100", .architecture = 90, .sm_count = 132}};
    WeftDevice device = {.architecture = architecture, .sm_count = sm_count};
    const Gpu *gpu = target_gpu_nearest(&device, 0, gpus, COUNT_OF(gpus));
    return gpu ? gpu->name : "none";
}

TEST(the_default_gpu_is_the_nearest_that_the_device_can_run) {
    assert_string_equal(nearest(90, 114), "h100");
    assert_string_equal(nearest(89, 76), "l4");
    assert_string_equal(nearest(89, 142), "rtx4090");
    assert_string_equal(nearest(87, 58), "a100");
    assert_string_equal(nearest(75, 40), "none");
}

TEST(memory_tells_the_jetsons_with_eight_sms_apart) {
    Arena arena = {0};
    Gpu *gpus = NULL;
    int count = 0;
    assert_ok(gpu_load_built_in(&arena, &gpus, &count));
    WeftDevice orin = {.architecture = 87, .sm_count = 8};
    assert_string_equal(target_gpu_nearest(&orin, 7.4, gpus, count)->name, "orin-nano");
    assert_string_equal(target_gpu_nearest(&orin, 15.3, gpus, count)->name, "orin-nx");
    assert_string_equal(target_gpu_nearest(&orin, 61.3, gpus, count)->name, "orin-30w");
    orin.sm_count = 16;
    assert_string_equal(target_gpu_nearest(&orin, 30, gpus, count)->name, "orin");
    arena_free(&arena);
}

TEST(a_close_prediction_is_doubted_where_l2_overflows) {
    Arena arena = {0};
    assert_true(choose_by_prediction(1000, 900, 0, &arena).is_separate);
    assert_false(choose_by_prediction(1000, 990, 0, &arena).is_separate);
    assert_false(choose_by_prediction(1000, 1100, 0, &arena).is_separate);
    assert_true(choose_by_prediction(1000, 1010, 0.02, &arena).is_separate);
    assert_false(choose_by_prediction(1000, 1100, 0.02, &arena).is_separate);
    assert_true(choose_by_prediction(1000, 1100, 0.1, &arena).is_separate);
    arena_free(&arena);
}

TEST(pixel_scalings_parse_strictly) {
    PixelScaling scaling;
    assert_true(pixel_scaling_parse("bgr:104,117,123/2", &scaling));
    assert_true(scaling.is_bgr && scaling.mean[2] == 123 && scaling.deviation[2] == 2);
    const char *malformed[] = {"", "1", "1/", "1/0", "1,2/3", "1,2,3,4/5", "1/2x", "nan/1", "bgr:"};
    for (int i = 0; i < COUNT_OF(malformed); i++)
        assert_false(pixel_scaling_parse(malformed[i], &scaling));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_gpu_is_the_nearest_that_the_device_can_run),
        cmocka_unit_test(memory_tells_the_jetsons_with_eight_sms_apart),
        cmocka_unit_test(a_close_prediction_is_doubted_where_l2_overflows),
        cmocka_unit_test(pixel_scalings_parse_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
