#include "compiler/cli/manifest/reader.h"

#include "compiler/frontend/tensors/tensor_file.h"
#include "support/paths.h"
#include "support/terminal/arguments.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BUNDLE_KEYS "version name gpu precision samples plan seed trials max_sms sources models"
#define INPUT_KEYS "shape pixels bind " FEED_KEYS
#define MODEL_KEYS                                                                                 \
    "name file precision node_precisions priority deadline_us cut inputs shape pixels " FEED_KEYS  \
    " " RATE_KEYS

Status check_keys(const Reader *reader, const Item *map, const char *what, const char *keys) {
    Words known = {0};
    for (const char *at = keys; *at; at += strspn(at, " ")) {
        PUSH(reader->arena, &known, arena_printf(reader->arena, "%.*s", (int)strcspn(at, " "), at));
        at += strcspn(at, " ");
    }
    if (map->kind != ITEM_MAP)
        return FAIL_AT(map, "%s is a map, with keys among %s", what, listed(reader->arena, known));
    FOR_EACH (Entry, entry, map->entries) {
        bool is_known = false;
        FOR_EACH (const char *, key, known)
            is_known |= !strcmp(*key, entry->key);
        if (is_known)
            continue;
        const char *advice = suggestion(reader->arena, entry->key, known);
        return FAIL_AT(entry, "%s has no key %s%s%s", what, quoted(reader->arena, entry->key),
                       *advice ? advice : "; it has ", *advice ? "" : listed(reader->arena, known));
    }
    return OK;
}

Status read_text(const Item *item, const char *key, const char **out_text) {
    if (item->kind != ITEM_TEXT || !*item->text)
        return FAIL_AT(item, "%s takes one piece of text", key);
    *out_text = item->text;
    return OK;
}

static Status read_path(const Reader *reader, const Item *item, const char *key,
                        const char **out_path) {
    TRY(read_text(item, key, out_path));
    if (**out_path != '/' && strcmp(reader->folder, "."))
        *out_path = path_join(reader->arena, reader->folder, *out_path);
    return OK;
}

Status read_whole(const Item *map, const char *key, int64_t least, int64_t most, int64_t *number) {
    const Item *item = item_at(map, key);
    if (!item)
        return OK;
    char *end = NULL;
    errno = 0;
    *number = item->text ? strtoll(item->text, &end, 10) : 0;
    if (!end || end == item->text || *end || errno || *number < least || *number > most)
        return FAIL_AT(item, "%s takes a whole number from %lld to %lld", key, (long long)least,
                       (long long)most);
    return OK;
}

// One value, or a list of them.
static Status read_words(const Reader *reader, const Item *item, const char *key,
                         Words *out_words) {
    *out_words = (Words){0};
    for (int i = 0; item && i < (item->kind == ITEM_LIST ? item->entries.count : 1); i++) {
        const char *word = NULL;
        TRY(read_text(item->kind == ITEM_LIST ? item->entries.items[i].value : item, key, &word));
        PUSH(reader->arena, out_words, word);
    }
    return OK;
}

Status read_joined(const Reader *reader, const Item *item, const char *key, const char *between,
                   Text *text) {
    Words words;
    TRY(read_words(reader, item, key, &words));
    for (int i = 0; i < words.count; i++)
        text_printf(text, "%s%s", i ? between : "", words.items[i]);
    return OK;
}

static Status spell_scaling(const Reader *reader, const Item *item, Text *text) {
    TRY(check_keys(reader, item, "pixels", "order mean std"));
    const Item *order = item_at(item, "order");
    if (order && (!order->text || (strcmp(order->text, "rgb") && strcmp(order->text, "bgr"))))
        return FAIL_AT(order, "order takes rgb or bgr");
    text_printf(text, "%s%s", order && *order->text == 'b' ? "bgr:" : "",
                item_at(item, "mean") ? "" : "0");
    TRY(read_joined(reader, item_at(item, "mean"), "mean", ",", text));
    text_printf(text, "/%s", item_at(item, "std") ? "" : "255");
    return read_joined(reader, item_at(item, "std"), "std", ",", text);
}

static Status read_pixels(const Reader *reader, const Item *item, const char *input,
                          PixelChoices *choices) {
    Text text = text_new(reader->arena);
    if (item->kind == ITEM_TEXT)
        text_printf(&text, "%s", item->text);
    else
        TRY(spell_scaling(reader, item, &text));
    PixelScaling scaling;
    if (!pixel_scaling_parse(text.data, &scaling))
        return FAIL_AT(item,
                       "pixels takes imagenet, bgr, [bgr:]MEAN/STD, or a map of order, mean "
                       "and std, each with one number or three and std above 0; not %s",
                       quoted(reader->arena, text.data));
    PUSH(reader->arena, choices, (PixelChoice){input, text.data});
    return OK;
}

