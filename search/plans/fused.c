#include "search/plans/fused.h"

#include "ir/schedule/ordering/hazards.h"
#include "search/plans/climb.h"
#include "search/plans/cost_model.h"
#include "search/plans/slack.h"
#include "tiles/parts/variant.h"

#include <math.h>
#include <stdlib.h>

static const double EFFORT = 16e6;

// A step's dependencies, kept until it or one of its sources is cut into other bands.
typedef struct {
    Arena arena;
    Dependencies dependencies;
} Links;

typedef struct {
    const Machine *machine;
    const SearchOptions *search;
    PartialSchedule *partial; // or NULL
    Tiling *tilings;          // those that the links were made for
    Links *links;
    int evaluated;
    double best_score;
    Milestones milestones;
    Arena *arena; // of the milestones
} FusedSearch;

static void update_links(FusedSearch *fused, const Solution *solution, Arena *scratch) {
    const Program *program = fused->machine->program;
    bool *is_recut = NEW(scratch, bool, program->steps.count);
    for (int step = 0; step < program->steps.count; step++) {
        const Tiling *tiling = &solution->choices[step]->tiling;
        const Tiling *old = &fused->tilings[step];
        bool is_stale = tiling->tile.rows != old->tile.rows ||
                        tiling->strips_per_band != old->strips_per_band ||
                        tiling->earlier_steps != old->earlier_steps;
        fused->tilings[step] = *tiling;
        for (int member = step - tiling->earlier_steps; member <= step; member++)
            is_recut[member] = is_stale;
        for (int member = step - tiling->earlier_steps; member <= step; member++)
            FOR_EACH (const int, source, fused->machine->graph.sources[member])
                is_stale |= is_recut[*source];
        Links *links = &fused->links[step];
        if (!is_stale)
            continue;
        arena_free(&links->arena);
        links->dependencies = step_dependencies(program, fused->tilings, step, &links->arena);
    }
}

static Plan plan_of(FusedSearch *fused, const Solution *solution, Arena *arena) {
    const Program *program = fused->machine->program;
    update_links(fused, solution, arena);
    const double *after_us = time_after(fused->machine, solution->choices, arena);
    Plan plan = {fused->machine, IN_FUSED_KERNEL, .choices = solution->choices};
    int *first_units = NEW(arena, int, program->steps.count);
    for (int step = 0; step < program->steps.count; step++) {
        const Candidate *candidate = solution->choices[step];
        const TileGrid *grid = &candidate->grid;
        Knobs knobs = solution->knobs[program->steps.items[step].model];
        first_units[step] = plan.units.count;
        for (int first = 0; first < grid->tasks; first += grid->tasks_per_band) {
            double left_us =
                after_us[step] + candidate->alone_us * (grid->tasks - first) / grid->tasks;
            PUSH(arena, &plan.units,
                 (Unit){step, first, (int)min_i64(grid->tasks_per_band, grid->tasks - first),
                        left_us * knobs.urgency, .lookahead_us = knobs.lookahead_us});
        }
        FOR_EACH (Dependency, read, fused->links[step].dependencies)
            PUSH(arena, &plan.edges,
                 (Edge){first_units[read->source_step] + read->source_band,
                        first_units[step] + read->band});
    }
    return plan;
}

static Timing simulate_solution(void *context, const Solution *solution) {
    FusedSearch *fused = context;
    Arena scratch = {0};
    Plan plan = plan_of(fused, solution, &scratch);
    Timing timing = simulate(&plan, NULL);
    arena_free(&scratch);
    fused->evaluated++;
    double score = goals_score(fused->search->goals, fused->machine->program->models.count,
                               timing.model_finishes_us);
    if (score < fused->best_score) {
        fused->best_score = score;
        PUSH(fused->arena, &fused->milestones, (Milestone){fused->evaluated, timing.total_us});
        if (fused->search->progress)
            fused->search->progress(timing.total_us);
    }
    return timing;
}

// A block shape, and the best schedule found for it.
typedef struct {
    KernelShape shape;
    SearchSpace space;
    Solution solution;
} ShapeSearch;

typedef ARRAY(ShapeSearch) ShapeSearches;

