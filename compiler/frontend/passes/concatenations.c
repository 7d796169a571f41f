#include "compiler/frontend/passes/passes.h"

#include "ir/graph/operator.h"
#include "ir/operators/movement/slice.h"

// A range along one axis of `whole`, with all of its other axes.
typedef struct {
    int whole; // NO_TENSOR for a tensor that is no such part
    int64_t first, end;
} Part;

static Status find_part(Graph *graph, int tensor, int axis, Arena *scratch, Part *out_part) {
    *out_part = (Part){NO_TENSOR, 0, 0};
    int producer = graph->tensors.items[tensor].producer, output = 0;
    const Node *node = producer == NO_NODE ? NULL : &graph->nodes.items[producer];
    if (!node || !(node_is(node, "Split") || node_is(node, "Slice")))
        return OK;
    while (node->outputs.items[output] != tensor)
        output++;
    Call call = call_of(graph, node, scratch);
    Slice slice;
    TRY(slice_decode(&call, output, &slice));
    for (int i = 0; i < slice.shape.rank; i++)
        if (slice.step[i] != 1 ||
            (i != axis && slice.shape.dims[i] != call_input(&call, 0)->shape.dims[i]))
            return OK;
    *out_part = (Part){node->inputs.items[0], slice.start[axis],
                       slice.start[axis] + slice.shape.dims[axis]};
    return OK;
}

static Status rejoin(Graph *graph, Node *node, Arena *scratch) {
    int rank = graph->tensors.items[node->outputs.items[0]].shape.rank,
        axis = (int)(node_int(node, "axis", 0) + rank) % rank;
    Ints inputs = {0};
    Part run = {NO_TENSOR, 0, 0}, part; // of the inputs from `run_start` on
    int run_start = 0;
    FOR_EACH (int, input, node->inputs) {
        TRY(find_part(graph, *input, axis, scratch, &part));
        if (part.whole == run.whole && part.first == run.end) {
            run.end = part.end;
        } else {
            run = part;
            run_start = inputs.count;
        }
        PUSH(graph->arena, &inputs, *input);
        if (run.whole != NO_TENSOR && run.first == 0 &&
            run.end == graph->tensors.items[run.whole].shape.dims[axis]) {
            inputs.items[run_start] = run.whole;
            inputs.count = run_start + 1;
        }
    }
    node->inputs = inputs;
    return OK;
}

static Status take_joined_input(Graph *graph, Node *slice, Arena *scratch) {
    int producer = graph->tensors.items[slice->inputs.items[0]].producer;
    if (producer == NO_NODE || !node_is(&graph->nodes.items[producer], "Concat"))
        return OK;
    const Node *concat = &graph->nodes.items[producer];
    int rank = graph->tensors.items[slice->outputs.items[0]].shape.rank,
        axis = (int)(node_int(concat, "axis", 0) + rank) % rank;
    Part part;
    TRY(find_part(graph, slice->outputs.items[0], axis, scratch, &part));
    int64_t first = 0;
    FOR_EACH (const int, input, concat->inputs) {
        int64_t end = first + graph->tensors.items[*input].shape.dims[axis];
        if (part.whole != NO_TENSOR && part.first == first && part.end == end &&
            !graph->tensors.items[*input].data) {
            slice->op = operator_find("Identity");
            slice->inputs.items[0] = *input;
            slice->inputs.count = 1;
            slice->attributes.count = 0;
        }
        first = end;
    }
    return OK;
}

Status rejoin_parts(Graph *graph) {
    Arena scratch = {0};
    Status status = OK;
    FOR_EACH (Node, node, graph->nodes)
        if (!failed(status) && node_is(node, "Concat"))
            status = rejoin(graph, node, &scratch);
        else if (!failed(status) && node_is(node, "Slice"))
            status = take_joined_input(graph, node, &scratch);
    arena_free(&scratch);
    return status;
}
