// Quantised operators, spelt in floating point. compiler/frontend/precision finds the integers in
// that again, wherever they can be multiplied as such.
#include "ir/graph/builder.h"
#include "ir/operators/pointwise/spelling.h"
#include "ir/operators/windows/window.h"
#include "support/numbers.h"

#include <math.h>

static Status check_scale(const Call *call, int input) {
    const Tensor *scale = call_input(call, input);
    for (int64_t i = 0; scale->data && i < shape_elements(&scale->shape); i++)
        if (tensor_element(scale, i) == 0 || !isfinite(tensor_element(scale, i)))
            return FAIL("its scale %s holds %g; calibrate the model again, on inputs that vary",
                        call_describe(call, scale), tensor_element(scale, i));
    return OK;
}

// A scale or zero point as floats that broadcast to `x`, along its axis or in blocks of it.
static Status spread_parameter(Builder *b, const Call *call, int input, int *out_parameter) {
    const Shape *x = &call_input(call, 0)->shape, *given = &call_input(call, input)->shape;
    int axis, parameter = build_cast(b, INPUT_AT(input), TYPE_F32);
    int64_t block = node_int(call->node, "block_size", 0);
    if (shape_elements(given) == 1) {
        *out_parameter = build_reshape(b, parameter, (Shape){0});
        return OK;
    }
    TRY(call_axis(call, 1, x->rank, &axis));
    Shape shape = {1, {x->dims[axis]}};
    if (block > 0) {
        shape = *x;
        shape.dims[axis] = ceil_div(x->dims[axis], min_i64(block, MAX_TENSOR_ELEMENTS));
    }
    TRY(call_expect_shape(call, call_input(call, input), shape));
    if (block > 0) {
        int blocks = APPLY("Div", build_count(b, x->dims[axis], 0), build_list(b, &block, 1));
        *out_parameter = APPLY_WITH("Gather", "axis", axis, parameter, blocks);
        return OK;
    }
    while (shape.rank < x->rank - axis)
        shape.dims[shape.rank++] = 1;
    *out_parameter = build_reshape(b, parameter, shape);
    return OK;
}

static Status read_parameters(Builder *b, const Call *call, ElementType fallback, int *out_scale,
                              int *out_zero, ElementType *out_type) {
    int64_t type = node_int(call->node, "output_dtype", 0);
    if (type && !type_is_known(type))
        return FAIL("its output_dtype is not supported");
    *out_type = type ? (ElementType)type : fallback;
    *out_zero = NO_TENSOR;
    TRY(check_scale(call, 1));
    TRY(spread_parameter(b, call, 1, out_scale));
    return call_input(call, 2) ? spread_parameter(b, call, 2, out_zero) : OK;
}

static int saturated(Builder *b, int x, ElementType type) {
    double end = ldexp(1, type_bits(type) - type_is_signed(type));
    return APPLY("Clip", x, build_number(b, TYPE_F32, type_is_signed(type) ? -end : 0),
                 build_number(b, TYPE_F32, end - 1));
}

static Status expand_quantize(Builder *b, const Call *call) {
    int scale = NO_TENSOR, zero = NO_TENSOR;
    ElementType type = TYPE_U8;
    b->precision = PRECISION_FP32;
    TRY(read_parameters(b, call, call_input(call, 2) ? call_input(call, 2)->type : TYPE_U8, &scale,
                        &zero, &type));
    int x = APPLY("Div", build_cast(b, INPUT_AT(0), TYPE_F32), scale);
    x = type_is_float(type) ? x : APPLY("Round", x);
    x = zero == NO_TENSOR ? x : APPLY("Add", x, zero);
    Node like = build_attribute(b, "to", type);
    node_set_ints(b->graph->arena, &like, "saturate",
                  &(int64_t){node_int(call->node, "saturate", 1)}, 1);
    build_output(b, 0, APPLY_LIKE("Cast", &like, type_is_float(type) ? x : saturated(b, x, type)));
    return OK;
}

static int less_zero_point(Builder *b, int x, int zero) {
    x = build_cast(b, x, TYPE_F32);
    return zero == NO_TENSOR ? x : APPLY("Sub", x, build_cast(b, zero, TYPE_F32));
}

static Status expand_dequantize(Builder *b, const Call *call) {
    int scale = NO_TENSOR, zero = NO_TENSOR;
    ElementType type = TYPE_F32;
    TRY(read_parameters(b, call, call_input(call, 1)->type, &scale, &zero, &type));
    build_output(b, 0,
                 build_cast(b, APPLY("Mul", less_zero_point(b, INPUT_AT(0), zero), scale), type));
    return OK;
}

