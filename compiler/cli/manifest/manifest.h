// bundle.yaml: all that a compile is asked to do. A command line makes one too, and each bundle's
// folder keeps the one that made it.
#pragma once

#include "compiler/frontend/feeds/feeds.h"
#include "compiler/plan_choice.h"
#include "support/core/text.h"
#include "support/files.h"

#define MANIFEST_FILE "bundle.yaml"
#define DEFAULT_BUNDLE_NAME "bundle"

// Version 2 adds the keys of a pipeline.
enum { MANIFEST_VERSION = 2, LARGEST_MANIFEST_BYTES = 1 << 20 };

typedef ARRAY(ModelSource) ModelSources;

typedef struct {
    const char *name; // of the generated header, libraries and executable
    ARRAY(const char *) gpus;
    const char *samples; // a folder, or NULL
    int64_t seed, trials, max_sms;
    PlanRequest plan;
    ModelSources models;
    ModelGoal goals[MAX_MODELS];
    Feeds *feeds;
    PrecisionChoice *precisions; // by model; not in the text: see compiler/cli/folder/precisions.h
} Manifest;

Manifest manifest_new(Arena *arena); // with no models

bool path_is_manifest(const char *path);

// Relative paths in it are taken from its own folder. Only reading loads the files of binds.
MUST_CHECK Status manifest_read(const char *path, Arena *arena, Manifest *out_manifest);
MUST_CHECK Status manifest_parse(Bytes file, const char *folder, Arena *arena,
                                 Manifest *out_manifest);

// Without binds, which the copies of the models in a bundle's folder have inside them.
void manifest_print(const Manifest *manifest, Text *text);

// A file's name without its folder and its extension.
const char *default_model_name(Arena *arena, const char *path);
MUST_CHECK Status check_model_name(const ModelSource *model, ModelSources earlier, Arena *arena);
MUST_CHECK Status check_bundle_name(const char *name, Arena *arena);
