#include "tests/unit/cudnn/networks.h"

#include "tests/unit/ir/builder.h"
#include "tests/unit/pipeline/random_graph.h"

#include <math.h>

typedef struct {
    Graph graph;
    Random *random;
} Network;

static int constant(Network *network, Shape shape, float scale) {
    return graph_add_tensor(
        &network->graph, "constant", TYPE_F32, shape,
        random_floats(shape_elements(&shape), scale, network->random, network->graph.arena));
}

static int number(Network *network, float value) {
    return graph_add_tensor(&network->graph, "number", TYPE_F32, (Shape){0},
                            arena_copy(network->graph.arena, &value, sizeof value));
}

static int add_window(Network *network, Node node, int64_t taps, int64_t stride) {
    Arena *arena = network->graph.arena;
    node_set_ints(arena, &node, "kernel_shape", (int64_t[]){taps, taps}, 2);
    node_set_ints(arena, &node, "strides", (int64_t[]){stride, stride}, 2);
    node_set_ints(arena, &node, "pads", (int64_t[]){taps / 2, taps / 2, taps / 2, taps / 2}, 4);
    assert_ok(graph_add_node(&network->graph, node));
    return node.outputs.items[0];
}

// The weights are large enough for the activations' ceilings to matter.
static int convolve(Network *network, int x, int64_t outputs, int64_t taps, int64_t groups) {
    int64_t inputs = network->graph.tensors.items[x].shape.dims[1] / groups;
    int filter = constant(network, SHAPE(outputs, inputs, taps, taps),
                          4 / sqrtf((float)(inputs * taps * taps)));
    int inputs_and_weights[] = {x, filter, constant(network, SHAPE(outputs), 1)};
    Node node = new_node(&network->graph, "Conv", "conv", (Ints){inputs_and_weights, 3, 0});
    node_set_ints(network->graph.arena, &node, "group", &groups, 1);
    return add_window(network, node, taps, 1);
}

#define APPLY(op, ...) add_node(&network->graph, op, op, TENSORS(__VA_ARGS__))

static int pool(Network *network, const char *op, int x) {
    return add_window(network, new_node(&network->graph, op, op, TENSORS(x)), 3, 2);
}

static int concatenate(Network *network, int a, int b) {
    int parts[] = {a, b};
    Node node = new_node(&network->graph, "Concat", "concat", (Ints){parts, 2, 0});
    node_set_ints(network->graph.arena, &node, "axis", (int64_t[]){1}, 1);
    assert_ok(graph_add_node(&network->graph, node));
    return node.outputs.items[0];
}

Graph classic_network(Random *random, Arena *arena) {
    Network *network = &(Network){{.name = "classic", .arena = arena}, random};
    int x = add_input(&network->graph, "x", SHAPE(2, 3, 7, 5));
    x = pool(network, "MaxPool", APPLY("Relu", convolve(network, x, 8, 3, 1)));
    for (int block = 0; block < 2; block++)
        x = APPLY("Relu", APPLY("Add", convolve(network, x, 8, 1, 1), x));
    int narrow = APPLY("Relu", convolve(network, x, 8, 1, 1));
    x = concatenate(network, narrow, convolve(network, x, 13, 3, 1));
    x = APPLY("Flatten", APPLY("GlobalAveragePool", pool(network, "AveragePool", x)));
    int matrix = constant(network, SHAPE(21, 16), 0.3f);
    x = APPLY("Gemm", x, matrix, constant(network, SHAPE(16), 1));
    PUSH(arena, &network->graph.outputs, x);
    return network->graph;
}

static int hard_sigmoid(Network *network, int x) {
    int inputs[] = {x};
    Node node = new_node(&network->graph, "HardSigmoid", "gate", (Ints){inputs, 1, 0});
    node_set_float(network->graph.arena, &node, "alpha", 1.0f / 6);
    assert_ok(graph_add_node(&network->graph, node));
    return node.outputs.items[0];
}

