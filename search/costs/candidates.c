#include "search/costs/candidates.h"

#include "search/costs/traffic.h"
#include "support/numbers.h"
#include "tiles/parts/variant.h"
#include "tiles/registry.h"

#include <math.h>
#include <string.h>

enum {
    MOST_BANDS_PER_STEP = 128,
    // A step with this many tasks for each block has nothing to gain from more.
    MOST_WAVES = 16,
    FEWEST_REGISTERS = 128, // what the tile code needs not to spill
    // A fused kernel keeps about so many through all of its tasks. With more than the fewest,
    // ptxas finds room for them.
    LASTING_REGISTERS = 16,
};

static const double MARGIN = 1.1;

const Candidate grouped_candidate = {.tiling = GROUPED_TILING};

static void weigh(const Machine *machine, const Step *step, Candidate *candidate) {
    Setting setting = candidate->setting;
    const TaskCost *cost = &candidate->cost;
    double sms = machine->sm_count, tasks = candidate->present_tasks,
           latency_us = task_latency_us(cost);
    double lead_us =
        cost->setup_us + (setting == IN_FUSED_KERNEL ? machine->fetch_us : machine->block_start_us);
    double weights_us =
        cost->weights_us * candidate->grid.tasks_per_strip * (double)step_batches(step);
    double memory_us = fmax(tasks * cost->l2_us, tasks * cost->dram_us + weights_us);

    // The hardware spreads a kernel's blocks evenly. Tickets fall by chance, so some SM has more.
    double together =
        ceil(tasks / sms) + (setting == IN_FUSED_KERNEL ? fmin(1, tasks * tasks / (8 * sms)) : 0);
    together = fmin(together, candidate->shape.blocks_per_sm);
    double share = fmin(cost->sm_us / latency_us, 1),
           waves = ceil(tasks / candidate->resident_blocks);
    double wave_us = latency_us * fmax(1 + share * share * (together - 1), share * together);
    // The set-up is hidden only where a block is free early enough.
    candidate->alone_us =
        0.25 * cost->setup_us +
        fmax(
            fmax(wave_us, waves * (lead_us + latency_us) - lead_us),
            cost->head_us + cost->tail_us +
                fmax((tasks / sms - 1) * cost->early_sm_us + tasks / sms * cost->sm_us, memory_us));
    // A block is also held for part of the time that its input is on the way.
    double blocks_us =
        tasks * (lead_us + latency_us + 0.5 * machine->signal_us) / candidate->resident_blocks;
    double sm_us = tasks * (cost->sm_us + cost->early_sm_us) / sms,
           traffic_us = tasks * fmax(cost->l2_us + cost->early_l2_us, cost->dram_us);
    candidate->busy_us =
        0.6 * fmax(blocks_us, fmax(sm_us, traffic_us)) + 0.2 * (blocks_us + sm_us + traffic_us);
}

Candidate candidate_of(const Machine *machine, const Problem *problem, const Tiling *tiling,
                       KernelShape shape, Setting setting) {
    Variant variant = tiling_variant(problem, tiling, shape);
    Candidate candidate = {shape,
                           *tiling,
                           tile_grid(problem->step, tiling),
                           task_cost(machine, problem, tiling, shape),
                           setting,
                           .resident_blocks = machine->sm_count * shape.blocks_per_sm,
                           .variant = variant_id(&variant),
                           .is_limited = variant.is_limited};
    candidate.present_tasks =
        candidate.grid.tasks_per_strip * (int)ceil(candidate.grid.strips * present_share(problem));
    weigh(machine, problem->step, &candidate);
    return candidate;
}

void correct_candidates(const Machine *machine, const Problem *problem, Candidate *candidates,
                        int count) {
    if (!machine->corrector.correct)
        return;
    machine->corrector.correct(machine->corrector.context, machine, problem, candidates, count);
    for (int i = 0; i < count; i++)
        weigh(machine, problem->step, &candidates[i]);
}

KernelShapes kernel_shapes(const Gpu *gpu, Arena *arena) {
    static const KernelShape all[] = {{8, 1}, {8, 2}, {4, 2}, {4, 3}, {4, 4}};
    KernelShapes shapes = {0};
    for (int i = 0; i < COUNT_OF(all); i++)
        if (kernel_threads(all[i]) * all[i].blocks_per_sm <= gpu->threads_per_sm &&
            block_registers(gpu, all[i]) >= FEWEST_REGISTERS)
            PUSH(arena, &shapes, all[i]);
    return shapes;
}

