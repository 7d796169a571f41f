#include "ir/schedule/ordering/hazards.h"

#include "support/bits.h"

static Status check_each_task_once(const Program *program, const Schedule *schedule,
                                   Arena *scratch) {
    bool **taken = NEW(scratch, bool *, program->steps.count);
    for (int step = 0; step < program->steps.count; step++)
        taken[step] = NEW(scratch, bool, schedule->grids[step].tasks);
    FOR_EACH (Task, task, schedule->order) {
        if (task->step < 0 || task->step >= program->steps.count || task->index < 0 ||
            task->index >= schedule->grids[task->step].tasks)
            return FAIL("step %d has no task %d", task->step, task->index);
        if (taken[task->step][task->index])
            return FAIL("task %d of step %d is in the order twice", task->index, task->step);
        taken[task->step][task->index] = true;
    }
    for (int step = 0; step < program->steps.count; step++)
        for (int index = 0; index < schedule->grids[step].tasks; index++)
            if (!taken[step][index])
                return FAIL("task %d of step %d is missing from the order; add it, or delete the "
                            "\"take\" lines",
                            index, step);
    return OK;
}

Status schedule_verify_order(const Program *program, const Schedule *schedule) {
    Arena scratch = {0};
    Status status = check_each_task_once(program, schedule, &scratch);
    arena_free(&scratch);
    return status;
}

static Status check_waits_point_back(const Program *program, const Schedule *schedule, Span models,
                                     Arena *scratch) {
    const Span *tickets = band_tickets(schedule, scratch);
    Span bands = model_bands(program, schedule, models);
    for (int band = (int)bands.first; band < bands.end; band++)
        FOR_EACH (int, awaited, schedule->bands.items[band].waits) {
            if (*awaited < bands.first || *awaited >= bands.end)
                return FAIL("band %d waits for band %d, which is not one of its model's, or of a "
                            "model that it is linked with",
                            band, *awaited);
            if (tickets[*awaited].end > tickets[band].first)
                return FAIL("band %d is taken before all of band %d, which it waits for; that "
                            "can deadlock",
                            band, *awaited);
        }
    return OK;
}

static Status check_alignment(const Program *program, const Schedule *schedule) {
    for (int slot = 0; slot < slot_count(program); slot++)
        if (schedule->offsets[slot] < 0 || schedule->offsets[slot] % ARENA_ALIGNMENT)
            return FAIL("slot %d is not at a multiple of %d bytes", slot, ARENA_ALIGNMENT);
    return OK;
}

typedef struct {
    int first_band;
    BitTable follows;
    Hazard unordered;
} Proof;

static bool is_ordered(void *context, Hazard hazard) {
    Proof *proof = context;
    proof->unordered = hazard;
    return bit_table_get(proof->follows, hazard.after - proof->first_band,
                         hazard.before - proof->first_band);
}

// No wait could order a step before one that an earlier run has computed.
static bool follows_phases(void *context, Hazard hazard) {
    const int *phases = context;
    return hazard.reused_slot == NO_SLOT || phases[hazard.before] <= phases[hazard.after];
}

static Status check_phases(const Program *program, const Schedule *schedule, int model,
                           Arena *scratch) {
    int *phases = NEW(scratch, int, schedule->bands.count);
    for (int band = 0; band < schedule->bands.count; band++)
        phases[band] = program->steps.items[schedule->bands.items[band].step].phase;
    if (visit_hazards(program, schedule, (Span){model, model + 1}, follows_phases, phases))
        return OK;
    return FAIL(
        "model %s writes over a slot that a later run still uses; delete the \"slot\" lines",
        quoted(scratch, program->models.items[model].name));
}

static Status check_hazards(const Program *program, const Schedule *schedule, Span models,
                            Arena *scratch) {
    Ints bands = bands_in_order(program, schedule, models, scratch);
    int first = (int)model_bands(program, schedule, models).first;
    Proof proof = {first, .follows = bit_table_new(scratch, bands.count)};
    FOR_EACH (int, band, bands)
        FOR_EACH (int, awaited, schedule->bands.items[*band].waits) {
            bit_table_set(proof.follows, *band - first, *awaited - first);
            bit_table_merge(proof.follows, *band - first, *awaited - first);
        }
    if (visit_hazards(program, schedule, models, is_ordered, &proof))
        return OK;

    Hazard hazard = proof.unordered;
    const char *clash =
        hazard.reused_slot == NO_SLOT
            ? "whose result it reads"
            : arena_printf(scratch, "which still uses slot %d where it writes", hazard.reused_slot);
    int step = schedule->bands.items[hazard.after].step,
        earlier_step = schedule->bands.items[hazard.before].step;
    // In these two cases no wait could help.
    if (hazard.before == hazard.after)
        return FAIL("step %d uses slot %d and writes over it; move a slot, or delete the \"slot\" "
                    "lines",
                    step, hazard.reused_slot);
    const Span *tickets = band_tickets(schedule, scratch);
    if (tickets[hazard.before].end > tickets[hazard.after].first)
        return FAIL("band %d (step %d) is taken before all of band %d (step %d), %s; take it later",
                    hazard.after, step, hazard.before, earlier_step, clash);
    return FAIL("nothing makes band %d (step %d) wait for band %d (step %d), %s; add the wait, or "
                "delete the \"band\" lines",
                hazard.after, step, hazard.before, earlier_step, clash);
}

static Status run_checks(const Program *program, const Schedule *schedule, Arena *scratch) {
    TRY(check_each_task_once(program, schedule, scratch));
    TRY(check_alignment(program, schedule));
    TRY(schedule_verify_barriers(program, schedule));
    for (int model = 0; model < program->models.count; model++)
        if (program->models.items[model].repetition.every > 1)
            TRY(check_phases(program, schedule, model, scratch));
    for (Span models = {0}; models.end < program->models.count;) {
        models = linked_models(program, (int)models.end);
        arena_free(scratch);
        TRY(check_waits_point_back(program, schedule, models, scratch));
        TRY(check_hazards(program, schedule, models, scratch));
    }
    return OK;
}

Status schedule_verify(const Program *program, const Schedule *schedule) {
    Arena scratch = {0};
    Status status = run_checks(program, schedule, &scratch);
    arena_free(&scratch);
    return status;
}
