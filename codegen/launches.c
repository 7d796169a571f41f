#include "codegen/launches.h"

#include "codegen/source/step_kernels.h"
#include "support/numbers.h"

_Static_assert(sizeof(StepLaunch) <= BUNDLE_MAX_ARGUMENT_BYTES, "the limit of a kernel's argument");
_Static_assert(sizeof(StepLaunch) % 64 == 0, "as large as the device's, which is aligned");

static void add_patch(size_t offset_bytes, int region, Arena *arena, Launches *all) {
    PUSH(arena, &all->patches,
         (BundlePatch){(uint32_t)(offset_bytes / sizeof(uint64_t)), (uint32_t)region});
}

static void add_map_patches(size_t offset_bytes, int region, Arena *arena, Launches *all) {
    add_patch(offset_bytes + offsetof(TensorMapSlot, tensor.address), region, arena, all);
    add_patch(offset_bytes, PATCH_TENSOR_MAP, arena, all);
}

// A step starts with its accesses, and those that it does not use are all zeros.
static BundleRange add_patches(const StepLaunch *argument, Arena *arena, Launches *all) {
    int first = all->patches.count;
    for (size_t at = 0; at < STEP_ACCESSES * sizeof(DeviceAccess); at += sizeof(DeviceAccess)) {
        DeviceAccess access;
        memcpy(&access, (const char *)&argument->step + at, sizeof access);
        if (access.region || access.address)
            add_patch(offsetof(StepLaunch, step) + at + offsetof(DeviceAccess, address),
                      access.region, arena, all);
    }
    if (argument->maps.input.tensor.rank) {
        add_map_patches(offsetof(StepLaunch, maps.input), argument->step.input.region, arena, all);
        add_map_patches(offsetof(StepLaunch, maps.weights), argument->step.weights.region, arena,
                        all);
    }
    if (argument->guard.region)
        add_patch(offsetof(StepLaunch, guard.count), argument->guard.region, arena, all);
    add_patch(offsetof(StepLaunch, arrival_counters), REGION_CONTROL, arena, all);
    add_patch(offsetof(StepLaunch, task_times), REGION_CONTROL, arena, all);
    add_patch(offsetof(StepLaunch, signals), PATCH_SIGNALS, arena, all);
    return (BundleRange){(uint32_t)first, (uint32_t)(all->patches.count - first)};
}

// `numbers` is by step, and has its launch's.
static BundleRange add_barriers(Ints awaited, const int *numbers, Arena *arena, Launches *all) {
    BundleRange range = {(uint32_t)all->barriers.count, (uint32_t)awaited.count};
    FOR_EACH (int, step, awaited)
        PUSH(arena, &all->barriers, (uint32_t)numbers[*step]);
    return range;
}

// So that each model has one last node.
static void join_branches(const Layout *layout, const int *numbers, Arena *arena, Launches *all) {
    const Program *program = layout->program;
    const Schedule *schedule = layout->schedule;
    bool *has_follower = NEW(arena, bool, schedule->bands.count);
    FOR_EACH (const Band, band, schedule->bands)
        FOR_EACH (const int, awaited, band->waits)
            has_follower[*awaited] |=
                program->steps.items[band->step].model ==
                program->steps.items[schedule->bands.items[*awaited].step].model;
    for (int model = 0; model < program->models.count; model++) {
        Span bands = model_bands(program, schedule, (Span){model, model + 1});
        Ints ends = {0};
        for (int64_t band = bands.first; band < bands.end; band++)
            if (!has_follower[band])
                PUSH(arena, &ends, schedule->bands.items[band].step);
        if (ends.count < 2)
            continue;
        BundleLaunch join = {.model = (uint16_t)model,
                             .phase =
                                 (uint16_t)program->steps.items[ends.items[ends.count - 1]].phase,
                             .barriers = add_barriers(ends, numbers, arena, all)};
        PUSH(arena, &all->launches, join);
    }
}

Launches launches_of(const Layout *layout, Arena *arena) {
    const Program *program = layout->program;
    const Schedule *schedule = layout->schedule;
    const StepChoice *choices = schedule_step_choices(program, schedule, arena);
    Launches all = {.steps = schedule_launch_order(program, schedule, arena)};
    int *first_tickets = NEW(arena, int, program->steps.count + 1);
    for (int step = 0; step < program->steps.count; step++)
        first_tickets[step + 1] = first_tickets[step] + schedule->grids[step].tasks;
    int *numbers = NEW(arena, int, program->steps.count);
    FOR_EACH (int, index, all.steps) {
        numbers[*index] = all.launches.count;
        const StepChoice *choice = &choices[*index];
        Problem problem = tiled_problem(program, *index, &choice->tiling);
        StepLaunch argument = describe_step_launch(
            program, choice, layout->locations, layout->formulas.numbers,
            sizeof(Control) + (size_t)layout->first_counters[*index] * sizeof(unsigned));
        argument.guard = describe_guard(layout, *index);
        argument.task_times =
            control_bytes(layout) + (size_t)first_tickets[*index] * sizeof(TaskTimes);
        BundleLaunch launch = {
            .model = (uint16_t)problem.step->model,
            .phase = (uint16_t)problem.step->phase,
            .blocks = (uint32_t)schedule->grids[*index].tasks,
            .threads = (uint32_t)launched_threads(choice),
            .shared_bytes = (uint32_t)tiling_shared_bytes(&problem, &choice->tiling, choice->shape),
            .argument = {(uint32_t)((size_t)all.arguments.count * sizeof argument),
                         sizeof argument},
            .patches = add_patches(&argument, arena, &all),
            .barriers = add_barriers(schedule_awaited_steps(program, schedule, *index, arena),
                                     numbers, arena, &all)};
        PUSH(arena, &all.arguments, argument);
        PUSH(arena, &all.launches, launch);
    }
    if (schedule->plan == PLAN_BRANCHES)
        join_branches(layout, numbers, arena, &all);
    return all;
}
