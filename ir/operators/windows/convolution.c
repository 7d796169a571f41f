// Conv and ConvTranspose.
#include "ir/graph/elements.h"
#include "ir/operators/windows/stem.h"
#include "ir/operators/windows/volumes.h"
#include "ir/operators/windows/window.h"
#include "support/numbers.h"

#include <inttypes.h>
#include <string.h>

// The weights are [output channel][input channel of its group][y][x]; transposed, they are
// [input channel][output channel of its group][y][x].
typedef struct {
    Window window;
    bool is_transposed;
    bool packs_groups;
    int64_t batch, groups;
    int64_t group_inputs, group_outputs; // channels in one group
    const Tensor *weights, *bias;        // `bias` may be NULL
    const float *scales;                 // see lower_take_scales()
} Convolution;

static Status decode_convolution(const Call *call, Convolution *out_conv) {
    const Tensor *input = call_input(call, 0), *weights = call_input(call, 1);
    Convolution conv = {
        .is_transposed = node_is(call->node, "ConvTranspose"),
        .groups = node_int(call->node, "group", 1),
        .weights = weights,
        .bias = call_input(call, 2),
    };
    TRY((conv.is_transposed ? window_decode_transposed : window_decode)(call, weights,
                                                                        &conv.window));
    const int64_t *dims = weights->shape.dims;
    if (conv.groups < 1 || dims[0] % conv.groups)
        return FAIL("its weights %s do not divide into %" PRId64 " groups",
                    call_describe(call, weights), conv.groups);
    conv.batch = input->shape.dims[0];
    conv.group_inputs = conv.is_transposed ? dims[0] / conv.groups : dims[1];
    conv.group_outputs = conv.is_transposed ? dims[1] : dims[0] / conv.groups;
    if (input->shape.dims[1] != conv.groups * conv.group_inputs)
        return FAIL("its weights %s take %" PRId64 " channels, and its input %s has %" PRId64,
                    call_describe(call, weights), conv.groups * conv.group_inputs,
                    call_describe(call, input), input->shape.dims[1]);
    *out_conv = conv;
    return call_expect_shape(call, conv.bias, (Shape){1, {conv.groups * conv.group_outputs}});
}

static Status infer_convolution(const Call *call) {
    Convolution conv = {0};
    TRY(decode_convolution(call, &conv));
    call_output(call, 0)->shape =
        window_output_shape(&conv.window, conv.batch, conv.groups * conv.group_outputs);
    return OK;
}

// The reference multiplies by a matrix of patches: a row for each channel and tap, and a column for
// each pixel that the window visits. It takes a strip of columns at a time, to bound its memory.
enum { STRIP_ELEMENTS = 1 << 20 };

typedef struct {
    int64_t first_pixel, pixels;
    int64_t rows;
    int32_t *places; // [tap][pixel]: where in a channel's plane the tap lands, or -1 for outside
    int32_t *runs;   // [tap][pixel]: how many places from that one on are neighbours in the plane
    Tensor patches;  // [row][pixel]
} Strip;

static void locate_taps(const Convolution *conv, const Strip *strip) {
    const WindowAxis *y = &conv->window.y, *x = &conv->window.x;
    int64_t visited_width = conv->is_transposed ? x->input : x->output;
    int64_t height = conv->is_transposed ? y->output : y->input;
    int64_t width = conv->is_transposed ? x->output : x->input;
    for (int64_t i = 0; i < strip->pixels; i++) {
        int64_t top = (strip->first_pixel + i) / visited_width * y->stride - y->pad_before;
        int64_t left = (strip->first_pixel + i) % visited_width * x->stride - x->pad_before;
        for (int64_t tap = 0; tap < y->kernel * x->kernel; tap++) {
            int64_t row = top + tap / x->kernel * y->dilation;
            int64_t column = left + tap % x->kernel * x->dilation;
            bool is_inside = row >= 0 && row < height && column >= 0 && column < width;
            strip->places[tap * strip->pixels + i] =
                (int32_t)(is_inside ? row * width + column : -1);
        }
    }
    for (int64_t i = y->kernel * x->kernel * strip->pixels - 1; i >= 0; i--) {
        bool goes_on = (i + 1) % strip->pixels && strip->places[i] >= 0 &&
                       strip->places[i + 1] == strip->places[i] + 1;
        strip->runs[i] = goes_on ? strip->runs[i + 1] + 1 : 1;
    }
}

// Where one group's elements start in each of the three tensors.
typedef struct {
    int64_t input, weights, output;
} Group;

