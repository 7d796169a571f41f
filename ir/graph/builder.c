#include "ir/graph/builder.h"

#include "ir/graph/elements.h"

Builder builder_for(Graph *graph, const Node *original, Arena *scratch) {
    return (Builder){graph, original, scratch, original->precision, OK};
}

Status builder_finish(Builder *b, Status status) {
    if (!failed(b->status))
        return status;
    status_free(status);
    return b->status;
}

Shape shape_of(const Builder *b, int tensor) {
    return failed(b->status) ? (Shape){0} : b->graph->tensors.items[tensor].shape;
}

ElementType type_of(const Builder *b, int tensor) {
    return failed(b->status) ? TYPE_F32 : b->graph->tensors.items[tensor].type;
}

ElementType wide_type_of(const Builder *b, int tensor) {
    return type_of(b, tensor) == TYPE_F64 ? TYPE_F64 : TYPE_F32;
}

static void add_node(Builder *b, const char *op, const Node *like, Ints inputs, int output) {
    Node node = {operator_find_any(op),
                 b->original->name,
                 NEWEST_OPSET,
                 inputs,
                 {&output, 1, 1},
                 .precision = b->precision,
                 .is_automatic = b->original->is_automatic,
                 .may_be_quantized = b->original->may_be_quantized};
    for (int i = 0; like && i < like->attributes.count; i++)
        PUSH(b->graph->arena, &node.attributes, like->attributes.items[i]);
    b->status = graph_add_bare_node(b->graph, node, b->scratch);
}

int build_node(Builder *b, const char *op, const Node *like, const int *inputs, int count) {
    if (failed(b->status))
        return NO_TENSOR;
    const char *name = arena_printf(b->graph->arena, "%.200s/%s", b->original->name, op);
    int output = graph_add_tensor(b->graph, name, TYPE_F32, (Shape){0}, NULL);
    add_node(b, op, like, (Ints){(int *)inputs, count, count}, output);
    return output;
}

int build_again(Builder *b, const Node *node, int input, int tensor) {
    if (failed(b->status))
        return NO_TENSOR;
    Node copy = *node;
    int output = graph_add_tensor(b->graph, b->graph->tensors.items[*node->outputs.items].name,
                                  TYPE_F32, (Shape){0}, NULL);
    copy.inputs.items =
        arena_copy(b->scratch, node->inputs.items, (size_t)node->inputs.count * sizeof(int));
    copy.inputs.items[input] = tensor;
    copy.outputs = (Ints){&output, 1, 1};
    copy.precision = b->precision;
    b->status = graph_add_bare_node(b->graph, copy, b->scratch);
    return output;
}

Node build_attribute(Builder *b, const char *name, int64_t value) {
    Node node = {0};
    node_set_ints(b->graph->arena, &node, name, &value, 1);
    return node;
}

void build_output(Builder *b, int output, int tensor) {
    const Ints *outputs = &b->original->outputs;
    if (!failed(b->status) && output < outputs->count && outputs->items[output] != NO_TENSOR)
        add_node(b, "Identity", NULL, (Ints){&tensor, 1, 1}, outputs->items[output]);
}

int build_constant(Builder *b, ElementType type, Shape shape, const void *elements) {
    size_t bytes = tensor_host_bytes(&(Tensor){.type = type, .shape = shape});
    return graph_add_tensor(b->graph, b->original->name, type, shape,
                            arena_copy(b->graph->arena, elements, bytes));
}

int build_number(Builder *b, ElementType type, double value) {
    if (type == TYPE_F64)
        return build_constant(b, type, (Shape){0}, &value);
    if (type_is_float(type))
        return build_constant(b, type, (Shape){0}, &(float){(float)value});
    return build_constant(b, type, (Shape){0}, &(int64_t){integer_from_float(value)});
}

int build_real(Builder *b, double value) {
    return build_number(b, TYPE_F32, value);
}

int build_whole(Builder *b, int64_t value) {
    return build_constant(b, TYPE_I64, (Shape){0}, &value);
}

int build_list(Builder *b, const int64_t *values, int count) {
    return build_constant(b, TYPE_I64, (Shape){1, {count}}, values);
}

int build_count(Builder *b, int64_t count, int trailing_axes) {
    int range = APPLY("Range", build_number(b, TYPE_I64, 0), build_list(b, &count, 1),
                      build_number(b, TYPE_I64, 1));
    Shape shape = {1, {count}};
    while (shape.rank <= trailing_axes)
        shape.dims[shape.rank++] = 1;
    return build_reshape(b, range, shape);
}

int build_cast(Builder *b, int tensor, ElementType type) {
    return type_of(b, tensor) == type ? tensor : APPLY_WITH("Cast", "to", type, tensor);
}

int build_reshape(Builder *b, int tensor, Shape shape) {
    return APPLY_WITH("Reshape", "allowzero", 1, tensor, build_list(b, shape.dims, shape.rank));
}

int build_expand(Builder *b, int tensor, Shape shape) {
    return APPLY("Expand", tensor, build_list(b, shape.dims, shape.rank));
}

int build_transpose(Builder *b, int tensor, const int *order) {
    int rank = shape_of(b, tensor).rank;
    int64_t perm[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = order[axis];
    Node like = {0};
    node_set_ints(b->graph->arena, &like, "perm", perm, rank);
    return APPLY_LIKE("Transpose", &like, tensor);
}

int build_move_axis(Builder *b, int tensor, int from, int to) {
    int order[MAX_RANK];
    for (int axis = 0, next = 0; axis < MAX_RANK; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return build_transpose(b, tensor, order);
}

int build_slice(Builder *b, int tensor, int axis, int64_t first, int64_t end, int64_t step) {
    return APPLY("Slice", tensor, build_list(b, &first, 1), build_list(b, &end, 1),
                 build_list(b, &(int64_t){axis}, 1), build_list(b, &step, 1));
}

int build_pad(Builder *b, int tensor, int axis, int64_t before, int64_t after, double value) {
    return APPLY("Pad", tensor, build_list(b, (int64_t[]){before, after}, 2),
                 build_number(b, type_of(b, tensor), value), build_list(b, &(int64_t){axis}, 1));
}

int build_reduce(Builder *b, const char *op, int tensor, Axes axes, bool keeps_axes) {
    int64_t list[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++)
        list[i] = axes.items[i];
    Node like = build_attribute(b, "keepdims", keeps_axes);
    node_set_ints(b->graph->arena, &like, "noop_with_empty_axes", &(int64_t){1}, 1);
    return APPLY_LIKE(op, &like, tensor, build_list(b, list, axes.count));
}