static ShapeSearches start_shapes(FusedSearch *fused, Arena *arena) {
    const Machine *machine = fused->machine;
    KernelShapes shapes = kernel_shapes(machine->gpu, arena);
    ShapeSearches runs = {0};
    for (int i = 0; i < shapes.count; i++) {
        // An exploring search takes the shapes in turn, since the model's opinion of them is in
        // doubt.
        KernelShape *shape =
            &shapes.items[(fused->search->seed + (uint64_t)i) % (uint64_t)shapes.count];
        if (fused->search->exploration > 0 && runs.count)
            break;
        if (machine_lacks(machine, TECHNIQUE_SHAPES) &&
            (shape->warps != 8 || shape->blocks_per_sm != 2))
            continue;
        const Candidates *candidates =
            list_candidates(machine, (KernelShapes){shape, 1, 1}, IN_FUSED_KERNEL,
                            fused->search->registers_held_back, arena);
        if (!candidates)
            continue;
        ShapeSearch run = {*shape, .space = {machine, fused->search, IN_FUSED_KERNEL, candidates,
                                             find_slack(machine, candidates, arena),
                                             simulate_solution, fused, arena}};
        run.space.groups =
            list_group_candidates(machine, (KernelShapes){shape, 1, 1}, IN_FUSED_KERNEL, arena);
        run.solution = first_solution(&run.space);
        if (run.solution.choices)
            PUSH(arena, &runs, run);
    }
    return runs;
}

// Of a kept step's limited variant, and otherwise 0.
static uint64_t kept_variant(const Program *program, const PartialSchedule *partial, int step) {
    if (!partial->is_kept[step])
        return 0;
    Variant variant = step_variant(program, &partial->schedule, step);
    return variant.is_limited ? variant_id(&variant) : 0;
}

static VariantIds kept_variants(const Program *program, const PartialSchedule *partial,
                                Ints *out_uses, Arena *arena) {
    VariantIds variants = {0};
    *out_uses = (Ints){0};
    for (int step = 0; step < program->steps.count; step++) {
        uint64_t variant = kept_variant(program, partial, step);
        if (!variant)
            continue;
        int at = 0;
        while (at < variants.count && variants.items[at] != variant)
            at++;
        if (at == variants.count) {
            PUSH(arena, &variants, variant);
            PUSH(arena, out_uses, 0);
        }
        out_uses->items[at]++;
    }
    return variants;
}

static void release_rarest_variant(const Program *program, VariantIds variants, Ints uses,
                                   PartialSchedule *partial) {
    int rarest = 0;
    for (int i = 1; i < uses.count; i++)
        rarest = uses.items[i] < uses.items[rarest] ? i : rarest;
    for (int step = 0; step < program->steps.count; step++)
        if (kept_variant(program, partial, step) == variants.items[rarest])
            partial->is_kept[step] = false;
}

// A kernel that is full of kept variants may have none that can run a new step. Then one must go.
static ShapeSearches start_kept_shape(FusedSearch *fused, Arena *arena) {
    const Machine *machine = fused->machine;
    PartialSchedule *partial = fused->partial;
    ShapeSearches runs = {0};
    const Candidates *all =
        list_candidates(machine, (KernelShapes){&partial->schedule.shape, 1, 1}, IN_FUSED_KERNEL,
                        fused->search->registers_held_back, arena);
    while (all) {
        const Candidates *candidates = pin_candidates(machine, all, partial, arena);
        Ints uses;
        VariantIds variants = kept_variants(machine->program, partial, &uses, arena);
        ShapeSearch run = {partial->schedule.shape,
                           .space = {machine, fused->search, IN_FUSED_KERNEL, candidates,
                                     find_slack(machine, candidates, arena), simulate_solution,
                                     fused, arena, variants}};
        run.solution = first_solution(&run.space);
        if (run.solution.choices)
            PUSH(arena, &runs, run);
        if (runs.count || !variants.count)
            break;
        release_rarest_variant(machine->program, variants, uses, partial);
    }
    return runs;
}

static int best_first(const void *left, const void *right) {
    const ShapeSearch *a = left, *b = right;
    if (a->solution.score != b->solution.score)
        return a->solution.score < b->solution.score ? -1 : 1;
    return a->shape.warps != b->shape.warps ? a->shape.warps - b->shape.warps
                                            : a->shape.blocks_per_sm - b->shape.blocks_per_sm;
}

