#include "compiler/frontend/passes/patterns/match.h"

Status rewrite_nodes(Graph *graph, Rewrite *rewrite) {
    Arena scratch = {0};
    Matcher matcher = {graph, graph_count_uses(graph, &scratch), graph->tensors.count, &scratch};
    Nodes nodes = graph_take_nodes(graph);
    Status status = OK;
    for (int i = 0; i < nodes.count && !failed(status); i++) {
        Builder builder = builder_for(graph, &nodes.items[i], &scratch);
        if (!rewrite(&matcher, &builder, &nodes.items[i]))
            graph_keep_node(graph, nodes.items[i]);
        status = builder_finish(&builder, OK);
    }
    arena_free(&scratch);
    return status;
}

const Tensor *tensor_at(const Matcher *matcher, int tensor) {
    return &matcher->graph->tensors.items[tensor];
}

const Node *made_by(const Matcher *matcher, int tensor, const char *op) {
    int producer = tensor_at(matcher, tensor)->producer;
    const Node *node = producer == NO_NODE ? NULL : &matcher->graph->nodes.items[producer];
    return node && node_is(node, op) ? node : NULL;
}

int behind_identities(const Matcher *matcher, int tensor) {
    for (const Node *node; (node = made_by(matcher, tensor, "Identity"));)
        tensor = input_of(node, 0);
    return tensor;
}

const Node *made_only_for(const Matcher *matcher, int tensor, const char *op) {
    return tensor < matcher->counted && matcher->uses[tensor] == 1 ? made_by(matcher, tensor, op)
                                                                   : NULL;
}

bool split_scalar(const Matcher *matcher, const Node *node, int *out_other, float *out_value) {
    int lowest = node && (node_is(node, "Add") || node_is(node, "Mul")) ? 0 : 1;
    for (int side = 1; node && node->inputs.count == 2 && side >= lowest; side--) {
        const Tensor *constant = tensor_at(matcher, input_of(node, side));
        int other = input_of(node, 1 - side);
        if (constant->data && type_is_float(constant->type) && constant->type != TYPE_F64 &&
            shape_elements(&constant->shape) == 1 &&
            constant->shape.rank <= tensor_at(matcher, other)->shape.rank) {
            *out_value = (float)tensor_element(constant, 0);
            *out_other = other;
            return true;
        }
    }
    return false;
}
