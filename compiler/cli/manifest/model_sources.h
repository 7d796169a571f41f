// The models that a command line names: its [NAME=]FILE.onnx operands and their options.
#pragma once

#include "compiler/cli/manifest/manifest.h"
#include "support/terminal/arguments.h"

// clang-format off
#define MODEL_OPTIONS                                                                              \
    {.name = "--shape", .value = "MODEL:INPUT=1x3x224x224", .repeats = true,                       \
     .help = "fix an input's open dimensions"},                                                    \
    {.name = "--cut", .value = "MODEL:TENSOR", .repeats = true,                                    \
     .help = "make these tensors the model's outputs"},                                            \
    {.name = "--bind", .value = "MODEL:INPUT=FILE", .repeats = true,                               \
     .help = "fix an input's value, for one that decides a shape"},                                \
    {.name = "--precision", .value = "[MODEL[:NODE]=]auto|int8|fp16|tf32|fp32", .repeats = true,             \
     .help = "default auto: fp16 wherever that gives the answer"}
// clang-format on

MUST_CHECK Status model_sources_parse(Arguments *arguments, Arena *arena, ModelSources *out_models);

// The same, where the models' names are `known` already, and so may hold a `=`.
MUST_CHECK Status model_sources_parse_among(Arguments *arguments, Words known, Arena *arena,
                                            ModelSources *out_models);

MUST_CHECK Status model_sources_find(ModelSources models, const char *name, Arena *arena,
                                     ModelSource **out_model);

// For models from a manifest: what the options say wins.
MUST_CHECK Status model_sources_override(Arguments *arguments, ModelSources models, Arena *arena);
