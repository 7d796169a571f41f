#include "search/plans/groups.h"

// What the chain gains where one task no longer waits for another.
static double link_us(const SearchSpace *space) {
    const Machine *machine = space->machine;
    if (space->setting == IN_FUSED_KERNEL)
        return machine->signal_us;
    return machine->gpu->architecture >= 90
               ? machine->gpu->dependent_launch_us
               : machine->trip_us + machine->launch_us + machine->block_start_us;
}

static void form(int last, const Candidate *group, Solution *solution) {
    for (int step = last - group->tiling.earlier_steps; step < last; step++)
        solution->choices[step] = &grouped_candidate;
    solution->choices[last] = group;
}

void choose_groups(const SearchSpace *space, const double *busy_weights, Solution *solution) {
    Arena scratch = {0};
    int count = space->machine->program->steps.count;
    double *least = NEW(&scratch, double, count + 1); // for the steps before each
    for (int step = 0; step < count; step++) {
        double weight = busy_weights[step];
        least[step + 1] = least[step] + candidate_score(solution->choices[step], weight);
        FOR_EACH (const Candidate, group, space->groups[step]) {
            double total =
                least[step - group->tiling.earlier_steps] + candidate_score(group, weight);
            if (total < least[step + 1]) {
                least[step + 1] = total;
                solution->choices[step] = group;
            }
        }
        least[step + 1] += link_us(space);
    }
    // Going back, each group that is reached covers the choices of its earlier steps.
    for (int step = count - 1; step >= 0; step--)
        form(step, solution->choices[step], solution);
    arena_free(&scratch);
}

static int last_step(const Solution *solution, int step) {
    while (is_grouped(&solution->choices[step]->tiling))
        step++;
    return step;
}

static void dissolve(const SearchSpace *space, int step, Solution *solution) {
    if (!is_in_group(solution, step))
        return;
    int last = last_step(solution, step);
    for (step = last - solution->choices[last]->tiling.earlier_steps; step <= last; step++)
        solution->choices[step] =
            best_candidate(&solution->candidates[step], step_busy_weight(space, solution, step));
}

void regroup(const SearchSpace *space, int step, double busy_weight, Random *random,
             Solution *solution) {
    int last = last_step(solution, step), earlier = solution->choices[last]->tiling.earlier_steps;
    if (!earlier || !random_below(random, 3)) { // another group, or none
        last = step;
        earlier = 1 + random_below(random, MOST_GROUP_STEPS - 1);
    }
    const Candidate *group =
        pick_candidate(&space->groups[last], earlier, solution->choices[last], busy_weight, random);
    for (int member = group ? last - earlier : last; member <= last; member++)
        dissolve(space, member, solution);
    if (group)
        form(last, group, solution);
}
