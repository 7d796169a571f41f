// The steps that read along an axis which is not in their grid: whole rows, or wherever an index
// points.
#include "ir/lower/steps/arrange.h"

#include "ir/lower/steps/state.h"
#include "support/numbers.h"

#include <string.h>

static Walk walk_along(const View *view, int axis) {
    return (Walk){view->shape.dims[axis], view->strides[axis]};
}

// The view with `axis` held at its first element, over the whole of `shape`.
static View held(View view, int axis, const Shape *shape) {
    view = view_broadcast(view_insert_axis(view_remove_axis(view, axis), axis), shape);
    view.strides[axis] = 0;
    return view;
}

static void set_walk(Access *access, Walk walk) {
    access->walks[0] = walk;
    access->is_vector &= walk.stride % LANES == 0;
}

static bool row_step(Lowering *lowering, Frame *frame, const Result *result, int axis,
                     StepKind kind, Step *out_step) {
    frame_move_axis(frame, axis, frame_rank(frame) - 1);
    frame_compact(frame, 0, frame_rank(frame) - 1);
    return frame_to_step(lowering, frame, result, kind, out_step);
}

int normalize_axis(const Lowering *lowering, const Shape *shape, const Axes *axes) {
    enum { LONGEST_ROW = 8192 };
    int axis = axes->items[0], longer_than_one = 0;
    for (int i = 0; i < axes->count; i++)
        if (shape->dims[axes->items[i]] > 1) {
            axis = axes->items[i];
            longer_than_one++;
        }
    return longer_than_one <= 1 && shape->dims[axis] <= LONGEST_ROW && !lowering->is_double
               ? axis
               : NO_AXIS;
}

void add_normalize(Lowering *lowering, Result result, View input, int axis,
                   const Normalizing *normalizing) {
    Frame frame = frame_of(lowering, &result, input);
    Step step;
    if (!row_step(lowering, &frame, &result, axis, STEP_NORMALIZE, &step))
        return;
    step.normalizer = normalizing->normalizer;
    step.epsilon = normalizing->epsilon;
    step.gain = bias_access(lowering, normalizing->scale, step.extent[COLUMN_AXIS]);
    step.bias = bias_access(lowering, normalizing->shift, step.extent[COLUMN_AXIS]);
    program_add_step(lowering->program, &step);
}

void add_gather(Lowering *lowering, Result result, View input, Walk walk, View indices) {
    Frame frame = frame_of(lowering, &result, input);
    const View *arranged_indices = frame_add(&frame, indices);
    frame_arrange_freely(&frame);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_GATHER, &step))
        return;
    step.indices = view_access(arranged_indices);
    set_walk(&step.input, walk);
    program_add_step(lowering->program, &step);
}

void add_scatter(Lowering *lowering, Result result, View input, int axis, View indices,
                 View updates, Combiner combiner) {
    const View *output = &result.views.items[0];
    Frame frame = frame_of(lowering, &result, input);
    const View *first_indices = frame_add(&frame, held(indices, axis, &output->shape));
    const View *first_updates = frame_add(&frame, held(updates, axis, &output->shape));
    int rank = frame_rank(&frame);
    int columns = output->zeros ? output->padded_axis : view_inner_axis(output);
    frame_move_axis(&frame, columns, rank - 1);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_SCATTER, &step))
        return;
    step.indices = view_access(first_indices);
    step.updates = view_access(first_updates);
    set_walk(&step.indices, walk_along(&indices, axis));
    set_walk(&step.updates, walk_along(&updates, axis));
    step.indexed_axis = axis == columns ? COLUMN_AXIS : STEP_RANK - rank + axis - (axis > columns);
    step.combiner = combiner;
    step.has_64_bit_lanes |= storage_is_64_bit(lower_storage_of(lowering, &updates));
    program_add_step(lowering->program, &step);
}

void add_rank_order(Lowering *lowering, Result result, View input, int axis, Combiner first,
                    bool are_truths) {
    Frame frame = frame_of(lowering, &result, held(input, axis, &result.views.items[0].shape));
    Step step;
    if (!row_step(lowering, &frame, &result, axis, STEP_RANK_ORDER, &step))
        return;
    set_walk(&step.input, walk_along(&input, axis));
    step.combiner = first;
    step.ranks_truths = are_truths && first == COMBINE_MAX;
    program_add_step(lowering->program, &step);
}

