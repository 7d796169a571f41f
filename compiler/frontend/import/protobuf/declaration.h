// The type and the shape that a model declares for an input or an output.
#pragma once

#include "compiler/frontend/import/protobuf/message.h"
#include "ir/graph/graph.h"

enum { OPEN_SIZE = -1 };

typedef struct {
    bool has_rank;
    Shape shape;                   // OPEN_SIZE where the model gives no size
    const char *symbols[MAX_RANK]; // an open dimension's name, or ""
} DeclaredShape;

MUST_CHECK Status read_declared_type(const Onnx__TypeProto *stored, ElementType *out_type);
MUST_CHECK Status read_declared_shape(const Onnx__TypeProto *stored, DeclaredShape *out_shape);

bool declared_shape_allows(const DeclaredShape *declared, const Shape *shape);

// The first open axis that has no default, as a batch has; or NO_AXIS.
int first_axis_to_fix(const DeclaredShape *declared);
