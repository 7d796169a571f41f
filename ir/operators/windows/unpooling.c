#include "ir/operators/windows/unpooling.h"

#include "ir/operators/windows/window.h"
#include "support/numbers.h"

// A scatter looks through all the updates for each element, which is too slow beyond so many looks.
enum { MOST_LOOKS = 1 << 20 };

// The input's coordinate for each output and tap. A tap in the padding repeats its nearest that is
// not, which changes neither the maximum nor the first place that has it.
static int tap_places(Builder *b, const WindowAxis *axis, Shape shape) {
    int64_t *places = NEW(b->scratch, int64_t, axis->output * axis->kernel);
    for (int64_t i = 0; i < axis->output * axis->kernel; i++) {
        int64_t at =
            i / axis->kernel * axis->stride - axis->pad_before + i % axis->kernel * axis->dilation;
        at += round_up(max_i64(-at, 0), axis->dilation);
        places[i] = max_i64(at - round_up(max_i64(at - axis->input + 1, 0), axis->dilation), 0);
    }
    return build_constant(b, TYPE_I64, shape, places);
}

// The first index of each image's channel, as [batch, channel, 1...].
static int plane_starts(Builder *b, const Shape *image, int64_t pixels, int rank) {
    Shape shape = {rank, {image->dims[0], image->dims[1], 1, 1, 1}};
    return build_reshape(
        b, APPLY("Mul", build_count(b, shape_span(image, 0, 2), 0), build_whole(b, pixels)), shape);
}

Status expand_pooling_with_indices(Builder *b, const Call *call) {
    const Shape *image = &call_input(call, 0)->shape;
    Window window;
    TRY(window_decode(call, NULL, &window));
    const WindowAxis *y = &window.y, *x = &window.x;
    int pooled = APPLY_LIKE("MaxPool", call->node, INPUT_AT(0));
    build_output(b, 0, pooled);
    if (failed(b->status))
        return OK;
    int64_t outputs = y->output * x->output, taps = y->kernel * x->kernel;
    int ys = tap_places(b, y, (Shape){4, {y->output, 1, y->kernel, 1}}),
        xs = tap_places(b, x, (Shape){4, {1, x->output, 1, x->kernel}});
    int by_rows = APPLY("Add", APPLY("Mul", ys, build_whole(b, x->input)), xs);
    int windows =
        APPLY_WITH("Gather", "axis", 2,
                   build_reshape(b, INPUT_AT(0), (Shape){3, {image->dims[0], image->dims[1], -1}}),
                   build_reshape(b, by_rows, (Shape){2, {outputs, taps}}));
    Node like = build_attribute(b, "axis", 3);
    node_set_ints(b->graph->arena, &like, "keepdims", &(int64_t){0}, 1);
    int chosen = APPLY("Add", APPLY_LIKE("ArgMax", &like, windows),
                       APPLY("Mul", build_count(b, outputs, 0), build_whole(b, taps)));
    int places = node_int(call->node, "storage_order", 0)
                     ? APPLY("Add", APPLY("Mul", xs, build_whole(b, y->input)), ys)
                     : by_rows;
    places = APPLY("Gather", build_reshape(b, places, (Shape){1, {-1}}), chosen);
    build_output(b, 1,
                 build_reshape(b,
                               APPLY("Add", places, plane_starts(b, image, y->input * x->input, 3)),
                               shape_of(b, pooled)));
    return OK;
}

// Each element asks the windows that cover it, in order, whether their index is its own.
static int gather_from_windows(Builder *b, int values, int indices, const Window *window,
                               const Shape *output) {
    const WindowAxis *axes[] = {&window->y, &window->x};
    int own = APPLY(
        "Add", plane_starts(b, output, shape_span(output, 2, 4), 4),
        APPLY("Add",
              APPLY("Mul", build_count(b, output->dims[2], 1), build_whole(b, output->dims[3])),
              build_count(b, output->dims[3], 0)));
    int64_t across = ceil_div(window->x.kernel, window->x.stride);
    int result = build_number(b, type_of(b, values), 0);
    for (int64_t back = ceil_div(window->y.kernel, window->y.stride) * across; back-- > 0;) {
        int value = values, index = indices;
        for (int i = 0; i < 2; i++) {
            int at = APPLY("Add", build_count(b, output->dims[2 + i], 0),
                           build_whole(b, axes[i]->pad_before));
            at = APPLY("Sub", APPLY("Div", at, build_whole(b, axes[i]->stride)),
                       build_whole(b, i ? back % across : back / across));
            at = APPLY("Clip", at, build_whole(b, 0), build_whole(b, axes[i]->input - 1));
            value = APPLY_WITH("Gather", "axis", 2 + i, value, at);
            index = APPLY_WITH("Gather", "axis", 2 + i, index, at);
        }
        result = APPLY("Where", APPLY("Equal", index, own), value, result);
    }
    return result;
}

