#include "ir/accuracy/ties.h"

#include "ir/graph/layout/view.h"
#include "ir/graph/operator.h"
#include "support/numbers.h"

#include <math.h>
#include <stdlib.h>

// A value may be off by this many times the most that the rounding trials moved it. However badly
// those went, it may not be off by more than a few times the tolerance.
#define SPREADS_IN_MARGIN 3.0
#define TOLERANCES_IN_MARGIN 3.0

enum { BINADES = 320 };

typedef struct {
    const Subject *subject;
    const Roundings *roundings;
    int number;
    Random random;
} Replay;

static int binade_of(double value) {
    return (int)min_i64(max_i64(ilogb(value) + (int64_t)BINADES / 2, 0), BINADES - 1);
}

// A few trials say little about one element, so each also gets the geometric mean of those of its
// size.
static void pool_spreads(const Tensor *exact, const float *spreads, double *out_pooled) {
    int64_t counts[BINADES] = {0};
    for (int64_t i = 0, count = shape_elements(&exact->shape); i < count; i++) {
        double value = tensor_element(exact, i);
        if (spreads[i] > 0 && isnormal(value)) {
            out_pooled[binade_of(value)] += logf(spreads[i]);
            counts[binade_of(value)]++;
        }
    }
    for (int i = 0; i < BINADES; i++)
        out_pooled[i] = counts[i] ? exp(out_pooled[i] / (double)counts[i]) : 0;
}

// How far each element of a choice's input may be off in a right result.
static Tensor find_margins(const Replay *replay, const ReferenceRun *run, int tensor,
                           double roundoff, Arena *arena) {
    const Traits *traits = &replay->subject->traits[tensor];
    const Tensor *values = &run->tensors[tensor];
    const float *spreads = replay->roundings->spreads[tensor];
    int64_t count = shape_elements(&values->shape);
    Tensor margins = {.type = TYPE_F32, .shape = values->shape, .data = NEW(arena, float, count)};
    if (!traits->is_computed || (traits->is_whole && !traits->largest_step))
        return margins;
    double pooled[BINADES] = {0}, scale = root_mean_square(values);
    // Values that fp16 flushes to zero tie, if they are negligible beside 1 or beside the rest.
    double flushed = fmin(0x1p-24, roundoff * roundoff * (traits->is_probability ? 1 : scale));
    pool_spreads(&replay->roundings->exact[tensor], spreads, pooled);
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(tensor_element(values, i));
        if (!isfinite(size))
            continue;
        // After another choice, the element here need not be the one that the trials had.
        double spread =
            fmax(traits->is_chosen ? 0 : spreads[i], size ? pooled[binade_of(size)] : 0);
        double margin = SPREADS_IN_MARGIN * spread + 2 * roundoff * size;
        if (!traits->follows_quantizer)
            margin =
                fmin(margin, TOLERANCES_IN_MARGIN * replay->subject->loosest * fmax(size, scale));
        margin += size ? flushed : 0;
        tensor_set(&margins, i, fmax(margin, 0.75 * traits->largest_step));
    }
    return margins;
}

// Moves each element by up to its margin. Alternatives 0 and 1 move them all one way if `is_alike`,
// and some of the others move them less, as real rounding does.
static Tensor shaken(Replay *replay, const Tensor *values, const Tensor *margins, bool is_alike,
                     Arena *arena) {
    int64_t count = shape_elements(&values->shape);
    Tensor result = *values;
    result.type = type_is_float(values->type) ? values->type : TYPE_F32;
    result.data = arena_alloc(arena, (size_t)count, type_host_bytes(result.type));
    double reach = replay->number % 4 == 3 ? 0.3 : 1;
    for (int64_t i = 0; i < count; i++) {
        double share = is_alike && replay->number < 2
                           ? 1 - 2 * replay->number
                           : reach * (2 * random_unit(&replay->random) - 1);
        tensor_set(&result, i, tensor_element(values, i) + share * tensor_element(margins, i));
    }
    return result;
}

typedef struct {
    int64_t place;
    double gap;
} Contender;

