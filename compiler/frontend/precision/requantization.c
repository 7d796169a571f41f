// A quantiser and the dequantiser after it are spelt
//
//     Sub(Cast(Cast(Clip(Add(Round(Div(x, scale)), zero), low, high), bytes), float), zero)
//
// with perhaps some moves between the casts. The first rewrite makes that a Saturate of the
// quotient, and the last takes the division back to where a multiplication can absorb it.
#include "compiler/frontend/precision/rules.h"

#include "compiler/frontend/passes/passes.h"
#include "compiler/frontend/passes/patterns/match.h"
#include "ir/accuracy/traits.h"
#include "ir/graph/text/structure.h"
#include "ir/lower/steps/bytes.h"
#include "support/numbers.h"

#include <math.h>

enum { MOST_MOVES = 8, MOST_NODES_BACK = 4 };

// A copy, since the graph's nodes move as it grows. It has no operator if nothing made the tensor.
static Node producer_of(const Matcher *matcher, int tensor) {
    int producer = tensor_at(matcher, behind_identities(matcher, tensor))->producer;
    return producer == NO_NODE ? (Node){0} : matcher->graph->nodes.items[producer];
}

static bool is(const Node *node, const char *op) {
    return node->op && node_is(node, op);
}

static bool read_whole(const Matcher *matcher, const Node *node, int input, int *out_value) {
    if (input >= node->inputs.count || input_of(node, input) == NO_TENSOR ||
        !is_whole_number(tensor_at(matcher, input_of(node, input))))
        return false;
    *out_value = (int)tensor_element(tensor_at(matcher, input_of(node, input)), 0);
    return true;
}

int build_saturate(Builder *b, int tensor, ByteRange range) {
    Node like = build_attribute(b, "low", range.low);
    node_set_ints(b->graph->arena, &like, "high", &(int64_t){range.high}, 1);
    return APPLY_LIKE("Saturate", &like, tensor);
}

static bool is_within(ByteRange range, ByteRange limits) {
    return limits.low <= range.low && range.low <= range.high && range.high <= limits.high;
}

// What is wanted of a quantiser: its zero point, and the values that the casts after it keep.
typedef struct {
    int zero;
    ByteRange limits;
    int moves; // so far, on the way back to it
} Wanted;

static int centre_quantizer(const Matcher *matcher, Builder *b, Node clip, Wanted wanted) {
    ByteRange range;
    Node before = producer_of(matcher, input_of(&clip, 0));
    int zero = 0;
    if (is(&before, "Add") && read_whole(matcher, &before, 1, &zero))
        before = producer_of(matcher, input_of(&before, 0));
    if (!is(&before, "Round") || zero != wanted.zero ||
        !read_whole(matcher, &clip, 1, &range.low) || !read_whole(matcher, &clip, 2, &range.high) ||
        !is_within(range, wanted.limits) || type_of(b, input_of(&before, 0)) != TYPE_F32)
        return NO_TENSOR;
    return build_saturate(b, input_of(&before, 0),
                          (ByteRange){range.low - zero, range.high - zero});
}

// The tensor less its zero point, as floats that come straight from Saturate nodes; or NO_TENSOR.
static int centred(const Matcher *matcher, Builder *b, int tensor, Wanted wanted) {
    Node node = producer_of(matcher, tensor);
    ElementType type = type_of(b, tensor);
    if (!node.op || wanted.moves > MOST_MOVES || node.outputs.count > 1 || failed(b->status) ||
        (type != TYPE_F32 && type != TYPE_U8 && type != TYPE_I8))
        return NO_TENSOR;
    wanted.limits.low = type == TYPE_U8 ? 0 : wanted.limits.low;
    wanted.limits.high = type == TYPE_I8 ? INT8_MAX : wanted.limits.high;
    Call call = call_of(b->graph, &node, b->scratch);
    if (node_is(&node, "Saturate"))
        return !wanted.zero && is_within(byte_range_after(&call, NULL), wanted.limits) ? tensor
                                                                                       : NO_TENSOR;
    if (node_is(&node, "Clip"))
        return centre_quantizer(matcher, b, node, wanted);
    if (node_is(&node, "Cast"))
        return centred(matcher, b, input_of(&node, 0), wanted);
    if (!keeps_elements(&call))
        return NO_TENSOR;
    int *inputs =
        arena_copy(b->scratch, node.inputs.items, (size_t)node.inputs.count * sizeof(int));
    int count = kept_inputs(&call);
    wanted.moves += count;
    for (int i = 0; i < count; i++)
        if ((inputs[i] = centred(matcher, b, inputs[i], wanted)) == NO_TENSOR)
            return NO_TENSOR;
    node.inputs.items = inputs;
    return build_again(b, &node, 0, inputs[0]);
}

