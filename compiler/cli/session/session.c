#include "compiler/cli/session/session.h"

#include "compiler/cli/folder/report.h"
#include "support/core/text.h"
#include "support/terminal/console.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

Status session_run(const char *folder, SessionBody *body, Arguments *arguments, Arena *arena) {
    const char *path = path_join(arena, folder, BUNDLE_FILE);
    if (access(folder, F_OK) != 0)
        return FAIL("%s: cannot open it: %s", folder, strerror(errno));
    if (access(path, F_OK) != 0 && errno != EACCES)
        return FAIL("%s: is not a bundle's folder, as it has no " BUNDLE_FILE
                    "; make one with `weft compile MODEL.onnx -o DIR`",
                    folder);
    Session session = {.arena = arena, .folder = folder, .models = WEFT_ALL_MODELS};
    WeftError error;
    if (!weft_bundle_open(path, &session.bundle, &error))
        return FAIL("%s", error.message);
    session.tensor_count = weft_bundle_tensor_count(session.bundle);
    Status status = body(&session, arguments);
    weft_instance_destroy(session.instance);
    weft_bundle_close(session.bundle);
    return status;
}

Status session_run_operand(SessionBody *body, Arguments *arguments, Arena *arena) {
    const char *folder;
    TRY(single_operand(arguments, "a bundle's folder", arena, &folder));
    return session_run(folder, body, arguments, arena);
}

static Status find_model(const Session *session, const char *name, int *out_model) {
    Words names = {0};
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        PUSH(session->arena, &names, weft_bundle_model_name(session->bundle, model));
        *out_model = model;
        if (!strcmp(name, names.items[model]))
            return OK;
    }
    return FAIL("%s has no model %s; it has %s", session->folder, quoted(session->arena, name),
                listed(session->arena, names));
}

Status session_select(Session *session, Words model_names) {
    session->models = model_names.count ? 0 : WEFT_ALL_MODELS;
    FOR_EACH (const char *, name, model_names) {
        int model;
        TRY(find_model(session, *name, &model));
        session->models |= weft_bundle_model(session->bundle, model)->needs;
    }
    return OK;
}

Ints session_tensors(const Session *session, int model, Direction direction) {
    uint64_t models = model == RUNNING_MODELS ? session->models : (uint64_t)1 << model;
    Ints tensors = {0};
    for (int i = 0; i < session->tensor_count; i++) {
        const WeftTensor *tensor = weft_bundle_tensor(session->bundle, i);
        bool is_wanted = tensor->is_source ? model == RUNNING_MODELS && models & tensor->models
                                           : models >> tensor->model & 1;
        if (is_wanted && tensor->is_output == (direction == OUTPUT))
            PUSH(session->arena, &tensors, i);
    }
    return tensors;
}

static Status find_tensor(const Session *session, const Binding *binding, Direction direction,
                          int *out_tensor) {
    Arena *arena = session->arena;
    const char *kind = direction == OUTPUT ? "output" : "input";
    const char *model_name = quoted(arena, binding->model);
    *out_tensor = weft_bundle_find_source(session->bundle, binding->model);
    if (*out_tensor >= 0 && direction == INPUT && !binding->tensor)
        return weft_bundle_tensor(session->bundle, *out_tensor)->models & session->models
                   ? OK
                   : FAIL("source %s is named, but --only leaves out all that read it", model_name);
    int model;
    TRY(find_model(session, binding->model, &model));
    if (!(session->models >> model & 1))
        return FAIL("an %s of model %s is named, but --only leaves that model out", kind,
                    model_name);

    Ints tensors = session_tensors(session, model, direction);
    Words names = {0};
    FOR_EACH (int, tensor, tensors) {
        const char *name = weft_bundle_tensor(session->bundle, *tensor)->name;
        *out_tensor = *tensor;
        if (binding->tensor ? !strcmp(binding->tensor, name) : tensors.count == 1)
            return OK;
        PUSH(arena, &names, name);
    }
    if (!tensors.count && direction == INPUT)
        return FAIL("model %s has no input to give; name the source or the model that feeds it",
                    model_name);
    if (binding->tensor)
        return FAIL("model %s has no %s %s; it has %s", model_name, kind,
                    quoted(arena, binding->tensor), listed(arena, names));
    return FAIL("model %s has %s (%s); say which, as in %s:TENSOR=%s", model_name,
                counted(arena, tensors.count, kind), listed(arena, names), binding->model,
                binding->value);
}

Status session_find(const Session *session, Binding *binding, Direction direction,
                    int *out_tensor) {
    Bindings readings = binding_readings(binding, session->arena);
    const Binding *likeliest = &readings.items[readings.count - 1];
    FOR_EACH (Binding, reading, readings) {
        if (weft_bundle_find_model(session->bundle, reading->model) < 0 &&
            weft_bundle_find_source(session->bundle, reading->model) < 0)
            continue;
        likeliest = reading;
        Status status = find_tensor(session, reading, direction, out_tensor);
        if (!failed(status))
            break;
        status_free(status);
    }
    *binding = *likeliest;
    return find_tensor(session, binding, direction, out_tensor);
}

Tensor session_tensor(const Session *session, int tensor) {
    _Static_assert((int)WEFT_MAX_RANK == (int)MAX_RANK, "shapes are copied whole");
    const WeftTensor *source = weft_bundle_tensor(session->bundle, tensor);
    Tensor result = {.name = source->name,
                     .type = (ElementType)source->type,
                     .shape.rank = source->rank,
                     .producer = NO_NODE};
    memcpy(result.shape.dims, source->dims, sizeof result.shape.dims);
    return result;
}

const char *session_label(const Session *session, int tensor) {
    const WeftTensor *source = weft_bundle_tensor(session->bundle, tensor);
    const char *model = weft_bundle_model_name(session->bundle, source->model);
    return shown(session->arena, source->is_source
                                     ? source->name
                                     : arena_printf(session->arena, "%s:%s", model, source->name));
}