// Shapes drop out round by round, and the last one gets the longest climb.
static Status find_best(FusedSearch *fused, Arena *arena, ShapeSearch *out_best) {
    static const struct {
        int runs;
        double knobs, steps; // shares of the effort, for each run
    } ROUNDS[] = {{3, 0.08, 0}, {2, 0.1, 0.05}, {1, 0, 0.46}};
    Random random = {fused->search->seed};
    ShapeSearches runs = (fused->partial ? start_kept_shape : start_shapes)(fused, arena);
    if (!runs.count)
        return known_failure(no_tile_fits(fused->machine->gpu));
    for (int round = 0; round < COUNT_OF(ROUNDS); round++) {
        qsort(runs.items, (size_t)runs.count, sizeof(ShapeSearch), best_first);
        runs.count = (int)min_i64(runs.count, ROUNDS[round].runs);
        FOR_EACH (ShapeSearch, run, runs) {
            int trials = affordable_trials(&run->space, &run->solution, EFFORT);
            turn_knobs(&run->space, (int)(trials * ROUNDS[round].knobs), &random, &run->solution);
            retile_steps(&run->space, (int)(trials * ROUNDS[round].steps), &random, &run->solution);
        }
    }
    *out_best = runs.items[0];
    return OK;
}

static Status finish_schedule(FusedSearch *fused, const ShapeSearch *best, Arena *scratch,
                              Arena *arena, Schedule *out_schedule) {
    const Program *program = fused->machine->program;
    Plan plan = plan_of(fused, &best->solution, scratch);
    *out_schedule = (Schedule){
        best->shape,
        fused->machine->sm_count < fused->machine->gpu->sm_count ? fused->machine->sm_count : 0,

        .tilings =
            arena_copy(arena, fused->tilings, (size_t)program->steps.count * sizeof(Tiling))};
    TRY(schedule_cut(program, arena, out_schedule));
    Trace trace = {.arena = arena};
    simulate(&plan, &trace);
    out_schedule->order = trace.order;
    schedule_place(program, arena, out_schedule);
    schedule_derive_waits(program, arena, out_schedule);
    return OK;
}

static Status fuse(const Machine *machine, const SearchOptions *options, PartialSchedule *partial,
                   Arena *scratch, Arena *arena, Schedule *out_schedule) {
    const Program *program = machine->program;
    FusedSearch fused = {machine,
                         options,
                         partial,
                         NEW(scratch, Tiling, program->steps.count),
                         NEW(scratch, Links, program->steps.count),
                         .best_score = INFINITY,
                         .arena = arena};
    ShapeSearch best;
    Status status = find_best(&fused, scratch, &best);
    if (!failed(status))
        status = finish_schedule(&fused, &best, scratch, arena, out_schedule);
    if (options->out_milestones)
        *options->out_milestones = fused.milestones;
    for (int step = 0; step < program->steps.count; step++)
        arena_free(&fused.links[step].arena);
    return status;
}

static Status search(const Program *program, const Gpu *gpu, SearchOptions options,
                     PartialSchedule *partial, Arena *arena, Schedule *out_schedule) {
    Arena scratch = {0};
    CostModel cost_model;
    Status status = cost_model_open(program, gpu, options, &scratch, &cost_model);
    if (!failed(status))
        status = cost_model_close(&cost_model, fuse(&cost_model.machine, &options, partial,
                                                    &scratch, arena, out_schedule));
    arena_free(&scratch);
    return status;
}

Status search_schedule(const Program *program, const Gpu *gpu, SearchOptions options, Arena *arena,
                       Schedule *out_schedule) {
    return search(program, gpu, options, NULL, arena, out_schedule);
}

Status complete_fused_schedule(const Program *program, const Gpu *gpu, SearchOptions options,
                               PartialSchedule *partial, Arena *arena, Schedule *out_schedule) {
    options.most_sms = partial->schedule.most_sms;
    TRY(search(program, gpu, options, partial, arena, out_schedule));
    out_schedule->most_sms = partial->schedule.most_sms;
    return OK;
}
