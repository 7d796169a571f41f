// The basic Reduce operators; the global pools, which reduce every axis after the channels; and
// ArgMax and ArgMin.
#include "ir/operators/statistics/reduction.h"

#include "ir/graph/builder.h"
#include "ir/graph/elements.h"
#include "ir/graph/formula/spelling.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <math.h>

typedef enum { REDUCE_SUM, REDUCE_MEAN, REDUCE_L2, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN } Reducer;

typedef struct {
    Reducer reducer;
    Axes axes;     // may be none
    int64_t count; // of elements behind each result
    Shape kept;    // the input's shape, with 1 along the axes
    Shape output;  // the same, or without the axes
} Reduction;

static Reducer reducer_of(const Node *node) {
    static const struct {
        const char *name;
        Reducer reducer;
    } rows[] = {
        {"ReduceMean", REDUCE_MEAN},    {"GlobalAveragePool", REDUCE_MEAN},
        {"ReduceMax", REDUCE_MAX},      {"GlobalMaxPool", REDUCE_MAX},
        {"ReduceMin", REDUCE_MIN},      {"ReduceL2", REDUCE_L2},
        {"ReduceProd", REDUCE_PRODUCT}, {"ArgMax", REDUCE_MAX},
        {"ArgMin", REDUCE_MIN},
    };
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (node_is(node, rows[i].name))
            return rows[i].reducer;
    return REDUCE_SUM;
}

static bool finds_place(const Node *node) {
    return node_is(node, "ArgMax") || node_is(node, "ArgMin");
}

Status reduction_axes(const Call *call, Axes *out_axes) {
    const Tensor *input = call_input(call, 0);
    if (finds_place(call->node)) {
        int axis;
        TRY(call_axis(call, 0, input->shape.rank, &axis));
        *out_axes = axes_range(axis, axis + 1);
        return OK;
    }
    if (node_is(call->node, "GlobalAveragePool") || node_is(call->node, "GlobalMaxPool")) {
        *out_axes = axes_range(2, input->shape.rank);
        return call_expect_rank(call, input, 3, MAX_RANK);
    }
    TRY(call_axes(call, "axes", 1, input->shape.rank, out_axes));
    if (!out_axes->count && !node_int(call->node, "noop_with_empty_axes", 0))
        *out_axes = axes_range(0, input->shape.rank);
    return OK;
}

static Status decode_reduction(const Call *call, Reduction *out_reduction) {
    const Shape *input = &call_input(call, 0)->shape;
    *out_reduction = (Reduction){.reducer = reducer_of(call->node), .count = 1, .kept = *input};
    TRY(reduction_axes(call, &out_reduction->axes));
    Shape *output = &out_reduction->output;
    for (int axis = 0; axis < input->rank; axis++) {
        if (out_reduction->axes.has[axis]) {
            out_reduction->count *= input->dims[axis];
            out_reduction->kept.dims[axis] = 1;
        }
        if (!out_reduction->axes.has[axis] || node_int(call->node, "keepdims", 1))
            output->dims[output->rank++] = out_reduction->kept.dims[axis];
    }
    return OK;
}

static Status infer_reduction(const Call *call) {
    Reduction reduction;
    TRY(decode_reduction(call, &reduction));
    const Tensor *input = call_input(call, 0);
    bool has_identity = !finds_place(call->node) &&
                        (type_is_float(input->type) || input->type == TYPE_BOOL ||
                         reduction.reducer == REDUCE_SUM || reduction.reducer == REDUCE_PRODUCT);
    if (!reduction.count && !has_identity)
        return FAIL("its input %s has nothing to reduce", call_describe(call, input));
    if (finds_place(call->node))
        call_output(call, 0)->type = TYPE_I64;
    call_output(call, 0)->shape = reduction.output;
    return OK;
}

static double reduce_floats(Reducer reducer, const Tensor *runs, int64_t first, int64_t count) {
    static const double starts[] = {
        [REDUCE_PRODUCT] = 1, [REDUCE_MAX] = -INFINITY, [REDUCE_MIN] = INFINITY};
    double result = starts[reducer];
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(runs, first + i);
        switch (reducer) {
        case REDUCE_SUM:
        case REDUCE_MEAN: result += value; break;
        case REDUCE_L2: result += value * value; break;
        case REDUCE_PRODUCT: result *= value; break;
        case REDUCE_MAX: result = value > result || isnan(value) ? value : result; break;
        case REDUCE_MIN: result = value < result || isnan(value) ? value : result; break;
        }
    }
    if (reducer == REDUCE_MEAN)
        result /= (double)count;
    return reducer == REDUCE_L2 ? sqrt(result) : result;
}

