// The steps that cudnnPoolingForward can do: windows, and the mean or maximum of a whole image.
#include "bench/cudnn/plan/planning.h"

#include "support/numbers.h"

static Image shape_of(const Step *step, int64_t images, int64_t height, int64_t width) {
    return (Image){.images = (int)images,
                   .height = (int)height,
                   .width = (int)width,
                   .channels = (int)round_up(step->extent[COLUMN_AXIS], LANES)};
}

// A mean either counts no padding, or every tap.
static bool counts_as(const Step *step, int axis, PoolingMode mode) {
    const StepWindow *window = &step->window[axis];
    int64_t end =
        (step->extent[HEIGHT_AXIS + axis] - 1) * window->stride - window->pad_before + window->taps;
    if (mode == POOLING_MEAN)
        return !window->mean_first && window->mean_end == window->input_extent;
    return window->mean_first <= -window->pad_before && end <= window->mean_end &&
           end <= window->input_extent + window->pad_before;
}

// cuDNN pads evenly, but takes an output of another size than that gives, as ceil_mode needs.
static bool describe_window(const CudnnPlan *plan, const Step *step, PlannedCall *call) {
    for (int axis = 0; axis < 2; axis++) {
        const StepWindow *window = &step->window[axis];
        call->window[axis] =
            (CallWindow){window->taps, window->stride, 1, window->pad_before, window->pad_before};
        if (window->dilation != 1 || window->pad_before >= window->taps ||
            !window_outputs(&call->window[axis], window->input_extent))
            return false;
    }
    int64_t images = step->extent[IMAGE_AXIS];
    call->images[ROLE_INPUT] = image_at(
        plan, &step->input,
        shape_of(step, images, step->window[0].input_extent, step->window[1].input_extent));
    call->images[ROLE_OUTPUT] =
        image_at(plan, &step->output,
                 shape_of(step, images, step->extent[HEIGHT_AXIS], step->extent[WIDTH_AXIS]));
    if (step->combiner == COMBINE_MAX)
        return true;
    for (call->pooling = POOLING_MEAN; call->pooling <= POOLING_MEAN_WITH_PADDING; call->pooling++)
        if (counts_as(step, 0, call->pooling) && counts_as(step, 1, call->pooling))
            return true;
    return false;
}

// Each row of the step becomes an image, one pixel high.
static bool describe_reduction(const CudnnPlan *plan, const Step *step, PlannedCall *call) {
    int64_t images = step->extent[WIDTH_AXIS], pixels = step->reduce_extent[REDUCE_RANK - 1];
    bool is_mean = step->combiner == COMBINE_SUM && step->scale == 1 / (double)pixels;
    bool is_max = step->combiner == COMBINE_MAX && step->scale == 1;
    if (!(is_mean || is_max) || is_present(&step->centre) || step_rows(step) != images ||
        step_depth(step) != pixels)
        return false;
    Access input = step->input, output = step->output;
    input.strides[IMAGE_AXIS] = input.strides[WIDTH_AXIS];
    input.strides[WIDTH_AXIS] = step->reduce_strides[REDUCE_RANK - 1];
    output.strides[IMAGE_AXIS] = output.strides[WIDTH_AXIS];
    call->images[ROLE_INPUT] = image_at(plan, &input, shape_of(step, images, 1, pixels));
    call->images[ROLE_OUTPUT] = image_at(plan, &output, shape_of(step, images, 1, 1));
    call->window[0] = (CallWindow){1, 1, 1, 0, 0};
    call->window[1] = (CallWindow){(int)pixels, 1, 1, 0, 0};
    call->pooling = is_mean ? POOLING_MEAN : POOLING_MAX;
    return true;
}

void add_pooling_route(CudnnPlan *plan, Layer *layer) {
    const Step *step = layer->step;
    PlannedCall call = call_new(CALL_POOLING);
    bool is_described = (step->kind == STEP_POOL && !operand_is_wide(step->operand_type) &&
                         describe_window(plan, step, &call)) ||
                        (step->kind == STEP_REDUCE && describe_reduction(plan, step, &call));
    if (!is_described)
        return;
    const Buffer *input = buffer_of(plan->source, &step->input),
                 *output = buffer_of(plan->source, &step->output);
    bool keeps_bytes = input->storage == STORAGE_I8 && call.pooling == POOLING_MAX &&
                       input->zero_point == output->zero_point;
    if (step_has_bare_formula(step) && call_has(&call, ROLE_INPUT) &&
        call_has(&call, ROLE_OUTPUT) && (input->storage <= STORAGE_F32 || keeps_bytes) &&
        input->storage == output->storage)
        PUSH(plan->glue.arena, &layer->routes, (Route){{call}, 1});
}
