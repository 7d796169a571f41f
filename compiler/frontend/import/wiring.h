// How an ONNX graph's names connect: what defines each, which the outputs need, and in what order
// the needed nodes can run.
#pragma once

#include "compiler/frontend/import/protobuf/message.h"
#include "ir/graph/graph.h"

// Where a name is defined twice, the earlier kind wins: old models list initializers as inputs.
typedef enum { FROM_INITIALIZER, FROM_SPARSE_INITIALIZER, FROM_INPUT, FROM_NODE } Origin;

typedef struct {
    const char *name;
    Origin origin;
    int index; // in the ONNX graph's list of that kind
    bool is_needed;
    int tensor; // in our graph, once it is there; else NO_TENSOR
} Definition;

typedef ARRAY(const char *) Names;

typedef struct {
    Names *reads; // by node: its inputs, and the names here that the graphs inside it read
    ARRAY(Definition) definitions; // sorted by name
    Ints order;                    // of the needed nodes; the file's own, if that is topological
} Wiring;

// Refuses cycles, and needed names that have two definitions or, unless the graph lies inside
// another, none.
MUST_CHECK Status wiring_trace(const Onnx__GraphProto *graph, bool is_inside, Arena *arena,
                               Wiring *out_wiring);

Definition *wiring_find(const Wiring *wiring, const char *name); // NULL if there is none

// The node's name, else its first output's.
const char *onnx_node_name(const Onnx__NodeProto *node);
