#include "search/carry_over.h"

#include "ir/schedule/text/alignment.h"
#include "search/costs/machine.h"
#include "search/plans/separate/plans.h"
#include "tiles/parts/variant.h"
#include "tiles/registry.h"

typedef struct {
    const Program *program;
    const Gpu *gpu;
    const Listing *listing;
    ScheduleOrigin origin;
    const int *partners;                   // see align_steps()
    bool has_same_steps, has_same_buffers; // the second only with the first
    Arena *arena;
} Comparison;

static bool succeeds(Status status) {
    bool is_ok = !failed(status);
    status_free(status);
    return is_ok;
}

static bool is_valid(const Problem *problem, const StepLine *line, Tiling *tiling) {
    return succeeds(choose_method(tile_methods, line->method, problem, line->shape, tiling));
}

// Whether the step refuses the tiling for a reason that its kind and size do not show. A sum of
// integers could never be split, but one of float64 could while it was computed in floats.
static bool depends_on_lowering(const Problem *problem, const StepLine *line) {
    const Step *step = problem->step;
    Storage storage = buffer_of(problem->program, &step->input)->storage;
    if (line->tiling.splits > 1 && step->has_64_bit_lanes && !storage_holds_integers(storage))
        return true;
    bool is_suited = false, is_supported = false;
    for (TileMethods method = tile_methods; *method; method++) {
        if (!is_spelt(*method, line->method))
            continue;
        is_suited |= method_suits(*method, problem);
        is_supported |= method_supports(*method, problem);
    }
    if (!is_supported)
        return is_suited;
    Tiling one_round = line->tiling;
    one_round.tile.rows = round_rows(&one_round.tile);
    one_round.tile.rounds = 1;
    return line->tiling.tile.rounds > 1 && is_valid(problem, line, &one_round) &&
           one_round.method->parts & HAS_ROUNDS &&
           tiling_variant(problem, &one_round, line->shape).epilogue != EPILOGUE_FAST;
}

// Where steps or buffers differ, the line may be of another layer or type with the same size. Its
// splits, and whether one stage will do, depend on that.
static bool may_suit_twin(const Comparison *comparison, const Problem *problem,
                          const StepLine *line) {
    Tiling whole = {.tile = line->tiling.tile, .splits = 1, .strips_per_band = 1};
    whole.tile.stages += whole.tile.stages == 1;
    return !comparison->has_same_buffers && line->tiling.splits && line->tiling.strips_per_band &&
           is_valid(problem, line, &whole);
}

// Fails for a tiling that no lowering would have allowed.
static Status keep_tiling(const Comparison *comparison, const StepLine *line, int step,
                          PartialSchedule *partial) {
    Problem problem = problem_of(comparison->program, step);
    bool is_trusted = comparison->origin == SCHEDULE_OF_FOLDER;
    Tiling *tiling = &partial->schedule.tilings[step];
    *tiling = line->tiling;
    partial->schedule.shapes[step] = line->shape;
    Status status = choose_method(tile_methods, line->method, &problem, line->shape, tiling);
    if (!failed(status)) {
        // Among the same steps, too large a tile is one for another GPU, which is refused later.
        partial->is_kept[step] = (comparison->has_same_steps && !is_trusted) ||
                                 tiling_shared_bytes(&problem, tiling, line->shape) <=
                                     block_shared_bytes(comparison->gpu, line->shape);
        return OK;
    }
    if (!is_trusted && !depends_on_lowering(&problem, line) &&
        !may_suit_twin(comparison, &problem, line))
        return status_at(status, "line %d", line->line);
    status_free(status);
    return OK;
}

// A group is kept whole or not at all. `last` is its last line's place in the listing.
static Status keep_group(const Comparison *comparison, int last, PartialSchedule *partial) {
    const StepLine *line = &comparison->listing->steps.items[last];
    Tiling tiling = line->tiling;
    int step = comparison->partners[last];
    for (int back = 1; back <= tiling.earlier_steps; back++)
        if (back > step || comparison->partners[last - back] != step - back)
            return OK;
    Problem problem = tiled_problem(comparison->program, step, &tiling);
    Status status = choose_method(tile_methods, line->method, &problem, line->shape, &tiling);
    bool is_strict = comparison->has_same_buffers && comparison->origin != SCHEDULE_OF_FOLDER;
    if (is_strict && failed(status))
        return status_at(status, "line %d", line->line);
    if (!succeeds(status) || (!is_strict && tiling_shared_bytes(&problem, &tiling, line->shape) >
                                                block_shared_bytes(comparison->gpu, line->shape)))
        return OK;
    for (int member = problem.group.first_step; member <= step; member++) {
        partial->is_kept[member] = true;
        partial->schedule.tilings[member] = member < step ? (Tiling)GROUPED_TILING : tiling;
        partial->schedule.shapes[member] = line->shape;
    }
    return OK;
}