// Unsigned, so that overflow wraps.
static int64_t reduce_integers(Reducer reducer, const Tensor *runs, int64_t first, int64_t count) {
    const int64_t *values = (const int64_t *)runs->data + first;
    uint64_t result = reducer >= REDUCE_MAX ? (uint64_t)values[0] : reducer == REDUCE_PRODUCT;
    for (int64_t i = 0; i < count; i++) {
        uint64_t value = (uint64_t)values[i];
        switch (reducer) {
        case REDUCE_SUM:
        case REDUCE_MEAN: result += value; break;
        case REDUCE_L2: result += value * value; break;
        case REDUCE_PRODUCT: result *= value; break;
        case REDUCE_MAX:
            result = integer_order(runs->type, values[i], (int64_t)result) > 0 ? value : result;
            break;
        case REDUCE_MIN:
            result = integer_order(runs->type, values[i], (int64_t)result) < 0 ? value : result;
            break;
        }
    }
    if (reducer == REDUCE_MEAN && runs->type == TYPE_U64)
        return (int64_t)(result / (uint64_t)max_i64(count, 1));
    if (reducer == REDUCE_MEAN)
        return (int64_t)result / max_i64(count, 1);
    return reducer == REDUCE_L2 ? (int64_t)sqrt((double)result) : (int64_t)result;
}

// The input with its reduced axes moved last, so that each result comes from one run of elements.
static Tensor gather_runs(const Call *call, const Axes *axes) {
    const Tensor *input = call_input(call, 0);
    View plain = view_row_major(&input->shape), sorted = {0};
    for (int is_reduced = 0; is_reduced <= 1; is_reduced++) {
        for (int axis = 0; axis < input->shape.rank; axis++) {
            if (axes->has[axis] != is_reduced)
                continue;
            sorted.strides[sorted.shape.rank] = plain.strides[axis];
            sorted.shape.dims[sorted.shape.rank++] = input->shape.dims[axis];
        }
    }
    Tensor runs = {.type = input->type,
                   .data = arena_alloc(call->scratch, tensor_host_bytes(input), 1)};
    view_copy(&sorted, input, runs.data);
    return runs;
}

// A NaN wins, as it does in NumPy and PyTorch.
static int64_t find_place(const Call *call, Reducer reducer, const Tensor *runs, int64_t first,
                          int64_t count) {
    const int64_t *integers = runs->data;
    bool takes_last = node_int(call->node, "select_last_index", 0);
    int64_t best = first;
    for (int64_t i = first + 1; i < first + count; i++) {
        double value = tensor_element(runs, i), rival = tensor_element(runs, best);
        int order = type_is_float(runs->type)
                        ? (value > rival) - (value < rival)
                        : integer_order(runs->type, integers[i], integers[best]);
        order = reducer == REDUCE_MAX ? order : -order;
        if (!order)
            order = !isnan(rival) - !isnan(value);
        if (order > 0 || (!order && takes_last))
            best = i;
    }
    return best - first;
}

static Status run_reduction(const Call *call) {
    Reduction reduction;
    TRY(decode_reduction(call, &reduction));
    Tensor runs = gather_runs(call, &reduction.axes);
    Tensor *output = call_output(call, 0);
    int64_t count = reduction.count;
    for (int64_t i = 0, results = shape_elements(&output->shape); i < results; i++) {
        if (finds_place(call->node))
            ((int64_t *)output->data)[i] =
                find_place(call, reduction.reducer, &runs, i * count, count);
        else if (output->type == TYPE_BOOL && !count)
            ((int64_t *)output->data)[i] = reduction.reducer == REDUCE_MIN;
        else if (type_is_float(output->type))
            tensor_set(output, i, reduce_floats(reduction.reducer, &runs, i * count, count));
        else
            ((int64_t *)output->data)[i] = type_wrap(
                output->type, reduce_integers(reduction.reducer, &runs, i * count, count));
    }
    return OK;
}

// From what the step has combined to an element of the output.
static int finish_reduction(const Call *call, const Reduction *reduction, Formula *formula) {
    ElementType type = call_output(call, 0)->type;
    int value = formula->result;
    if (finds_place(call->node))
        return formula_pack(formula, value, type);
    if (reduction->reducer == REDUCE_L2)
        value = UNARY(SQRT, value);
    if (type_is_float(type) || type == TYPE_BOOL)
        return value;
    value = formula_as(formula, formula_unpack(formula, value, type), VALUE_INTEGER);
    formula->is_unsigned = type == TYPE_U64;
    if (reduction->reducer == REDUCE_MEAN)
        value = OVER(value, formula_integer(formula, reduction->count));
    formula->is_unsigned = false;
    return formula_pack(formula,
                        formula_wrap(formula, value, type_bits(type), type_is_signed(type)), type);
}

// A detector asks for both the best score and its class, and the first then serves the second.
static Status find_extreme(Lowering *lowering, const Call *call, View input,
                           const Reducing *reducing, View *out_extreme) {
    const Node *twin = lower_earlier_reader(
        lowering, call, reducing->combiner == COMBINE_MAX ? "ReduceMax" : "ReduceMin", out_extreme);
    Axes axes = {0};
    if (twin)
        TRY(reduction_axes(&(Call){twin, call->tensors, call->scratch}, &axes));
    if (axes.count != 1 || !reducing->axes.has[axes.items[0]])
        *out_extreme = add_statistic(lowering, input, reducing);
    else if (out_extreme->shape.rank < input.shape.rank)
        *out_extreme = view_insert_axis(*out_extreme, axes.items[0]);
    return OK;
}

