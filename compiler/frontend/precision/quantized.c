// DequantizeLinear gives integers times a scale, which fp16 would round. So the scale moves past
// the layers that read it, and the weights go back to the integers that they were.
#include "compiler/frontend/precision/rules.h"

#include "compiler/frontend/passes/passes.h"
#include "compiler/frontend/passes/patterns/match.h"
#include "ir/accuracy/traits.h"
#include "ir/lower/steps/bytes.h"
#include "ir/operators/movement/slice.h"

#include <math.h>

enum { MOST_STEPS = 255 };

typedef struct {
    int integers;
    double scale;
} Dequantized;

static bool holds_bytes(const Matcher *matcher, int tensor) {
    const Tensor *given = tensor_at(matcher, tensor);
    if (!type_is_float(given->type))
        return type_bits(given->type) <= 8;
    if (given->producer == NO_NODE)
        return false;
    const Node *node = &matcher->graph->nodes.items[given->producer];
    if (node_is_among(node, " Saturate Concat "))
        return node_is(node, "Saturate") || tensor >= matcher->counted; // see rewrite_concat()
    Arena scratch = {0};
    Call call = call_of(matcher->graph, node, &scratch);
    const Tensor *second = call_input(&call, 1);
    bool keeps_them =
        node_is_among(node, " Cast MaxPool ") ||
        (operator_moves(&call, 0) && !node_is_among(node, " Pad Scatter ScatterElements ")) ||
        (node_is(node, "Sub") && second->data && shape_elements(&second->shape) == 1 &&
         tensor_element(second, 0) == floor(tensor_element(second, 0)));
    arena_free(&scratch);
    return keeps_them && holds_bytes(matcher, input_of(node, 0));
}

static bool read_dequantized(const Matcher *matcher, int tensor, Dequantized *out_value) {
    float scale;
    if (tensor == NO_TENSOR || tensor_at(matcher, tensor)->type != TYPE_F32 ||
        !split_scalar(matcher, made_by(matcher, behind_identities(matcher, tensor), "Mul"),
                      &out_value->integers, &scale))
        return false;
    out_value->scale = scale;
    return scale > 0 && isnormal(scale) && holds_bytes(matcher, out_value->integers);
}

// The weights of each output channel: `runs` runs of `length`, with the channels' runs in turn.
typedef struct {
    const float *weights;
    int64_t runs, channels, length;
} Channels;

static int64_t place_of(const Channels *all, int64_t channel, int64_t i) {
    return (i / all->length * all->channels + channel) * all->length + i % all->length;
}

static bool is_step(const Channels *all, int64_t channel, double step) {
    for (int64_t i = 0; i < all->runs * all->length; i++) {
        double steps = all->weights[place_of(all, channel, i)] / step;
        if (!(fabs(steps - nearbyint(steps)) < 1e-4))
            return false;
    }
    return true;
}

// Constant folding has lost the quantiser's scale. Any step that divides all the weights will do.
static double find_step(const Channels *all, int64_t channel) {
    double peak = 0;
    for (int64_t i = 0; i < all->runs * all->length; i++)
        peak = fmax(peak, fabsf(all->weights[place_of(all, channel, i)]));
    for (int steps = 1; steps <= MOST_STEPS; steps++)
        if (!peak || is_step(all, channel, peak / steps))
            return peak ? peak / steps : 1;
    return 0;
}

// Fills a step for each channel, and returns the integers; NO_TENSOR if the weights are not such.
static int whole_weights(Builder *b, const Node *node, Tensor weights, float **out_steps,
                         int64_t *out_count) {
    bool is_transposed = node_is(node, "ConvTranspose");
    int axis = is_transposed || (node_is(node, "Gemm") && !node_int(node, "transB", 0));
    if (weights.type != TYPE_F32 || node_is(node, "MatMul") ||
        (is_transposed && node_int(node, "group", 1) > 1))
        return NO_TENSOR;
    Channels all = {weights.data, shape_span(&weights.shape, 0, axis), weights.shape.dims[axis],
                    shape_span(&weights.shape, axis + 1, weights.shape.rank)};
    float *steps = *out_steps = NEW(b->scratch, float, all.channels);
    *out_count = all.channels;
    for (int64_t channel = 0; channel < all.channels; channel++)
        if (!(steps[channel] = (float)find_step(&all, channel)))
            return NO_TENSOR;
    float *integers = NEW(b->graph->arena, float, shape_elements(&weights.shape));
    for (int64_t i = 0, count = shape_elements(&weights.shape); i < count; i++)
        integers[i] = nearbyintf(all.weights[i] / steps[i / all.length % all.channels]);
    return graph_add_tensor(b->graph, weights.name, TYPE_F32, weights.shape, integers);
}