static int nearest_first(const void *a, const void *b) {
    const Contender *first = a, *second = b;
    if (first->gap != second->gap)
        return first->gap < second->gap ? -1 : 1;
    return (first->place > second->place) - (first->place < second->place);
}

// ArgMax and ArgMin take each row's contenders in turn, since chance would miss some among millions
// of rows. Of too many they take the first, which wins if all round alike, and then the nearest.
static Status take_contender(const Replay *replay, ReferenceRun *run, const Node *node,
                             Arena *scratch) {
    int input = node->inputs.items[0], axis;
    Tensor values = copy_tensor(&run->tensors[input], scratch);
    Tensor margins = find_margins(replay, run, input, unit_roundoff(replay->subject), scratch);
    TRY(resolve_axis(node_int(node, "axis", 0), values.shape.rank, &axis));
    TRY(reference_step(run, node));
    const Tensor *output = &run->tensors[node->outputs.items[0]];
    int64_t *places = output->data, length = values.shape.dims[axis];
    int64_t inner = shape_span(&values.shape, axis + 1, values.shape.rank);
    Contender *contenders = NEW(scratch, Contender, length);
    for (int64_t row = 0, rows = shape_elements(&output->shape); row < rows; row++) {
        int64_t first = row / inner * length * inner + row % inner, count = 0;
        int64_t best = first + places[row] * inner;
        for (int64_t place = 0, i = first; place < length; place++, i += inner) {
            double gap = fabs(tensor_element(&values, best) - tensor_element(&values, i));
            if (i != best && gap < tensor_element(&margins, best) + tensor_element(&margins, i))
                contenders[count++] = (Contender){place, gap};
        }
        if (count > ALTERNATIVES)
            qsort(contenders + 1, (size_t)count - 1, sizeof *contenders, nearest_first);
        if (replay->number % (count + 1) < count)
            places[row] = contenders[replay->number % (count + 1)].place;
    }
    return OK;
}

static const Node *maximum_of(const Graph *graph, int tensor, int source) {
    int producer = graph->tensors.items[tensor].producer;
    const Node *node = producer == NO_NODE ? NULL : &graph->nodes.items[producer];
    bool is_maximum = node && node_is_among(node, " MaxPool GlobalMaxPool ReduceMax ReduceMin ");
    return is_maximum && node->inputs.items[0] == source ? node : NULL;
}

// Where scores are compared with their own maximum, a near tie moves the peak to a neighbour.
static Status move_peaks(Replay *replay, ReferenceRun *run, const Node *node, Arena *scratch) {
    for (int side = 0; side < 2; side++) {
        int scores = node->inputs.items[side], peaks = node->inputs.items[!side];
        const Node *maximum = maximum_of(replay->subject->graph, peaks, scores);
        if (!maximum || maximum->outputs.count > 1 || !type_is_float(run->tensors[scores].type))
            continue;
        Tensor margins = find_margins(replay, run, scores, unit_roundoff(replay->subject), scratch);
        run->tensors[scores] = shaken(replay, &run->tensors[scores], &margins, false, scratch);
        run->tensors[peaks].data = arena_alloc(scratch, tensor_host_bytes(&run->tensors[peaks]), 1);
        TRY(operator_run(&(Call){maximum, run->tensors, scratch}));
    }
    return reference_step(run, node);
}

// Sides that are equal must stay so: they are one value, and have to be rounded alike.
static Status turn_comparisons(Replay *replay, ReferenceRun *run, const Node *node,
                               Arena *scratch) {
    const Tensor *output = &run->tensors[node->outputs.items[0]];
    Tensor sides[2], margins[2];
    View views[2];
    for (int i = 0; i < 2; i++) {
        int input = node->inputs.items[i];
        sides[i] = copy_tensor(&run->tensors[input], scratch);
        margins[i] = find_margins(replay, run, input, unit_roundoff(replay->subject), scratch);
        views[i] = view_broadcast(view_row_major(&sides[i].shape), &output->shape);
    }
    TRY(reference_step(run, node));
    int64_t *truths = output->data;
    for (int64_t i = 0, count = shape_elements(&output->shape); i < count; i++) {
        int64_t a = view_locate(&views[0], i), b = view_locate(&views[1], i);
        double gap = fabs(tensor_element(&sides[0], a) - tensor_element(&sides[1], b));
        double margin = tensor_element(&margins[0], a) + tensor_element(&margins[1], b);
        if (replay->number)
            margin *= 2 * random_unit(&replay->random) - 1;
        if (gap > 0 && gap < margin)
            truths[i] = !truths[i];
    }
    return OK;
}

