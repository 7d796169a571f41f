#include "ir/operators/windows/stem.h"

#include "support/numbers.h"

enum { PAIR = 2, PIXEL_LANES = LANES / PAIR };
enum { IMAGE, CHANNEL, Y, X };

// Only where the image has to be copied anyway.
bool is_stem(Lowering *lowering, const Call *call, const Window *window) {
    View input = window_image(window, lower_input(lowering, call, 0));
    return call->node->precision == PRECISION_FP16 && input.shape.dims[CHANNEL] <= PIXEL_LANES &&
           !view_is_vector(&input, CHANNEL) && input.strides[CHANNEL] >= 0 &&
           input.strides[X] >= 0 && window->x.input % PAIR == 0 && window->x.stride % PAIR == 0 &&
           window->x.dilation == 1 && window->x.kernel > 1;
}

static View as_pairs(View input) {
    View firsts = view_slice(input, X, 0, input.shape.dims[X] / PAIR, PAIR);
    firsts.shape.dims[CHANNEL] = LANES;
    firsts.strides[CHANNEL] = 1;
    firsts.zeros = 0;
    return firsts;
}

// To [image][y][pair][lane].
static View copy_in_pairs(Lowering *lowering, View input) {
    if (input.strides[CHANNEL] == 1 && input.strides[X] == PIXEL_LANES &&
        input.padded_axis == CHANNEL && input.shape.dims[CHANNEL] + input.zeros == PIXEL_LANES &&
        lower_storage_of(lowering, &input) == STORAGE_F16 && input.offset % LANES == 0)
        return view_move_axis(as_pairs(input), CHANNEL, X); // a frame's step has paired them
    int32_t places[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        int64_t pixel = lane / PIXEL_LANES, channel = lane % PIXEL_LANES;
        places[lane] = channel < input.shape.dims[CHANNEL]
                           ? (int32_t)(pixel * input.strides[X] + channel * input.strides[CHANNEL])
                           : -1;
    }
    View firsts = as_pairs(input);
    Result result = result_new(lowering);
    View pairs = result_to_temporary(lowering, &result, &firsts.shape, CHANNEL, STORAGE_F16);
    add_lookup(lowering, result, firsts, (const int32_t *[]){NULL, places, NULL, NULL},
               (Scalar){0});
    return view_move_axis(pairs, CHANNEL, X);
}

static WindowAxis over_pairs(const WindowAxis *x) {
    return (WindowAxis){x->input / PAIR,
                        x->output,
                        .kernel = ceil_div(x->kernel + x->pad_before % PAIR, PAIR),
                        .stride = x->stride / PAIR,
                        .dilation = 1,
                        .pad_before = ceil_div(x->pad_before, PAIR)};
}

static Weights pack_in_pairs(Lowering *lowering, const Tensor *kernels, const Window *window) {
    int64_t outputs = kernels->shape.dims[0], channels = kernels->shape.dims[1];
    int64_t row_depth = over_pairs(&window->x).kernel * LANES;
    Weights weights = weights_new(lowering, (Shape){1, {1}}, outputs, window->y.kernel * row_depth);
    weights.real_depth = channels * window->y.kernel * window->x.kernel;
    weights.has_gaps = true;
    const float *weight = kernels->data;
    for (int64_t i = 0; weights.packed && i < outputs * weights.real_depth; i++) {
        int64_t x = i % window->x.kernel + window->x.pad_before % PAIR;
        int64_t y = i / window->x.kernel % window->y.kernel;
        int64_t channel = i / (window->x.kernel * window->y.kernel) % channels;
        weights_set(lowering, &weights, 0, i / weights.real_depth,
                    y * row_depth + x * PIXEL_LANES + channel, weight[i]);
    }
    return weights;
}

void lower_stem(Lowering *lowering, const Call *call, const Window *window, Affine affine) {
    View pairs = copy_in_pairs(lowering, window_image(window, lower_input(lowering, call, 0)));
    Result result = window_result(lowering, call, window);
    FOR_EACH (View, view, result.views)
        *view = view_insert_axis(view_move_axis(*view, CHANNEL, X), 0);
    WindowAxis x = over_pairs(&window->x);
    Weights weights = pack_in_pairs(lowering, call_input(call, 1), window);
    add_convolution(lowering, result, view_insert_axis(pairs, 0),
                    (StepWindow[]){window_for_step(&window->y), window_for_step(&x)}, &weights,
                    affine);
}
