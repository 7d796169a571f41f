// The operations on floats and doubles, for the two files that spell and evaluate them.
#pragma once

// X(kind, arity, cost, type-generic host expression of a, b and c, CUDA on floats, CUDA on doubles
//   if that differs)
#define OPERATIONS(X)                                                                              \
    X(TERM_ADD, 2, 1, a + b, "$0 + $1", NULL)                                                      \
    X(TERM_SUBTRACT, 2, 1, a - b, "$0 - $1", NULL)                                                 \
    X(TERM_MULTIPLY, 2, 1, (a * b), "$0 * $1", NULL)                                               \
    X(TERM_DIVIDE, 2, 4, a / b, "divide($0, $1)", "$0 / $1")                                       \
    X(TERM_REMAINDER, 2, 40, fmod(a, b), "fmodf($0, $1)", "fmod($0, $1)")                          \
    X(TERM_POWER, 2, 60, pow(a, b), "powf($0, $1)", "pow($0, $1)")                                 \
    X(TERM_MIN, 2, 1, a < b || isnan(a) ? a : b, "min_or_nan($0, $1)", NULL)                       \
    X(TERM_MAX, 2, 1, a > b || isnan(a) ? a : b, "max_or_nan($0, $1)", NULL)                       \
    X(TERM_UNIT_CLIP, 1, 2,                                                                        \
      a <= 0  ? 0                                                                                  \
      : a > 1 ? 1                                                                                  \
              : a,                                                                                 \
      "min_or_nan(max_or_nan($0, 0.0f), 1.0f)", "min_or_nan(max_or_nan($0, 0.0), 1.0)")            \
    X(TERM_LESS, 2, 1, a < b, "float($0 < $1)", NULL)                                              \
    X(TERM_EQUAL, 2, 1, a == b, "float($0 == $1)", NULL)                                           \
    X(TERM_SELECT, 3, 2, a != 0 ? b : c, "$0 != 0 ? $1 : $2", NULL)                                \
    X(TERM_NEGATE, 1, 1, -a, "-$0", NULL)                                                          \
    X(TERM_ABS, 1, 1, fabs(a), "fabsf($0)", "fabs($0)")                                            \
    X(TERM_SQRT, 1, 8, sqrt(a), "sqrtf($0)", "sqrt($0)")                                           \
    X(TERM_EXP, 1, 4, exp(a), "__expf($0)", "exp($0)")                                             \
    X(TERM_LOG, 1, 20, log(a), "logf($0)", "log($0)")                                              \
    X(TERM_LOG1P, 1, 25, log1p(a), "log1pf($0)", "log1p($0)")                                      \
    X(TERM_TANH, 1, 15, tanh(a), "tanhf($0)", "tanh($0)")                                          \
    X(TERM_ERF, 1, 18, erf(a), "error_function($0)", "erf($0)")                                    \
    X(TERM_SIGMOID, 1, 8, 1 / (1 + exp(-a)), "sigmoid($0)", "1 / (1 + exp(-$0))")                  \
    X(TERM_ROUGH_SIGMOID, 1, 5, 1 / (1 + exp(-a)), "rough_sigmoid($0)", NULL)                      \
    X(TERM_FLOOR, 1, 2, floor(a), "floorf($0)", "floor($0)")                                       \
    X(TERM_CEIL, 1, 2, ceil(a), "ceilf($0)", "ceil($0)")                                           \
    X(TERM_ROUND, 1, 2, nearbyint(a), "rintf($0)", "rint($0)")                                     \
    X(TERM_SATURATE, 3, 6, fmin(fmax(nearbyint(a), b), c), "saturate($0, $1, $2)", NULL)           \
    X(TERM_CLAMP, 3, 3, fmin(fmax(nearbyint(a), b), c), "clamp_to($0, $1, $2)", NULL)              \
    X(TERM_TRUNCATE, 1, 2, trunc(a), "truncf($0)", "trunc($0)")                                    \
    X(TERM_ROUND_TO_HALF, 1, 2, round_to_half((float)a), "round_to_half($0)", NULL)                \
    X(TERM_ROUND_TO_BFLOAT, 1, 5, round_to_bfloat((float)a), "round_to_bfloat($0)", NULL)          \
    X(TERM_EXPM1, 1, 20, expm1(a), "expm1f($0)", "expm1($0)")                                      \
    X(TERM_EXP2, 1, 4, exp2(a), "exp2f($0)", "exp2($0)")                                           \
    X(TERM_EXPONENT, 1, 8, logb(a), "logbf($0)", "logb($0)")                                       \
    X(TERM_COPY_SIGN, 2, 1, copysign(a, b), "copysignf($0, $1)", "copysign($0, $1)")               \
    X(TERM_SIN, 1, 30, sin(a), "sinf($0)", "sin($0)")                                              \
    X(TERM_COS, 1, 30, cos(a), "cosf($0)", "cos($0)")                                              \
    X(TERM_TAN, 1, 40, tan(a), "tanf($0)", "tan($0)")                                              \
    X(TERM_ASIN, 1, 25, asin(a), "asinf($0)", "asin($0)")                                          \
    X(TERM_ACOS, 1, 25, acos(a), "acosf($0)", "acos($0)")                                          \
    X(TERM_ATAN, 1, 25, atan(a), "atanf($0)", "atan($0)")                                          \
    X(TERM_SINH, 1, 25, sinh(a), "sinhf($0)", "sinh($0)")                                          \
    X(TERM_COSH, 1, 15, cosh(a), "coshf($0)", "cosh($0)")                                          \
    X(TERM_ASINH, 1, 45, asinh(a), "asinhf($0)", "asinh($0)")                                      \
    X(TERM_ACOSH, 1, 45, acosh(a), "acoshf($0)", "acosh($0)")                                      \
    X(TERM_ATANH, 1, 35, atanh(a), "atanhf($0)", "atanh($0)")