// Inlined with a constant `size`, so that one element is one load and one store.
static inline __attribute__((always_inline)) void gather_row(const Strip *strip, int64_t row,
                                                             int64_t tap, const Tensor *input,
                                                             int64_t first, int64_t size) {
    const int32_t *places = strip->places + tap * strip->pixels,
                  *runs = strip->runs + tap * strip->pixels;
    const char *plane = (const char *)input->data + first * size;
    char *patches = (char *)strip->patches.data + row * strip->pixels * size;
    for (int64_t i = 0, pixels = strip->pixels; i < pixels; i++) {
        if (runs[i] > 1) {
            memcpy(patches + i * size, plane + places[i] * size, (size_t)(runs[i] * size));
            i += runs[i] - 1;
        } else if (places[i] >= 0) {
            memcpy(patches + i * size, plane + places[i] * size, (size_t)size);
        } else {
            memset(patches + i * size, 0, (size_t)size);
        }
    }
}

static bool keeps_pixels(const WindowAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && !axis->pad_before &&
           axis->output == axis->input;
}

// These two add one group's strip to its output.
static void convolve(const Convolution *conv, const Strip *strip, const Tensor *input, Group group,
                     const Tensor *output) {
    const WindowAxis *y = &conv->window.y, *x = &conv->window.x;
    int64_t taps = y->kernel * x->kernel, pixels = strip->pixels;
    bool is_pointwise = keeps_pixels(y) && keeps_pixels(x);
    Matrix patches = is_pointwise ? (Matrix){input->data, group.input + strip->first_pixel,
                                             .pitch = (int)(y->input * x->input)}
                                  : (Matrix){strip->patches.data, .pitch = (int)pixels};
    for (int64_t row = 0; !is_pointwise && row < strip->rows; row++) {
        int64_t plane = group.input + row / taps * y->input * x->input;
        if (input->type == TYPE_F64)
            gather_row(strip, row, row % taps, input, plane, sizeof(double));
        else
            gather_row(strip, row, row % taps, input, plane, sizeof(float));
    }
    multiply_matrices(input->type,
                      (Matrix){conv->weights->data, group.weights, .pitch = (int)strip->rows},
                      patches, (int)conv->group_outputs, (int)pixels, (int)strip->rows, 1, 1,
                      (Matrix){output->data, group.output + strip->first_pixel,
                               .pitch = (int)(y->output * x->output)});
}

static void convolve_transposed(const Convolution *conv, const Strip *strip, const Tensor *input,
                                Group group, const Tensor *output) {
    const WindowAxis *y = &conv->window.y, *x = &conv->window.x;
    int64_t taps = y->kernel * x->kernel, pixels = strip->pixels;
    multiply_matrices(input->type,
                      (Matrix){conv->weights->data, group.weights, (int)strip->rows, true},
                      (Matrix){input->data, group.input + strip->first_pixel,
                               .pitch = (int)(y->input * x->input)},
                      (int)strip->rows, (int)pixels, (int)conv->group_inputs, 1, 0,
                      (Matrix){strip->patches.data, .pitch = (int)pixels});
    for (int64_t row = 0; row < strip->rows; row++) {
        int64_t plane = group.output + row / taps * y->output * x->output;
        const int32_t *places = strip->places + row % taps * pixels;
        for (int64_t i = 0; i < pixels; i++)
            if (places[i] >= 0)
                tensor_set(output, plane + places[i],
                           tensor_element(output, plane + places[i]) +
                               tensor_element(&strip->patches, row * pixels + i));
    }
}

static void fill_with_bias(const Tensor *bias, Tensor output) {
    int64_t pixels = shape_span(&output.shape, 2, output.shape.rank);
    for (int64_t plane = 0; plane < shape_span(&output.shape, 0, 2); plane++) {
        double value = tensor_element(bias, plane % output.shape.dims[1]);
        for (int64_t i = 0; i < pixels; i++)
            tensor_set(&output, plane * pixels + i, value);
    }
}

static double convolution_work(const Call *call) {
    Convolution conv = {0};
    status_free(decode_convolution(call, &conv));
    const WindowAxis *y = &conv.window.y, *x = &conv.window.x;
    double visited = (double)(conv.is_transposed ? y->input * x->input : y->output * x->output);
    const Shape *weights = &call_input(call, 1)->shape;
    double rows = (double)shape_span(weights, 1, weights->rank);
    double patches = (double)(conv.batch * conv.groups) * visited * rows;
    double uses = (double)(conv.is_transposed ? conv.group_inputs : conv.group_outputs);
    return output_elements(call) + patches * (1 + uses / BLAS_TERMS_PER_ELEMENT);
}

