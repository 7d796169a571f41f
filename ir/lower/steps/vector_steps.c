// The steps that do not use tensor cores.
#include "ir/lower/steps/arrange.h"

#include "ir/lower/steps/state.h"
#include "support/numbers.h"

#include <stdlib.h>

Result result_copy(Result result) {
    result.views.items = arena_copy(result.formula.arena, result.views.items,
                                    (size_t)result.views.count * sizeof(View));
    result.views.capacity = result.views.count;
    return result;
}

void add_map(Lowering *lowering, Result result, View input) {
    Frame frame = frame_of(lowering, &result, input);
    frame_arrange_freely(&frame);
    Step step;
    if (frame_to_step(lowering, &frame, &result, STEP_MAP, &step))
        program_add_step(lowering->program, &step);
}

// `taps` is by step axis. Each table is padded with weightless taps to a multiple of `multiple`.
static void add_with_tables(Lowering *lowering, Step *step, const AxisTaps *taps, int multiple) {
    int64_t total = 0;
    for (int axis = 0; axis < STEP_RANK; axis++) {
        step->tables[axis] = (AxisTable){(int)total, (int)round_up(taps[axis].count, multiple)};
        total += step->tables[axis].taps_each * step->extent[axis];
    }
    void *data;
    step->taps.buffer = lower_constant(lowering, STORAGE_TAPS, max_i64(total, 1) * 2, &data);
    if (!data)
        return;
    Tap *next = data;
    for (int axis = 0; axis < STEP_RANK; axis++) {
        const AxisTaps *given = &taps[axis];
        for (int64_t i = 0; given->count && i < step->extent[axis]; i++)
            for (int tap = 0; tap < step->tables[axis].taps_each; tap++, next++) {
                int64_t entry = i * given->count + min_i64(tap, given->count - 1);
                next->index = given->indices ? given->indices[entry] : (int)i;
                next->weight = tap >= given->count ? 0 : given->weights ? given->weights[entry] : 1;
            }
    }
    program_add_step(lowering->program, step);
}

void add_lookup(Lowering *lowering, Result result, View input, const int32_t *const *tables,
                Scalar fill) {
    Frame frame = frame_of(lowering, &result, input);
    int rank = frame_rank(&frame), columns = frame.views[0].zeros
                                                 ? frame.views[0].padded_axis
                                                 : view_inner_axis(&frame.views[0]);
    frame_move_axis(&frame, columns, rank - 1);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_LOOKUP, &step))
        return;
    AxisTaps taps[STEP_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        taps[axis == columns ? COLUMN_AXIS : STEP_RANK - rank + axis - (axis > columns)] =
            (AxisTaps){.count = tables[axis] != NULL, .indices = tables[axis]};
    step.input.is_vector &= !tables[columns];
    step.fill = fill;
    add_with_tables(lowering, &step, taps, 1);
}

void add_resample(Lowering *lowering, Result result, View input, const AxisTaps taps[2],
                  int column_axis) {
    Frame frame = frame_of(lowering, &result, input);
    int order[MAX_RANK], count = 0;
    for (int axis = 0; axis < frame_rank(&frame); axis++)
        if (axis != taps[0].axis && axis != taps[1].axis && axis != column_axis)
            order[count++] = axis;
    order[count++] = taps[0].axis;
    order[count++] = taps[1].axis;
    order[count] = column_axis;
    for (int i = 0; i < frame.count; i++)
        frame.views[i] = view_permute(frame.views[i], order);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_RESAMPLE, &step))
        return;
    step.operand_type = working_operand_type(lowering);
    add_with_tables(lowering, &step,
                    (AxisTaps[STEP_RANK]){[HEIGHT_AXIS] = taps[0], [WIDTH_AXIS] = taps[1]}, 2);
}

static View without_axes(View view, const Axes *axes) {
    for (int i = 0; i < axes->count; i++)
        view = view_slice(view, axes->items[i], 0, 1, 1);
    return view;
}

int reduce_column_axis(const View *input, const Axes *axes) {
    View kept = without_axes(*input, axes);
    return shape_elements(&kept.shape) > 1 ? view_inner_axis(&kept) : NO_AXIS;
}

