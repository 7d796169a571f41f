#include "compiler/frontend/precision/families.h"

#include "compiler/frontend/precision/rules.h"
#include "ir/accuracy/traits.h"
#include "ir/lower/steps/steps.h"
#include "support/numbers.h"

#include <math.h>

// A smaller layer on one pixel is a gate, whose time is all latency.
enum { FEWEST_WEIGHTS_OF_A_PIXEL = 1 << 18 };

static bool gains_from_int8(const Call *call) {
    const Node *node = call->node;
    if (!node->may_be_quantized || node->precision != PRECISION_FP16 ||
        !node_is_among(node, " Conv Gemm ") || node_int(node, "group", 1) > 1 ||
        node_int(node, "transA", 0))
        return false;
    const Tensor *input = call_input(call, 0), *weights = call_input(call, 1),
                 *bias = call_input(call, 2);
    int64_t channels = input->shape.dims[node_is(node, "Conv") ? 1 : input->shape.rank - 1];
    bool is_gate = node_is(node, "Conv") && shape_span(&input->shape, 2, input->shape.rank) == 1 &&
                   shape_elements(&weights->shape) < FEWEST_WEIGHTS_OF_A_PIXEL;
    return weights->data && weights->type == TYPE_F32 && shape_elements(&weights->shape) &&
           (!bias || bias->data) && !is_gate && round_up(channels, LANES) % VECTOR_BYTES == 0;
}

static int head_of(int *heads, int tensor) {
    while (heads[tensor] != tensor)
        tensor = heads[tensor] = heads[heads[tensor]];
    return tensor;
}

static void join_moves(const Graph *graph, Arena *arena, int *heads) {
    FOR_EACH (const Node, node, graph->nodes) {
        Call call = call_of(graph, node, arena);
        for (int i = 0; i < kept_inputs(&call); i++)
            FOR_EACH (const int, output, node->outputs) {
                int a = head_of(heads, node->inputs.items[i]), b = head_of(heads, *output);
                heads[max_i64(a, b)] = (int)min_i64(a, b);
            }
    }
    for (int i = 0; i < graph->tensors.count; i++)
        heads[i] = head_of(heads, i);
}

// Any other reader would need the family in fp16 as well, which costs more than bytes save.
Families find_families(const Graph *graph, Arena *arena) {
    int count = graph->tensors.count, *heads = NEW(arena, int, count);
    Families families = {graph, heads, NEW(arena, double, count)};
    for (int i = 0; i < count; i++)
        heads[i] = i;
    join_moves(graph, arena, heads);
    const Traits *traits = find_traits(graph, NULL, arena);
    bool *stays = NEW(arena, bool, count);
    for (int i = 0; i < count; i++)
        stays[heads[i]] |= graph->tensors.items[i].data || traits[i].largest_step > 0 ||
                           graph->tensors.items[i].type != TYPE_F32;
    FOR_EACH (const int, output, graph->outputs)
        stays[heads[*output]] = true;
    FOR_EACH (const Node, node, graph->nodes) {
        Call call = call_of(graph, node, arena);
        for (int i = 0; i < node->inputs.count; i++) {
            int input = node->inputs.items[i];
            if (i == 0 && gains_from_int8(&call))
                families.multiplications[heads[input]] += node_multiplications(graph, node);
            else if (input != NO_TENSOR)
                stays[heads[input]] |= node->precision != PRECISION_FP16 ||
                                       (!node->op->formula && i >= kept_inputs(&call));
        }
    }
    for (int i = count - 1; i >= 0; i--)
        if (stays[heads[i]] || !families.multiplications[heads[i]])
            heads[i] = NO_TENSOR;
    return families;
}