TileLimits tile_limits(const Machine *machine, KernelShape shape, Setting setting,
                       int registers_held_back) {
    int registers = block_registers(machine->gpu, shape);
    if (setting == IN_FUSED_KERNEL && registers == FEWEST_REGISTERS)
        registers -= LASTING_REGISTERS;
    return (TileLimits){shape,
                        machine->sm_count,
                        registers - registers_held_back,
                        block_shared_bytes(machine->gpu, shape),
                        .is_own_kernel = setting == AS_OWN_KERNEL,
                        .has_wgmma = machine->gpu->wgmma_flop_per_sm_cycle > 0 &&
                                     wgmma_techniques() & ~machine->without,
                        .lacks_splits = machine_lacks(machine, TECHNIQUE_SPLITS),
                        .lacks_rounds = machine_lacks(machine, TECHNIQUE_ROUNDS),
                        .lacks_pipelines = machine_lacks(machine, TECHNIQUE_PIPELINES),
                        .lacks_padding = machine_lacks(machine, TECHNIQUE_PADDING)};
}

// By a margin, since the corrector has yet to speak. A tiling that is many times as slow, and only
// a little less busy, is dominated too: its saving is within the cost model's error.
static bool dominates(const Candidate *a, const Candidate *b) {
    const double LEAST_SAVING = 0.15; // as a power of the slowdown
    return a->alone_us * MARGIN <= b->alone_us &&
           (a->busy_us <= b->busy_us ||
            a->busy_us <= b->busy_us * pow(b->alone_us / a->alone_us, LEAST_SAVING));
}

// Keeps the candidates from `first` on a Pareto front.
static void add_to_front(const Candidate *candidate, int first, Arena *arena, Candidates *all) {
    for (int i = first; i < all->count; i++)
        if (dominates(&all->items[i], candidate))
            return;
    int kept = first;
    for (int i = kept; i < all->count; i++)
        if (!dominates(candidate, &all->items[i]))
            all->items[kept++] = all->items[i];
    all->count = kept;
    PUSH(arena, all, *candidate);
}

// Weights that L2 cannot hold until they are used would be read twice, and push out other layers'.
static bool overflows_l2(const Machine *machine, const Step *step, KernelShape shape,
                         const TileGrid *grid) {
    double readers = (double)grid->tasks_per_strip * (double)step_batches(step);
    double at_once = fmin(1, machine->sm_count * shape.blocks_per_sm / readers);
    return !fits_in_l2(machine->gpu,
                       2 * at_once * (double)step_weight_bytes(machine->program, step));
}

// Flagged sums have a place of their own, which comes from DRAM in every launch that L2 cannot
// hold whole. In a fused kernel the polling keeps a block from other tasks, and they gain nothing.
static bool suits_flags(const Machine *machine, const Step *step, const Tiling *tiling) {
    enum { SHARE_OF_L2 = 8 };
    return tiling->splits > 1 && !machine_lacks(machine, TECHNIQUE_FLAGS) &&
           fits_in_l2(machine->gpu, SHARE_OF_L2 * (double)tiling_partial_bytes(step, tiling));
}

static int64_t most_bands(const Machine *machine, const Step *step) {
    Span steps = steps_of_models(machine->program, linked_models(machine->program, step->model));
    int64_t share = MAX_BANDS_PER_MODEL / 4 / (steps.end - steps.first);
    return machine_lacks(machine, TECHNIQUE_BANDS)
               ? 1
               : max_i64(1, min_i64(MOST_BANDS_PER_STEP, share));
}

static bool are_compared(const Candidate *a, const Candidate *b) {
    // One kernel holds few limited variants, so a dominated one may still be the best at hand.
    return a->tiling.method == b->tiling.method && (!a->is_limited || a->variant == b->variant);
}

static void add_candidates(const Machine *machine, const Problem *problem, const TileLimits *limits,
                           Setting setting, Arena *arena, Candidates *all) {
    const Step *step = problem->step;
    KernelShape shape = limits->shape;
    int64_t bands = most_bands(machine, step);
    int64_t most_tasks = (int64_t)MOST_WAVES * machine->sm_count * shape.blocks_per_sm;
    Tilings tilings = list_tilings(problem, limits, machine->without >> TECHNIQUE_COUNT, arena);
    int first = all->count;
    FOR_EACH (Tiling, tiling, tilings) {
        TileGrid grid = tile_grid(step, tiling);
        if (tiling->splits > 1 && grid.tasks > most_tasks)
            continue;
        tiling->strips_per_band = (int)ceil_div(grid.strips, bands);
        tiling->is_streamed =
            tiling->method->parts & HAS_STREAMING && (overflows_l2(machine, step, shape, &grid) ||
                                                      machine_lacks(machine, TECHNIQUE_PREFETCH));
        tiling->is_flagged = setting == AS_OWN_KERNEL && suits_flags(machine, step, tiling);
        Candidate candidate = candidate_of(machine, problem, tiling, shape, setting);
        if (first < all->count && !are_compared(&all->items[first], &candidate))
            first = all->count;
        add_to_front(&candidate, first, arena, all);
    }
}

