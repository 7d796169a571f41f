#include "compiler/cli/verify/references.h"

#include "compiler/cli/session/kept_models.h"
#include "support/terminal/console.h"

#include <math.h>

// A model is held to the loosest precision that any of its nodes has.
static double tolerance_of(const ModelSource *model) {
    double tolerance = precision_tolerance(model->precision);
    FOR_EACH (const NodePrecision, node, model->node_precisions)
        tolerance = fmax(tolerance, precision_tolerance(node->precision));
    return tolerance;
}

Status references_open(const Session *session, References **out_references) {
    References *references = *out_references = NEW(session->arena, References, 1);
    references->session = session;
    Manifest manifest;
    TRY(kept_manifest(session, &manifest));
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        if (!(session->models >> model & 1))
            continue;
        references->tolerances[model] =
            tolerance_of(manifest.models.count ? &manifest.models.items[model] : &(ModelSource){0});
        TRY(import_kept_model(session, model, session->arena, &references->graphs[model]));
        // The compile has said how far int8 is from the float model, and a run must add nothing.
        if (wants_int8(&references->graphs[model]))
            TRY(prepare_kept_model(session, model, &references->graphs[model]));
    }
    return OK;
}

uint64_t seeded_models(const Session *session, const Inputs *inputs) {
    uint64_t models = session->models;
    Ints tensors = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (int, tensor, tensors)
        if (inputs->sources[*tensor].path)
            models &= ~((uint64_t)1 << weft_bundle_tensor(session->bundle, *tensor)->model);
    return models;
}

const void **model_inputs(const Session *session, int model, const Tensor *values, Arena *arena) {
    Ints inputs = session_tensors(session, model, INPUT);
    const void **data = NEW(arena, const void *, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        data[i] = values[inputs.items[i]].data;
    return data;
}

Status references_compute(References *references, const Tensor *values, uint64_t seeded,
                          Arena *arena) {
    const Session *session = references->session;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        if (!(session->models >> model & 1))
            continue;
        say_progress("computing the CPU reference of %s",
                     shown(arena, weft_bundle_model_name(session->bundle, model)));
        Standard standard = {references->tolerances[model], .is_noise = seeded >> model & 1};
        TRY_AT(judge_create(&references->graphs[model], model_inputs(session, model, values, arena),
                            standard, arena, &references->judges[model]),
               "%s", kept_model_path(session, model));
    }
    return OK;
}

static Judge *judge_of(const References *references, int tensor, int *out_output) {
    int model = weft_bundle_tensor(references->session->bundle, tensor)->model;
    Ints outputs = session_tensors(references->session, model, OUTPUT);
    for (*out_output = 0; outputs.items[*out_output] != tensor;)
        ++*out_output;
    return references->judges[model];
}

const Tensor *references_answer(const References *references, int tensor) {
    int output;
    const Judge *judge = judge_of(references, tensor, &output);
    return judge_reference(judge, output);
}

Status references_judge(const References *references, int tensor, const void *result, Arena *arena,
                        Verdict *out_verdict) {
    int output;
    Judge *judge = judge_of(references, tensor, &output);
    return judge_result(judge, output, result, arena, out_verdict);
}
