#include "tests/unit/pipeline/fixture.h"

#include "compiler/frontend/passes/passes.h"
#include "ir/lower/lower.h"
#include "ir/reference/reference.h"
#include "ir/schedule/ordering/hazards.h"
#include "search/costs/machine.h"
#include "tests/unit/pipeline/random_graph.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

Fixture fixture_new(uint64_t seed, int models, int layers, Arena *arena) {
    Fixture fixture = {
        arena, {seed}, .program.arena = arena, .samples = NEW(arena, Sample, models)};
    // The oldest architecture and the least shared memory, so that any real GPU can run it.
    assert_ok(gpu_load("l4", arena, &fixture.gpu));
    fixture.gpu.architecture = 80;
    for (int i = 0; i < models; i++) {
        Graph graph =
            random_graph(arena_printf(arena, "model%d", i), layers, &fixture.random, arena);
        Sample *sample = &fixture.samples[i];
        sample->input =
            random_floats(shape_elements(&graph.tensors.items[graph.inputs.items[0]].shape), 1,
                          &fixture.random, arena);
        sample->outputs = NEW(arena, void *, graph.outputs.count);
        assert_ok(reference_run(&graph, (const void *[]){sample->input}, arena, sample->outputs));
        assert_ok(run_passes(&graph));
        assert_ok(lower_graph(&graph, &fixture.program));
    }
    assert_ok(program_verify(&fixture.program));
    return fixture;
}

// Any tile that the method offers for some step, or none.
static Tiling random_variant(Fixture *fixture, const char *method, const TileLimits *limits) {
    Arena scratch = {0};
    Tilings offered = {0};
    for (int i = 0; i < fixture->program.steps.count; i++) {
        Problem problem = problem_of(&fixture->program, i);
        Tilings all = list_tilings(&problem, limits, 0, &scratch);
        FOR_EACH (Tiling, tiling, all)
            if (tiling->method == find_tile_method(method))
                PUSH(&scratch, &offered, *tiling);
    }
    Tiling chosen =
        offered.count ? offered.items[random_below(&fixture->random, offered.count)] : (Tiling){0};
    arena_free(&scratch);
    if (chosen.method == find_tile_method("gather"))
        chosen.tile.stages = 2 + random_below(&fixture->random, chosen.tile.stages - 1);
    return chosen;
}

static Tiling random_vector_tile(const Step *step, Random *random) {
    Tile any = {.rows = 1 + random_below(random, 200),
                .columns = LANES * (1 + random_below(random, 6))};
    Tile even = {.rows = 1 << random_below(random, 8), .columns = LANES << random_below(random, 3)};
    return (Tiling){.tile = step->kind == STEP_REDUCE ? even : any};
}

static Tiling random_tiling(Fixture *fixture, int index, const TileLimits *limits,
                            const Tiling *variants, int variant_count) {
    Problem problem = problem_of(&fixture->program, index);
    const Step *step = problem.step;
    Random *random = &fixture->random;
    int against_vectors = method_supports(find_tile_method("runs"), &problem) ? 3 : 16;
    for (;;) {
        Tiling tiling = random_vector_tile(step, random);
        if (step->kind == STEP_MATMUL ||
            (step->kind == STEP_DEPTHWISE && random_below(random, against_vectors)))
            tiling = variants[random_below(random, variant_count)];
        const char *word = tiling.method ? tiling.method->word : "vectors";
        unsigned parts = tiling.method ? tiling.method->parts : 0;
        if (!strcmp(word, "resident"))
            tiling.tile.stages = 1 + random_below(random, 5);
        if (parts & HAS_ROUNDS)
            tiling.tile.rows *= tiling.tile.rounds = 1 + random_below(random, 3);
        tiling.tile.is_padded = parts & HAS_PADDING && random_below(random, 2);
        tiling.splits = 1 + random_below(random, (int)min_i64(tiling_most_splits(step), 7));
        tiling.strips_per_band = 1 + random_below(random, 3);
        Status status = choose_method(tile_methods, word, &problem, limits->shape, &tiling);
        bool is_valid = !failed(status) && tiling_shared_bytes(&problem, &tiling, limits->shape) <=
                                               limits->shared_bytes;
        status_free(status);
        // A gather serves every product, so it would otherwise crowd the other methods out.
        if (is_valid && (strcmp(word, "gather") != 0 || !random_below(random, 6)))
            return tiling;
    }
}

