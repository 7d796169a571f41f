// Resize, and Upsample, which it replaced.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"
#include "ir/operators/movement/resampling.h"

#include <string.h>

static Status infer_resize(const Call *call) {
    Resampling resampling;
    TRY(resampling_decode(call, &resampling));
    call_output(call, 0)->shape = resampling.output;
    return OK;
}

// Gives `image` the size `outputs` along one axis.
static void resample_axis(Arena *arena, const Taps *taps, int axis, int64_t outputs,
                          Tensor *image) {
    int64_t outer = shape_span(&image->shape, 0, axis), size = image->shape.dims[axis];
    int64_t inner = shape_span(&image->shape, axis + 1, image->shape.rank);
    Tensor result = *image;
    result.shape.dims[axis] = outputs;
    result.data = arena_alloc(arena, tensor_host_bytes(&result), 1);
    const Tensor source = *image;
    for (int64_t block = 0, place = 0; block < outer; block++) {
        for (int64_t first = 0; first < outputs * taps->count; first += taps->count) {
            for (int64_t i = 0; i < inner; i++) {
                double sum = 0;
                for (int64_t tap = first; tap < first + taps->count; tap++)
                    if (taps->weights[tap] != 0)
                        sum += taps->weights[tap] *
                               tensor_element(&source,
                                              (block * size + taps->indices[tap]) * inner + i);
                tensor_set(&result, place++, sum);
            }
        }
    }
    *image = result;
}

static void fill_outside(const Taps *taps, int axis, float value, Tensor *output) {
    int64_t inner = shape_span(&output->shape, axis + 1, output->shape.rank);
    int64_t rows = shape_span(&output->shape, 0, axis + 1);
    for (int64_t row = 0; taps->count && row < rows; row++)
        if (taps->indices[row % output->shape.dims[axis] * taps->count] == OUTSIDE)
            for (int64_t i = 0; i < inner; i++)
                tensor_set(output, row * inner + i, value);
}

static Status run_resize(const Call *call) {
    Resampling resampling;
    TRY(resampling_decode(call, &resampling));
    Tensor image = *call_input(call, 0), *output = call_output(call, 0);
    Taps taps[MAX_RANK] = {0};
    int rank = image.shape.rank;
    for (int axis = 0; axis < rank; axis++)
        taps[axis] = resampling_taps(&resampling, axis, call->scratch);
    // Shrinking axes go first, so that no step is larger than both the input and the output.
    for (int grows = 0; grows <= 1; grows++) {
        for (int axis = 0; axis < rank; axis++) {
            int64_t outputs = output->shape.dims[axis];
            if (taps[axis].count && (outputs > resampling.input.dims[axis]) == grows)
                resample_axis(call->scratch, &taps[axis], axis, outputs, &image);
        }
    }
    memcpy(output->data, image.data, tensor_host_bytes(output));
    for (int axis = 0; axis < rank; axis++)
        fill_outside(&taps[axis], axis, resampling.outside_value, output);
    return OK;
}

static void lower_nearest(Lowering *lowering, const Call *call, const Resampling *resampling) {
    const int32_t *tables[MAX_RANK] = {0};
    for (int axis = 0; axis < resampling->input.rank; axis++)
        tables[axis] = resampling_taps(resampling, axis, call->scratch).indices;
    View input = lower_input(lowering, call, 0);
    Result result = result_new(lowering);
    result_to_output(lowering, &result, call, lower_column_axis(lowering, call, &input));
    add_lookup(lowering, result, input, tables, (Scalar){.real = resampling->outside_value});
}

// Moves the taps that a crop puts outside the input to its edge, and returns a lookup table that
// replaces their outputs; NULL if there are none.
static const int32_t *split_off_outside(AxisTaps *taps, int64_t outputs, Arena *arena) {
    int32_t *table = NEW(arena, int32_t, outputs),
            *indices = NEW(arena, int32_t, (outputs * taps->count));
    bool has_outside = false;
    for (int64_t i = 0; i < outputs * taps->count; i++) {
        bool is_outside = taps->indices[i] == OUTSIDE;
        indices[i] = is_outside ? 0 : taps->indices[i];
        table[i / taps->count] = is_outside ? OUTSIDE : (int32_t)(i / taps->count);
        has_outside |= is_outside;
    }
    taps->indices = indices;
    return has_outside ? table : NULL;
}

// A step has two filtered axes and a third for its vectors; one of size 1 stands in for any that
// the node lacks.
static int spare_axis(Result *result, View *input) {
    int axis = input->shape.rank;
    *input = view_insert_axis(*input, axis);
    FOR_EACH (View, view, result->views)
        *view = view_insert_axis(*view, axis);
    return axis;
}

// A step filters two axes, so any before those go first, one at a time.
static View filter_one_axis(Lowering *lowering, View input, AxisTaps taps, int64_t outputs) {
    Shape shape = input.shape;
    shape.dims[taps.axis] = outputs;
    Axes filtered = axes_range(taps.axis, taps.axis + 1);
    int columns = reduce_column_axis(&input, &filtered);
    Result result = result_new(lowering);
    View made =
        result_to_temporary(lowering, &result, &shape, columns, lower_working_storage(lowering));
    AxisTaps other = {spare_axis(&result, &input), .count = 1};
    if (columns == NO_AXIS)
        columns = spare_axis(&result, &input);
    add_resample(lowering, result, lower_as_vectors(lowering, input, columns),
                 (AxisTaps[]){taps, other}, columns);
    return made;
}

