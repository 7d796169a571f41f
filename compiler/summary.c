#include "compiler/summary.h"

#include "support/numbers.h"

static KernelSummary summarize_kernel(const Program *program, const Target *target) {
    const Schedule *schedule = &target->schedule;
    KernelSummary summary = {
        .warps = schedule->shape.warps,
        .blocks_per_sm = schedule->shape.blocks_per_sm,
        .count = is_separate(schedule) ? schedule_group_count(program, schedule) : 1,
        .tile_variants = count_limited_variants(program, schedule),
        .registers = target->kernel.registers,
        .spill_bytes = target->kernel.spill_bytes,
        .shared_bytes = target->kernel.shared_bytes + schedule_shared_bytes(program, schedule)};
    for (int i = 0; i < program->steps.count; i++) {
        KernelShape shape = step_shape(schedule, i);
        summary.warps = (int)max_i64(summary.warps, shape.warps);
        summary.blocks_per_sm = (int)max_i64(summary.blocks_per_sm, shape.blocks_per_sm);
    }
    return summary;
}

CompileSummary summarize(const Program *program, const ModelSummary *models, const Target *target,
                         const Prediction *prediction, const char *plan_reason, Arena *arena) {
    CompileSummary summary = {
        arena_copy(arena, models, (size_t)program->models.count * sizeof *models),
        .plan_reason = plan_reason};
    const Schedule *schedule = &target->schedule;
    for (int i = 0; i < program->models.count; i++) {
        summary.models[i].step_count = program->models.items[i].step_count;
        summary.models[i].arena_bytes = (size_t)schedule_arena_bytes(program, schedule, i);
        summary.models[i].predicted_finish_us = prediction->model_finishes[schedule->plan][i];
    }
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        summary.models[step->model].task_count += schedule->grids[i].tasks;
        summary.models[step->model].gflop += step_flop(step) / 1e9;
    }
    FOR_EACH (Buffer, buffer, program->buffers)
        if (buffer->kind == BUFFER_CONSTANT)
            summary.models[buffer->model].weight_bytes += (size_t)buffer_bytes(buffer);
    summary.plan = schedule->plan;
    memcpy(summary.predicted_us, prediction->by_plan, sizeof summary.predicted_us);
    summary.lower_bound_us = prediction->lower_bound;
    summary.kernel = summarize_kernel(program, target);
    return summary;
}
