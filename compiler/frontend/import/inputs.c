#include "compiler/frontend/import/importer.h"

#include "compiler/frontend/import/protobuf/declaration.h"
#include "ir/graph/layout/view.h"
#include "support/core/text.h"

#include <inttypes.h>
#include <string.h>

enum { EXAMPLE_SIZE = 640 };

// An input as the model declares it.
typedef struct {
    Definition *definition;
    ElementType type;
    DeclaredShape declared;
    const Shape *choice; // the user's, or NULL
} Input;

typedef ARRAY(Input) Inputs;

static Status read_declaration(const Onnx__TypeProto *type, Input *input) {
    TRY(read_declared_type(type, &input->type));
    return read_declared_shape(type, &input->declared);
}

static Status collect_inputs(const Importer *importer, Inputs *out_inputs) {
    for (size_t i = 0; i < importer->onnx->n_input; i++) {
        const Onnx__ValueInfoProto *stored = importer->onnx->input[i];
        Input input = {.definition = wiring_find(&importer->wiring, stored->name)};
        if (!input.definition)
            return FAIL("input %zu has no name", i + 1);
        if (input.definition->origin != FROM_INPUT)
            continue;
        TRY_AT(read_declaration(stored->type, &input), "input %s",
               quoted(importer->scratch, stored->name));
        PUSH(importer->scratch, out_inputs, input);
    }
    return OK;
}

// `"x" (?x3x?x?), "mask" (1x8)`.
static const char *list_inputs(Arena *arena, const Inputs *inputs) {
    Text text = text_new(arena);
    FOR_EACH (const Input, input, *inputs) {
        text_printf(&text, "%s%s (", text.length ? ", " : "",
                    quoted(arena, input->definition->name));
        for (int axis = 0; axis < input->declared.shape.rank; axis++) {
            int64_t size = input->declared.shape.dims[axis];
            text_printf(&text, "%s%s", axis ? "x" : "",
                        size == OPEN_SIZE ? "?" : arena_printf(arena, "%" PRId64, size));
        }
        text_printf(&text, "%s)",
                    input->declared.shape.rank ? ""
                    : input->declared.has_rank ? "scalar"
                                               : "any shape");
    }
    return inputs->count ? text.data : "none";
}

static void apply_offer(const ShapeChoice *offer, Inputs *inputs) {
    FOR_EACH (Input, input, *inputs)
        if ((offer->input ? !strcmp(offer->input, input->definition->name) : inputs->count == 1) &&
            !input->choice && declared_shape_allows(&input->declared, &offer->shape))
            input->choice = &offer->shape;
}

static const Shape *shape_so_far(const Input *input) {
    return input->choice ? input->choice : &input->declared.shape;
}

// The batch is what the first input has on its first axis.
static void take_one_item(int items, Arena *arena, Inputs *inputs) {
    if (!inputs->count || shape_so_far(inputs->items)->dims[0] != items)
        return;
    FOR_EACH (Input, input, *inputs) {
        Shape *one = arena_copy(arena, shape_so_far(input), sizeof *one);
        if (one->rank && one->dims[0] == items) {
            one->dims[0] = input->declared.shape.dims[0] = 1;
            input->choice = input->choice ? one : NULL;
        }
    }
}

static Status apply_choice(Arena *arena, const ShapeChoice *choice, Inputs *inputs) {
    if (!choice->input && inputs->count != 1)
        return FAIL("--shape must name an input; the inputs are %s", list_inputs(arena, inputs));
    FOR_EACH (Input, input, *inputs) {
        if (choice->input && strcmp(choice->input, input->definition->name))
            continue;
        const char *name = quoted(arena, input->definition->name);
        if (input->choice && !shape_equal(input->choice, &choice->shape))
            return FAIL("--shape gives input %s two shapes", name);
        if (!declared_shape_allows(&input->declared, &choice->shape))
            return FAIL("--shape %s does not fit input %s; the inputs are %s",
                        shape_text(arena, &choice->shape), name, list_inputs(arena, inputs));
        input->choice = &choice->shape;
        return OK;
    }
    return FAIL("--shape names %s, which is not an input; the inputs are %s",
                quoted(arena, or_empty(choice->input)), list_inputs(arena, inputs));
}

