#include "compiler/cli/session/inputs.h"

#include "compiler/cli/session/kept_models.h"
#include "compiler/frontend/tensors/elements.h"
#include "compiler/frontend/tensors/tensor_file.h"
#include "runtime/bundle.h"
#include "support/core/text.h"
#include "support/numbers.h"
#include "support/terminal/console.h"

#include <string.h>

static Status apply_files(const Session *session, Arguments *arguments, InputSource *sources) {
    Bindings bindings;
    TRY(option_bindings(arguments, "--input", session->arena, &bindings));
    FOR_EACH (Binding, binding, bindings) {
        int tensor;
        TRY(session_find(session, binding, INPUT, &tensor));
        if (sources[tensor].path)
            return MISUSE(arguments, "--input names %s twice", session_label(session, tensor));
        sources[tensor].path = binding->value;
    }
    return OK;
}

static Status apply_scalings(const Session *session, Arguments *arguments, InputSource *sources) {
    Bindings bindings;
    TRY(option_bindings(arguments, "--pixels", session->arena, &bindings));
    FOR_EACH (Binding, binding, bindings) {
        int tensor;
        TRY(session_find(session, binding, INPUT, &tensor));
        if (sources[tensor].has_scaling)
            return MISUSE(arguments, "--pixels names %s twice", session_label(session, tensor));
        if (weft_bundle_tensor(session->bundle, tensor)->is_source)
            return FAIL("the pixels of source %s are scaled as the manifest says; change that, and "
                        "compile again",
                        session_label(session, tensor));
        sources[tensor].has_scaling = true;
        if (!pixel_scaling_parse(binding->value, &sources[tensor].scaling))
            return MISUSE(arguments,
                          "--pixels takes imagenet, bgr or [bgr:]MEAN/STD, as in 127.5/127.5 or "
                          "bgr:104,117,123/1, not %s",
                          quoted(session->arena, binding->value));
    }
    return OK;
}

static Status apply_manifest(const Session *session, InputSource *sources) {
    Manifest manifest;
    TRY(kept_manifest(session, &manifest));
    for (int model = 0; model < manifest.models.count; model++) {
        FOR_EACH (PixelChoice, choice, manifest.feeds->requests[model].pixels) {
            int tensor = weft_bundle_find(session->bundle, manifest.models.items[model].name,
                                          choice->input ? choice->input : "");
            if (tensor >= 0)
                sources[tensor].is_from_manifest =
                    pixel_scaling_parse(choice->scaling, &sources[tensor].scaling);
        }
    }
    FOR_EACH (const FrameSource, frame, manifest.feeds->sources) {
        int tensor = weft_bundle_find_source(session->bundle, frame->name);
        if (tensor >= 0)
            sources[tensor].frame = frame;
    }
    return OK;
}

Status inputs_from_options(Session *session, Arguments *arguments, Inputs *out_inputs) {
    out_inputs->sources = NEW(session->arena, InputSource, session->tensor_count);
    for (int i = 0; i < session->tensor_count; i++)
        out_inputs->sources[i].scaling = UNIT_PIXELS;
    TRY(option_number(arguments, "--seed", session->arena, &out_inputs->seed));
    TRY(apply_manifest(session, out_inputs->sources));
    TRY(apply_files(session, arguments, out_inputs->sources));
    return apply_scalings(session, arguments, out_inputs->sources);
}

InputPorts session_input_ports(const Session *session, const Inputs *given) {
    InputPorts all = {.tensor_count = session->tensor_count};
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        if (!(session->models >> model & 1))
            continue;
        Ints inputs = session_tensors(session, model, INPUT);
        for (int i = 0; i < inputs.count; i++)
            PUSH(session->arena, &all.ports,
                 (InputPort){inputs.items[i], weft_bundle_model_name(session->bundle, model), i,
                             inputs.count, .tensor = session_tensor(session, inputs.items[i])});
        all.model_count++;
    }
    Ints inputs = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (const int, input, inputs) {
        Tensor tensor = session_tensor(session, *input);
        if (given && given->sources[*input].frame)
            PUSH(session->arena, &all.ports,
                 (InputPort){*input, tensor.name, 0, 1, tensor,
                             .frame = given->sources[*input].frame});
    }
    return all;
}

static Status read_file(const InputSource *source, int most_items, Arena *arena, Tensor *value,
                        const char **out_treatment) {
    *out_treatment = NULL;
    if (source->frame)
        return frame_file_read(source->path, source->frame, most_items, arena, value,
                               out_treatment);
    if (path_is_tensor(source->path))
        return tensor_file_read_batch(source->path, most_items, arena, value);
    value->shape.dims[0] = most_items ? 1 : value->shape.dims[0];
    return tensor_file_read(source->path, &source->scaling, arena, value, out_treatment);
}

static Status load_file(const Session *session, int tensor, const InputSource *source, Arena *arena,
                        Tensor *value) {
    const char *treatment, *label = session_label(session, tensor);
    bool has_batch = weft_bundle_tensor(session->bundle, tensor)->has_batch;
    TRY_AT(read_file(source, has_batch ? (int)value->shape.dims[0] : 0, arena, value, &treatment),
           "input %s", label);
    if (treatment)
        say_note("%s: %s is %s%s", label, source->path, treatment,
                 source->has_scaling || source->is_from_manifest || source->frame
                     ? ""
                     : " (--pixels changes that)");
    return OK;
}

// A file's first axis is the batch of every tensor that shares it.
static Status spread_batch(const Session *session, int tensor, Tensor *values) {
    const WeftBundle *bundle = session->bundle;
    int64_t items = values[tensor].shape.dims[0];
    for (int other = 0; other < session->tensor_count; other++) {
        if (!weft_tensors_share_batch(bundle, tensor, other))
            continue;
        if (values[other].data && values[other].shape.dims[0] != items)
            return FAIL("inputs %s and %s share a batch, and their files have %ld and %ld items",
                        session_label(session, other), session_label(session, tensor),
                        (long)values[other].shape.dims[0], (long)items);
        values[other].shape.dims[0] = items;
    }
    return OK;
}

Status inputs_load(const Session *session, const Inputs *inputs, Arena *arena,
                   Tensor **out_values) {
    Tensor *values = *out_values = NEW(arena, Tensor, session->tensor_count);
    for (int tensor = 0; tensor < session->tensor_count; tensor++)
        values[tensor] = session_tensor(session, tensor);

    Text seeded = text_new(arena);
    Ints tensors = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (int, tensor, tensors) {
        const InputSource *source = &inputs->sources[*tensor];
        const char *label = session_label(session, *tensor);
        if (source->has_scaling && (!source->path || path_is_tensor(source->path)))
            return FAIL("--pixels is given for %s, but no picture is; add one with --input", label);
        if (!source->path)
            continue;
        values[*tensor] = session_tensor(session, *tensor);
        TRY(load_file(session, *tensor, source, arena, &values[*tensor]));
        TRY(spread_batch(session, *tensor, values));
    }
    FOR_EACH (int, tensor, tensors) {
        const char *label = session_label(session, *tensor);
        if (inputs->sources[*tensor].path)
            continue;
        // A stream for each tensor, so that its values do not depend on which others are given.
        Random random = {(uint64_t)inputs->seed};
        elements_seed(&values[*tensor], random_bits(&random) + (uint64_t)*tensor, arena);
        text_printf(&seeded, "%s%s", seeded.length ? ", " : "", label);
    }
    if (seeded.length)
        say_note("seeded values in [-1, 1) stand in for inputs not given: %s", seeded.data);
    return OK;
}
