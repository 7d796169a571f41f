#include "compiler/cli/verify/references.h"

#include "compiler/cli/session/kept_models.h"
#include "support/numbers.h"
#include "support/terminal/console.h"

#include <math.h>
#include <string.h>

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
    Manifest *manifest = &references->manifest;
    TRY(kept_manifest(session, manifest));
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        Graph *graph = &references->graphs[model];
        if (!(session->models >> model & 1))
            continue;
        references->tolerances[model] = tolerance_of(
            manifest->models.count ? &manifest->models.items[model] : &(ModelSource){0});
        TRY(import_kept_model(session, manifest, model, session->arena, graph));
        // The compile has said how far int8 is from the float model, and a run must add nothing.
        TRY(wants_int8(graph) ? prepare_kept_model(session, manifest, model, graph)
                              : add_boxes(manifest->feeds, model, graph));
    }
    return OK;
}

uint64_t seeded_models(const Session *session, const Inputs *inputs) {
    uint64_t given = 0, models = 0;
    Ints tensors = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (int, tensor, tensors)
        if (inputs->sources[*tensor].path)
            given |= weft_bundle_tensor(session->bundle, *tensor)->models;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++)
        if (!(weft_bundle_model(session->bundle, model)->needs & given))
            models |= WEFT_MODEL(model);
    return models & session->models;
}

bool stands_alone(const References *references, int model) {
    return request_is_plain(&references->manifest.feeds->requests[model]);
}

static int output_number(const Session *session, OutputPlace place) {
    return session_tensors(session, place.model, OUTPUT).items[place.output];
}

static const void *element_at(const Tensor *tensor, int64_t index) {
    return (const char *)tensor->data + (size_t)index * type_host_bytes(tensor->type);
}

static int present_items(const Session *session, const Connection *own, int model,
                         const Tensor *values) {
    const Repetition *repetition = &own->repetition;
    if (repetition->count == COUNT_FROM_OUTPUT)
        return (int)fmin(fmax(tensor_element(&values[output_number(session, own->count)], 0), 0),
                         repetition->most_present);
    for (int i = 0; repetition->count == COUNT_FROM_CALLER && i < session->tensor_count; i++) {
        const WeftTensor *tensor = weft_bundle_tensor(session->bundle, i);
        if (tensor->has_batch && (tensor->model == model || tensor->model == own->batch_owner))
            return (int)values[i].shape.dims[0];
    }
    return repetition->items ? repetition->most_present : 1;
}

// `own_tensors` moves past each input that the bundle shows.
static const void *link_data(const References *references, const Link *link, int item,
                             const int **own_tensors, const Tensor *values, Arena *arena) {
    const Session *session = references->session;
    const Feeds *feeds = references->manifest.feeds;
    int64_t first = link->is_per_item ? item * shape_elements(&link->tensor.shape) : 0;
    if (link->kind == PORT_OWN)
        return element_at(&values[*(*own_tensors)++], first);
    if (link->kind == PORT_SOURCE)
        return element_at(&values[weft_bundle_find_source(session->bundle,
                                                          feeds->sources.items[link->source].name)],
                          first);
    const Tensor *run = link->kind == PORT_DELAYED ? references->last_run : values;
    char *data = NEW(arena, char, tensor_host_bytes(&link->tensor));
    if (run) { // which may have had a smaller batch
        const Tensor *output = &run[output_number(session, link->from)];
        int64_t count =
            min_i64(shape_elements(&output->shape) - first, shape_elements(&link->tensor.shape));
        if (count > 0)
            memcpy(data, element_at(output, first), (size_t)count * type_host_bytes(output->type));
    }
    return data;
}

static const void **item_inputs(const References *references, int model, int item,
                                const Tensor *values, Arena *arena) {
    const Connection *own = &references->manifest.feeds->connections[model];
    const int *own_tensors = session_tensors(references->session, model, INPUT).items;
    const void **inputs = NEW(arena, const void *, own->inputs.count + 1);
    for (int i = 0; i < own->inputs.count; i++)
        inputs[i] = link_data(references, &own->inputs.items[i], item, &own_tensors, values, arena);
    if (own->has_boxes) { // the reference takes the first row
        const Tensor *boxes = &values[output_number(references->session, own->boxes)];
        int64_t columns = boxes->shape.dims[boxes->shape.rank - 1];
        inputs[own->inputs.count] =
            memcpy(NEW(arena, char, tensor_host_bytes(boxes)), element_at(boxes, item * columns),
                   (size_t)columns * type_host_bytes(boxes->type));
    }
    return inputs;
}

static Status compute_models(References *references, bool are_fed, const Tensor *values,
                             Arena *arena) {
    const Session *session = references->session;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        const Connection *own = &references->manifest.feeds->connections[model];
        if (!(session->models >> model & 1) ||
            are_fed != (weft_bundle_model(session->bundle, model)->needs != WEFT_MODEL(model)))
            continue;
        say_progress("computing the CPU reference of %s",
                     shown(arena, weft_bundle_model_name(session->bundle, model)));
        Standard standard = {references->tolerances[model],
                             .is_noise = references->seeded >> model & 1};
        memset(&references->present[model], 0, sizeof references->present[model]);
        for (int item = 0, count = present_items(session, own, model, values); item < count;
             item++) {
            Judged judged = {.inputs = item_inputs(references, model, item, values, arena)};
            TRY_AT(judge_create(&references->graphs[model], judged.inputs, standard, arena,
                                &judged.judge),
                   "%s", kept_model_path(session, model));
            PUSH(arena, &references->present[model], judged);
        }
    }
    return OK;
}

Status references_compute(References *references, const Tensor *values, uint64_t seeded,
                          Arena *arena) {
    references->seeded = seeded;
    return compute_models(references, false, values, arena);
}

Status references_follow(References *references, const Tensor *values, Arena *arena) {
    return compute_models(references, true, values, arena);
}

static OutputPlace place_of(const Session *session, int tensor) {
    OutputPlace place = {.model = weft_bundle_tensor(session->bundle, tensor)->model};
    while (output_number(session, place) != tensor)
        place.output++;
    return place;
}

Tensor references_answer(const References *references, int tensor, const Tensor *result,
                         Arena *arena) {
    OutputPlace place = place_of(references->session, tensor);
    Tensor answer = *result;
    char *next = answer.data = NEW(arena, char, tensor_host_bytes(result));
    FOR_EACH (const Judged, item, references->present[place.model]) {
        const Tensor *own = judge_reference(item->judge, place.output);
        memcpy(next, own->data, tensor_host_bytes(own));
        next += tensor_host_bytes(own);
    }
    return answer;
}

Status references_judge(const References *references, int tensor, const Tensor *result,
                        Arena *arena, Verdict *out_verdict) {
    OutputPlace place = place_of(references->session, tensor);
    int64_t first = 0;
    *out_verdict = (Verdict){0};
    FOR_EACH (const Judged, item, references->present[place.model]) {
        Verdict verdict;
        TRY(judge_result(item->judge, place.output, element_at(result, first), arena, &verdict));
        *out_verdict = !first || verdict.excess > out_verdict->excess ? verdict : *out_verdict;
        first += shape_elements(&judge_reference(item->judge, place.output)->shape);
    }
    for (int64_t i = first, count = shape_elements(&result->shape); i < count; i++)
        if (tensor_element(result, i) != 0)
            *out_verdict = (Verdict){
                .excess = INFINITY, .error = INFINITY, .remark = "an absent item is not zeros"};
    return OK;
}
