// Arithmetic on one element, as a short list of terms. Every pointwise operator is a formula, and a
// fused chain of them is a longer one: the reference evaluates it and codegen prints it.
#pragma once

#include "support/core/array.h"

#include <stdint.h>

// Comparisons give the float 1 or 0. MIN and MAX pass a NaN on.
typedef enum {
    TERM_INPUT,
    TERM_CONSTANT,
    TERM_INTEGER, // a constant too
    TERM_ADD,
    TERM_SUBTRACT,
    TERM_MULTIPLY,
    TERM_DIVIDE,
    TERM_REMAINDER, // has the dividend's sign
    TERM_POWER,
    TERM_MIN,
    TERM_MAX,
    TERM_UNIT_CLIP, // from 0 to 1, with no constants, of which a layer of a group has few
    TERM_LESS,
    TERM_EQUAL,
    TERM_SELECT, // a ? b : c
    TERM_NEGATE,
    TERM_ABS,
    TERM_SQRT,
    TERM_EXP,
    TERM_LOG,
    TERM_LOG1P,
    TERM_TANH,
    TERM_ERF,
    TERM_SIGMOID,
    TERM_ROUGH_SIGMOID, // the device may be off by 2.5e-4, however small the value
    TERM_FLOOR,
    TERM_CEIL,
    TERM_ROUND,    // ties to even
    TERM_SATURATE, // a rounded, and then kept from b to c; NaN gives b
    TERM_CLAMP,    // the same, but the device leaves the rounding to a store of bytes
    TERM_TRUNCATE,
    TERM_ROUND_TO_HALF, // to the nearest float16
    TERM_ROUND_TO_BFLOAT,
    TERM_EXPM1,
    TERM_EXP2,
    TERM_EXPONENT, // floor(log2(|a|))
    TERM_COPY_SIGN,
    TERM_SIN,
    TERM_COS,
    TERM_TAN,
    TERM_ASIN,
    TERM_ACOS,
    TERM_ATAN,
    TERM_SINH,
    TERM_COSH,
    TERM_ASINH,
    TERM_ACOSH,
    TERM_ATANH,
    TERM_BIT_AND,
    TERM_BIT_OR,
    TERM_BIT_XOR,
    TERM_SHIFT_LEFT, // these two shift everything out for a count outside 0 to 63
    TERM_SHIFT_RIGHT,
    TERM_TO_FLOAT,
    TERM_TO_DOUBLE,
    TERM_TO_INTEGER,
    // On the device, an input or the result is a lane: a float or a double, or an integer's bits.
    TERM_UNPACK_INTEGER,
    TERM_PACK,
    TERM_KIND_COUNT,
} TermKind;

// Of two arguments that differ, the earlier type becomes the later.
typedef enum { VALUE_FLOAT, VALUE_DOUBLE, VALUE_INTEGER } ValueType;

typedef struct {
    TermKind kind;
    int arguments[3]; // earlier terms; for TERM_INPUT, [0] is the input's number
    double constant;
    int64_t integer;
    ValueType type;
    bool is_unsigned; // the integers that it takes or makes are uint64
    bool is_weight;   // a constant from the model, which retraining may change
} Term;

// Its value is that of term `result`.
typedef struct {
    Arena *arena;
    ARRAY(Term) terms;
    int result;
    bool is_unsigned; // for the terms that are added next
} Formula;

typedef struct {
    int arity;
    const char *cuda; // with $0, $1 and $2 for the arguments
    int cost;         // rough instructions per element
    const char *cuda_on_doubles;
} TermInfo;

const TermInfo *term_info(TermKind kind);
const char *term_spelling(const Term *term); // in CUDA, for its type

// Each returns the index of a term; an equal one is reused. A constant is a float, and keeps all
// its digits in case it meets a double.
int formula_input(Formula *formula, int input); // a float
int formula_typed_input(Formula *formula, int input, ValueType type);
int formula_constant(Formula *formula, double value);
int formula_weight(Formula *formula, double value); // a constant that is never reused
int formula_integer(Formula *formula, int64_t value);
int formula_unary(Formula *formula, TermKind kind, int a);
int formula_binary(Formula *formula, TermKind kind, int a, int b);
int formula_select(Formula *formula, int condition, int if_true, int if_false);
int formula_saturate(Formula *formula, int term, int low, int high); // of floats, and those bounds

// The term itself, where it is of that type already.
int formula_as(Formula *formula, int term, ValueType type);

// An integer wrapped to the range of a narrower type.
int formula_wrap(Formula *formula, int term, int bits, bool is_signed);

bool terms_equal(const Term *a, const Term *b);

// Whether the result is NaN whenever input 0 is.
bool formula_keeps_nan(const Formula *formula);

// out_values[i] = formula(inputs[0][i], inputs[1][i], ...) for i below `count`. No integers.
void formula_evaluate(const Formula *formula, const float *const *inputs, int64_t count,
                      float *out_values);
void formula_evaluate_doubles(const Formula *formula, const double *const *inputs, int64_t count,
                              double *out_values);
