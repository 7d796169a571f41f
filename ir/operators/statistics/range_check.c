// Fails the run unless the largest finite magnitude in its inputs is zero, or between `low` and
// `high`. It does so by overflowing an fp16 result.
#include "ir/graph/formula/spelling.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <float.h>
#include <math.h>

static Status infer_check(const Call *call) {
    call_output(call, 0)->type = TYPE_F16;
    call_output(call, 0)->shape = (Shape){0};
    return OK;
}

static Status run_check(__attribute__((unused)) const Call *call) {
    return OK;
}

static int verdict(Formula *formula, int grades) {
    int is_low = TIMES(BINARY(LESS, NUMBER(0), grades), BINARY(LESS, grades, NUMBER(GRADE_WITHIN)));
    int is_high = BINARY(LESS, NUMBER(GRADE_HIGH / 2), grades);
    return TIMES(PLUS(is_low, is_high), NUMBER(FLT_MAX));
}

// An upper limit holds for each element by itself, so it costs no step where one converts the
// input.
static void lower_upper_limit(Lowering *lowering, View input, float high) {
    Result result = result_new(lowering);
    Formula *formula = &result.formula;
    int x = formula->result, size = UNARY(ABS, x);
    int is_beyond = TIMES(BINARY(LESS, formula_weight(formula, high), size),
                          BINARY(LESS, size, NUMBER(INFINITY)));
    formula->result = SELECT(is_beyond, NUMBER(FLT_MAX), x);
    if (lower_into_conversion(lowering, input, formula))
        return;
    formula->result = TIMES(is_beyond, NUMBER(FLT_MAX));
    result_to_temporary(lowering, &result, &input.shape, NO_AXIS, STORAGE_F16);
    add_map(lowering, result, input);
}

// One sum is shared by a few dozen tasks at most, so a large input is first graded in parts.
static View terms_of(Lowering *lowering, View input, Reducing *sum) {
    enum { MANY_ELEMENTS = 1 << 18, MOST_PARTS = 2048 };
    int64_t count = shape_elements(&input.shape), parts = common_divisor(count, MOST_PARTS);
    if (count < MANY_ELEMENTS || parts == 1)
        return lower_reshaped(lowering, input, &(Shape){1, {count}});
    input = lower_reshaped(lowering, input, &(Shape){2, {parts, count / parts}});
    Result result = result_new(lowering);
    View sums =
        result_to_temporary(lowering, &result, &(Shape){2, {parts, 1}}, NO_AXIS, STORAGE_F32);
    Reducing in_parts = *sum;
    in_parts.axes = axes_range(1, 2);
    add_reduce(lowering, result, input, &in_parts);
    *sum = (Reducing){COMBINE_SUM, axes_range(0, 1), .scale = 1};
    return lower_reshaped(lowering, sums, &(Shape){1, {parts}});
}

static Status lower_check(Lowering *lowering, const Call *call) {
    if (node_float(call->node, "low", 0) == 0) {
        for (int i = 0; i < call->node->inputs.count; i++)
            lower_upper_limit(lowering, lower_input(lowering, call, i),
                              node_float(call->node, "high", 0));
        return OK;
    }
    View earlier = {.buffer = NO_BUFFER};
    for (int i = 0; i < call->node->inputs.count; i++) {
        View input = lower_input(lowering, call, i);
        Reducing sum = {COMBINE_SUM_OF_GRADES, axes_range(0, 1), .scale = 1,
                        .low_limit = node_float(call->node, "low", 0),
                        .high_limit = node_float(call->node, "high", 0)};
        input = terms_of(lowering, input, &sum);
        Result result = result_new(lowering);
        Formula *formula = &result.formula;
        if (i)
            formula->result = PLUS(formula->result, result_add_view(&result, earlier));
        bool is_last = i == call->node->inputs.count - 1;
        if (is_last)
            formula->result = verdict(formula, formula->result);
        earlier = result_to_temporary(lowering, &result, &(Shape){1, {1}}, NO_AXIS,
                                      is_last ? STORAGE_F16 : STORAGE_F32);
        add_reduce(lowering, result, input, &sum);
    }
    return OK;
}

const Operator range_check_operators[] = {
    {.name = "CheckRange",
     .min_inputs = 1,
     .max_inputs = MANY_INPUTS,
     .attributes = "low:float high:float",
     .infer = infer_check,
     .reference = run_check,
     .lower = lower_check},
    {0},
};
