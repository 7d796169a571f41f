#include "ir/reference/pointwise.h"

#include "ir/graph/elements.h"
#include "support/numbers.h"

#include <math.h>

static const Tensor *read_input(const Call *call, int index) {
    return operator_reads(call->node->op, index) ? call_input(call, index) : NULL;
}

Status pointwise_infer_shape(const Call *call) {
    Shape shape = {0};
    for (int i = 0; i < call->node->inputs.count; i++)
        if (read_input(call, i))
            TRY(shape_broadcast(&shape, &call_input(call, i)->shape, &shape));
    call_output(call, 0)->shape = shape;
    return OK;
}

Status pointwise_infer(const Call *call) {
    for (int i = 1; i < call->node->inputs.count; i++)
        TRY(call_expect_like(call, call_input(call, i), call_input(call, 0)));
    return pointwise_infer_shape(call);
}

Formula pointwise_formula(const Call *call) {
    Formula formula = {.arena = call->scratch};
    int count = (int)max_i64(call->node->inputs.count, 3);
    int *terms = NEW(call->scratch, int, count);
    for (int i = 0; i < count; i++)
        terms[i] = read_input(call, i) ? formula_input(&formula, i) : NO_TERM;
    formula.result = call->node->op->formula(call, &formula, terms);
    return formula;
}

static bool has_type(const Call *call, bool (*is_such)(ElementType)) {
    for (int i = 0; i < call->node->inputs.count; i++)
        if (read_input(call, i) && is_such(call_input(call, i)->type))
            return true;
    return is_such(call_output(call, 0)->type);
}

static bool is_double(ElementType type) {
    return type == TYPE_F64;
}

static bool is_uint64(ElementType type) {
    return type == TYPE_U64;
}

// What the node's arithmetic is in. A float could not hold an integer's fractional power.
static ValueType working_type(const Call *call) {
    if (!has_type(call, type_is_float))
        return VALUE_INTEGER;
    bool raises_integers = node_is(call->node, "Pow") && !type_is_float(call_input(call, 0)->type);
    return has_type(call, is_double) || raises_integers ? VALUE_DOUBLE : VALUE_FLOAT;
}

int pointwise_apply(const Call *call, Formula *formula, int *terms) {
    ValueType working = working_type(call);
    formula->is_unsigned = has_type(call, is_uint64);
    for (int i = 0; i < call->node->inputs.count; i++) {
        bool is_bool = read_input(call, i) && call_input(call, i)->type == TYPE_BOOL;
        if (read_input(call, i))
            terms[i] = formula_as(formula, terms[i],
                                  is_bool && working == VALUE_INTEGER ? VALUE_FLOAT : working);
    }
    int result = call->node->op->formula(call, formula, terms);
    ElementType type = call_output(call, 0)->type;
    if (type_is_float(type))
        result = formula_as(formula, result, is_double(type) ? VALUE_DOUBLE : VALUE_FLOAT);
    else if (type != TYPE_BOOL)
        result = formula_wrap(formula, result, type_bits(type), type_is_signed(type));
    formula->is_unsigned = false;
    return result;
}

static bool subtracts_zero(const Call *call) {
    const Tensor *amount = node_is(call->node, "Sub") ? call_input(call, 1) : NULL;
    return amount && amount->data && shape_elements(&amount->shape) == 1 &&
           tensor_element(amount, 0) == 0 && !signbit(tensor_element(amount, 0));
}

bool pointwise_is_identity(const Call *call) {
    if (subtracts_zero(call))
        return true;
    Formula formula = pointwise_formula(call);
    const Term *result = &formula.terms.items[formula.result];
    return result->kind == TERM_INPUT && result->arguments[0] == 0;
}

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1)
            power *= square;
    return (int64_t)power;
}

// The terms whose meaning depends on the sign. False for the others.
static bool evaluate_unsigned(TermKind kind, uint64_t a, uint64_t b, int64_t *out_value) {
    switch (kind) {
    case TERM_DIVIDE: *out_value = (int64_t)(a / b); return true;
    case TERM_REMAINDER: *out_value = (int64_t)(a % b); return true;
    case TERM_MIN: *out_value = (int64_t)(a < b ? a : b); return true;
    case TERM_MAX: *out_value = (int64_t)(a > b ? a : b); return true;
    case TERM_LESS: *out_value = a < b; return true;
    case TERM_ABS: *out_value = (int64_t)a; return true;
    case TERM_SHIFT_RIGHT: *out_value = b < 64 ? (int64_t)(a >> b) : 0; return true;
    default: return false;
    }
}

