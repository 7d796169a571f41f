// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss, with which a model scores given labels.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"

enum { SCORES, LABELS, WEIGHTS };
enum { MEAN, SUM, NONE };

// The largest term's 1 is kept out of the sum, where it would swallow a small loss.
static int log_softmax(Builder *b, int scores) {
    const Axes classes = axes_range(1, 2);
    ElementType type = type_of(b, scores);
    int shifted = APPLY("Sub", scores, build_reduce(b, "ReduceMax", scores, classes, true));
    int zero = build_number(b, type, 0), is_largest = APPLY("Equal", shifted, zero);
    int ties =
        APPLY("Sub", build_reduce(b, "ReduceSum", build_cast(b, is_largest, type), classes, true),
              build_number(b, type, 1));
    int others = build_reduce(
        b, "ReduceSum", APPLY("Where", is_largest, zero, APPLY("Exp", shifted)), classes, true);
    return APPLY("Sub", shifted, APPLY("Log1p", APPLY("Add", ties, others)));
}

static Status expand_loss(Builder *b, const Call *call) {
    const Tensor *scores = call_input(call, SCORES);
    int reduction;
    TRY(call_choice(call, "reduction", (const char *const[]){"mean", "sum", "none", NULL},
                    &reduction));
    TRY(call_expect_rank(call, scores, 2, MAX_RANK));
    TRY(call_expect_float(call, scores));
    TRY(call_expect_integer(call, call_input(call, LABELS)));
    TRY(call_expect_shape(call, call_input(call, WEIGHTS), (Shape){1, {scores->shape.dims[1]}}));
    Shape each = {.rank = scores->shape.rank - 1}, column = scores->shape;
    for (int axis = 0; axis < each.rank; axis++)
        each.dims[axis] = scores->shape.dims[axis + (axis > 0)];
    column.dims[1] = 1;
    TRY(call_expect_shape(call, call_input(call, LABELS), each));

    b->precision = PRECISION_FP32;
    int logarithms = INPUT_AT(SCORES), zero = build_number(b, scores->type, 0);
    if (node_is(call->node, "SoftmaxCrossEntropyLoss")) {
        logarithms = log_softmax(b, logarithms);
        build_output(b, 1, logarithms);
    }
    int labels = build_cast(b, INPUT_AT(LABELS), TYPE_I64);
    int is_ignored =
        APPLY("Equal", labels, build_whole(b, node_int(call->node, "ignore_index", INT32_MIN + 1)));
    labels = APPLY("Where", is_ignored, build_whole(b, 0), labels);
    int weights = APPLY("Where", is_ignored, zero,
                        call_input(call, WEIGHTS) ? APPLY("Gather", INPUT_AT(WEIGHTS), labels)
                                                  : build_number(b, scores->type, 1));
    int chosen = build_reshape(
        b, APPLY_WITH("GatherElements", "axis", 1, logarithms, build_reshape(b, labels, column)),
        each);
    int loss = APPLY("Where", is_ignored, zero, APPLY("Mul", APPLY("Neg", chosen), weights));
    if (reduction != NONE)
        loss = build_reduce(b, "ReduceSum", loss, axes_range(0, each.rank), false);
    if (reduction == MEAN)
        loss = APPLY("Div", loss,
                     build_reduce(b, "ReduceSum", weights, axes_range(0, each.rank), false));
    build_output(b, 0, loss);
    return OK;
}

const Operator loss_operators[] = {
    {COMPOSITE("NegativeLogLikelihoodLoss", 2, 3, expand_loss),
     .attributes = "ignore_index:int reduction:string"},
    {COMPOSITE("SoftmaxCrossEntropyLoss", 2, 3, expand_loss),
     .attributes = "ignore_index:int reduction:string"},
    {0},
};
