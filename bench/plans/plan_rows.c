// The rows of Weft's own plans. Each is a bundle, run by the runtime that users deploy.
#include "bench/plans/kept_plans.h"
#include "codegen/source/step_kernels.h"
#include "runtime/bundle.h"
#include "runtime/instance/instance.h"

#include <string.h>

typedef struct Runner Runner;

typedef struct {
    Runner *runner;
    bool starts_early;
} Way;

struct Runner {
    Arena arena; // holds the bundle, unless that is the folder's
    WeftInstance *instance;
    int kernel_count;
    Way ways[2]; // the first is the bundle's own
};

typedef struct {
    Target target;
    Runner *runner; // NULL for a plan that is left out; the same for plans that are the same
    double predicted_us;
    const double *predicted_finishes_us;
} PlanBuild;

static Status enqueue(void *state, CUstream stream) {
    const Way *way = state;
    WeftError error;
    return weft_set_early_start(way->runner->instance, way->starts_early, &error) &&
                   weft_enqueue(way->runner->instance, WEFT_ALL_MODELS, stream, &error)
               ? OK
               : FAIL("%s", error.message);
}

static Status probe(void *state, __attribute__((unused)) CUstream stream, double *out_finishes_us) {
    const Way *way = state;
    WeftError error;
    return weft_set_early_start(way->runner->instance, way->starts_early, &error) &&
                   weft_run_probed(way->runner->instance, out_finishes_us, &error)
               ? OK
               : FAIL("%s", error.message);
}

static Status restart(void *state, const Tensor *values) {
    WeftInstance *instance = ((const Way *)state)->runner->instance;
    const WeftBundle *bundle = weft_instance_bundle(instance);
    WeftError error;
    bool is_ready = weft_reset(instance, &error);
    for (size_t i = 0; is_ready && i < bundle->tensor_count; i++)
        is_ready =
            !bundle->tensors[i].has_batch || weft_set_batch(instance, bundle->tensors[i].model,
                                                            (int)values[i].shape.dims[0], &error);
    return is_ready ? OK : FAIL("%s", error.message);
}

static void release(void *state) {
    Runner *runner = ((Way *)state)->runner;
    weft_instance_destroy(runner->instance);
    runner->instance = NULL;
    arena_free(&runner->arena);
}

// A build with no kernel stands for the folder's bundle.
static Status load(const Workload *workload, PlanBuild *build) {
    Runner *runner = NEW(workload->arena, Runner, 1);
    Bytes file = {0};
    if (build->target.kernel.cuda)
        file = codegen_bundle_of(workload->program, &build->target, 1, &runner->arena);
    WeftBundle *own = NULL;
    WeftError error;
    bool is_loaded = (!file.size || weft_bundle_open_memory(file.data, file.size, &own, &error)) &&
                     weft_instance_create(own ? own : workload->bundle, workload->device->choice,
                                          &runner->instance, &error);
    if (is_loaded) {
        const BundleTarget *target =
            own ? own->targets : &workload->bundle->targets[workload->gpu_index];
        BundleKernels kernels = bundle_kernels(own ? own : workload->bundle, target);
        for (size_t i = 0; i < kernels.count; i++)
            runner->kernel_count += kernels.launches[i].blocks > 0;
    }
    weft_bundle_close(own);
    if (!is_loaded) {
        arena_free(&runner->arena);
        return FAIL("%s", error.message);
    }
    runner->ways[0] = (Way){runner, weft_starts_early(runner->instance)};
    runner->ways[1] = (Way){runner, !runner->ways[0].starts_early};
    build->runner = runner;
    return OK;
}

static Status enter_emitted(const Workload *workload, PlanBuild *build) {
    const CompileSummary *summary = workload->summary;
    int models = weft_bundle_model_count(workload->bundle);
    double *finishes_us = NEW(workload->arena, double, models);
    for (int m = 0; m < models; m++)
        finishes_us[m] = summary->models[m].predicted_finish_us;
    *build = (PlanBuild){.predicted_us = summary->predicted_us[summary->plan],
                         .predicted_finishes_us = finishes_us};
    return load(workload, build);
}

static Status read_schedule(const Workload *workload, const char *name, Target *target) {
    CompileOptions options = {.search = workload->search, .notice = workload->notice};
    target->gpu = workload->gpu;
    return read_schedule_file(&options,
                              arena_printf(workload->arena, "%s/%s", workload->gpu_folder, name),
                              SCHEDULE_OF_FOLDER, workload->program, workload->arena, target, NULL);
}