static Status run_convolution(const Call *call) {
    Convolution conv = {0};
    TRY(decode_convolution(call, &conv));
    const WindowAxis *y = &conv.window.y, *x = &conv.window.x;
    const Tensor *input = call_input(call, 0), *output = call_output(call, 0);
    if (conv.bias)
        fill_with_bias(conv.bias, *output);

    int64_t taps = y->kernel * x->kernel;
    int64_t input_pixels = y->input * x->input, output_pixels = y->output * x->output;
    int64_t visited = conv.is_transposed ? input_pixels : output_pixels;
    Strip strip = {.rows = shape_span(&conv.weights->shape, 1, conv.weights->shape.rank)};
    int64_t widest = min_i64(visited, ceil_div(STRIP_ELEMENTS, strip.rows));
    strip.places = NEW(call->scratch, int32_t, taps * widest);
    strip.runs = NEW(call->scratch, int32_t, taps * widest);
    strip.patches = (Tensor){.type = input->type, .shape = {2, {strip.rows, widest}}};
    strip.patches.data = arena_alloc(call->scratch, tensor_host_bytes(&strip.patches), 1);
    for (; strip.first_pixel < visited; strip.first_pixel += widest) {
        strip.pixels = min_i64(widest, visited - strip.first_pixel);
        locate_taps(&conv, &strip);
        for (int64_t i = 0; i < conv.batch * conv.groups; i++) {
            Group group = {i * conv.group_inputs * input_pixels,
                           i % conv.groups * conv.group_inputs * conv.group_outputs * taps,
                           i * conv.group_outputs * output_pixels};
            (conv.is_transposed ? convolve_transposed : convolve)(&conv, &strip, input, group,
                                                                  output);
        }
    }
    return OK;
}

// Along one axis, the outputs first_output + j * output_step, which an ordinary window computes
// from the kernel's taps first_tap + t * tap_step. An ordinary convolution is one phase. A
// transposed one has a phase for each remainder of its stride, so that no zero is multiplied.
typedef struct {
    int64_t first_output, output_step, outputs;
    int64_t first_tap, tap_step; // `first_tap` is -1 where no tap reaches these outputs
    StepWindow window;
} Phase;

static int64_t phase_count(const Convolution *conv, const WindowAxis *axis) {
    return conv->is_transposed ? min_i64(axis->stride, axis->output) : 1;
}

static Phase phase_of(const Convolution *conv, const WindowAxis *axis, int64_t index) {
    if (!conv->is_transposed)
        return (Phase){0, 1, axis->output, 0, 1, window_for_step(axis)};
    int64_t common = common_divisor(axis->stride, axis->dilation), reach = index + axis->pad_before;
    // The last tap reads the earliest input, so the taps run backwards.
    int64_t tap = axis->kernel - 1;
    while (tap >= 0 && (reach - tap * axis->dilation) % axis->stride)
        tap--;
    return (Phase){
        .first_output = index,
        .output_step = axis->stride,
        .outputs = ceil_div(axis->output - index, axis->stride),
        .first_tap = tap,
        .tap_step = -axis->stride / common,
        .window = {.taps = (int)(max_i64(tap, 0) / (axis->stride / common) + 1),
                   .stride = 1,
                   .dilation = (int)(axis->dilation / common),
                   .pad_before = tap < 0 ? 0 : (int)((tap * axis->dilation - reach) / axis->stride),
                   .input_extent = (int)axis->input}};
}

// Narrow groups are packed side by side into one block-diagonal product, until they make whole
// vectors and fill a tile.
static int64_t groups_per_product(const Convolution *conv) {
    enum { ENOUGH_CHANNELS = 32 };
    if (!conv->packs_groups)
        return 1;
    for (int64_t packed = 1; packed < conv->groups; packed++)
        if (conv->groups % packed == 0 && packed * conv->group_inputs % LANES == 0 &&
            packed * conv->group_outputs % LANES == 0 &&
            packed * conv->group_outputs >= ENOUGH_CHANNELS)
            return packed;
    return conv->groups;
}

static bool is_packable(const Tensor *tensor) {
    return tensor->data && tensor->type != TYPE_F64;
}