static Status lower_filtered(Lowering *lowering, const Call *call, const Resampling *resampling) {
    AxisTaps taps[2] = {{.count = 1}, {.count = 1}};
    const int32_t *outside[MAX_RANK] = {0};
    Axes filtered = {0};
    bool has_outside = false;
    View input = lower_input(lowering, call, 0), inside = {0};
    for (int axis = 0; axis < resampling->input.rank; axis++) {
        Taps found = resampling_taps(resampling, axis, call->scratch);
        if (!found.count)
            continue;
        if (resampling->input.rank > STEP_RANK)
            return FAIL("has more than six axes; reshape to fewer");
        if (filtered.count == 2) {
            input =
                filter_one_axis(lowering, input, taps[0], resampling->output.dims[taps[0].axis]);
            taps[0] = taps[1];
            filtered.items[0] = filtered.items[--filtered.count];
        }
        taps[filtered.count] = (AxisTaps){axis, found.count, found.indices, found.weights};
        outside[axis] =
            split_off_outside(&taps[filtered.count], resampling->output.dims[axis], call->scratch);
        has_outside |= outside[axis] != NULL;
        filtered.items[filtered.count++] = axis;
    }

    int columns = reduce_column_axis(&input, &filtered);
    Result result = result_new(lowering);
    if (has_outside)
        inside = result_to_temporary(lowering, &result, &resampling->output, columns,
                                     lower_working_storage(lowering));
    else
        result_to_output(lowering, &result, call, columns);
    for (int i = filtered.count; i < 2; i++)
        taps[i].axis = spare_axis(&result, &input);
    if (columns == NO_AXIS)
        columns = spare_axis(&result, &input);
    add_resample(lowering, result, lower_as_vectors(lowering, input, columns), taps, columns);
    if (has_outside) {
        result = result_new(lowering);
        result_to_output(lowering, &result, call, lower_column_axis(lowering, call, &inside));
        add_lookup(lowering, result, inside, outside, (Scalar){.real = resampling->outside_value});
    }
    return OK;
}

static bool resamples_nothing(const Call *call) {
    Resampling resampling;
    status_free(resampling_decode(call, &resampling));
    for (int axis = 0; axis < resampling.input.rank; axis++)
        if (resampling_taps(&resampling, axis, call->scratch).count)
            return false;
    return true;
}

static bool picks_pixels(const Call *call, int input) {
    Resampling resampling;
    status_free(resampling_decode(call, &resampling));
    return input == 0 && resampling.filter == FILTER_NEAREST;
}

static Status lower_resize(Lowering *lowering, const Call *call) {
    Resampling resampling;
    TRY(resampling_decode(call, &resampling));
    if (resamples_nothing(call))
        lower_bind(lowering, call, 0, lower_input(lowering, call, 0));
    else if (resampling.filter == FILTER_NEAREST)
        lower_nearest(lowering, call, &resampling);
    else
        return lower_filtered(lowering, call, &resampling);
    return OK;
}

static bool has_integers(const Call *call) {
    return !type_is_float(call_input(call, 0)->type);
}

static Status expand_resize(Builder *b, const Call *call) {
    ElementType type = call_input(call, 0)->type;
    if (type != TYPE_U8 && type != TYPE_I8)
        return call_expect_float(call, call_input(call, 0));
    int floats = build_again(b, call->node, 0, build_cast(b, INPUT_AT(0), TYPE_F32));
    build_output(b, 0,
                 strcmp(node_string(call->node, "mode", "nearest"), "nearest")
                     ? APPLY("QuantizeLinear", floats, build_number(b, TYPE_F32, 1),
                             build_number(b, type, 0))
                     : build_cast(b, floats, type));
    return OK;
}

const Operator resize_operators[] = {
    {.name = "Resize",
     .min_inputs = 1,
     .max_inputs = 4,
     .attributes = "mode:string coordinate_transformation_mode:string nearest_mode:string "
                   "cubic_coeff_a:float exclude_outside:int extrapolation_value:float "
                   "antialias:int axes:ints keep_aspect_ratio_policy:string",
     .constant_inputs = ~INPUT(0),
     .expand = expand_resize,
     .expands = has_integers,
     .infer = infer_resize,
     .reference = run_resize,
     .lower = lower_resize,
     .moves = picks_pixels,
     .takes_epilogue = true,
     .is_identity = resamples_nothing},
    {.name = "Upsample",
     .min_inputs = 1,
     .max_inputs = 2,
     .attributes = "mode:string scales:floats",
     .constant_inputs = INPUT(1),
     .needs_floats = true,
     .infer = infer_resize,
     .reference = run_resize,
     .lower = lower_resize,
     .moves = picks_pixels,
     .takes_epilogue = true,
     .is_identity = resamples_nothing},
    {0},
};
