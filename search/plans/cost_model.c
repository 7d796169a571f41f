#include "search/plans/cost_model.h"

Status cost_model_open(const Program *program, const Gpu *gpu, SearchOptions options, Arena *arena,
                       CostModel *out_cost_model) {
    *out_cost_model =
        (CostModel){.machine = machine_of(program, gpu, options.most_sms, options.without)};
    out_cost_model->machine.graph = step_graph_of(program, arena);
    if (machine_lacks(&out_cost_model->machine, TECHNIQUE_LEARNING))
        return OK;
    out_cost_model->machine.corrector =
        (Corrector){learned_model_correct, &out_cost_model->learned};
    return learned_model_open(options.records, options.exploration, options.seed, arena,
                              &out_cost_model->learned);
}

Status cost_model_close(CostModel *cost_model, Status status) {
    Status own = learned_model_close(&cost_model->learned);
    if (!failed(status))
        return own;
    status_free(own);
    return status;
}

const Candidate **schedule_choices(const Machine *machine, const Schedule *schedule, Arena *arena) {
    const Program *program = machine->program;
    const Candidate **choices = NEW(arena, const Candidate *, program->steps.count);
    Setting setting = is_separate(schedule) ? AS_OWN_KERNEL : IN_FUSED_KERNEL;
    for (int step = 0; step < program->steps.count; step++) {
        choices[step] = &grouped_candidate;
        if (is_grouped(&schedule->tilings[step]))
            continue;
        Problem problem = tiled_problem(program, step, &schedule->tilings[step]);
        Candidate *candidate = NEW(arena, Candidate, 1);
        *candidate = candidate_of(machine, &problem, &schedule->tilings[step],
                                  step_shape(schedule, step), setting);
        correct_candidates(machine, &problem, candidate, 1);
        choices[step] = candidate;
    }
    return choices;
}
