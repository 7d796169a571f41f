#include "search/plans/separate/barriers.h"

#include <math.h>

typedef struct {
    const SearchSpace *space;
    const Solution *solution;
    Streams best;
    double best_us;
} BarrierSearch;

static bool try_barriers(BarrierSearch *search, const Barriers *barriers, double *time_us) {
    Streams tried = search->best;
    tried.barriers = *barriers;
    double tried_us = simulate_streams(&tried, search->solution).total_us;
    if (tried_us < search->best_us) {
        search->best = tried;
        search->best_us = tried_us;
    }
    bool is_better = tried_us < *time_us;
    *time_us = fmin(*time_us, tried_us);
    return is_better;
}

static void draw_cuts(const Model *model, int count, Random *random, int *out_cuts) {
    for (int i = 0; i < count; i++)
        out_cuts[i] = random_below(random, model->step_count + 1);
}

static void search_at_random(BarrierSearch *search, int trials, Random *random) {
    const Program *program = search->best.machine->program;
    for (double time_us = INFINITY; trials > 0 && !is_interrupted(search->space->search);
         trials--) {
        Barriers barriers = {.count = 1 + random_below(random, MOST_BARRIERS)};
        for (int m = 0; m < program->models.count; m++)
            draw_cuts(&program->models.items[m], barriers.count, random, barriers.cuts[m]);
        try_barriers(search, &barriers, &time_us);
    }
}

// From even cuts, one model's at a time, the others held still.
static void descend_by_coordinate(BarrierSearch *search, int count, int trials, Random *random) {
    const Program *program = search->best.machine->program;
    Barriers barriers = {.count = count};
    for (int m = 0; m < program->models.count; m++)
        for (int i = 0; i < count; i++)
            barriers.cuts[m][i] = program->models.items[m].step_count * (i + 1) / (count + 1);
    double time_us = INFINITY;
    try_barriers(search, &barriers, &time_us);
    for (int trial = 0; trial < trials && !is_interrupted(search->space->search); trial++) {
        int m = trial / 4 % program->models.count;
        Barriers tried = barriers;
        draw_cuts(&program->models.items[m], 1, random,
                  &tried.cuts[m][random_below(random, count)]);
        if (try_barriers(search, &tried, &time_us))
            barriers = tried;
    }
}

Streams place_barriers(const Streams *streams, const SearchSpace *space, const Solution *solution,
                       double effort, Random *random) {
    BarrierSearch search = {space, solution, *streams, solution->time_us};
    int trials = affordable_trials(space, solution, effort);
    search_at_random(&search, trials / 4, random);
    for (int count = 1; count <= 4; count *= 2)
        descend_by_coordinate(&search, count, trials / 4, random);
    return search.best;
}
