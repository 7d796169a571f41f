#include "compiler/cli/folder/precisions.h"

#include "compiler/frontend/tensors/tensor_file.h"
#include "support/terminal/console.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, LARGEST_FILE_BYTES = 64 << 20, LARGEST_EXPONENT = 100 };

static bool unpack_plan(json_t *json, Arena *arena, PrecisionPlan *plan) {
    const char *structure, *precision;
    json_t *widenings, *scalings, *ranges, *item;
    size_t i;
    if (json_unpack(json, "{ss so so so}", "structure", &structure, "widened", &widenings, "scaled",
                    &scalings, "ranges", &ranges))
        return false;
    plan->structure = strtoull(structure, NULL, 16);
    json_array_foreach(widenings, i, item) {
        Widening widening;
        if (json_unpack(item, "[is]", &widening.node, &precision) ||
            !precision_parse(precision, &widening.precision) ||
            widening.precision >= PRECISION_AUTO)
            return false;
        PUSH(arena, &plan->widenings, widening);
    }
    json_array_foreach(scalings, i, item) {
        Scaling scaling;
        if (json_unpack(item, "[ii]", &scaling.tensor, &scaling.exponent) ||
            scaling.exponent < -LARGEST_EXPONENT || scaling.exponent > LARGEST_EXPONENT)
            return false;
        PUSH(arena, &plan->scalings, scaling);
    }
    json_array_foreach(ranges, i, item) {
        InputRange range = {.high = INFINITY};
        if (json_unpack(item, "{si sF s?F}", "input", &range.input, "low", &range.low, "high",
                        &range.high))
            return false;
        PUSH(arena, &plan->ranges, range);
    }
    return true;
}

static bool unpack_quantization(json_t *json, Arena *arena, Quantization *quantization) {
    const char *structure;
    json_t *quantizers, *item;
    size_t i;
    if (!json)
        return true;
    if (json_unpack(json, "{ss so}", "structure", &structure, "tensors", &quantizers))
        return false;
    quantization->structure = strtoull(structure, NULL, 16);
    json_array_foreach(quantizers, i, item) {
        Quantizer own;
        if (json_unpack(item, "[iFi]", &own.tensor, &own.step, &own.zero_point) ||
            !isnormal((float)own.step) || own.step < 0 || own.zero_point < 0 ||
            own.zero_point > UINT8_MAX)
            return false;
        PUSH(arena, &quantization->quantizers, own);
    }
    return true;
}

Status precisions_read(const char *folder, bool are_settled, Arena *arena, Manifest *manifest) {
    manifest->precisions = NEW(arena, PrecisionChoice, manifest->models.count);
    for (int i = 0; i < manifest->models.count; i++)
        manifest->precisions[i].arena = arena;
    const char *path = folder ? path_join(arena, folder, PRECISION_FILE) : NULL;
    if (!path || !path_is_file(path))
        return OK;
    Bytes file;
    TRY(file_read(path, LARGEST_FILE_BYTES, arena, &file));
    json_t *json = json_loadb((const char *)file.data, file.size, 0, NULL);
    json_t *plans = json_object_get(json, "models");
    bool is_sound = json_integer_value(json_object_get(json, "format_version")) == FORMAT_VERSION;
    for (int i = 0; is_sound && i < manifest->models.count && (size_t)i < json_array_size(plans);
         i++) {
        json_t *own = json_array_get(plans, (size_t)i);
        is_sound = unpack_plan(own, arena, &manifest->precisions[i].plan) &&
                   unpack_quantization(json_object_get(own, "quantized"), arena,
                                       &manifest->precisions[i].quantization);
        manifest->precisions[i].is_settled = are_settled;
    }
    json_decref(json);
    return is_sound ? OK : FAIL("%s: is damaged, or from a newer Weft; compile again", path);
}

static json_t *pack_quantization(const Quantization *quantization, Arena *arena) {
    if (!quantization->structure)
        return NULL;
    json_t *quantizers = json_array();
    FOR_EACH (const Quantizer, own, quantization->quantizers)
        json_array_append_new(quantizers,
                              json_pack("[ifi]", own->tensor, own->step, own->zero_point));
    return json_pack("{ss so}", "structure",
                     arena_printf(arena, "%016" PRIx64, quantization->structure), "tensors",
                     quantizers);
}

static json_t *pack_choice(const PrecisionChoice *choice, Arena *arena) {
    const PrecisionPlan *plan = &choice->plan;
    json_t *widenings = json_array(), *scalings = json_array(), *ranges = json_array();
    FOR_EACH (const Widening, widening, plan->widenings)
        json_array_append_new(
            widenings, json_pack("[is]", widening->node, precision_name(widening->precision)));
    FOR_EACH (const Scaling, scaling, plan->scalings)
        json_array_append_new(scalings, json_pack("[ii]", scaling->tensor, scaling->exponent));
    // JSON has no infinity, so json_real() gives NULL for one, and the key is left out.
    FOR_EACH (const InputRange, range, plan->ranges)
        json_array_append_new(ranges, json_pack("{si sf so*}", "input", range->input, "low",
                                                range->low, "high", json_real(range->high)));
    return json_pack("{ss so so so so*}", "structure",
                     arena_printf(arena, "%016" PRIx64, plan->structure), "widened", widenings,
                     "scaled", scalings, "ranges", ranges, "quantized",
                     pack_quantization(&choice->quantization, arena));
}

