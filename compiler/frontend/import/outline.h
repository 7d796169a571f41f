// What an ONNX file declares, which can be shown before its shapes are fixed.
#pragma once

#include "compiler/frontend/import/import.h"

typedef struct {
    const char *role, *name, *type;
    const char *shape; // an open dimension shows its name, or ?
} Declaration;

typedef struct {
    ARRAY(Declaration) tensors;    // the inputs, then the outputs
    ARRAY(const char *) operators; // of each node
    bool lacks_shape;              // an input needs a --shape that the source does not give
} Outline;

MUST_CHECK Status import_outline(const ModelSource *source, Arena *arena, Outline *out_outline);
