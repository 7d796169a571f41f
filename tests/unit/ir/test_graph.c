#include "ir/operators/family.h"
#include "tests/unit/ir/builder.h"

#include "ir/lower/lower.h"
#include "ir/reference/reference.h"
#include "support/numbers.h"

TEST(shapes_parse_or_say_why_not) {
    Shape shape;
    assert_ok(shape_parse("1x3x224", &shape));
    assert_true(shape_equal(&shape, &SHAPE(1, 3, 224)));
    const char *const malformed[] = {"", "1x", "x1", "1,3", "1x-3", "1xx3"};
    for (int i = 0; i < COUNT_OF(malformed); i++)
        assert_fails_with(shape_parse(malformed[i], &shape), "is not a shape");
    assert_fails_with(shape_parse("1x1x1x1x1x1x1x1x1", &shape), "at most 8");
    assert_fails_with(shape_parse("0x99999999999999999999999", &shape), "too large");
    assert_fails_with(shape_parse("65536x65536", &shape), "too large");
}

TEST(constant_nodes_fold_exactly) {
    Arena arena = {0};
    Graph graph = {.arena = &arena};
    int shape = add_node(&graph, "Shape", "shape", TENSORS(add_input(&graph, "x", SHAPE(2, 7))));
    int sum =
        add_node(&graph, "Add", "sum", TENSORS(shape, add_ints(&graph, SHAPE(INT64_MAX - 7))));
    assert_int_equal(graph.nodes.count, 0);
    assert_memory_equal(graph.tensors.items[sum].data, SHAPE(INT64_MAX - 5, INT64_MAX).dims, 16);
    Node division = new_node(&graph, "Div", "d", TENSORS(sum, add_ints(&graph, SHAPE(0))));
    assert_fails_with(graph_add_node(&graph, division), "Div \"d\": divides an integer by zero");
    arena_free(&arena);
}

