// Operators that pick elements by a table for each axis: Pad, Gather, Tile, Expand and
// CenterCropPad.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"
#include "ir/operators/indices/gather.h"
#include "ir/operators/movement/padding.h"
#include "support/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { FILL = -1 };

// With the input seen as `source`, element (i, j, ...) of `shape` is the input's
// (tables[0][i], tables[1][j], ...), or `fill` if any of those is FILL. The output holds the
// elements of `shape` in order; only a Gather's can have another rank.
typedef struct {
    Shape source, shape;
    const int32_t *tables[MAX_RANK]; // NULL for an axis that is left as it is
    Scalar fill;
} Indexing;

static int32_t *add_table(const Call *call, Indexing *indexing, int axis) {
    int32_t *table = NEW(call->scratch, int32_t, indexing->shape.dims[axis]);
    indexing->tables[axis] = table;
    return table;
}

static Status read_fill(const Call *call, Padding *padding) {
    const Tensor *input = call_input(call, 0), *value = call_input(call, 2);
    if (type_is_float(input->type))
        padding->fill.real = node_float(call->node, "value", 0);
    if (!value || !shape_elements(&value->shape))
        return OK;
    TRY(call_expect_like(call, value, input));
    if (shape_elements(&value->shape) != 1)
        return FAIL("its value %s must be a scalar", call_describe(call, value));
    padding->fill = tensor_scalar(value);
    return OK;
}

static Status check_pads(const Padding *padding, int axis, int64_t size) {
    int64_t before = padding->before[axis], after = padding->after[axis];
    if (min_i64(before, after) < -MAX_TENSOR_ELEMENTS ||
        max_i64(before, after) > MAX_TENSOR_ELEMENTS)
        return FAIL("the pads of axis %d are too large", axis);
    int64_t kept = size + min_i64(before, 0) + min_i64(after, 0), padded = size + before + after;
    if (padded < 0 || (padding->mode != PADDING_CONSTANT && kept < 1 && padded > 0))
        return FAIL("its pads leave nothing of axis %d", axis);
    return OK;
}

Status padding_decode(const Call *call, Padding *out_padding) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    const Shape *input = &call_input(call, 0)->shape;
    int mode;
    IntList pads;
    Axes axes;
    memset(out_padding, 0, sizeof *out_padding);
    TRY(call_choice(call, "mode", modes, &mode));
    TRY(call_ints(call, "pads", 1, &pads));
    TRY(call_axes(call, "axes", 3, input->rank, &axes));
    out_padding->mode = (PaddingMode)mode;
    if (!call_input(call, 3))
        axes = axes_range(0, input->rank);
    if (pads.count != 2 * axes.count)
        return FAIL("pads has %d values, and needs %d", pads.count, 2 * axes.count);
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        out_padding->before[axis] = pads.items[i];
        out_padding->after[axis] = pads.items[axes.count + i];
        TRY(check_pads(out_padding, axis, input->dims[axis]));
    }
    return read_fill(call, out_padding);
}

static Status infer_pad(const Call *call) {
    Padding padding;
    TRY(padding_decode(call, &padding));
    Shape shape = call_input(call, 0)->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += padding.before[axis] + padding.after[axis];
    call_output(call, 0)->shape = shape;
    return OK;
}

static bool pads_nothing(const Call *call) {
    Padding padding;
    status_free(padding_decode(call, &padding));
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (padding.before[axis])
            return false;
    return true;
}