static bool rewrite_dequantizer(const Matcher *matcher, Builder *b, const Node *node) {
    int zero = 0, output = node->outputs.items[0];
    bool subtracts = node_is(node, "Sub") && read_whole(matcher, node, 1, &zero);
    Node cast = subtracts ? producer_of(matcher, input_of(node, 0)) : *node;
    if (!node->is_automatic || !(subtracts || is(node, "Cast")) || type_of(b, output) != TYPE_F32 ||
        !shape_equal(&tensor_at(matcher, output)->shape,
                     &tensor_at(matcher, input_of(node, 0))->shape))
        return false;
    if (!is(&cast, "Cast") ||
        (type_of(b, input_of(&cast, 0)) != TYPE_U8 && type_of(b, input_of(&cast, 0)) != TYPE_I8))
        return false;
    b->precision = PRECISION_FP16;
    int values =
        centred(matcher, b, input_of(&cast, 0), (Wanted){zero, .limits = {INT8_MIN, UINT8_MAX}});
    if (values != NO_TENSOR)
        build_output(b, 0, values);
    return values != NO_TENSOR;
}

static bool does_the_same(const Matcher *matcher, const Node *a, const Node *b) {
    bool is_same = a->op == b->op && a->inputs.count == b->inputs.count && !other_attribute(a, b) &&
                   !other_attribute(b, a);
    for (int i = 0; is_same && i < a->inputs.count; i++)
        is_same = input_of(a, i) == input_of(b, i) ||
                  (input_of(a, i) != NO_TENSOR && input_of(b, i) != NO_TENSOR &&
                   behind_identities(matcher, input_of(a, i)) ==
                       behind_identities(matcher, input_of(b, i)));
    return is_same;
}

// Each reader of a quantised tensor may have had a dequantiser of its own.
static bool rewrite_duplicate(const Matcher *matcher, Builder *b, const Node *node) {
    Call call = call_of(b->graph, node, b->scratch);
    if (node->outputs.count > 1 || !(node_is(node, "Saturate") || keeps_elements(&call)))
        return false;
    int source = tensor_at(matcher, behind_identities(matcher, input_of(node, 0)))->producer;
    for (int i = source + 1; i < b->graph->nodes.count; i++) {
        const Node *other = &b->graph->nodes.items[i];
        if (does_the_same(matcher, other, node)) {
            build_output(b, 0, other->outputs.items[0]);
            return true;
        }
    }
    return false;
}

static ByteRange range_of(const Matcher *matcher, int tensor, int moves) {
    Node node = producer_of(matcher, tensor);
    if (!node.op || moves > 2 * MOST_MOVES)
        return (ByteRange){0};
    Call call = call_of(matcher->graph, &node, matcher->scratch);
    if (node_is(&node, "Saturate"))
        return byte_range_after(&call, NULL);
    ByteRange hull = {0};
    for (int i = 0, count = kept_inputs(&call); i < count; i++) {
        ByteRange part = range_of(matcher, input_of(&node, i), moves + count);
        if (!is_byte_range(part))
            return part;
        hull = byte_range_hull(hull, part);
    }
    return hull;
}

static bool is_private(const Matcher *matcher, int tensor) {
    return tensor < matcher->counted && matcher->uses[tensor] == 1;
}

static bool is_scaled(const Matcher *matcher, const Node *node) {
    return node->inputs.count == 2 && is(node, "Mul") &&
           tensor_at(matcher, input_of(node, 1))->data &&
           tensor_at(matcher, input_of(node, 1))->type == TYPE_F32;
}

// Whether it is a product's result, or a few pointwise nodes after one or after a scaling.
static bool is_inexact(const Matcher *matcher, int tensor, int nodes_back) {
    Node node = producer_of(matcher, tensor);
    if (node.op && !node.op->formula)
        return node.precision == PRECISION_FP16 && node_is_among(&node, " Conv Gemm MatMul ");
    if (nodes_back == 1 && is_scaled(matcher, &node))
        return true;
    for (int i = 0; nodes_back < MOST_NODES_BACK && i < node.inputs.count; i++)
        if (input_of(&node, i) != NO_TENSOR &&
            is_inexact(matcher, input_of(&node, i), nodes_back + 1))
            return true;
    return false;
}

