#include "search/search.h"

#include "search/plans/cost_model.h"
#include "search/plans/separate/plans.h"

#include <math.h>

// A plan with more freedom must gain this much, or the simpler one is the safer guess. But one with
// fewer kernels may seem to lose a little, since it usually runs faster than predicted.
static const double LEAST_GAIN = 0.01, LEAST_GAIN_OF_FEWER_KERNELS = -0.02;

// The longest of: the arithmetic at peak, the weights at DRAM's speed, and the longest chain of
// steps if each cost only a load and a store.
static double lower_bound_us(const Machine *machine, Arena *arena) {
    const Program *program = machine->program;
    const Gpu *gpu = machine->gpu;
    double flop = 0, weight_bytes = 0, chain_us = 0;
    double *finishes_us = NEW(arena, double, program->steps.count);
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        if (step->kind == STEP_MATMUL && !operand_is_wide(step->operand_type))
            flop += step_flop(step) / operand_packing(step->operand_type);
        weight_bytes += machine->weights_stay_in_l2 ? 0 : (double)step_weight_bytes(program, step);
        Ints sources = step_sources(program, i, arena);
        FOR_EACH (int, source, sources)
            finishes_us[i] = fmax(finishes_us[i], finishes_us[*source]);
        finishes_us[i] += 2 * machine->trip_us;
        chain_us = fmax(chain_us, finishes_us[i]);
    }
    double flop_per_us = gpu_flop_per_sm_cycle(gpu) * gpu->sm_count * gpu->clock_mhz;
    return fmax(chain_us, fmax(flop / flop_per_us, weight_bytes * 1e-3 / gpu->dram_gb_per_s));
}

static void note(PlanKind plan, const Timing *timing, TaskSpans timeline, Arena *arena,
                 Prediction *prediction) {
    prediction->by_plan[plan] = timing->total_us;
    prediction->model_finishes[plan] =
        arena_copy(arena, timing->model_finishes_us, sizeof timing->model_finishes_us);
    prediction->timelines[plan] = timeline;
}

Status predict_again(const Program *program, const Schedule *schedule, const Gpu *gpu,
                     SearchOptions options, Arena *arena, Prediction *prediction) {
    if (is_separate(schedule)) {
        StepPlan plan;
        TRY(replay_separate(program, schedule, gpu, options, arena, &plan));
        note(schedule->plan, &plan.timing, plan.timeline, arena, prediction);
        return OK;
    }
    CostModel cost_model;
    options.most_sms = schedule->most_sms;
    TRY(cost_model_open(program, gpu, options, arena, &cost_model));
    const Machine *machine = &cost_model.machine;
    Trace trace = {.arena = arena};
    Timing fused =
        simulate_schedule(machine, schedule, schedule_choices(machine, schedule, arena), &trace);
    note(PLAN_FUSED, &fused, trace.spans, arena, prediction);
    return cost_model_close(&cost_model, OK);
}

static int count_kernels(const Program *program, const StepPlan *plan) {
    int count = 0;
    for (int step = 0; step < program->steps.count; step++)
        count += !is_grouped(&plan->schedule.tilings[step]);
    return count;
}

Status predict(const Program *program, const Schedule *schedule, const Gpu *gpu,
               SearchOptions options, Arena *arena, Prediction *out_prediction) {
    SeparatePlans separate;
    TRY(search_separate_plans(program, gpu, options, arena, &separate));
    Machine machine = machine_of(program, gpu, 0, 0);
    *out_prediction = (Prediction){.lower_bound = lower_bound_us(&machine, arena)};
    const StepPlan *best = &separate.by_plan[PLAN_SEQUENTIAL];
    for (PlanKind kind = PLAN_SEQUENTIAL; kind < PLAN_KIND_COUNT; kind++) {
        const StepPlan *plan = &separate.by_plan[kind];
        note(kind, &plan->timing, plan->timeline, arena, out_prediction);
        double least_gain = count_kernels(program, plan) < count_kernels(program, best)
                                ? LEAST_GAIN_OF_FEWER_KERNELS
                                : LEAST_GAIN;
        if (plan->timing.total_us < (1 - least_gain) * best->timing.total_us)
            best = plan;
    }
    out_prediction->best_separate = best->schedule;
    return predict_again(program, schedule, gpu, options, arena, out_prediction);
}

Status schedule_check_fit(const Program *program, const Schedule *schedule, const Gpu *gpu) {
    if (schedule->starts_early && gpu->architecture < 90)
        return FAIL("kernels start early only from sm_90 on, and %s is sm_%d; write \"early 0\"",
                    gpu->name, gpu->architecture);
    for (int step = 0; step < program->steps.count; step++) {
        if (is_grouped(&schedule->tilings[step]))
            continue;
        if (has_loading_warps(&schedule->tilings[step]) && gpu->architecture < 90)
            return FAIL("step %d: the method %s needs sm_90, and %s is sm_%d; use gather", step,
                        schedule->tilings[step].method->word, gpu->name, gpu->architecture);
        KernelShape shape = step_shape(schedule, step);
        Problem problem = tiled_problem(program, step, &schedule->tilings[step]);
        int needed = tiling_shared_bytes(&problem, &schedule->tilings[step], shape),
            limit = block_shared_bytes(gpu, shape);
        if (needed > limit)
            return FAIL(
                "step %d: its tiles need %d bytes of shared memory, and with %d blocks on an "
                "SM %s has %d for each; use fewer stages, smaller tiles or fewer blocks",
                step, needed, shape.blocks_per_sm, gpu->name, limit);
    }
    return OK;
}
