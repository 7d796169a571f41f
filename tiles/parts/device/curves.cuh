// Activation curves for formulas. None branches, so the lanes of a vector overlap.
#pragma once

#include "tiles/parts/device/types.cuh"

DEVICE float sigmoid(float a) {
    return reciprocal(1.0f + __expf(-a));
}

// One special function, where the other takes two.
DEVICE float rough_sigmoid(float a) {
    return fmaf(rough_tanh(0.5f * a), 0.5f, 0.5f);
}

// erf(a) / a as a ratio of polynomials in a * a: a minimax fit up to 3.875, within 4e-7 of the
// value. From there on the result is exactly 1, so a GELU's tail is exactly 0.
DEVICE float error_function(float a) {
    const float s = fminf(a * a, 3.875f * 3.875f);
    float above = fmaf(2.08722395e-6f, s, 2.85340939e-4f);
    above = fmaf(fmaf(above, s, 3.70551925e-3f), s, 0.052571699f);
    above = fmaf(fmaf(above, s, 0.188769132f), s, 1.12837911f);
    float below = fmaf(3.84981577e-5f, s, 1.15126965e-3f);
    below = fmaf(fmaf(below, s, 0.0148482686f), s, 0.113468125f);
    below = fmaf(fmaf(below, s, 0.500625134f), s, 1.0f);
    return max_or_nan(min_or_nan(a * above * reciprocal(below), 1.0f), -1.0f);
}