TEST(malformed_nodes_are_refused_by_name) {
    const struct {
        const char *op, *attribute;
        Shape values;
        const char *message;
    } rows[] = {
        {"Conv", "strides", SHAPE(0, 1), "strides holds 0"},
        {"Conv", "pads", SHAPE(1, 1), "pads has 2 values, and needs 4"},
        {"Conv", "dilations", SHAPE(INT64_MAX, 1), "dilations holds"},
        {"Conv", "dilations", SHAPE(9, 1), "does not fit"},
        {"Conv", "group", SHAPE(2), "take 8 channels"},
        {"Conv", "group", SHAPE(1, 1), "group must be of type int"},
        {"Conv", "kernel_shape", SHAPE(2, 2), "differs from its weights"},
        {"ConvTranspose", "strides", SHAPE(1 << 29, 1), "too large"},
        {"MaxPool", "strides", SHAPE(1, 1), "kernel_shape is missing"},
        {"Softmax", "axis", SHAPE(INT64_MIN), "there is no axis"},
        {"Transpose", "perm", SHAPE(0, 1, 1, 2), "names axis 1 twice"},
        {"DepthToSpace", "blocksize", SHAPE(3), "does not divide"},
        {"Gemm", "transA", SHAPE(1), "must have rank 2"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        Arena arena = {0};
        Graph graph = {.arena = &arena};
        int inputs[] = {add_input(&graph, "x", SHAPE(1, 4, 8, 8)),
                        add_input(&graph, "w", SHAPE(4, 4, 3, 3))};
        Node node = new_node(&graph, rows[i].op, "n", (Ints){.items = inputs});
        node.inputs.count = node.op->min_inputs;
        node_set_ints(&arena, &node, rows[i].attribute, rows[i].values.dims, rows[i].values.rank);
        assert_fails_with(graph_add_node(&graph, node), rows[i].message);
        assert_int_equal(graph.nodes.count, 0);
        arena_free(&arena);
    }
}

static int64_t awkward_number(Random *random) {
    static const int64_t extremes[] = {
        INT64_MIN, INT64_MAX, -((int64_t)1 << 31), (int64_t)1 << 32, -1, -2, 0};
    int pick = random_below(random, 4 * COUNT_OF(extremes));
    return pick < COUNT_OF(extremes) ? extremes[pick]
                                     : random_below(random, 3) + random_below(random, 2);
}

static int awkward_constant(Graph *graph, Random *random, int usual_rank) {
    Tensor tensor = {.type = random_below(random, 3) ? TYPE_F32 : TYPE_I64};
    if (usual_rank == 1)
        tensor.type = random_below(random, 3) ? TYPE_I64 : TYPE_F32;
    if (!random_below(random, 12))
        tensor.type = (ElementType[]){TYPE_BOOL, TYPE_U8, TYPE_I32}[random_below(random, 3)];
    tensor.shape.rank = random_below(random, 4) ? usual_rank : random_below(random, MAX_RANK + 1);
    for (int axis = 0; axis < tensor.shape.rank; axis++)
        tensor.shape.dims[axis] =
            random_below(random, 16) ? 1 << random_below(random, tensor.shape.rank > 4 ? 2 : 3) : 0;
    tensor.data = arena_alloc(graph->arena, tensor_host_bytes(&tensor), 1);
    for (int64_t i = 0; i < shape_elements(&tensor.shape); i++) {
        if (tensor.type == TYPE_F32)
            ((float *)tensor.data)[i] = (float)awkward_number(random);
        else
            ((int64_t *)tensor.data)[i] = type_wrap(tensor.type, awkward_number(random));
    }
    return graph_add_tensor(graph, "t", tensor.type, tensor.shape, tensor.data);
}

// Gives values to some of the integer attributes that the row lists.
static void add_awkward_attributes(Arena *arena, Random *random, Node *node) {
    char *rest = NULL,
         *list = arena_printf(arena, "%s", node->op->attributes ? node->op->attributes : "");
    for (char *name = strtok_r(list, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *kind = strstr(name, ":int");
        if (!kind || random_below(random, 3))
            continue;
        *kind = '\0';
        int64_t values[4];
        for (int i = 0; i < COUNT_OF(values); i++)
            values[i] = awkward_number(random);
        node_set_ints(arena, node, name, values, kind[4] ? 1 << random_below(random, 3) : 1);
    }
}

// Whatever is not refused must pass the program's verifier.
static void lower_if_possible(Graph *graph, int output) {
    Program program = {.arena = graph->arena};
    PUSH(graph->arena, &graph->outputs, output);
    Status status = lower_graph(graph, &program);
    Status verdict = failed(status) ? OK : program_verify(&program);
    status_free(status);
    if (failed(verdict))
        fail_msg("%s:\n%s", verdict.message, graph_text(graph, graph->arena));
}

// With constant inputs an accepted node runs its reference, and with others it is lowered.
static bool accepts_awkward_node(const Operator *op, bool has_inputs, Random *random) {
    Arena arena = {0};
    Graph graph = {"model", .arena = &arena};
    Node node = new_node(&graph, op->name, "n", (Ints){0});
    node.opset = OLDEST_OPSET + random_below(random, NEWEST_OPSET - OLDEST_OPSET + 1);
    int count =
        op->min_inputs + random_below(random, (int)min_i64(op->max_inputs - op->min_inputs, 4) + 1);
    int rank = 1 + random_below(random, 4);
    for (int i = 0; i < count; i++) {
        bool is_list = op->constant_inputs & INPUT(i) || (i && random_below(random, 2));
        int input = random_below(random, 12) ? awkward_constant(&graph, random, is_list ? 1 : rank)
                                             : NO_TENSOR;
        int first = i ? node.inputs.items[0] : NO_TENSOR;
        if (first != NO_TENSOR && !operator_needs_constant(op, i) && !random_below(random, 3))
            input = first; // shapes that agree would be rare otherwise
        PUSH(&arena, &node.inputs, input);
        if (has_inputs && input != NO_TENSOR && input != first && !operator_needs_constant(op, i) &&
            shape_elements(&graph.tensors.items[input].shape) && random_below(random, 4)) {
            graph.tensors.items[input].data = NULL;
            PUSH(&arena, &graph.inputs, input);
        }
    }
    add_awkward_attributes(&arena, random, &node);
    Status status = graph_add_node(&graph, node);
    bool is_accepted = !failed(status);
    if (is_accepted && has_inputs)
        lower_if_possible(&graph, node.outputs.items[0]);
    else if (is_accepted)
        assert_non_null(graph.tensors.items[node.outputs.items[0]].data);
    else
        assert_contains(status.message, op->name);
    status_free(status);
    arena_free(&arena);
    return is_accepted;
}

// The first operators of the families in which too many shapes must agree.
#define RARELY_FIT "LSTM GRU RNN MaxUnpool Col2Im RoiAlign EfficientNMS_TRT"

// Most telling under the sanitisers.
TEST(awkward_nodes_run_or_are_refused) {
    int count;
    const OperatorFamily *families = operator_families(&count);
    Random random = {1};
    for (int family = 0; family < count && families[family].title; family++) {
        int accepted = 0;
        for (const Operator *op = families[family].rows; op->name; op++)
            for (int trial = 0; trial < 3000; trial++)
                accepted += accepts_awkward_node(op, trial % 2, &random);
        const Operator *first = families[family].rows;
        if (!accepted && first->name && !strstr(RARELY_FIT, first->name))
            fail_msg("no node like %s was accepted", first->name);
    }
}

TEST(the_reference_keeps_an_output_that_is_also_read) {
    Arena arena = {0};
    Graph graph = {.arena = &arena};
    int relu = add_node(&graph, "Relu", "relu", TENSORS(add_input(&graph, "x", SHAPE(2))));
    int square = add_node(&graph, "Mul", "square", TENSORS(relu, relu));
    PUSH(&arena, &graph.outputs, relu);
    PUSH(&arena, &graph.outputs, square);
    void *outputs[2];
    assert_ok(reference_run(&graph, (const void *[]){(float[]){-1, 3}}, &arena, outputs));
    assert_memory_equal(outputs[0], ((float[]){0, 3}), 2 * sizeof(float));
    assert_memory_equal(outputs[1], ((float[]){0, 9}), 2 * sizeof(float));
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_parse_or_say_why_not),
        cmocka_unit_test(constant_nodes_fold_exactly),
        cmocka_unit_test(malformed_nodes_are_refused_by_name),
        cmocka_unit_test(awkward_nodes_run_or_are_refused),
        cmocka_unit_test(the_reference_keeps_an_output_that_is_also_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
