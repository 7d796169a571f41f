// The state of one import, and its steps in order.
#pragma once

#include "compiler/frontend/import/import.h"
#include "compiler/frontend/import/lengths/lengths.h"
#include "compiler/frontend/import/protobuf/functions.h"
#include "compiler/frontend/import/wiring.h"

// What all the graphs of a model share.
typedef struct {
    Functions functions;
    bool *pattern_has_matched; // by the source's node precisions
    Lengths lengths;
} Whole;

// There is one for the model's graph, and one for each branch or function that is read inside it.
typedef struct Importer Importer;
struct Importer {
    const ModelSource *source;
    const Onnx__GraphProto *onnx;
    int opset;
    Wiring wiring;
    Arena *scratch; // lasts as long as the import
    Notices *notices;
    Graph *graph;
    Whole *whole;

    Importer *outer;               // NULL for the model's own graph
    const Function *function;      // if this is its body; else a branch sees the names of `outer`
    const Onnx__NodeProto *caller; // in `outer`
    const char *prefix;            // of its nodes' names
    Precision precision;           // of those that no pattern names
};

// Changes the stored graph as the source's cuts and bound inputs ask.
MUST_CHECK Status import_apply_options(const ModelSource *source, Onnx__GraphProto *graph);

// The options, each after a space, that end the model just before the operators that it lacks, and
// before `refused`, which may be NULL. NULL if nothing is computed before them, or far too much.
const char *import_suggest_cut(const Importer *importer, const Onnx__NodeProto *refused);

// One failure lists every needed operator that the table lacks.
MUST_CHECK Status import_check_operators(const Importer *importer);
const Operator *operator_of(const Onnx__NodeProto *node, Arena *scratch); // or NULL
bool import_knows(const Importer *importer, const Onnx__NodeProto *node);

// Adds the graph's inputs, with their open dimensions fixed.
MUST_CHECK Status import_inputs(Importer *importer);

// All the needed nodes, in order.
MUST_CHECK Status import_nodes(Importer *importer);

// The nodes inside an If, a Loop, a Scan or a function take its place.
MUST_CHECK Status import_loop(Importer *importer, const Onnx__NodeProto *stored, const Node *node);
MUST_CHECK Status import_scan(Importer *importer, const Onnx__NodeProto *stored, const Node *node);
MUST_CHECK Status import_branch(Importer *importer, const Onnx__NodeProto *stored,
                                const Node *node);
MUST_CHECK Status import_call(Importer *importer, const Onnx__NodeProto *stored, const Node *node,
                              const Function *function);

// For those: imports the graph that is that attribute of the caller, on these inputs. Its nodes'
// names start with `prefix`.
MUST_CHECK Status import_body(Importer *outer, const Onnx__NodeProto *caller, const char *attribute,
                              const Node *node, const char *prefix, Ints inputs, Ints *out_outputs);

// Makes the tensors the caller's outputs.
MUST_CHECK Status import_hand_out(Importer *outer, const Onnx__NodeProto *caller, const Node *node,
                                  Ints tensors);

// As import_resolve(), by its name.
const Onnx__AttributeProto *import_attribute(const Importer *importer,
                                             const Onnx__NodeProto *stored, const char *name);

// What a node's attribute stands for, which in a function may be the caller's; NULL if nothing.
const Onnx__AttributeProto *import_resolve(const Importer *importer,
                                           const Onnx__AttributeProto *attribute);

// The definition that a name has here or further out, and whose it is; NULL if there is none.
Definition *import_find(Importer **importer, const char *name);

// The tensor of an input, an imported node's output, or an initializer, which loads on first use.
MUST_CHECK Status import_tensor(Importer *importer, const char *name, int *out_tensor);

// Says how to fix at compile time what `stored` needs to know, or to cut the model before it.
MUST_CHECK Status import_refuse_unknown(const Importer *importer, const Onnx__NodeProto *stored,
                                        const Node *node, int tensor);

const char *import_way_to_cut(const Importer *importer, const Onnx__NodeProto *stored);

bool is_standard_domain(const char *domain);

// graph_add_node(), for any node of the model's.
MUST_CHECK Status add_node_with_lengths(Importer *importer, const Onnx__NodeProto *stored,
                                        Node node);

// After the model's own outputs.
MUST_CHECK Status add_count_outputs(Importer *importer);