static Status choose_on_shaken(Replay *replay, ReferenceRun *run, const Node *node,
                               Arena *scratch) {
    bool ranks = node_is_among(node, " RankOrder Suppress ");
    FOR_EACH (const int, input, node->inputs) {
        // On its way to an integer, a value that no product has touched has all its bits.
        bool is_narrow = ranks || replay->subject->traits[*input].follows_product;
        // Boxes may lie far apart by class, where fp16 would blur them all. So half of the
        // alternatives move them only as the trials did.
        if (node_is(node, "Suppress") && input == node->inputs.items && replay->number % 2 == 0)
            is_narrow = false;
        Tensor margins = find_margins(
            replay, run, *input, is_narrow ? unit_roundoff(replay->subject) : 0x1p-22, scratch);
        for (int64_t i = 0, count = ranks ? 0 : shape_elements(&margins.shape); i < count; i++)
            tensor_set(&margins, i, fmin(tensor_element(&margins, i), 1));
        run->tensors[*input] = shaken(replay, &run->tensors[*input], &margins, !ranks, scratch);
    }
    return reference_step(run, node);
}

static Status choose_otherwise(Replay *replay, ReferenceRun *run, const Node *node,
                               Arena *scratch) {
    if (node_is_among(node, " ArgMax ArgMin "))
        return take_contender(replay, run, node, scratch);
    if (!node_compares(node))
        return choose_on_shaken(replay, run, node, scratch);
    const Graph *graph = replay->subject->graph;
    int a = node->inputs.items[0], b = node->inputs.items[1];
    return replay->number % 3 && (maximum_of(graph, a, b) || maximum_of(graph, b, a))
               ? move_peaks(replay, run, node, scratch)
               : turn_comparisons(replay, run, node, scratch);
}

static Status step_replayed(void *context, ReferenceRun *run, const Node *node, Arena *scratch) {
    Replay *replay = context;
    const Subject *subject = replay->subject;
    if (!subject->traits[node->outputs.items[0]].is_chosen) {
        FOR_EACH (const int, output, node->outputs)
            run->tensors[*output].data = replay->roundings->exact[*output].data;
        return OK;
    }
    if (!node_chooses(subject->graph, subject->traits, node))
        return reference_step(run, node);
    Tensor originals[2];
    int count = (int)min_i64(node->inputs.count, COUNT_OF(originals));
    for (int i = 0; i < count; i++)
        originals[i] = run->tensors[node->inputs.items[i]];
    Status status = choose_otherwise(replay, run, node, scratch);
    for (int i = 0; i < count; i++)
        run->tensors[node->inputs.items[i]] = originals[i];
    return status;
}

Status break_ties(const Subject *subject, const Roundings *roundings, int number, Arena *arena,
                  Tensor **out_outputs) {
    Replay replay = {subject, roundings, number, {(uint64_t)number}};
    return run_trial(subject->graph, subject->inputs, step_replayed, &replay, arena, out_outputs);
}

double drift_of_scores(const Subject *subject, const Roundings *roundings) {
    double drift = 0;
    FOR_EACH (const Node, node, subject->graph->nodes) {
        if (!node_chooses(subject->graph, subject->traits, node))
            continue;
        FOR_EACH (const int, input, node->inputs) {
            const Tensor *exact = &roundings->exact[*input];
            Tensor spreads = {
                .type = TYPE_F32, .shape = exact->shape, .data = roundings->spreads[*input]};
            double size = root_mean_square(exact);
            drift = size > 0 ? fmax(drift, root_mean_square(&spreads) / size) : drift;
        }
    }
    return drift;
}
