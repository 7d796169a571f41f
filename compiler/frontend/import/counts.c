// Adds a model's nodes under the rules for lengths that depend on the data, and gives the model an
// output for each count that its user needs.
#include "compiler/frontend/import/importer.h"

#include "compiler/frontend/import/lengths/rules.h"
#include "ir/accuracy/traits.h"
#include "support/core/text.h"

#include <inttypes.h>
#include <string.h>

static const char *count_name(const Importer *importer, int tensor) {
    Graph *graph = importer->graph;
    const char *name = arena_printf(graph->arena, "%s%s_count", importer->prefix,
                                    graph->tensors.items[tensor].name);
    while (wiring_find(&importer->wiring, name))
        name = arena_printf(graph->arena, "%s_", name);
    return name;
}

static void report_count(Importer *importer, const char *subject, int tensor, int axis, int count) {
    Graph *graph = importer->graph;
    PUSH(importer->scratch, &importer->whole->lengths.counts, count);
    graph_note(graph,
               "%s has room for %" PRId64 " rows; the added output %s says how many are real",
               subject, graph->tensors.items[tensor].shape.dims[axis],
               quoted(importer->scratch, graph->tensors.items[count].name));
}

// Each of these three gives its count as a second output. `mask` is from read_unpacked().
static Status add_selection(Importer *importer, Site *site, int mask) {
    Graph *graph = importer->graph;
    Node *node = site->node;
    bool suppresses = node_is(node, "NonMaxSuppression");
    if (node->outputs.count != 1)
        return FAIL("%s %s: must have one output", node->op->name,
                    quoted(importer->scratch, node->name));
    int result = node->outputs.items[0], axis = node_is(node, "NonZero");
    int count = graph_add_tensor(graph, count_name(importer, result), TYPE_I64, (Shape){0}, NULL);
    int chosen =
        mask == NO_TENSOR
            ? result
            : graph_add_tensor(graph, arena_printf(graph->arena, "%s/unpacked", node->name),
                               TYPE_I64, (Shape){0}, NULL);
    node->outputs =
        (Ints){arena_copy(importer->scratch, (int[]){chosen, count}, 2 * sizeof(int)), 2, 2};
    TRY(graph_add_node(graph, *node));
    if (mask != NO_TENSOR) {
        replace_node(site, pack_choices(site, chosen, mask));
        node->outputs.items[0] = result;
        node->outputs.count = 1;
        if (failed(site->b->status))
            return OK;
        TRY(graph_add_node(graph, *node));
        dynamic_for(&importer->whole->lengths, result)->unpacked =
            (Unpacked){UNPACKED_CHOICES, chosen, mask};
    }
    if (graph->tensors.items[count].data && !suppresses)
        return OK;
    if (node_is(node, "Compress"))
        TRY(resolve_axis(node_int(node, "axis", 0), graph->tensors.items[result].shape.rank,
                         &axis));
    if (suppresses)
        report_count(importer,
                     arena_printf(importer->scratch, "NonMaxSuppression %s",
                                  quoted(importer->scratch, node->name)),
                     result, axis, count);
    int scalar = build_reshape(site->b, count, (Shape){0});
    dynamic_for(&importer->whole->lengths, result)->length = (Length){true, axis, .count = scalar};
    return OK;
}

static int first_unknown_parameter(const Graph *graph, const Node *node) {
    for (int i = 0; i < node->inputs.count && i < node->op->max_inputs; i++) {
        int input = node->inputs.items[i];
        if (operator_needs_constant(node->op, i) && input != NO_TENSOR &&
            !graph->tensors.items[input].data)
            return input;
    }
    return NO_TENSOR;
}

static Status apply_rule(const Importer *importer, Site *site, const Onnx__NodeProto *stored) {
    const Node given = *site->node;
    bool has_lengths = false;
    FOR_EACH (const int, input, given.inputs)
        has_lengths |= has_length(&importer->whole->lengths, *input);
    int unknown = first_unknown_parameter(importer->graph, &given);
    if (!has_lengths && unknown == NO_TENSOR)
        return OK;
    Status status = operator_check((Call[]){call_of(importer->graph, &given, importer->scratch)});
    bool is_malformed = failed(status) && unknown == NO_TENSOR;
    status_free(status);
    if (is_malformed)
        return OK; // which adding it will report
    site->node->inputs.items =
        arena_copy(importer->scratch, given.inputs.items, (size_t)given.inputs.count * sizeof(int));
    Rule *rule = rule_for_shapes(&given) ? rule_for_shapes(&given) : rule_for_elements(&given);
    bool has_inputs = given.inputs.count >= given.op->min_inputs;
    for (int i = 0; has_inputs && i < given.op->min_inputs; i++)
        has_inputs = given.inputs.items[i] != NO_TENSOR;
    if (rule && has_inputs && rule(site) &&
        (failed(site->b->status) ||
         first_unknown_parameter(importer->graph, site->node) == NO_TENSOR))
        return OK;
    if (unknown != NO_TENSOR)
        return import_refuse_unknown(importer, stored, &given, unknown);
    return FAIL(
        "%s %s: it would mix in the padding of an axis whose length depends on the data; %s",
        stored->op_type, quoted(importer->scratch, given.name),
        import_way_to_cut(importer, stored));
}

static Status add_node(Importer *importer, Site *site, const Onnx__NodeProto *stored) {
    Node *node = site->node;
    int mask = read_unpacked(site);
    if (!failed(site->b->status))
        TRY(apply_rule(importer, site, stored));
    if (failed(site->b->status))
        return OK;
    if (node_is_among(node, " NonMaxSuppression NonZero Compress "))
        return add_selection(importer, site, mask);
    TRY(graph_add_node(importer->graph, *node));
    FOR_EACH (const int, output, node->outputs)
        if (*output != NO_TENSOR && site->result.is_open)
            dynamic_for(&importer->whole->lengths, *output)->length = site->result;
    if (!site->result.is_open && importer->whole->lengths.by_tensor.count)
        follow_bounds(site);
    return OK;
}

Status add_node_with_lengths(Importer *importer, const Onnx__NodeProto *stored, Node node) {
    const Node given = node;
    Builder builder = builder_for(importer->graph, &given, importer->scratch);
    Site site = {&importer->whole->lengths, &node, .b = &builder};
    Status status = add_node(importer, &site, stored);
    if (!failed(status) && !failed(builder.status))
        follow_unpacked(&site, &given);
    if (!failed(builder.status))
        return status;
    return status_at(builder_finish(&builder, status), "%s %s", given.op->name,
                     quoted(importer->scratch, given.name));
}

Status add_count_outputs(Importer *importer) {
    Graph *graph = importer->graph;
    FOR_EACH (const int, output, graph->outputs) {
        Length length = dynamic_of(&importer->whole->lengths, *output).length;
        Node like = {.name = count_name(importer, *output)};
        bool has_count = false;
        FOR_EACH (const int, count, importer->whole->lengths.counts)
            has_count |= !strcmp(graph->tensors.items[*count].name, like.name);
        if (!length.is_open || has_count)
            continue;
        Builder builder = builder_for(graph, &like, importer->scratch);
        int count = build_reshape(&builder, length.count, (Shape){1, {1}});
        TRY(builder_finish(&builder, OK));
        graph->tensors.items[count].name = like.name;
        report_count(importer,
                     arena_printf(importer->scratch, "output %s",
                                  quoted(importer->scratch, graph->tensors.items[*output].name)),
                     *output, length.axis, count);
    }
    FOR_EACH (const int, count, importer->whole->lengths.counts)
        PUSH(graph->arena, &graph->outputs, *count);
    return OK;
}
