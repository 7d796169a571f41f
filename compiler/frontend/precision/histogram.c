#include "compiler/frontend/precision/histogram.h"

#include <float.h>
#include <math.h>
#include <string.h>

// The sign, the exponent and five bits of the mantissa.
enum { BIN_BITS = 14, BINS = 1 << BIN_BITS, BIN_SHIFT = 32 - BIN_BITS };

// The ends of the range that are tried: from the extreme value down to a quarter of it.
enum { CLIPS = 24 };
static const double CLIP_RATIO = 0.944;

// The samples are few, and later inputs will reach further, so a clipped value counts this much
// more.
static const double CLIPPING_WEIGHT = 4;

Histogram histogram_new(Arena *arena) {
    return (Histogram){NEW(arena, double, BINS)};
}

void histogram_add(Histogram *histogram, const Tensor *values) {
    for (int64_t i = 0, count = shape_elements(&values->shape); i < count; i++) {
        float value = ((const float *)values->data)[i];
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        histogram->counts[bits >> BIN_SHIFT] += isfinite(value) && value != 0;
    }
}

// The one that is furthest from zero.
static double bin_value(int bin) {
    uint32_t bits = (((uint32_t)bin + 1) << BIN_SHIFT) - 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Of the values beyond `end`, on its side of zero.
static double clipping_error(const Histogram *histogram, double end) {
    double error = 0;
    for (int bin = 0; bin < BINS; bin++)
        if (histogram->counts[bin] && bin_value(bin) / end > 1)
            error += histogram->counts[bin] * pow(bin_value(bin) - end, 2);
    return error;
}

Quantizer histogram_quantizer(const Histogram *histogram) {
    double count = 0, lows[CLIPS] = {0}, highs[CLIPS] = {0}, below[CLIPS] = {0}, above[CLIPS] = {0};
    for (int bin = 0; bin < BINS; bin++)
        if (histogram->counts[bin]) {
            count += histogram->counts[bin];
            lows[0] = fmin(lows[0], bin_value(bin));
            highs[0] = fmax(highs[0], bin_value(bin));
        }
    for (int i = 1; i < CLIPS; i++) {
        lows[i] = lows[i - 1] * CLIP_RATIO;
        highs[i] = highs[i - 1] * CLIP_RATIO;
        below[i] = lows[i] < 0 ? clipping_error(histogram, lows[i]) : 0;
        above[i] = highs[i] > 0 ? clipping_error(histogram, highs[i]) : 0;
    }
    Quantizer best = {.step = 1};
    double least_error = INFINITY;
    for (int i = 0; i < CLIPS; i++)
        for (int j = 0; j < CLIPS; j++) {
            double step = (float)((highs[j] - lows[i]) / UINT8_MAX);
            double error = count * step * step / 12 + CLIPPING_WEIGHT * (below[i] + above[j]);
            if (step >= FLT_MIN && error < least_error) {
                least_error = error;
                best = (Quantizer){.step = step, .zero_point = (int)nearbyint(-lows[i] / step)};
            }
        }
    return best;
}