// `input` is NULL for the keys that a model with one input may have itself.
static Status read_input(const Reader *reader, const Item *map, const char *input,
                         ModelSource *model) {
    const Item *shape = item_at(map, "shape"), *pixels = item_at(map, "pixels");
    if (shape) {
        Text text = text_new(reader->arena);
        ShapeChoice choice = {.input = input};
        TRY(read_joined(reader, shape, "shape", "x", &text));
        TRY_AT(shape_parse(text.data, &choice.shape), "line %d", shape->line);
        PUSH(reader->arena, &model->shapes, choice);
    }
    if (item_at(map, "bind")) {
        BoundInput bind = {.input = input};
        TRY(read_path(reader, item_at(map, "bind"), "bind", &bind.path));
        PUSH(reader->arena, &model->binds, bind);
    }
    Manifest *manifest = reader->manifest;
    return pixels ? read_pixels(reader, pixels, input,
                                &manifest->feeds->requests[manifest->models.count].pixels)
                  : OK;
}

static Status read_inputs(const Reader *reader, const Item *map, ModelSource *model) {
    const Item *inputs = item_at(map, "inputs");
    if (!inputs)
        return read_input(reader, map, NULL, model);
    if (inputs->kind != ITEM_MAP)
        return FAIL_AT(inputs,
                       "inputs is a map from each input's name to its keys, such as shape or from");
    if (item_at(map, "shape") || item_at(map, "pixels"))
        return FAIL_AT(inputs,
                       "a model with `inputs` has its shape and pixels under each of those");
    FOR_EACH (Entry, entry, inputs->entries) {
        TRY(check_keys(reader, entry->value, "an input", INPUT_KEYS));
        TRY(read_input(reader, entry->value, entry->key, model));
    }
    return OK;
}

static Status read_goal(const Item *map, ModelGoal *out_goal) {
    int64_t priority = 0;
    TRY(read_whole(map, "priority", INT_MIN, INT_MAX, &priority));
    out_goal->priority = (int)priority;
    const Item *deadline = item_at(map, "deadline_us");
    if (!deadline)
        return OK;
    char *end = NULL;
    out_goal->deadline_us = deadline->text ? strtod(deadline->text, &end) : 0;
    if (!end || end == deadline->text || *end || !isfinite(out_goal->deadline_us) ||
        out_goal->deadline_us < 0)
        return FAIL_AT(deadline,
                       "deadline_us takes a number of microseconds, with no unit; 0 is none");
    return OK;
}

// Leaves `precision` alone where there is no item.
static Status read_precision(const Item *item, Precision *precision) {
    if (item && !(item->text && precision_parse(item->text, precision)))
        return FAIL_AT(item, "a precision is auto, int8, fp16, tf32 or fp32");
    return OK;
}

static Status read_precisions(const Reader *reader, const Item *map, ModelSource *model) {
    const Item *nodes = item_at(map, "node_precisions");
    if (nodes && nodes->kind != ITEM_MAP)
        return FAIL_AT(nodes, "node_precisions is a map from nodes' names to precisions");
    for (int i = 0; nodes && i < nodes->entries.count; i++) {
        NodePrecision choice = {.pattern = nodes->entries.items[i].key};
        TRY(read_precision(nodes->entries.items[i].value, &choice.precision));
        PUSH(reader->arena, &model->node_precisions, choice);
    }
    return read_precision(item_at(map, "precision"), &model->precision);
}

static Status read_settings(const Reader *reader, const Item *map, ModelSource *model) {
    Words cuts;
    TRY(read_words(reader, item_at(map, "cut"), "cut", &cuts));
    FOR_EACH (const char *, cut, cuts) {
        FOR_EACH (const char *, other, model->cuts)
            if (!strcmp(*other, *cut))
                return FAIL_AT(item_at(map, "cut"), "cut names %s twice",
                               quoted(reader->arena, *cut));
        PUSH(reader->arena, &model->cuts, *cut);
    }
    TRY(read_precisions(reader, map, model));
    TRY(read_goal(map, &reader->manifest->goals[reader->manifest->models.count]));
    TRY(read_inputs(reader, map, model));
    return read_feeds(reader, map);
}

