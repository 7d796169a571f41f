#include "bench/cudnn/plan/glue.h"

#include "bench/cudnn/plan/step_value.h"
#include "support/numbers.h"

#include <string.h>

int group_outputs(const Step *step) {
    return (int)round_up(step->extent[COLUMN_AXIS], LANES);
}

static int group_inputs(const Step *step) {
    return step->kind == STEP_MATMUL ? tap_channels(step) : group_outputs(step);
}

Image image_shape(const Step *step, int64_t height, int64_t width, int group_channels) {
    int channels = (int)step->extent[GROUP_AXIS] * group_channels;
    return (Image){NO_BUFFER,   0,          STORAGE_F16, (int)step->extent[IMAGE_AXIS],
                   (int)height, (int)width, channels,    channels};
}

Image input_shape(const Step *step) {
    return image_shape(step, step->window[0].input_extent, step->window[1].input_extent,
                       group_inputs(step));
}

Image grouped_image_at(const CudnnPlan *plan, const Step *step, const Access *access, Image shape) {
    Image image = image_at(plan, access, shape);
    int64_t groups = step->extent[GROUP_AXIS];
    if (groups > 1 && access->strides[GROUP_AXIS] * groups != shape.channels)
        image.buffer = NO_BUFFER;
    return image;
}

Access add_temporary(CudnnPlan *plan, const Step *step, BufferKind kind, Image *image) {
    int64_t row = (int64_t)image->width * image->pitch, whole = image->height * row;
    image->buffer = plan_add_buffer(plan, step, kind, image->storage, image->images * whole);
    return (Access){
        image->buffer,
        .strides = {0, image->channels / step->extent[GROUP_AXIS], whole, row, image->pitch, 1},
        .is_vector = true};
}

static Step map_step(const Step *step, Access input, Arena *arena) {
    Step map = step_new(step->name, STEP_MAP);
    map.input = input;
    map.formula.arena = arena;
    memcpy(map.extent, step->extent, sizeof map.extent);
    return map;
}

PlannedCall add_input_copy(CudnnPlan *plan, const Step *step, Access to) {
    Step copy = map_step(step, step->input, plan->glue.arena);
    copy.extent[HEIGHT_AXIS] = step->window[0].input_extent;
    copy.extent[WIDTH_AXIS] = step->window[1].input_extent;
    copy.extent[COLUMN_AXIS] = group_inputs(step);
    copy.output = to;
    copy.formula.result = formula_input(&copy.formula, 0);
    return plan_add_kernel(plan, &copy);
}

// Weft's kernels for pools take no signed bytes, so they get a copy in fp16.
void add_kernel_route(CudnnPlan *plan, Layer *layer) {
    Step step = *layer->step;
    Route route = {0};
    if (step.kind == STEP_POOL && buffer_of(plan->source, &step.input)->storage == STORAGE_I8) {
        Image halves = input_shape(&step);
        Access copy = add_temporary(plan, &step, BUFFER_ARENA, &halves);
        route.calls[route.count++] = add_input_copy(plan, &step, copy);
        step.input = copy;
        step.operand_type = OPERAND_F16;
    }
    route.calls[route.count++] = plan_add_kernel(plan, &step);
    PUSH(plan->glue.arena, &layer->routes, route);
}

