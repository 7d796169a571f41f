// YOLO's exporters spell the mean under a softmax as a convolution with one filter. As a product it
// would need copies to NHWC and back, and fill one column of a tile.
#include "compiler/frontend/passes/passes.h"
#include "compiler/frontend/passes/patterns/match.h"

static bool lists_only(const Node *node, const char *name, int64_t value) {
    const Attribute *list = node_attribute(node, name);
    for (int i = 0; list && i < list->count; i++)
        if (list->ints[i] != value)
            return false;
    return true;
}

static bool is_sum_over_channels(const Matcher *matcher, const Node *node) {
    if (!node_is(node, "Conv") || (node->inputs.count > 2 && input_of(node, 2) != NO_TENSOR))
        return false;
    const Tensor *filter = tensor_at(matcher, input_of(node, 1));
    return filter->data && filter->type == TYPE_F32 &&
           shape_elements(&filter->shape) == filter->shape.dims[1] &&
           lists_only(node, "strides", 1) && lists_only(node, "pads", 0);
}

// Conv(Softmax), with or without a Transpose between, which then follows the sum.
static bool rewrite(const Matcher *matcher, Builder *b, const Node *node) {
    if (!is_sum_over_channels(matcher, node))
        return false;
    const Node *found = made_only_for(matcher, input_of(node, 0), "Transpose");
    Node transpose = found ? *found : (Node){0}; // building moves the graph's nodes
    const Attribute *order = found ? node_attribute(found, "perm") : NULL;
    int shares = input_of(order ? found : node, 0);
    if ((order && !order->count) || !made_only_for(matcher, shares, "Softmax"))
        return false;
    Shape along = shape_of(b, shares);
    int axis = order ? (int)(order->ints[1] + along.rank) % along.rank : 1;
    for (int other = 0; other < along.rank; other++)
        along.dims[other] = other == axis ? along.dims[other] : 1;
    int terms = APPLY("Mul", shares, build_reshape(b, input_of(node, 1), along));
    int sum = build_reduce(b, "ReduceSum", terms, axes_range(axis, axis + 1), true);
    build_output(b, 0, order ? build_again(b, &transpose, 0, sum) : sum);
    return true;
}

Status expand_soft_argmaxes(Graph *graph) {
    return rewrite_nodes(graph, rewrite);
}