Graph mobile_network(Random *random, Arena *arena) {
    Network *network = &(Network){{.name = "mobile", .arena = arena}, random};
    int x = add_input(&network->graph, "x", SHAPE(1, 3, 4, 5));
    x = APPLY("HardSwish", convolve(network, x, 16, 3, 1));
    int low = number(network, 0), high = number(network, 6);
    x = APPLY("Clip", convolve(network, x, 16, 3, 16), low, high);
    int squeezed = convolve(network, APPLY("GlobalAveragePool", x), 4, 1, 1);
    squeezed = APPLY("Mul", squeezed, APPLY("Sigmoid", squeezed));
    x = APPLY("Mul", x, hard_sigmoid(network, convolve(network, squeezed, 16, 1, 1)));
    x = APPLY("Sigmoid", convolve(network, x, 16, 1, 4));
    x = convolve(network, x, 5, 1, 1);
    PUSH(arena, &network->graph.outputs, x);
    return network->graph;
}

static int quantized(Network *network, int x, float step, int zero_point) {
    Graph *graph = &network->graph;
    int scale = number(network, step),
        zero = graph_add_tensor(graph, "zero", TYPE_I8, (Shape){0},
                                arena_copy(graph->arena, &(int64_t){zero_point}, sizeof(int64_t)));
    return APPLY("DequantizeLinear", APPLY("QuantizeLinear", x, scale, zero), scale, zero);
}

static int convolve_bytes(Network *network, int x, int64_t outputs, int64_t taps, int64_t groups) {
    int64_t inputs = network->graph.tensors.items[x].shape.dims[1] / groups;
    float largest = 2 / sqrtf((float)(inputs * taps * taps));
    int filter = constant(network, SHAPE(outputs, inputs, taps, taps), largest);
    float *weights = network->graph.tensors.items[filter].data;
    Tensor *bytes = &network->graph.tensors.items[filter];
    int64_t count = shape_elements(&bytes->shape),
            *whole = NEW(network->graph.arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        whole[i] = lrintf(weights[i] / largest * 127);
    bytes->type = TYPE_I8;
    bytes->data = whole;
    filter = APPLY("DequantizeLinear", filter, number(network, largest / 127));
    Node node = new_node(&network->graph, "Conv", "conv",
                         TENSORS(x, filter, constant(network, SHAPE(outputs), 1)));
    node_set_ints(network->graph.arena, &node, "group", &groups, 1);
    return add_window(network, node, taps, 1);
}

Graph quantized_network(Random *random, Arena *arena) {
    Network *network = &(Network){{.name = "quantized", .arena = arena}, random};
    int x = quantized(network, add_input(&network->graph, "x", SHAPE(1, 64, 5, 4)), 1.0f / 127, 0);
    x = quantized(network, APPLY("Relu", convolve_bytes(network, x, 64, 3, 1)), 0.03f, 0);
    x = quantized(network, pool(network, "MaxPool", x), 0.03f, 0);
    x = APPLY("Relu", APPLY("Add", convolve_bytes(network, x, 64, 3, 1), x));
    x = convolve_bytes(network, quantized(network, x, 0.03f, -128), 64, 3, 1);
    x = quantized(network, APPLY("Mul", x, APPLY("Sigmoid", x)), 0.04f, -100);
    x = quantized(network, convolve_bytes(network, x, 64, 1, 1), 0.08f, 7);
    x = quantized(network, convolve_bytes(network, x, 64, 1, 1), 0.1f, 0);
    x = quantized(network, convolve_bytes(network, x, 64, 3, 64), 0.1f, -5);
    PUSH(arena, &network->graph.outputs, convolve_bytes(network, x, 5, 1, 1));
    FOR_EACH (Node, node, network->graph.nodes)
        node->is_automatic = true;
    return network->graph;
}

Models both_networks(Arena *arena) {
    Random random = {3};
    Models models = {.arena = arena};
    models_add(&models, classic_network(&random, arena), &random);
    models_add(&models, mobile_network(&random, arena), &random);
    return models;
}
