#include "compiler/frontend/import/outline.h"

#include "compiler/frontend/import/importer.h"
#include "compiler/frontend/import/protobuf/tensor.h"
#include "support/core/text.h"

#include <inttypes.h>
#include <string.h>

// An open batch has a default, so it does not count as open.
static const char *describe_shape(const Onnx__TensorShapeProto *shape, Arena *arena,
                                  bool *out_is_open) {
    *out_is_open = !shape;
    if (!shape || !shape->n_dim)
        return shape ? "scalar" : "any";
    Text text = text_new(arena);
    for (size_t axis = 0; axis < shape->n_dim; axis++) {
        const Onnx__TensorShapeProto__Dimension *size = shape->dim[axis];
        text_printf(&text, "%s", axis ? "," : "[");
        if (size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
            size->dim_value >= 0) {
            text_printf(&text, "%" PRId64, size->dim_value);
            continue;
        }
        bool has_name = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        text_printf(&text, "%s", has_name && *size->dim_param ? size->dim_param : "?");
        *out_is_open |= axis || shape->n_dim == 1;
    }
    text_printf(&text, "]");
    return text.data;
}

static Declaration declare(const char *role, const Onnx__ValueInfoProto *stored, Arena *arena,
                           bool *out_is_open) {
    Declaration declaration = {role, arena_printf(arena, "%s", or_empty(stored->name)), "?", "?"};
    *out_is_open = false;
    if (!stored->type || stored->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return declaration;
    ElementType type;
    Status status = element_type_from_onnx(stored->type->tensor_type->elem_type, &type);
    declaration.type = failed(status) ? "?" : type_name(type);
    status_free(status);
    declaration.shape = describe_shape(stored->type->tensor_type->shape, arena, out_is_open);
    return declaration;
}

static bool is_given(const ModelSource *source, const char *input) {
    FOR_EACH (const ShapeChoice, choice, source->shapes)
        if (!choice->input || !strcmp(choice->input, input))
            return true;
    FOR_EACH (const BoundInput, bound, source->binds)
        if (!strcmp(bound->input, input))
            return true;
    return false;
}

static Status outline_graph(const ModelSource *source, const Onnx__GraphProto *onnx, Arena *arena,
                            Outline *outline) {
    Wiring wiring;
    bool is_open;
    TRY(wiring_trace(onnx, false, arena, &wiring));
    for (size_t i = 0; i < onnx->n_input; i++) {
        const Definition *definition = wiring_find(&wiring, onnx->input[i]->name);
        if (!definition || definition->origin != FROM_INPUT)
            continue;
        Declaration input = declare("input", onnx->input[i], arena, &is_open);
        outline->lacks_shape |= is_open && !is_given(source, input.name);
        PUSH(arena, &outline->tensors, input);
    }
    for (size_t i = 0; i < onnx->n_output; i++)
        PUSH(arena, &outline->tensors, declare("output", onnx->output[i], arena, &is_open));
    for (size_t i = 0; i < onnx->n_node; i++)
        PUSH(arena, &outline->operators,
             arena_printf(arena, "%s", or_empty(onnx->node[i]->op_type)));
    return OK;
}

Status import_outline(const ModelSource *source, Arena *arena, Outline *out_outline) {
    Onnx__ModelProto *model;
    *out_outline = (Outline){0};
    TRY(message_read_model(source->path, &model));
    Status status = outline_graph(source, model->graph, arena, out_outline);
    message_free(&model->base);
    return status_at(status, "%s", source->path);
}
