#include "search/plans/separate/alone.h"

#include "search/plans/cost_model.h"

#include <stdlib.h>

StepChoice *fastest_alone(const Program *program, const Gpu *gpu, Arena *arena) {
    Arena scratch = {0};
    Machine machine = machine_of(program, gpu, 0, 0);
    const Candidates *candidates =
        list_candidates(&machine, kernel_shapes(gpu, &scratch), AS_OWN_KERNEL, 0, &scratch);
    StepChoice *choices = NEW(arena, StepChoice, program->steps.count);
    for (int step = 0; candidates && step < program->steps.count; step++) {
        const Candidate *best = best_candidate(&candidates[step], 0);
        choices[step] = (StepChoice){step, best->shape, best->tiling};
    }
    arena_free(&scratch);
    return choices;
}

static int fastest_first(const void *a, const void *b) {
    double left = ((const Candidate *)a)->alone_us, right = ((const Candidate *)b)->alone_us;
    return (left > right) - (left < right);
}

Status best_few_alone(const Program *program, const Gpu *gpu, uint64_t without, int few,
                      StepChoice *out_choices, int *out_count) {
    Arena scratch = {0};
    CostModel cost_model;
    Status status =
        cost_model_open(program, gpu, (SearchOptions){.without = without}, &scratch, &cost_model);
    Candidates *candidates = list_candidates(&cost_model.machine, kernel_shapes(gpu, &scratch),
                                             AS_OWN_KERNEL, 0, &scratch);
    *out_count = 0;
    for (int step = 0; candidates && step < program->steps.count; step++) {
        int first = 0;
        while (candidates[first].items != candidates[step].items)
            first++;
        if (first < step)
            continue;
        qsort(candidates[step].items, (size_t)candidates[step].count, sizeof(Candidate),
              fastest_first);
        for (int i = 0, taken = 0; i < candidates[step].count && taken < few; i++) {
            const Candidate *candidate = &candidates[step].items[i];
            if (i && candidate->alone_us == candidate[-1].alone_us)
                continue; // the same tile in another block shape
            out_choices[(*out_count)++] = (StepChoice){step, candidate->shape, candidate->tiling};
            taken++;
        }
    }
    status = cost_model_close(&cost_model, status);
    arena_free(&scratch);
    return status;
}