static Status compile_fused(const Workload *workload, PlanBuild *build) {
    Target *target = &build->target;
    Prediction prediction = {0};
    TRY(read_schedule(workload, FUSED_SCHEDULE_FILE, target));
    TRY(compile_without_spills(&(CompileOptions){.progress = workload->progress}, workload->program,
                               workload->search, workload->arena, target));
    TRY(predict_again(workload->program, &target->schedule, workload->gpu, workload->search,
                      workload->arena, &prediction));
    build->predicted_us = prediction.fused;
    build->predicted_finishes_us = prediction.model_finishes[PLAN_FUSED];
    return OK;
}

static bool has_branches(const Program *program, const Schedule *schedule) {
    for (int band = 1; band < schedule->bands.count; band++) {
        const Band *own = &schedule->bands.items[band];
        if (program->steps.items[own->step].model == program->steps.items[own[-1].step].model &&
            (!own->waits.count || own->waits.items[own->waits.count - 1] != band - 1))
            return true;
    }
    return false;
}

// All but its name and whether it starts early, which is tried both ways.
static const char *essence(const Workload *workload, Schedule schedule) {
    bool has_own_edges = schedule.plan == PLAN_BRANCHES ? has_branches(workload->program, &schedule)
                                                        : schedule.plan == PLAN_SEQUENTIAL &&
                                                              workload->program->models.count > 1;
    if (!has_own_edges)
        schedule.plan = PLAN_STAGES;
    schedule.starts_early = false;
    Text text = text_new(workload->arena);
    schedule_print(workload->program, &schedule, &text);
    return text.data;
}

// Those of `plans` that have the very source that the folder holds take its machine code. Returns
// the others.
static unsigned borrow_kernels(const Workload *workload, unsigned plans, PlanBuild *builds) {
    const WeftBundle *bundle = workload->bundle;
    const BundleTarget *record = &bundle->targets[workload->gpu_index];
    const char *source = "";
    status_free(
        read_kernel_source(arena_printf(workload->arena, "%s/" CUDA_FILE, workload->gpu_folder),
                           workload->arena, &source));
    Kernel kernel = {
        source,
        .fatbin = {(const uint8_t *)bundle->file + record->fatbin.offset, record->fatbin.bytes},
        .cuda_version = (int)record->cuda_version};
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT; plan++) {
        Target *target = &builds[plan].target;
        if (plans >> plan & 1 &&
            !strcmp(kernel.cuda,
                    codegen_kernel_source(workload->program, &target->schedule, workload->arena))) {
            target->kernel = kernel;
            plans &= ~(1u << plan);
        }
    }
    return plans;
}

// One module for all the plans, which share most of their kernels.
static Status compile_together(const Workload *workload, unsigned plans, PlanBuild *builds) {
    int steps = workload->program->steps.count;
    const char **names = NEW(workload->arena, const char *, PLAN_KIND_COUNT *steps + 1);
    ARRAY(StepChoice) choices = {0};
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT; plan++) {
        Target *target = &builds[plan].target;
        if (!(plans >> plan & 1))
            continue;
        target->kernel_names = names + choices.count;
        for (int step = 0; step < steps; step++)
            PUSH(workload->arena, &choices,
                 (StepChoice){step, target->schedule.shapes[step], target->schedule.tilings[step]});
    }
    Kernel module;
    workload->progress("compiling those kernels");
    TRY(codegen_step_kernels(workload->program, choices.items, choices.count, workload->gpu,
                             workload->arena, &module, names));
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT; plan++)
        if (plans >> plan & 1)
            builds[plan].target.kernel = module;
    return OK;
}

static Status compile_separate(const Workload *workload, unsigned plans, PlanBuild *builds) {
    SeparatePlans *separate = NEW(workload->arena, SeparatePlans, 1);
    TRY(find_separate_plans(workload, separate));
    const StepPlan *found = separate->by_plan;
    for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT; plan++)
        if (plan == workload->summary->plan)
            TRY(read_schedule(workload, SCHEDULE_FILE, &builds[plan].target));
        else
            builds[plan] =
                (PlanBuild){{workload->gpu, .schedule = found[plan].schedule},
                            .predicted_us = found[plan].timing.total_us,
                            .predicted_finishes_us = found[plan].timing.model_finishes_us};
    unsigned uncompiled =
        workload->summary->plan == PLAN_FUSED ? plans : borrow_kernels(workload, plans, builds);
    return uncompiled ? compile_together(workload, uncompiled, builds) : OK;
}

