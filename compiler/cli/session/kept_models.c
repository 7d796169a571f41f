#include "compiler/cli/session/kept_models.h"

#include "compiler/cli/folder/precisions.h"
#include "compiler/cli/folder/report.h"
#include "compiler/cli/session/inputs.h"
#include "compiler/frontend/passes/passes.h"
#include "support/terminal/console.h"

static bool is_tensor(const Session *session, int number, const Tensor *tensor, int items) {
    Tensor shown = session_tensor(session, number);
    return shown.type == tensor->type &&
           (items ? shape_elements(&shown.shape) == items * shape_elements(&tensor->shape)
                  : shape_equal(&shown.shape, &tensor->shape));
}

static bool has_tensors_of(const Session *session, int model, const Connection *own) {
    Ints inputs = session_tensors(session, model, INPUT),
         outputs = session_tensors(session, model, OUTPUT);
    int items = own->repetition.items, taken = 0;
    bool is_same = outputs.count == own->outputs.count;
    for (int i = 0; is_same && i < outputs.count; i++)
        is_same = is_tensor(session, outputs.items[i], &own->outputs.items[i], items);
    FOR_EACH (const Link, input, own->inputs)
        if (is_same && input->kind == PORT_OWN)
            is_same =
                taken < inputs.count && is_tensor(session, inputs.items[taken++], &input->tensor,
                                                  input->is_per_item ? items : 0);
    return is_same && taken == inputs.count;
}

Status kept_manifest(const Session *session, Manifest *out_manifest) {
    const char *path = path_join(session->arena, session->folder, MANIFEST_FILE);
    *out_manifest = manifest_new(session->arena);
    if (!path_is_file(path))
        return OK;
    TRY(manifest_read(path, session->arena, out_manifest));
    ModelSources models = out_manifest->models;
    bool is_same = models.count == weft_bundle_model_count(session->bundle);
    for (int i = 0; is_same && i < models.count; i++)
        is_same = weft_bundle_find_model(session->bundle, models.items[i].name) == i;
    return is_same ? OK : FAIL("%s: lists other models than the bundle has; compile again", path);
}

Status kept_precisions(const Session *session, Manifest *manifest) {
    TRY(precisions_read(session->folder, true, session->arena, manifest));
    if (!manifest->samples)
        return OK;
    Session whole = *session;
    whole.models = WEFT_ALL_MODELS;
    InputPorts ports = session_input_ports(&whole, NULL);
    if (is_pipeline(manifest->feeds))
        TRY(import_input_ports(manifest, session->arena, &ports));
    return precisions_load_samples(&ports, session->arena, manifest, &(SourceFiles){0});
}

const char *kept_model_path(const Session *session, int model) {
    return path_join(
        session->arena, session->folder,
        kept_model_file(session->arena, weft_bundle_model_name(session->bundle, model)));
}

// Without a pipeline the bundle itself has the shapes, so a folder needs no manifest.
static const ModelSource *kept_sources(const Session *session, const Manifest *manifest, int model,
                                       Arena *arena) {
    if (is_pipeline(manifest->feeds))
        return manifest->models.items;
    ModelSource *sources = NEW(arena, ModelSource, model + 1), *own = &sources[model];
    *own = (ModelSource){weft_bundle_model_name(session->bundle, model),
                         .path = kept_model_path(session, model)};
    Ints inputs = session_tensors(session, model, INPUT);
    FOR_EACH (int, input, inputs) {
        Tensor tensor = session_tensor(session, *input);
        PUSH(arena, &own->shapes, (ShapeChoice){tensor.name, .shape = tensor.shape});
    }
    if (manifest->models.count) {
        own->precision = manifest->models.items[model].precision;
        own->node_precisions = manifest->models.items[model].node_precisions;
    }
    return sources;
}

Status import_kept_model(const Session *session, const Manifest *manifest, int model, Arena *arena,
                         Graph *out_graph) {
    Notices said_when_compiled = {0};
    TRY_AT(import_fed_model(manifest->feeds, kept_sources(session, manifest, model, arena), model,
                            arena, &said_when_compiled, out_graph),
           "the bundle's copy of a model is missing or changed, so compile again");
    return has_tensors_of(session, model, &manifest->feeds->connections[model])
               ? OK
               : FAIL("%s: is not the model that was compiled; compile again",
                      kept_model_path(session, model));
}

static void on_progress(const char *message) {
    say_progress("%s", message);
}

Status prepare_kept_model(const Session *session, Manifest *manifest, int model, Graph *graph) {
    if (!manifest->precisions)
        TRY(kept_precisions(session, manifest));
    TRY_AT(run_passes(graph), "%s", kept_model_path(session, model));
    if (manifest->models.count)
        TRY(choose_precision(graph, &manifest->precisions[model], on_progress));
    return add_boxes(manifest->feeds, model, graph);
}