// Overflow wraps, as it does in ONNX Runtime. `values` holds those of the earlier terms.
static Status evaluate_integer(const Term *term, bool is_unsigned, const int64_t *values,
                               int64_t *out_value) {
    int64_t a = values[term->arguments[0]], b = values[term->arguments[1]];
    int64_t negated = (int64_t)(0 - (uint64_t)a);
    if ((term->kind == TERM_DIVIDE || term->kind == TERM_REMAINDER) && b == 0)
        return FAIL("divides an integer by zero");
    if (is_unsigned && evaluate_unsigned(term->kind, (uint64_t)a, (uint64_t)b, out_value))
        return OK;
    switch (term->kind) {
    case TERM_CONSTANT: *out_value = integer_from_float(term->constant); break;
    case TERM_ADD: *out_value = (int64_t)((uint64_t)a + (uint64_t)b); break;
    case TERM_SUBTRACT: *out_value = (int64_t)((uint64_t)a - (uint64_t)b); break;
    case TERM_MULTIPLY: *out_value = (int64_t)((uint64_t)a * (uint64_t)b); break;
    case TERM_DIVIDE: *out_value = b == -1 ? negated : a / b; break;
    case TERM_REMAINDER: *out_value = b == -1 ? 0 : a % b; break;
    case TERM_POWER: *out_value = integer_power(a, b); break;
    case TERM_MIN: *out_value = min_i64(a, b); break;
    case TERM_MAX: *out_value = max_i64(a, b); break;
    case TERM_LESS: *out_value = a < b; break;
    case TERM_EQUAL: *out_value = a == b; break;
    case TERM_SELECT: *out_value = a ? b : values[term->arguments[2]]; break;
    case TERM_NEGATE: *out_value = negated; break;
    case TERM_ABS: *out_value = a < 0 ? negated : a; break;
    case TERM_TRUNCATE: *out_value = a; break;
    case TERM_BIT_AND: *out_value = a & b; break;
    case TERM_BIT_OR: *out_value = a | b; break;
    case TERM_BIT_XOR: *out_value = a ^ b; break;
    case TERM_SHIFT_LEFT: *out_value = (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0; break;
    case TERM_SHIFT_RIGHT: *out_value = a >> ((uint64_t)b < 64 ? b : 63); break;
    default: return FAIL("is not defined for integers");
    }
    return OK;
}

static Status run_on_integers(const Call *call, const Formula *formula) {
    Tensor *output = call_output(call, 0);
    const int64_t **inputs = NEW(call->scratch, const int64_t *, call->node->inputs.count);
    for (int i = 0; i < call->node->inputs.count; i++)
        if (read_input(call, i))
            inputs[i] = elements_broadcast(call->scratch, call_input(call, i), &output->shape);
    int64_t *values = NEW(call->scratch, int64_t, formula->terms.count);
    bool is_unsigned = has_type(call, is_uint64);
    for (int64_t i = 0, count = shape_elements(&output->shape); i < count; i++) {
        for (int t = 0; t < formula->terms.count; t++) {
            const Term *term = &formula->terms.items[t];
            if (term->kind == TERM_INPUT)
                values[t] = inputs[term->arguments[0]][i];
            else
                TRY(evaluate_integer(term, is_unsigned, values, &values[t]));
        }
        ((int64_t *)output->data)[i] = type_wrap(output->type, values[formula->result]);
    }
    return OK;
}

static const void *broadcast_as(Arena *arena, const Tensor *tensor, const Tensor *like) {
    Tensor given = {.type = tensor->type,
                    .data = (void *)elements_broadcast(arena, tensor, &like->shape)};
    if (type_is_float(given.type) && is_double(given.type) == is_double(like->type))
        return given.data;
    Tensor converted = {.type = like->type, .data = arena_alloc(arena, tensor_host_bytes(like), 1)};
    for (int64_t i = 0, count = shape_elements(&like->shape); i < count; i++)
        tensor_set(&converted, i, tensor_element(&given, i));
    return converted.data;
}

static int64_t to_integer(ElementType type, double value) {
    if (type == TYPE_U64 && value >= 0x1p63)
        return value < 0x1p64 ? (int64_t)(uint64_t)value : -1;
    return type_wrap(type, integer_from_float(value));
}

static void run_on_floats(const Call *call, const Formula *formula, ElementType working) {
    Tensor *output = call_output(call, 0), values = *output;
    values.type = working;
    const void **inputs = NEW(call->scratch, const void *, call->node->inputs.count);
    for (int i = 0; i < call->node->inputs.count; i++)
        if (read_input(call, i))
            inputs[i] = broadcast_as(call->scratch, call_input(call, i), &values);
    int64_t count = shape_elements(&output->shape);
    if (!type_is_float(output->type) || is_double(output->type) != is_double(working))
        values.data = arena_alloc(call->scratch, tensor_host_bytes(&values), 1);
    if (is_double(working))
        formula_evaluate_doubles(formula, (const double **)inputs, count, values.data);
    else
        formula_evaluate(formula, (const float **)inputs, count, values.data);
    for (int64_t i = 0; values.data != output->data && i < count; i++) {
        if (type_is_float(output->type))
            tensor_set(output, i, tensor_element(&values, i));
        else
            ((int64_t *)output->data)[i] = to_integer(output->type, tensor_element(&values, i));
    }
}

Status pointwise_reference(const Call *call) {
    Formula formula = pointwise_formula(call);
    ValueType working = working_type(call);
    if (working == VALUE_INTEGER)
        return run_on_integers(call, &formula);
    run_on_floats(call, &formula, working == VALUE_DOUBLE ? TYPE_F64 : TYPE_F32);
    return OK;
}
