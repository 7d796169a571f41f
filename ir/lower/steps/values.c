// Buffers, and the views and destinations of tensors.
#include "ir/lower/steps/state.h"

#include "ir/graph/elements.h"
#include "ir/lower/steps/steps.h"
#include "support/core/text.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

// Device code reaches into a buffer with signed 32-bit offsets.
#define MAX_BUFFER_BYTES ((int64_t)INT32_MAX)

void lower_refuse(Lowering *lowering, const char *format, ...) {
    if (failed(lowering->refusal))
        return;
    Text text = text_new(lowering->scratch);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    lowering->refusal = FAIL("%s", text.data);
}

int add_buffer(Lowering *lowering, BufferKind kind, Storage storage, int64_t elements) {
    Program *program = lowering->program;
    Buffer buffer = {lowering->name, kind, program->models.count - 1, storage,
                     .elements = elements};
    if (buffer_bytes(&buffer) > MAX_BUFFER_BYTES)
        lower_refuse(
            lowering,
            "it needs a buffer of %s, and the limit is 2 GiB; use a smaller batch or input",
            readable_bytes(lowering->scratch, (size_t)buffer_bytes(&buffer)));
    PUSH(program->arena, &program->buffers, buffer);
    return program->buffers.count - 1;
}

int lower_constant(Lowering *lowering, Storage storage, int64_t elements, void **out_data) {
    int index = add_buffer(lowering, BUFFER_CONSTANT, storage, elements);
    Buffer *buffer = &lowering->program->buffers.items[index];
    if (!failed(lowering->refusal))
        buffer->data = NEW(lowering->program->arena, char, buffer_bytes(buffer));
    *out_data = buffer->data;
    return index;
}

Storage lower_working_storage(const Lowering *lowering) {
    if (lowering->is_double)
        return STORAGE_F64;
    if (lowering->takes_bytes)
        return STORAGE_QUANTIZED;
    return lowering->precision == PRECISION_FP16 ? STORAGE_F16 : STORAGE_F32;
}

void lower_set_weight(Lowering *lowering, void *weights, int64_t place, float weight) {
    if (lowering->precision != PRECISION_FP16) {
        ((float *)weights)[place] = weight;
        return;
    }
    if (isfinite(weight) && fabsf(weight) > HALF_MAX)
        lower_refuse(lowering, "it has a weight of %g, and fp16 ends at 65504; use tf32", weight);
    ((uint16_t *)weights)[place] = half_from_float(weight);
}

// Only a tensor has a zero point, so any other copy of quantised values is fp16.
View new_arena_view(Lowering *lowering, const Shape *shape, int inner_axis, Storage storage) {
    int64_t elements;
    View view = view_dense(NO_BUFFER, shape, inner_axis, &elements);
    view.buffer = add_buffer(lowering, BUFFER_ARENA,
                             storage == STORAGE_QUANTIZED ? STORAGE_F16 : storage, elements);
    return view;
}

static int add_arena_buffer(Lowering *lowering, Storage storage, int zero_point, int64_t elements) {
    int buffer = add_buffer(lowering, BUFFER_ARENA, storage, elements);
    lowering->program->buffers.items[buffer].zero_point =
        storage == STORAGE_QUANTIZED ? zero_point : 0;
    return buffer;
}

int add_tensor_buffer(Lowering *lowering, int tensor, int64_t elements) {
    const Format *format = &lowering->formats[tensor];
    return add_arena_buffer(lowering, format->storage, format->zero_point, elements);
}

View new_tensor_view(Lowering *lowering, int tensor, const Shape *shape, int inner_axis) {
    int64_t elements;
    View view = view_dense(NO_BUFFER, shape, inner_axis, &elements);
    view.buffer = add_tensor_buffer(lowering, tensor, elements);
    return view;
}

View constant_view(Lowering *lowering, const Tensor *tensor, Shape shape, int inner_axis) {
    if (inner_axis < 0 || shape.dims[inner_axis] == 1)
        inner_axis = NO_AXIS;
    int64_t elements;
    void *data;
    View view = view_dense(NO_BUFFER, &shape, inner_axis, &elements);
    Storage storage = constant_storage(tensor);
    view.buffer = lower_constant(lowering, storage, elements, &data);
    for (int64_t i = 0, count = data ? shape_elements(&shape) : 0; i < count; i++) {
        int64_t place = inner_axis == NO_AXIS ? i : view_locate(&view, i);
        if (storage == STORAGE_F32)
            ((float *)data)[place] = (float)tensor_element(tensor, i);
        else // little-endian, so the low half of an integer comes first
            memcpy((char *)data + place * storage_bytes(storage), (const int64_t *)tensor->data + i,
                   (size_t)storage_bytes(storage));
    }
    return view;
}