static Status expand_dynamic_quantize(Builder *b, const Call *call) {
    Axes all = axes_range(0, call_input(call, 0)->shape.rank);
    b->precision = PRECISION_FP32;
    int x = INPUT_AT(0), zero = build_number(b, TYPE_F32, 0);
    int lowest = APPLY("Min", build_reduce(b, "ReduceMin", x, all, false), zero);
    int range =
        APPLY("Sub", APPLY("Max", build_reduce(b, "ReduceMax", x, all, false), zero), lowest);
    int scale = APPLY("Where", APPLY("Equal", range, zero), build_number(b, TYPE_F32, 1),
                      APPLY("Div", range, build_number(b, TYPE_F32, 255)));
    int point = APPLY("QuantizeLinear", APPLY("Neg", lowest), scale);
    build_output(b, 0, APPLY("QuantizeLinear", x, scale, point));
    build_output(b, 1, scale);
    build_output(b, 2, point);
    return OK;
}

// A vector of parameters, given `trailing_axes` more axes.
static int as_column(Builder *b, int parameter, int trailing_axes) {
    if (parameter == NO_TENSOR || shape_of(b, parameter).rank != 1)
        return parameter;
    Shape shape = shape_of(b, parameter);
    if (shape.dims[0] == 1)
        return build_reshape(b, parameter, (Shape){0});
    while (shape.rank <= trailing_axes)
        shape.dims[shape.rank++] = 1;
    return build_reshape(b, parameter, shape);
}

static bool is_convolution(const Call *call) {
    return node_is(call->node, "ConvInteger") || node_is(call->node, "QLinearConv");
}

// The factors less their zero points, which are exact in tf32.
typedef struct {
    int x, w;
} Factors;

static Factors centred_factors(Builder *b, const Call *call, int x, int x_zero, int w, int w_zero) {
    graph_note(b->graph, "some of its quantised products run in floating point; a model that is "
                         "quantised statically runs as integers, with the precision auto");
    b->precision = b->precision == PRECISION_FP16 ? PRECISION_TF32 : b->precision;
    int trailing_axes = is_convolution(call) ? shape_of(b, w).rank - 1 : 0;
    x = less_zero_point(b, x, as_column(b, x_zero, 1));
    return (Factors){x, less_zero_point(b, w, as_column(b, w_zero, trailing_axes))};
}

static int multiply(Builder *b, const Call *call, int x, int w) {
    return APPLY_LIKE(is_convolution(call) ? "Conv" : "MatMul", call->node, x, w);
}

// The terms in each sum, and the most that the magnitudes of its weights add up to.
static double weight_total(Builder *b, const Call *call, int w, double *out_depth) {
    Shape shape = shape_of(b, w);
    int depth_axis = shape.rank > 1 ? shape.rank - 2 : 0;
    Axes depth =
        is_convolution(call) ? axes_range(1, shape.rank) : axes_range(depth_axis, depth_axis + 1);
    *out_depth = (double)shape_span(&shape, depth.items[0], depth.items[0] + depth.count);
    if (failed(b->status) || !b->graph->tensors.items[w].data || !shape.rank ||
        !shape_elements(&shape))
        return *out_depth * UINT8_MAX;
    int totals = build_reduce(b, "ReduceSum", APPLY("Abs", w), depth, true);
    int most = build_reduce(b, "ReduceMax", totals, axes_range(0, shape.rank), false);
    return failed(b->status) ? 0 : tensor_element(&b->graph->tensors.items[most], 0);
}

// A float's sums are exact up to 2^24. Beyond that the weights are cut into two digits, each with a
// product of its own, and where even those are too large the product is in float64.
static Status expand_integer_product(Builder *b, const Call *call) {
    enum { BASE = 16, EXACT_UP_TO = 1 << 24 };
    Factors factors = centred_factors(b, call, INPUT_AT(0), INPUT_AT(2), INPUT_AT(1), INPUT_AT(3));
    double depth, total = weight_total(b, call, factors.w, &depth);
    int sums;
    if (total * UINT8_MAX <= EXACT_UP_TO) {
        sums = build_cast(b, multiply(b, call, factors.x, factors.w), TYPE_I32);
    } else if (depth * BASE * UINT8_MAX <= EXACT_UP_TO) {
        int base = build_number(b, TYPE_F32, BASE);
        int high = APPLY("Floor", APPLY("Div", factors.w, base));
        int low = APPLY("Sub", factors.w, APPLY("Mul", high, base));
        high = build_cast(b, multiply(b, call, factors.x, high), TYPE_I32);
        low = build_cast(b, multiply(b, call, factors.x, low), TYPE_I32);
        sums = APPLY("Add", APPLY("Mul", high, build_number(b, TYPE_I32, BASE)), low);
    } else {
        sums = multiply(b, call, factors.x, build_cast(b, factors.w, TYPE_F64));
        sums = build_cast(b, sums, TYPE_I32);
    }
    build_output(b, 0, sums);
    return OK;
}

enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static bool is_quantized_statically(const Call *call) {
    for (int i = X_SCALE; i < call->node->inputs.count; i++)
        if (call_input(call, i) && !call_input(call, i)->data)
            return false;
    return shape_elements(&call_input(call, X_SCALE)->shape) == 1 &&
           (is_convolution(call) || call_input(call, W)->shape.rank == 2);
}

// As a model in the QDQ format has it.
static int dequantized_product(Builder *b, const Call *call) {
    int x = APPLY("DequantizeLinear", INPUT_AT(X), INPUT_AT(X_SCALE), INPUT_AT(X_ZERO));
    int w = APPLY_WITH("DequantizeLinear", "axis", !is_convolution(call), INPUT_AT(W),
                       INPUT_AT(W_SCALE), INPUT_AT(W_ZERO));
    if (!call_input(call, BIAS))
        return multiply(b, call, x, w);
    int bias = APPLY("Mul", build_cast(b, INPUT_AT(BIAS), TYPE_F32),
                     APPLY("Mul", as_column(b, INPUT_AT(X_SCALE), 0), INPUT_AT(W_SCALE)));
    return APPLY_LIKE("Conv", call->node, x, w, bias);
}

static int scaled_product(Builder *b, const Call *call) {
    Factors factors =
        centred_factors(b, call, INPUT_AT(X), INPUT_AT(X_ZERO), INPUT_AT(W), INPUT_AT(W_ZERO));
    int sums = multiply(b, call, factors.x, factors.w);
    int after_channels = is_convolution(call) ? shape_of(b, sums).rank - 2 : 0;
    if (call_input(call, BIAS))
        sums = APPLY("Add", sums,
                     as_column(b, build_cast(b, INPUT_AT(BIAS), TYPE_F32), after_channels));
    int scale = APPLY("Mul", as_column(b, INPUT_AT(X_SCALE), 1),
                      as_column(b, INPUT_AT(W_SCALE), after_channels));
    return APPLY("Mul", sums, scale);
}

static Status expand_quantized_product(Builder *b, const Call *call) {
    TRY(check_scale(call, X_SCALE));
    TRY(check_scale(call, W_SCALE));
    int product = call->node->is_automatic && is_quantized_statically(call)
                      ? dequantized_product(b, call)
                      : scaled_product(b, call);
    build_output(
        b, 0,
        APPLY_WITH("QuantizeLinear", "axis", -2, product, INPUT_AT(Y_SCALE), INPUT_AT(Y_ZERO)));
    return OK;
}

#define LINEAR_ATTRIBUTES "axis:int block_size:int output_dtype:int"
#define CONV_ATTRIBUTES WINDOW_ATTRIBUTES " group:int"

const Operator quantization_operators[] = {
    {COMPOSITE("QuantizeLinear", 2, 3, expand_quantize),
     .attributes = LINEAR_ATTRIBUTES " precision:int saturate:int"},
    {COMPOSITE("DequantizeLinear", 2, 3, expand_dequantize), .attributes = LINEAR_ATTRIBUTES},
    {COMPOSITE("DynamicQuantizeLinear", 1, 1, expand_dynamic_quantize), .needs_floats = true},
    {COMPOSITE("MatMulInteger", 2, 4, expand_integer_product)},
    {COMPOSITE("ConvInteger", 2, 4, expand_integer_product), .attributes = CONV_ATTRIBUTES},
    {COMPOSITE("QLinearMatMul", 8, 8, expand_quantized_product)},
    {COMPOSITE("QLinearConv", 8, 9, expand_quantized_product), .attributes = CONV_ATTRIBUTES},
    {0},
};

FORMULA(saturate) {
    return formula_saturate(formula, in[0], (int)node_int(call->node, "low", 0),
                            (int)node_int(call->node, "high", 0));
}

// A quantiser's result less its zero point, as a float.
const Operator inner_quantization_operators[] = {
    {POINTWISE("Saturate", 1, 1, saturate), .attributes = "low:int high:int"},
    {0},
};
