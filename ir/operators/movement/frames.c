// FitFrame(bytes, table, boxes) gives the NCHW picture that the table, a FrameFit, describes. It is
// of the whole frame, or of the first box; each further item of a batch takes the next box.
#include "ir/operators/family.h"

enum { BYTES, TABLE, BOXES };
enum { IMAGE, CHANNEL, Y, X };

static FrameFit fit_of(const Call *call) {
    FrameFit fit;
    type_encode(TYPE_I32, call_input(call, TABLE)->data, sizeof fit / sizeof(int32_t), &fit);
    return fit;
}

static Status infer_frame(const Call *call) {
    const FrameFit fit = fit_of(call);
    call_output(call, 0)->type = TYPE_F32;
    call_output(call, 0)->shape =
        (Shape){4, {1, fit.channels, fit.picture_height, fit.picture_width}};
    return OK;
}

static void sample_pixel(const FrameFit *fit, const Placement *place, const int64_t *bytes, int y,
                         int x, float out_values[3]) {
    y -= place->to.top;
    x -= place->to.left;
    bool is_inside = y >= 0 && y < place->to.height && x >= 0 && x < place->to.width;
    Neighbours ys = neighbours_of(y, place->step_y, place->from.top, place->from.height),
               xs = neighbours_of(x, place->step_x, place->from.left, place->from.width);
    int pixels[4][3] = {0};
    for (int i = 0; is_inside && i < 4; i++) {
        for (int c = 0; c < 3; c++)
            pixels[i][c] =
                (int)bytes[fit->firsts[c] + component_offset(fit, c, ys.at[i / 2], xs.at[i % 2])];
        if (fit->is_yuv)
            yuv_to_colours(fit, pixels[i]);
    }
    blend_pixels(fit, pixels, is_inside, ys.weight, xs.weight, out_values);
}

static Status run_frame(const Call *call) {
    const FrameFit fit = fit_of(call);
    const Tensor *boxes = call_input(call, BOXES);
    const Placement place =
        boxes ? place_box(&fit, box_in_frame(&fit, boxes->data)) : fit.placement;
    float *picture = call_output(call, 0)->data, values[3] = {0};
    int64_t area = (int64_t)fit.picture_height * fit.picture_width;
    for (int64_t i = 0; i < area; i++) {
        sample_pixel(&fit, &place, call_input(call, BYTES)->data, (int)(i / fit.picture_width),
                     (int)(i % fit.picture_width), values);
        for (int c = 0; c < fit.channels; c++)
            picture[c * area + i] = values[c];
    }
    return OK;
}

// Two pixels to a vector, as a stem wants them: see ir/operators/windows/stem.h.
static void result_to_pairs(Lowering *lowering, Result *result, const Call *call) {
    enum { PIXEL_LANES = LANES / 2 };
    const Shape *shape = &call_output(call, 0)->shape;
    View pixels = result_to_temporary(lowering, result,
                                      &(Shape){4, {1, LANES, shape->dims[Y], shape->dims[X] / 2}},
                                      CHANNEL, STORAGE_F16);
    pixels.shape = *shape;
    pixels.strides[X] = PIXEL_LANES;
    pixels.padded_axis = CHANNEL;
    pixels.zeros = PIXEL_LANES - (int)shape->dims[CHANNEL];
    lower_bind(lowering, call, 0, pixels);
}

static Status lower_frame(Lowering *lowering, const Call *call) {
    const FrameFit fit = fit_of(call);
    Result result = result_new(lowering);
    if (fit.picture_width % 2 == 0 && lower_feeds_stem(lowering, call))
        result_to_pairs(lowering, &result, call);
    else
        result_to_output(lowering, &result, call, CHANNEL);
    FOR_EACH (View, view, result.views)
        *view = view_move_axis(*view, CHANNEL, X);
    View boxes = call_input(call, BOXES) ? lower_input(lowering, call, BOXES) : (View){0};
    add_frame(lowering, result, lower_input(lowering, call, BYTES), &fit,
              call_input(call, BOXES) ? &boxes : NULL);
    return OK;
}

const Operator frame_operators[] = {
    {.name = "FitFrame",
     .min_inputs = 2,
     .max_inputs = 3,
     .constant_inputs = INPUT(TABLE),
     .infer = infer_frame,
     .reference = run_frame,
     .lower = lower_frame,
     .takes_epilogue = true,
     .widens = always},
    {0},
};