static Status write_samples(const Manifest *manifest, int model, const char *folder, Arena *arena) {
    const PrecisionChoice *choice = &manifest->precisions[model];
    int kept = 0;
    FOR_EACH (const InputSample, sample, choice->samples) {
        if (!sample->is_telling)
            continue;
        const char *own = arena_printf(arena, "%s/" SAMPLES_FOLDER "/%d/%s", folder, kept++,
                                       manifest->models.items[model].name);
        TRY(folder_create(own, arena));
        for (int i = 0; i < sample->input_count; i++) {
            const Tensor *port = &manifest->feeds->connections[model].inputs.items[i].tensor;
            if (sample->inputs[i])
                TRY(tensor_file_write(
                    arena_printf(arena, "%s/input_%d.pb", own, i),
                    &(Tensor){"", port->type, port->shape, (void *)sample->inputs[i], NO_NODE}));
        }
    }
    return OK;
}

Status precisions_write(const Manifest *manifest, const char *folder, Arena *arena) {
    for (int i = 0; i < manifest->models.count; i++)
        TRY(write_samples(manifest, i, folder, arena));
    json_t *plans = json_array();
    for (int i = 0; i < manifest->models.count; i++)
        json_array_append_new(plans, pack_choice(&manifest->precisions[i], arena));
    json_t *json = json_pack("{si so}", "format_version", FORMAT_VERSION, "models", plans);
    char *text = json_dumps(json, 0);
    json_decref(json);
    const char *line = arena_printf(arena, "%s\n", text);
    free(text);
    return file_write(path_join(arena, folder, PRECISION_FILE), line, strlen(line));
}

Status import_input_ports(const Manifest *manifest, Arena *arena, InputPorts *out_ports) {
    *out_ports = (InputPorts){.model_count = manifest->models.count};
    Feeds *feeds = manifest->feeds;
    for (int model = 0; model < manifest->models.count; model++) {
        Arena scratch = {0};
        Status status = import_fed_model(feeds, manifest->models.items, model, &scratch,
                                         &(Notices){0}, &(Graph){0});
        arena_free(&scratch);
        TRY(status);
        const Connection *own = &feeds->connections[model];
        for (int i = 0; i < own->inputs.count; i++) {
            const Link *input = &own->inputs.items[i];
            PUSH(arena, &out_ports->ports,
                 (InputPort){out_ports->tensor_count, manifest->models.items[model].name, i,
                             own->inputs.count, input->tensor,
                             input->kind == PORT_SOURCE ? &feeds->sources.items[input->source]
                                                        : NULL,
                             input->kind == PORT_LINKED || input->kind == PORT_DELAYED});
            out_ports->tensor_count++;
        }
    }
    return OK;
}

static int model_of(const Manifest *manifest, const InputPort *port) {
    int model = 0;
    while (strcmp(manifest->models.items[model].name, port->model))
        model++;
    return model;
}

// It is a sample of each model that it has a file for.
static Status load_sample(const InputPorts *ports, const Sample *sample, Arena *arena,
                          Manifest *manifest, SourceFiles *files) {
    InputSample *own = NULL;
    FOR_EACH (const InputPort, port, ports->ports) {
        const char *path = sample->inputs.sources[port->number].path, *treatment;
        own = port->place ? own : NULL;
        if (!path)
            continue;
        PrecisionChoice *choice = &manifest->precisions[model_of(manifest, port)];
        Tensor value = port->tensor;
        PixelScaling scaling =
            requested_scaling(&manifest->feeds->requests[model_of(manifest, port)], value.name);
        TRY(port->frame ? frame_file_read(path, port->frame, 0, arena, &value, &treatment)
                        : tensor_file_read(path, &scaling, arena, &value, &treatment));
        if (treatment && !choice->samples.count)
            say_note("%s:%s: sample %s is %s", shown(arena, port->model),
                     shown(arena, port->tensor.name), path, treatment);
        PUSH(arena, files, path);
        if (!own) {
            PUSH(arena, &choice->samples,
                 (InputSample){arena_printf(arena, "sample %s", sample->name ? sample->name : path),
                               NEW(arena, const void *, port->sibling_count),
                               .input_count = port->sibling_count});
            own = &choice->samples.items[choice->samples.count - 1];
        }
        own->inputs[port->place] = value.data;
    }
    return OK;
}

Status precisions_load_samples(const InputPorts *ports, Arena *arena, Manifest *manifest,
                               SourceFiles *files) {
    FolderSamples samples;
    Inputs none = {.sources = NEW(arena, InputSource, ports->tensor_count)};
    TRY_AT(samples_in_folder(ports, manifest->samples, &none, arena, &samples), "the samples");
    FOR_EACH (const Sample, sample, samples)
        TRY_AT(load_sample(ports, sample, arena, manifest, files), "the samples");
    return OK;
}
