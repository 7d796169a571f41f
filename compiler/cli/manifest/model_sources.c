#include "compiler/cli/manifest/model_sources.h"

#include "compiler/frontend/tensors/tensor_file.h"
#include "support/core/text.h"

#include <string.h>
#include <unistd.h>

// The longest of `known` that, with a `=`, starts the operand; or NULL.
static const char *leading_name(const char *operand, Words known) {
    const char *longest = NULL;
    FOR_EACH (const char *, name, known) {
        size_t length = strlen(*name);
        if (!strncmp(operand, *name, length) && operand[length] == '=' &&
            (!longest || length > strlen(longest)))
            longest = *name;
    }
    return longest;
}

static ModelSource parse_operand(const char *operand, Words known, Arena *arena) {
    const char *name = leading_name(operand, known);
    if (name && (access(operand + strlen(name) + 1, F_OK) == 0 || access(operand, F_OK) != 0))
        return (ModelSource){.name = name, .path = operand + strlen(name) + 1};
    // In "runs/lr=0.1/a.onnx", and in any path that exists, the `=` belongs to the path.
    size_t name_length = strcspn(operand, "=/");
    if (operand[name_length] == '=' && access(operand, F_OK) != 0)
        return (ModelSource){.name = arena_printf(arena, "%.*s", (int)name_length, operand),
                             .path = operand + name_length + 1};
    return (ModelSource){.name = default_model_name(arena, operand), .path = operand};
}

Status model_sources_find(ModelSources models, const char *name, Arena *arena,
                          ModelSource **out_model) {
    Words names = {0};
    FOR_EACH (ModelSource, model, models) {
        *out_model = model;
        if (!strcmp(model->name, name))
            return OK;
        PUSH(arena, &names, model->name);
    }
    return FAIL("there is no model %s among %s", quoted(arena, name), listed(arena, names));
}

static Status add_shape(ModelSource *model, ShapeChoice choice, Arena *arena) {
    FOR_EACH (ShapeChoice, other, model->shapes)
        if (!other->input || !choice.input || !strcmp(other->input, choice.input))
            return FAIL("--shape is given twice for an input of %s; give one for each, as "
                        "MODEL:INPUT=SHAPE",
                        quoted(arena, model->name));
    PUSH(arena, &model->shapes, choice);
    return OK;
}

static Status apply_shape(Arguments *arguments, const Binding *binding, ModelSources models,
                          Arena *arena) {
    ShapeChoice choice = {.input = binding->tensor};
    Status status = shape_parse(binding->value, &choice.shape);
    arguments->is_misused = failed(status);
    TRY_AT(status, "--shape");
    ModelSource *model;
    TRY_AT(model_sources_find(models, binding->model, arena, &model), "--shape");
    return add_shape(model, choice, arena);
}

static Status apply_cut(Arguments *arguments, const char *cut, ModelSources models, Arena *arena) {
    const char *colon = strchr(cut, ':');
    if (!colon || !colon[1])
        return MISUSE(arguments, "--cut takes MODEL:TENSOR, not %s", quoted(arena, cut));
    ModelSource *model;
    TRY_AT(model_sources_find(models, arena_printf(arena, "%.*s", (int)(colon - cut), cut), arena,
                              &model),
           "--cut");
    FOR_EACH (const char *, other, model->cuts)
        if (!strcmp(*other, colon + 1))
            return MISUSE(arguments, "--cut names %s twice", quoted(arena, cut));
    PUSH(arena, &model->cuts, colon + 1);
    return OK;
}

// Splits `binding` again, after the longest name of an input that its model has.
static Status resolve_bind(Binding *binding, ModelSources models, Arena *arena) {
    Bindings readings = binding_readings(binding, arena);
    FOR_EACH (ModelSource, model, models) {
        if (readings.count == 1 || strcmp(model->name, binding->model))
            continue;
        InputNames names;
        TRY(import_input_names(model->path, arena, &names));
        FOR_EACH (Binding, reading, readings) {
            *binding = reading->tensor ? *reading : *binding;
            FOR_EACH (const char *, name, names)
                if (reading->tensor && !strcmp(*name, reading->tensor))
                    return OK;
        }
    }
    return OK;
}

