#include "ir/accuracy/judge.h"

#include "ir/accuracy/measure.h"
#include "ir/accuracy/nearest.h"
#include "ir/accuracy/ties.h"
#include "ir/graph/operator.h"

#include <math.h>

#define PIXEL_TOLERANCE 0.25
#define NARROW_MISS 3.0

// On noise, the tolerance is a few times what rounding does to the reference. An ill-conditioned
// input feels the rounding of the weights too, which an activation that needs more bits does not.
#define BEYOND_ROUNDINGS 2.5
#define BEYOND_ROUNDED_WEIGHTS 10.0
#define LOOSEST_ON_NOISE 0.5

// The floor puts the rounding trials' error this many times below the tolerance.
#define FLOOR_HEADROOM 3.0

// What follows `arena` is filled in when it is first needed.
struct Judge {
    Subject subject;
    Arena *arena;
    float **usual_sizes;
    Roundings *roundings;
    Tensor *further_roundings[FURTHER_TRIALS];
    Tensor *rounded_weights[WEIGHT_TRIALS];
    Tensor *alternatives[ALTERNATIVES];
};

// One result, and what is known about it so far.
typedef struct {
    Judge *judge;
    int output;
    Tensor result;
    const Tensor *reference;
    const Traits *traits;
    OutputKind kind;
    Allowance allowance;
    Arena *scratch;
    Verdict verdict;
} Comparison;

// Only depth makes a right model so sensitive. A few layers that are have a cancellation in them,
// which their real data meets as well.
static double loosest_on_noise(const Graph *graph, double tolerance) {
    int products = 0;
    FOR_EACH (const Node, node, graph->nodes)
        products += node->op->reads_halves;
    return fmin(tolerance * fmax(products / 2.0, 1), LOOSEST_ON_NOISE);
}

Status judge_create(const Graph *graph, const void *const *inputs, Standard standard, Arena *arena,
                    Judge **out_judge) {
    Tensor *outputs;
    TRY(run_trial(graph, inputs, NULL, NULL, arena, &outputs));
    inputs = arena_copy(arena, inputs, (size_t)graph->inputs.count * sizeof *inputs);
    *out_judge = NEW(arena, Judge, 1);
    double tolerance = standard.tolerance * (1 - standard.margin);
    Subject subject = {graph,
                       inputs,
                       find_traits(graph, inputs, arena),
                       outputs,
                       tolerance,
                       standard.is_noise ? loosest_on_noise(graph, tolerance) : tolerance,
                       PIXEL_TOLERANCE * (1 - standard.margin)};
    **out_judge = (Judge){subject, .arena = arena};
    return OK;
}

const Tensor *judge_reference(const Judge *judge, int output) {
    return &judge->subject.outputs[output];
}

static Verdict compare(const Comparison *c, const Tensor *result, const Tensor *answer) {
    return measure(result, answer, c->kind, c->traits, &c->allowance, c->scratch);
}

static double error_of(const Comparison *c, const Tensor *trial_outputs) {
    double error =
        norm_error(&trial_outputs[c->output], c->reference, c->allowance.floor, c->scratch).error;
    return isfinite(error) ? error : 0;
}

static Status need_roundings(Judge *judge) {
    if (judge->roundings)
        return OK;
    Roundings roundings;
    TRY(try_roundings(&judge->subject, judge->arena, &roundings));
    judge->roundings = arena_copy(judge->arena, &roundings, sizeof roundings);
    return OK;
}

static const float *spreads_of(const Comparison *c) {
    return c->judge->roundings->spreads[c->judge->subject.graph->outputs.items[c->output]];
}

static void allow_reach_of(const Tensor *trial_outputs, Comparison *c) {
    c->allowance.pixels =
        fmax(c->allowance.pixels, largest_difference(&trial_outputs[c->output], c->reference));
}

static Status allow_for_rounding(Comparison *c) {
    if (c->kind != OUTPUT_COORDINATES && !c->traits->follows_quantizer)
        return OK;
    TRY(need_roundings(c->judge));
    Allowance *allowance = &c->allowance;
    for (int i = 0; i < ROUNDING_TRIALS; i++) {
        const Tensor *outputs = c->judge->roundings->outputs[i];
        allow_reach_of(outputs, c);
        if (c->traits->follows_quantizer) {
            allowance->cascade = fmax(allowance->cascade, error_of(c, outputs));
            allowance->cascade_reach = allowance->pixels;
        }
    }
    allowance->spreads = c->traits->is_chosen ? NULL : spreads_of(c);
    c->verdict = compare(c, &c->result, c->reference);
    return OK;
}