static Status lower_reduction(Lowering *lowering, const Call *call) {
    static const Combiner combiners[] = {
        [REDUCE_SUM] = COMBINE_SUM,           [REDUCE_MEAN] = COMBINE_SUM,
        [REDUCE_L2] = COMBINE_SUM_OF_SQUARES, [REDUCE_PRODUCT] = COMBINE_PRODUCT,
        [REDUCE_MAX] = COMBINE_MAX,           [REDUCE_MIN] = COMBINE_MIN};
    Reduction reduction;
    TRY(decode_reduction(call, &reduction));
    const Axes *axes = &reduction.axes;
    View input = lower_input(lowering, call, 0);
    bool drops_axes = reduction.output.rank < input.shape.rank;
    int columns = reduce_column_axis(&input, axes);
    for (int axis = columns - 1; drops_axes && axis >= 0; axis--)
        columns -= axes->has[axis];

    ElementType type = call_input(call, 0)->type;
    if (type_is_wide_integer(type) && reduction.reducer == REDUCE_L2)
        return FAIL("is not supported on %s at run time; cast its input to float", type_name(type));
    bool is_mean = reduction.reducer == REDUCE_MEAN && type_is_float(type);
    Reducing reducing = {combiners[reduction.reducer], *axes,
                         .scale = is_mean ? 1 / (double)reduction.count : 1};
    View extreme;
    if (finds_place(call->node)) {
        if (reduction.count > 1 << 24)
            return FAIL("its axis has more than 2^24 elements; search it in two nodes");
        TRY(find_extreme(lowering, call, input, &reducing, &extreme));
        reducing.centre = &extreme;
        reducing.combiner =
            node_int(call->node, "select_last_index", 0) ? COMBINE_LAST_MATCH : COMBINE_FIRST_MATCH;
    }

    Result result = result_new(lowering);
    result.formula.result = finish_reduction(call, &reduction, &result.formula);
    result_to_output(lowering, &result, call, columns);
    FOR_EACH (View, view, result.views)
        for (int axis = 0; drops_axes && axis < input.shape.rank; axis++)
            if (axes->has[axis])
                *view = view_insert_axis(*view, axis);
    add_reduce(lowering, result, input, &reducing);
    return OK;
}

// Lanes hold narrow integers as floats, and the others as int32. Neither holds every total.
static bool needs_64_bits(const Call *call) {
    ElementType type = call_input(call, 0)->type;
    Reducer reducer = reducer_of(call->node);
    if (type_is_float(type) || type == TYPE_BOOL || type_bits(type) == 64 || reducer == REDUCE_L2)
        return false;
    return type == TYPE_I32 ? reducer == REDUCE_MEAN : type == TYPE_U32 || reducer < REDUCE_MAX;
}

static Status expand_in_64_bits(Builder *b, const Call *call) {
    ElementType type = finds_place(call->node) ? TYPE_I64 : call_input(call, 0)->type;
    int inputs[] = {build_cast(b, INPUT_AT(0), TYPE_I64), INPUT_AT(1)};
    int total = build_node(b, call->node->op->name, call->node, inputs, call->node->inputs.count);
    build_output(b, 0, build_cast(b, total, type));
    return OK;
}

#define REDUCTION(row_name, most_inputs)                                                           \
    .name = (row_name), .min_inputs = 1, .max_inputs = (most_inputs), .constant_inputs = INPUT(1), \
    .infer = infer_reduction, .reference = run_reduction, .lower = lower_reduction,                \
    .takes_epilogue = true, .expand = expand_in_64_bits, .expands = needs_64_bits
#define PLACE_ATTRIBUTES "axis:int keepdims:int select_last_index:int"

const Operator reduction_operators[] = {
    {REDUCTION("ReduceSum", 2), .attributes = REDUCE_ATTRIBUTES, .widens = always},
    {REDUCTION("ReduceMean", 2), .attributes = REDUCE_ATTRIBUTES},
    {REDUCTION("ReduceL2", 2), .attributes = REDUCE_ATTRIBUTES, .widens = always},
    {REDUCTION("ReduceProd", 2), .attributes = REDUCE_ATTRIBUTES, .widens = always},
    {REDUCTION("ReduceMax", 2), .attributes = REDUCE_ATTRIBUTES},
    {REDUCTION("ReduceMin", 2), .attributes = REDUCE_ATTRIBUTES},
    {REDUCTION("GlobalAveragePool", 1), .needs_floats = true},
    {REDUCTION("GlobalMaxPool", 1), .needs_floats = true},
    {REDUCTION("ArgMax", 1), .attributes = PLACE_ATTRIBUTES},
    {REDUCTION("ArgMin", 1), .attributes = PLACE_ATTRIBUTES},
    {0},
};
