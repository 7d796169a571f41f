// Finds the float tensors that hold quantised values less their zero point. A byte can store each.
#pragma once

#include "ir/graph/call.h"

// Whole numbers, with 0 among them. Both ends are 0 for any other tensor.
typedef struct {
    int low, high;
} ByteRange;

static inline bool is_byte_range(ByteRange range) {
    return range.low < range.high;
}

ByteRange byte_range_hull(ByteRange a, ByteRange b);

// Whether each element of the node's outputs is one of its first inputs', and of how many.
bool keeps_elements(const Call *call);
int kept_inputs(const Call *call);

// Of the node's outputs. `known` is by tensor.
ByteRange byte_range_after(const Call *call, const ByteRange *known);

bool is_whole_number(const Tensor *tensor); // a small constant of one element
bool holds_int8(const Tensor *tensor);      // a float constant