// A file, or a map with one.
static Status read_model(const Reader *reader, const Entry *entry, ModelSource model) {
    const Item *item = entry->value, *file = item, *name = NULL;
    if (item->kind != ITEM_TEXT) {
        TRY(check_keys(reader, item, "a model", MODEL_KEYS));
        name = item_at(item, "name");
        if (!(file = item_at(item, "file")))
            return FAIL_AT(entry, "a model needs its `file`");
    }
    TRY(read_path(reader, file, "file", &model.path));
    model.name = entry->key ? entry->key : default_model_name(reader->arena, model.path);
    if (name && entry->key)
        return FAIL_AT(name, "the model's key is its name already");
    if (name)
        TRY(read_text(name, "name", &model.name));
    TRY_AT(check_model_name(&model, reader->manifest->models, reader->arena), "line %d",
           entry->line);
    if (item->kind == ITEM_MAP)
        TRY(read_settings(reader, item, &model));
    PUSH(reader->arena, &reader->manifest->models, model);
    return OK;
}

static Status read_bundle(const Reader *reader, const Item *root) {
    Manifest *manifest = reader->manifest;
    int64_t version = MANIFEST_VERSION;
    TRY(read_whole(root, "version", 1, INT_MAX, &version));
    if (version > MANIFEST_VERSION)
        return FAIL("has version %d, and this Weft reads up to %d; upgrade Weft", (int)version,
                    MANIFEST_VERSION);
    TRY(check_keys(reader, root, "a manifest", BUNDLE_KEYS));
    TRY(read_whole(root, "seed", 0, INT64_MAX, &manifest->seed));
    TRY(read_whole(root, "trials", 0, INT_MAX, &manifest->trials));
    TRY(read_whole(root, "max_sms", 0, INT_MAX, &manifest->max_sms));
    const Item *plan = item_at(root, "plan");
    if (plan && !(plan->text && plan_request_parse(plan->text, &manifest->plan)))
        return FAIL_AT(plan, "plan takes auto, fused or separate");
    const Item *name = item_at(root, "name"), *models = item_at(root, "models");
    if (name) {
        TRY(read_text(name, "name", &manifest->name));
        TRY_AT(check_bundle_name(manifest->name, reader->arena), "line %d", name->line);
    }
    Words gpus;
    TRY(read_words(reader, item_at(root, "gpu"), "gpu", &gpus));
    FOR_EACH (const char *, gpu, gpus) {
        bool is_relative_file = **gpu != '/' && (path_is_manifest(*gpu) || strchr(*gpu, '/'));
        PUSH(reader->arena, &manifest->gpus,
             is_relative_file ? path_join(reader->arena, reader->folder, *gpu) : *gpu);
    }
    if (item_at(root, "samples"))
        TRY(read_path(reader, item_at(root, "samples"), "samples", &manifest->samples));
    ModelSource defaults = {.precision = PRECISION_AUTO};
    TRY(read_precision(item_at(root, "precision"), &defaults.precision));
    if (!models || !models->entries.count)
        return FAIL_AT(
            models ? models : root,
            "a manifest needs `models`: a map from names to ONNX files, or a list of them");
    TRY(read_sources(reader, item_at(root, "sources")));
    FOR_EACH (Entry, entry, models->entries)
        TRY(read_model(reader, entry, defaults));
    TRY(resolve_feeds(reader, item_at(root, "sources")));
    if (version == 1 && is_pipeline(manifest->feeds))
        return FAIL_AT(item_at(root, "version"),
                       "this manifest describes a pipeline, which needs `version: 2`");
    return OK;
}

Manifest manifest_new(Arena *arena) {
    return (Manifest){.name = DEFAULT_BUNDLE_NAME, .feeds = feeds_new(arena)};
}

Status manifest_parse(Bytes file, const char *folder, Arena *arena, Manifest *out_manifest) {
    *out_manifest = manifest_new(arena);
    const Item *root;
    TRY(document_parse(file, arena, &root));
    return read_bundle(&(Reader){arena, folder, out_manifest}, root);
}

Status manifest_read(const char *path, Arena *arena, Manifest *out_manifest) {
    Bytes file;
    TRY(file_read(path, LARGEST_MANIFEST_BYTES, arena, &file));
    TRY_AT(manifest_parse(file, path_parent(arena, path), arena, out_manifest), "%s", path);
    out_manifest->feeds->path = path;
    FOR_EACH (ModelSource, model, out_manifest->models)
        FOR_EACH (BoundInput, bind, model->binds)
            TRY_AT(tensor_file_load(bind->path, arena, &bind->value), "%s", path);
    return OK;
}

bool path_is_manifest(const char *path) {
    return path_ends_in(path, ".yaml") || path_ends_in(path, ".yml");
}
