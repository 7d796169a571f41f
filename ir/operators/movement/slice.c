// Operators that cut tensors apart and join them: Slice, Split and Concat.
#include "ir/operators/movement/slice.h"

#include "ir/graph/elements.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <inttypes.h>
#include <string.h>

static Slice whole_slice(const Shape *shape) {
    Slice slice = {.shape = *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        slice.step[axis] = 1;
    return slice;
}

static View sliced(View view, const Slice *slice) {
    for (int axis = 0; axis < view.shape.rank; axis++)
        view =
            view_slice(view, axis, slice->start[axis], slice->shape.dims[axis], slice->step[axis]);
    return view;
}

static void copy_slice(const Slice *slice, const Tensor *input, Tensor *output) {
    View view = sliced(view_row_major(&input->shape), slice);
    view_copy(&view, input, output->data);
}

static int64_t clamp(int64_t value, int64_t lowest, int64_t highest) {
    return min_i64(max_i64(value, lowest), highest);
}

static void narrow_axis(Slice *slice, int axis, int64_t start, int64_t end, int64_t step) {
    int64_t size = slice->shape.dims[axis];
    if (!size)
        return;
    step = clamp(step, -size, size);
    start = clamp(start < 0 ? start + size : start, 0, step > 0 ? size : size - 1);
    end = end < 0 ? end + size : end;
    int64_t count = step > 0 ? ceil_div(clamp(end, start, size) - start, step)
                             : ceil_div(start - clamp(end, -1, start), -step);
    slice->shape.dims[axis] = count;
    slice->start[axis] = count ? start : 0;
    slice->step[axis] = count > 1 ? step : 1;
}

static Status decode_slice(const Call *call, Slice *out_slice) {
    const Shape *input = &call_input(call, 0)->shape;
    *out_slice = whole_slice(input);
    IntList starts, ends, steps;
    Axes axes;
    TRY(call_ints(call, "starts", 1, &starts));
    TRY(call_ints(call, "ends", 2, &ends));
    TRY(call_axes(call, "axes", 3, input->rank, &axes));
    TRY(call_ints(call, "steps", 4, &steps));
    if (!starts.items || !ends.items)
        return FAIL("starts or ends is missing");
    if (!axes.count)
        axes = axes_range(0, (int)min_i64(starts.count, input->rank));
    if (starts.count != axes.count || ends.count != axes.count ||
        (steps.count && steps.count != axes.count))
        return FAIL("starts, ends and steps need one value for each sliced axis");
    for (int i = 0; i < axes.count; i++) {
        int64_t step = steps.count ? steps.items[i] : 1;
        if (!step)
            return FAIL("a step is zero");
        narrow_axis(out_slice, axes.items[i], starts.items[i], ends.items[i], step);
    }
    return OK;
}

static Status infer_slice(const Call *call) {
    Slice slice;
    TRY(decode_slice(call, &slice));
    call_output(call, 0)->shape = slice.shape;
    return OK;
}

static Status run_slice(const Call *call) {
    Slice slice;
    TRY(decode_slice(call, &slice));
    copy_slice(&slice, call_input(call, 0), call_output(call, 0));
    return OK;
}

static Status lower_slice(Lowering *lowering, const Call *call) {
    Slice slice;
    TRY(decode_slice(call, &slice));
    lower_bind(lowering, call, 0, sliced(lower_input(lowering, call, 0), &slice));
    return OK;
}

static bool reverses_nothing(const Call *call) {
    Slice slice;
    status_free(decode_slice(call, &slice));
    for (int axis = 0; axis < slice.shape.rank; axis++)
        if (slice.step[axis] != 1)
            return false;
    return true;
}

// Fills a slice for each output. Without sizes the parts are equal, but for a smaller last one.
static Status decode_split(const Call *call, Slice *out_parts) {
    const Tensor *input = call_input(call, 0);
    int axis, count = call->node->outputs.count;
    IntList sizes;
    TRY(call_axis(call, 0, input->shape.rank, &axis));
    TRY(call_ints(call, "split", 1, &sizes));
    if ((sizes.count && sizes.count != count) ||
        node_int(call->node, "num_outputs", count) != count)
        return FAIL("split or num_outputs does not match its %d outputs", count);
    int64_t total = input->shape.dims[axis], start = 0;
    for (int i = 0; i < count; i++) {
        int64_t left = total - start;
        int64_t size = sizes.count ? sizes.items[i] : min_i64(ceil_div(total, count), left);
        if (size < 0 || size > left || (i == count - 1 && size != left))
            return FAIL("split does not add up to the %" PRId64 " along axis %d of %s", total, axis,
                        call_describe(call, input));
        out_parts[i] = whole_slice(&input->shape);
        out_parts[i].start[axis] = start;
        out_parts[i].shape.dims[axis] = size;
        start += size;
    }
    return OK;
}

Status slice_decode(const Call *call, int output, Slice *out_slice) {
    if (node_is(call->node, "Slice"))
        return decode_slice(call, out_slice);
    Slice *parts = NEW(call->scratch, Slice, call->node->outputs.count);
    TRY(decode_split(call, parts));
    *out_slice = parts[output];
    return OK;
}

static Status infer_split(const Call *call) {
    Slice *parts = NEW(call->scratch, Slice, call->node->outputs.count);
    TRY(decode_split(call, parts));
    for (int i = 0; i < call->node->outputs.count; i++)
        call_output(call, i)->shape = parts[i].shape;
    return OK;
}

static Status run_split(const Call *call) {
    Slice *parts = NEW(call->scratch, Slice, call->node->outputs.count);
    TRY(decode_split(call, parts));
    for (int i = 0; i < call->node->outputs.count; i++)
        copy_slice(&parts[i], call_input(call, 0), call_output(call, i));
    return OK;
}

static Status lower_split(Lowering *lowering, const Call *call) {
    Slice *parts = NEW(call->scratch, Slice, call->node->outputs.count);
    TRY(decode_split(call, parts));
    for (int i = 0; i < call->node->outputs.count; i++)
        lower_bind(lowering, call, i, sliced(lower_input(lowering, call, 0), &parts[i]));
    return OK;
}

static Status decode_concat(const Call *call, int *out_axis) {
    TRY(call_axis(call, 0, call_input(call, 0)->shape.rank, out_axis));
    return node_attribute(call->node, "axis") ? OK : FAIL("axis is missing");
}

static Status infer_concat(const Call *call) {
    const Tensor *first = call_input(call, 0);
    int axis;
    TRY(decode_concat(call, &axis));
    Shape shape = first->shape;
    for (int i = 1; i < call->node->inputs.count; i++) {
        const Tensor *part = call_input(call, i);
        TRY(call_expect_like(call, part, first));
        Shape across = part->shape;
        across.dims[axis] = shape.dims[axis];
        if (!shape_equal(&across, &shape))
            return FAIL("cannot join %s and %s along axis %d", call_describe(call, first),
                        call_describe(call, part), axis);
        shape.dims[axis] += part->shape.dims[axis];
    }
    call_output(call, 0)->shape = shape;
    return OK;
}

static Status run_concat(const Call *call) {
    int axis;
    TRY(decode_concat(call, &axis));
    Tensor *output = call_output(call, 0);
    size_t rows = (size_t)shape_span(&output->shape, 0, axis);
    size_t row_bytes = tensor_host_bytes(output) / rows;
    char *column = output->data;
    for (int i = 0; i < call->node->inputs.count; i++) {
        const Tensor *part = call_input(call, i);
        size_t part_bytes = tensor_host_bytes(part) / rows;
        for (size_t row = 0; part_bytes && row < rows; row++)
            memcpy(column + row * row_bytes, (const char *)part->data + row * part_bytes,
                   part_bytes);
        column += part_bytes;
    }
    return OK;
}

// Calls `visit` with each input that has elements, and its part of the output's destination.
static Status visit_parts(Lowering *lowering, const Call *call,
                          void (*visit)(Lowering *, const Call *, int input, View part)) {
    int axis;
    TRY(decode_concat(call, &axis));
    View whole = lower_make_output_destination(lowering, call, NULL);
    lower_bind(lowering, call, 0, whole);
    int64_t first = 0;
    for (int i = 0; i < call->node->inputs.count; i++) {
        int64_t size = call_input(call, i)->shape.dims[axis];
        if (size)
            visit(lowering, call, i, view_slice(whole, axis, first, size, 1));
        first += size;
    }
    return OK;
}

// A dense block joins the same tensors again and again, with one more each time. Where a later
// concatenation has put all of this one's parts side by side already, this one is a view of it.
static bool parts_are_joined(const Lowering *lowering, const Call *call, int axis,
                             View *out_whole) {
    if (!lower_input_destination(lowering, call, 0, out_whole))
        return false;
    out_whole->shape = call_output(call, 0)->shape;
    int64_t first = 0;
    for (int i = 0; i < call->node->inputs.count; i++) {
        View destination,
            part = view_slice(*out_whole, axis, first, call_input(call, i)->shape.dims[axis], 1);
        if (!lower_input_destination(lowering, call, i, &destination) ||
            !views_coincide(&destination, &part) || destination.zeros)
            return false;
        first += part.shape.dims[axis];
    }
    return true;
}

static Status place_concat(Lowering *lowering, const Call *call) {
    int axis;
    View whole;
    TRY(decode_concat(call, &axis));
    lower_make_output_destination(lowering, call,
                                  parts_are_joined(lowering, call, axis, &whole) ? &whole : NULL);
    return visit_parts(lowering, call, lower_offer_destination);
}

// Most parts were written in place, and are not copied.
static Status lower_concat(Lowering *lowering, const Call *call) {
    return visit_parts(lowering, call, lower_deliver);
}

static bool every_input(__attribute__((unused)) const Call *call,
                        __attribute__((unused)) int input) {
    return true;
}

static bool has_one_input(const Call *call) {
    return call->node->inputs.count == 1;
}

const Operator slice_operators[] = {
    {.name = "Slice",
     .min_inputs = 1,
     .max_inputs = 5,
     .attributes = "starts:ints ends:ints axes:ints",
     .constant_inputs = ~INPUT(0),
     .infer = infer_slice,
     .reference = run_slice,
     .work = output_elements,
     .lower = lower_slice,
     .moves = only_the_first,
     .is_identity = reverses_nothing},
    {.name = "Split",
     .min_inputs = 1,
     .max_inputs = 2,
     .attributes = "axis:int split:ints num_outputs:int",
     .constant_inputs = INPUT(1),
     .has_many_outputs = true,
     .infer = infer_split,
     .reference = run_split,
     .lower = lower_split,
     .moves = only_the_first},
    {.name = "Concat",
     .min_inputs = 1,
     .max_inputs = MANY_INPUTS,
     .attributes = "axis:int",
     .infer = infer_concat,
     .reference = run_concat,
     .lower = lower_concat,
     .place = place_concat,
     .moves = every_input,
     .is_identity = has_one_input},
    {0},
};
