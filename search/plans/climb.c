#include "search/plans/climb.h"

#include "search/plans/groups.h"

#include <math.h>
#include <string.h>

static const double LOWEST_WEIGHT = 0.05, HIGHEST_WEIGHT = 30, SLACK_FACTOR = 6;
static const double FIRST_LATE_US = 6;

enum { MOST_VARIANTS = 8 };

static int step_count(const SearchSpace *space) {
    return space->machine->program->steps.count;
}

Candidates *pin_candidates(const Machine *machine, const Candidates *candidates,
                           const PartialSchedule *partial, Arena *arena) {
    const Program *program = machine->program;
    const Schedule *schedule = &partial->schedule;
    Setting setting = is_separate(schedule) ? AS_OWN_KERNEL : IN_FUSED_KERNEL;
    Candidates *pinned = NEW(arena, Candidates, program->steps.count);
    for (int i = 0; i < program->steps.count; i++) {
        if (!partial->is_kept[i]) {
            pinned[i] = candidates[i];
            continue;
        }
        if (is_grouped(&schedule->tilings[i])) {
            PUSH(arena, &pinned[i], grouped_candidate);
            continue;
        }
        Problem problem = tiled_problem(program, i, &schedule->tilings[i]);
        PUSH(arena, &pinned[i],
             candidate_of(machine, &problem, &schedule->tilings[i], step_shape(schedule, i),
                          setting));
        correct_candidates(machine, &problem, pinned[i].items, 1);
    }
    return pinned;
}

static void evaluate(const SearchSpace *space, Solution *solution) {
    Timing timing = space->simulate_solution(space->context, solution);
    solution->time_us = timing.total_us;
    solution->score = goals_score(space->search->goals, space->machine->program->models.count,
                                  timing.model_finishes_us);
}

double step_busy_weight(const SearchSpace *space, const Solution *solution, int step) {
    if (machine_lacks(space->machine, TECHNIQUE_TILINGS))
        return 0;
    double busy_weight =
        solution->knobs[space->machine->program->steps.items[step].model].busy_weight;
    return space->has_slack && space->has_slack[step] ? busy_weight * SLACK_FACTOR : busy_weight;
}

// Sets the variants and each step's candidate from the knobs, and judges the result.
static void follow_knobs(const SearchSpace *space, Arena *arena, Solution *solution) {
    double *busy_weights = NEW(arena, double, step_count(space));
    for (int step = 0; step < step_count(space); step++)
        busy_weights[step] = step_busy_weight(space, solution, step);
    solution->candidates =
        space->setting == AS_OWN_KERNEL
            ? space->candidates
            : limit_variants(space->machine->program, space->candidates, busy_weights,
                             space->kept_variants, solution->most_variants, arena);
    solution->score = INFINITY;
    if (!solution->candidates)
        return;
    solution->choices = NEW(arena, const Candidate *, step_count(space));
    for (int step = 0; step < step_count(space); step++)
        solution->choices[step] = best_candidate(&solution->candidates[step], busy_weights[step]);
    if (space->groups)
        choose_groups(space, busy_weights, solution);
    evaluate(space, solution);
}

// Most trials lose, so only a winner is built again where it will last.
static void try_knobs(const SearchSpace *space, Solution tried, Solution *best) {
    Arena scratch = {0};
    follow_knobs(space, &scratch, &tried);
    arena_free(&scratch);
    if (tried.score >= best->score)
        return;
    follow_knobs(space, space->arena, &tried);
    *best = tried;
}

void try_solution(const SearchSpace *space, const Solution *other, Solution *best) {
    try_knobs(space, *other, best);
    Solution tried = *other;
    tried.choices = arena_copy(space->arena, other->choices,
                               (size_t)step_count(space) * sizeof(const Candidate *));
    evaluate(space, &tried);
    if (tried.score < best->score)
        *best = tried;
}

