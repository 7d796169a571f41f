// Faults planted one at a time in Weft's own device code and schedule. The virtual GPU's checks
// must report each, whether or not it would have changed the result.
#include "tests/unit/pipeline/fixture.h"

#include <stdlib.h>

enum { GRAPH_SEED = 3, LAYERS = 8, ORDERS = 3 };

typedef struct {
    Arena arena;
    Fixture fixture;
    Schedule schedule;
    Kernel kernel;
} Subject;

// NULL if every order of blocks runs clean.
static const char *finding(Subject *subject, const Schedule *schedule, const Kernel *kernel) {
    Fixture *fixture = &subject->fixture;
    Bytes file = codegen_bundle(&fixture->program, schedule, &fixture->gpu, kernel, fixture->arena);
    WeftBundle *bundle = NULL;
    WeftInstance *instance = NULL;
    assert_runs(open_bundle(file, &bundle, &error));
    assert_runs(weft_instance_create(bundle, WEFT_DEVICE_VIRTUAL, &instance, &error));
    assert_runs(weft_write(instance, 0, fixture->samples[0].input, &error));
    WeftError error;
    bool is_clean = true;
    for (int order = 0; order < ORDERS && is_clean; order++) {
        setenv("WEFT_VIRTUAL_SEED", arena_printf(fixture->arena, "%d", order), true);
        is_clean = weft_run(instance, WEFT_ALL_MODELS, &error);
    }
    weft_instance_destroy(instance);
    weft_bundle_close(bundle);
    return is_clean ? NULL : arena_printf(fixture->arena, "%s", error.message);
}

// Its splits meet by flags and by a fence in turn.
static bool has_both_kinds_of_split(const Program *program, const Schedule *schedule) {
    int count = 0;
    for (int step = 0; step < program->steps.count; step++)
        count += schedule->tilings[step].splits > 1;
    return count >= 2;
}

static int build_subject(void **state) {
    Subject *subject = *state = calloc(1, sizeof *subject);
    setenv("WEFT_VIRTUAL_CHECKS", "all", true);
    setenv("WEFT_VIRTUAL_LABELS", codegen_task_labels(&subject->arena), true);
    Fixture *fixture = &subject->fixture;
    *fixture = fixture_new(GRAPH_SEED, 1, LAYERS, &subject->arena);
    do
        subject->schedule = random_schedule(fixture);
    while (!has_both_kinds_of_split(&fixture->program, &subject->schedule));
    assert_ok(codegen_kernel(&fixture->program, &subject->schedule, &fixture->gpu, fixture->arena,
                             &subject->kernel));
    return 0;
}

static int free_subject(void **state) {
    Subject *subject = *state;
    arena_free(&subject->arena);
    free(subject);
    return 0;
}

static void the_sound_bundle_raises_no_alarm(void **state) {
    Subject *subject = *state;
    const char *found = finding(subject, &subject->schedule, &subject->kernel);
    if (found)
        fail_msg("%s", found);
}

static void assert_caught(const char *fault, const char *found, const char *expected) {
    found = found ? found : "not caught";
    print_message("%s: %.150s\n", fault, found);
    assert_contains(found, expected);
}

static const char *replaced(const char *text, const char *from, const char *to, Arena *arena) {
    assert_contains(text, from);
    Text result = text_new(arena);
    for (const char *at; (at = strstr(text, from)); text = at + strlen(from))
        text_printf(&result, "%.*s%s", (int)(at - text), text, to);
    text_printf(&result, "%s", text);
    return result.data;
}

typedef struct {
    const char *name, *from, *to, *expected;
} Edit;

