#include "compiler/frontend/precision/rules.h"

#include "ir/accuracy/traits.h"
#include "ir/graph/operator.h"
#include "support/core/text.h"
#include "support/numbers.h"

#include <math.h>

// A path of products this short takes a few microseconds in any precision, so all of it is widened.
#define CHEAP_MULTIPLICATIONS 0x1p24

// Behind a longer path the values are rounded already, and only the last few nodes matter.
enum { NEARBY = 4, ALL_THE_WAY = INT_MAX };

typedef enum {
    ANGLE,
    EQUALITY,
    QUANTIZER,
    INTEGER,
    INDEX,
    PROPOSAL,
    LOGARITHM,
    COORDINATE,
    MOVED,
    REASON_COUNT
} Reason;

typedef struct {
    int reach; // how many nodes further back it needs its bits; 0 for not at all
    Reason reason;
    bool is_of_bins; // the logits of a softmax whose mean is a coordinate
} Need;

typedef struct {
    Graph *graph;
    Arena *scratch;
    const Traits *traits;
    double *path_work; // by tensor: the multiplications on the longest way to it
    bool *is_exact;    // by tensor: fp16 holds it
    bool *is_power;    // by tensor: a square, or sums of squares
    bool *is_decoded;  // by tensor: arithmetic after the last product has made it
    bool *holds_table; // by tensor: it has moved elements of a constant that fp16 would round
    Need *needs;       // by tensor
    const char *first[REASON_COUNT];
    int counts[REASON_COUNT];
    bool is_notable[REASON_COUNT];
} Rules;

const char *name_nodes(Arena *arena, const char *first, int count) {
    return count == 1 ? arena_printf(arena, "node %s", quoted(arena, first))
                      : arena_printf(arena, "node %s and %d more", quoted(arena, first), count - 1);
}

double node_multiplications(const Graph *graph, const Node *node) {
    if (!node->op->reads_halves || node->inputs.count < 2)
        return 0;
    const Tensor *tensors = graph->tensors.items;
    const Shape *a = &tensors[node->inputs.items[0]].shape,
                *b = &tensors[node->inputs.items[1]].shape;
    double results = (double)shape_elements(&tensors[node->outputs.items[0]].shape);
    if (node_is(node, "Conv"))
        return results * (double)shape_span(b, 1, b->rank);
    if (node_is(node, "ConvTranspose"))
        return (double)shape_elements(a) * (double)shape_span(b, 1, b->rank);
    if (node_is(node, "FusedAttention"))
        return 2 * results * (double)b->dims[b->rank - 1];
    return results * (double)a->dims[a->rank - 1];
}

static bool fits_halves(const Tensor *constant) {
    for (int64_t i = 0, count = shape_elements(&constant->shape); i < count; i++) {
        double value = tensor_element(constant, i);
        if (round_to_half((float)value) != value && !isnan(value))
            return false;
    }
    return true;
}

static bool is_small_whole_number(const Tensor *tensor) {
    return tensor->data && fits_halves(tensor) && shape_elements(&tensor->shape) &&
           fabs(tensor_element(tensor, 0)) <= 256 &&
           tensor_element(tensor, 0) == floor(tensor_element(tensor, 0));
}

static bool makes_exact_values(const Rules *rules, const Call *call) {
    const Node *node = call->node;
    const int *in = node->inputs.items;
    if (node_is(node, "Sub")) // a byte less its zero point
        return rules->traits[in[0]].is_whole && rules->is_exact[in[0]] &&
               is_small_whole_number(call_input(call, 1));
    if (node_is(node, "Saturate"))
        return true;
    if (node_is_among(node, " Cast MaxPool Relu "))
        return rules->is_exact[in[0]];
    for (int i = 0; i < node->inputs.count; i++)
        if (in[i] != NO_TENSOR && operator_moves(call, i) && !rules->is_exact[in[i]])
            return false;
    return operator_moves(call, 0);
}

