#include "ir/graph/formula/formula.h"

#include "ir/graph/formula/operations.h"

#include <math.h>
#include <string.h>

const TermInfo *term_info(TermKind kind) {
#define ROW(row_kind, count, price, host, spelling, on_doubles)                                    \
    [row_kind] = {count, spelling, price, on_doubles},
    static const TermInfo table[TERM_KIND_COUNT] = {
        [TERM_BIT_AND] = {2, "$0 & $1", 2},
        [TERM_BIT_OR] = {2, "$0 | $1", 2},
        [TERM_BIT_XOR] = {2, "$0 ^ $1", 2},
        [TERM_SHIFT_LEFT] = {2, "shift_left($0, $1)", 3},
        [TERM_SHIFT_RIGHT] = {2, "shift_right($0, $1)", 3},
        [TERM_TO_FLOAT] = {1, "float($0)", 4},
        [TERM_TO_DOUBLE] = {1, "double($0)", 4},
        [TERM_TO_INTEGER] = {1, "to_integer($0)", 4},
        [TERM_UNPACK_INTEGER] = {1, "unpack_integer($0)", 1},
        [TERM_PACK] = {1, "pack_integer<Lane>($0)", 1},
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
    static const char *const on_unsigned[TERM_KIND_COUNT] = {
        [TERM_DIVIDE] = "unsigned_quotient($0, $1)",
        [TERM_REMAINDER] = "Bits($0) - unsigned_quotient($0, $1) * Bits($1)",
        [TERM_MIN] = "min(Bits($0), Bits($1))",
        [TERM_MAX] = "max(Bits($0), Bits($1))",
        [TERM_LESS] = "float(Bits($0) < Bits($1))",
        [TERM_ABS] = "$0",
        [TERM_SHIFT_RIGHT] = "Bits($1) < 64 ? Bits($0) >> $1 : 0",
        [TERM_TO_FLOAT] = "float(Bits($0))",
        [TERM_TO_DOUBLE] = "double(Bits($0))",
        [TERM_TO_INTEGER] = "to_unsigned($0)"};
    const TermInfo *info = term_info(term->kind);
    if (term->is_unsigned && on_unsigned[term->kind])
        return on_unsigned[term->kind];
    if (term->type == VALUE_INTEGER && on_integers[term->kind])
        return on_integers[term->kind];
    return term->type == VALUE_DOUBLE && info->cuda_on_doubles ? info->cuda_on_doubles : info->cuda;
}

bool terms_equal(const Term *a, const Term *b) {
    bool same_constant =
        (a->constant == b->constant || (isnan(a->constant) && isnan(b->constant))) &&
        !signbit(a->constant) == !signbit(b->constant);
    return a->kind == b->kind && same_constant && a->integer == b->integer && a->type == b->type &&
           a->is_unsigned == b->is_unsigned && a->is_weight == b->is_weight &&
           !memcmp(a->arguments, b->arguments, sizeof a->arguments);
}

static int add_term(Formula *formula, Term term) {
    for (int i = 0; i < formula->terms.count && !term.is_weight; i++)
        if (terms_equal(&formula->terms.items[i], &term))
            return i;
    PUSH(formula->arena, &formula->terms, term);
    return formula->terms.count - 1;
}

int formula_typed_input(Formula *formula, int input, ValueType type) {
    return add_term(formula, (Term){.kind = TERM_INPUT, .arguments = {input}, .type = type});
}

int formula_input(Formula *formula, int input) {
    return formula_typed_input(formula, input, VALUE_FLOAT);
}

int formula_constant(Formula *formula, double value) {
    return add_term(formula, (Term){.kind = TERM_CONSTANT, .constant = value});
}

int formula_weight(Formula *formula, double value) {
    return add_term(formula, (Term){.kind = TERM_CONSTANT, .constant = value, .is_weight = true});
}

int formula_integer(Formula *formula, int64_t value) {
    return add_term(formula, (Term){.kind = TERM_INTEGER, .integer = value, .type = VALUE_INTEGER});
}

static ValueType type_of_term(const Formula *formula, int term) {
    return formula->terms.items[term].type;
}

static int add_operation(Formula *formula, TermKind kind, ValueType type, int a, int b) {
    bool has_integers = type == VALUE_INTEGER || type_of_term(formula, a) == VALUE_INTEGER;
    return add_term(formula, (Term){.kind = kind,
                                    .arguments = {a, b},
                                    .type = type,
                                    .is_unsigned = has_integers && formula->is_unsigned});
}

// Exporters spell GELU with erf(x / sqrt 2), where an exact quotient is not worth its cost.
static int as_product(Formula *formula, int term) {
    Term quotient = formula->terms.items[term];
    if (quotient.kind != TERM_DIVIDE || quotient.type != VALUE_FLOAT)
        return term;
    Term factor = formula->terms.items[quotient.arguments[1]];
    float divisor = (float)factor.constant;
    if (factor.kind != TERM_CONSTANT || !isnormal(divisor) || !isnormal(1 / divisor))
        return term;
    factor.constant = 1 / divisor;
    return add_operation(formula, TERM_MULTIPLY, VALUE_FLOAT, quotient.arguments[0],
                         add_term(formula, factor));
}

int formula_unary(Formula *formula, TermKind kind, int a) {
    if (kind == TERM_ERF)
        a = as_product(formula, a);
    ValueType type = type_of_term(formula, a);
    if (kind == TERM_TO_INTEGER || kind == TERM_UNPACK_INTEGER)
        type = VALUE_INTEGER;
    if (kind == TERM_TO_DOUBLE)
        type = VALUE_DOUBLE;
    if (kind == TERM_TO_FLOAT || kind == TERM_PACK)
        type = VALUE_FLOAT;
    return add_operation(formula, kind, type, a, 0);
}

int formula_as(Formula *formula, int term, ValueType type) {
    static const TermKind conversions[] = {TERM_TO_FLOAT, TERM_TO_DOUBLE, TERM_TO_INTEGER};
    Term given = formula->terms.items[term];
    if (given.type == type)
        return term;
    if (given.kind == TERM_CONSTANT && type == VALUE_INTEGER && fabs(given.constant) < 0x1p63)
        return formula_integer(formula, (int64_t)given.constant);
    if (term_info(given.kind)->arity || given.kind == TERM_INPUT || type == VALUE_INTEGER)
        return formula_unary(formula, conversions[type], term);
    if (given.kind == TERM_INTEGER)
        given.constant =
            formula->is_unsigned ? (double)(uint64_t)given.integer : (double)given.integer;
    return add_term(formula,
                    (Term){.kind = TERM_CONSTANT, .constant = given.constant, .type = type});
}

static ValueType make_alike(Formula *formula, int *a, int *b) {
    ValueType first = type_of_term(formula, *a), second = type_of_term(formula, *b);
    ValueType type = first > second ? first : second;
    *a = formula_as(formula, *a, type);
    *b = formula_as(formula, *b, type);
    return type;
}

int formula_binary(Formula *formula, TermKind kind, int a, int b) {
    const Term *second = &formula->terms.items[b];
    if (kind == TERM_POWER && second->kind == TERM_CONSTANT && second->constant == 2)
        return formula_binary(formula, TERM_MULTIPLY, a, a);
    if (kind == TERM_POWER && second->kind == TERM_CONSTANT && second->constant == 3)
        return formula_binary(formula, TERM_MULTIPLY, formula_binary(formula, TERM_MULTIPLY, a, a),
                              a);
    ValueType type = make_alike(formula, &a, &b);
    bool compares = kind == TERM_LESS || kind == TERM_EQUAL;
    return add_operation(formula, kind, compares ? VALUE_FLOAT : type, a, b);
}

int formula_select(Formula *formula, int condition, int if_true, int if_false) {
    ValueType type = make_alike(formula, &if_true, &if_false);
    return add_term(
        formula,
        (Term){.kind = TERM_SELECT, .arguments = {condition, if_true, if_false}, .type = type});
}

int formula_saturate(Formula *formula, int term, int low, int high) {
    // As weights, the bounds never share a term, so that steps share code whatever they are.
    int lowest = formula_weight(formula, low), highest = formula_weight(formula, high);
    return add_term(formula, (Term){.kind = TERM_SATURATE, .arguments = {term, lowest, highest}});
}

int formula_wrap(Formula *formula, int term, int bits, bool is_signed) {
    term = formula_as(formula, term, VALUE_INTEGER);
    if (bits == 64)
        return term;
    if (!is_signed)
        return formula_binary(formula, TERM_BIT_AND, term,
                              formula_integer(formula, ((int64_t)1 << bits) - 1));
    int spare = formula_integer(formula, 64 - bits);
    return formula_binary(formula, TERM_SHIFT_RIGHT,
                          formula_binary(formula, TERM_SHIFT_LEFT, term, spare), spare);
}

static bool passes_nan_on(const Term *term, const bool *is_nan) {
    const int *in = term->arguments;
    switch (term->kind) {
    case TERM_INPUT: return in[0] == 0;
    case TERM_SELECT: return is_nan[in[1]] && is_nan[in[2]];
    case TERM_LESS:
    case TERM_EQUAL:
    case TERM_SATURATE:
    case TERM_CLAMP:
    case TERM_POWER: return false;
    case TERM_COPY_SIGN: return is_nan[in[0]];
    default: break;
    }
    int arity = term->type == VALUE_INTEGER ? 0 : term_info(term->kind)->arity;
    return (arity > 0 && is_nan[in[0]]) || (arity > 1 && is_nan[in[1]]);
}

bool formula_keeps_nan(const Formula *formula) {
    Arena scratch = {0};
    bool *is_nan = NEW(&scratch, bool, formula->terms.count);
    for (int i = 0; i < formula->terms.count; i++)
        is_nan[i] = passes_nan_on(&formula->terms.items[i], is_nan);
    bool keeps = is_nan[formula->result];
    arena_free(&scratch);
    return keeps;
}