PlannedCall add_epilogue(CudnnPlan *plan, const Step *step, Access sums, Access scales,
                         Access bias) {
    Step map = map_step(step, sums, plan->glue.arena);
    map.output = step->output;
    map.zero_columns = step->zero_columns;
    map.operand_count = step->operand_count;
    memcpy(map.operands, step->operands, sizeof map.operands);
    Formula *formula = &map.formula;
    int value = formula_input(formula, 0);
    const Access affine[] = {scales, bias};
    for (int i = 0; i < COUNT_OF(affine); i++) {
        if (!is_present(&affine[i]))
            continue;
        map.operands[map.operand_count++] = affine[i];
        value = formula_binary(formula, i ? TERM_ADD : TERM_MULTIPLY, value,
                               formula_input(formula, map.operand_count));
    }
    int *renumbered = NEW(formula->arena, int, step->formula.terms.count);
    for (int i = 0; i < step->formula.terms.count; i++) {
        Term term = step->formula.terms.items[i];
        bool is_value = term.kind == TERM_INPUT && !term.arguments[0];
        renumbered[i] = is_value ? value : formula->terms.count;
        for (int j = 0; j < term_info(term.kind)->arity; j++)
            term.arguments[j] = renumbered[term.arguments[j]];
        if (!is_value)
            PUSH(formula->arena, &formula->terms, term);
    }
    formula->result = renumbered[step->formula.result];
    return plan_add_kernel(plan, &map);
}

CallWindow exact_window(const Step *step, int axis) {
    const StepWindow *given = &step->window[axis];
    int outputs = (int)step->extent[HEIGHT_AXIS + axis];
    CallWindow window = {given->taps, given->stride, given->dilation, given->pad_before,
                         given->pad_before};
    if (window.pad_before >= 0 && window_outputs(&window, given->input_extent) == outputs)
        return window;
    int reach = (outputs - 1) * window.stride + (window.taps - 1) * window.dilation + 1;
    window.pad_after = (int)max_i64(0, reach - window.pad_before - given->input_extent);
    return window;
}

Status check_convolution(const CudnnPlan *plan, const Step *step) {
    if (!step_weight_bytes(plan->source, step))
        return FAIL("the baseline has no product of two computed tensors");
    if (step->extent[0] > 1)
        return FAIL("the baseline has no product with two batch axes");
    if (step->operand_count + is_present(&step->bias) + step->has_scales > MAX_OPERANDS)
        return FAIL("the baseline has no epilogue of a bias and %d more tensors",
                    step->operand_count);
    return OK;
}

bool finish_in_place(CudnnPlan *plan, const Step *step, Activation activation, PlannedCall *call) {
    Image shape =
        image_shape(step, step->extent[HEIGHT_AXIS], step->extent[WIDTH_AXIS], group_outputs(step));
    call->images[ROLE_OUTPUT] = grouped_image_at(plan, step, &step->output, shape);
    if (step->operand_count)
        call->images[ROLE_RESIDUAL] = grouped_image_at(plan, step, &step->operands[0], shape);
    call->activation = activation;
    if (activation == ACTIVATION_HARD_SIGMOID || activation == ACTIVATION_HARD_SWISH) {
        call->images[ROLE_SLOPE] = plan_add_scalar(plan, step, RAMP_SLOPE);
        call->images[ROLE_INTERCEPT] = plan_add_scalar(plan, step, RAMP_INTERCEPT);
    }
    bool pads_between_groups = step->extent[GROUP_AXIS] > 1 && step->zero_columns;
    return call_has(call, ROLE_INPUT) && call_has(call, ROLE_OUTPUT) &&
           call_has(call, ROLE_RESIDUAL) == step->operand_count && !pads_between_groups;
}

PlannedCall convolution_call(const CudnnPlan *plan, const Step *step) {
    PlannedCall call = call_new(CALL_GRAPH);
    call.images[ROLE_INPUT] = grouped_image_at(plan, step, &step->input, input_shape(step));
    call.window[0] = exact_window(step, 0);
    call.window[1] = exact_window(step, 1);
    return call;
}

Access add_sums(CudnnPlan *plan, const Step *step, Storage storage, PlannedCall *call) {
    Image *input = &call->images[ROLE_INPUT], *output = &call->images[ROLE_OUTPUT];
    *output = image_shape(step, window_outputs(&call->window[0], input->height),
                          window_outputs(&call->window[1], input->width), group_outputs(step));
    output->storage = storage;
    return add_temporary(plan, step, BUFFER_ARENA, output);
}