void add_suppress(Lowering *lowering, Result result, View boxes, View scores, float overlap_limit,
                  float score_limit) {
    enum { BOX = 1, CORNER, PLACE = CORNER };
    const Shape *shape = &result.views.items[0].shape;
    if (lower_storage_of(lowering, &boxes) != STORAGE_F32)
        boxes = lower_as_vectors_of(lowering, boxes, CORNER, STORAGE_F32);
    if (lower_storage_of(lowering, &scores) != STORAGE_F32)
        scores = lower_as_vectors_of(lowering, scores, PLACE, STORAGE_F32);
    Frame frame = frame_of(lowering, &result, held(scores, PLACE, shape));
    const View *first_boxes =
        frame_add(&frame, held(view_slice(boxes, BOX, 0, 1, 1), CORNER, shape));
    Step step;
    if (!row_step(lowering, &frame, &result, PLACE, STEP_SUPPRESS, &step))
        return;
    set_walk(&step.input, walk_along(&scores, PLACE));
    step.boxes = view_access(first_boxes);
    set_walk(&step.boxes, walk_along(&boxes, BOX));
    step.boxes.walks[1] = walk_along(&boxes, CORNER);
    step.boxes.is_vector = false;
    step.combiner = COMBINE_MAX;
    step.overlap_limit = overlap_limit;
    step.score_limit = score_limit;
    program_add_step(lowering->program, &step);
}

// A tile's rows are the queries of one head, so the queries keep an axis of their own.
void add_attention(Lowering *lowering, Result result, const Attending *attending) {
    const Shape *shape = &result.views.items[0].shape;
    int depth = shape->rank - 1, token = depth - 1;
    View parts[] = {attending->queries, attending->keys, attending->values,
                    attending->mask ? *attending->mask : attending->queries};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        while (parts[i].shape.rank < shape->rank)
            parts[i] = view_insert_axis(parts[i], 0);
        if (i < 3)
            parts[i] = lower_as_vectors(lowering, parts[i], depth);
    }
    View queries = parts[0], keys = parts[1], values = parts[2], mask = parts[3];
    if (attending->mask && lower_storage_of(lowering, &mask) > STORAGE_F32)
        mask = lower_as_vectors_of(lowering, mask, depth, STORAGE_F32);

    Frame frame = frame_of(lowering, &result, held(queries, depth, shape));
    const View *first_keys =
        frame_add(&frame, held(view_slice(keys, token, 0, 1, 1), depth, shape));
    const View *first_values = frame_add(&frame, held(values, token, shape));
    const View *first_mask = frame_add(&frame, held(mask, depth, shape));
    frame_compact(&frame, 0, token);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_ATTENTION, &step))
        return;
    step.real_depth = queries.shape.dims[depth];
    step.operand_type = working_operand_type(lowering);
    step.channels = (int)round_up(step.real_depth, LANES);
    step.keys = view_access(first_keys);
    step.values = view_access(first_values);
    step.input.walks[1] = step.keys.walks[1] = (Walk){step.channels, 1};
    set_walk(&step.keys, walk_along(&keys, token));
    set_walk(&step.values, walk_along(&values, token));
    if (attending->mask) {
        step.mask = view_access(first_mask);
        set_walk(&step.mask, mask.shape.dims[depth] > 1 ? walk_along(&mask, depth) : (Walk){1, 0});
    }
    step.scale = attending->scale;
    step.fill.real = attending->masked_row;
    program_add_step(lowering->program, &step);
}

void add_frame(Lowering *lowering, Result result, View bytes, const FrameFit *fit,
               const View *boxes) {
    View rows = boxes ? *boxes : bytes;
    if (boxes && (lower_storage_of(lowering, boxes) != STORAGE_F32 || boxes->strides[1] != 1))
        rows = lower_as_vectors_of(lowering, rows, 1, STORAGE_F32);
    Frame frame = frame_of(lowering, &result, result.views.items[0]);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_FRAME, &step))
        return;
    step.input = (Access){bytes.buffer, .walks = {{shape_elements(&bytes.shape), 1}}};
    if (boxes)
        step.boxes = (Access){rows.buffer, rows.offset, .walks = {walk_along(&rows, 0), {4, 1}}};
    void *table;
    int64_t words = sizeof *fit / sizeof(int);
    step.fit =
        (Access){lower_constant(lowering, STORAGE_TAPS, words, &table), .walks = {{words, 1}}};
    if (table)
        memcpy(table, fit, sizeof *fit);
    program_add_step(lowering->program, &step);
}

bool lower_feeds_stem(const Lowering *lowering, const Call *call) {
    int tensor = call->node->outputs.items[0];
    if (lowering->chain || lowering->uses[tensor] != 1 ||
        lowering->formats[tensor].storage != STORAGE_F16)
        return false;
    FOR_EACH (const Node, node, lowering->graph->nodes) {
        const Attribute *strides = node_attribute(node, "strides");
        if (node_is(node, "Conv") && node->inputs.items[0] == tensor)
            return strides && strides->ints[1] % 2 == 0;
    }
    return false;
}
