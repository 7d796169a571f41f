// The copies of the ONNX models that a bundle's folder keeps.
#pragma once

#include "compiler/cli/manifest/manifest.h"
#include "compiler/cli/session/session.h"

// The manifest that made the folder. It has no models where the folder keeps none.
MUST_CHECK Status kept_manifest(const Session *session, Manifest *out_manifest);

// Gives that manifest the folder's samples, and the precisions that were chosen.
MUST_CHECK Status kept_precisions(const Session *session, Manifest *manifest);

const char *kept_model_path(const Session *session, int model);

// With the shapes that it was compiled for, as import_fed_model() gives it.
MUST_CHECK Status import_kept_model(const Session *session, const Manifest *manifest, int model,
                                    Arena *arena, Graph *out_graph);

// Takes such a graph through the passes, and gives it the precisions that it was compiled with,
// and its boxes.
MUST_CHECK Status prepare_kept_model(const Session *session, Manifest *manifest, int model,
                                     Graph *graph);
