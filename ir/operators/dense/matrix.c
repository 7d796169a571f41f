// Gemm and MatMul.
#include "ir/graph/elements.h"
#include "ir/operators/family.h"

// For each index of `batch`: alpha * A * B + beta * C, where A is m x k and B is k x n.
typedef struct {
    int64_t m, n, k;
    bool a_is_transposed, b_is_transposed; // stored k x m, and n x k
    float alpha, beta;
    const Tensor *c;               // NULL, or it broadcasts to the output
    Shape a_batch, b_batch, batch; // the first two broadcast to the third
    Shape output;
} MatrixProduct;

static Status mismatch(const Call *call) {
    return FAIL("cannot multiply %s by %s", call_describe(call, call_input(call, 0)),
                call_describe(call, call_input(call, 1)));
}

static Shape batch_of(Shape shape) {
    shape.rank = shape.rank > 2 ? shape.rank - 2 : 0;
    return shape;
}

// Since opset 29, A may be a vector or a batch of matrices.
static Status decode_gemm(const Call *call, MatrixProduct *out_product) {
    const Tensor *a = call_input(call, 0), *b = call_input(call, 1), *c = call_input(call, 2);
    bool takes_any_rank = call->node->opset >= 29;
    TRY(call_expect_rank(call, a, takes_any_rank ? 1 : 2, takes_any_rank ? MAX_RANK : 2));
    TRY(call_expect_rank(call, b, 2, 2));
    bool has_rows = a->shape.rank > 1;
    bool flip_a = has_rows && node_int(call->node, "transA", 0);
    bool flip_b = node_int(call->node, "transB", 0);
    Shape batch = batch_of(a->shape);
    *out_product = (MatrixProduct){
        .m = has_rows ? a->shape.dims[batch.rank + flip_a] : 1,
        .n = b->shape.dims[!flip_b],
        .k = a->shape.dims[a->shape.rank - 1 - flip_a],
        .a_is_transposed = flip_a,
        .b_is_transposed = flip_b,
        .alpha = node_float(call->node, "alpha", 1),
        .beta = node_float(call->node, "beta", 1),
        .c = c,
        .a_batch = batch,
        .batch = batch,
        .output = batch,
    };
    Shape *output = &out_product->output;
    if (has_rows)
        output->dims[output->rank++] = out_product->m;
    output->dims[output->rank++] = out_product->n;
    if (b->shape.dims[flip_b] != out_product->k)
        return mismatch(call);
    if (c && !shape_broadcasts_to(&c->shape, output))
        return FAIL("its input %s does not broadcast to the result, %s", call_describe(call, c),
                    shape_text(call->scratch, output));
    return OK;
}

// A vector is a row on the left and a column on the right, and that axis is not in the result.
static Status decode_matmul(const Call *call, MatrixProduct *out_product) {
    TRY(call_expect_rank(call, call_input(call, 0), 1, MAX_RANK));
    TRY(call_expect_rank(call, call_input(call, 1), 1, MAX_RANK));
    const Shape *a = &call_input(call, 0)->shape, *b = &call_input(call, 1)->shape;
    MatrixProduct product = {
        .m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
        .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
        .k = a->dims[a->rank - 1],
        .alpha = 1,
        .a_batch = batch_of(*a),
        .b_batch = batch_of(*b),
    };
    if (b->dims[product.b_batch.rank] != product.k)
        return mismatch(call);
    TRY(shape_broadcast(&product.a_batch, &product.b_batch, &product.batch));
    product.output = product.batch;
    if (a->rank > 1)
        product.output.dims[product.output.rank++] = product.m;
    if (b->rank > 1)
        product.output.dims[product.output.rank++] = product.n;
    *out_product = product;
    return OK;
}

static Status decode_product(const Call *call, MatrixProduct *out_product) {
    *out_product = (MatrixProduct){0};
    return (node_is(call->node, "Gemm") ? decode_gemm : decode_matmul)(call, out_product);
}

static Status infer_product(const Call *call) {
    MatrixProduct product;
    TRY(decode_product(call, &product));
    call_output(call, 0)->shape = product.output;
    return OK;
}

// A thin product goes at the pace of reading its matrices.
static double product_work(const Call *call) {
    MatrixProduct product;
    status_free(decode_product(call, &product));
    double m = (double)product.m, n = (double)product.n, k = (double)product.k;
    return (double)shape_elements(&product.batch) *
           (m * n + (m + n) * k / 8 + m * n * k / BLAS_TERMS_PER_ELEMENT);
}

static Status run_product(const Call *call) {
    MatrixProduct product;
    TRY(decode_product(call, &product));
    const Tensor *output = call_output(call, 0);
    int m = (int)product.m, n = (int)product.n, k = (int)product.k;
    if (product.c && product.beta != 0) {
        Tensor c = *product.c;
        c.data = (void *)elements_broadcast(call->scratch, &c, &product.output);
        for (int64_t i = 0, count = shape_elements(&product.output); i < count; i++)
            tensor_set(output, i, product.beta * tensor_element(&c, i));
    }
    View a_matrices = view_broadcast(view_row_major(&product.a_batch), &product.batch);
    View b_matrices = view_broadcast(view_row_major(&product.b_batch), &product.batch);
    for (int64_t i = 0; k && i < shape_elements(&product.batch); i++) {
        Matrix a = {call_input(call, 0)->data, view_locate(&a_matrices, i) * m * k,
                    product.a_is_transposed ? m : k, product.a_is_transposed};
        Matrix b = {call_input(call, 1)->data, view_locate(&b_matrices, i) * k * n,
                    product.b_is_transposed ? k : n, product.b_is_transposed};
        multiply_matrices(output->type, a, b, m, n, k, product.alpha, 1,
                          (Matrix){output->data, i * m * n, .pitch = n});
    }
    return OK;
}

