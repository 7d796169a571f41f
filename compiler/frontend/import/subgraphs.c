// Graphs inside the model's: the branch that an If takes, and the bodies of functions.
#include "compiler/frontend/import/importer.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

#include <string.h>

Definition *import_find(Importer **importer, const char *name) {
    for (;; *importer = (*importer)->outer) {
        Definition *definition = wiring_find(&(*importer)->wiring, name);
        if (definition || (*importer)->function || !(*importer)->outer)
            return definition;
    }
}

static const Onnx__AttributeProto *find_attribute(Onnx__AttributeProto *const *attributes,
                                                  size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(or_empty(attributes[i]->name), name))
            return attributes[i];
    return NULL;
}

const Onnx__AttributeProto *import_resolve(const Importer *importer,
                                           const Onnx__AttributeProto *attribute) {
    if (!attribute || !*or_empty(attribute->ref_attr_name))
        return attribute;
    while (importer->outer && !importer->function)
        importer = importer->outer;
    if (!importer->outer)
        return NULL;
    const char *name = attribute->ref_attr_name;
    const Onnx__AttributeProto *given =
        import_resolve(importer->outer, find_attribute(importer->caller->attribute,
                                                       importer->caller->n_attribute, name));
    return given ? given
                 : find_attribute(importer->function->defaults.items,
                                  (size_t)importer->function->defaults.count, name);
}

// The names of the inner graph's outputs need not be the caller's, which may be the model's.
static Status hand_out(Importer *inner, const char *inner_name, Definition *result,
                       const Node *node) {
    Graph *graph = inner->graph;
    int value;
    TRY(import_tensor(inner, inner_name, &value));
    Importer *owner = inner;
    const Definition *source = import_find(&owner, inner_name);
    result->bounded_rows = source ? source->bounded_rows : 0;
    result->tensor = graph_add_tensor(graph, arena_printf(graph->arena, "%s", result->name),
                                      TYPE_F32, (Shape){0}, NULL);
    return graph_add_node(graph, (Node){operator_find("Identity"),
                                        node->name,
                                        inner->opset,
                                        {&value, 1, 1},
                                        {&result->tensor, 1, 1},
                                        .precision = node->precision,
                                        .is_automatic = node->is_automatic});
}

static Status take_in(Importer *inner, const Node *node) {
    const Onnx__NodeProto *caller = inner->caller;
    for (size_t i = 0; inner->function && i < inner->onnx->n_input; i++) {
        Definition *parameter = wiring_find(&inner->wiring, inner->onnx->input[i]->name);
        if (!parameter || i >= caller->n_input)
            continue;
        Importer *owner = inner->outer;
        const Definition *argument = import_find(&owner, caller->input[i]);
        parameter->tensor = node->inputs.items[i];
        parameter->bounded_rows = argument ? argument->bounded_rows : 0;
    }
    if (!inner->function && inner->onnx->n_input)
        return FAIL("a branch takes no inputs");
    return caller->n_output > inner->onnx->n_output ? FAIL("has too few outputs") : OK;
}

static Status import_inner(Importer inner, const Node *node) {
    int depth = 0;
    for (const Importer *scope = &inner; scope->outer; scope = scope->outer)
        if (++depth > MAX_NESTED_CALLS)
            return FAIL("functions and branches nest more than %d deep", MAX_NESTED_CALLS);
    inner.precision = node->may_be_quantized ? PRECISION_INT8
                      : node->is_automatic   ? PRECISION_AUTO
                                             : node->precision;
    TRY(wiring_trace(inner.onnx, !inner.function, inner.scratch, &inner.wiring));
    TRY(take_in(&inner, node));
    TRY(import_check_operators(&inner));
    TRY(import_nodes(&inner));
    for (size_t i = 0; i < inner.caller->n_output; i++) {
        Definition *result = wiring_find(&inner.outer->wiring, inner.caller->output[i]);
        if (result)
            TRY(hand_out(&inner, inner.onnx->output[i]->name, result, node));
    }
    return OK;
}

static Importer inside(Importer *outer, const Onnx__NodeProto *caller, const Function *function) {
    Importer inner = *outer;
    inner.outer = outer;
    inner.caller = caller;
    inner.function = function;
    return inner;
}

Status import_branch(Importer *importer, const Onnx__NodeProto *stored, const Node *node) {
    const char *name = quoted(importer->scratch, node->name);
    if (node->inputs.count != 1 || node->inputs.items[0] == NO_TENSOR)
        return FAIL("If %s: takes one input", name);
    const Tensor *condition = &importer->graph->tensors.items[node->inputs.items[0]];
    if (shape_elements(&condition->shape) != 1)
        return FAIL("If %s: its condition must be a scalar", name);
    if (!condition->data)
        return import_refuse_unknown(importer, stored, node, node->inputs.items[0]);
    const char *which = tensor_element(condition, 0) != 0 ? "then_branch" : "else_branch";
    const Onnx__AttributeProto *branch =
        find_attribute(stored->attribute, stored->n_attribute, which);
    if (!branch || !branch->g)
        return FAIL("If %s: %s is missing", name, which);
    Importer inner = inside(importer, stored, NULL);
    inner.onnx = branch->g;
    return status_at(import_inner(inner, node), "If %s: %s", name, which);
}

static Onnx__ValueInfoProto **as_values(char *const *names, size_t count, Arena *arena) {
    Onnx__ValueInfoProto **values = NEW(arena, Onnx__ValueInfoProto *, count);
    for (size_t i = 0; i < count; i++)
        values[i] = arena_copy(arena, &(Onnx__ValueInfoProto){.name = names[i]}, sizeof **values);
    return values;
}

Status import_call(Importer *importer, const Onnx__NodeProto *stored, const Node *node,
                   const Function *function) {
    const Onnx__FunctionProto *body = function->stored;
    Arena *arena = importer->scratch;
    Onnx__GraphProto graph = {.n_node = body->n_node,
                              .node = body->node,
                              .n_input = body->n_input,
                              .input = as_values(body->input, body->n_input, arena),
                              .n_output = body->n_output,
                              .output = as_values(body->output, body->n_output, arena)};
    Importer inner = inside(importer, stored, function);
    inner.onnx = &graph;
    inner.prefix = arena_printf(arena, "%.500s/", node->name);
    for (size_t i = 0; i < body->n_opset_import; i++) {
        int64_t version = body->opset_import[i]->version;
        if (is_standard_domain(body->opset_import[i]->domain) && version >= OLDEST_OPSET &&
            version <= NEWEST_OPSET)
            inner.opset = (int)version;
    }
    return status_at(import_inner(inner, node), "function %s", quoted(arena, function->name));
}
