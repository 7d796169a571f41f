// Activation functions.
#include "ir/operators/pointwise/spelling.h"

#include <math.h>
#include <string.h>

UNARY_FORMULA(sigmoid, SIGMOID)
UNARY_FORMULA(hyperbolic_tangent, TANH)

FORMULA(relu) {
    return BINARY(MAX, in[0], NUMBER(0));
}

FORMULA(leaky_relu) {
    return SELECT(IS_NEGATIVE(in[0]), TIMES(in[0], ATTRIBUTE("alpha", 0.01f)), in[0]);
}

FORMULA(parametric_relu) {
    return SELECT(IS_NEGATIVE(in[0]), TIMES(in[0], in[1]), in[0]);
}

static int exponential_below_zero(Formula *formula, int x, int exponent, int alpha) {
    return SELECT(IS_NEGATIVE(x), TIMES(alpha, MINUS(UNARY(EXP, exponent), NUMBER(1))), x);
}

FORMULA(elu) {
    return exponential_below_zero(formula, in[0], in[0], ATTRIBUTE("alpha", 1));
}

FORMULA(selu) {
    int unscaled = exponential_below_zero(formula, in[0], in[0], ATTRIBUTE("alpha", 1.67326319f));
    return TIMES(unscaled, ATTRIBUTE("gamma", 1.05070102f));
}

FORMULA(celu) {
    int alpha = ATTRIBUTE("alpha", 1);
    return exponential_below_zero(formula, in[0], OVER(in[0], alpha), alpha);
}

static Status infer_clip(const Call *call) {
    for (int i = 1; i <= 2; i++) {
        const Tensor *bound = call_input(call, i);
        if (bound && shape_elements(&bound->shape) != 1)
            return FAIL("its bound %s must be a scalar", call_describe(call, bound));
    }
    return pointwise_infer(call);
}

// The bounds were attributes before opset 11.
FORMULA(clip) {
    int low = node_attribute(call->node, "min") ? ATTRIBUTE("min", 0) : in[1];
    int high = node_attribute(call->node, "max") ? ATTRIBUTE("max", 0) : in[2];
    int raised = low == NO_TERM ? in[0] : BINARY(MAX, in[0], low);
    return high == NO_TERM ? raised : BINARY(MIN, raised, high);
}

static int unit_ramp(Formula *formula, int x, int slope, int intercept) {
    return UNARY(UNIT_CLIP, PLUS(TIMES(x, slope), intercept));
}

FORMULA(hard_sigmoid) {
    return unit_ramp(formula, in[0], ATTRIBUTE("alpha", 0.2f), ATTRIBUTE("beta", 0.5f));
}

FORMULA(hard_swish) {
    return TIMES(in[0], unit_ramp(formula, in[0], NUMBER(1.0 / 6), NUMBER(0.5f)));
}

// log(1 + e^x), arranged so that the exponential cannot overflow.
FORMULA(softplus) {
    int decay = UNARY(EXP, UNARY(NEGATE, UNARY(ABS, in[0])));
    return PLUS(BINARY(MAX, in[0], NUMBER(0)), UNARY(LOG1P, decay));
}

FORMULA(softsign) {
    return OVER(in[0], PLUS(UNARY(ABS, in[0]), NUMBER(1)));
}

FORMULA(mish) {
    return TIMES(in[0], UNARY(TANH, softplus(call, formula, in)));
}

FORMULA(swish) {
    float alpha = node_float(call->node, "alpha", 1);
    return TIMES(in[0], UNARY(SIGMOID, alpha == 1 ? in[0] : TIMES(in[0], NUMBER(alpha))));
}

static Status infer_gelu(const Call *call) {
    int choice;
    TRY(call_choice(call, "approximate", (const char *const[]){"none", "tanh", NULL}, &choice));
    return pointwise_infer(call);
}

FORMULA(gelu) {
    int x = in[0], curve;
    if (!strcmp(node_string(call->node, "approximate", "none"), "tanh")) {
        int cubic = PLUS(x, TIMES(TIMES(TIMES(x, x), x), NUMBER(0.044715)));
        curve = UNARY(TANH, TIMES(cubic, NUMBER(sqrt(M_2_PI))));
    } else {
        curve = UNARY(ERF, TIMES(x, NUMBER(M_SQRT1_2)));
    }
    return TIMES(TIMES(x, NUMBER(0.5f)), PLUS(curve, NUMBER(1)));
}

FORMULA(thresholded_relu) {
    return SELECT(BINARY(LESS, ATTRIBUTE("alpha", 1), in[0]), in[0], NUMBER(0));
}

FORMULA(shrink) {
    int bias = ATTRIBUTE("bias", 0), edge = ATTRIBUTE("lambd", 0.5f);
    return SELECT(BINARY(LESS, in[0], UNARY(NEGATE, edge)), PLUS(in[0], bias),
                  SELECT(BINARY(LESS, edge, in[0]), MINUS(in[0], bias), NUMBER(0)));
}

FORMULA(gated_swish) {
    return TIMES(swish(call, formula, in), in[1]);
}

FORMULA(gated_gelu) {
    return TIMES(gelu(call, formula, in), in[1]);
}

const Operator activation_operators[] = {
    {POINTWISE("Relu", 1, 1, relu)},
    {POINTWISE("LeakyRelu", 1, 1, leaky_relu), .needs_floats = true, .attributes = "alpha:float"},
    {POINTWISE("PRelu", 2, 2, parametric_relu)},
    {POINTWISE("Elu", 1, 1, elu), .needs_floats = true, .attributes = "alpha:float"},
    {POINTWISE("Selu", 1, 1, selu), .needs_floats = true, .attributes = "alpha:float gamma:float"},
    {POINTWISE("Celu", 1, 1, celu), .needs_floats = true, .attributes = "alpha:float"},
    {POINTWISE_WITH(infer_clip, "Clip", 1, 3, clip), .attributes = "min:float max:float"},
    {POINTWISE("Sigmoid", 1, 1, sigmoid), .needs_floats = true},
    {POINTWISE("HardSigmoid", 1, 1, hard_sigmoid), .needs_floats = true,
     .attributes = "alpha:float beta:float"},
    {POINTWISE("HardSwish", 1, 1, hard_swish), .needs_floats = true},
    {POINTWISE("Tanh", 1, 1, hyperbolic_tangent), .needs_floats = true},
    {POINTWISE("Softplus", 1, 1, softplus), .needs_floats = true},
    {POINTWISE("Softsign", 1, 1, softsign), .needs_floats = true},
    {POINTWISE("Mish", 1, 1, mish), .needs_floats = true},
    {POINTWISE("Swish", 1, 1, swish), .needs_floats = true, .attributes = "alpha:float"},
    {POINTWISE_WITH(infer_gelu, "Gelu", 1, 1, gelu), .needs_floats = true,
     .attributes = "approximate:string"},
    {POINTWISE("ThresholdedRelu", 1, 1, thresholded_relu), .needs_floats = true,
     .attributes = "alpha:float"},
    {POINTWISE("Shrink", 1, 1, shrink), .needs_floats = true,
     .attributes = "bias:float lambd:float"},
    {POINTWISE("SwiGLU", 2, 2, gated_swish), .needs_floats = true, .attributes = "alpha:float"},
    {POINTWISE_WITH(infer_gelu, "GeGLU", 2, 2, gated_gelu), .needs_floats = true,
     .attributes = "approximate:string"},
    {0},
};