// The option that would give the input this shape, ready to paste.
static const char *shape_option(const Importer *importer, const Input *input, const Shape *shape) {
    Arena *arena = importer->scratch;
    const char *value = arena_printf(arena, "%s:%s=%s", importer->source->name,
                                     input->definition->name, shape_text(arena, shape));
    return arena_printf(arena, "--shape %s", shell_word(arena, value));
}

static Status refuse_open(const Importer *importer, const Input *input, int open_axis) {
    Arena *arena = importer->scratch;
    Shape example = input->declared.shape;
    for (int axis = 0; axis < example.rank; axis++)
        if (example.dims[axis] == OPEN_SIZE)
            example.dims[axis] = axis || example.rank == 1 ? EXAMPLE_SIZE : 1;
    const char *symbol = input->declared.symbols[open_axis];
    return FAIL("input %s has an open dimension %s; fix it with %s",
                quoted(arena, input->definition->name),
                *symbol ? quoted(arena, symbol) : arena_printf(arena, "at axis %d", open_axis),
                shape_option(importer, input, &example));
}

// 1, unless the user fixed another input whose batch has the same name.
static int64_t default_batch(const Inputs *inputs, const char *symbol) {
    FOR_EACH (const Input, other, *inputs)
        if (*symbol && other->choice && other->declared.shape.rank &&
            !strcmp(other->declared.symbols[0], symbol))
            return other->choice->dims[0];
    return 1;
}

static Status fix_shape(Importer *importer, const Inputs *inputs, const Input *input,
                        Shape *out_shape) {
    *out_shape = input->choice ? *input->choice : input->declared.shape;
    if (input->choice)
        return OK;
    const char *name = quoted(importer->scratch, input->definition->name);
    if (!input->declared.has_rank)
        return FAIL("input %s has no shape; give it one, as in %s", name,
                    shape_option(importer, input, &(Shape){4, {1, 3, EXAMPLE_SIZE, EXAMPLE_SIZE}}));
    int open_axis = first_axis_to_fix(&input->declared);
    if (open_axis != NO_AXIS)
        return refuse_open(importer, input, open_axis);
    if (out_shape->rank > 1 && out_shape->dims[0] == OPEN_SIZE) {
        Arena *arena = importer->graph->arena;
        out_shape->dims[0] = default_batch(inputs, input->declared.symbols[0]);
        if (!importer->source->items)
            PUSH(arena, importer->notices,
                 arena_printf(
                     arena, "%s: input %s has an open batch, taken as %" PRId64 "; set it with %s",
                     importer->source->path, name, out_shape->dims[0],
                     shape_option(importer, input, out_shape)));
    }
    return OK;
}

Status import_inputs(Importer *importer) {
    Graph *graph = importer->graph;
    Inputs inputs = {0};
    TRY(collect_inputs(importer, &inputs));
    const ModelSource *source = importer->source;
    FOR_EACH (Input, input, inputs) // a shape may be given for one item, or for all
        if (source->items && input->declared.shape.rank > 1 &&
            input->declared.shape.dims[0] == source->items &&
            inputs.items->declared.shape.dims[0] != 1)
            input->declared.shape.dims[0] = OPEN_SIZE;
    FOR_EACH (const ShapeChoice, choice, source->shapes)
        if (choice->is_offer)
            apply_offer(choice, &inputs);
        else
            TRY(apply_choice(importer->scratch, choice, &inputs));
    if (source->items)
        take_one_item(source->items, importer->scratch, &inputs);
    FOR_EACH (const Input, input, inputs) {
        const char *name = arena_printf(graph->arena, "%s", input->definition->name);
        Shape shape;
        TRY(fix_shape(importer, &inputs, input, &shape));
        TRY_AT(shape_check(&shape), "input %s", quoted(importer->scratch, name));
        void *data =
            shape_elements(&shape) ? NULL : arena_alloc(graph->arena, 1, 1); // empty, so known
        input->definition->tensor = graph_add_tensor(graph, name, input->type, shape, data);
        PUSH(graph->arena, &graph->inputs, input->definition->tensor);
    }
    return OK;
}
