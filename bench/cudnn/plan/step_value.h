// One element of a step's output, computed on the CPU: what a library's answer is checked against.
#pragma once

#include "ir/program/program.h"

typedef struct {
    int64_t at[STEP_RANK];
} Point;

// Point number `index` of the step's grid, in row-major order and without the padding.
Point step_point(const Step *step, int64_t index);
int64_t access_place(const Access *access, const Point *point);

// Where a MATMUL or DEPTHWISE step finds a weight of the point's column.
int64_t weight_place(const Step *step, const Point *point, int tap, int channel);
// And the factor for that column's sum, in the bias's buffer, if it has scales.
static inline int64_t scale_place(const Step *step, const Point *point) {
    return access_place(&step->bias, point) + step->bias.walks[0].stride;
}

float load_element(const void *data, Storage storage, int64_t place);
void store_element(void *data, Storage storage, int64_t place, float value);

// `contents` has, by buffer, the bytes of at least those that the step reads.
void step_values(const Program *program, const Step *step, void *const *contents,
                 const Point *points, int count, float *out_values);

// The input's elements that each tap of a MATMUL or DEPTHWISE step multiplies, and their weights.
int tap_channels(const Step *step);
float weight_at(const Step *step, const void *weights, Storage storage, const Point *point, int tap,
                int channel);