static Status apply_bind(Arguments *arguments, Binding *binding, ModelSources models,
                         Arena *arena) {
    TRY(resolve_bind(binding, models, arena));
    if (!binding->tensor)
        return MISUSE(arguments, "--bind takes MODEL:INPUT=FILE, with the input's name");
    ModelSource *model;
    BoundInput bind = {binding->tensor, .path = binding->value};
    TRY_AT(model_sources_find(models, binding->model, arena, &model), "--bind");
    TRY_AT(tensor_file_load(bind.path, arena, &bind.value), "--bind");
    FOR_EACH (BoundInput, other, model->binds)
        if (!strcmp(other->input, bind.input)) {
            *other = bind;
            return OK;
        }
    PUSH(arena, &model->binds, bind);
    return OK;
}

// PRECISION, MODEL=PRECISION or MODEL:NODE=PRECISION.
static Status apply_precision(Arguments *arguments, const char *word, ModelSources models,
                              Arena *arena) {
    const char *equals = strrchr(word, '='), *name = equals ? equals + 1 : word;
    Precision precision;
    if (!precision_parse(name, &precision))
        return MISUSE(arguments, "--precision takes auto, int8, fp16, tf32 or fp32, not %s",
                      quoted(arena, name));
    if (!equals) {
        FOR_EACH (ModelSource, model, models)
            model->precision = precision;
        return OK;
    }
    char *model_name = arena_printf(arena, "%.*s", (int)(equals - word), word),
         *colon = strchr(model_name, ':');
    if (colon)
        *colon = '\0';
    ModelSource *model;
    TRY_AT(model_sources_find(models, model_name, arena, &model), "--precision");
    if (colon)
        PUSH(arena, &model->node_precisions, (NodePrecision){colon + 1, precision});
    else
        model->precision = precision;
    return OK;
}

// These add to what a manifest says. A precision for all models comes before those for one.
static Status apply_settings(Arguments *arguments, ModelSources models, Arena *arena) {
    Words precisions = option_values(arguments, "--precision");
    for (int is_named = 0; is_named <= 1; is_named++)
        FOR_EACH (const char *, word, precisions)
            if ((strchr(*word, '=') != NULL) == is_named)
                TRY(apply_precision(arguments, *word, models, arena));
    Bindings binds;
    TRY(option_bindings(arguments, "--bind", arena, &binds));
    FOR_EACH (Binding, binding, binds)
        TRY(apply_bind(arguments, binding, models, arena));
    return OK;
}

static Status apply_options(Arguments *arguments, ModelSources models, Arena *arena) {
    Bindings shapes;
    TRY(option_bindings(arguments, "--shape", arena, &shapes));
    FOR_EACH (Binding, binding, shapes)
        TRY(apply_shape(arguments, binding, models, arena));
    Words cuts = option_values(arguments, "--cut");
    FOR_EACH (const char *, cut, cuts)
        TRY(apply_cut(arguments, *cut, models, arena));
    return OK;
}

Status model_sources_parse(Arguments *arguments, Arena *arena, ModelSources *out_models) {
    return model_sources_parse_among(arguments, (Words){0}, arena, out_models);
}

Status model_sources_parse_among(Arguments *arguments, Words known, Arena *arena,
                                 ModelSources *out_models) {
    *out_models = (ModelSources){0};
    FOR_EACH (const char *, operand, arguments->operands) {
        ModelSource model = parse_operand(*operand, known, arena);
        model.precision = PRECISION_AUTO;
        if (!*model.name || !*model.path)
            return MISUSE(arguments, "a model is FILE.onnx or NAME=FILE.onnx, not %s",
                          quoted(arena, *operand));
        TRY(check_model_name(&model, *out_models, arena));
        PUSH(arena, out_models, model);
    }
    TRY(apply_options(arguments, *out_models, arena));
    return apply_settings(arguments, *out_models, arena);
}

static void override(ModelSource *model, ModelSource given, Arena *arena) {
    FOR_EACH (ShapeChoice, old, model->shapes) {
        bool is_replaced = false;
        FOR_EACH (ShapeChoice, new, given.shapes)
            is_replaced |= !old->input || !new->input || !strcmp(old->input, new->input);
        if (!is_replaced)
            PUSH(arena, &given.shapes, *old);
    }
    model->shapes = given.shapes;
    if (given.cuts.count)
        model->cuts = given.cuts;
}

Status model_sources_override(Arguments *arguments, ModelSources models, Arena *arena) {
    ModelSources given = {0};
    FOR_EACH (ModelSource, model, models)
        PUSH(arena, &given, (ModelSource){.name = model->name});
    TRY(apply_options(arguments, given, arena));
    for (int i = 0; i < given.count; i++)
        override(&models.items[i], given.items[i], arena);
    return apply_settings(arguments, models, arena);
}
