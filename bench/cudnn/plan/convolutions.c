// The routes of a convolution or a matrix product. A fused route is one call that does the whole
// step in place. A split route makes the plainest call there is, on packed tensors with even
// padding, and leaves bias, epilogue and layout to a kernel; every step has those.
#include "bench/cudnn/plan/glue.h"

#include "support/numbers.h"

#include <math.h>
#include <string.h>

static bool pads_evenly(const PlannedCall *call) {
    return call->window[0].pad_before == call->window[0].pad_after &&
           call->window[1].pad_before == call->window[1].pad_after;
}

static bool is_product(const PlannedCall *call) {
    const CallWindow pointwise = {1, 1, 1, 0, 0};
    return call->groups == 1 && !memcmp(&call->window[0], &pointwise, sizeof pointwise) &&
           !memcmp(&call->window[1], &pointwise, sizeof pointwise);
}

static bool is_offered(const PlannedCall *call) {
    bool has_simple_activation =
        call->activation == ACTIVATION_NONE || call->activation == ACTIVATION_RELU;
    Storage storage = call->images[ROLE_OUTPUT].storage;
    if (call->kind == CALL_LEGACY)
        return has_simple_activation && storage == STORAGE_F16 && pads_evenly(call);
    return call->kind == CALL_GRAPH || (has_simple_activation && is_product(call));
}

// The route by each API that can make call number `index`, and with each form of the filter.
static void add_variants(CudnnPlan *plan, Layer *layer, Route route, int index,
                         const Image filters[2]) {
    PlannedCall *call = &route.calls[index];
    for (int i = 0; i < 2 && filters[i].buffer != NO_BUFFER; i++) {
        call->images[ROLE_FILTER] = filters[i];
        call->groups = call->images[ROLE_INPUT].channels / filters[i].channels;
        for (call->kind = CALL_GRAPH; call->kind <= CALL_PRODUCT; call->kind++)
            if (is_offered(call))
                PUSH(plan->glue.arena, &layer->routes, route);
    }
}

static void add_fused_routes(CudnnPlan *plan, Layer *layer, PlannedCall call,
                             const Image filters[2]) {
    const Step *step = layer->step;
    const Image *output = &call.images[ROLE_OUTPUT];
    Epilogue epilogue;
    if (!recognize_epilogue(step, &epilogue) || isfinite(epilogue.high) ||
        epilogue.residual_scale != 1 || !finish_in_place(plan, step, epilogue.activation, &call) ||
        output->storage > STORAGE_F32 ||
        (step->operand_count && call.images[ROLE_RESIDUAL].storage != output->storage))
        return;
    for (int axis = 0; axis < 2; axis++)
        if (call.window[axis].pad_before < 0 ||
            window_outputs(&call.window[axis], step->window[axis].input_extent) !=
                step->extent[HEIGHT_AXIS + axis])
            return;
    // cuDNN's fused forms all take a bias, so a step without one gets zeros.
    if (step->bias.buffer != NO_BUFFER || step->operand_count || call.activation != ACTIVATION_NONE)
        call.images[ROLE_BIAS] = plan_add_bias(plan, step, output->channels, output->storage);
    add_variants(plan, layer, (Route){{call}, 1}, 0, filters);
}

// Widens the padding by whole strides until it is even. Returns the outputs that this puts first.
static int pad_evenly(CallWindow *window) {
    int missing = (int)max_i64(0, window->pad_after - window->pad_before);
    int extra_outputs = (int)ceil_div(missing, window->stride);
    window->pad_after = window->pad_before += extra_outputs * window->stride;
    return extra_outputs;
}

static void add_split_routes(CudnnPlan *plan, Layer *layer, PlannedCall call,
                             const Image filters[2]) {
    const Step *step = layer->step;
    Route route = {0};
    Image *input = &call.images[ROLE_INPUT], *output = &call.images[ROLE_OUTPUT];
    if (input->buffer == NO_BUFFER || input->pitch != input->channels) {
        *input = input_shape(step);
        route.calls[route.count++] =
            add_input_copy(plan, step, add_temporary(plan, step, BUFFER_ARENA, input));
    }
    int extra_rows = pad_evenly(&call.window[0]), extra_columns = pad_evenly(&call.window[1]);
    Access sums = add_sums(plan, step, STORAGE_F16, &call);
    sums.offset = ((int64_t)extra_rows * output->width + extra_columns) * output->pitch;
    int index = route.count;
    route.calls[route.count++] = call;
    route.calls[route.count++] =
        add_epilogue(plan, step, sums, (Access){.buffer = NO_BUFFER}, step->bias);
    add_variants(plan, layer, route, index, filters);
}

Status add_convolution_routes(CudnnPlan *plan, Layer *layer) {
    const Step *step = layer->step;
    TRY(check_convolution(plan, step));
    PlannedCall call = convolution_call(plan, step);
    Image filters[2] = {plan_add_filter(plan, step, 1, STORAGE_F16), {.buffer = NO_BUFFER}};
    int blocks = count_diagonal_blocks(plan, step);
    if (blocks > 1)
        filters[1] = plan_add_filter(plan, step, blocks, STORAGE_F16);
    add_fused_routes(plan, layer, call, filters);
    add_split_routes(plan, layer, call, filters);
    return OK;
}