static bool makes_power(const Rules *rules, const Node *node) {
    if (node_is(node, "Pow") ||
        (node_is(node, "Mul") && node->inputs.items[0] == node->inputs.items[1]))
        return true;
    bool keeps_it = node_moves(node) || node->op->reads_halves ||
                    node_is_among(node, " Add Mul Div Sqrt ReduceSum ReduceMean ");
    FOR_EACH (const int, input, node->inputs)
        if (keeps_it && *input != NO_TENSOR && rules->is_power[*input])
            return true;
    return false;
}

static void look_forwards(Rules *rules, const Node *node) {
    Call call = call_of(rules->graph, node, rules->scratch);
    double work = 0;
    bool is_decoded = node_is_among(node, " Add Sub Mul Div Softmax "), holds_table = false;
    for (int i = 0; i < node->inputs.count; i++) {
        int input = node->inputs.items[i];
        if (input == NO_TENSOR)
            continue;
        work = fmax(work, rules->path_work[input]);
        is_decoded |= rules->is_decoded[input];
        holds_table |= operator_moves(&call, i) && rules->holds_table[input];
    }
    FOR_EACH (const int, output, node->outputs) {
        rules->path_work[*output] = work + node_multiplications(rules->graph, node);
        rules->is_exact[*output] |= makes_exact_values(rules, &call);
        rules->is_power[*output] = makes_power(rules, node);
        rules->is_decoded[*output] = is_decoded && !rules->traits[*output].feeds_product;
        rules->holds_table[*output] = holds_table;
    }
}

// A two-stage detector scores the boxes that its first suppression keeps. A near tie there leaves
// no trace in the last scores, and can swap a detection that is far from any threshold.
static bool makes_proposals(const Rules *rules, const Node *node) {
    int output = node->outputs.items[0];
    if (!node_is(node, "Suppress") || !rules->traits[output].feeds_product)
        return false;
    FOR_EACH (const Node, later, rules->graph->nodes)
        if (node_is(later, "Suppress") &&
            rules->path_work[later->outputs.items[0]] > rules->path_work[output])
            return true;
    return false;
}

static Need own_need(const Rules *rules, const Node *node) {
    const Graph *graph = rules->graph;
    int output = node->outputs.items[0];
    ElementType type = graph->tensors.items[output].type;
    int reach = rules->path_work[output] <= CHEAP_MULTIPLICATIONS ? ALL_THE_WAY : NEARBY;
    if (node_is_among(node, " Sin Cos Tan "))
        return (Need){reach, .reason = ANGLE};
    if (node_is(node, "Equal"))
        return (Need){reach, .reason = EQUALITY};
    if (node_quantizes(graph, node))
        return (Need){NEARBY + 1, .reason = QUANTIZER};
    if (node_is_among(node, " Floor Ceil Round Mod ") ||
        (node_is_among(node, " Cast CastLike ") && !type_is_float(type)))
        return (Need){reach, .reason = INTEGER};
    if (makes_proposals(rules, node))
        return (Need){ALL_THE_WAY, .reason = PROPOSAL};
    if (node_compares(node) || node_is_among(node, " ArgMax ArgMin RankOrder Suppress "))
        return (Need){reach == ALL_THE_WAY ? reach : 0, .reason = INDEX};
    if (node_is(node, "Log") && rules->is_power[node->inputs.items[0]])
        return (Need){reach, .reason = LOGARITHM};
    return (Need){0};
}

static bool is_rounded(const Rules *rules, int tensor) {
    return tensor != NO_TENSOR && type_is_float(rules->graph->tensors.items[tensor].type) &&
           !rules->is_exact[tensor];
}

static bool rounds_an_input(const Rules *rules, const Node *node) {
    int count = node->op->reads_halves ? 2 : node->inputs.count; // a bias is never rounded
    for (int i = 0; i < count && i < node->inputs.count; i++) {
        int input = node->inputs.items[i];
        if (is_rounded(rules, input) &&
            !(node->op->formula && rules->graph->tensors.items[input].data))
            return true;
    }
    return false;
}