View lower_table(Lowering *lowering, const Call *call, int input) {
    const Tensor *table = call_input(call, input);
    if (!table->data || !type_is_float(table->type) ||
        lowering->formats[call->node->outputs.items[0]].storage != STORAGE_F16 ||
        exceeds_halves(table))
        return lower_input(lowering, call, input);
    void *data;
    int64_t elements;
    View view = view_dense(NO_BUFFER, &table->shape, NO_AXIS, &elements);
    view.buffer = lower_constant(lowering, STORAGE_F16, elements, &data);
    type_encode(TYPE_F16, table->data, data ? elements : 0, data);
    return view;
}

View tensor_view(Lowering *lowering, int index) {
    const Tensor *tensor = &lowering->graph->tensors.items[index];
    Value *value = &lowering->values[index];
    if (value->view.buffer == NO_BUFFER)
        value->view = constant_view(lowering, tensor, tensor->shape, NO_AXIS);
    return value->view;
}

View lower_input(Lowering *lowering, const Call *call, int input) {
    return tensor_view(lowering, call->node->inputs.items[input]);
}

void lower_bind(Lowering *lowering, const Call *call, int output, View view) {
    lowering->values[call->node->outputs.items[output]].view = view;
}

Storage lower_storage_of(const Lowering *lowering, const View *view) {
    return lowering->program->buffers.items[view->buffer].storage;
}

void lower_copy(Lowering *lowering, View from, View to) {
    if (views_coincide(&from, &to))
        return;
    Result result = result_new(lowering);
    result.views.items[0] = to;
    add_map(lowering, result, from);
}

// Products move bytes a whole VECTOR_BYTES at a time.
static bool starts_on_vectors(const View *view, int axis, Storage storage) {
    int64_t pitch = view->offset;
    for (int other = 0; other < view->shape.rank; other++)
        if (other != axis && view->shape.dims[other] > 1)
            pitch = common_divisor(pitch, view->strides[other]);
    return pitch * storage_bytes(storage) % VECTOR_BYTES == 0;
}

View lower_as_vectors_of(Lowering *lowering, View view, int axis, Storage storage) {
    const Buffer *buffer = &lowering->program->buffers.items[view.buffer];
    bool has_unaligned_items = lowered_model(lowering)->repetition.items &&
                               buffer->kind != BUFFER_ARENA && buffer->elements % LANES;
    if (buffer->storage == storage && view_is_vector(&view, axis) &&
        starts_on_vectors(&view, axis, storage) && !has_unaligned_items)
        return view;
    int64_t elements;
    View copy = view_dense(NO_BUFFER, &view.shape, axis, &elements);
    copy.buffer = add_arena_buffer(lowering, storage, buffer->zero_point, elements);
    lower_copy(lowering, view, copy);
    return copy;
}

View lower_as_vectors(Lowering *lowering, View view, int axis) {
    return lower_as_vectors_of(lowering, view, axis, lower_working_storage(lowering));
}

View lower_input_as_image(Lowering *lowering, const Call *call) {
    Value *value = &lowering->values[call->node->inputs.items[0]];
    if (value->image.buffer == NO_BUFFER ||
        lower_storage_of(lowering, &value->image) != lower_working_storage(lowering))
        value->image = lower_as_vectors(lowering, lower_input(lowering, call, 0), CHANNEL_AXIS);
    return value->image;
}

const Node *lower_earlier_reader(const Lowering *lowering, const Call *call, const char *op,
                                 View *out_result) {
    int input = call->node->inputs.items[0];
    for (const Node *node = lowering->graph->nodes.items; node < call->node; node++) {
        *out_result = lowering->values[node->outputs.items[0]].view;
        if (!node_is(node, op) || node->inputs.items[0] != input ||
            out_result->buffer == NO_BUFFER || lowering->values[input].view.buffer == NO_BUFFER)
            continue;
        const Buffer *buffer = &lowering->program->buffers.items[out_result->buffer];
        if (buffer->kind == BUFFER_ARENA &&
            buffer->storage == lower_storage_of(lowering, &lowering->values[input].view))
            return node;
    }
    return NULL;
}

