// Graphs inside the model's: the branches of an If, and the bodies of loops and functions.
#include "compiler/frontend/import/importer.h"

#include "ir/graph/builder.h"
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

const Onnx__AttributeProto *import_attribute(const Importer *importer,
                                             const Onnx__NodeProto *stored, const char *name) {
    return import_resolve(importer, find_attribute(stored->attribute, stored->n_attribute, name));
}

// The names of the inner graph's outputs need not be the caller's, which may be the model's.
Status import_hand_out(Importer *outer, const Onnx__NodeProto *caller, const Node *node,
                       Ints tensors) {
    Graph *graph = outer->graph;
    if (caller->n_output > (size_t)tensors.count)
        return FAIL("has too few outputs");
    for (size_t i = 0; i < caller->n_output; i++) {
        Definition *result = wiring_find(&outer->wiring, caller->output[i]);
        if (!result)
            continue;
        result->tensor = graph_add_tensor(graph, arena_printf(graph->arena, "%s", result->name),
                                          TYPE_F32, (Shape){0}, NULL);
        TRY(add_node_with_lengths(outer, caller,
                                  (Node){operator_find("Identity"),
                                         node->name,
                                         outer->opset,
                                         {&tensors.items[i], 1, 1},
                                         {&result->tensor, 1, 1},
                                         .precision = node->precision,
                                         .is_automatic = node->is_automatic}));
    }
    return OK;
}

static Status import_inner(Importer inner, const Node *node, Ints inputs, Ints *out_outputs) {
    int depth = 0;
    for (const Importer *scope = &inner; scope->outer; scope = scope->outer)
        if (++depth > MAX_NESTED_CALLS)
            return FAIL("functions and branches nest more than %d deep", MAX_NESTED_CALLS);
    inner.precision = node->may_be_quantized ? PRECISION_INT8
                      : node->is_automatic   ? PRECISION_AUTO
                                             : node->precision;
    TRY(wiring_trace(inner.onnx, !inner.function, inner.scratch, &inner.wiring));
    if (!inner.function && inner.onnx->n_input != (size_t)inputs.count)
        return FAIL("takes %zu inputs, and is given %d", inner.onnx->n_input, inputs.count);
    for (int i = 0; i < inputs.count && (size_t)i < inner.onnx->n_input; i++) {
        Definition *parameter = wiring_find(&inner.wiring, inner.onnx->input[i]->name);
        if (parameter)
            parameter->tensor = inputs.items[i];
    }
    TRY(import_check_operators(&inner));
    TRY(import_nodes(&inner));
    *out_outputs = (Ints){0};
    for (size_t i = 0; i < inner.onnx->n_output; i++) {
        int tensor;
        TRY(import_tensor(&inner, inner.onnx->output[i]->name, &tensor));
        if (tensor == NO_TENSOR && !inner.function)
            return FAIL("its output %zu has no name", i + 1);
        PUSH(inner.scratch, out_outputs, tensor);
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

Status import_body(Importer *outer, const Onnx__NodeProto *caller, const char *attribute,
                   const Node *node, const char *prefix, Ints inputs, Ints *out_outputs) {
    const Onnx__AttributeProto *body =
        find_attribute(caller->attribute, caller->n_attribute, attribute);
    const char *name = quoted(outer->scratch, node->name);
    *out_outputs = (Ints){0};
    if (!body || !body->g)
        return FAIL("%s %s: %s is missing", caller->op_type, name, attribute);
    Importer inner = inside(outer, caller, NULL);
    inner.onnx = body->g;
    inner.prefix = prefix;
    return status_at(import_inner(inner, node, inputs, out_outputs), "%s %s: %s", caller->op_type,
                     name, attribute);
}

// Both branches run, and each output is chosen from their results.
static Status import_both_branches(Importer *importer, const Onnx__NodeProto *stored,
                                   const Node *node) {
    Ints results[2];
    for (int i = 0; i < 2; i++)
        TRY(import_body(importer, stored, i ? "else_branch" : "then_branch", node, importer->prefix,
                        (Ints){0}, &results[i]));
    Builder builder = builder_for(importer->graph, node, importer->scratch), *b = &builder;
    int condition = build_reshape(b, node->inputs.items[0], (Shape){0});
    bool are_alike = results[0].count == results[1].count;
    for (int i = 0; are_alike && i < results[0].count; i++) {
        results[0].items[i] = choose_with_lengths(&importer->whole->lengths, b, condition,
                                                  results[0].items[i], results[1].items[i]);
        are_alike = results[0].items[i] != NO_TENSOR;
    }
    TRY(builder_finish(b, are_alike ? OK : FAIL("its branches give different shapes")));
    return import_hand_out(importer, stored, node, results[0]);
}

Status import_branch(Importer *importer, const Onnx__NodeProto *stored, const Node *node) {
    const char *name = quoted(importer->scratch, node->name);
    if (node->inputs.count != 1 || node->inputs.items[0] == NO_TENSOR)
        return FAIL("If %s: takes one input", name);
    const Tensor *condition = &importer->graph->tensors.items[node->inputs.items[0]];
    if (shape_elements(&condition->shape) != 1)
        return FAIL("If %s: its condition must be a scalar", name);
    if (!condition->data) {
        Status status = import_both_branches(importer, stored, node);
        if (!failed(status))
            return OK;
        Status refusal = import_refuse_unknown(importer, stored, node, node->inputs.items[0]);
        status = status_at(status, "%s\n  Nor can both branches run", refusal.message);
        status_free(refusal);
        return status;
    }
    Ints results;
    TRY(import_body(importer, stored,
                    tensor_element(condition, 0) != 0 ? "then_branch" : "else_branch", node,
                    importer->prefix, (Ints){0}, &results));
    return status_at(import_hand_out(importer, stored, node, results), "If %s", name);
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
    Ints results;
    Status status = import_inner(inner, node, node->inputs, &results);
    return status_at(failed(status) ? status : import_hand_out(importer, stored, node, results),
                     "function %s", quoted(arena, function->name));
}
