// One output of a Slice or a Split node, decoded.
#pragma once

#include "ir/graph/call.h"

// Along each axis, element i of the output is the input's start + i * step.
typedef struct {
    Shape shape;
    int64_t start[MAX_RANK], step[MAX_RANK];
} Slice;

MUST_CHECK Status slice_decode(const Call *call, int output, Slice *out_slice);