// Which of `size` elements stands at `position`, which may lie outside them.
static int64_t extend(PaddingMode mode, int64_t position, int64_t size) {
    if (position >= 0 && position < size)
        return position;
    if (mode == PADDING_CONSTANT)
        return FILL;
    if (mode == PADDING_EDGE || size <= 1)
        return position < 0 ? 0 : size - 1;
    int64_t period = mode == PADDING_WRAP ? size : 2 * size - 2;
    int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

static Status index_pad(const Call *call, Indexing *indexing) {
    Padding padding;
    TRY(padding_decode(call, &padding));
    indexing->fill = padding.fill;
    for (int axis = 0; axis < indexing->shape.rank; axis++) {
        int64_t before = padding.before[axis], after = padding.after[axis];
        if (!before && !after)
            continue;
        int64_t first = max_i64(-before, 0);
        int64_t kept = indexing->source.dims[axis] - first + min_i64(after, 0);
        int32_t *table = add_table(call, indexing, axis);
        for (int64_t i = 0; i < indexing->shape.dims[axis]; i++) {
            int64_t position = extend(padding.mode, i - max_i64(before, 0), kept);
            table[i] = (int32_t)(position == FILL ? FILL : first + position);
        }
    }
    return OK;
}

static Status infer_gather(const Call *call) {
    const Tensor *input = call_input(call, 0), *indices = call_input(call, 1);
    int axis;
    TRY(call_axis(call, 0, input->shape.rank, &axis));
    TRY(check_indices(call, indices, input, axis));
    int added = indices->shape.rank;
    Shape shape = {.rank = input->shape.rank - 1 + added};
    TRY(shape_check(&shape));
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i < axis           ? input->shape.dims[i]
                        : i < axis + added ? indices->shape.dims[i - axis]
                                           : input->shape.dims[i - added + 1];
    call_output(call, 0)->shape = shape;
    return OK;
}

static Status index_gather(const Call *call, Indexing *indexing) {
    const Tensor *indices = call_input(call, 1);
    int axis;
    TRY(call_axis(call, 0, indexing->source.rank, &axis));
    TRY(check_indices(call, indices, call_input(call, 0), axis));
    indexing->shape = indexing->source;
    indexing->shape.dims[axis] = shape_elements(&indices->shape);
    int32_t *table = add_table(call, indexing, axis);
    for (int64_t i = 0; i < indexing->shape.dims[axis]; i++) {
        int64_t index = ((const int64_t *)indices->data)[i];
        table[i] = (int32_t)(index < 0 ? index + indexing->source.dims[axis] : index);
    }
    return OK;
}

static Status infer_tile(const Call *call) {
    Shape shape = call_input(call, 0)->shape, repeats = {0};
    TRY(call_shape(call, "repeats", 1, &repeats));
    if (repeats.rank != shape.rank)
        return FAIL("repeats has %d values, and needs %d", repeats.rank, shape.rank);
    TRY_AT(shape_check(&repeats), "repeats");
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] *= repeats.dims[axis];
    call_output(call, 0)->shape = shape;
    return OK;
}

static Status infer_expand(const Call *call) {
    Shape wanted = {0};
    TRY(call_shape(call, "shape", 1, &wanted));
    return shape_broadcast(&call_input(call, 0)->shape, &wanted, &call_output(call, 0)->shape);
}

// Expand tiles the axes of size 1, after adding any that the input lacks.
static void index_repeats(const Call *call, Indexing *indexing) {
    const Shape *input = &call_input(call, 0)->shape;
    int added = indexing->shape.rank - input->rank;
    indexing->source.rank = indexing->shape.rank;
    for (int axis = 0; axis < indexing->shape.rank; axis++) {
        int64_t size = indexing->source.dims[axis] = axis < added ? 1 : input->dims[axis - added];
        if (size == indexing->shape.dims[axis])
            continue;
        int32_t *table = add_table(call, indexing, axis);
        for (int64_t i = 0; i < indexing->shape.dims[axis]; i++)
            table[i] = (int32_t)(i % size);
    }
}

// For a node that has passed its shape rule, which bounds the tables.
static Status decode_indexing(const Call *call, Indexing *out_indexing) {
    *out_indexing =
        (Indexing){.source = call_input(call, 0)->shape, .shape = call_output(call, 0)->shape};
    if (node_is(call->node, "Pad"))
        return index_pad(call, out_indexing);
    if (node_is(call->node, "Gather"))
        return index_gather(call, out_indexing);
    index_repeats(call, out_indexing);
    return OK;
}

// Where in the input element number `index` of the output comes from, or FILL.
static int64_t locate_source(const Indexing *indexing, int64_t index) {
    int64_t place = 0, stride = 1;
    for (int axis = indexing->shape.rank - 1; axis >= 0; axis--) {
        int64_t position = index % indexing->shape.dims[axis];
        index /= indexing->shape.dims[axis];
        if (indexing->tables[axis])
            position = indexing->tables[axis][position];
        if (position == FILL)
            return FILL;
        place += position * stride;
        stride *= indexing->source.dims[axis];
    }
    return place;
}

static Status run_indexing(const Call *call) {
    Indexing indexing;
    TRY(decode_indexing(call, &indexing));
    const char *input = call_input(call, 0)->data;
    Tensor *output = call_output(call, 0);
    size_t bytes = type_host_bytes(output->type);
    for (int64_t i = 0, count = shape_elements(&output->shape); i < count; i++) {
        int64_t place = locate_source(&indexing, i);
        if (place != FILL)
            memcpy((char *)output->data + (size_t)i * bytes, input + (size_t)place * bytes, bytes);
        else if (type_is_float(output->type))
            tensor_set(output, i, indexing.fill.real);
        else
            ((int64_t *)output->data)[i] = indexing.fill.integer;
    }
    return OK;
}

// A table of evenly spaced indices is a slice or a broadcast, which needs no step.
static bool slice_by_table(View *view, int axis, const int32_t *table, int64_t count) {
    int64_t step = count > 1 ? table[1] - table[0] : 1;
    for (int64_t i = 0; i < count; i++)
        if (table[i] == FILL || table[i] != table[0] + i * step)
            return false;
    *view = view_slice(*view, axis, table[0], count, step);
    return true;
}