bool is_source_of_family(const Families *families, int tensor) {
    const Graph *graph = families->graph;
    int producer = graph->tensors.items[tensor].producer;
    if (families->heads[tensor] == NO_TENSOR || producer == NO_NODE)
        return families->heads[tensor] != NO_TENSOR;
    Arena scratch = {0};
    Call call = call_of(graph, &graph->nodes.items[producer], &scratch);
    bool is_moved = keeps_elements(&call);
    arena_free(&scratch);
    return !is_moved;
}

static bool is_layer_of(const Families *families, const Node *node, int head) {
    return node_is_among(node, " Conv Gemm ") && families->heads[node->inputs.items[0]] == head;
}

int count_quantized_layers(const Families *families, int head) {
    int count = 0;
    FOR_EACH (const Node, node, families->graph->nodes)
        count += is_layer_of(families, node, head);
    return count;
}

const char *first_quantized_layer(const Families *families, int head) {
    const Node *node = families->graph->nodes.items;
    while (!is_layer_of(families, node, head))
        node++;
    return node->name;
}

static int rounded_weights(Graph *graph, const Node *node) {
    Tensor weights = graph->tensors.items[node->inputs.items[1]];
    int axis = node_is(node, "Gemm") && !node_int(node, "transB", 0);
    int64_t count = shape_elements(&weights.shape), channels = weights.shape.dims[axis],
            run = shape_span(&weights.shape, axis + 1, weights.shape.rank);
    const float *given = weights.data;
    float *steps = NEW(graph->arena, float, channels), *rounded = NEW(graph->arena, float, count);
    for (int64_t first = 0; first < count; first += run)
        for (int64_t i = first, channel = first / run % channels; i < first + run; i++)
            steps[channel] = fmaxf(steps[channel], fabsf(given[i]) / INT8_MAX);
    for (int64_t first = 0; first < count; first += run) {
        float step = steps[first / run % channels];
        for (int64_t i = first; i < first + run; i++)
            rounded[i] = isnormal(step) ? nearbyintf(given[i] / step) * step : given[i];
    }
    return graph_add_tensor(graph, weights.name, TYPE_F32, weights.shape, rounded);
}

static int through_quantizer(Builder *b, int tensor, const Quantizer *quantizer) {
    int step = build_number(b, TYPE_F32, quantizer->step);
    ByteRange range = {-quantizer->zero_point, UINT8_MAX - quantizer->zero_point};
    return APPLY("Mul", build_saturate(b, APPLY("Div", tensor, step), range), step);
}

Status quantized_graph(const Families *families, const Quantizer *quantizers, int count,
                       Arena *arena, Graph *out_graph) {
    Arena scratch = {0};
    Graph *graph = out_graph;
    *graph = graph_copy(families->graph, arena);
    const Quantizer **by_head = NEW(&scratch, const Quantizer *, graph->tensors.count);
    int *replacements = NEW(&scratch, int, graph->tensors.count); // 0 until there is one
    for (int i = 0; i < count; i++)
        by_head[quantizers[i].tensor] = &quantizers[i];
    Nodes nodes = graph_take_nodes(graph);
    Status status = OK;
    for (Node *node = nodes.items; node < nodes.items + nodes.count && !failed(status); node++) {
        Node like = {.name = node->name, .is_automatic = true, .may_be_quantized = true};
        Builder builder = builder_for(graph, &like, &scratch);
        for (int i = node->inputs.count - 1; i >= 0; i--) {
            int input = node->inputs.items[i];
            if (input == NO_TENSOR || families->heads[input] == NO_TENSOR ||
                !by_head[families->heads[input]])
                continue;
            if (i == 0 && is_layer_of(families, node, families->heads[input]))
                node->inputs.items[1] = rounded_weights(graph, node);
            if (!replacements[input] && is_source_of_family(families, input))
                replacements[input] =
                    through_quantizer(&builder, input, by_head[families->heads[input]]);
            node->inputs.items[i] = replacements[input] ? replacements[input] : input;
        }
        status = builder_finish(&builder, OK);
        if (!failed(status))
            graph_keep_node(graph, *node);
    }
    arena_free(&scratch);
    return status;
}