// A coordinate may by chance hardly move in the first few trials, so a narrow miss gets more.
static Status allow_for_chance(Comparison *c) {
    Judge *judge = c->judge;
    if (c->kind != OUTPUT_COORDINATES || c->traits->is_chosen || c->verdict.excess > NARROW_MISS)
        return OK;
    size_t bytes = (size_t)shape_elements(&c->reference->shape) * sizeof(float);
    float *spreads = c->allowance.spreads ? arena_copy(c->scratch, spreads_of(c), bytes) : NULL;
    c->allowance.spreads = spreads;
    for (int i = 0; i < FURTHER_TRIALS && c->verdict.excess > 1; i++) {
        Tensor *outputs = judge->further_roundings[i];
        if (!outputs)
            TRY(try_another_rounding(&judge->subject, judge->roundings, i, judge->arena, &outputs));
        judge->further_roundings[i] = outputs;
        if (spreads)
            widen_spreads(&outputs[c->output], c->reference, spreads);
        allow_reach_of(outputs, c);
        c->verdict = compare(c, &c->result, c->reference);
    }
    return OK;
}

static bool is_judged_by_norm(const Comparison *c) {
    return c->kind == OUTPUT_VALUES || c->kind == OUTPUT_COORDINATES;
}

static Status allow_near_zero(Comparison *c) {
    Judge *judge = c->judge;
    if (!is_judged_by_norm(c))
        return OK;
    float **sizes = judge->usual_sizes;
    if (!sizes)
        TRY(find_usual_sizes(&judge->subject, judge->arena, &sizes));
    judge->usual_sizes = sizes;
    const float *usual = sizes[c->output];
    // Where even the highest floor changes nothing, the trials are spared.
    if (norm_error(&c->result, c->reference, (Floor){usual, usual}, c->scratch).error >=
        c->verdict.error)
        return OK;
    TRY(need_roundings(judge));
    int64_t count = shape_elements(&c->reference->shape);
    float *rounding = NEW(c->scratch, float, count);
    for (int64_t i = 0; i < count; i++)
        rounding[i] = (float)(FLOOR_HEADROOM * spreads_of(c)[i] / judge->subject.tolerance);
    c->allowance.floor = (Floor){usual, rounding};
    c->verdict = compare(c, &c->result, c->reference);
    return OK;
}

static Status allow_for_noise(Comparison *c) {
    Judge *judge = c->judge;
    double most = judge->subject.loosest, by_weights = 0;
    // Until its ties are settled, the error of a chosen output says nothing.
    double needed = c->traits->is_chosen ? c->allowance.tolerance : c->verdict.error;
    if (most <= c->allowance.tolerance || !is_judged_by_norm(c) || needed > most)
        return OK;
    TRY(need_roundings(judge));
    for (int i = 0; i < WEIGHT_TRIALS; i++) {
        Tensor *outputs = judge->rounded_weights[i];
        if (!outputs)
            TRY(try_rounded_weights(&judge->subject, judge->roundings, i, judge->arena, &outputs));
        judge->rounded_weights[i] = outputs;
        by_weights = fmax(by_weights, error_of(c, outputs));
    }
    most = fmin(most, BEYOND_ROUNDED_WEIGHTS * by_weights);
    double moved = 0;
    for (int i = 0; i < ROUNDING_TRIALS; i++)
        moved = fmax(moved, error_of(c, judge->roundings->outputs[i]));
    c->allowance.tolerance = fmax(c->allowance.tolerance, fmin(BEYOND_ROUNDINGS * moved, most));
    if (c->allowance.tolerance > judge->subject.tolerance)
        c->allowance.spreads = NULL; // no few trials tell how far each element may go
    c->verdict = compare(c, &c->result, c->reference);
    if (c->verdict.excess <= 1)
        c->verdict.remark = arena_printf(
            c->scratch, "on noise, rounding moves the reference itself by %.1e", moved);
    return OK;
}

