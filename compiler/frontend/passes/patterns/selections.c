// The small nodes around a suppression or a gather, each of which would be a link of the chain.
#include "compiler/frontend/passes/passes.h"
#include "compiler/frontend/passes/patterns/match.h"

#include <math.h>

static int behind_reshapes(const Matcher *matcher, int tensor) {
    for (;;) {
        int producer = tensor_at(matcher, tensor)->producer;
        if (producer == NO_NODE || !matcher->graph->nodes.items[producer].op->is_reshape)
            return tensor;
        tensor = input_of(&matcher->graph->nodes.items[producer], 0);
    }
}

static int64_t elements_of(const Matcher *matcher, int tensor) {
    return shape_elements(&tensor_at(matcher, tensor)->shape);
}

static bool is_minus_infinity(const Tensor *tensor) {
    return tensor->data && shape_elements(&tensor->shape) == 1 &&
           tensor_element(tensor, 0) == -INFINITY;
}

// Suppress(boxes, Where(scores > limit, scores, -inf))
static bool take_threshold(const Matcher *matcher, Builder *b, const Node *node) {
    int masked = behind_reshapes(matcher, input_of(node, 1)), scores;
    float limit;
    const Node *where = made_by(matcher, masked, "Where");
    const Node *test = where ? made_by(matcher, input_of(where, 0), "Greater") : NULL;
    if (!test || !split_scalar(matcher, test, &scores, &limit) || isnan(limit) ||
        !is_minus_infinity(tensor_at(matcher, input_of(where, 2))) ||
        behind_reshapes(matcher, scores) != behind_reshapes(matcher, input_of(where, 1)) ||
        elements_of(matcher, scores) != elements_of(matcher, masked))
        return false;
    Node like = build_attribute(b, "count", node_int(node, "count", 0));
    node_set_float(b->graph->arena, &like, "overlap", node_float(node, "overlap", 0));
    node_set_float(b->graph->arena, &like, "score", fmaxf(node_float(node, "score", 0), limit));
    scores = build_reshape(b, scores, shape_of(b, input_of(node, 1)));
    build_output(b, 0, APPLY_LIKE("Suppress", &like, input_of(node, 0), scores));
    return true;
}

// Reshape(Gather(vector, computed indices))
static bool reshape_indices(const Matcher *matcher, Builder *b, const Node *node) {
    const Node *gather = made_only_for(matcher, input_of(node, 0), "Gather");
    if (!gather || tensor_at(matcher, input_of(gather, 0))->shape.rank != 1 ||
        tensor_at(matcher, input_of(gather, 1))->data)
        return false;
    Node copy = *gather;                                    // building moves the graph's nodes
    Builder own = builder_for(b->graph, &copy, b->scratch); // an index's error names the Gather
    int indices = build_reshape(&own, input_of(&copy, 1), shape_of(b, node->outputs.items[0]));
    int gathered = build_again(&own, &copy, 1, indices);
    b->status = builder_finish(&own, OK);
    build_output(b, 0, gathered);
    return true;
}

static bool rewrite(const Matcher *matcher, Builder *b, const Node *node) {
    if (node_is(node, "Suppress"))
        return take_threshold(matcher, b, node);
    return node->op->is_reshape && !node_is(node, "Identity") && reshape_indices(matcher, b, node);
}

Status shorten_selections(Graph *graph) {
    return rewrite_nodes(graph, rewrite);
}
