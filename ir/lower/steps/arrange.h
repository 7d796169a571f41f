// Fits the views of a step, which all share their axes, to the step's grid.
#pragma once

#include "ir/lower/steps/steps.h"

// The result's views, and then the step's own.
typedef struct {
    View views[1 + MAX_OPERANDS + 4];
    int count, result_count;
} Frame;

// Refuses a result with too many operands.
Frame frame_of(Lowering *lowering, const Result *result, View input);

static inline int frame_rank(const Frame *frame) {
    return frame->views[0].shape.rank;
}

static inline View *frame_input(Frame *frame) {
    return &frame->views[frame->result_count];
}

// Returns the frame's copy, which is arranged along with the other views.
static inline const View *frame_add(Frame *frame, View view) {
    frame->views[frame->count] = view;
    return &frame->views[frame->count++];
}

void frame_move_axis(Frame *frame, int from, int to);
void frame_insert_axis(Frame *frame, int axis);

// Among the axes from `first` up to `end`, drops those of size 1 and merges neighbours where every
// view allows it. Returns the new `end`.
int frame_compact(Frame *frame, int first, int end);

// For steps that treat all axes alike: chooses the columns, and orders and compacts the rest.
void frame_arrange_freely(Frame *frame);

// A step over the frame, whose last axis is the columns. False after a refusal.
bool frame_to_step(Lowering *lowering, Frame *frame, const Result *result, StepKind kind,
                   Step *out_step);

// The view's last axes become the step's last axes.
Access view_access(const View *view);

OperandType working_operand_type(const Lowering *lowering);

// `bias` is NULL, or has `count` values, which run along the columns.
Access bias_access(Lowering *lowering, const float *bias, int64_t count);

// Gives the step its bias, and its scales if there are any. The step multiplies before it adds.
void set_affine(Lowering *lowering, Affine affine, int64_t count, Step *step);