static Status lower_indexing(Lowering *lowering, const Call *call) {
    if (node_is(call->node, "Gather") && !call_input(call, 1)->data)
        return lower_gather(lowering, call);
    Indexing indexing;
    TRY(decode_indexing(call, &indexing));
    View input = view_broadcast(lower_input(lowering, call, 0), &indexing.source);
    bool has_tables = false;
    for (int axis = 0; axis < indexing.shape.rank; axis++) {
        if (indexing.tables[axis] &&
            slice_by_table(&input, axis, indexing.tables[axis], indexing.shape.dims[axis]))
            indexing.tables[axis] = NULL;
        has_tables |= indexing.tables[axis] != NULL;
    }
    if (!has_tables) {
        lower_bind_reshaped(lowering, call, input);
        return OK;
    }

    Result result = result_new(lowering);
    if (shape_equal(&indexing.shape, &call_output(call, 0)->shape)) {
        result_to_output(lowering, &result, call, lower_column_axis(lowering, call, &input));
        add_lookup(lowering, result, input, indexing.tables, indexing.fill);
    } else {
        View picked = result_to_temporary(lowering, &result, &indexing.shape, NO_AXIS,
                                          lower_storage_of(lowering, &input));
        add_lookup(lowering, result, input, indexing.tables, indexing.fill);
        lower_bind_reshaped(lowering, call, picked);
    }
    return OK;
}

// A fill of -1e9 is the usual way to mask.
static bool has_large_fill(const Call *call) {
    Padding padding;
    status_free(padding_decode(call, &padding));
    return type_is_float(call_input(call, 0)->type) && isfinite(padding.fill.real) &&
           fabs(padding.fill.real) > HALF_MAX;
}

static bool has_computed_fill(const Call *call) {
    return call_input(call, 2) && !call_input(call, 2)->data;
}

static Status expand_computed_fill(Builder *b, const Call *call) {
    int ones = build_expand(b, build_number(b, TYPE_BOOL, 1), call_input(call, 0)->shape);
    int is_inside = APPLY_LIKE("Pad", call->node, ones, INPUT_AT(1), NO_TENSOR, INPUT_AT(3));
    int padded = APPLY_LIKE("Pad", call->node, INPUT_AT(0), INPUT_AT(1), NO_TENSOR, INPUT_AT(3));
    build_output(b, 0,
                 APPLY("Where", is_inside, padded, build_reshape(b, INPUT_AT(2), (Shape){0})));
    return OK;
}

static Status expand_centre_crop_pad(Builder *b, const Call *call) {
    const Shape *shape = &call_input(call, 0)->shape;
    Shape wanted;
    Axes axes;
    TRY(call_shape(call, "shape", 1, &wanted));
    TRY(shape_check(&wanted));
    TRY(call_axes(call, "axes", NO_INPUT, shape->rank, &axes));
    if (!axes.count)
        axes = axes_range(0, shape->rank);
    if (axes.count != wanted.rank)
        return FAIL("shape has %d values, and needs %d", wanted.rank, axes.count);
    int64_t pads[2 * MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int64_t growth = wanted.dims[i] - shape->dims[axes.items[i]];
        pads[axes.items[i]] = growth / 2;
        pads[shape->rank + axes.items[i]] = growth - growth / 2;
    }
    build_output(b, 0, APPLY("Pad", INPUT_AT(0), build_list(b, pads, 2 * shape->rank)));
    return OK;
}

// The third input is a Pad's value.
static bool is_data(__attribute__((unused)) const Call *call, int input) {
    return input == 0 || input == 2;
}

#define INDEXING(row_name, fewest_inputs, most_inputs, infer_rule)                                 \
    .name = (row_name), .min_inputs = (fewest_inputs), .max_inputs = (most_inputs),                \
    .infer = (infer_rule), .reference = run_indexing, .lower = lower_indexing,                     \
    .takes_epilogue = true, .moves = is_data

static bool gathers_all_in_order(const Call *call) {
    const Tensor *indices = call_input(call, 1);
    for (int64_t i = 0; indices->data && i < shape_elements(&indices->shape); i++)
        if (((const int64_t *)indices->data)[i] != i)
            return false;
    return indices->data;
}

const Operator indexing_operators[] = {
    {INDEXING("Pad", 1, 4, infer_pad), .attributes = "mode:string pads:ints value:float",
     .is_identity = pads_nothing, .widens = has_large_fill, .constant_inputs = INPUT(1) | INPUT(3),
     .expand = expand_computed_fill, .expands = has_computed_fill},
    {INDEXING("Gather", 2, 2, infer_gather), .attributes = "axis:int", .work = output_elements,
     .is_identity = gathers_all_in_order},
    {INDEXING("Tile", 2, 2, infer_tile), .constant_inputs = INPUT(1), .is_identity = always},
    {INDEXING("Expand", 2, 2, infer_expand), .constant_inputs = INPUT(1), .is_identity = always},
    {COMPOSITE("CenterCropPad", 2, 2, expand_centre_crop_pad), .attributes = "axes:ints",
     .constant_inputs = INPUT(1)},
    {0},
};
