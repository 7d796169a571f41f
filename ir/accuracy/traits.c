#include "ir/accuracy/traits.h"

#include "ir/graph/operator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_GRID_LINES = 4 };

bool node_is_among(const Node *node, const char *names) {
    size_t length = strlen(node->op->name);
    for (const char *at = names; (at = strstr(at + 1, node->op->name));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

bool node_moves(const Node *node) {
    if (node_is_among(node, " Resize Upsample "))
        return !strcmp(node_string(node, "mode", "nearest"), "nearest");
    return node->op->is_reshape || node->op->reorders_axes ||
           node_is_among(node, " Identity Cast CastLike Slice Split Concat Gather GatherElements "
                               "Pad Tile Expand ScatterElements Where Max Min Clip Relu Neg Abs "
                               "MaxPool GlobalMaxPool ReduceMax ReduceMin ");
}

bool node_compares(const Node *node) {
    return node_is_among(node, " Equal Greater GreaterOrEqual Less LessOrEqual ");
}

static const Tensor *input_of(const Graph *graph, const Node *node, int index) {
    return &graph->tensors.items[node->inputs.items[index]];
}

static const Tensor *output_of(const Graph *graph, const Node *node) {
    return &graph->tensors.items[node->outputs.items[0]];
}

bool node_quantizes(const Graph *graph, const Node *node) {
    if (node_is(node, "Cast"))
        return type_is_minifloat(output_of(graph, node)->type);
    if (!node_is(node, "Round"))
        return node_is(node, "Saturate");
    int producer = input_of(graph, node, 0)->producer;
    return producer != NO_NODE && node_is(&graph->nodes.items[producer], "Div");
}

bool node_chooses(const Graph *graph, const Traits *traits, const Node *node) {
    bool is_inexact = false, follows_quantizer = false;
    FOR_EACH (const int, input, node->inputs) {
        if (*input == NO_TENSOR)
            continue;
        is_inexact |= traits[*input].is_computed && !traits[*input].is_whole;
        follows_quantizer |= traits[*input].largest_step > 0;
    }
    if (node_compares(node) || node_is_among(node, " RankOrder Suppress ArgMax ArgMin "))
        return is_inexact || follows_quantizer;
    if (node_is_among(node, " Cast CastLike "))
        return is_inexact && !type_is_float(output_of(graph, node)->type);
    return is_inexact && node_is_among(node, " Floor Ceil Round Sign ") &&
           !node_quantizes(graph, node);
}

// Whether that input's values reach the result, as opposed to steering it.
static bool is_operand(const Node *node, int index) {
    if (node->inputs.items[index] == NO_TENSOR)
        return false;
    if (node_is(node, "Where"))
        return index > 0;
    if (node_is_among(node, " Pad ScatterElements "))
        return index == 0 || index == 2;
    return index == 0 || node_is(node, "Concat") ||
           (node->op->formula && operator_reads(node->op, index));
}

static bool holds_whole_numbers(const Tensor *tensor) {
    int64_t count = type_is_float(tensor->type) ? shape_elements(&tensor->shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if (tensor_element(tensor, i) != floor(tensor_element(tensor, i)))
            return false;
    return true;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Cells and anchors lie on the positive side, and they repeat or are evenly spaced, which a bias or
// a learnt embedding does not.
static double span_as_grid(const Tensor *constant) {
    int64_t count = shape_elements(&constant->shape), lines = 1;
    if (count < FEWEST_GRID_LINES)
        return 0;
    Arena scratch = {0};
    double *values = NEW(&scratch, double, count);
    bool is_finite = true, is_even = true;
    for (int64_t i = 0; i < count; i++)
        is_finite &= isfinite(values[i] = tensor_element(constant, i)) != 0;
    if (is_finite)
        qsort(values, (size_t)count, sizeof *values, ascending);
    double lowest = values[0], highest = values[count - 1];
    double pitch = (highest - lowest) / (double)(count - 1);
    for (int64_t i = 1; i < count; i++) {
        lines += values[i] != values[i - 1];
        is_even &= fabs(values[i] - values[i - 1] - pitch) < pitch / 100;
    }
    arena_free(&scratch);
    bool is_grid = is_finite && lines >= FEWEST_GRID_LINES && lowest >= -highest / 2 &&
                   (is_even || lines <= count * 3 / 4);
    return is_grid ? highest - lowest : 0;
}

typedef struct {
    double least, largest;
} Factors;

// What a Mul or Div by a constant scales its other input by. Any other node keeps the scale.
static Factors factors_of(const Graph *graph, const Node *node) {
    bool divides = node_is(node, "Div");
    if (!divides && !node_is(node, "Mul"))
        return (Factors){1, 1};
    const Tensor *constant = input_of(graph, node, divides || input_of(graph, node, 1)->data);
    if (!constant->data)
        return (Factors){0, 0};
    Factors factors = {INFINITY, 0};
    for (int64_t i = 0, count = shape_elements(&constant->shape); i < count; i++) {
        double factor = pow(fabs(tensor_element(constant, i)), divides ? -1 : 1);
        factors = (Factors){fmin(factors.least, factor), fmax(factors.largest, factor)};
    }
    return isfinite(factors.largest) ? factors : (Factors){0, 0};
}

static void trace_positions(const Graph *graph, const Traits *traits, const Node *node,
                            Traits *result) {
    bool adds = node_is_among(node, " Add Sub "), scales = node_is_among(node, " Mul Div ");
    if (!adds && !scales && !node_moves(node))
        return;
    for (int i = 0; i < node->inputs.count; i++) {
        if (!is_operand(node, i))
            continue;
        const Tensor *input = input_of(graph, node, i);
        const Traits *given = &traits[node->inputs.items[i]];
        result->is_boxes |= given->is_boxes;
        result->grid_span =
            fmax(result->grid_span, adds && input->data ? span_as_grid(input) : given->grid_span);
    }
    if (result->grid_span > 0)
        result->grid_span *= factors_of(graph, node).largest;
    const Shape *shape = &output_of(graph, node)->shape;
    result->is_boxes |= (scales || (result->is_computed && node_is(node, "Concat"))) &&
                        (shape->rank == 2 || shape->rank == 3) && shape->dims[shape->rank - 1] == 4;
}

static void trace_steps(const Graph *graph, const Traits *traits, const Node *node,
                        Traits *result) {
    if (!node_is(node, "Cast") && node_quantizes(graph, node))
        result->least_step = result->largest_step = 1;
    bool is_arithmetic = node_is_among(node, " Add Sub Mul Div ");
    if (!result->follows_quantizer || (!is_arithmetic && !node_moves(node)))
        return;
    Factors steps = {INFINITY, 0};
    for (int i = 0; i < node->inputs.count; i++) {
        if (!is_operand(node, i) || input_of(graph, node, i)->data)
            continue;
        const Traits *given = &traits[node->inputs.items[i]];
        if (is_arithmetic && i && given->is_whole &&
            shape_elements(&input_of(graph, node, i)->shape) == 1)
            continue; // a zero point that is worked out at run time
        if (!given->largest_step || (is_arithmetic && steps.largest > 0))
            return;
        steps = (Factors){fmin(steps.least, given->least_step),
                          fmax(steps.largest, given->largest_step)};
    }
    if (!steps.largest)
        return;
    Factors factors = factors_of(graph, node);
    result->least_step = steps.least * factors.least;
    result->largest_step = steps.largest * factors.largest;
}

// Where no axis has kept the rows' number, they were cut short or joined into the longest.
static int64_t rows_in(const Shape *shape, int64_t rows) {
    int64_t longest = 0;
    for (int axis = 0; rows && axis < shape->rank; axis++) {
        if (shape->dims[axis] == rows)
            return rows;
        longest = shape->dims[axis] > longest ? shape->dims[axis] : longest;
    }
    return longest;
}

// A suppression's first column, to which every one of its choices adds.
static bool takes_kept_counts(const Graph *graph, const Node *node) {
    if (!node_is(node, "Slice") || input_of(graph, node, 0)->producer == NO_NODE)
        return false;
    return node_is(&graph->nodes.items[input_of(graph, node, 0)->producer], "Suppress") &&
           tensor_element(input_of(graph, node, 1), 0) == 0;
}

static Traits traits_after(const Graph *graph, const Traits *traits, const Node *node) {
    bool moves = node_moves(node), sums = node_is_among(node, " ReduceSum CumSum ");
    Traits result = {.is_whole = moves || sums || node_is_among(node, " Add Sub Mul Sum Mod "),
                     .is_computed = !moves,
                     .is_probability = node_is_among(node, " Sigmoid Softmax "),
                     .follows_product = node->op->reads_halves,
                     .follows_quantizer = node_quantizes(graph, node)};
    for (int i = 0; i < node->inputs.count; i++) {
        if (node->inputs.items[i] == NO_TENSOR || !operator_reads(node->op, i))
            continue;
        const Traits *given = &traits[node->inputs.items[i]];
        result.follows_product |= given->follows_product;
        result.follows_quantizer |= given->follows_quantizer;
        result.is_chosen |= given->is_chosen;
        result.is_mixed |= given->is_mixed;
        result.rows = given->rows ? given->rows : result.rows;
        if (!is_operand(node, i))
            continue;
        result.is_whole &= given->is_whole;
        result.is_computed |= given->is_computed;
        result.is_probability |= moves && given->is_probability;
        result.may_hold_whole |= moves && given->may_hold_whole;
    }
    result.is_probability |= node_is(node, "Mul") && traits[node->inputs.items[0]].is_probability &&
                             traits[node->inputs.items[1]].is_probability;
    bool ranks = node_is_among(node, " RankOrder Suppress ");
    result.is_mixed |= result.is_chosen && !moves && !node->op->formula && !ranks &&
                       !node_is_among(node, " ArgMax ArgMin ");
    result.is_chosen |= node_chooses(graph, traits, node);
    if (ranks && result.is_chosen)
        result.rows = node_int(node, "count", 0);
    result.is_mixed |= result.is_chosen && takes_kept_counts(graph, node);
    result.is_whole |= !type_is_float(output_of(graph, node)->type) ||
                       node_is_among(node, " Floor Ceil Round Saturate Sign ");
    result.may_hold_whole |= result.is_whole;
    trace_positions(graph, traits, node, &result);
    trace_steps(graph, traits, node, &result);
    return result;
}

static void trace_uses(const Graph *graph, Traits *traits) {
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        bool feeds_product = node->op->reads_halves;
        bool feeds_angle = node_is_among(node, " Sin Cos Tan ");
        FOR_EACH (const int, output, node->outputs) {
            feeds_product |= traits[*output].feeds_product;
            feeds_angle |= traits[*output].feeds_angle;
        }
        FOR_EACH (const int, input, node->inputs) {
            if (*input == NO_TENSOR)
                continue;
            traits[*input].feeds_product |= feeds_product;
            traits[*input].feeds_angle |= feeds_angle;
        }
    }
}

Traits *find_traits(const Graph *graph, const void *const *inputs, Arena *arena) {
    Traits *traits = NEW(arena, Traits, graph->tensors.count);
    for (int i = 0; i < graph->tensors.count; i++) {
        const Tensor *tensor = &graph->tensors.items[i];
        if (tensor->data)
            traits[i] = (Traits){.is_whole = holds_whole_numbers(tensor),
                                 .may_hold_whole = shape_elements(&tensor->shape) > 1};
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        Tensor input = graph->tensors.items[graph->inputs.items[i]];
        input.data = inputs ? (void *)inputs[i] : NULL;
        traits[graph->inputs.items[i]] = (Traits){
            .is_whole = input.data ? holds_whole_numbers(&input) : !type_is_float(input.type),
            .may_hold_whole = true};
    }
    FOR_EACH (const Node, node, graph->nodes) {
        Traits result = traits_after(graph, traits, node);
        FOR_EACH (const int, output, node->outputs) {
            const Tensor *tensor = &graph->tensors.items[*output];
            traits[*output] = result;
            traits[*output].is_whole |= !type_is_float(tensor->type);
            traits[*output].rows = rows_in(&tensor->shape, result.rows);
        }
    }
    trace_uses(graph, traits);
    return traits;
}
