#include "ir/operators/windows/window.h"

#include "support/numbers.h"

#include <inttypes.h>

typedef enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

int64_t window_extent(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

Shape window_output_shape(const Window *window, int64_t batch, int64_t channels) {
    if (window->rank == 1)
        return (Shape){3, {batch, channels, window->x.output}};
    return (Shape){4, {batch, channels, window->y.output, window->x.output}};
}

// The model's spatial axis number `index`.
static WindowAxis *spatial_axis(Window *window, int index) {
    return index + 1 < window->rank ? &window->y : &window->x;
}

// An absent or empty list leaves `out_values` as they were. The upper bound keeps products of two
// values from overflowing.
static Status read_list(const Call *call, const char *name, int count, int64_t lowest,
                        int64_t *out_values) {
    const Attribute *list = node_attribute(call->node, name);
    if (!list || !list->count)
        return OK;
    if (list->count != count)
        return FAIL("%s has %d values, and needs %d", name, list->count, count);
    for (int i = 0; i < count; i++) {
        if (list->ints[i] < lowest || list->ints[i] > MAX_TENSOR_ELEMENTS)
            return FAIL("%s holds %" PRId64 ", and must be from %" PRId64 " to 2^29", name,
                        list->ints[i], lowest);
        out_values[i] = list->ints[i];
    }
    return OK;
}

static Status read_kernel(const Call *call, const Tensor *weights, int rank, int64_t *out_kernel) {
    TRY(read_list(call, "kernel_shape", rank, 1, out_kernel));
    if (!weights)
        return out_kernel[0] ? OK : FAIL("kernel_shape is missing");
    TRY(call_expect_rank(call, weights, rank + 2, rank + 2));
    if (!shape_elements(&weights->shape))
        return FAIL("its weights %s are empty", call_describe(call, weights));
    for (int i = 0; i < rank; i++) {
        if (out_kernel[i] && out_kernel[i] != weights->shape.dims[2 + i])
            return FAIL("kernel_shape differs from its weights %s", call_describe(call, weights));
        out_kernel[i] = weights->shape.dims[2 + i];
    }
    return OK;
}

// Everything but the output's size and automatic padding.
static Status read_window(const Call *call, const Tensor *weights, Window *out_window,
                          int *out_auto_pad) {
    static const char *const modes[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    const WindowAxis single = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    const Tensor *input = call_input(call, 0);
    int rank = input->shape.rank - 2;
    *out_window = (Window){rank, single, single};
    TRY(call_choice(call, "auto_pad", modes, out_auto_pad));
    if (rank != 1 && rank != 2)
        return FAIL("only 1-D and 2-D windows are supported, so its input %s must have rank 3 or 4",
                    call_describe(call, input));
    if (!shape_span(&input->shape, 1, input->shape.rank))
        return FAIL("its input %s is empty", call_describe(call, input));
    int64_t kernel[2] = {0}, strides[2] = {1, 1}, dilations[2] = {1, 1}, pads[4] = {0};
    TRY(read_kernel(call, weights, rank, kernel));
    TRY(read_list(call, "strides", rank, 1, strides));
    TRY(read_list(call, "dilations", rank, 1, dilations));
    if (*out_auto_pad == PAD_EXPLICIT)
        TRY(read_list(call, "pads", 2 * rank, 0, pads));
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = spatial_axis(out_window, i);
        *axis = (WindowAxis){.input = input->shape.dims[2 + i],
                             .kernel = kernel[i],
                             .stride = strides[i],
                             .dilation = dilations[i],
                             .pad_before = pads[i],
                             .pad_after = pads[rank + i]};
        if (window_extent(axis) > MAX_TENSOR_ELEMENTS)
            return FAIL("its dilated window is wider than 2^29");
    }
    return OK;
}

static bool is_same(int auto_pad) {
    return auto_pad == PAD_SAME_UPPER || auto_pad == PAD_SAME_LOWER;
}

// An odd total puts its spare element last for SAME_UPPER, and otherwise first.
static void share_padding(WindowAxis *axis, int64_t total, int auto_pad) {
    axis->pad_before = max_i64(auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2, 0);
    axis->pad_after = total - axis->pad_before;
}

static Status size_axis(WindowAxis *axis, int auto_pad, bool rounds_up) {
    if (is_same(auto_pad)) {
        axis->output = ceil_div(axis->input, axis->stride);
        int64_t reach = (axis->output - 1) * axis->stride + window_extent(axis);
        share_padding(axis, max_i64(reach - axis->input, 0), auto_pad);
        return OK;
    }
    int64_t padded = axis->pad_before + axis->input + axis->pad_after;
    int64_t travel = padded - window_extent(axis) + (rounds_up ? axis->stride - 1 : 0);
    if (travel < 0)
        return FAIL("its window of %" PRId64 " does not fit a padded input of %" PRId64
                    "; is the model's input too small?",
                    window_extent(axis), padded);
    axis->output = travel / axis->stride + 1;
    // Rounding up never adds a window that starts past the input.
    if (rounds_up && (axis->output - 1) * axis->stride >= axis->pad_before + axis->input)
        axis->output--;
    return OK;
}

Status window_decode(const Call *call, const Tensor *weights, Window *out_window) {
    int auto_pad;
    TRY(read_window(call, weights, out_window, &auto_pad));
    bool rounds_up = node_int(call->node, "ceil_mode", 0) != 0;
    TRY(size_axis(&out_window->y, auto_pad, rounds_up));
    return size_axis(&out_window->x, auto_pad, rounds_up);
}

Status window_decode_transposed(const Call *call, const Tensor *weights, Window *out_window) {
    int auto_pad;
    TRY(read_window(call, weights, out_window, &auto_pad));
    int rank = out_window->rank;
    int64_t added[2] = {0}, sizes[4] = {0};
    // Some exporters put the batch and the channels in output_shape too.
    const Attribute *output_shape = node_attribute(call->node, "output_shape");
    int skipped = output_shape && output_shape->count == rank + 2 ? 2 : 0;
    TRY(read_list(call, "output_padding", rank, 0, added));
    TRY(read_list(call, "output_shape", skipped + rank, 1, sizes));
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = spatial_axis(out_window, i);
        int64_t full = (axis->input - 1) * axis->stride + window_extent(axis) + added[i];
        int64_t wanted = sizes[skipped + i];
        if (!wanted && is_same(auto_pad))
            wanted = axis->input * axis->stride;
        if (wanted)
            share_padding(axis, full - wanted, auto_pad);
        axis->output = full - axis->pad_before - axis->pad_after;
        axis->pad_after -= added[i];
        if (axis->output < 1)
            return FAIL("its pads leave no output");
    }
    return OK;
}

View window_image(const Window *window, View view) {
    return window->rank == 1 ? view_insert_axis(view, 2) : view;
}

Result window_result(Lowering *lowering, const Call *call, const Window *window) {
    Result result = result_new(lowering);
    result_to_output(lowering, &result, call, CHANNEL_AXIS);
    FOR_EACH (View, view, result.views)
        *view = window_image(window, *view);
    return result;
}

StepWindow window_for_step(const WindowAxis *axis) {
    return (StepWindow){.taps = (int)axis->kernel,
                        .stride = (int)axis->stride,
                        .dilation = (int)axis->dilation,
                        .pad_before = (int)axis->pad_before,
                        .input_extent = (int)axis->input,
                        .mean_end = (int)axis->input};
}

Status window_number(const Call *call, const char *name, int place, int64_t least,
                     int64_t *out_number) {
    const Attribute *list = node_attribute(call->node, name);
    *out_number = list && place < list->count ? list->ints[place] : least;
    if ((list && place >= list->count) || *out_number < least || *out_number > INT32_MAX)
        return FAIL("its %s are too few, or out of range", name);
    return OK;
}
