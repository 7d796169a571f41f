// The keys of a manifest that describe a pipeline.
#include "compiler/cli/manifest/reader.h"

#include "runtime/format.h"
#include "support/terminal/arguments.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const FIT_NAMES[FIT_COUNT] = {"stretch", "letterbox", "center_crop"};

// Leaves `choice` alone where the key is absent.
static Status read_choice(const Reader *reader, const Item *map, const char *key,
                          const char *const *names, int count, int *choice) {
    const Item *item = item_at(map, key);
    if (!item)
        return OK;
    for (*choice = 0; *choice < count; ++*choice)
        if (item->text && !strcasecmp(item->text, names[*choice]))
            return OK;
    return FAIL_AT(item, "%s takes one of %s", key,
                   listed(reader->arena, (Words){(const char **)names, count, 0}));
}

static Status read_int(const Item *map, const char *key, int least, int most, int *number) {
    int64_t wide = *number;
    TRY(read_whole(map, key, least, most, &wide));
    *number = (int)wide;
    return OK;
}

static Status read_size(const Reader *reader, const Item *item, FrameSource *source) {
    Text text = text_new(reader->arena);
    TRY(read_joined(reader, item, "size", "x", &text));
    char *end;
    long width = strtol(text.data, &end, 10), height = 0;
    end += strspn(end, " ");
    if (*end == 'x' || *end == 'X')
        height = strtol(end + 1, &end, 10);
    if (*end || width < 1 || height < 1 || width > LARGEST_FRAME_SIDE ||
        height > LARGEST_FRAME_SIDE)
        return FAIL_AT(item, "size takes a width and a height up to %d, as in 1920x1080; not %s",
                       LARGEST_FRAME_SIDE, quoted(reader->arena, text.data));
    source->width = (int)width;
    source->height = (int)height;
    return OK;
}

static Status read_source(const Reader *reader, const Entry *entry) {
    static const char *const MATRICES[] = {"bt601", "bt709"}, *const RANGES[] = {"limited", "full"};
    const Item *map = entry->value;
    TRY(check_keys(reader, map, "a source", "format size pitch matrix range"));
    if (!*entry->key || strpbrk(entry->key, ":\\/") ||
        strstr(quoted(reader->arena, entry->key), "\\x"))
        return FAIL_AT(entry,
                       "a source's name is printable text with no colon, slash or backslash");
    if (!item_at(map, "format") || !item_at(map, "size"))
        return FAIL_AT(entry, "a source needs its `format` and its `size`");
    FrameSource source = {.name = entry->key};
    int format = 0, matrix = 0, range = 0;
    TRY(read_choice(reader, map, "format", PIXEL_FORMAT_NAMES, FORMAT_COUNT, &format));
    TRY(read_choice(reader, map, "matrix", MATRICES, COUNT_OF(MATRICES), &matrix));
    TRY(read_choice(reader, map, "range", RANGES, COUNT_OF(RANGES), &range));
    TRY(read_size(reader, item_at(map, "size"), &source));
    TRY(read_int(map, "pitch", 1, 4 * LARGEST_FRAME_SIDE, &source.pitch));
    source.format = (PixelFormat)format;
    source.is_bt709 = matrix;
    source.is_full_range = range;
    if (!format_is_yuv(source.format) && (item_at(map, "matrix") || item_at(map, "range")))
        return FAIL_AT(entry, "only yuyv, nv12 and i420 have a matrix and a range; leave them out");
    TRY_AT(frame_source_check(&source), "line %d", entry->line);
    PUSH(reader->arena, &reader->manifest->feeds->sources, source);
    return OK;
}

Status read_sources(const Reader *reader, const Item *sources) {
    if (sources && sources->kind != ITEM_MAP)
        return FAIL_AT(sources, "sources is a map from each source's name to its format and size");
    for (int i = 0; sources && i < sources->entries.count; i++)
        TRY(read_source(reader, &sources->entries.items[i]));
    return OK;
}

static Status read_name(const Item *map, const char *key, OutputName *out_name) {
    const Item *item = item_at(map, key);
    if (item && item->kind == ITEM_MAP)
        return FAIL_AT(item, "%s takes \"MODEL:OUTPUT\", in quotes and with no space", key);
    out_name->line = item ? item->line : 0;
    return item ? read_text(item, key, &out_name->text) : OK;
}