// The values, by a gather that fails the run where an index lies outside its own window.
static int unless_astray(Builder *b, int values, int indices, const Window *window,
                         const Shape *output) {
    int width = build_whole(b, output->dims[3]), is_inside = build_number(b, TYPE_BOOL, 1);
    int place = APPLY("Sub", indices, plane_starts(b, output, shape_span(output, 2, 4), 4));
    for (int is_x = 0; is_x < 2; is_x++) {
        const WindowAxis *axis = is_x ? &window->x : &window->y;
        int start = APPLY(
            "Sub", APPLY("Mul", build_count(b, axis->input, !is_x), build_whole(b, axis->stride)),
            build_whole(b, axis->pad_before));
        int tap = APPLY("Sub", APPLY(is_x ? "Mod" : "Div", place, width), start);
        is_inside =
            APPLY("And", is_inside,
                  APPLY("Equal", tap,
                        APPLY("Clip", tap, build_whole(b, 0), build_whole(b, axis->kernel - 1))));
    }
    Shape shape = shape_of(b, values);
    int astray = build_cast(b, APPLY("Not", is_inside), TYPE_I64);
    Shape column = {2, {-1, 1}};
    return build_reshape(b,
                         APPLY_WITH("GatherElements", "axis", 1, build_reshape(b, values, column),
                                    build_reshape(b, astray, column)),
                         shape);
}

// As in ONNX Runtime and PyTorch, the indices count through the output that is asked for.
static Status expand_unpooling(Builder *b, const Call *call) {
    const Shape *input = &call_input(call, 0)->shape;
    TRY(call_expect_shape(call, call_input(call, 1), *input));
    int axes = input->rank - 2;
    const Attribute *sizes = node_attribute(call->node, "kernel_shape");
    if (!sizes || sizes->count != axes)
        return FAIL("its kernel_shape must have a size for each axis of the image");
    Tensor kernel = {.shape = {input->rank, {1, 1}}};
    Shape shape = *input;
    for (int i = 0; i < axes; i++) {
        int64_t size, stride, before, after;
        TRY(window_number(call, "kernel_shape", i, 1, &size));
        TRY(window_number(call, "strides", i, 1, &stride));
        TRY(window_number(call, "pads", i, 0, &before));
        TRY(window_number(call, "pads", axes + i, 0, &after));
        kernel.shape.dims[2 + i] = size;
        shape.dims[2 + i] = (input->dims[2 + i] - 1) * stride + size - before - after;
    }
    if (call_input(call, 2))
        TRY(call_shape(call, "output_shape", 2, &shape));
    TRY(shape_check(&shape));
    if (shape.rank != input->rank || shape.dims[0] != input->dims[0] ||
        shape.dims[1] != input->dims[1])
        return FAIL("its output_shape must keep the batch and the channels");
    Shape flat = {1, {shape_elements(&shape)}}, list = {1, {-1}};
    int result;
    if (flat.dims[0] * shape_elements(input) <= MOST_LOOKS) {
        result = APPLY("ScatterElements",
                       build_expand(b, build_number(b, call_input(call, 0)->type, 0), flat),
                       build_reshape(b, INPUT_AT(1), list), build_reshape(b, INPUT_AT(0), list));
    } else {
        Window window;
        TRY(window_decode_transposed(call, &kernel, &window));
        Shape image = {4, {input->dims[0], input->dims[1], window.y.input, window.x.input}};
        Shape output = {4,
                        {input->dims[0], input->dims[1], shape_span(&shape, 2, shape.rank - 1),
                         shape.dims[shape.rank - 1]}};
        int indices = build_reshape(b, INPUT_AT(1), image);
        int values =
            unless_astray(b, build_reshape(b, INPUT_AT(0), image), indices, &window, &output);
        result = gather_from_windows(b, values, indices, &window, &output);
    }
    build_output(b, 0, build_reshape(b, result, shape));
    return OK;
}

const Operator unpooling_operators[] = {
    {COMPOSITE("MaxUnpool", 2, 3, expand_unpooling), .constant_inputs = INPUT(2),
     .attributes = "kernel_shape:ints strides:ints pads:ints"},
    {0},
};
