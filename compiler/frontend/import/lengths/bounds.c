// Interval arithmetic on shapes, by folding each node on the bounds of its inputs.
#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"

#include <string.h>

enum { MOST_INPUTS = 16, MOST_ELEMENTS = 64 };

Bounds bounds_of(const Lengths *lengths, int tensor) {
    if (tensor == NO_TENSOR || lengths->graph->tensors.items[tensor].data)
        return (Bounds){true, tensor, tensor};
    return dynamic_of(lengths, tensor).bounds;
}

void set_bounds(Lengths *lengths, int tensor, int low, int high) {
    Tensor *tensors = lengths->graph->tensors.items;
    if (memcmp(tensors[low].data, tensors[high].data, tensor_host_bytes(&tensors[low])) != 0)
        dynamic_for(lengths, tensor)->bounds = (Bounds){true, low, high};
    else
        tensors[tensor].data = tensors[low].data;
}

// With a bit for each input that is at its upper bound.
static int fold_at(Builder *b, const Node *node, const Bounds *bounds, unsigned corner) {
    int inputs[MOST_INPUTS] = {0};
    Node copy = *node;
    for (int i = 0; i < node->inputs.count; i++)
        inputs[i] = corner >> i & 1 ? bounds[i].high : bounds[i].low;
    copy.inputs.items = inputs;
    return build_again(b, &copy, 0, inputs[0]);
}

static int either(Builder *b, const char *on_numbers, const char *on_truths, int x, int y) {
    return APPLY(type_of(b, x) == TYPE_BOOL ? on_truths : on_numbers, x, y);
}

static bool is_fixed(Bounds bounds) {
    return bounds.low == bounds.high;
}

// Whether the result only rises, or only falls, with each input while the others stay.
static bool is_monotonic(const Builder *b, const Node *node, const Bounds *bounds) {
    ElementType type = type_of(b, node->outputs.items[0]);
    if (node_is_among(node, " Cast CastLike "))
        return type == TYPE_I64 || type == TYPE_I32 || type == TYPE_F32 ||
               type_of(b, node->inputs.items[0]) == TYPE_BOOL;
    return node_is_among(node, " Add Sub Mul Neg Min Max Clip Where Less LessOrEqual Greater "
                               "GreaterOrEqual Not And Or Floor Ceil ") ||
           (node_is(node, "Div") && is_fixed(bounds[1]));
}

// Whether the result rises with all its inputs at once.
static bool is_rising(const Node *node, const Bounds *bounds) {
    if (node_is(node, "Concat"))
        return true;
    for (int i = 1; i < node->inputs.count; i++)
        if (!is_fixed(bounds[i]))
            return false;
    return node->op->is_reshape || node->op->reorders_axes ||
           node_is_among(node, " Identity Gather Slice Expand ReduceMin ReduceMax ReduceSum ");
}

static Bounds fold_bounds(Builder *b, const Node *node, const Bounds *in) {
    if (node_is(node, "Equal"))
        return (Bounds){true,
                        APPLY("And", APPLY("Equal", in[0].low, in[1].high),
                              APPLY("Equal", in[0].high, in[1].low)),
                        APPLY("And", APPLY("LessOrEqual", in[0].low, in[1].high),
                              APPLY("LessOrEqual", in[1].low, in[0].high))};
    bool rises = is_rising(node, in);
    if (!rises && (node->inputs.count > 3 || !is_monotonic(b, node, in)))
        return (Bounds){0};
    Bounds out = {true, fold_at(b, node, in, 0), fold_at(b, node, in, rises ? ~0u : 0)};
    for (unsigned corner = 1; !rises && corner < 1u << node->inputs.count; corner++) {
        int value = fold_at(b, node, in, corner);
        out.low = either(b, "Min", "And", out.low, value);
        out.high = either(b, "Max", "Or", out.high, value);
    }
    return out;
}

void follow_bounds(Site *site) {
    const Node *node = site->node;
    Graph *graph = site->lengths->graph;
    int output = node->outputs.items[0];
    const Tensor *made = &graph->tensors.items[output];
    Bounds in[MOST_INPUTS] = {0};
    if (made->data || node->inputs.count > MOST_INPUTS || node->outputs.count > 1 ||
        shape_elements(&made->shape) > MOST_ELEMENTS)
        return;
    for (int i = 0; i < node->inputs.count; i++)
        if (!(in[i] = bounds_of(site->lengths, node->inputs.items[i])).is_known)
            return;
    Builder builder = builder_for(graph, node, site->lengths->scratch);
    Bounds out = fold_bounds(&builder, node, in);
    if (out.is_known && !failed(builder.status) && graph->tensors.items[out.low].data &&
        graph->tensors.items[out.high].data)
        set_bounds(site->lengths, output, out.low, out.high);
    status_free(builder.status); // bounds are optional
}
