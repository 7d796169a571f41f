// ScatterElements and ScatterND. Of two updates to one element, the later wins.
#include "ir/operators/indices/gather.h"

#include <math.h>
#include <string.h>

static Status read_combiner(const Call *call, Combiner *out_combiner) {
    static const Combiner combiners[] = {COMBINE_REPLACE, COMBINE_SUM, COMBINE_PRODUCT,
                                         COMBINE_MAX,     COMBINE_MIN, COMBINE_SUM};
    int choice;
    TRY(call_choice(call, "reduction",
                    (const char *const[]){"none", "add", "mul", "max", "min", "mean", NULL},
                    &choice));
    *out_combiner = combiners[choice];
    return OK;
}

static Status decode_scatter(const Call *call, int *out_axis, Combiner *out_combiner) {
    TRY(decode_element_indices(call, out_axis));
    TRY(call_expect_like(call, call_input(call, 2), call_input(call, 0)));
    TRY(call_expect_shape(call, call_input(call, 2), call_input(call, 1)->shape));
    return read_combiner(call, out_combiner);
}

static Status infer_scatter(const Call *call) {
    int axis;
    Combiner combiner;
    call_output(call, 0)->shape = call_input(call, 0)->shape;
    return decode_scatter(call, &axis, &combiner);
}

static double combine_floats(Combiner combiner, double old, double update) {
    switch (combiner) {
    case COMBINE_SUM: return old + update;
    case COMBINE_PRODUCT: return old * update;
    case COMBINE_MAX: return old > update || isnan(old) ? old : update;
    case COMBINE_MIN: return old < update || isnan(old) ? old : update;
    default: return update;
    }
}

static int64_t combine_integers(Combiner combiner, ElementType type, int64_t old, int64_t update) {
    switch (combiner) {
    case COMBINE_SUM: return (int64_t)((uint64_t)old + (uint64_t)update);
    case COMBINE_PRODUCT: return (int64_t)((uint64_t)old * (uint64_t)update);
    case COMBINE_MAX: return integer_order(type, old, update) > 0 ? old : update;
    case COMBINE_MIN: return integer_order(type, old, update) < 0 ? old : update;
    default: return update;
    }
}

static Status run_scatter(const Call *call) {
    int axis;
    Combiner combiner;
    TRY(decode_scatter(call, &axis, &combiner));
    const Tensor *updates = call_input(call, 2);
    Tensor *output = call_output(call, 0);
    memcpy(output->data, call_input(call, 0)->data, tensor_host_bytes(output));
    int64_t *integers = output->data;
    for (int64_t i = 0, count = shape_elements(&updates->shape); i < count; i++) {
        int64_t place = locate_indexed_element(call, axis, i);
        if (type_is_float(output->type))
            tensor_set(output, place,
                       combine_floats(combiner, tensor_element(output, place),
                                      tensor_element(updates, i)));
        else
            integers[place] =
                type_wrap(output->type, combine_integers(combiner, output->type, integers[place],
                                                         ((const int64_t *)updates->data)[i]));
    }
    return OK;
}

// To the data's shape on all axes but `axis`.
static View padded_to(Lowering *lowering, const Call *call, View view, int axis, Scalar fill) {
    Shape shape = call_input(call, 0)->shape;
    shape.dims[axis] = view.shape.dims[axis];
    if (shape_equal(&shape, &view.shape))
        return view;
    const int32_t *tables[MAX_RANK] = {0};
    for (int other = 0; other < shape.rank; other++) {
        int32_t *table = NEW(call->scratch, int32_t, shape.dims[other]);
        for (int32_t i = 0; i < shape.dims[other]; i++)
            table[i] = i < view.shape.dims[other] ? i : -1;
        tables[other] = table;
    }
    Result result = result_new(lowering);
    View padded =
        result_to_temporary(lowering, &result, &shape, NO_AXIS, lower_storage_of(lowering, &view));
    add_lookup(lowering, result, view, tables, fill);
    return padded;
}

static Status lower_scatter(Lowering *lowering, const Call *call) {
    int axis;
    Combiner combiner;
    TRY(decode_scatter(call, &axis, &combiner));
    ElementType type = call_input(call, 0)->type;
    if (type == TYPE_U32 && combiner != COMBINE_REPLACE)
        return FAIL("its reduction is not supported on uint32; cast its inputs to int64");
    View data = lower_input(lowering, call, 0);
    View indices = padded_to(lowering, call, lower_input(lowering, call, 1), axis,
                             (Scalar){.integer = NO_INDEX});
    View updates = padded_to(lowering, call, lower_input(lowering, call, 2), axis, (Scalar){0});
    Result result = result_new(lowering);
    Formula *formula = &result.formula;
    if (type == TYPE_BOOL)
        formula->result =
            formula_binary(formula, TERM_MIN, formula->result, formula_constant(formula, 1));
    else if (!type_is_float(type) && !type_is_wide_integer(type))
        formula->result = formula_pack(
            formula, formula_wrap(formula, formula->result, type_bits(type), type_is_signed(type)),
            type);
    result_to_output(lowering, &result, call, lower_column_axis(lowering, call, &data));
    add_scatter(lowering, result, data, axis, indices, updates, combiner);
    return OK;
}

