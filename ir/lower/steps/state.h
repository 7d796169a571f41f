// What the files of this folder share while one graph is lowered.
#pragma once

#include "ir/lower/steps/steps.h"

// Pointwise nodes that run as one formula, in the epilogue of `anchor` if there is one.
typedef struct {
    Ints members; // in the graph's order; the last is the root, whose output is stored
    int anchor;   // or NO_NODE
} Chain;

typedef struct {
    Chain *chains;     // by node; empty but for roots
    bool *is_absorbed; // by node: it runs as part of a later node's chain
} Fusion;

// The operands that a chain may bring to an anchor, whose own formula may use the rest.
enum { CHAIN_OPERANDS = 2 };

// A constant of one element becomes a number in a formula, not an operand.
bool is_literal(const Tensor *tensor);

typedef struct {
    Storage storage;
    bool is_wanted_as_image; // a convolution or pooling reads it
    bool is_from_image;      // it has the axes of one that a convolution or pooling made
    bool is_only_an_output;  // so it is written straight there, in the output's type
    bool is_quantized;       // a byte could store it, whether or not one does
    int zero_point;          // of that byte
} Format;

// Both are by tensor. The second changes the formats of quantised tensors.
Format *choose_formats(const Graph *graph, Arena *arena);
// With `prefers_signed`, a tensor that int8 can hold has its zero in the middle of a byte's range.
void choose_quantized_formats(const Graph *graph, bool prefers_signed, Arena *arena,
                              Format *formats);
Storage constant_storage(const Tensor *constant);
Storage port_storage(ElementType type);

Fusion fuse_epilogues(const Graph *graph, const int *uses, const Format *formats, bool may_repeat,
                      Arena *arena);

typedef struct {
    View view, destination, image;          // each with NO_BUFFER until there is one
    Weights *packed[2][OPERAND_TYPE_COUNT]; // a constant's, by whether it is transposed
} Value;

struct Lowering {
    const Graph *graph;
    Program *program;
    Arena *scratch;
    const int *uses;       // by tensor
    const Format *formats; // by tensor
    Value *values;         // by tensor
    const char *name;      // of the node at hand, for its steps and buffers
    Precision precision;   // of that node
    bool is_double;        // it works on float64
    bool takes_bytes;      // it reads its first input as quantised bytes
    bool checks_input;     // it is a CheckRange
    const Chain *chain;    // to be fused after that node; NULL once it has been
    const Node *scaling;   // a Mul of that chain which the node has applied itself, or NULL
    Status refusal;
};

static inline Model *lowered_model(const Lowering *lowering) {
    return &lowering->program->models.items[lowering->program->models.count - 1];
}

int add_buffer(Lowering *lowering, BufferKind kind, Storage storage, int64_t elements);
View new_arena_view(Lowering *lowering, const Shape *shape, int inner_axis, Storage storage);
int add_tensor_buffer(Lowering *lowering, int tensor, int64_t elements); // in its format
View new_tensor_view(Lowering *lowering, int tensor, const Shape *shape, int inner_axis);
View constant_view(Lowering *lowering, const Tensor *tensor, Shape shape, int inner_axis);
View tensor_view(Lowering *lowering, int index);
void lower_copy(Lowering *lowering, View from, View to); // nothing where they coincide

// Gives the model its inputs and outputs, and lists the views of the latter.
MUST_CHECK Status add_ports(Lowering *lowering, View *out_outputs);
MUST_CHECK Status fill_outputs(Lowering *lowering, const View *outputs);

void work_on(Lowering *lowering, const char *name);
MUST_CHECK Status take_refusal(Lowering *lowering);

// The tensor that the node's result ends up as, once the chain has been applied.
int final_tensor(const Lowering *lowering, const Call *call);

// Lowers the pending chain as a step of its own.
void lower_chain(Lowering *lowering);