// The quotient of the tensor by a positive constant.
static int divided(const Matcher *matcher, Builder *b, int tensor, int step) {
    Node node = producer_of(matcher, tensor);
    if (is_private(matcher, tensor) && is_scaled(matcher, &node))
        return APPLY("Mul", input_of(&node, 0), APPLY("Div", input_of(&node, 1), step));
    // There a near tie may fall either way. Elsewhere the quotient is exact, at many times the
    // cost.
    if (is_inexact(matcher, tensor, 0))
        return APPLY("Mul", tensor, APPLY("Reciprocal", step));
    return APPLY("Div", tensor, step);
}

static int clamp(double value, ByteRange range) {
    return (int)fmin(fmax(nearbyint(value), range.low), range.high);
}

// What a Relu or a Clip leaves of the range, after a division by `step`.
static bool narrows(const Matcher *matcher, const Node *node, float step, ByteRange *range) {
    float bounds[] = {0, INFINITY};
    if (!is(node, "Relu") && (!is(node, "Clip") || node->inputs.count < 3))
        return false;
    for (int i = 1; i < node->inputs.count; i++) {
        if (input_of(node, i) == NO_TENSOR || !tensor_at(matcher, input_of(node, i))->data)
            return false;
        bounds[i - 1] = (float)tensor_element(tensor_at(matcher, input_of(node, i)), 0);
    }
    if (!(bounds[0] <= 0 && bounds[1] >= step))
        return false;
    *range = (ByteRange){clamp(bounds[0] / step, *range), clamp(bounds[1] / step, *range)};
    return true;
}

static int requantized(const Matcher *matcher, Builder *b, int tensor, int step, ByteRange range) {
    Node node = producer_of(matcher, tensor);
    float size = (float)tensor_element(tensor_at(matcher, step), 0), factor;
    int values;
    if (is(&node, "Mul") && split_scalar(matcher, &node, &values, &factor) && factor == size) {
        ByteRange own = range_of(matcher, values, 0);
        if (is_byte_range(own) && is_within(own, range))
            return values;
    }
    if (is_private(matcher, tensor) && narrows(matcher, &node, size, &range))
        return requantized(matcher, b, input_of(&node, 0), step, range);
    if (is_private(matcher, tensor) &&
        is(&node, "Concat")) { // whose parts are then written in place
        int *parts = NEW(b->scratch, int, node.inputs.count);
        for (int i = 0; i < node.inputs.count && !failed(b->status); i++)
            parts[i] = requantized(matcher, b, input_of(&node, i), step, range);
        return build_node(b, "Concat", &node, parts, node.inputs.count);
    }
    // Rounding keeps the order, so the layer before a max pool can store bytes.
    if (is_private(matcher, tensor) && is(&node, "MaxPool") && node.outputs.count == 1 &&
        is_private(matcher, input_of(&node, 0))) {
        int bytes = requantized(matcher, b, input_of(&node, 0), step, range);
        Precision own = b->precision;
        b->precision = PRECISION_FP16;
        bytes = build_again(b, &node, 0, bytes);
        b->precision = own;
        return bytes;
    }
    // A dequantised tensor is not worth storing for its other readers.
    if (is(&node, "Mul") && split_scalar(matcher, &node, &values, &factor) &&
        is_byte_range(range_of(matcher, values, 0)))
        return build_saturate(b, APPLY("Mul", values, build_number(b, TYPE_F32, factor / size)),
                              range);
    return build_saturate(b, divided(matcher, b, tensor, step), range);
}

static bool rewrite_quotient(const Matcher *matcher, Builder *b, const Node *node) {
    int dividend;
    float step;
    const Node *quotient =
        node_is(node, "Saturate") ? made_only_for(matcher, input_of(node, 0), "Div") : NULL;
    if (!split_scalar(matcher, quotient, &dividend, &step) || !(step > 0) || !isnormal(step))
        return false;
    ByteRange range = {(int)node_int(node, "low", 0), (int)node_int(node, "high", 0)};
    build_output(b, 0, requantized(matcher, b, dividend, build_number(b, TYPE_F32, step), range));
    return true;
}

static bool has_quantizer(const Graph *graph) {
    FOR_EACH (const Node, node, graph->nodes)
        if (node_is_among(node, " Round Saturate "))
            return true;
    return false;
}

Status simplify_quantizers(Graph *graph) {
    Rewrite *const rewrites[] = {rewrite_dequantizer, rewrite_duplicate, rewrite_quotient};
    if (!has_quantizer(graph))
        return OK;
    for (int i = 0; i < COUNT_OF(rewrites); i++) {
        TRY(rewrite_nodes(graph, rewrites[i]));
        remove_identities(graph);
        remove_dead_code(graph);
    }
    TRY(rejoin_parts(graph));
    remove_dead_code(graph);
    return OK;
}
