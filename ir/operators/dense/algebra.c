// Det and GroupedMatMul, spelt with gathers and products.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"

// Leibniz's formula has a term for each permutation, which suits the small matrices of geometry.
enum { LARGEST_DETERMINANT = 6 };

static Status expand_determinant(Builder *b, const Call *call) {
    const Tensor *input = call_input(call, 0);
    TRY(call_expect_rank(call, input, 2, MAX_RANK));
    Shape shape = input->shape;
    int64_t size = shape.dims[--shape.rank], count = 1;
    if (shape.dims[--shape.rank] != size || size < 1 || size > LARGEST_DETERMINANT)
        return FAIL("only square matrices of up to %d rows are supported", LARGEST_DETERMINANT);
    for (int64_t i = 2; i <= size; i++)
        count *= i;
    int64_t *places = NEW(b->scratch, int64_t, count * size);
    float *signs = NEW(b->scratch, float, count);
    for (int64_t term = 0; term < count; term++) {
        int64_t columns[LARGEST_DETERMINANT] = {0, 1, 2, 3, 4, 5}, digits = term;
        signs[term] = 1;
        for (int64_t row = 0; row < size; digits /= size - row++) {
            int64_t swapped = row + digits % (size - row);
            places[term * size + row] = row * size + columns[swapped];
            columns[swapped] = columns[row];
            signs[term] *= swapped == row ? 1 : -1;
        }
    }
    b->precision = PRECISION_FP32; // the terms cancel
    ElementType type = input->type, wide = wide_type_of(b, INPUT_AT(0));
    int factors = APPLY_WITH(
        "Gather", "axis", 1,
        build_reshape(b, build_cast(b, INPUT_AT(0), wide), (Shape){2, {-1, size * size}}),
        build_constant(b, TYPE_I64, (Shape){2, {count, size}}, places));
    int terms = APPLY("Mul", build_reduce(b, "ReduceProd", factors, axes_range(2, 3), false),
                      build_cast(b, build_constant(b, TYPE_F32, (Shape){1, {count}}, signs), wide));
    build_output(
        b, 0,
        build_cast(
            b,
            build_reshape(b, build_reduce(b, "ReduceSum", terms, axes_range(1, 2), false), shape),
            type));
    return OK;
}

// Every row meets every group, in one product, and its selections are gathered from that.
static Status expand_grouped_product(Builder *b, const Call *call) {
    enum { ROWS, WEIGHTS, GROUPS, BIAS };
    TRY(call_expect_rank(call, call_input(call, ROWS), 2, 2));
    TRY(call_expect_rank(call, call_input(call, WEIGHTS), 3, 3));
    TRY(call_expect_rank(call, call_input(call, GROUPS), 2, 2));
    const Shape chosen = call_input(call, GROUPS)->shape;
    int weights =
        build_move_axis(b, INPUT_AT(WEIGHTS), node_int(call->node, "transB", 0) ? 2 : 1, 0);
    Shape by_depth = shape_of(b, weights);
    int64_t groups = by_depth.dims[1], columns = by_depth.dims[2];
    int all = APPLY("MatMul", INPUT_AT(ROWS),
                    build_reshape(b, weights, (Shape){2, {by_depth.dims[0], groups * columns}}));
    if (call_input(call, BIAS))
        all = APPLY("Add", all, build_reshape(b, INPUT_AT(BIAS), (Shape){1, {groups * columns}}));
    int places = build_expand(
        b, build_reshape(b, INPUT_AT(GROUPS), (Shape){3, {chosen.dims[0], chosen.dims[1], 1}}),
        (Shape){3, {chosen.dims[0], chosen.dims[1], columns}});
    build_output(b, 0,
                 APPLY_WITH("GatherElements", "axis", 1,
                            build_reshape(b, all, (Shape){3, {chosen.dims[0], groups, columns}}),
                            places));
    return OK;
}

const Operator algebra_operators[] = {
    {COMPOSITE("Det", 1, 1, expand_determinant), .needs_floats = true},
    {COMPOSITE("GroupedMatMul", 3, 4, expand_grouped_product), .attributes = "transB:int"},
    {0},
};