View lower_reshaped(Lowering *lowering, View view, const Shape *shape) {
    View reshaped;
    if (view_reshape(view, shape, &reshaped))
        return reshaped;
    View copy = new_arena_view(lowering, &view.shape, NO_AXIS, lower_storage_of(lowering, &view));
    lower_copy(lowering, view, copy);
    view_reshape(copy, shape, &reshaped);
    return reshaped;
}

// Whoever fills a view must write its padding too, so the padding has to survive.
static bool reshape_destination(View destination, const Shape *shape, View *out_view) {
    return view_reshape(destination, shape, out_view) && out_view->zeros == destination.zeros;
}

static bool copy_reshaped(Lowering *lowering, int tensor, View from) {
    const Format *format = &lowering->formats[tensor];
    View to = lowering->values[tensor].destination, reshaped;
    bool is_new = to.buffer == NO_BUFFER;
    int64_t elements = 0;
    if (is_new)
        to = view_dense(NO_BUFFER, &lowering->graph->tensors.items[tensor].shape,
                        format->is_wanted_as_image ? CHANNEL_AXIS : NO_AXIS, &elements);
    if (!reshape_destination(to, &from.shape, &reshaped))
        return false;
    if (is_new)
        to.buffer = reshaped.buffer = add_tensor_buffer(lowering, tensor, elements);
    lower_copy(lowering, from, reshaped);
    lowering->values[tensor].view = to;
    return true;
}

void lower_bind_reshaped(Lowering *lowering, const Call *call, View view) {
    const Shape *shape = &call_output(call, 0)->shape;
    View reshaped;
    if (view_reshape(view, shape, &reshaped) ||
        !copy_reshaped(lowering, call->node->outputs.items[0], view))
        lower_bind(lowering, call, 0, lower_reshaped(lowering, view, shape));
}

bool lower_output_destination(const Lowering *lowering, const Call *call, View *out_destination) {
    *out_destination = lowering->values[call->node->outputs.items[0]].destination;
    return out_destination->buffer != NO_BUFFER;
}

bool lower_input_destination(const Lowering *lowering, const Call *call, int input,
                             View *out_destination) {
    *out_destination = lowering->values[call->node->inputs.items[input]].destination;
    return out_destination->buffer != NO_BUFFER;
}

void lower_deliver(Lowering *lowering, const Call *call, int input, View place) {
    lower_copy(lowering, lower_input(lowering, call, input), place);
    // Another node may want it at destination too, and must not write it there again.
    Value *value = &lowering->values[call->node->inputs.items[input]];
    if (views_coincide(&value->destination, &place))
        value->view = value->destination;
}

View lower_make_output_destination(Lowering *lowering, const Call *call, const View *preferred) {
    int tensor = call->node->outputs.items[0];
    const Format *format = &lowering->formats[tensor];
    View *destination = &lowering->values[tensor].destination;
    if (destination->buffer == NO_BUFFER && preferred)
        *destination = *preferred;
    if (destination->buffer == NO_BUFFER)
        *destination = new_tensor_view(
            lowering, tensor, &call_output(call, 0)->shape,
            format->is_wanted_as_image || format->is_from_image ? CHANNEL_AXIS : NO_AXIS);
    return *destination;
}

// A tensor that others read too moves only to a place that suits them as well as its own would.
void lower_offer_destination(Lowering *lowering, const Call *call, int input, View destination) {
    int tensor = call->node->inputs.items[input];
    bool suits_others =
        lowering->formats[tensor].storage == lower_storage_of(lowering, &destination) &&
        destination.shape.rank > CHANNEL_AXIS && view_is_vector(&destination, CHANNEL_AXIS);
    bool has_its_lanes = storage_is_64_bit(lowering->formats[tensor].storage) ==
                         storage_is_64_bit(lower_storage_of(lowering, &destination));
    if (lowering->values[tensor].destination.buffer == NO_BUFFER && has_its_lanes &&
        (lowering->uses[tensor] == 1 || suits_others))
        lowering->values[tensor].destination = destination;
}

void lower_offer_reshaped_destination(Lowering *lowering, const Call *call, View destination) {
    View reshaped;
    if (reshape_destination(destination, &call_input(call, 0)->shape, &reshaped))
        lower_offer_destination(lowering, call, 0, reshaped);
}
