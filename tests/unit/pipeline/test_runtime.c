// What the runtime refuses, and how it recovers.
#include "bench/device/device.h"
#include "runtime/format.h"
#include "tests/unit/pipeline/fixture.h"
#include "tiles/parts/device/tables.h"

#include <stdlib.h>

typedef struct {
    Arena arena;
    Fixture fixture;
    Bytes file;
} Shared;

static int compile_once(void **state) {
    Shared *shared = *state = calloc(1, sizeof *shared);
    shared->fixture = fixture_new(1, 2, 3, &shared->arena);
    Schedule schedule = random_schedule(&shared->fixture);
    shared->file = bundle_bytes(&shared->fixture, &schedule);
    return 0;
}

static int release(void **state) {
    arena_free(&((Shared *)*state)->arena);
    free(*state);
    return 0;
}

static BundleHeader *editable_copy(Shared *shared) {
    return arena_copy(&shared->arena, shared->file.data, shared->file.size);
}

static Bytes resealed(BundleHeader *header) {
    header->seal.checksum = bundle_checksum(header, header->seal.file_bytes);
    return (Bytes){(const uint8_t *)header, header->seal.file_bytes};
}

static BundleTarget *target_of(BundleHeader *header) {
    return (BundleTarget *)((char *)header + header->targets.offset);
}

static BundleRegion *region_of(BundleHeader *header, int region) {
    return (BundleRegion *)((char *)header + target_of(header)->regions.offset) + region;
}

static void assert_refused(Bytes file, const char *reason) {
    WeftBundle *bundle = NULL;
    WeftInstance *instance = NULL;
    WeftError error;
    assert_false(open_bundle(file, &bundle, &error) &&
                 weft_instance_create(bundle, test_device(), &instance, &error));
    assert_contains(error.message, reason);
    assert_null(instance);
    weft_bundle_close(bundle);
}

TEST(each_kind_of_bad_file_has_its_message) {
    Shared *shared = *state;
    assert_refused((Bytes){shared->file.data, 0}, "empty");
    assert_refused((Bytes){shared->file.data + 1, 999}, "not a Weft bundle");
    assert_refused((Bytes){shared->file.data, 20}, "cut short");
    assert_refused((Bytes){shared->file.data, shared->file.size - 1}, "cut short");
    BundleHeader *header = editable_copy(shared);
    header->seal.version++;
    assert_refused(resealed(header), "upgrade Weft");
    header = editable_copy(shared);
    header->tensors.offset = UINT64_MAX - 255;
    assert_refused(resealed(header), "damaged");

    uint8_t *bytes = (uint8_t *)editable_copy(shared);
    for (size_t at = offsetof(BundleSeal, checksum); at < shared->file.size; at += 1 + at / 4) {
        bytes[at] ^= 0x80;
        assert_refused((Bytes){bytes, shared->file.size}, "damaged");
        bytes[at] ^= 0x80;
    }
}

TEST(a_gpu_that_is_too_old_or_too_small_is_named) {
    BundleHeader *header = editable_copy(*state);
    target_of(header)->architecture = 990;
    assert_refused(resealed(header), "compile it again with the matching --gpu");
    header = editable_copy(*state);
    region_of(header, REGION_CONTROL)->bytes = (uint64_t)1 << 42;
    assert_refused(resealed(header), "MiB of GPU memory");
    header = editable_copy(*state);
    target_of(header)->cuda_version = 99000;
    assert_refused(resealed(header), "is older than the NVRTC");
}

static void *section_of(BundleHeader *header, BundleSection section) {
    return (char *)header + section.offset;
}

// The loader never looks at the kernels, so there need be none.
TEST(each_number_in_the_launches_of_separate_kernels_is_checked) {
    Shared own = {.arena = {0}};
    own.fixture = fixture_new(2, 2, 3, &own.arena);
    Schedule schedule = random_separate_schedule(&own.fixture, PLAN_STAGES);
    own.file =
        codegen_bundle(&own.fixture.program, &schedule, &own.fixture.gpu, &(Kernel){0}, &own.arena);
    WeftBundle *bundle = NULL;
    assert_runs(open_bundle(own.file, &bundle, &error));
    weft_bundle_close(bundle);

    BundleHeader *header = editable_copy(&own);
    BundleTarget *target = target_of(header);
    BundleLaunch *launch = section_of(header, target->launches);
    BundlePatch *patch = section_of(header, target->patches);
    assert_true(target->barriers.bytes > 0);
    uint32_t *const numbers[] = {&target->flags,
                                 (uint32_t *)&target->launches.bytes,
                                 (uint32_t *)&target->arguments.offset,
                                 (uint32_t *)&target->patches.bytes,
                                 (uint32_t *)&target->barriers.offset,
                                 &launch->kernel_name,
                                 &launch->shared_bytes,
                                 &launch->argument.first,
                                 &launch->argument.count,
                                 &launch->patches.first,
                                 &launch->patches.count,
                                 &launch->barriers.first,
                                 &launch->barriers.count,
                                 &patch->word,
                                 &patch->region,
                                 section_of(header, target->barriers)};
    for (int i = 0; i < COUNT_OF(numbers); i++)
        for (uint32_t right = *numbers[i], wrong = 1 << 24; wrong; wrong <<= 7) {
            *numbers[i] = wrong;
            assert_refused(resealed(header), "damaged");
            *numbers[i] = right;
        }
    launch->model = WEFT_MAX_MODELS;
    assert_refused(resealed(header), "damaged");
    arena_free(&own.arena);
}

