#include "compiler/frontend/import/importer.h"

#include "compiler/frontend/import/protobuf/tensor.h"
#include "ir/graph/operator.h"
#include "support/core/text.h"

#include <string.h>

// A function's tensors are read again at each call.
static Status convert_tensor(const Importer *importer, Onnx__TensorProto *stored,
                             Tensor *out_tensor) {
    Graph *graph = importer->graph;
    TRY(tensor_from_onnx(importer->source->path, stored, graph->arena, out_tensor));
    if (importer->outer)
        return graph_count_folded(graph, out_tensor);
    graph->stored_elements += (double)shape_elements(&out_tensor->shape);
    if (!importer->whole->functions.count)
        tensor_release_data(stored);
    return OK;
}

static Status load_initializer(Importer *importer, Definition *definition) {
    if (definition->origin != FROM_INITIALIZER)
        return FAIL("sparse tensors are not supported; store it dense");
    Tensor loaded;
    TRY(convert_tensor(importer, importer->onnx->initializer[definition->index], &loaded));
    definition->tensor =
        graph_add_tensor(importer->graph, loaded.name, loaded.type, loaded.shape, loaded.data);
    return OK;
}

Status import_tensor(Importer *importer, const char *name, int *out_tensor) {
    Definition *definition = import_find(&importer, name);
    *out_tensor = NO_TENSOR;
    if (!definition)
        return *or_empty(name) ? FAIL("nothing defines %s", quoted(importer->scratch, name)) : OK;
    if (definition->tensor == NO_TENSOR && definition->origin < FROM_INPUT)
        TRY_AT(load_initializer(importer, definition), "initializer %s",
               quoted(importer->scratch, name));
    *out_tensor = definition->tensor;
    return OK;
}

static Attribute ints_attribute(Arena *arena, const int64_t *ints, size_t count) {
    return (Attribute){.kind = ATTRIBUTE_INTS,
                       .count = (int)count,
                       .ints = arena_copy(arena, ints, count * sizeof *ints)};
}

static Attribute floats_attribute(Arena *arena, const float *floats, size_t count) {
    return (Attribute){.kind = ATTRIBUTE_FLOATS,
                       .count = (int)count,
                       .floats = arena_copy(arena, floats, count * sizeof *floats)};
}

// Several become one, with commas between.
static Attribute string_attribute(Arena *arena, const ProtobufCBinaryData *strings, size_t count) {
    Text text = text_new(arena);
    for (size_t i = 0; i < count; i++) {
        text_append(&text, ",", i > 0);
        text_append(&text, strings[i].data, strings[i].len);
    }
    return (Attribute){.kind = ATTRIBUTE_STRING, .count = 1, .string = text.data};
}

static Status tensor_attribute(const Importer *importer, Onnx__TensorProto *stored,
                               Attribute *out_attribute) {
    if (!stored)
        return FAIL("holds no tensor");
    Tensor *tensor = NEW(importer->graph->arena, Tensor, 1);
    *out_attribute = (Attribute){.kind = ATTRIBUTE_TENSOR, .count = 1, .tensor = tensor};
    return convert_tensor(importer, stored, tensor);
}

static Status read_attribute(const Importer *importer, const Onnx__AttributeProto *stored,
                             Attribute *out_attribute) {
    Arena *arena = importer->graph->arena;
#define STORED_AS(kind) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##kind
    switch (stored->type) {
    case STORED_AS(INT): *out_attribute = ints_attribute(arena, &stored->i, 1); break;
    case STORED_AS(INTS):
        *out_attribute = ints_attribute(arena, stored->ints, stored->n_ints);
        break;
    case STORED_AS(FLOAT): *out_attribute = floats_attribute(arena, &stored->f, 1); break;
    case STORED_AS(FLOATS):
        *out_attribute = floats_attribute(arena, stored->floats, stored->n_floats);
        break;
    case STORED_AS(STRING): *out_attribute = string_attribute(arena, &stored->s, 1); break;
    case STORED_AS(STRINGS):
        *out_attribute = string_attribute(arena, stored->strings, stored->n_strings);
        break;
    case STORED_AS(TENSOR): TRY(tensor_attribute(importer, stored->t, out_attribute)); break;
    default: return FAIL("only numbers, strings, lists of those or a dense tensor are supported");
    }
#undef STORED_AS
    return OK;
}