// The longest chain of steps in each model, as a share of the longest of all.
static void weigh_chains(const SearchSpace *space, double out_shares[MAX_MODELS]) {
    const Program *program = space->machine->program;
    double longest_us = 0;
    for (int step = 0; step < program->steps.count; step++) {
        double *chain_us = &out_shares[program->steps.items[step].model];
        if (!space->has_slack || !space->has_slack[step])
            *chain_us +=
                best_candidate(&space->candidates[step], 0)->alone_us + space->machine->signal_us;
        longest_us = fmax(longest_us, *chain_us);
    }
    for (int model = 0; model < program->models.count; model++)
        out_shares[model] = fmax(out_shares[model], 1e-3) / fmax(longest_us, 1e-3);
}

// A model with a short chain, or a low priority, can afford leaner tilings than the others. The
// first can also afford to signal late.
Solution first_solution(const SearchSpace *space) {
    static const double WEIGHTS[] = {0.1, 0.4, 1, 3, 12};
    int models = space->machine->program->models.count, top_rank = 0, ranks[MAX_MODELS];
    double shares[MAX_MODELS] = {0};
    weigh_chains(space, shares);
    for (int model = 0; model < models; model++) {
        ranks[model] = goals_rank(space->search->goals, models, model);
        top_rank = (int)max_i64(top_rank, ranks[model]);
    }
    Solution best = {.most_variants = MOST_VARIANTS, .score = INFINITY}, tried = best;
    for (int i = 0; i < COUNT_OF(WEIGHTS) * (top_rank ? 2 : 1); i++) {
        bool heeds_rank = i >= COUNT_OF(WEIGHTS);
        for (int model = 0; model < models; model++) {
            double share = !heeds_rank ? shares[model] : ranks[model] == top_rank ? 1 : 0.5;
            tried.knobs[model] =
                (Knobs){fmin(WEIGHTS[i % COUNT_OF(WEIGHTS)] / pow(share, 3), HIGHEST_WEIGHT),
                        heeds_rank ? pow(1e3, (double)ranks[model] / top_rank) / shares[model] : 1,
                        heeds_rank && ranks[model] == top_rank ? 8 : 2.5,
                        FIRST_LATE_US * pow(shares[model], 4)};
        }
        try_knobs(space, tried, &best);
    }
    for (tried = best;
         space->setting == IN_FUSED_KERNEL && best.choices && tried.most_variants > 2;) {
        tried.most_variants = tried.most_variants * 3 / 4;
        try_knobs(space, tried, &best);
    }
    return best;
}

int affordable_trials(const SearchSpace *space, const Solution *solution, double effort) {
    enum { TRIALS_PER_STEP = 20 };
    double tasks = 1;
    for (int step = 0; step < step_count(space); step++)
        tasks += solution->choices[step]->grid.tasks + solution->choices[step]->grid.bands;
    return (int)(fmin(effort / tasks, (double)TRIALS_PER_STEP * step_count(space)) /
                 (1 + space->search->haste));
}

// Evenly spread on a logarithmic scale.
static double random_between(Random *random, double low, double high) {
    return low * pow(high / low, random_unit(random));
}

static double turned_weight(double busy_weight, Random *random) {
    return fmin(fmax(busy_weight * random_between(random, 0.25, 4), LOWEST_WEIGHT), HIGHEST_WEIGHT);
}

static bool has_dependent_launch(const SearchSpace *space) {
    return space->machine->gpu->architecture >= 90;
}

static void turn_knob(const SearchSpace *space, bool may_retile, Random *random,
                      Solution *solution) {
    Knobs *knobs = &solution->knobs[random_below(random, space->machine->program->models.count)];
    int knob = random_below(random, may_retile ? 4 : 2);
    bool is_fused = space->setting == IN_FUSED_KERNEL;
    if (knob >= 2 || !(is_fused || has_dependent_launch(space)))
        knobs->busy_weight = turned_weight(knobs->busy_weight, random);
    else if (!is_fused)
        knobs->late_from_us = random_between(random, 1, 32);
    else if (knob == 0)
        knobs->urgency *= random_between(random, 0.6, 1.6);
    else
        knobs->lookahead_us = random_between(random, 0.5, 16);
}

