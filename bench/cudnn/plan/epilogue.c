// Finds the epilogues that the libraries can fuse. A formula reuses equal terms, so spelling an
// activation into a copy of it gives back the formula's own result exactly when they are the same.
#include "bench/cudnn/plan/planning.h"

#include <math.h>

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
    Formula copy = {.arena = arena};
    int *plain = NEW(arena, int, formula->terms.count);
    for (int i = 0; i < formula->terms.count; i++) {
        Term term = formula->terms.items[i];
        term.is_weight = false;
        term.kind = term.kind == TERM_ROUGH_SIGMOID ? TERM_SIGMOID : term.kind;
        term.constant = (float)term.constant;
        for (int k = 0; k < term_info(term.kind)->arity; k++)
            term.arguments[k] = plain[term.arguments[k]];
        PUSH(arena, &copy.terms, term);
        while (!terms_equal(&copy.terms.items[plain[i]], &term))
            plain[i]++;
    }
    copy.result = plain[formula->result];
    return copy;
}

// Where the term is a product with a constant, moves to the other factor and returns that constant.
static float peel_factor(const Formula *formula, int *term) {
    const Term *terms = formula->terms.items, *product = &terms[*term];
    for (int i = 0; product->kind == TERM_MULTIPLY && i < 2; i++)
        if (terms[product->arguments[i]].kind == TERM_CONSTANT) {
            *term = product->arguments[1 - i];
            return (float)terms[product->arguments[i]].constant;
        }
    return 1;
}

static void peel_quantizer(Formula *formula, Epilogue *epilogue) {
    const Term *terms = formula->terms.items, *last = &terms[formula->result];
    if ((last->kind != TERM_CLAMP && last->kind != TERM_SATURATE) ||
        terms[last->arguments[1]].kind != TERM_CONSTANT ||
        terms[last->arguments[2]].kind != TERM_CONSTANT)
        return;
    epilogue->low = (float)terms[last->arguments[1]].constant;
    epilogue->high = (float)terms[last->arguments[2]].constant;
    formula->result = last->arguments[0];
    epilogue->output_scale = peel_factor(formula, &formula->result);
}

static int find_residual(Formula *formula, Epilogue *epilogue) {
    int operand = formula_input(formula, 1);
    for (int i = 0; i < formula->terms.count; i++) {
        int factor = i;
        float scale = peel_factor(formula, &factor);
        if (factor == operand && i != operand) {
            epilogue->residual_scale = scale;
            return i;
        }
    }
    return operand;
}

bool recognize_epilogue(const Step *step, Epilogue *out_epilogue) {
    if (step->operand_count > 1)
        return false;
    *out_epilogue = (Epilogue){ACTIVATION_NONE, 1, 1, -INFINITY, INFINITY};
    Arena scratch = {0};
    Formula copy = with_plain_constants(&scratch, &step->formula);
    int value = formula_input(&copy, 0), sums[] = {value, value};
    peel_quantizer(&copy, out_epilogue);
    if (step->operand_count) {
        int residual = find_residual(&copy, out_epilogue);
        sums[0] = formula_binary(&copy, TERM_ADD, value, residual);
        sums[1] = formula_binary(&copy, TERM_ADD, residual, value);
    }
    Activation found = ACTIVATION_NONE;
    while (found < ACTIVATION_COUNT && !is_activation_of(&copy, found, sums[0]) &&
           !is_activation_of(&copy, found, sums[1]))
        found++;
    arena_free(&scratch);
    out_epilogue->activation = found;
    return found < ACTIVATION_COUNT;
}