// A matrix or a vector as [batch..., row, depth]; B's rows are the result's columns.
static View by_depth(View view, bool depth_is_last) {
    int rank = view.shape.rank;
    if (rank == 1)
        return view_insert_axis(view, 0);
    return depth_is_last ? view : view_move_axis(view, rank - 2, rank - 1);
}

static Weights right_matrices(Lowering *lowering, const Call *call, const MatrixProduct *product) {
    const Tensor *b = call_input(call, 1);
    if (!b->data || b->type == TYPE_F64)
        return weights_from_view(
            lowering, by_depth(lower_input(lowering, call, 1), product->b_is_transposed));
    Weights **kept = weights_kept(lowering, call, product->b_is_transposed);
    if (*kept)
        return **kept;
    int64_t n = product->n, k = product->k;
    Weights weights = weights_new(lowering, product->b_batch, n, k);
    *kept = arena_copy(call->scratch, &weights, sizeof weights);
    const float *next = b->data;
    int64_t outer = product->b_is_transposed ? n : k, inner = product->b_is_transposed ? k : n;
    for (int64_t batch = 0; weights.packed && batch < shape_elements(&product->b_batch); batch++)
        for (int64_t i = 0; i < outer; i++)
            for (int64_t j = 0; j < inner; j++)
                weights_set(lowering, &weights, batch, product->b_is_transposed ? i : j,
                            product->b_is_transposed ? j : i, *next++);
    return weights;
}

// A constant row becomes the bias, which costs nothing. Any other C goes into the formula.
static const float *apply_alpha_and_c(Lowering *lowering, const Call *call,
                                      const MatrixProduct *product, Result *result) {
    Formula *formula = &result->formula;
    const Tensor *c = product->c;
    if (product->alpha != 1)
        formula->result = formula_binary(formula, TERM_MULTIPLY, formula->result,
                                         formula_constant(formula, product->alpha));
    if (!c || product->beta == 0)
        return NULL;
    Shape row = {2, {1, product->n}};
    if (c->data && c->type != TYPE_F64 && product->alpha == 1 && product->beta == 1 &&
        shape_broadcasts_to(&c->shape, &row))
        return elements_broadcast(call->scratch, c, &row);
    int term = result_add_tensor(lowering, result, c, c->shape, c->shape.rank - 1);
    term = formula_binary(formula, TERM_MULTIPLY, term, formula_constant(formula, product->beta));
    formula->result = formula_binary(formula, TERM_ADD, formula->result, term);
    return NULL;
}

static Status lower_product(Lowering *lowering, const Call *call) {
    MatrixProduct product;
    TRY(decode_product(call, &product));
    View a = by_depth(lower_input(lowering, call, 0), !product.a_is_transposed);
    a = lower_as_vectors(lowering, a, a.shape.rank - 1);
    Weights b = right_matrices(lowering, call, &product);

    bool has_rows = call_input(call, 0)->shape.rank > 1,
         has_columns = call_input(call, 1)->shape.rank > 1;
    Result result = result_new(lowering);
    Affine affine = {.bias = apply_alpha_and_c(lowering, call, &product, &result)};
    if (has_columns && result.formula.terms.count == 1)
        affine.scales = lower_take_scales(lowering, call, product.output.rank - 1);
    result_to_output(lowering, &result, call, has_columns ? product.output.rank - 1 : NO_AXIS);
    FOR_EACH (View, view, result.views) {
        if (!has_rows)
            *view = view_insert_axis(*view, product.batch.rank);
        if (!has_columns)
            *view = view_insert_axis(*view, product.batch.rank + 1);
    }
    add_product(lowering, result, a, &b, affine);
    return OK;
}

static bool takes_bytes(const Call *call) {
    MatrixProduct product;
    status_free(decode_product(call, &product));
    return can_multiply_bytes(call_input(call, 1), product.k, product.k);
}

const Operator matrix_operators[] = {
    {.name = "Gemm",
     .min_inputs = 2,
     .max_inputs = 3,
     .attributes = "alpha:float beta:float transA:int transB:int",
     .needs_floats = true,
     .infer = infer_product,
     .reference = run_product,
     .work = product_work,
     .lower = lower_product,
     .takes_epilogue = true,
     .takes_bytes = takes_bytes,
     .reads_halves = true},
    {.name = "MatMul",
     .min_inputs = 2,
     .max_inputs = 2,
     .needs_floats = true,
     .infer = infer_product,
     .reference = run_product,
     .work = product_work,
     .lower = lower_product,
     .takes_epilogue = true,
     .reads_halves = true},
    {0},
};