static Status compile_plans(const Workload *workload, unsigned plans, PlanBuild *builds) {
    if (plans >> PLAN_FUSED & 1)
        TRY_AT(compile_fused(workload, &builds[PLAN_FUSED]), "fused");
    plans &= ~(1u << PLAN_FUSED);
    return plans ? compile_separate(workload, plans, builds) : OK;
}

Status prepare_plan_rows(const Workload *workload, unsigned plans) {
    PlanBuild builds[PLAN_KIND_COUNT] = {0};
    plans &= ~(1u << workload->summary->plan);
    if (workload->plans_folder && !(plans & ~(1u << PLAN_FUSED)))
        TRY(find_separate_plans(workload, NEW(workload->arena, SeparatePlans, 1)));
    return compile_plans(workload, plans, builds);
}

static Status load_plans(const Workload *workload, unsigned plans, PlanBuild *builds) {
    for (PlanKind plan = 0; plan < PLAN_KIND_COUNT; plan++) {
        if (!(plans >> plan & 1))
            continue;
        PlanBuild *build = &builds[plan];
        for (const PlanBuild *other = &builds[PLAN_SEQUENTIAL]; other < build; other++)
            if (other->runner && !strcmp(essence(workload, build->target.schedule),
                                         essence(workload, other->target.schedule)))
                build->runner = other->runner;
        if (!build->runner)
            TRY_AT(load(workload, build), "%s", plan_name(plan));
    }
    return OK;
}

static Status enter_all(const Workload *workload, unsigned plans, PlanBuild *builds) {
    PlanKind emitted = workload->summary->plan;
    TRY(enter_emitted(workload, &builds[emitted]));
    plans &= ~(1u << emitted);
    TRY(compile_plans(workload, plans, builds));
    TRY(load_plans(workload, plans, builds));
    return BENCH(workload->device, cuCtxSynchronize());
}

static const char *note_of(const Workload *workload, PlanKind plan, const Way *way) {
    return plan == PLAN_FUSED
               ? "one kernel"
               : arena_printf(workload->arena, "%d kernels in a graph%s", way->runner->kernel_count,
                              way->starts_early ? ", with programmatic dependent launch" : "");
}

// The emitted plan runs as it is deployed. The others try an early start both ways, since waiting
// blocks hold SMs that another stream could use; but one stream has no other to make room for.
static int way_count(const Workload *workload, PlanKind plan, const Runner *runner) {
    bool is_one_stream = plan == PLAN_SEQUENTIAL || weft_bundle_model_count(workload->bundle) == 1;
    bool is_settled =
        is_one_stream && runner->ways[0].starts_early && workload->device->driver.facts.is_virtual;
    return plan != workload->summary->plan && weft_can_start_early(runner->instance) && !is_settled
               ? 2
               : 1;
}

static void add_ways(const Workload *workload, PlanKind plan, const PlanBuild *build, Rows *rows) {
    Runner *runner = build->runner;
    int count = weft_bundle_tensor_count(workload->bundle);
    CUdeviceptr *tensors = NEW(workload->arena, CUdeviceptr, count);
    for (int i = 0; i < count; i++)
        tensors[i] = (uintptr_t)weft_device_address(runner->instance, i);
    for (Way *way = runner->ways; way < runner->ways + way_count(workload, plan, runner); way++)
        PUSH(workload->arena, rows,
             (Row){plan_name(plan), .note = note_of(workload, plan, way), .state = way,
                   .tensors = tensors, .device_bytes = weft_instance_bytes(runner->instance),
                   .predicted_us = build->predicted_us,
                   .predicted_finishes_us = build->predicted_finishes_us, .enqueue = enqueue,
                   .probe = probe, .restart = workload->bundle->header.roles.bytes ? restart : NULL,
                   .release = release});
}

Status add_plan_rows(const Workload *workload, unsigned plans, Rows *rows) {
    PlanBuild builds[PLAN_KIND_COUNT] = {0};
    Status status = enter_all(workload, plans, builds);
    for (PlanKind plan = 0; plan < PLAN_KIND_COUNT; plan++)
        if (builds[plan].runner)
            add_ways(workload, plan, &builds[plan], rows);
    return status;
}
