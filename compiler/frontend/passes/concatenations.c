#include "compiler/frontend/passes/passes.h"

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

Status rejoin_parts(Graph *graph) {
    Arena scratch = {0};
    Status status = OK;
    FOR_EACH (Node, node, graph->nodes)
        if (!failed(status) && node_is(node, "Concat"))
            status = rejoin(graph, node, &scratch);
    arena_free(&scratch);
    return status;
}
