#include "bench/plans/kept_plans.h"

#include "support/paths.h"

static const char *path_of(const Workload *workload, PlanKind plan) {
    return arena_printf(workload->arena, "%s/%d-%s.txt", workload->plans_folder,
                        workload->gpu_index, plan_name(plan));
}

static Status read_plan(const Workload *workload, PlanKind plan, StepPlan *out_plan) {
    CompileOptions options = {.search = workload->search, .notice = workload->notice};
    Target target = {.gpu = workload->gpu};
    const char *path = path_of(workload, plan);
    TRY(read_schedule_file(&options, path, SCHEDULE_GIVEN, workload->program, workload->arena,
                           &target, NULL));
    if (target.schedule.plan != plan)
        return FAIL("%s: is a schedule of %s", path, plan_name(target.schedule.plan));
    return replay_separate(workload->program, &target.schedule, workload->gpu, workload->search,
                           workload->arena, out_plan);
}

static Status write_plan(const Workload *workload, PlanKind plan, const StepPlan *found) {
    Text text = text_new(workload->arena);
    schedule_print(workload->program, &found->schedule, &text);
    return file_write(path_of(workload, plan), text.data, text.length);
}

Status find_separate_plans(const Workload *workload, SeparatePlans *out_plans) {
    StepPlan *plans = out_plans->by_plan;
    const char *folder = workload->plans_folder;
    // That one is written last.
    if (folder && path_is_file(path_of(workload, PLAN_KIND_COUNT - 1))) {
        for (PlanKind plan = PLAN_SEQUENTIAL; plan < PLAN_KIND_COUNT; plan++)
            TRY_AT(read_plan(workload, plan, &plans[plan]),
                   "the kept plans do not fit this bundle, so give --plans another folder");
        return OK;
    }
    if (folder)
        TRY(folder_create(folder, workload->arena));
    workload->progress("tuning a kernel for each operator");
    TRY(search_separate_plans(workload->program, workload->gpu, workload->search, workload->arena,
                              out_plans));
    for (PlanKind plan = PLAN_SEQUENTIAL; folder && plan < PLAN_KIND_COUNT; plan++)
        TRY(write_plan(workload, plan, &plans[plan]));
    return OK;
}