static Weights pack_weights(Lowering *lowering, const Convolution *conv, const Phase *y,
                            const Phase *x) {
    int64_t packed = groups_per_product(conv), inputs = conv->group_inputs,
            outputs = conv->group_outputs;
    int64_t channels = round_up(packed * inputs, LANES),
            taps = (int64_t)y->window.taps * x->window.taps;
    int64_t kernel_width = conv->window.x.kernel,
            kernel_taps = conv->window.y.kernel * kernel_width;
    Weights weights = weights_new(lowering, (Shape){1, {conv->groups / packed}}, packed * outputs,
                                  taps * channels);
    weights.real_depth = taps * inputs;
    weights.has_gaps = packed > 1 || y->first_tap < 0 || x->first_tap < 0;
    if (!weights.packed || y->first_tap < 0 || x->first_tap < 0)
        return weights;
    for (int64_t channel = 0; channel < conv->groups * outputs; channel++) {
        int64_t group = channel / outputs, output = channel % outputs;
        for (int64_t tap = 0; tap < taps; tap++) {
            const float *source =
                (const float *)conv->weights->data + group * inputs * outputs * kernel_taps +
                (y->first_tap + tap / x->window.taps * y->tap_step) * kernel_width + x->first_tap +
                tap % x->window.taps * x->tap_step;
            for (int64_t input = 0; input < inputs; input++) {
                int64_t pair =
                    conv->is_transposed ? input * outputs + output : output * inputs + input;
                weights_set(lowering, &weights, group / packed, group % packed * outputs + output,
                            tap * channels + group % packed * inputs + input,
                            source[pair * kernel_taps]);
            }
        }
    }
    return weights;
}

// One phase's taps of weights that are computed at run time, for groups that are not packed.
static Weights copy_weights(Lowering *lowering, const Convolution *conv, View all, const Phase *y,
                            const Phase *x) {
    all =
        view_slice(window_image(&conv->window, all), 2, y->first_tap, y->window.taps, y->tap_step);
    all = view_split_axis(view_slice(all, 3, x->first_tap, x->window.taps, x->tap_step), 0,
                          conv->groups);
    int outputs = conv->is_transposed ? 2 : 1;
    return weights_from_kernels(lowering,
                                view_permute(all, (const int[]){0, outputs, 3, 4, 3 - outputs}));
}

// NCHW to [product][batch][y][x][channel].
static View by_product(const Convolution *conv, View image) {
    View split = view_split_axis(image, CHANNEL_AXIS, conv->groups / groups_per_product(conv));
    return view_permute(split, (const int[]){1, 0, 3, 4, 2});
}

static Affine affine_of(const Convolution *conv) {
    return (Affine){conv->bias ? conv->bias->data : NULL, conv->scales};
}

static void lower_phase(Lowering *lowering, const Call *call, const Convolution *conv,
                        Result result, View input, Phase y, Phase x) {
    FOR_EACH (View, view, result.views) {
        *view = view_slice(*view, 2, y.first_output, y.outputs, y.output_step);
        *view = by_product(conv, view_slice(*view, 3, x.first_output, x.outputs, x.output_step));
    }
    Weights weights = is_packable(conv->weights) || y.first_tap < 0 || x.first_tap < 0
                          ? pack_weights(lowering, conv, &y, &x)
                          : copy_weights(lowering, conv, lower_input(lowering, call, 1), &y, &x);
    add_convolution(lowering, result, input, (StepWindow[]){y.window, x.window}, &weights,
                    affine_of(conv));
}

// For what the usual way cannot take: the bias goes into the formula, and a group need not be whole
// vectors.
static Result result_with_bias(Lowering *lowering, const Call *call, Convolution *conv) {
    Result result = result_new(lowering);
    Formula *formula = &result.formula;
    if (conv->bias) {
        Shape shape = {1 + conv->window.rank, {conv->bias->shape.dims[0], 1, 1}};
        formula->result =
            formula_binary(formula, TERM_ADD, formula->result,
                           result_add_tensor(lowering, &result, conv->bias, shape, 0));
        conv->bias = NULL;
    }
    result_to_output(lowering, &result, call,
                     conv->groups > 1 && conv->group_outputs % LANES ? NO_AXIS : CHANNEL_AXIS);
    FOR_EACH (View, view, result.views)
        *view = window_image(&conv->window, view_broadcast(*view, &call_output(call, 0)->shape));
    return result;
}

static bool has_constant_weights(const Convolution *conv) {
    return is_packable(conv->weights) && (!conv->bias || conv->bias->data);
}

static bool takes_bytes(const Call *call) {
    Convolution conv = {0};
    status_free(decode_convolution(call, &conv));
    const Shape *weights = &call_input(call, 1)->shape;
    return conv.groups == 1 && has_constant_weights(&conv) &&
           can_multiply_bytes(conv.weights, conv.group_inputs,
                              shape_span(weights, 1, weights->rank));
}