static int find_source(const Feeds *feeds, const char *name) {
    for (int source = 0; source < feeds->sources.count; source++)
        if (!strcmp(feeds->sources.items[source].name, name))
            return source;
    return NO_SOURCE;
}

// `fit` is the model's, which an input may override.
static Status read_feed(const Reader *reader, const Item *map, const char *input, int fit,
                        FeedRequest *request) {
    Feed feed = {.input = input};
    int delay = 0;
    TRY(read_name(map, "from", &feed.from));
    TRY(read_int(map, "delay", 0, 1, &delay));
    TRY(read_choice(reader, map, "fit", FIT_NAMES, FIT_COUNT, &fit));
    feed.source = feed.from.text ? find_source(reader->manifest->feeds, feed.from.text) : NO_SOURCE;
    if (delay && (!feed.from.text || feed.source != NO_SOURCE))
        return FAIL_AT(item_at(map, "delay"), "delay needs `from: MODEL:OUTPUT` beside it");
    if (item_at(map, "fit") && !feed.from.text)
        return FAIL_AT(item_at(map, "fit"), "fit needs `from` with a source beside it");
    feed.is_delayed = delay;
    feed.fit = (Fit)fit;
    if (feed.from.text)
        PUSH(reader->arena, &request->inputs, feed);
    return OK;
}

static Status read_crops(const Reader *reader, const Item *crops, FeedRequest *request) {
    TRY(check_keys(reader, crops, "crops", "boxes count max"));
    TRY(read_name(crops, "boxes", &request->boxes));
    TRY(read_name(crops, "count", &request->count));
    TRY(read_int(crops, "max", 1, MOST_ITEMS, &request->most_crops));
    if (!request->boxes.text || !request->most_crops)
        return FAIL_AT(crops, "crops needs `boxes` and `max`");
    return request->max_batch
               ? FAIL_AT(crops, "the crops are this model's batch; leave out its max_batch")
               : OK;
}

static bool reads_source(const FeedRequest *request, int source) { // NO_SOURCE stands for any
    FOR_EACH (const Feed, feed, request->inputs)
        if (feed->source != NO_SOURCE && (source == NO_SOURCE || feed->source == source))
            return true;
    return false;
}

Status read_feeds(const Reader *reader, const Item *model) {
    FeedRequest *request = &reader->manifest->feeds->requests[reader->manifest->models.count];
    const Item *inputs = item_at(model, "inputs"), *crops = item_at(model, "crops");
    request->line = model->line;
    TRY(read_int(model, "max_batch", 1, MOST_ITEMS, &request->max_batch));
    TRY(read_int(model, "every", 1, BUNDLE_MAX_EVERY, &request->every));
    request->every = request->every > 1 ? request->every : 0;
    if (crops)
        TRY(read_crops(reader, crops, request));
    if (!inputs)
        return read_feed(reader, model, NULL, FIT_STRETCH, request);
    if (item_at(model, "from") || item_at(model, "delay"))
        return FAIL_AT(inputs, "a model with `inputs` has `from` and `delay` under each of those");
    int fit = FIT_STRETCH;
    TRY(read_choice(reader, model, "fit", FIT_NAMES, FIT_COUNT, &fit));
    FOR_EACH (const Entry, entry, inputs->entries)
        TRY(read_feed(reader, entry->value, entry->key, fit, request));
    return item_at(model, "fit") && !reads_source(request, NO_SOURCE)
               ? FAIL_AT(item_at(model, "fit"), "fit needs an input with `from` and a source")
               : OK;
}

typedef ARRAY(OutputName *) OutputNames;

static OutputNames names_in(FeedRequest *request, bool with_delays, Arena *arena) {
    OutputNames names = {0};
    FOR_EACH (Feed, feed, request->inputs)
        if (feed->source == NO_SOURCE && (with_delays || !feed->is_delayed))
            PUSH(arena, &names, &feed->from);
    if (request->boxes.text)
        PUSH(arena, &names, &request->boxes);
    if (request->count.text)
        PUSH(arena, &names, &request->count);
    return names;
}

