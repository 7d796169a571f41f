// TensorScatter and CausalConvWithState, whose state a model hands from one run to the next.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"

static Status expand_cache_update(Builder *b, const Call *call) {
    enum { CACHE, UPDATE, STARTS };
    Shape cache = call_input(call, CACHE)->shape, update = call_input(call, UPDATE)->shape;
    int axis, is_circular;
    TRY(call_axis(call, -2, cache.rank, &axis));
    TRY(call_choice(call, "mode", (const char *const[]){"linear", "circular", NULL}, &is_circular));
    TRY(call_expect_rank(call, call_input(call, UPDATE), cache.rank, cache.rank));
    TRY(call_expect_shape(call, call_input(call, STARTS), (Shape){1, {cache.dims[0]}}));
    if (!axis)
        return FAIL("its axis must not be the batch");
    int places = build_count(b, update.dims[axis], cache.rank - 1 - axis);
    if (call_input(call, STARTS))
        places = APPLY(
            "Add", places,
            build_reshape(b, INPUT_AT(STARTS), (Shape){cache.rank, {-1, 1, 1, 1, 1, 1, 1, 1}}));
    if (is_circular)
        places = APPLY("Mod", places, build_whole(b, cache.dims[axis]));
    build_output(b, 0,
                 APPLY_WITH("ScatterElements", "axis", axis, INPUT_AT(CACHE),
                            build_expand(b, places, update), INPUT_AT(UPDATE)));
    return OK;
}

static Status expand_causal_convolution(Builder *b, const Call *call) {
    enum { SIGNAL, WEIGHTS, BIAS, STATE };
    TRY(call_expect_rank(call, call_input(call, SIGNAL), 3, 3));
    TRY(call_expect_rank(call, call_input(call, WEIGHTS), 3, 3));
    const Shape shape = call_input(call, SIGNAL)->shape;
    int64_t dilation = node_int(call->node, "dilation", 1);
    int activation;
    TRY(call_choice(call, "activation", (const char *const[]){"none", "silu", "swish", NULL},
                    &activation));
    if (dilation < 1 || dilation > INT32_MAX)
        return FAIL("its dilation is out of range");
    int64_t history = (call_input(call, WEIGHTS)->shape.dims[2] - 1) * dilation;
    TRY(call_expect_shape(call, call_input(call, STATE),
                          (Shape){3, {shape.dims[0], shape.dims[1], history}}));
    int joined = call_input(call, STATE)
                     ? APPLY_WITH("Concat", "axis", 2, INPUT_AT(STATE), INPUT_AT(SIGNAL))
                     : build_pad(b, INPUT_AT(SIGNAL), 2, history, 0, 0);
    Node like = build_attribute(b, "group", shape.dims[1]);
    node_set_ints(b->graph->arena, &like, "dilations", &dilation, 1);
    int sums = shape.dims[2] ? APPLY_LIKE("Conv", &like, joined, INPUT_AT(WEIGHTS), INPUT_AT(BIAS))
                             : INPUT_AT(SIGNAL);
    build_output(b, 0, activation ? APPLY("Mul", sums, APPLY("Sigmoid", sums)) : sums);
    build_output(b, 1, build_slice(b, joined, 2, shape.dims[2], shape.dims[2] + history, 1));
    return OK;
}

const Operator streaming_operators[] = {
    {COMPOSITE("TensorScatter", 2, 3, expand_cache_update), .attributes = "axis:int mode:string"},
    {COMPOSITE("CausalConvWithState", 2, 4, expand_causal_convolution),
     .attributes = "activation:string dilation:int", .needs_floats = true},
    {0},
};
