#include "ir/graph/formula/formula.h"

#include "support/numbers.h"

#include <math.h>
#include <string.h>

// X(kind, arity, cost, host expression of a, b and c, CUDA spelling)
#define OPERATIONS(X)                                                                              \
    X(TERM_ADD, 2, 1, a + b, "$0 + $1")                                                            \
    X(TERM_SUBTRACT, 2, 1, a - b, "$0 - $1")                                                       \
    X(TERM_MULTIPLY, 2, 1, (a * b), "$0 * $1")                                                     \
    X(TERM_DIVIDE, 2, 4, a / b, "divide($0, $1)")                                                  \
    X(TERM_REMAINDER, 2, 40, fmodf(a, b), "fmodf($0, $1)")                                         \
    X(TERM_POWER, 2, 60, powf(a, b), "powf($0, $1)")                                               \
    X(TERM_MIN, 2, 1, a < b || isnan(a) ? a : b, "min_or_nan($0, $1)")                             \
    X(TERM_MAX, 2, 1, a > b || isnan(a) ? a : b, "max_or_nan($0, $1)")                             \
    X(TERM_LESS, 2, 1, (float)(a < b), "float($0 < $1)")                                           \
    X(TERM_EQUAL, 2, 1, (float)(a == b), "float($0 == $1)")                                        \
    X(TERM_SELECT, 3, 2, a != 0 ? b : c, "$0 != 0 ? $1 : $2")                                      \
    X(TERM_NEGATE, 1, 1, -a, "-$0")                                                                \
    X(TERM_ABS, 1, 1, fabsf(a), "fabsf($0)")                                                       \
    X(TERM_SQRT, 1, 8, sqrtf(a), "sqrtf($0)")                                                      \
    X(TERM_EXP, 1, 4, expf(a), "__expf($0)")                                                       \
    X(TERM_LOG, 1, 20, logf(a), "logf($0)")                                                        \
    X(TERM_LOG1P, 1, 25, log1pf(a), "log1pf($0)")                                                  \
    X(TERM_TANH, 1, 15, tanhf(a), "tanhf($0)")                                                     \
    X(TERM_ERF, 1, 18, erff(a), "error_function($0)")                                              \
    X(TERM_SIGMOID, 1, 8, 1 / (1 + expf(-a)), "sigmoid($0)")                                       \
    X(TERM_FLOOR, 1, 2, floorf(a), "floorf($0)")                                                   \
    X(TERM_CEIL, 1, 2, ceilf(a), "ceilf($0)")                                                      \
    X(TERM_ROUND, 1, 2, nearbyintf(a), "rintf($0)")                                                \
    X(TERM_TRUNCATE, 1, 2, truncf(a), "truncf($0)")                                                \
    X(TERM_EXPM1, 1, 20, expm1f(a), "expm1f($0)")                                                  \
    X(TERM_EXP2, 1, 4, exp2f(a), "exp2f($0)")                                                      \
    X(TERM_EXPONENT, 1, 8, logbf(a), "logbf($0)")                                                  \
    X(TERM_COPY_SIGN, 2, 1, copysignf(a, b), "copysignf($0, $1)")                                  \
    X(TERM_SIN, 1, 30, sinf(a), "sinf($0)")                                                        \
    X(TERM_COS, 1, 30, cosf(a), "cosf($0)")                                                        \
    X(TERM_TAN, 1, 40, tanf(a), "tanf($0)")                                                        \
    X(TERM_ASIN, 1, 25, asinf(a), "asinf($0)")                                                     \
    X(TERM_ACOS, 1, 25, acosf(a), "acosf($0)")                                                     \
    X(TERM_ATAN, 1, 25, atanf(a), "atanf($0)")                                                     \
    X(TERM_SINH, 1, 25, sinhf(a), "sinhf($0)")                                                     \
    X(TERM_COSH, 1, 15, coshf(a), "coshf($0)")                                                     \
    X(TERM_ASINH, 1, 45, asinhf(a), "asinhf($0)")                                                  \
    X(TERM_ACOSH, 1, 45, acoshf(a), "acoshf($0)")                                                  \
    X(TERM_ATANH, 1, 35, atanhf(a), "atanhf($0)")

