// One model as ONNX means it: tensors with static shapes, and nodes in topological order. Layout,
// precision and tiles come later, in ir/program and ir/schedule.
#pragma once

#include "ir/graph/layout/shape.h"
#include "ir/graph/precision.h"
#include "support/core/array.h"

enum { NO_TENSOR = -1, NO_NODE = -1 };

// The values are those of ONNX's TensorProto.DataType.
typedef enum {
    TYPE_F32 = 1,
    TYPE_U8 = 2,
    TYPE_I8 = 3,
    TYPE_U16 = 4,
    TYPE_I16 = 5,
    TYPE_I32 = 6,
    TYPE_I64 = 7,
    TYPE_BOOL = 9,
    TYPE_F16 = 10,
    TYPE_F64 = 11,
    TYPE_U32 = 12,
    TYPE_U64 = 13,
    TYPE_BF16 = 16,
    TYPE_F8_E4M3 = 17,
    TYPE_F8_E4M3_UZ = 18,
    TYPE_F8_E5M2 = 19,
    TYPE_F8_E5M2_UZ = 20,
    TYPE_U4 = 21,
    TYPE_I4 = 22,
    TYPE_F4_E2M1 = 23,
    TYPE_U2 = 25,
    TYPE_I2 = 26,
} ElementType;

bool type_is_float(ElementType type);
bool type_is_signed(ElementType type);
bool type_is_minifloat(ElementType type);    // a float of 8 bits or fewer
bool type_is_wide_integer(ElementType type); // a float cannot hold all its values
const char *type_name(ElementType type);     // "float32"
bool type_is_known(int64_t onnx_data_type);
int type_bits(ElementType type);          // as stored in an ONNX file
size_t type_bytes(ElementType type);      // in a buffer, where no two elements share a byte
size_t type_host_bytes(ElementType type); // of one element in the host form below

// What `value` becomes in an integer type: it wraps, and a bool is 0 or 1.
int64_t type_wrap(ElementType type, int64_t value);

// Between the host form below and the type's own bytes, `type_bytes` for each element.
void type_decode(ElementType type, const void *bytes, int64_t count, void *out_elements);
void type_encode(ElementType type, const void *elements, int64_t count, void *out_bytes);

// On the host, elements are row-major: `double` for float64, `float` for the other floating types,
// and `int64_t` for the rest.
typedef struct {
    const char *name;
    ElementType type;
    Shape shape;
    void *data;   // a constant's elements; NULL for what is only known at run time
    int producer; // NO_NODE for inputs and constants
} Tensor;

// Constants may share their elements, so these are never changed in place.
size_t tensor_host_bytes(const Tensor *tensor);

// Element number `index` of a tensor with data, whatever its type.
static inline double tensor_element(const Tensor *tensor, int64_t index) {
    if (tensor->type == TYPE_F64)
        return ((const double *)tensor->data)[index];
    if (tensor->type == TYPE_F32 || type_is_float(tensor->type))
        return ((const float *)tensor->data)[index];
    return tensor->type == TYPE_U64 ? (double)((const uint64_t *)tensor->data)[index]
                                    : (double)((const int64_t *)tensor->data)[index];
}

// For a floating type.
static inline void tensor_set(const Tensor *tensor, int64_t index, double value) {
    if (tensor->type == TYPE_F64)
        ((double *)tensor->data)[index] = value;
    else
        ((float *)tensor->data)[index] = (float)value;
}

// One element of any type.
typedef struct {
    double real;
    int64_t integer; // 0 for a floating type
} Scalar;

Scalar tensor_scalar(const Tensor *tensor); // its first

// Rounds the elements of a floating tensor to what its own type holds.
void tensor_round_to_type(const Tensor *tensor);

// -1, 0 or 1, for two integers in the host form.
static inline int integer_order(ElementType type, int64_t a, int64_t b) {
    return type == TYPE_U64 ? ((uint64_t)a > (uint64_t)b) - ((uint64_t)a < (uint64_t)b)
                            : (a > b) - (a < b);
}

typedef enum {
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
} AttributeKind;

// A single int or float is a list of one.
typedef struct {
    const char *name;
    AttributeKind kind;
    int count;
    const int64_t *ints;
    const float *floats;
    const char *string;
    const Tensor *tensor;
} Attribute;

typedef struct Operator Operator;

typedef struct {
    const Operator *op;
    const char *name; // the model's name for it, else its first output's
    int opset;
    Ints inputs, outputs; // tensors; NO_TENSOR where an optional one is left out
    ARRAY(Attribute) attributes;
    Precision precision;
    bool is_automatic; // the compiler may raise its precision, and scale its tensors
    bool may_be_quantized;
} Node;

typedef ARRAY(Node) Nodes;
typedef ARRAY(const char *) Notices;

bool node_is(const Node *node, const char *operator_name);

// graph_add_node() has checked each attribute's kind, so reading one cannot fail.
const Attribute *node_attribute(const Node *node, const char *name); // NULL if absent
int64_t node_int(const Node *node, const char *name, int64_t fallback);
float node_float(const Node *node, const char *name, float fallback);
const char *node_string(const Node *node, const char *name, const char *fallback);

// Each adds the attribute or replaces it. The values are copied; `name` and `string` are not.
void node_set_ints(Arena *arena, Node *node, const char *name, const int64_t *ints, int count);
void node_set_float(Arena *arena, Node *node, const char *name, float value);
void node_set_string(Arena *arena, Node *node, const char *name, const char *string);

typedef struct {
    const char *name;
    Arena *arena;
    ARRAY(Tensor) tensors;
    Nodes nodes;
    Nodes written_nodes; // as graph_add_node() got them, before any was expanded or folded
    Ints inputs, outputs;
    size_t folded_bytes;    // spent so far on constants computed from others
    double folded_work;     // likewise, in the unit of operator_work()
    double stored_elements; // of the constants in the model's file, which earn it more work
    Notices notices;        // what the user should know about how it is computed
} Graph;

// Adds an input (`data` NULL) or a constant, and returns its index.
int graph_add_tensor(Graph *graph, const char *name, ElementType type, Shape shape, void *data);

// Checks the node's inputs and attributes, and gives its outputs (made by graph_add_tensor) their
// types and shapes. Where the outputs are known already, they become constants and no node is
// added. The node's lists of inputs and outputs are copied.
MUST_CHECK Status graph_add_node(Graph *graph, Node node);

// The same, but a failure does not name the node.
MUST_CHECK Status graph_add_bare_node(Graph *graph, Node node, Arena *scratch);

// Counts a constant that is not in the file against the limit on those.
MUST_CHECK Status graph_count_folded(Graph *graph, const Tensor *constant);

// Adds the notice, unless the graph has it already.
PRINTF_LIKE(2) void graph_note(Graph *graph, const char *format, ...);

// A copy in `arena` whose nodes and tensors can be changed. It shares the constants' elements.
Graph graph_copy(const Graph *graph, Arena *arena);

// A pass rewrites a graph by taking all its nodes out and putting back, in order, those that stay.
Nodes graph_take_nodes(Graph *graph);
void graph_keep_node(Graph *graph, Node node); // no checks: its tensors are as they were

// For each tensor, how many node inputs and graph outputs name it.
int *graph_count_uses(const Graph *graph, Arena *arena);

// One line for each input, node and output.
const char *graph_text(const Graph *graph, Arena *arena);