void turn_knobs(const SearchSpace *space, int trials, Random *random, Solution *solution) {
    for (int trial = 0; trial < trials && !is_interrupted(space->search); trial++) {
        Solution tried = *solution;
        if (space->setting == IN_FUSED_KERNEL && !random_below(random, 4))
            tried.most_variants = 2 + random_below(random, MOST_VARIANTS - 1);
        for (int turns = 1 + random_below(random, 2); turns; turns--)
            turn_knob(space, true, random, &tried);
        try_knobs(space, tried, solution);
    }
}

// The scores are blurred, since they know nothing of the step's neighbours.
const Candidate *pick_candidate(const Candidates *candidates, int earlier_steps,
                                const Candidate *present, double busy_weight, Random *random) {
    const Candidate *chosen = NULL;
    double lowest = INFINITY;
    FOR_EACH (Candidate, candidate, *candidates) {
        double score = candidate_score(candidate, busy_weight) * random_between(random, 1, 1.3);
        if (candidate != present && candidate->tiling.earlier_steps == earlier_steps &&
            score < lowest) {
            lowest = score;
            chosen = candidate;
        }
    }
    return chosen;
}

// Networks repeat their layers, and one small gain repeated stands out from the simulator's jitter.
// Or a stretch of a model has the GPU more to itself, or less, than its knob says.
static void retile(const SearchSpace *space, Random *random, Solution *solution) {
    const Program *program = space->machine->program;
    int step = random_below(random, program->steps.count), move = random_below(random, 8);
    double busy_weight = step_busy_weight(space, solution, step) * random_between(random, 0.1, 10);
    const Model *model = &program->models.items[program->steps.items[step].model];
    const Candidates *candidates = solution->candidates;
    if (move == 0) {
        int end = (int)min_i64(step + 2 + random_below(random, 1 + model->step_count / 3),
                               model->first_step + model->step_count);
        for (; step < end; step++)
            if (!is_in_group(solution, step))
                solution->choices[step] = best_candidate(&candidates[step], busy_weight);
        return;
    }
    if (space->groups && (is_in_group(solution, step) || (space->groups[step].count && move < 3))) {
        regroup(space, step, busy_weight, random, solution);
        return;
    }
    const Candidate *other =
        pick_candidate(&candidates[step], 0, solution->choices[step], busy_weight, random);
    solution->choices[step] = other ? other : solution->choices[step];
    for (int twin = model->first_step; move < 5 && twin < model->first_step + model->step_count;
         twin++)
        if (candidates[twin].items == candidates[step].items && !is_in_group(solution, twin))
            solution->choices[twin] = solution->choices[step];
}

void retile_steps(const SearchSpace *space, int trials, Random *random, Solution *solution) {
    Arena scratch = {0};
    size_t choices_bytes = (size_t)step_count(space) * sizeof(const Candidate *);
    const Candidate **kept = solution->choices, **choices = arena_alloc(&scratch, choices_bytes, 1);
    for (int trial = 0; trial < trials && !is_interrupted(space->search); trial++) {
        Solution tried = *solution;
        tried.choices = memcpy(choices, kept, choices_bytes);
        bool is_fused = space->setting == IN_FUSED_KERNEL;
        if (machine_lacks(space->machine, TECHNIQUE_TILINGS) ||
            ((is_fused || has_dependent_launch(space)) && !random_below(random, 12)))
            turn_knob(space, false, random, &tried);
        else
            retile(space, random, &tried);
        evaluate(space, &tried);
        if (tried.score >= solution->score)
            continue;
        *solution = tried;
        solution->choices = memcpy(kept, choices, choices_bytes);
    }
    arena_free(&scratch);
}