static Status keep_what_holds(const Comparison *comparison, PartialSchedule *out_partial) {
    const Program *program = comparison->program;
    const Listing *listing = comparison->listing;
    Arena *arena = comparison->arena;
    *out_partial = (PartialSchedule){listing->header, NEW(arena, bool, program->steps.count)};
    Schedule *schedule = &out_partial->schedule;
    schedule->tilings = NEW(arena, Tiling, program->steps.count);
    schedule->shapes = NEW(arena, KernelShape, program->steps.count);
    for (int i = 0; i < listing->steps.count; i++) {
        const StepLine *line = &listing->steps.items[i];
        if (comparison->partners[i] == NO_STEP || is_grouped(&line->tiling))
            continue;
        TRY(line->tiling.earlier_steps
                ? keep_group(comparison, i, out_partial)
                : keep_tiling(comparison, line, comparison->partners[i], out_partial));
    }
    FOR_EACH (const OrderLine, line, listing->rest) {
        if (line->kind != LINE_BARRIER)
            continue;
        StepBarrier barrier = {.before = comparison->partners[line->first],
                               .after = comparison->partners[line->subject]};
        if (barrier.before != NO_STEP && barrier.after != NO_STEP)
            TRY_AT(schedule_add_barrier(program, barrier, arena, schedule), "line %d", line->line);
    }
    return OK;
}

static int count_searched(const Program *program, const PartialSchedule *partial) {
    int count = 0;
    for (int step = 0; step < program->steps.count; step++)
        count += !partial->is_kept[step];
    return count;
}

// With the places and the waits derived again.
static bool keeps_order(const Comparison *comparison, Schedule *out_schedule) {
    Listing shorter = *comparison->listing;
    shorter.rest = (OrderLines){0};
    FOR_EACH (const OrderLine, line, comparison->listing->rest)
        if (line->kind == LINE_TAKE || line->kind == LINE_BARRIER)
            PUSH(comparison->arena, &shorter.rest, *line);
    return succeeds(listing_to_schedule(comparison->program, tile_methods, &shorter,
                                        comparison->arena, out_schedule));
}

static Comparison compare(const Program *program, const Listing *listing, ScheduleOrigin origin,
                          const Gpu *gpu, Arena *arena) {
    const int *partners = align_steps(program, listing, arena);
    bool is_same = listing->steps.count == program->steps.count;
    for (int i = 0; is_same && i < listing->steps.count; i++)
        is_same = partners[i] == i;
    return (Comparison){program,
                        gpu,
                        listing,
                        origin,
                        partners,
                        is_same,
                        is_same && !lists_other_buffers(program, listing),
                        arena};
}

// For a listing that does not fit as it is. Leaves the outcome unchanged if no lowering is to
// blame.
static Status adapt(const Comparison *comparison, SearchOptions options, Schedule *out_schedule,
                    CarryOver *outcome) {
    const Program *program = comparison->program;
    bool is_trusted = comparison->origin == SCHEDULE_OF_FOLDER;
    if (!is_trusted && !comparison->has_same_steps &&
        !lists_same_models(program, comparison->listing))
        return OK;
    PartialSchedule partial;
    TRY(keep_what_holds(comparison, &partial));
    bool has_same_tasks = comparison->has_same_steps && !count_searched(program, &partial);
    if (has_same_tasks && !is_trusted && comparison->has_same_buffers)
        return OK;
    outcome->is_changed = true;
    if (has_same_tasks && keeps_order(comparison, out_schedule))
        return OK;
    options.out_milestones = NULL;
    TRY(is_separate(&partial.schedule)
            ? complete_separate_schedule(program, comparison->gpu, options, &partial,
                                         comparison->arena, out_schedule)
            : complete_fused_schedule(program, comparison->gpu, options, &partial,
                                      comparison->arena, out_schedule));
    outcome->searched_steps = count_searched(program, &partial);
    return schedule_verify(program, out_schedule);
}

Status schedule_carry_over(const Program *program, const char *text, ScheduleOrigin origin,
                           const Gpu *gpu, SearchOptions options, Arena *arena,
                           Schedule *out_schedule, CarryOver *out_outcome) {
    Listing listing;
    *out_outcome = (CarryOver){0};
    TRY(listing_read(text, arena, &listing));
    Status as_it_is = listing_to_schedule(program, tile_methods, &listing, arena, out_schedule);
    if (!failed(as_it_is))
        as_it_is = schedule_check_fit(program, out_schedule, gpu);
    if (!failed(as_it_is))
        return as_it_is;

    Comparison comparison = compare(program, &listing, origin, gpu, arena);
    Status adapted = adapt(&comparison, options, out_schedule, out_outcome);
    if (!failed(adapted) && !out_outcome->is_changed)
        return as_it_is;
    status_free(as_it_is);
    TRY(adapted);
    return schedule_check_fit(program, out_schedule, gpu);
}