static bool serves(const Rules *rules, const Node *node, Need need) {
    int output = node->outputs.items[0];
    switch (need.reason) {
    case COORDINATE: return rules->is_decoded[output] || (need.is_of_bins && node_moves(node));
    case MOVED: return rules->holds_table[output];
    case LOGARITHM:
        if (rules->is_power[output])
            return true;
        break;
    default: break;
    }
    return need.reach == ALL_THE_WAY || !node_multiplications(rules->graph, node);
}

static void look_backwards(Rules *rules, Node *node) {
    Need need = {0}, own = own_need(rules, node);
    FOR_EACH (const int, output, node->outputs)
        if (rules->needs[*output].reach > need.reach && serves(rules, node, rules->needs[*output]))
            need = rules->needs[*output];
    bool is_inherited = need.reach >= own.reach;
    need = is_inherited ? need : own;
    if (!need.reach || !rounds_an_input(rules, node))
        return;
    if (node->is_automatic && node->precision != PRECISION_FP32) {
        node->precision = PRECISION_FP32;
        rules->first[need.reason] = node->name;
        rules->counts[need.reason]++;
        // Within a chain, pointwise nodes are in fp32 anyway.
        rules->is_notable[need.reason] |=
            is_inherited && (!node->op->formula || need.reason == COORDINATE);
    }
    bool goes_on = need.reach == ALL_THE_WAY ||
                   (need.reason == LOGARITHM && rules->is_power[node->inputs.items[0]]);
    need.reach -= !goes_on;
    need.is_of_bins |= node_is(node, "Softmax");
    FOR_EACH (const int, input, node->inputs)
        if (is_rounded(rules, *input) && need.reach > rules->needs[*input].reach)
            rules->needs[*input] = need;
}

static void note_widenings(const Rules *rules) {
    static const char *const reasons[REASON_COUNT] = {
        [ANGLE] = "an angle needs all its bits",
        [EQUALITY] = "both sides of an equality need all their bits",
        [INTEGER] = "what is rounded to an integer needs all its bits",
        [INDEX] = "a comparison or a ranking turns on the last bits",
        [PROPOSAL] = "a near tie among the proposals can change any detection",
        [LOGARITHM] = "a power on its way to a logarithm has a wide range",
        [COORDINATE] = "coordinates need fractions of a pixel",
        [MOVED] = "a constant is only moved to an output"};
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        if (rules->is_notable[reason] && reasons[reason])
            graph_note(rules->graph, "widened %s to fp32, since %s",
                       name_nodes(rules->scratch, rules->first[reason], rules->counts[reason]),
                       reasons[reason]);
}

void widen_sensitive_nodes(Graph *graph) {
    Arena scratch = {0};
    int count = graph->tensors.count;
    Rules rules = {graph,
                   &scratch,
                   find_traits(graph, NULL, &scratch),
                   NEW(&scratch, double, count),
                   NEW(&scratch, bool, count),
                   NEW(&scratch, bool, count),
                   NEW(&scratch, bool, count),
                   NEW(&scratch, bool, count),
                   .needs = NEW(&scratch, Need, count)};
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = &graph->tensors.items[i];
        bool is_given_in_halves = tensor->type == TYPE_F16 && tensor->producer == NO_NODE;
        rules.is_exact[i] = type_bits(tensor->type) <= 8 ||
                            (tensor->data ? fits_halves(tensor) : is_given_in_halves);
        rules.holds_table[i] = tensor->data && is_rounded(&rules, i);
    }
    FOR_EACH (const Node, node, graph->nodes)
        look_forwards(&rules, node);
    FOR_EACH (const int, output, graph->outputs) {
        const Traits *traits = &rules.traits[*output];
        if (rules.is_decoded[*output] && (traits->grid_span > 0 || traits->is_boxes))
            rules.needs[*output] = (Need){ALL_THE_WAY - 1, .reason = COORDINATE};
        else if (rules.holds_table[*output])
            rules.needs[*output] = (Need){ALL_THE_WAY - 1, .reason = MOVED};
    }
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        look_backwards(&rules, &graph->nodes.items[i]);
    note_widenings(&rules);
    arena_free(&scratch);
}
