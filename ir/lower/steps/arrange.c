#include "ir/lower/steps/arrange.h"

#include "ir/lower/steps/state.h"
#include "support/numbers.h"

#include <stdlib.h>
#include <string.h>

Frame frame_of(Lowering *lowering, const Result *result, View input) {
    if (result->views.count > 1 + MAX_OPERANDS)
        lower_refuse(lowering, "it combines more than %d tensors; split it into several nodes",
                     1 + MAX_OPERANDS);
    Frame frame = {.result_count = (int)min_i64(result->views.count, 1 + MAX_OPERANDS)};
    for (; frame.count < frame.result_count; frame.count++)
        frame.views[frame.count] =
            view_broadcast(result->views.items[frame.count], &result->views.items[0].shape);
    frame.views[frame.count++] = input;
    return frame;
}

void frame_move_axis(Frame *frame, int from, int to) {
    for (int i = 0; i < frame->count; i++)
        frame->views[i] = view_move_axis(frame->views[i], from, to);
}

void frame_insert_axis(Frame *frame, int axis) {
    for (int i = 0; i < frame->count; i++)
        frame->views[i] = view_insert_axis(frame->views[i], axis);
}

static bool continues_next_axis(const Frame *frame, int axis) {
    for (const View *view = frame->views; view < frame->views + frame->count; view++)
        if (view->strides[axis] != view->strides[axis + 1] * view->shape.dims[axis + 1])
            return false;
    return true;
}

// Folds `axis` into the next one, or drops it where its size is 1.
static void absorb_axis(Frame *frame, int axis) {
    for (View *view = frame->views; view < frame->views + frame->count; view++) {
        if (view->shape.dims[axis] > 1)
            view->shape.dims[axis + 1] *= view->shape.dims[axis];
        *view = view_remove_axis(*view, axis);
    }
}

int frame_compact(Frame *frame, int first, int end) {
    for (int axis = end - 1; axis >= first; axis--)
        if (frame->views[0].shape.dims[axis] == 1 ||
            (axis + 1 < end && continues_next_axis(frame, axis))) {
            absorb_axis(frame, axis);
            end--;
        }
    return end;
}

// Padding has to be written, so its axis comes first. A vector load is worth more than a vector
// store, because nothing waits for a store.
static int choose_columns(Frame *frame) {
    if (frame->views[0].zeros)
        return frame->views[0].padded_axis;
    int axis = view_inner_axis(frame_input(frame));
    return view_is_vector(frame_input(frame), axis) ? axis : view_inner_axis(&frame->views[0]);
}

void frame_arrange_freely(Frame *frame) {
    if (!frame_rank(frame))
        frame_insert_axis(frame, 0);
    int last = frame_rank(frame) - 1;
    frame_move_axis(frame, choose_columns(frame), last);

    // Rows in the order of the output's memory, so that a band's footprint is narrow.
    const View *output = &frame->views[0];
    for (int sorted = 1; sorted < last; sorted++) {
        int place = sorted;
        while (place && llabs(output->strides[place - 1]) < llabs(output->strides[sorted]))
            place--;
        frame_move_axis(frame, sorted, place);
    }
    last = frame_compact(frame, 0, last);

    // Short rows would leave most of each vector empty.
    if (last && !output->zeros && output->shape.dims[last] % LANES &&
        continues_next_axis(frame, last - 1))
        absorb_axis(frame, last - 1);
}

_Static_assert((int)VIEW_LANES == LANES, "views are padded for the vectors that steps move");

Access view_access(const View *view) {
    int rank = view->shape.rank;
    Access access = {view->buffer, view->offset, .is_vector = view_is_vector(view, rank - 1)};
    for (int axis = 0; axis < rank; axis++)
        if (view->shape.dims[axis] > 1 || axis == rank - 1)
            access.strides[STEP_RANK - rank + axis] = view->strides[axis];
    return access;
}

bool frame_to_step(Lowering *lowering, Frame *frame, const Result *result, StepKind kind,
                   Step *out_step) {
    int rank = frame_rank(frame);
    if (rank > STEP_RANK)
        lower_refuse(lowering, "it works on more than %d independent axes; reshape to fewer",
                     STEP_RANK);
    if (failed(lowering->refusal))
        return false;
    const View *output = &frame->views[0];
    *out_step = step_new(lowering->name, kind);
    out_step->zero_columns = output->zeros;
    out_step->input = view_access(frame_input(frame));
    out_step->output = view_access(output);
    out_step->operand_count = frame->result_count - 1;
    out_step->formula = result->formula;
    out_step->checks_input = lowering->checks_input;
    // The step's other views are like the input, or hold indices, which any lane can take.
    for (int i = 0; i <= frame->result_count; i++)
        out_step->has_64_bit_lanes |=
            storage_is_64_bit(lower_storage_of(lowering, &frame->views[i]));
    for (int i = 0; i < out_step->operand_count; i++)
        out_step->operands[i] = view_access(&frame->views[1 + i]);
    for (int axis = 0; axis < STEP_RANK; axis++)
        out_step->extent[axis] =
            axis < STEP_RANK - rank ? 1 : output->shape.dims[axis - (STEP_RANK - rank)];
    return true;
}

OperandType working_operand_type(const Lowering *lowering) {
    if (lowering->is_double)
        return OPERAND_F64;
    if (lowering->takes_bytes)
        return OPERAND_I8;
    return lowering->precision == PRECISION_FP16   ? OPERAND_F16
           : lowering->precision == PRECISION_TF32 ? OPERAND_TF32
                                                   : OPERAND_F32;
}

Access bias_access(Lowering *lowering, const float *bias, int64_t count) {
    if (!bias)
        return (Access){.buffer = NO_BUFFER};
    void *data;
    int buffer = lower_constant(lowering, STORAGE_F32, round_up(count, LANES), &data);
    if (data)
        memcpy(data, bias, (size_t)count * sizeof *bias);
    return (Access){buffer, .strides[COLUMN_AXIS] = 1, .is_vector = true};
}

void set_affine(Lowering *lowering, Affine affine, int64_t count, Step *step) {
    if (!affine.scales) {
        step->bias = bias_access(lowering, affine.bias, count);
        return;
    }
    int64_t pitch = round_up(count, LANES);
    float *both = NEW(lowering->scratch, float, 2 * pitch);
    for (int64_t i = 0; i < count; i++) {
        both[i] = affine.bias ? affine.bias[i] * affine.scales[i] : 0;
        both[pitch + i] = affine.scales[i];
    }
    step->bias = bias_access(lowering, both, 2 * pitch);
    step->bias.walks[0] = (Walk){2, pitch};
    step->has_scales = true;
}