static bool takes_mean(const Call *call) {
    return !strcmp(node_string(call->node, "reduction", ""), "mean");
}

// The element itself counts too. A mean of integers is rounded down.
static Status expand_mean(Builder *b, const Call *call) {
    const Tensor *data = call_input(call, 0);
    Node like = build_attribute(b, "axis", node_int(call->node, "axis", 0));
    node_set_string(b->graph->arena, &like, "reduction", "add");
    b->precision = PRECISION_FP32;
    ElementType type = type_is_float(data->type) ? wide_type_of(b, INPUT_AT(0)) : TYPE_I64;
    int one = build_number(b, type, 1);
    int sum = APPLY_LIKE("ScatterElements", &like, build_cast(b, INPUT_AT(0), type), INPUT_AT(1),
                         build_cast(b, INPUT_AT(2), type));
    int count = APPLY_LIKE("ScatterElements", &like, build_expand(b, one, data->shape), INPUT_AT(1),
                           build_expand(b, one, call_input(call, 1)->shape));
    if (type == TYPE_I64)
        sum = APPLY("Sub", sum, APPLY("Mod", sum, count));
    build_output(b, 0, build_cast(b, APPLY("Div", sum, count), data->type));
    return OK;
}

static bool has_no_updates(const Call *call) {
    return !shape_elements(&call_input(call, 1)->shape);
}

// With known places, as in an assignment to a slice, each row is simply taken from one of the two.
static int replace_known_rows(Builder *b, int rows, int64_t row_count, int places, int updates) {
    const Tensor *known = &b->graph->tensors.items[places];
    int64_t *sources = NEW(b->scratch, int64_t, row_count);
    for (int64_t row = 0; row < row_count; row++)
        sources[row] = row;
    for (int64_t i = 0; i < known->shape.dims[0]; i++)
        sources[((const int64_t *)known->data)[i]] = row_count + i;
    bool replaces_all = known->shape.dims[0] == row_count;
    for (int64_t row = 0; row < row_count; row++)
        replaces_all &= sources[row] == row_count + row;
    if (replaces_all)
        return updates;
    return APPLY("Gather", APPLY_WITH("Concat", "axis", 0, rows, updates),
                 build_list(b, sources, (int)row_count));
}

static Status expand_scatter_nd(Builder *b, const Call *call) {
    const Shape *data = &call_input(call, 0)->shape, *indices = &call_input(call, 1)->shape;
    Combiner combiner;
    int places = NO_TENSOR, result;
    TRY(read_combiner(call, &combiner));
    TRY(build_flat_places(b, call, 0, &places));
    int depth = (int)indices->dims[indices->rank - 1];
    Shape flat = {2, {shape_span(data, 0, depth), shape_span(data, depth, data->rank)}};
    Shape changed = {2, {shape_span(indices, 0, indices->rank - 1), flat.dims[1]}};
    int rows = build_reshape(b, INPUT_AT(0), flat),
        updates = build_reshape(b, INPUT_AT(2), changed);
    if (combiner == COMBINE_REPLACE && call_input(call, 1)->data && !failed(b->status)) {
        result = replace_known_rows(b, rows, flat.dims[0], places, updates);
    } else {
        places =
            build_expand(b, build_reshape(b, places, (Shape){2, {changed.dims[0], 1}}), changed);
        result = APPLY_LIKE("ScatterElements", call->node, rows, places, updates);
    }
    build_output(b, 0, build_reshape(b, result, *data));
    return OK;
}

static bool is_placed(const Call *call, int input) {
    return input != 1 && !strcmp(node_string(call->node, "reduction", "none"), "none");
}

#define SCATTER(row_name)                                                                          \
    .name = (row_name), .min_inputs = 3, .max_inputs = 3,                                          \
    .attributes = "axis:int reduction:string", .infer = infer_scatter, .reference = run_scatter,   \
    .lower = lower_scatter, .takes_epilogue = true, .is_identity = has_no_updates,                 \
    .expand = expand_mean, .expands = takes_mean, .moves = is_placed

const Operator scatter_operators[] = {
    {SCATTER("Scatter")},
    {SCATTER("ScatterElements")},
    {COMPOSITE("ScatterND", 3, 3, expand_scatter_nd), .attributes = "reduction:string"},
    {0},
};