static void faults_in_the_ptx_are_caught(void **state) {
    static const Edit edits[] = {
        {"no release", "red.release.gpu", "red.relaxed.gpu", "race"},
        {"release to the block only", "red.release.gpu", "red.release.cta", "race"},
        {"no acquire", "ld.acquire.gpu", "ld.relaxed.gpu", "race"},
        {"split-K with no fence", "atom.acq_rel.gpu", "atom.relaxed.gpu", "race"},
        {"flagged sums stored weakly", "st.relaxed.gpu.global.v4", "st.global.v4", "race"},
        {"flagged sums polled weakly", "ld.relaxed.gpu.global.v4", "ld.global.v4", "race"},
        {"flagged sums for the block only", "st.relaxed.gpu.global.v4", "st.relaxed.cta.global.v4",
         "race"},
        {"flagged sums never stored", "@wanted st.relaxed.gpu.global.v4", "} // ", "deadlock"},
        {"activations by ld.global.nc", "ld.global.v4.u32", "ld.global.nc.v4.u32", "non-coherent"},
        {"no cp.async wait", "cp.async.wait_group ", "cp.async.wait_group 9", "cp.async"},
        {"no cp.async commit", "cp.async.commit_group", "// ", "cp.async"},
        {"a counter never raised", "red.release.gpu", "// ", "deadlock"},
    };
    Subject *subject = *state;
    for (const Edit *edit = edits; edit < edits + COUNT_OF(edits); edit++) {
        Kernel kernel = subject->kernel;
        kernel.ptx = replaced(kernel.ptx, edit->from, edit->to, &subject->arena);
        kernel.fatbin = (Bytes){(const uint8_t *)kernel.ptx, strlen(kernel.ptx) + 1};
        assert_caught(edit->name, finding(subject, &subject->schedule, &kernel), edit->expected);
    }
}

static void faults_in_the_source_are_caught(void **state) {
    static const Edit edits[] = {
        {"no barrier in the main loop", "__syncthreads(); // this stage has landed", "//",
         "shared"},
        {"no barrier after the wait", "is_ready = __syncthreads_and(", "is_ready = (", "global"},
        {"no barrier before the release", "__syncthreads(); // every thread has stored", "//",
         "global"},
        {"no barrier after the patch", "__syncthreads(); // the patch has landed", "//", "shared"},
        {"a counter one short",
         "return load_acquire(counters_of(launch) + wait.counter) == wait.full_count",
         "return load_acquire(counters_of(launch) + wait.counter) + 1 >= wait.full_count",
         "global"},
    };
    Subject *subject = *state;
    for (const Edit *edit = edits; edit < edits + COUNT_OF(edits); edit++) {
        Kernel kernel;
        assert_ok(
            compile_cuda(replaced(subject->kernel.cuda, edit->from, edit->to, &subject->arena),
                         &subject->fixture.gpu, &subject->arena, &kernel));
        assert_caught(edit->name, finding(subject, &subject->schedule, &kernel), edit->expected);
    }
}

static void faults_in_the_schedule_are_caught(void **state) {
    Subject *subject = *state;
    const Schedule *sound = &subject->schedule;
    Schedule schedule = *sound;
    schedule.offsets = NEW(&subject->arena, int64_t, slot_count(&subject->fixture.program));
    assert_caught("early arena reuse", finding(subject, &schedule, &subject->kernel), "race");

    schedule = *sound;
    schedule.bands.items =
        arena_copy(&subject->arena, sound->bands.items, (size_t)sound->bands.count * sizeof(Band));
    int first = 0;
    while (!schedule.bands.items[first].waits.count)
        first++;
    schedule.bands.items[first].waits.count = 0;
    const char *found = finding(subject, &schedule, &subject->kernel);
    assert_caught("a band that does not wait", found, "global");

    // The finding names one of that band's tasks.
    const char *lead = arena_printf(&subject->arena, "the block is at step %d, ticket ",
                                    schedule.bands.items[first].step);
    assert_contains(found, lead);
    long ticket = strtol(strstr(found, lead) + strlen(lead), NULL, 10);
    assert_int_equal(task_band(&schedule, schedule.order.items[ticket]), first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sound_bundle_raises_no_alarm),
        cmocka_unit_test(faults_in_the_ptx_are_caught),
        cmocka_unit_test(faults_in_the_source_are_caught),
        cmocka_unit_test(faults_in_the_schedule_are_caught),
    };
    return cmocka_run_group_tests(tests, build_subject, free_subject);
}