const TermInfo *term_info(TermKind kind) {
#define ROW(row_kind, count, price, host, spelling)                                                \
    [row_kind] = {.arity = (count), .cuda = (spelling), .cost = (price)},
    static const TermInfo table[TERM_KIND_COUNT] = {
        [TERM_BIT_AND] = {2, "$0 & $1", 2},
        [TERM_BIT_OR] = {2, "$0 | $1", 2},
        [TERM_BIT_XOR] = {2, "$0 ^ $1", 2},
        [TERM_SHIFT_LEFT] = {2, "shift_left($0, $1)", 3},
        [TERM_SHIFT_RIGHT] = {2, "shift_right($0, $1)", 3},
        [TERM_TO_FLOAT] = {1, "float($0)", 4},
        [TERM_TO_INTEGER] = {1, "__float2ll_rz($0)", 4},
        [TERM_UNPACK_32] = {1, "__float_as_int($0)", 1},
        [TERM_UNPACK_64] = {1, "unpack_integer($0)", 4},
        [TERM_PACK] = {1, "pack_integer($0)", 4},
        OPERATIONS(ROW)};
#undef ROW
    return &table[kind];
}

const char *term_spelling(const Term *term) {
    static const char *const on_integers[TERM_KIND_COUNT] = {
        [TERM_ADD] = "Bits($0) + Bits($1)",
        [TERM_SUBTRACT] = "Bits($0) - Bits($1)",
        [TERM_MULTIPLY] = "Bits($0) * Bits($1)",
        [TERM_DIVIDE] = "integer_quotient($0, $1)",
        [TERM_REMAINDER] = "Bits($0) - Bits(integer_quotient($0, $1)) * Bits($1)",
        [TERM_POWER] = "integer_power($0, $1)",
        [TERM_MIN] = "min($0, $1)",
        [TERM_MAX] = "max($0, $1)",
        [TERM_NEGATE] = "-Bits($0)",
        [TERM_ABS] = "$0 < 0 ? -Bits($0) : Bits($0)",
        [TERM_TRUNCATE] = "$0"};
    return term->is_integer && on_integers[term->kind] ? on_integers[term->kind]
                                                       : term_info(term->kind)->cuda;
}

bool terms_equal(const Term *a, const Term *b) {
    bool same_constant =
        (a->constant == b->constant || (isnan(a->constant) && isnan(b->constant))) &&
        !signbit(a->constant) == !signbit(b->constant);
    return a->kind == b->kind && same_constant && a->integer == b->integer &&
           !memcmp(a->arguments, b->arguments, sizeof a->arguments);
}

static int add_term(Formula *formula, Term term) {
    for (int i = 0; i < formula->terms.count; i++)
        if (terms_equal(&formula->terms.items[i], &term))
            return i;
    PUSH(formula->arena, &formula->terms, term);
    return formula->terms.count - 1;
}

int formula_input(Formula *formula, int input) {
    return add_term(formula, (Term){.kind = TERM_INPUT, .arguments = {input}});
}

int formula_constant(Formula *formula, float value) {
    return add_term(formula, (Term){.kind = TERM_CONSTANT, .constant = value});
}

int formula_integer(Formula *formula, int64_t value) {
    return add_term(formula, (Term){.kind = TERM_INTEGER, .integer = value, .is_integer = true});
}

static bool is_integer(const Formula *formula, int term) {
    return formula->terms.items[term].is_integer;
}

// Exporters spell GELU with erf(x / sqrt 2), where an exact quotient is not worth its cost.
static int as_product(Formula *formula, int term) {
    Term quotient = formula->terms.items[term];
    if (quotient.kind != TERM_DIVIDE)
        return term;
    Term divisor = formula->terms.items[quotient.arguments[1]];
    if (divisor.kind != TERM_CONSTANT || !isnormal(divisor.constant) ||
        !isnormal(1 / divisor.constant))
        return term;
    int factor = formula_constant(formula, 1 / divisor.constant);
    return add_term(formula,
                    (Term){.kind = TERM_MULTIPLY, .arguments = {quotient.arguments[0], factor}});
}

int formula_unary(Formula *formula, TermKind kind, int a) {
    if (kind == TERM_ERF)
        a = as_product(formula, a);
    bool makes_integer =
        kind == TERM_TO_INTEGER || kind == TERM_UNPACK_32 || kind == TERM_UNPACK_64;
    bool makes_float = kind == TERM_TO_FLOAT || kind == TERM_PACK;
    return add_term(
        formula, (Term){.kind = kind,
                        .arguments = {a},
                        .is_integer = makes_integer || (is_integer(formula, a) && !makes_float)});
}