static int scaled(Builder *b, int tensor, double scale) {
    return APPLY("Mul", tensor, build_number(b, TYPE_F32, scale));
}

static bool rewrite_product(const Matcher *matcher, Builder *b, const Node *node, Dequantized x) {
    int weights = input_of(node, 1), bias = node->inputs.count > 2 ? input_of(node, 2) : NO_TENSOR;
    int factors = build_number(b, TYPE_F32, x.scale);
    Dequantized other;
    float *steps;
    int64_t count;
    int whole = tensor_at(matcher, weights)->data
                    ? whole_weights(b, node, *tensor_at(matcher, weights), &steps, &count)
                    : NO_TENSOR;
    if (whole != NO_TENSOR) {
        factors = scaled(b, build_constant(b, TYPE_F32, (Shape){1, {count}}, steps), x.scale);
        weights = whole;
    } else if (read_dequantized(matcher, weights, &other)) {
        factors = scaled(b, factors, other.scale);
        weights = other.integers;
    }
    int inputs[] = {x.integers, weights, bias == NO_TENSOR ? bias : APPLY("Div", bias, factors)};
    int sums = build_node(b, node->op->name, node, inputs, node->inputs.count);
    if (whole != NO_TENSOR && node->op->reads_image) {
        Shape by_channel = {shape_of(b, sums).rank - 1, {count, 1, 1}};
        factors = build_reshape(b, factors, by_channel);
    }
    build_output(b, 0, APPLY("Mul", sums, factors));
    return true;
}

// A pointwise reader gets a product of its own, which then joins its chain and is never stored.
static bool rewrite_pointwise(const Matcher *matcher, Builder *b, const Node *node) {
    Node own = *node;
    own.inputs.items =
        arena_copy(b->graph->arena, node->inputs.items, (size_t)node->inputs.count * sizeof(int));
    bool has_changed = false;
    FOR_EACH (int, input, own.inputs) {
        Dequantized value;
        if (!read_dequantized(matcher, *input, &value))
            continue;
        *input = scaled(b, value.integers, value.scale);
        has_changed = true;
    }
    if (has_changed)
        graph_keep_node(b->graph, own);
    return has_changed;
}

static bool rewrite_split(Builder *b, const Node *node, Dequantized x) {
    for (int i = 0; i < node->outputs.count; i++) {
        Call call = call_of(b->graph, node, b->scratch);
        Slice slice;
        int part = x.integers;
        status_free(slice_decode(&call, i, &slice));
        for (int axis = 0; axis < slice.shape.rank; axis++)
            if (slice.shape.dims[axis] != shape_of(b, part).dims[axis])
                part = build_slice(b, part, axis, slice.start[axis],
                                   slice.start[axis] + slice.shape.dims[axis], 1);
        build_output(b, i, scaled(b, part, x.scale));
    }
    return true;
}

static bool rewrite_concat(const Matcher *matcher, Builder *b, const Node *node, double scale) {
    int *parts = NEW(b->scratch, int, node->inputs.count);
    for (int i = 0; i < node->inputs.count; i++) {
        Dequantized part;
        if (!read_dequantized(matcher, input_of(node, i), &part) || part.scale != scale)
            return false;
        parts[i] = part.integers;
    }
    build_output(b, 0, scaled(b, build_node(b, "Concat", node, parts, node->inputs.count), scale));
    return true;
}

static bool rewrite(const Matcher *matcher, Builder *b, const Node *node) {
    if (!node->is_automatic)
        return false;
    if (node->op->formula)
        return rewrite_pointwise(matcher, b, node);
    Dequantized x;
    if (!read_dequantized(matcher, input_of(node, 0), &x))
        return false;
    if (node_is_among(node, " Conv ConvTranspose Gemm MatMul "))
        return rewrite_product(matcher, b, node, x);
    if (node_is(node, "Split"))
        return rewrite_split(b, node, x);
    if (node_is(node, "Concat"))
        return rewrite_concat(matcher, b, node, x.scale);
    Call call = call_of(b->graph, node, b->scratch);
    if (!node_is_among(node, " AveragePool GlobalAveragePool GlobalMaxPool ReduceMean ") &&
        !keeps_elements(&call))
        return false;
    build_output(b, 0, scaled(b, build_again(b, node, 0, x.integers), x.scale));
    return true;
}

Status keep_quantized_values_whole(Graph *graph) {
    TRY(rewrite_nodes(graph, rewrite));
    remove_identities(graph);
    remove_dead_code(graph);
    return OK;
}