static Verdict compare_with_nearest(const Comparison *c, const Tensor *result, Answers answers) {
    bool is_count = c->traits->is_mixed && c->kind == OUTPUT_WHOLE;
    if (is_count || c->traits->rows <= 1) {
        Tensor nearest =
            (is_count ? nearest_between : nearest_elements)(result, answers, c->scratch);
        return compare(c, result, &nearest);
    }
    Verdict best = compare(c, result, c->reference);
    for (int axis = 0; axis < result->shape.rank; axis++) {
        if (result->shape.dims[axis] != c->traits->rows)
            continue;
        Tensor nearest = nearest_rows(result, answers, axis, c->scratch);
        Verdict verdict = compare(c, result, &nearest);
        best = verdict.excess < best.excess ? verdict : best;
    }
    return best;
}

// Where each element depends on many choices, no alternative need match a right result. It may then
// be as far from them as one of them is from the rest.
static double excess_among(const Comparison *c, Answers answers) {
    double excess = 0;
    for (int count = answers.count - 2; count < answers.count; count++)
        excess = fmax(
            excess,
            compare_with_nearest(c, &answers.items[count], (Answers){answers.items, count}).excess);
    return isfinite(excess) ? excess : 0;
}

static Status allow_near_ties(Comparison *c) {
    Judge *judge = c->judge;
    if (!c->traits->is_chosen)
        return OK;
    TRY(need_roundings(judge));
    Tensor items[1 + ALTERNATIVES] = {*c->reference};
    Answers answers = {items, 1};
    Verdict verdict = c->verdict;
    for (int i = 0; i < ALTERNATIVES && verdict.excess > 1; i++) {
        Tensor *outputs = judge->alternatives[i];
        if (!outputs)
            TRY(break_ties(&judge->subject, judge->roundings, i, judge->arena, &outputs));
        judge->alternatives[i] = outputs;
        items[answers.count++] = outputs[c->output];
        if (i && !(i & (i + 1))) // whenever their number has doubled
            verdict = compare_with_nearest(c, &c->result, answers);
    }
    if (verdict.excess > 1 && c->traits->is_mixed && c->kind != OUTPUT_WHOLE)
        verdict.excess /= fmax(2 * excess_among(c, answers), 1);
    if (verdict.excess <= 1)
        verdict.remark = "near ties in the reference fall the other way";
    c->verdict = verdict;
    return OK;
}

// Where noise leaves the very scores adrift, a few choices go farther than any alternative.
static Status allow_drifting_scores(Comparison *c) {
    const Subject *subject = &c->judge->subject;
    if (!c->traits->is_chosen || subject->loosest <= subject->tolerance)
        return OK;
    TRY(need_roundings(c->judge));
    double drift = drift_of_scores(subject, c->judge->roundings);
    double excess = c->verdict.error / fmin(BEYOND_ROUNDINGS * drift, subject->loosest);
    if (drift <= subject->tolerance || excess > 1)
        return OK;
    c->verdict.excess = excess;
    c->verdict.remark = arena_printf(
        c->scratch, "on noise, rounding moves the reference's own scores by %.1e", drift);
    return OK;
}

static Status reach_verdict(Comparison *c) {
    static Status (*const allowances[])(Comparison *) = {allow_for_rounding,    allow_near_zero,
                                                         allow_for_noise,       allow_near_ties,
                                                         allow_drifting_scores, allow_for_chance};
    c->verdict = compare(c, &c->result, c->reference);
    for (int i = 0; i < COUNT_OF(allowances) && c->verdict.excess > 1; i++)
        if (isfinite(c->verdict.error) || c->traits->is_chosen)
            TRY(allowances[i](c));
    return OK;
}

Status judge_result(Judge *judge, int output, const void *result, Arena *arena,
                    Verdict *out_verdict) {
    const Subject *subject = &judge->subject;
    const Tensor *reference = &subject->outputs[output];
    const Traits *traits = &subject->traits[subject->graph->outputs.items[output]];
    Arena scratch = {0};
    Comparison comparison = {judge,
                             output,
                             *reference,
                             reference,
                             traits,
                             output_kind(traits, reference),
                             .allowance = {subject->tolerance, subject->pixel_tolerance},
                             .scratch = &scratch};
    comparison.result.data = (void *)result;
    Status status = reach_verdict(&comparison);
    *out_verdict = comparison.verdict;
    out_verdict->follows_quantizer = traits->follows_quantizer;
    if (out_verdict->remark)
        out_verdict->remark = arena_printf(arena, "%s", out_verdict->remark);
    arena_free(&scratch);
    return status;
}
