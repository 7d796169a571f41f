// The routes of a product of bytes. cuDNN's engines know no zero points, so an input's goes into
// the bias, and an output's is added before the store saturates.
#include "bench/cudnn/plan/glue.h"

#include "bench/cudnn/plan/step_value.h"

#include <math.h>
#include <string.h>

// For each channel of the call's output, what turns its sum into the step's value. The step's own
// bias is for unsigned bytes, which are 128 more.
typedef struct {
    int channels;
    float *scales, *bias;
} Affine;

static int zero_point_of(const CudnnPlan *plan, const Access *access) {
    return buffer_of(plan->source, access)->zero_point;
}

static Affine affine_of(const CudnnPlan *plan, const Step *step, const Image *filter) {
    const int8_t *weights = plan->glue.buffers.items[filter->buffer].data;
    const float *given = buffer_of(plan->source, &step->bias)->data;
    int64_t depth = (int64_t)filter->height * filter->width * filter->channels;
    Affine affine = {filter->images, NEW(plan->glue.arena, float, filter->images),
                     NEW(plan->glue.arena, float, filter->images)};
    for (int i = 0; i < affine.channels; i++) {
        Point point = {
            .at = {
                [GROUP_AXIS] = i / group_outputs(step), [COLUMN_AXIS] = i % group_outputs(step)}};
        if (point.at[COLUMN_AXIS] >= step->extent[COLUMN_AXIS])
            continue;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += weights[i * depth + k];
        affine.scales[i] = plan_scale_at(plan, step, &point);
        affine.bias[i] =
            (float)(given[access_place(&step->bias, &point)] + 128 * sum * affine.scales[i]);
    }
    return affine;
}

// cuDNN pads with zeros. Where the zero point is another byte, a kernel copies the input into the
// middle of an image that has been filled with it.
static Route route_to_input(CudnnPlan *plan, const Step *step, PlannedCall *call) {
    Image *input = &call->images[ROLE_INPUT];
    CallWindow *y = &call->window[0], *x = &call->window[1];
    int zero_point = zero_point_of(plan, &step->input);
    bool pads = y->pad_before || y->pad_after || x->pad_before || x->pad_after;
    if (input->buffer != NO_BUFFER && input->pitch == input->channels && !(pads && zero_point))
        return (Route){0};
    *input = input_shape(step);
    input->storage = STORAGE_I8;
    input->height += y->pad_before + y->pad_after;
    input->width += x->pad_before + x->pad_after;
    Access middle = add_temporary(plan, step, pads ? BUFFER_CONSTANT : BUFFER_ARENA, input);
    Buffer *buffer = &plan->glue.buffers.items[input->buffer];
    buffer->zero_point = zero_point;
    if (pads)
        memset(buffer->data, zero_point, (size_t)buffer_bytes(buffer));
    middle.offset = ((int64_t)y->pad_before * input->width + x->pad_before) * input->pitch;
    y->pad_before = y->pad_after = x->pad_before = x->pad_after = 0;
    return (Route){{add_input_copy(plan, step, middle)}, 1};
}

// Leaves the epilogue only what a saturating store does not do. False if that cannot be all of its
// limits.
static bool leave_limits_to_store(const Buffer *output, Epilogue *epilogue) {
    if (output->storage != STORAGE_I8)
        return output->storage <= STORAGE_F32 && isinf(epilogue->high);
    bool is_linear = epilogue->activation <= ACTIVATION_RELU && epilogue->output_scale > 0;
    float lowest = (float)(INT8_MIN - output->zero_point);
    bool rectifies = is_linear && (epilogue->activation == ACTIVATION_RELU || epilogue->low == 0);
    if (rectifies)
        epilogue->activation = lowest == 0 ? ACTIVATION_NONE : ACTIVATION_RELU;
    return epilogue->high == (float)(INT8_MAX - output->zero_point) &&
           (epilogue->low == lowest || (rectifies && epilogue->low <= 0));
}

static void add_fused_routes(CudnnPlan *plan, Layer *layer, Route route, PlannedCall call,
                             Affine affine) {
    const Step *step = layer->step;
    Image *images = call.images;
    Epilogue epilogue;
    if (!recognize_epilogue(step, &epilogue) ||
        !leave_limits_to_store(buffer_of(plan->source, &step->output), &epilogue) ||
        !finish_in_place(plan, step, epilogue.activation, &call))
        return;

    // The precompiled engines end with the activation, so all that can goes before it.
    bool folds_scale = call.activation <= ACTIVATION_RELU && epilogue.output_scale > 0;
    float factor = folds_scale ? epilogue.output_scale : 1,
          zero_point = (float)zero_point_of(plan, &step->output),
          residual_scale = step->operand_count ? factor * epilogue.residual_scale : 0,
          added = step->operand_count ? -residual_scale * (float)zero_point_of(plan, step->operands)
                                      : 0;
    if (!folds_scale && epilogue.output_scale != 1)
        images[ROLE_OUTPUT_SCALE] = plan_add_scalar(plan, step, epilogue.output_scale);
    if (folds_scale && call.activation == ACTIVATION_NONE)
        added += zero_point;
    else if (zero_point != 0)
        images[ROLE_ZERO_POINT] = plan_add_scalar(plan, step, zero_point);
    for (int i = 0; i < affine.channels; i++) {
        affine.scales[i] *= factor;
        affine.bias[i] = affine.bias[i] * factor + added;
    }
    images[ROLE_SCALES] = plan_add_floats(plan, step, affine.channels, affine.scales);
    images[ROLE_BIAS] = plan_add_floats(plan, step, affine.channels, affine.bias);

    int index = route.count++;
    if (!step->operand_count) {
        route.calls[index] = call;
        PUSH(plan->glue.arena, &layer->routes, route);
        if (images[ROLE_OUTPUT].storage != STORAGE_I8)
            return;
        // They also want a residual, so they get the output's own bytes, times zero.
        images[ROLE_RESIDUAL] = images[ROLE_OUTPUT];
    }
    images[ROLE_RESIDUAL_SCALE] = plan_add_scalar(plan, step, residual_scale);
    route.calls[index] = call;
    PUSH(plan->glue.arena, &layer->routes, route);
}

static Access by_channel(const Step *step, Image floats) {
    return (Access){floats.buffer,
                    .strides = {[GROUP_AXIS] = group_outputs(step), [COLUMN_AXIS] = 1},
                    .is_vector = true};
}

static Route split_route(CudnnPlan *plan, const Step *step, Route route, PlannedCall call,
                         Affine affine) {
    Access sums = add_sums(plan, step, STORAGE_F32, &call),
           scales = by_channel(step, plan_add_floats(plan, step, affine.channels, affine.scales)),
           bias = by_channel(step, plan_add_floats(plan, step, affine.channels, affine.bias));
    route.calls[route.count++] = call;
    route.calls[route.count++] = add_epilogue(plan, step, sums, scales, bias);
    return route;
}

Status add_integer_routes(CudnnPlan *plan, Layer *layer) {
    const Step *step = layer->step;
    TRY(check_convolution(plan, step));
    PlannedCall call = convolution_call(plan, step);
    call.images[ROLE_FILTER] = plan_add_filter(plan, step, 1, STORAGE_I8);
    Route start = route_to_input(plan, step, &call);
    call.groups = call.images[ROLE_INPUT].channels / call.images[ROLE_FILTER].channels;
    Affine affine = affine_of(plan, step, &call.images[ROLE_FILTER]);
    Route split = split_route(plan, step, start, call, affine);
    add_fused_routes(plan, layer, start, call, affine);
    PUSH(plan->glue.arena, &layer->routes, split);
    return OK;
}
