// What the precision `auto` works from and decides: the samples, and each model's plan. A bundle's
// folder keeps the plans, and the few samples that tell most, for `refit`.
#pragma once

#include "compiler/cli/manifest/manifest.h"
#include "compiler/frontend/tensors/sample_folder.h"

#define PRECISION_FILE "precision.json"
#define SAMPLES_FOLDER "samples"

// Gives each of the manifest's models the plan that `folder` keeps for it, if there is one.
MUST_CHECK Status precisions_read(const char *folder, bool are_settled, Arena *arena,
                                  Manifest *manifest);

// Reads the manifest's samples, after the plans, and lists their files.
MUST_CHECK Status precisions_load_samples(const InputPorts *ports, Arena *arena, Manifest *manifest,
                                          SourceFiles *files);

// The models' inputs, for when there is no bundle to ask yet.
MUST_CHECK Status import_input_ports(const Manifest *manifest, Arena *arena, InputPorts *out_ports);

MUST_CHECK Status precisions_write(const Manifest *manifest, const char *folder, Arena *arena);