// Each ticket goes to a random task whose band's sources have all been handed out.
static void shuffle_order(const Program *program, Random *random, Arena *arena,
                          Schedule *schedule) {
    int *blockers = NEW(arena, int, schedule->bands.count),
        *taken = NEW(arena, int, schedule->bands.count);
    Ints *followers = NEW(arena, Ints, schedule->bands.count), open = {0};
    for (int step = 0; step < program->steps.count; step++) {
        Dependencies reads = step_dependencies(program, schedule->tilings, step, arena);
        FOR_EACH (Dependency, read, reads) {
            int band = schedule->first_bands[step] + read->band;
            PUSH(arena, &followers[schedule->first_bands[read->source_step] + read->source_band],
                 band);
            blockers[band]++;
        }
    }
    for (int band = 0; band < schedule->bands.count; band++)
        if (!blockers[band])
            PUSH(arena, &open, band);
    while (open.count) {
        int place = random_below(random, open.count), band = open.items[place];
        const Band *tasks = &schedule->bands.items[band];
        int first = (band - schedule->first_bands[tasks->step]) *
                    schedule->grids[tasks->step].tasks_per_band;
        // A band's own tasks go backwards, which the search never does.
        PUSH(arena, &schedule->order,
             (Task){tasks->step, first + tasks->task_count - ++taken[band]});
        if (taken[band] < tasks->task_count)
            continue;
        open.items[place] = open.items[--open.count];
        FOR_EACH (int, follower, followers[band])
            if (!--blockers[*follower])
                PUSH(arena, &open, *follower);
    }
}

Schedule random_schedule(Fixture *fixture) {
    const Program *program = &fixture->program;
    Random *random = &fixture->random;
    KernelShape shape = {4 << random_below(random, 2), 1 + random_below(random, 2)};
    TileLimits limits = {shape,
                         fixture->gpu.sm_count,
                         block_registers(&fixture->gpu, shape),
                         block_shared_bytes(&fixture->gpu, shape),
                         .lacks_splits = true,
                         .lacks_rounds = true};
    const char *const methods[] = {"gather",   "gather",   "resident",
                                   "resident", "diagonal", "direct"};
    Tiling variants[COUNT_OF(methods)];
    for (int i = 0; i < COUNT_OF(variants); i++)
        variants[i] = random_variant(fixture, methods[i], &limits);
    Schedule schedule = {shape, .tilings = NEW(fixture->arena, Tiling, program->steps.count)};
    for (int i = 0, split = 0; i < program->steps.count; i++) {
        schedule.tilings[i] = random_tiling(fixture, i, &limits, variants, COUNT_OF(variants));
        schedule.tilings[i].is_flagged = schedule.tilings[i].splits > 1 && split++ % 2 == 0;
    }
    assert_ok(schedule_cut(program, fixture->arena, &schedule));
    shuffle_order(program, random, fixture->arena, &schedule);
    schedule_place(program, fixture->arena, &schedule);
    schedule_derive_waits(program, fixture->arena, &schedule);
    assert_ok(schedule_verify(program, &schedule));
    return schedule;
}

static void add_random_barriers(Fixture *fixture, Schedule *schedule) {
    const Program *program = &fixture->program;
    for (int tries = 0; tries < 4 * program->models.count; tries++) {
        Schedule tried = *schedule;
        tried.barriers.capacity = 0;
        tried.barriers.items = arena_copy(fixture->arena, tried.barriers.items,
                                          (size_t)tried.barriers.count * sizeof(StepBarrier));
        StepBarrier barrier = {random_below(&fixture->random, program->steps.count), 0};
        barrier.after = random_below(&fixture->random, program->steps.count);
        Status status = schedule_add_barrier(program, barrier, fixture->arena, &tried);
        if (!failed(status))
            status = schedule_verify_barriers(program, &tried);
        if (!failed(status))
            *schedule = tried;
        status_free(status);
    }
}

