#include "compiler/cli/manifest/reader.h"

#include <inttypes.h>
#include <string.h>

// Whether YAML can hold it as it is: UTF-8 with no control character, and nothing that YAML reads
// as a line break or forbids.
static bool is_printable(Arena *arena, const char *raw) {
    for (const unsigned char *at = (const unsigned char *)raw; *at; at++) {
        int next = at[1];
        if (*at < ' ' || *at == 0x7f || (*at == 0xc2 && next < 0xa0) ||
            (*at == 0xe0 && next < 0xa0) || (*at == 0xed && next >= 0xa0) ||
            (*at == 0xf0 && next < 0x90) || (*at == 0xf4 && next >= 0x90) ||
            (*at == 0xe2 && next == 0x80 && (at[2] | 1) == 0xa9) ||
            (*at == 0xef && next == 0xbf && at[2] >= 0xbe))
            return false;
    }
    return !strstr(quoted(arena, raw), "\\x");
}

// A tensor's name may be any bytes.
static const char *scalar(Arena *arena, const char *raw) {
    if (is_printable(arena, raw))
        return quoted(arena, raw);
    Text text = text_new(arena);
    text_printf(&text, "!hex ");
    for (const unsigned char *at = (const unsigned char *)raw; *at; at++)
        text_printf(&text, "%02x", *at);
    return text.data;
}

// A plain key may be about a thousand characters long, and one after a `?` any length.
static void print_key(Text *text, const char *indent, const char *key) {
    const char *spelt = scalar(text->arena, key);
    if (strlen(spelt) < 1000)
        text_printf(text, "%s%s:", indent, spelt);
    else
        text_printf(text, "%s? %s\n%s:", indent, spelt, indent);
}

static void print_list(Text *text, const char *lead, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        text_printf(text, "%s%s%s", i ? ", " : lead, scalar(text->arena, words[i]),
                    i + 1 < count ? "" : "]\n");
}

// What has no name is for the model's only input.
static bool is_for(const char *own, const char *input) {
    return !own || !input || !strcmp(own, input);
}

static void print_feed(Text *text, const char *indent, const Feed *feed) {
    text_printf(text, "%sfrom: %s\n", indent, scalar(text->arena, feed->from.text));
    if (feed->is_delayed)
        text_printf(text, "%sdelay: 1\n", indent);
    if (feed->source != NO_SOURCE)
        text_printf(text, "%sfit: %s\n", indent, FIT_NAMES[feed->fit]);
}

static void print_input(Text *text, const char *input, const ModelSource *model,
                        const FeedRequest *request) {
    const char *indent = input ? "        " : "    ";
    if (input) {
        print_key(text, "      ", input);
        text_printf(text, "\n");
    }
    FOR_EACH (ShapeChoice, choice, model->shapes)
        if (is_for(choice->input, input))
            text_printf(text, "%sshape: %s\n", indent, shape_text(text->arena, &choice->shape));
    FOR_EACH (PixelChoice, choice, request->pixels)
        if (is_for(choice->input, input))
            text_printf(text, "%spixels: %s\n", indent, scalar(text->arena, choice->scaling));
    FOR_EACH (const Feed, feed, request->inputs)
        if (is_for(feed->input, input))
            print_feed(text, indent, feed);
}

static void print_inputs(Text *text, const ModelSource *model, const FeedRequest *request) {
    ARRAY(const char *) inputs = {0};
    FOR_EACH (ShapeChoice, choice, model->shapes)
        PUSH(text->arena, &inputs, choice->input);
    FOR_EACH (PixelChoice, choice, request->pixels)
        PUSH(text->arena, &inputs, choice->input);
    FOR_EACH (const Feed, feed, request->inputs)
        PUSH(text->arena, &inputs, feed->input);
    if (inputs.count && inputs.items[0])
        text_printf(text, "    inputs:\n");
    for (int i = 0; i < inputs.count; i++) {
        int first = 0;
        while (!is_for(inputs.items[first], inputs.items[i]))
            first++;
        if (first == i)
            print_input(text, inputs.items[i], model, request);
    }
}

static void print_rates(Text *text, const FeedRequest *request) {
    if (request->boxes.text)
        text_printf(text, "    crops:\n      boxes: %s\n      max: %d\n",
                    scalar(text->arena, request->boxes.text), request->most_crops);
    if (request->count.text)
        text_printf(text, "      count: %s\n", scalar(text->arena, request->count.text));
    if (request->max_batch)
        text_printf(text, "    max_batch: %d\n", request->max_batch);
    if (request->every)
        text_printf(text, "    every: %d\n", request->every);
}

static void print_sources(Text *text, const Feeds *feeds) {
    text_printf(text, "%s", feeds->sources.count ? "sources:\n" : "");
    FOR_EACH (const FrameSource, source, feeds->sources) {
        print_key(text, "  ", source->name);
        text_printf(text, " {format: %s, size: %dx%d", PIXEL_FORMAT_NAMES[source->format],
                    source->width, source->height);
        if (source->pitch)
            text_printf(text, ", pitch: %d", source->pitch);
        text_printf(text, "%s%s}\n", source->is_bt709 ? ", matrix: bt709" : "",
                    source->is_full_range ? ", range: full" : "");
    }
}

static void print_precisions(Text *text, const ModelSource *model) {
    text_printf(text, "    precision: %s\n%s", precision_name(model->precision),
                model->node_precisions.count ? "    node_precisions:\n" : "");
    FOR_EACH (NodePrecision, choice, model->node_precisions) {
        const NodePrecision *end = model->node_precisions.items + model->node_precisions.count;
        const NodePrecision *later = choice + 1;
        while (later < end && strcmp(later->pattern, choice->pattern))
            later++;
        if (later == end) {
            print_key(text, "      ", choice->pattern);
            text_printf(text, " %s\n", precision_name(choice->precision));
        }
    }
}

static void print_model(const Manifest *manifest, int index, Text *text) {
    const ModelSource *model = &manifest->models.items[index];
    const ModelGoal *goal = &manifest->goals[index];
    print_key(text, "  ", model->name);
    text_printf(text, "\n    file: %s\n", scalar(text->arena, model->path));
    print_precisions(text, model);
    if (goal->priority)
        text_printf(text, "    priority: %d\n", goal->priority);
    if (goal->deadline_us > 0)
        text_printf(text, "    deadline_us: %.15g\n", goal->deadline_us);
    print_list(text, "    cut: [", model->cuts.items, model->cuts.count);
    print_rates(text, &manifest->feeds->requests[index]);
    print_inputs(text, model, &manifest->feeds->requests[index]);
}

void manifest_print(const Manifest *manifest, Text *text) {
    text_printf(text, "version: %d\nname: %s\n",
                is_pipeline(manifest->feeds) ? MANIFEST_VERSION : 1,
                scalar(text->arena, manifest->name));
    print_list(text, "gpu: [", manifest->gpus.items, manifest->gpus.count);
    if (manifest->samples)
        text_printf(text, "samples: %s\n", scalar(text->arena, manifest->samples));
    if (manifest->plan)
        text_printf(text, "plan: %s\n", plan_request_name(manifest->plan));
    text_printf(text, "seed: %" PRId64 "\n", manifest->seed);
    if (manifest->trials)
        text_printf(text, "trials: %" PRId64 "\n", manifest->trials);
    if (manifest->max_sms)
        text_printf(text, "max_sms: %" PRId64 "\n", manifest->max_sms);
    print_sources(text, manifest->feeds);
    text_printf(text, "models:\n");
    for (int i = 0; i < manifest->models.count; i++)
        print_model(manifest, i, text);
}
