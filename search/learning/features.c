#include "search/learning/features.h"

#include "ir/program/program_text.h"
#include "ir/schedule/schedule.h"

enum { LEARNED_KINDS = STEP_FRAME }; // that the starting model tells apart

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

Features task_features(const Machine *machine, const Problem *problem, const Candidate *candidate) {
    const Step *step = problem->step;
    const Gpu *gpu = machine->gpu;
    const Tile *tile = &candidate->tiling.tile;
    const TaskCost *cost = &candidate->cost;
    double latency_us = task_latency_us(cost);
    const double values[FEATURE_COUNT] = {
        // What the analytic model makes of it.
        latency_us, cost->head_us / latency_us, cost->tail_us / latency_us,
        cost->sm_us / latency_us, cost->l2_us * machine->sm_count / latency_us,
        cost->early_l2_us * machine->sm_count / latency_us,
        (cost->weights_us + cost->dram_us) * machine->sm_count / latency_us,
        // The task.
        (step->kind == STEP_FRAME ? STEP_RESAMPLE : step->kind) +
            LEARNED_KINDS *
                (operand_is_wide(step->operand_type) ? 1 : 2 * candidate->tiling.earlier_steps),
        (double)step_depth(step) / candidate->tiling.splits,
        step->window[0].taps * step->window[1].taps, step->window[1].stride, step->operand_count,
        formula_cost(step), vector_accesses(step) & 3, (double)step->extent[COLUMN_AXIS],
        // The tiling.
        candidate->tiling.method->learned_id, tile->rows, tile->columns, tile->warps_m,
        tile->warps_k, tile->stages ? tile->stages : tile_rounds(tile), candidate->tiling.splits,
        (double)tile->rows * tile->columns / kernel_threads(candidate->shape),
        // Its neighbours: its own step's other tasks, the other blocks of its SM, the other models.
        // That count is negative for a kernel of its own.
        (double)candidate->grid.tasks / machine->sm_count, candidate->grid.strips,
        candidate->shape.warps, candidate->shape.blocks_per_sm,
        machine->program->models.count * (candidate->setting == AS_OWN_KERNEL ? -1 : 1),
        // The GPU.
        machine->trip_us * gpu->clock_mhz, gpu->mma_flop_per_sm_cycle,
        gpu->l2_gb_per_s / gpu->clock_mhz / gpu->sm_count,
        gpu->dram_gb_per_s / gpu->clock_mhz / gpu->sm_count};
    Features features;
    for (int i = 0; i < FEATURE_COUNT; i++)
        features.values[i] = (float)values[i];
    return features;
}

// It leaves out what changes no task's own time: names, offsets, the values of constants, and how
// tasks are grouped into bands.
const char *task_key(const Problem *problem, const Candidate *candidate, Arena *arena) {
    const Tiling *tiling = &candidate->tiling;
    Text key = text_new(arena);
    for (const Step *step = problem->step + 1 - problem->group.step_count; step <= problem->step;
         step++) {
        step_print_work(problem->program, step, &key);
        text_printf(&key, "; ");
    }
    tiling_print(tiling, tiling->method->name, &key);
    text_printf(&key, " in %dx%d", candidate->shape.warps, candidate->shape.blocks_per_sm);
    if (candidate->setting == AS_OWN_KERNEL)
        text_printf(&key, " as its own kernel");
    return key.data;
}