int formula_as_float(Formula *formula, int term) {
    const Term *given = &formula->terms.items[term];
    if (given->kind == TERM_INTEGER)
        return formula_constant(formula, (float)given->integer);
    return given->is_integer ? formula_unary(formula, TERM_TO_FLOAT, term) : term;
}

int formula_as_integer(Formula *formula, int term) {
    const Term *given = &formula->terms.items[term];
    if (given->kind == TERM_CONSTANT && fabsf(given->constant) < 0x1p63f)
        return formula_integer(formula, (int64_t)given->constant);
    return given->is_integer ? term : formula_unary(formula, TERM_TO_INTEGER, term);
}

// True if they are integers.
static bool make_alike(Formula *formula, int *a, int *b) {
    if (!is_integer(formula, *a) && !is_integer(formula, *b))
        return false;
    *a = formula_as_integer(formula, *a);
    *b = formula_as_integer(formula, *b);
    return true;
}

int formula_binary(Formula *formula, TermKind kind, int a, int b) {
    const Term *second = &formula->terms.items[b];
    if (kind == TERM_POWER && second->kind == TERM_CONSTANT && second->constant == 2)
        return formula_binary(formula, TERM_MULTIPLY, a, a);
    if (kind == TERM_POWER && second->kind == TERM_CONSTANT && second->constant == 3)
        return formula_binary(formula, TERM_MULTIPLY, formula_binary(formula, TERM_MULTIPLY, a, a),
                              a);
    bool on_integers = make_alike(formula, &a, &b);
    return add_term(formula,
                    (Term){.kind = kind,
                           .arguments = {a, b},
                           .is_integer = on_integers && kind != TERM_LESS && kind != TERM_EQUAL});
}

int formula_select(Formula *formula, int condition, int if_true, int if_false) {
    bool on_integers = make_alike(formula, &if_true, &if_false);
    return add_term(formula, (Term){.kind = TERM_SELECT,
                                    .arguments = {condition, if_true, if_false},
                                    .is_integer = on_integers});
}

int formula_wrap(Formula *formula, int term, int bits, bool is_signed) {
    term = formula_as_integer(formula, term);
    if (bits == 64)
        return term;
    if (!is_signed)
        return formula_binary(formula, TERM_BIT_AND, term,
                              formula_integer(formula, ((int64_t)1 << bits) - 1));
    int spare = formula_integer(formula, 64 - bits);
    return formula_binary(formula, TERM_SHIFT_RIGHT,
                          formula_binary(formula, TERM_SHIFT_LEFT, term, spare), spare);
}

// Terms are evaluated a run of elements at a time, which keeps the dispatch out of the inner loop.
enum { RUN = 256 };
typedef float Run[RUN];

static void evaluate_operation(const Term *term, Run *runs, int count, float *out_values) {
    const float *as = runs[term->arguments[0]], *bs = runs[term->arguments[1]],
                *cs = runs[term->arguments[2]];
    switch (term->kind) {
#define CASE(row_kind, arity, cost, host, cuda)                                                    \
    case row_kind:                                                                                 \
        for (int i = 0; i < count; i++) {                                                          \
            float a = as[i], b = bs[i], c = cs[i];                                                 \
            (void)b, (void)c;                                                                      \
            out_values[i] = host;                                                                  \
        }                                                                                          \
        break;
        OPERATIONS(CASE)
#undef CASE
    default: break;
    }
}

void formula_evaluate(const Formula *formula, const float *const *inputs, int64_t count,
                      float *out_values) {
    Arena scratch = {0};
    Run *runs = NEW(&scratch, Run, formula->terms.count);
    for (int64_t first = 0; first < count; first += RUN) {
        int length = (int)min_i64(RUN, count - first);
        for (int t = 0; t < formula->terms.count; t++) {
            const Term *term = &formula->terms.items[t];
            if (term->kind == TERM_INPUT)
                memcpy(runs[t], inputs[term->arguments[0]] + first, (size_t)length * sizeof(float));
            else if (term->kind == TERM_CONSTANT)
                for (int i = 0; i < length; i++)
                    runs[t][i] = term->constant;
            else
                evaluate_operation(term, runs, length, runs[t]);
        }
        memcpy(out_values + first, runs[formula->result], (size_t)length * sizeof(float));
    }
    arena_free(&scratch);
}