Schedule random_separate_schedule(Fixture *fixture, PlanKind plan) {
    const Program *program = &fixture->program;
    Schedule fused = random_schedule(fixture);
    WeftDevice device;
    assert_runs(weft_device_describe(test_device(), &device, &error));
    Schedule schedule = {.tilings = fused.tilings,
                         .plan = plan,
                         .shapes = NEW(fixture->arena, KernelShape, program->steps.count),
                         .starts_early = device.architecture >= 90};
    if (schedule.starts_early)
        fixture->gpu.architecture = 90;
    for (int i = 0; i < program->steps.count; i++) {
        schedule.shapes[i] = (KernelShape){
            fused.shape.warps, 1 + random_below(&fixture->random, fused.shape.blocks_per_sm)};
        schedule.tilings[i].signals_late = i % 3 == 1 && !is_grouped(&schedule.tilings[i]);
    }
    assert_ok(schedule_cut_separate(program, fixture->arena, &schedule));
    schedule_place(program, fixture->arena, &schedule);
    if (plan == PLAN_STAGES)
        add_random_barriers(fixture, &schedule);
    assert_ok(schedule_verify(program, &schedule));
    return schedule;
}

Bytes bundle_bytes(Fixture *fixture, const Schedule *schedule) {
    Kernel kernel;
    assert_ok(codegen_kernel(&fixture->program, schedule, &fixture->gpu, fixture->arena, &kernel));
    return codegen_bundle(&fixture->program, schedule, &fixture->gpu, &kernel, fixture->arena);
}

bool open_bundle(Bytes file, WeftBundle **out_bundle, WeftError *out_error) {
    char path[] = "/tmp/weft-test-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    assert_ok(file_write(path, file.data, file.size));
    bool is_open = weft_bundle_open(path, out_bundle, out_error);
    assert_int_equal(unlink(path), 0);
    return is_open;
}

int test_device(void) {
    WeftDevice device;
    return weft_device_describe(WEFT_DEVICE_DEFAULT, &device, NULL) && device.architecture >= 80
               ? WEFT_DEVICE_DEFAULT
               : WEFT_DEVICE_VIRTUAL;
}

static void assert_close(const WeftTensor *tensor, const float *actual, const float *expected) {
    size_t count = tensor->bytes / sizeof(float);
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow(actual[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    double error = sqrt(difference / fmax(size, 1e-4 * (double)count));
    if (!(error <= 1e-2))
        fail_msg("output %s of model %d is off by %g", tensor->name, tensor->model, error);
}

void **run_and_check(const Fixture *fixture, const WeftBundle *bundle, WeftInstance *instance,
                     uint64_t models) {
    int count = weft_bundle_tensor_count(bundle);
    void **poisons = NEW(fixture->arena, void *, count),
         **results = NEW(fixture->arena, void *, count);
    for (int i = 0; i < count; i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        poisons[i] = memset(NEW(fixture->arena, char, tensor->bytes), 0xff, tensor->bytes);
        assert_runs(weft_write(
            instance, i, tensor->is_output ? poisons[i] : fixture->samples[tensor->model].input,
            &error));
    }
    assert_runs(weft_run(instance, models, &error));
    int *checked = NEW(fixture->arena, int, fixture->program.models.count);
    for (int i = 0; i < count; i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        results[i] = NEW(fixture->arena, char, tensor->bytes);
        assert_runs(weft_read(instance, i, results[i], &error));
        if (!tensor->is_output)
            continue;
        if (models >> tensor->model & 1)
            assert_close(tensor, results[i],
                         fixture->samples[tensor->model].outputs[checked[tensor->model]++]);
        else
            assert_memory_equal(results[i], poisons[i], tensor->bytes);
    }
    return results;
}