// The last layer of a squeeze-and-excitation block has one pixel.
static int64_t repeatable_depth(const Call *call) {
    Convolution conv = {0};
    Status status = decode_convolution(call, &conv);
    bool is_repeatable = !failed(status) && conv.window.rank == 2 && conv.groups == 1 &&
                         call->node->precision == PRECISION_FP16 && has_constant_weights(&conv) &&
                         conv.window.y.input * conv.window.x.input == 1 &&
                         conv.window.y.kernel * conv.window.x.kernel == 1 &&
                         conv.window.y.pad_before + conv.window.x.pad_before == 0 &&
                         conv.window.y.output * conv.window.x.output == 1;
    status_free(status);
    return is_repeatable ? conv.group_inputs : 0;
}

static View repeat_pixel(View input, const Shape *image, Window *window) {
    window->y =
        (WindowAxis){image->dims[2], image->dims[2], .kernel = 1, .stride = 1, .dilation = 1};
    window->x =
        (WindowAxis){image->dims[3], image->dims[3], .kernel = 1, .stride = 1, .dilation = 1};
    return view_broadcast(
        input, &(Shape){4, {image->dims[0], input.shape.dims[1], image->dims[2], image->dims[3]}});
}

static Status lower_convolution(Lowering *lowering, const Call *call) {
    enum { MOST_PHASES = 1 << 12 };
    Convolution conv = {0};
    TRY(decode_convolution(call, &conv));
    const WindowAxis *y = &conv.window.y, *x = &conv.window.x;
    if (phase_count(&conv, y) * phase_count(&conv, x) > MOST_PHASES)
        return FAIL("its strides multiply to more than %d; enlarge in two nodes", MOST_PHASES);

    bool is_constant = has_constant_weights(&conv);
    conv.scales = is_constant ? lower_take_scales(lowering, call, CHANNEL_AXIS) : NULL;
    if (is_constant && !conv.is_transposed && conv.groups == 1 &&
        is_stem(lowering, call, &conv.window)) {
        lower_stem(lowering, call, &conv.window, affine_of(&conv));
        return OK;
    }
    View input = window_image(&conv.window, lower_input_as_image(lowering, call));
    Shape stored = lower_stored_shape(lowering, call);
    if (!shape_equal(&stored, &call_output(call, 0)->shape))
        input = repeat_pixel(input, &stored, &conv.window);
    if (is_constant && !conv.is_transposed && conv.groups > 1 && conv.group_inputs == 1 &&
        conv.group_outputs == 1) {
        add_depthwise(lowering, window_result(lowering, call, &conv.window), input,
                      (StepWindow[]){window_for_step(y), window_for_step(x)}, conv.weights->data,
                      affine_of(&conv));
        return OK;
    }
    // Only fp16's tiles mend the NaN that an infinity makes with the zeros between packed groups.
    conv.packs_groups =
        is_constant && (call->node->precision == PRECISION_FP16 || conv.groups == 1);
    Result result = conv.packs_groups ? window_result(lowering, call, &conv.window)
                                      : result_with_bias(lowering, call, &conv);
    input = by_product(&conv, input);
    if (!conv.packs_groups)
        input = lower_as_vectors(lowering, input, input.shape.rank - 1);
    for (int64_t i = 0; i < phase_count(&conv, y); i++)
        for (int64_t j = 0; j < phase_count(&conv, x); j++)
            lower_phase(lowering, call, &conv, result_copy(result), input, phase_of(&conv, y, i),
                        phase_of(&conv, x, j));
    return OK;
}

const Operator convolution_operators[] = {
    {.name = "Conv",
     .min_inputs = 2,
     .max_inputs = 3,
     .attributes = WINDOW_ATTRIBUTES " group:int",
     .needs_floats = true,
     .infer = infer_convolution,
     .reference = run_convolution,
     .work = convolution_work,
     .expand = expand_volume_convolution,
     .expands = is_over_volume,
     .takes_bytes = takes_bytes,
     .repeatable_depth = repeatable_depth,
     WINDOW_LOWERING(lower_convolution)},
    {.name = "ConvTranspose",
     .min_inputs = 2,
     .max_inputs = 3,
     .attributes = WINDOW_ATTRIBUTES " group:int output_padding:ints output_shape:ints",
     .needs_floats = true,
     .infer = infer_convolution,
     .reference = run_convolution,
     .work = convolution_work,
     .expand = expand_volume_convolution,
     .expands = is_over_volume,
     WINDOW_LOWERING(lower_convolution)},
    {0},
};