// The first model's first wait is made one that can never be met.
static WeftInstance *stuck_instance(Shared *shared) {
    BundleHeader *header = editable_copy(shared);
    DeviceTask *task =
        (DeviceTask *)((char *)header + region_of(header, REGION_TASKS)->contents.offset);
    while (task->model != 0 || !task->wait_count)
        task++;
    task->waits[0].full_count++;
    WeftBundle *bundle = NULL;
    WeftInstance *instance = NULL;
    assert_runs(open_bundle(resealed(header), &bundle, &error));
    assert_runs(weft_instance_create(bundle, test_device(), &instance, &error));
    run_and_check(&shared->fixture, bundle, instance, 2);
    weft_instance_set_poll_limit(instance, 20000);
    weft_bundle_close(bundle);
    return instance;
}

TEST(a_launch_that_cannot_finish_names_the_node_and_leaves_the_instance_usable) {
    Shared *shared = *state;
    WeftInstance *instance = stuck_instance(shared);
    const WeftBundle *bundle = weft_instance_bundle(instance);
    WeftError failure;
    assert_false(weft_run(instance, WEFT_ALL_MODELS, &failure));
    assert_contains(failure.message, "of model \"model0\" waited for counter");
    run_and_check(&shared->fixture, bundle, instance, 2);

    assert_runs(weft_start(instance, WEFT_ALL_MODELS, WEFT_ALL_MODELS, &error));
    assert_false(weft_wait(instance, 1, &failure));
    assert_int_equal(failure.code, WEFT_ERROR_GAVE_UP);
    run_and_check(&shared->fixture, bundle, instance, 2);

    assert_false(weft_run(instance, 4, &failure));
    assert_contains(failure.message, "has 2 models");
    assert_false(weft_write(instance, weft_bundle_find(bundle, "model0", "absent"), "", &failure));
    assert_contains(failure.message, "no such tensor");
    weft_instance_destroy(instance);
}

#define assert_gave_up(call)                                                                       \
    do {                                                                                           \
        WeftError error = {.code = 0};                                                             \
        assert_false(call);                                                                        \
        assert_int_equal(error.code, WEFT_ERROR_GAVE_UP);                                          \
        assert_contains(error.message, "waited for counter");                                      \
    } while (0)

static bool read_tensor(Shared *shared, WeftInstance *instance, int tensor, WeftError *out_error) {
    size_t bytes = weft_bundle_tensor(weft_instance_bundle(instance), tensor)->bytes;
    return weft_read(instance, tensor, NEW(&shared->arena, char, bytes), out_error);
}

static Status enqueue_second(void *instance, CUstream stream) {
    assert_runs(weft_enqueue(instance, 2, stream, &error));
    return OK;
}

TEST(no_call_hands_out_the_outputs_of_a_failed_launch) {
    Shared *shared = *state;
    Device device;
    CUstream stream;
    CUgraphExec second;
    assert_ok(device_open(test_device(), &shared->arena, &device));
    assert_ok(device_new_stream(&device, &stream));
    WeftInstance *instance = stuck_instance(shared);
    int input = 0, output = 1, last = weft_bundle_tensor_count(weft_instance_bundle(instance)) - 1;

    assert_runs(weft_enqueue(instance, 1, stream, &error));
    assert_gave_up(read_tensor(shared, instance, output, &error));
    assert_gave_up(weft_check(instance, &error));
    assert_runs(read_tensor(shared, instance, last, &error));
    assert_runs(weft_run(instance, 2, &error));
    assert_runs(weft_check(instance, &error));
    assert_gave_up(read_tensor(shared, instance, output, &error));

    for (int reads = 0; reads < 2; reads++) { // a call that succeeds does not swallow the failure
        assert_runs(weft_enqueue(instance, 1, stream, &error));
        assert_ok(DRIVER(&device, cuStreamSynchronize(stream)));
        assert_runs(!reads || read_tensor(shared, instance, input, &error));
        assert_gave_up(weft_enqueue(instance, 2, stream, &error));
        assert_runs(weft_enqueue(instance, 2, stream, &error));
        assert_runs(weft_check(instance, &error));
    }

    assert_runs(weft_start(instance, WEFT_ALL_MODELS, WEFT_ALL_MODELS, &error));
    assert_gave_up(weft_wait(instance, 1, &error));
    assert_gave_up(weft_wait(instance, 2, &error));
    assert_gave_up(weft_wait(instance, WEFT_ALL_MODELS, &error));

    assert_ok(device_capture(&device, stream, enqueue_second, instance, &second));
    assert_gave_up(read_tensor(shared, instance, last, &error));
    assert_ok(BENCH(&device, cuGraphLaunch(second, stream)));
    assert_runs(weft_check(instance, &error));
    assert_runs(read_tensor(shared, instance, last, &error));
    assert_gave_up(read_tensor(shared, instance, output, &error));
    weft_instance_destroy(instance);
    device_close(&device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_bad_file_has_its_message),
        cmocka_unit_test(a_gpu_that_is_too_old_or_too_small_is_named),
        cmocka_unit_test(each_number_in_the_launches_of_separate_kernels_is_checked),
        cmocka_unit_test(a_launch_that_cannot_finish_names_the_node_and_leaves_the_instance_usable),
        cmocka_unit_test(no_call_hands_out_the_outputs_of_a_failed_launch),
    };
    return cmocka_run_group_tests(tests, compile_once, release);
}
