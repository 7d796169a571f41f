// The sliding window of a convolution or a pooling, with its padding resolved.
#pragma once

#include "ir/operators/family.h"

#define WINDOW_ATTRIBUTES "kernel_shape:ints strides:ints dilations:ints pads:ints auto_pad:string"

// Tap t of output o reads input o * stride + t * dilation - pad_before. In a transposed window,
// tap t of input i adds to output i * stride + t * dilation - pad_before.
typedef struct {
    int64_t input, output;
    int64_t kernel, stride, dilation;
    int64_t pad_before, pad_after; // only a transposed window's pad_after can be negative
} WindowAxis;

// Always two-dimensional: a 1-D operator has one row.
typedef struct {
    int rank; // 1 or 2, as the model has it
    WindowAxis y, x;
} Window;

// Over the node's first input. `weights` is NULL for a pooling.
MUST_CHECK Status window_decode(const Call *call, const Tensor *weights, Window *out_window);
MUST_CHECK Status window_decode_transposed(const Call *call, const Tensor *weights,
                                           Window *out_window);

// From the first tap to the last.
int64_t window_extent(const WindowAxis *axis);

// What the rows of window operators share.
#define WINDOW_LOWERING(rule)                                                                      \
    .lower = (rule), .takes_epilogue = true, .reads_halves = true, .reads_image = true

Shape window_output_shape(const Window *window, int64_t batch, int64_t channels);

// A 1-D operator's view with the row that its window has; a 2-D one's as it is.
View window_image(const Window *window, View view);

// Opens the result of a window operator, with its views as images.
Result window_result(Lowering *lowering, const Call *call, const Window *window);

StepWindow window_for_step(const WindowAxis *axis);

// One number of a list such as "strides". `least` is also its default.
MUST_CHECK Status window_number(const Call *call, const char *name, int place, int64_t least,
                                int64_t *out_number);
