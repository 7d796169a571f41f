// Finds the epilogues that the libraries can fuse. A formula reuses equal terms, so spelling an
// activation into a copy of it gives back the formula's own result exactly when they are the same.
#include "bench/cudnn/plan/planning.h"

static int with_number(Formula *formula, TermKind kind, int x, float number) {
    return formula_binary(formula, kind, x, formula_constant(formula, number));
}

static int clipped(Formula *formula, int x, float ceiling) {
    return with_number(formula, TERM_MIN, with_number(formula, TERM_MAX, x, 0), ceiling);
}

static int ramp(Formula *formula, int x) {
    int scaled = with_number(formula, TERM_MULTIPLY, x, RAMP_SLOPE);
    return formula_unary(formula, TERM_UNIT_CLIP,
                         with_number(formula, TERM_ADD, scaled, RAMP_INTERCEPT));
}

static bool is_result(Formula *formula, TermKind kind, int a, int b) {
    return formula->result == formula_binary(formula, kind, a, b) ||
           formula->result == formula_binary(formula, kind, b, a);
}

static bool is_activation_of(Formula *formula, Activation activation, int x) {
    int result = formula->result, sigmoid = formula_unary(formula, TERM_SIGMOID, x);
    switch (activation) {
    case ACTIVATION_RELU: return result == with_number(formula, TERM_MAX, x, 0);
    case ACTIVATION_RELU6: return result == clipped(formula, x, 6);
    case ACTIVATION_SIGMOID: return result == sigmoid;
    case ACTIVATION_SWISH: return is_result(formula, TERM_MULTIPLY, x, sigmoid);
    case ACTIVATION_HARD_SIGMOID: return result == ramp(formula, x);
    case ACTIVATION_HARD_SWISH: return is_result(formula, TERM_MULTIPLY, x, ramp(formula, x));
    default: return result == x;
    }
}

// A formula keeps the model's own constants apart, for refit. Here only their float values count.
static Formula with_plain_constants(Arena *arena, const Formula *formula) {
    Formula copy = {arena, .result = formula->result};
    int *plain = NEW(arena, int, formula->terms.count);
    for (int i = 0; i < formula->terms.count; i++) {
        Term term = formula->terms.items[i];
        term.is_weight = false;
        term.constant = (float)term.constant;
        for (int k = 0; k < term_info(term.kind)->arity; k++)
            term.arguments[k] = plain[term.arguments[k]];
        PUSH(arena, &copy.terms, term);
        while (!terms_equal(&copy.terms.items[plain[i]], &term))
            plain[i]++;
    }
    return copy;
}

bool recognize_epilogue(const Step *step, Activation *out_activation) {
    if (step->operand_count > 1)
        return false;
    Arena scratch = {0};
    Formula copy = with_plain_constants(&scratch, &step->formula);
    int value = formula_input(&copy, 0), sums[] = {value, value};
    if (step->operand_count) {
        sums[0] = formula_binary(&copy, TERM_ADD, value, formula_input(&copy, 1));
        sums[1] = formula_binary(&copy, TERM_ADD, formula_input(&copy, 1), value);
    }
    Activation found = ACTIVATION_NONE;
    while (found < ACTIVATION_COUNT && !is_activation_of(&copy, found, sums[0]) &&
           !is_activation_of(&copy, found, sums[1]))
        found++;
    arena_free(&scratch);
    *out_activation = found;
    return found < ACTIVATION_COUNT;
}
