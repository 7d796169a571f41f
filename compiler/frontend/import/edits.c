// --cut and --bind, made in the stored graph so that a bundle's copy of the model has them too.
#include "compiler/frontend/import/importer.h"

#include "compiler/frontend/import/protobuf/declaration.h"
#include "compiler/frontend/import/protobuf/tensor.h"
#include "support/core/text.h"

#include <stdlib.h>
#include <string.h>

// Its parts belong to the message, which frees them.
static void *owned_copy(const void *data, size_t bytes) {
    void *copy = malloc(bytes);
    if (!copy)
        exit_out_of_memory(bytes);
    return memcpy(copy, data, bytes);
}

static void apply_cuts(const ModelSource *source, Onnx__GraphProto *graph) {
    if (!source->cuts.count)
        return;
    for (size_t i = 0; i < graph->n_output; i++)
        message_free(&graph->output[i]->base);
    free(graph->output);
    graph->n_output = (size_t)source->cuts.count;
    graph->output = owned_copy(source->cuts.items, graph->n_output * sizeof(void *));
    for (size_t i = 0; i < graph->n_output; i++) {
        Onnx__ValueInfoProto output = ONNX__VALUE_INFO_PROTO__INIT;
        output.name = owned_copy(source->cuts.items[i], strlen(source->cuts.items[i]) + 1);
        graph->output[i] = owned_copy(&output, sizeof output);
    }
}

static Status check_fit(const Onnx__TypeProto *type, const Tensor *value, Arena *arena) {
    ElementType wanted;
    TRY(read_declared_type(type, &wanted));
    if (wanted != value->type)
        return FAIL(
            "the file has the type %s, but the input is %s; convert it with .astype(\"%s\")",
            type_name(value->type), type_name(wanted), type_name(wanted));
    DeclaredShape declared;
    TRY(read_declared_shape(type, &declared));
    return declared_shape_allows(&declared, &value->shape)
               ? OK
               : FAIL("the file has the shape %s, which does not fit the input",
                      shape_text(arena, &value->shape));
}

// An input with a default value has an initializer already, which the new one replaces.
static void store_initializer(Onnx__GraphProto *graph, const BoundInput *bind, Arena *arena) {
    Tensor value = bind->value;
    value.name = bind->input;
    Onnx__TensorProto stored = tensor_to_onnx(&value, arena);
    size_t kept = 0;
    Onnx__TensorProto **all = NEW(arena, Onnx__TensorProto *, graph->n_initializer + 1);
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (strcmp(or_empty(graph->initializer[i]->name), bind->input))
            all[kept++] = graph->initializer[i];
        else
            message_free(&graph->initializer[i]->base);
    all[kept++] = (Onnx__TensorProto *)message_copy(&stored.base);
    free(graph->initializer);
    graph->initializer = owned_copy(all, kept * sizeof *all);
    graph->n_initializer = kept;
}

static Status apply_bind(const BoundInput *bind, Onnx__GraphProto *graph, Arena *arena) {
    Text names = text_new(arena);
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = or_empty(graph->input[i]->name);
        text_printf(&names, "%s%s", i ? ", " : "", quoted(arena, name));
        if (strcmp(name, bind->input))
            continue;
        TRY_AT(check_fit(graph->input[i]->type, &bind->value, arena), "--bind of %s to %s",
               quoted(arena, name), bind->path);
        store_initializer(graph, bind, arena);
        message_free(&graph->input[i]->base);
        memmove(graph->input + i, graph->input + i + 1,
                (--graph->n_input - i) * sizeof *graph->input);
        return OK;
    }
    return FAIL("--bind names %s, which is not an input; the inputs are %s",
                quoted(arena, bind->input), names.length ? names.data : "none");
}

Status import_apply_options(const ModelSource *source, Onnx__GraphProto *graph) {
    apply_cuts(source, graph);
    Arena scratch = {0};
    Status status = OK;
    for (int i = 0; i < source->binds.count && !failed(status); i++)
        status = apply_bind(&source->binds.items[i], graph, &scratch);
    arena_free(&scratch);
    return status;
}