static Status resolve_name(const Reader *reader, OutputName *name) {
    const Manifest *manifest = reader->manifest;
    size_t length = strcspn(name->text, ":");
    const char *model = arena_printf(reader->arena, "%.*s", (int)length, name->text);
    name->tensor = name->text[length] ? name->text + length + 1 : NULL;
    Words known = {0};
    for (name->model = 0; name->model < manifest->models.count; name->model++) {
        PUSH(reader->arena, &known, manifest->models.items[name->model].name);
        if (!strcmp(model, known.items[name->model]))
            return OK;
    }
    if (find_source(manifest->feeds, model) != NO_SOURCE)
        return FAIL_AT(name,
                       "%s is a source, which has no outputs; write it alone after `from`, and "
                       "MODEL:OUTPUT anywhere else",
                       quoted(reader->arena, model));
    FOR_EACH (const FrameSource, source, manifest->feeds->sources)
        if (!name->tensor)
            PUSH(reader->arena, &known, source->name);
    return FAIL_AT(name, "there is no %s %s among %s", name->tensor ? "model" : "source or model",
                   quoted(reader->arena, model), listed(reader->arena, known));
}

static Status resolve_names(const Reader *reader) {
    for (int model = 0; model < reader->manifest->models.count; model++) {
        OutputNames names =
            names_in(&reader->manifest->feeds->requests[model], true, reader->arena);
        for (int i = 0; i < names.count; i++)
            TRY(resolve_name(reader, names.items[i]));
    }
    return OK;
}

// Depth first, so the manifest's order stays wherever it can. `path` holds the models being
// visited.
static Status visit(const Reader *reader, int model, uint64_t path, Ints *order) {
    FOR_EACH (const int, done, *order)
        if (*done == model)
            return OK;
    path |= WEFT_MODEL(model);
    OutputNames names = names_in(&reader->manifest->feeds->requests[model], false, reader->arena);
    for (int i = 0; i < names.count; i++) {
        const OutputName *name = names.items[i];
        if (path >> name->model & 1)
            return FAIL_AT(
                name,
                "%s closes a circle, in which model %s waits for itself; give one `from` "
                "on it `delay: 1`",
                quoted(reader->arena, name->text),
                quoted(reader->arena, reader->manifest->models.items[model].name));
        TRY(visit(reader, name->model, path, order));
    }
    PUSH(reader->arena, order, model);
    return OK;
}

static Status order_models(const Reader *reader) {
    Manifest *manifest = reader->manifest;
    Ints order = {0};
    for (int model = 0; model < manifest->models.count; model++)
        TRY(visit(reader, model, 0, &order));
    const Manifest old = *manifest;
    const FeedRequest *requests =
        arena_copy(reader->arena, old.feeds->requests, sizeof old.feeds->requests);
    manifest->models = (ModelSources){0};
    for (int i = 0; i < order.count; i++) {
        PUSH(reader->arena, &manifest->models, old.models.items[order.items[i]]);
        manifest->goals[i] = old.goals[order.items[i]];
        manifest->feeds->requests[i] = requests[order.items[i]];
    }
    return resolve_names(reader);
}

static Status check_source(const Reader *reader, const Entry *entry, int source) {
    const Manifest *manifest = reader->manifest;
    bool is_read = false;
    for (int model = 0; model < manifest->models.count; model++) {
        is_read |= reads_source(&manifest->feeds->requests[model], source);
        if (!strcmp(manifest->models.items[model].name, entry->key))
            return FAIL_AT(entry, "a source and a model are both named %s; rename one",
                           quoted(reader->arena, entry->key));
    }
    return is_read ? OK
                   : FAIL_AT(entry, "no model reads source %s; give one `from` it, or delete it",
                             quoted(reader->arena, entry->key));
}

Status resolve_feeds(const Reader *reader, const Item *sources) {
    const Manifest *manifest = reader->manifest;
    TRY(resolve_names(reader));
    for (int source = 0; sources && source < sources->entries.count; source++)
        TRY(check_source(reader, &sources->entries.items[source], source));
    for (int model = 0; model < manifest->models.count; model++) {
        const FeedRequest *request = &manifest->feeds->requests[model];
        if (request->boxes.text && !reads_source(request, NO_SOURCE))
            return FAIL_AT(&request->boxes,
                           "crops are cut from a source; give this model `from` one");
        FOR_EACH (const Feed, feed, request->inputs)
            if (feed->source == NO_SOURCE && feed->fit != FIT_STRETCH &&
                !reads_source(request, NO_SOURCE))
                return FAIL_AT(&feed->from, "only a source is fitted; leave out `fit`");
    }
    return order_models(reader);
}
