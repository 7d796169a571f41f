#include "compiler/frontend/import/outline.h"

#include "compiler/frontend/import/importer.h"
#include "compiler/frontend/import/protobuf/declaration.h"
#include "ir/graph/layout/view.h"
#include "support/core/text.h"

#include <inttypes.h>
#include <string.h>

static const char *describe_shape(const DeclaredShape *declared, Arena *arena) {
    const Shape *shape = &declared->shape;
    if (!shape->rank)
        return declared->has_rank ? "scalar" : "any";
    Text text = text_new(arena);
    for (int axis = 0; axis < shape->rank; axis++) {
        text_printf(&text, "%s", axis ? "," : "[");
        if (shape->dims[axis] != OPEN_SIZE)
            text_printf(&text, "%" PRId64, shape->dims[axis]);
        else
            text_printf(&text, "%s", *declared->symbols[axis] ? declared->symbols[axis] : "?");
    }
    text_printf(&text, "]");
    return text.data;
}

// What cannot be read shows as a question mark.
static Declaration declare(const char *role, const Onnx__ValueInfoProto *stored, Arena *arena,
                           bool *out_is_open) {
    ElementType type;
    DeclaredShape shape;
    Status of_type = read_declared_type(stored->type, &type),
           of_shape = read_declared_shape(stored->type, &shape);
    Declaration declaration = {role, arena_printf(arena, "%s", or_empty(stored->name)),
                               failed(of_type) ? "?" : type_name(type),
                               failed(of_shape) ? "?" : describe_shape(&shape, arena)};
    *out_is_open = !failed(of_shape) && (!shape.has_rank || first_axis_to_fix(&shape) != NO_AXIS);
    status_free(of_type);
    status_free(of_shape);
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
