#include "compiler/frontend/passes/passes.h"

#include "ir/graph/builder.h"

// The Gather from a vector, by computed indices, that only this reshape reads, or NULL.
static const Node *reshaped_gather(const Graph *graph, const Node *node, const int *uses,
                                   int counted) {
    int source = node->op->is_reshape ? node->inputs.items[0] : NO_TENSOR;
    if (source == NO_TENSOR || source >= counted || uses[source] != 1 ||
        graph->tensors.items[source].producer == NO_NODE)
        return NULL;
    const Node *gather = &graph->nodes.items[graph->tensors.items[source].producer];
    if (!node_is(gather, "Gather") || graph->tensors.items[gather->inputs.items[1]].data)
        return NULL;
    return graph->tensors.items[gather->inputs.items[0]].shape.rank == 1 ? gather : NULL;
}

Status reshape_indices(Graph *graph) {
    Arena scratch = {0};
    Status status = OK;
    const int *uses = graph_count_uses(graph, &scratch);
    int counted = graph->tensors.count;
    Nodes nodes = graph_take_nodes(graph);
    for (const Node *node = nodes.items; node < nodes.items + nodes.count && !failed(status);
         node++) {
        const Node *found = reshaped_gather(graph, node, uses, counted);
        if (!found) {
            graph_keep_node(graph, *node);
            continue;
        }
        Node gather = *found;
        Builder b = builder_for(graph, &gather, &scratch);
        int indices =
            build_reshape(&b, gather.inputs.items[1], shape_of(&b, node->outputs.items[0]));
        status = builder_finish(&b, OK);
        gather.inputs.items =
            arena_copy(graph->arena, (int[]){gather.inputs.items[0], indices}, 2 * sizeof(int));
        gather.outputs = node->outputs;
        graph_keep_node(graph, gather);
    }
    arena_free(&scratch);
    return status;
}
