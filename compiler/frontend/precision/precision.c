#include "compiler/frontend/precision/precision.h"

#include "compiler/frontend/precision/calibration.h"
#include "compiler/frontend/precision/planner.h"
#include "compiler/frontend/precision/rules.h"
#include "ir/graph/operator.h"
#include "support/numbers.h"

#include <string.h>

enum { MOST_KEPT_SAMPLES = 8 };

static bool has_automatic_node(const Graph *graph) {
    FOR_EACH (const Node, node, graph->nodes)
        if (node->is_automatic)
            return true;
    return false;
}

bool wants_int8(const Graph *graph) {
    FOR_EACH (const Node, node, graph->nodes)
        if (node->may_be_quantized)
            return true;
    return false;
}

static uint64_t hash_ints(uint64_t hash, Ints ints) {
    return hash_bytes(hash, ints.items, (size_t)ints.count * sizeof(int));
}

uint64_t structure_of(const Graph *graph) {
    uint64_t hash = HASH_START;
    FOR_EACH (const Node, node, graph->nodes) {
        hash = hash_bytes(hash, node->op->name, strlen(node->op->name));
        hash = hash_bytes(hash, &node->precision, sizeof node->precision);
        hash = hash_bytes(hash, &node->is_automatic, sizeof node->is_automatic);
        hash = hash_ints(hash_ints(hash, node->inputs), node->outputs);
    }
    FOR_EACH (const Tensor, tensor, graph->tensors)
        hash = hash_bytes(hash, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    return hash;
}

// A plan that was read from a file may have been edited.
static bool fits(const PrecisionPlan *plan, const Graph *graph) {
    if (plan->structure != structure_of(graph))
        return false;
    Arena scratch = {0};
    const int *groups = find_scale_groups(graph, &scratch);
    int count = graph->tensors.count, *exponents = NEW(&scratch, int, count);
    bool is_sound = true;
    FOR_EACH (const Widening, widening, plan->widenings)
        is_sound &= widening->node >= 0 && widening->node < graph->nodes.count;
    FOR_EACH (const InputRange, range, plan->ranges)
        is_sound &= range->input >= ALL_INPUTS && range->input < graph->inputs.count;
    FOR_EACH (const Scaling, scaling, plan->scalings) {
        const Tensor *tensor = scaling->tensor >= 0 && scaling->tensor < count
                                   ? &graph->tensors.items[scaling->tensor]
                                   : NULL;
        is_sound &=
            tensor && !tensor->data && type_is_float(tensor->type) && tensor->type != TYPE_F64;
        if (is_sound)
            exponents[scaling->tensor] = scaling->exponent;
    }
    for (int i = 0; i < count; i++)
        is_sound &= exponents[i] == exponents[groups[i]];
    arena_free(&scratch);
    return is_sound;
}

// Those with the largest and the smallest values, and then the largest errors.
static void mark_telling_samples(const Survey *survey, PrecisionChoice *choice) {
    InputSample *samples = choice->samples.items;
    for (int place = 0; place < MOST_KEPT_SAMPLES; place++) {
        const double *scores = place < 2 ? survey->largest : survey->excesses;
        int best = -1, sign = place == 1 ? -1 : 1;
        for (int i = 0; i < choice->samples.count; i++)
            if (!samples[i].is_telling && (best < 0 || sign * scores[i] > sign * scores[best]))
                best = i;
        if (best >= 0)
            samples[best].is_telling = true;
    }
}

static Status make_plan(Planner *planner, PrecisionChoice *choice) {
    bool has_earlier = fits(&choice->plan, planner->graph);
    if (has_earlier)
        planner->plan =
            (PrecisionPlan){.widenings = choice->plan.widenings, .scalings = choice->plan.scalings};
    TRY(survey_plan(planner));
    mark_telling_samples(&planner->survey, choice);
    TRY(trials_lower_ceiling(&planner->trials, planner->survey.excesses));
    if (planner->trials.ceiling > 0)
        TRY(survey_plan(planner));
    if (has_earlier && plan_passes(planner) && !plan_lacks_headroom(planner))
        return limit_inputs(planner);
    if (planner->plan.widenings.count || planner->plan.scalings.count) {
        planner->plan = (PrecisionPlan){0};
        TRY(survey_plan(planner));
    }
    TRY(scale_tensors(planner));
    TRY(widen_for_range(planner));
    TRY(widen_for_rounding(planner));
    return limit_inputs(planner);
}

static PrecisionPlan copy_plan(const PrecisionPlan *plan, Arena *arena) {
    PrecisionPlan copy = {0};
    FOR_EACH (const Widening, widening, plan->widenings)
        PUSH(arena, &copy.widenings, *widening);
    FOR_EACH (const Scaling, scaling, plan->scalings)
        PUSH(arena, &copy.scalings, *scaling);
    FOR_EACH (const InputRange, range, plan->ranges)
        PUSH(arena, &copy.ranges, *range);
    return copy;
}

static Status run_trials(Graph *graph, PrecisionChoice *choice, Arena *scratch) {
    Planner planner = {.graph = graph};
    TRY(trials_create(graph, choice, scratch, &planner.trials));
    TRY(make_plan(&planner, choice));
    choice->plan = copy_plan(&planner.plan, choice->arena);
    choice->plan.structure = structure_of(graph);
    choice->is_settled = true;
    const PlannedGraph *planned = &planner.survey.planned;
    if (planned->rescaled_layers)
        graph_note(
            graph,
            "scaled the weights of %s by a power of two, since they are outside fp16's range",
            name_nodes(scratch, planned->first_rescaled, planned->rescaled_layers));
    if (!plan_passes(&planner))
        graph_note(graph, "the nodes that are set to fp16 put an output off by %.1e on %s",
                   planner.survey.worst.error,
                   planner.trials.all.items[planner.survey.worst_trial].name);
    return OK;
}

Status choose_precision(Graph *graph, PrecisionChoice *choice,
                        void (*progress)(const char *message)) {
    if (!has_automatic_node(graph))
        return OK;
    if (wants_int8(graph) && !choice->is_settled)
        TRY(check_int8_samples(graph, choice));
    TRY(keep_quantized_values_whole(graph));
    widen_sensitive_nodes(graph);
    bool is_settled = choice->is_settled && fits(&choice->plan, graph);
    if (!is_settled) {
        progress(choice->samples.count ? "trying fp16 on the samples"
                                       : "trying fp16 on seeded inputs");
        Arena scratch = {0};
        Status status = run_trials(graph, choice, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    PlannedGraph planned;
    TRY(apply_plan(graph, &choice->plan, graph->arena, &planned));
    *graph = planned.graph;
    if (is_settled) // all was said when it was chosen
        graph->notices.count = 0;
    if (wants_int8(graph)) {
        TRY(quantize_layers(graph, choice, is_settled, progress));
        TRY(keep_quantized_values_whole(graph));
    }
    TRY(simplify_quantizers(graph));
    int said = graph->notices.count;
    FOR_EACH (const InputRange, range, choice->plan.ranges)
        TRY(add_range_check(graph, *range));
    if (is_settled)
        graph->notices.count = said;
    return OK;
}