// The reduced axes alone, the widest stride first, and merged where they can be.
static View reduced_axes(View input, const Axes *axes) {
    Frame frame = {.views[0] = {.padded_axis = NO_AXIS}, .count = 1};
    View *view = &frame.views[0];
    for (int i = 0; i < axes->count; i++) {
        int place = view->shape.rank;
        int64_t stride = input.strides[axes->items[i]];
        while (place && llabs(view->strides[place - 1]) < llabs(stride))
            place--;
        *view = view_insert_axis(*view, place);
        view->shape.dims[place] = input.shape.dims[axes->items[i]];
        view->strides[place] = stride;
    }
    frame_compact(&frame, 0, view->shape.rank);
    return *view;
}

void add_reduce(Lowering *lowering, Result result, View input, const Reducing *reducing) {
    View reduced = reduced_axes(input, &reducing->axes);
    if (reduced.shape.rank > REDUCE_RANK)
        lower_refuse(lowering, "it reduces more than %d separate axes; use two nodes", REDUCE_RANK);
    Frame frame = frame_of(lowering, &result, without_axes(input, &reducing->axes));
    const View *centre = reducing->centre ? frame_add(&frame, *reducing->centre) : NULL;
    frame_arrange_freely(&frame);
    Step step;
    if (!frame_to_step(lowering, &frame, &result, STEP_REDUCE, &step))
        return;
    step.combiner = reducing->combiner;
    step.scale = reducing->scale;
    step.low_limit = reducing->low_limit;
    step.high_limit = reducing->high_limit;
    if (centre)
        step.centre = view_access(centre);
    for (int i = 0, axis = reduced.shape.rank - REDUCE_RANK; i < REDUCE_RANK; i++, axis++) {
        step.reduce_extent[i] = axis < 0 ? 1 : reduced.shape.dims[axis];
        step.reduce_strides[i] = axis < 0 ? 0 : reduced.strides[axis];
        step.input.is_vector &= step.reduce_strides[i] % LANES == 0;
    }
    program_add_step(lowering->program, &step);
}

View add_statistic(Lowering *lowering, View input, const Reducing *reducing) {
    Result result = result_new(lowering);
    View kept = without_axes(input, &reducing->axes);
    Storage storage = lower_storage_of(lowering, &input);
    if (!storage_is_64_bit(storage))
        storage = storage_holds_integers(storage) ? STORAGE_I32 : STORAGE_F32;
    View statistic = result_to_temporary(lowering, &result, &kept.shape,
                                         reduce_column_axis(&input, &reducing->axes), storage);
    add_reduce(lowering, result, input, reducing);
    return statistic;
}

static bool window_step(Lowering *lowering, const Result *result, View input,
                        const StepWindow window[2], StepKind kind, Step *out_step) {
    Frame frame = frame_of(lowering, result, input);
    frame_move_axis(&frame, CHANNEL_AXIS, frame_rank(&frame) - 1);
    if (!frame_to_step(lowering, &frame, result, kind, out_step))
        return false;
    out_step->operand_type = working_operand_type(lowering);
    out_step->window[0] = window[0];
    out_step->window[1] = window[1];
    return true;
}

void add_pool(Lowering *lowering, Result result, View input, const StepWindow window[2],
              Combiner combiner) {
    Step step;
    if (!window_step(lowering, &result, input, window, STEP_POOL, &step))
        return;
    step.combiner = combiner;
    program_add_step(lowering->program, &step);
}

void add_depthwise(Lowering *lowering, Result result, View input, const StepWindow window[2],
                   const float *weights, Affine affine) {
    Step step;
    if (!window_step(lowering, &result, input, window, STEP_DEPTHWISE, &step))
        return;
    int64_t channels = step.extent[COLUMN_AXIS], pitch = round_up(channels, LANES),
            taps = step_depth(&step);
    void *packed;
    step.weights =
        (Access){lower_constant(lowering, lower_working_storage(lowering), taps * pitch, &packed),
                 .strides = {[WIDTH_AXIS] = pitch, [COLUMN_AXIS] = 1}, .is_vector = true};
    for (int64_t i = 0; packed && i < channels * taps; i++)
        lower_set_weight(lowering, packed, i % taps * pitch + i / taps, weights[i]);
    set_affine(lowering, affine, channels, &step);
    program_add_step(lowering->program, &step);
}
