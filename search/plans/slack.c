#include "search/plans/slack.h"

double *time_after(const Machine *machine, const Candidate *const *choices, Arena *arena) {
    int count = machine->program->steps.count;
    double *after_us = NEW(arena, double, count);
    for (int step = count - 1; step >= 0; step--) {
        double chain_us = after_us[step] + choices[step]->alone_us +
                          (is_grouped(&choices[step]->tiling) ? 0 : machine->signal_us);
        FOR_EACH (const int, source, machine->graph.sources[step])
            after_us[*source] = fmax(after_us[*source], chain_us);
    }
    return after_us;
}

bool *find_slack(const Machine *machine, const Candidates *candidates, Arena *arena) {
    const Program *program = machine->program;
    const Candidate **fastest = NEW(arena, const Candidate *, program->steps.count);
    for (int step = 0; step < program->steps.count; step++)
        fastest[step] = best_candidate(&candidates[step], 0);
    const double *after_us = time_after(machine, fastest, arena);
    double *ends_us = NEW(arena, double, program->steps.count), longest_us[MAX_MODELS] = {0};
    for (int step = 0; step < program->steps.count; step++) {
        FOR_EACH (const int, source, machine->graph.sources[step])
            ends_us[step] = fmax(ends_us[step], ends_us[*source]);
        ends_us[step] += fastest[step]->alone_us + machine->signal_us;
        int model = program->steps.items[step].model;
        longest_us[model] = fmax(longest_us[model], ends_us[step]);
    }
    bool *has_slack = NEW(arena, bool, program->steps.count);
    for (int step = 0; step < program->steps.count; step++)
        has_slack[step] = ends_us[step] + after_us[step] + fastest[step]->alone_us <
                          longest_us[program->steps.items[step].model];
    return has_slack;
}
