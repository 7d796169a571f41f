// Defines an operator, or rewrites a pattern, by adding simpler nodes to a graph. Whatever is known
// at compile time folds as it is added. Tensors are their indices, and `b` is in scope:
//
//     int squares = APPLY("Mul", INPUT_AT(0), INPUT_AT(0));
//     build_output(b, 0, build_reduce(b, "ReduceSum", squares, axes, true));
//
// The first failure is kept for builder_finish(). Until then every call is safe and adds nothing.
#pragma once

#include "ir/graph/operator.h"

struct Builder {
    Graph *graph;
    const Node *original; // which names the new nodes, and whose outputs they make
    Arena *scratch;
    Precision precision; // of the next nodes; it starts as the original's
    Status status;
};

Builder builder_for(Graph *graph, const Node *original, Arena *scratch);
MUST_CHECK Status builder_finish(Builder *b, Status status); // the earlier of the two failures

Shape shape_of(const Builder *b, int tensor);
ElementType type_of(const Builder *b, int tensor);
ElementType wide_type_of(const Builder *b, int tensor); // float64 if it is that, else float32

// A node's first output. `like` lends its attributes, and may be NULL.
int build_node(Builder *b, const char *op, const Node *like, const int *inputs, int count);
// A copy of a node with one output, which reads `tensor` in the place of that input.
int build_again(Builder *b, const Node *node, int input, int tensor);
Node build_attribute(Builder *b, const char *name, int64_t value); // as a `like`

#define INPUT_AT(index) (call_input(call, index) ? call->node->inputs.items[index] : NO_TENSOR)
#define APPLY(op, ...) APPLY_LIKE(op, NULL, __VA_ARGS__)
#define APPLY_LIKE(op, like, ...)                                                                  \
    build_node(b, op, like, (const int[]){__VA_ARGS__}, COUNT_OF(((const int[]){__VA_ARGS__})))
#define APPLY_WITH(op, name, value, ...)                                                           \
    APPLY_LIKE(op, (Node[]){build_attribute(b, name, value)}, __VA_ARGS__)

// Makes `tensor` that output of the original, if the model uses it.
void build_output(Builder *b, int output, int tensor);

int build_constant(Builder *b, ElementType type, Shape shape, const void *elements); // copies them
int build_number(Builder *b, ElementType type, double value);
int build_real(Builder *b, double value);   // a float32
int build_whole(Builder *b, int64_t value); // an int64
int build_list(Builder *b, const int64_t *values, int count);

// 0, 1, 2... as int64, with `trailing_axes` more axes of size 1.
int build_count(Builder *b, int64_t count, int trailing_axes);

int build_cast(Builder *b, int tensor, ElementType type);
int build_reshape(Builder *b, int tensor, Shape shape);
int build_expand(Builder *b, int tensor, Shape shape);
int build_transpose(Builder *b, int tensor, const int *order);
int build_move_axis(Builder *b, int tensor, int from, int to);
int build_slice(Builder *b, int tensor, int axis, int64_t first, int64_t end, int64_t step);
int build_pad(Builder *b, int tensor, int axis, int64_t before, int64_t after, double value);
int build_reduce(Builder *b, const char *op, int tensor, Axes axes, bool keeps_axes);

// The fields of a row that is defined by other operators.
#define COMPOSITE(row_name, fewest_inputs, most_inputs, rule)                                      \
    .name = (row_name), .min_inputs = (fewest_inputs), .max_inputs = (most_inputs), .expand = (rule)
