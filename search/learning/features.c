#include "search/learning/features.h"

#include <inttypes.h>

static int formula_cost(const Step *step) {
    int cost = 0;
    FOR_EACH (Term, term, step->formula.terms)
        cost += (int)term_info(term->kind)->cost;
    return cost;
}

// A bit for each access that moves whole vectors.
static int vector_accesses(const Step *step) {
    int bits = step->input.is_vector | step->output.is_vector << 1;
    for (int i = 0; i < step->operand_count; i++)
        bits |= step->operands[i].is_vector << (2 + i);
    return bits;
}

Features task_features(const Machine *machine, const Step *step, const TileOption *option) {
    const Gpu *gpu = machine->gpu;
    const Variant *tile = &option->tiling.tile;
    const TaskCost *cost = &option->cost;
    double latency_us = task_latency_us(cost);
    const double values[FEATURE_COUNT] = {
        // What the analytic model makes of it.
        latency_us, cost->head_us / latency_us, cost->tail_us / latency_us,
        cost->sm_us / latency_us, cost->l2_us * machine->sm_count / latency_us,
        cost->early_l2_us * machine->sm_count / latency_us,
        cost->weights_us * machine->sm_count / latency_us,
        // The task.
        step->kind, (double)step_depth(step) / option->tiling.splits,
        step->window[0].taps * step->window[1].taps, step->window[1].stride, step->operand_count,
        formula_cost(step), vector_accesses(step) & 3, (double)step->extent[COLUMN_AXIS],
        // The tiling.
        tile->method, tile->rows, tile->columns, tile->warps_down, tile->warps_deep,
        tile->stages ? tile->stages : tile_rounds(tile), option->tiling.splits,
        (double)tile->rows * tile->columns / kernel_threads(option->shape),
        // Its neighbours: its own step's other tasks, the other blocks of its SM, the other models.
        (double)option->grid.tasks / machine->sm_count, option->grid.strips, option->shape.warps,
        option->shape.blocks_per_sm, machine->program->models.count,
        // The GPU.
        machine->trip_us * gpu->clock_mhz, gpu->mma_flop_per_sm_cycle,
        gpu->l2_gb_per_s / gpu->clock_mhz / gpu->sm_count,
        gpu->dram_gb_per_s / gpu->clock_mhz / gpu->sm_count};
    Features features;
    for (int i = 0; i < FEATURE_COUNT; i++)
        features.values[i] = (float)values[i];
    return features;
}

const char *task_key(const Machine *machine, const Step *step, const TileOption *option,
                     Arena *arena) {
    const Variant *tile = &option->tiling.tile;
    const StepWindow *window = step->window;
    return arena_printf(arena,
                        "%s %" PRId64 "x%" PRId64 "x%" PRId64 " width %" PRId64
                        " taps %dx%d strides %dx%d dilations %dx%d "
                        "operands %d formula %d vectors %d bytes %dx%d: %s %dx%d warps %dx%dx%d "
                        "stages %d rounds %d splits %d in %dx%d",
                        step_kind_name(step->kind), step_rows(step), step->extent[COLUMN_AXIS],
                        step_depth(step), step->extent[WIDTH_AXIS], window[0].taps, window[1].taps,
                        window[0].stride, window[1].stride, window[0].dilation, window[1].dilation,
                        step->operand_count, formula_cost(step), vector_accesses(step),
                        storage_bytes(machine->program->buffers.items[step->input.buffer].storage),
                        storage_bytes(machine->program->buffers.items[step->output.buffer].storage),
                        method_name(tile->method), tile->rows, tile->columns, tile->warps_down,
                        tile->warps_across, tile->warps_deep, tile->stages, tile_rounds(tile),
                        option->tiling.splits, option->shape.warps, option->shape.blocks_per_sm);
}
