// The values that a tensor takes on the samples, and the quantiser that suits them.
#pragma once

#include "compiler/frontend/precision/precision.h"

// A bin for each value of a float's upper bits, so one pass serves any range.
typedef struct {
    double *counts;
} Histogram;

Histogram histogram_new(Arena *arena);
void histogram_add(Histogram *histogram, const Tensor *values); // leaves out what is not finite

// With the least squared error, which may clip rare large values. Its `tensor` is left 0.
Quantizer histogram_quantizer(const Histogram *histogram);