static Status read_attributes(const Importer *importer, const Onnx__NodeProto *stored, Node *node) {
    for (size_t i = 0; i < stored->n_attribute; i++) {
        const char *name = or_empty(stored->attribute[i]->name);
        const Onnx__AttributeProto *value = import_resolve(importer, stored->attribute[i]);
        if (!value || !strncmp(name, "__", 2)) // ONNX reserves these for tools' own notes
            continue;
        Attribute attribute = {0};
        TRY_AT(read_attribute(importer, value, &attribute), "%s %s: attribute %s", node->op->name,
               quoted(importer->scratch, node->name), quoted(importer->scratch, name));
        attribute.name = arena_printf(importer->graph->arena, "%s", name);
        PUSH(importer->graph->arena, &node->attributes, attribute);
    }
    return OK;
}

// An optional output that nothing reads is left out.
static void add_outputs(Importer *importer, const Onnx__NodeProto *stored, Node *node) {
    Graph *graph = importer->graph;
    size_t count = stored->n_output;
    while (!node->op->has_many_outputs && count && !*stored->output[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        Definition *definition = wiring_find(&importer->wiring, stored->output[i]);
        int tensor = NO_TENSOR;
        if (i == 0 || node->op->has_many_outputs || (definition && definition->is_needed))
            tensor = graph_add_tensor(graph, arena_printf(graph->arena, "%s", stored->output[i]),
                                      TYPE_F32, (Shape){0}, NULL);
        if (definition)
            definition->tensor = tensor;
        PUSH(importer->scratch, &node->outputs, tensor);
    }
}

static bool matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == *name) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

static Precision precision_of(const Importer *importer, const char *name) {
    Precision precision = importer->precision;
    for (int i = 0; i < importer->source->node_precisions.count; i++) {
        const NodePrecision *choice = &importer->source->node_precisions.items[i];
        if (matches(choice->pattern, name)) {
            precision = choice->precision;
            importer->whole->pattern_has_matched[i] = true;
        }
    }
    return precision;
}

static Status import_node(Importer *importer, const Onnx__NodeProto *stored) {
    Graph *graph = importer->graph;
    Node node = {.name =
                     arena_printf(graph->arena, "%s%s", importer->prefix, onnx_node_name(stored)),
                 .opset = importer->opset};
    Precision precision = precision_of(importer, node.name);
    node.is_automatic = precision >= PRECISION_AUTO;
    node.may_be_quantized = precision == PRECISION_INT8;
    node.precision = node.is_automatic ? PRECISION_FP16 : precision;
    for (size_t i = 0; i < stored->n_input; i++) {
        int tensor;
        TRY(import_tensor(importer, stored->input[i], &tensor));
        PUSH(importer->scratch, &node.inputs, tensor);
    }
    const Function *function = functions_find(&importer->whole->functions, stored);
    if (function)
        return import_call(importer, stored, &node, function);
    node.op = operator_of(stored, importer->scratch);
    if (node_is(&node, "If"))
        return import_branch(importer, stored, &node);
    if (node_is(&node, "Loop"))
        return import_loop(importer, stored, &node);
    if (node_is(&node, "Scan"))
        return import_scan(importer, stored, &node);
    TRY(read_attributes(importer, stored, &node));
    add_outputs(importer, stored, &node);
    return add_node_with_lengths(importer, stored, node);
}

Status import_nodes(Importer *importer) {
    FOR_EACH (const int, node, importer->wiring.order)
        TRY(import_node(importer, importer->onnx->node[*node]));
    return OK;
}
