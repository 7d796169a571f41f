#include "ir/lower/lower.h"

#include "ir/lower/steps/state.h"
#include "support/core/text.h"

Status take_refusal(Lowering *lowering) {
    Status refusal = lowering->refusal;
    lowering->refusal = OK;
    return refusal;
}

void work_on(Lowering *lowering, const char *name) {
    lowering->name = arena_printf(lowering->program->arena, "%s", name);
}

static bool is_empty(const Call *call, int tensor) {
    return tensor == NO_TENSOR || !shape_elements(&call->tensors[tensor].shape);
}

static bool makes_nothing(const Call *call) {
    FOR_EACH (int, output, call->node->outputs)
        if (!is_empty(call, *output))
            return false;
    return true;
}

static Status check_node(const Call *call) {
    const Node *node = call->node;
    if (!node->op->lower && !node->op->formula)
        return FAIL(
            "is supported only with constant parameters; export the model with them folded");
    for (int i = 0; !node->op->place && i < 2 && i < node->inputs.count; i++)
        if (call_input(call, i) && operator_reads(node->op, i) &&
            !(node->op->constant_inputs & INPUT(i)) && is_empty(call, node->inputs.items[i]))
            return FAIL("its input %s has no elements", call_describe(call, call_input(call, i)));
    return OK;
}

static Status at_node(const Lowering *lowering, const Node *node, Status status) {
    if (!failed(status))
        return OK;
    return status_at(status, "%s node %s", node->op->name, quoted(lowering->scratch, node->name));
}

// From the last node to the first, since destinations are handed from readers to writers.
static Status check_and_place(Lowering *lowering) {
    for (int i = lowering->graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = &lowering->graph->nodes.items[i];
        Call call = call_of(lowering->graph, node, lowering->scratch);
        if (makes_nothing(&call))
            continue;
        TRY(at_node(lowering, node, check_node(&call)));
        if (!node->op->place)
            continue;
        work_on(lowering, node->name);
        TRY(at_node(lowering, node, node->op->place(lowering, &call)));
        TRY(at_node(lowering, node, take_refusal(lowering)));
    }
    return OK;
}

static bool reads_stored_bytes(const Lowering *lowering, const Call *call) {
    const Node *node = call->node;
    const View *input = &lowering->values[node->inputs.items[0]].view;
    return input->buffer != NO_BUFFER && lower_storage_of(lowering, input) == STORAGE_QUANTIZED &&
           node->precision == PRECISION_FP16 && node->op->takes_bytes &&
           node->op->takes_bytes(call);
}

static Status lower_node(Lowering *lowering, const Node *node, const Chain *chain) {
    lowering->chain = chain->members.count ? chain : NULL;
    lowering->checks_input = node_is(node, "CheckRange");
    if (lowering->chain && chain->anchor != NO_NODE)
        node = &lowering->graph->nodes.items[chain->anchor];
    Call call = call_of(lowering->graph, node, lowering->scratch);
    if (makes_nothing(&call))
        return OK;
    work_on(lowering, node->name);
    lowering->precision = node->precision;
    lowering->is_double = call_input(&call, 0)->type == TYPE_F64;
    lowering->takes_bytes = reads_stored_bytes(lowering, &call);
    Status status = node->op->lower ? node->op->lower(lowering, &call) : OK;
    // An anchor that turned out to be a view has left its chain behind.
    if (!failed(status) && !failed(lowering->refusal) && lowering->chain)
        lower_chain(lowering);
    return at_node(lowering, node, failed(status) ? status : take_refusal(lowering));
}

static Status lower_all(Lowering *lowering, bool is_for_tiles) {
    const Graph *graph = lowering->graph;
    View *outputs = NEW(lowering->scratch, View, graph->outputs.count);
    TRY(add_ports(lowering, outputs));
    TRY(check_and_place(lowering));
    Fusion fusion =
        fuse_epilogues(graph, lowering->uses, lowering->formats, is_for_tiles, lowering->scratch);
    for (int i = 0; i < graph->nodes.count; i++)
        if (!fusion.is_absorbed[i] &&
            (is_for_tiles || !node_is(&graph->nodes.items[i], "CheckRange")))
            TRY(lower_node(lowering, &graph->nodes.items[i], &fusion.chains[i]));
    lowering->is_double = lowering->takes_bytes = lowering->checks_input = false;
    return fill_outputs(lowering, outputs);
}

static Status append_model(const Graph *graph, Repetition repetition, bool is_for_tiles,
                           Program *program) {
    if (!graph->outputs.count)
        return FAIL("has no outputs");
    Arena scratch = {0};
    Format *formats = choose_formats(graph, &scratch);
    choose_quantized_formats(graph, !is_for_tiles, &scratch, formats);
    PUSH(program->arena, &program->models,
         (Model){arena_printf(program->arena, "%s", graph->name),
                 .first_step = program->steps.count, .repetition = repetition});
    Lowering lowering = {graph,    program,
                         &scratch, graph_count_uses(graph, &scratch),
                         formats,  .values = NEW(&scratch, Value, graph->tensors.count)};
    for (Value *value = lowering.values; value < lowering.values + graph->tensors.count; value++)
        value->view.buffer = value->destination.buffer = value->image.buffer = NO_BUFFER;
    Status status = lower_all(&lowering, is_for_tiles);
    status_free(lowering.refusal);
    arena_free(&scratch);
    return status;
}

Status lower_graph(const Graph *graph, Program *program) {
    return append_model(graph, (Repetition){0}, true, program);
}

Status lower_graph_to_repeat(const Graph *graph, Repetition repetition, Program *program) {
    return append_model(graph, repetition, true, program);
}

Status lower_graph_for_libraries(const Graph *graph, Program *program) {
    return append_model(graph, (Repetition){0}, false, program);
}
