#include "compiler/frontend/passes/passes.h"

#include "ir/graph/operator.h"

static Node *producer_named(const Graph *graph, int tensor, const char *name) {
    int producer = graph->tensors.items[tensor].producer;
    return producer != NO_NODE && node_is(&graph->nodes.items[producer], name)
               ? &graph->nodes.items[producer]
               : NULL;
}

// Optimisers flatten a batch of matrices for Gemm, and restore it after. That Reshape would stand
// between the product and its epilogue.
static void unflatten_gemm(Graph *graph, const Node *restoring, const int *uses) {
    Tensor *tensors = graph->tensors.items;
    int flat = restoring->inputs.items[0];
    Node *gemm = producer_named(graph, flat, "Gemm");
    const Node *flattening = gemm ? producer_named(graph, gemm->inputs.items[0], "Reshape") : NULL;
    if (!flattening || uses[flat] != 1 || node_int(gemm, "transA", 0) ||
        !tensors[gemm->inputs.items[1]].data)
        return;
    int bias = gemm->inputs.count > 2 ? gemm->inputs.items[2] : NO_TENSOR;
    Shape shape = tensors[flattening->inputs.items[0]].shape;
    if (shape.rank < 3 || tensors[flat].shape.rank != 2 ||
        shape.dims[shape.rank - 1] != tensors[gemm->inputs.items[0]].shape.dims[1] ||
        (bias != NO_TENSOR && tensors[bias].shape.rank > 1))
        return;
    shape.dims[shape.rank - 1] = tensors[flat].shape.dims[1];
    if (!shape_equal(&shape, &tensors[restoring->outputs.items[0]].shape))
        return;
    gemm->inputs.items[0] = flattening->inputs.items[0];
    gemm->opset = NEWEST_OPSET;
    tensors[flat].shape = shape;
}

void convert_matmuls(Graph *graph) {
    const int *uses = graph_count_uses(graph, graph->arena);
    FOR_EACH (Node, node, graph->nodes) {
        if (node_is(node, "Reshape"))
            unflatten_gemm(graph, node, uses);
        if (!node_is(node, "MatMul"))
            continue;
        const Tensor *a = &graph->tensors.items[node->inputs.items[0]];
        const Tensor *b = &graph->tensors.items[node->inputs.items[1]];
        if (a->shape.rank >= 2 && b->shape.rank == 2 && b->data) {
            node->op = operator_find("Gemm");
            node->opset = NEWEST_OPSET; // whose Gemm takes a batch of matrices
        }
    }
}