static Candidates candidates_of(const Machine *machine, const Problem *problem, KernelShapes shapes,
                                Setting setting, int registers_held_back, Arena *arena) {
    Arena scratch = {0};
    Candidates all = {0}, front = {0};
    FOR_EACH (KernelShape, shape, shapes) {
        TileLimits limits = tile_limits(machine, *shape, setting, registers_held_back);
        add_candidates(machine, problem, &limits, setting, &scratch, &all);
    }
    if (all.count)
        correct_candidates(machine, problem, all.items, all.count);
    if (setting == AS_OWN_KERNEL) {
        FOR_EACH (Candidate, candidate, all)
            add_to_front(candidate, 0, &scratch, &front);
        all = front;
    }
    Candidates kept = {
        all.count ? arena_copy(arena, all.items, (size_t)all.count * sizeof(Candidate)) : NULL,
        all.count, all.count};
    arena_free(&scratch);
    return kept;
}

static bool same_layout(const Program *program, const Access *a, const Access *b) {
    if (a->buffer == NO_BUFFER || b->buffer == NO_BUFFER)
        return a->buffer == b->buffer;
    const Buffer *first = &program->buffers.items[a->buffer],
                 *second = &program->buffers.items[b->buffer];
    return first->storage == second->storage && first->elements == second->elements &&
           (first->kind == BUFFER_CONSTANT) == (second->kind == BUFFER_CONSTANT) &&
           a->is_vector == b->is_vector && !memcmp(a->strides, b->strides, sizeof a->strides);
}

// Whether two steps have the same valid tilings, at the same costs.
static bool do_same_work(const Program *program, const Step *a, const Step *b) {
    bool same = a->kind == b->kind && a->model == b->model &&
                !memcmp(a->extent, b->extent, sizeof a->extent) &&
                a->zero_columns == b->zero_columns && step_depth(a) == step_depth(b) &&
                a->combiner == b->combiner && a->channels == b->channels &&
                a->operand_type == b->operand_type && a->has_gaps == b->has_gaps &&
                a->hides_nan == b->hides_nan && a->has_64_bit_lanes == b->has_64_bit_lanes &&
                a->operand_count == b->operand_count &&
                a->formula.terms.count == b->formula.terms.count &&
                !memcmp(a->window, b->window, sizeof a->window) &&
                same_layout(program, &a->output, &b->output);
    for (int role = 0; same && role < READ_COUNT; role++)
        same = same_layout(program, &a->reads[role], &b->reads[role]);
    for (int i = 0; same && i < a->operand_count; i++)
        same = same_layout(program, &a->operands[i], &b->operands[i]);
    return same;
}

Candidates *list_candidates(const Machine *machine, KernelShapes shapes, Setting setting,
                            int registers_held_back, Arena *arena) {
    const Program *program = machine->program;
    Arena scratch = {0};
    Candidates *candidates = NEW(arena, Candidates, program->steps.count);
    Ints distinct = {0};
    for (int i = 0; candidates && i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        int twin = 0;
        while (twin < distinct.count &&
               !do_same_work(program, step, &program->steps.items[distinct.items[twin]]))
            twin++;
        if (twin == distinct.count) {
            Problem problem = problem_of(program, i);
            candidates[i] =
                candidates_of(machine, &problem, shapes, setting, registers_held_back, arena);
            PUSH(&scratch, &distinct, i);
        }
        candidates[i] = candidates[distinct.items[twin]];
        candidates = candidates[i].count ? candidates : NULL;
    }
    arena_free(&scratch);
    return candidates;
}

Candidates *list_group_candidates(const Machine *machine, KernelShapes shapes, Setting setting,
                                  Arena *arena) {
    const Program *program = machine->program;
    Candidates *groups = NULL;
    for (int step = 0; step < program->steps.count && !machine_lacks(machine, TECHNIQUE_GROUPS);
         step++)
        for (int count = 2; count <= MOST_GROUP_STEPS; count++) {
            Problem problem = group_ending_at(program, step, count);
            Candidates own = candidates_of(machine, &problem, shapes, setting, 0, arena);
            if (own.count && !groups)
                groups = NEW(arena, Candidates, program->steps.count);
            FOR_EACH (Candidate, candidate, own)
                PUSH(arena, &groups[step], *candidate);
        }
    return groups;
}

Status no_tile_fits(const Gpu *gpu) {
    return FAIL("no tile fits the registers and shared memory of %s; check its description",
                gpu->name);
}

const Candidate *best_candidate(const Candidates *candidates, double busy_weight) {
    int best = 0;
    for (int i = 1; i < candidates->count; i++)
        if (candidate_score(&candidates->items[i], busy_weight) <
            candidate_score(&candidates->items[best], busy_weight))
            best = i;
    return &candidates->items[best];
}
