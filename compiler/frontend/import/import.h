// Reads an ONNX file into a graph with static shapes, folding whatever is known at compile time.
#pragma once

#include "compiler/frontend/import/protobuf/tensor_file.h"

typedef struct {
    const char *input; // NULL stands for the model's only input
    Shape shape;
    bool is_offer; // it counts only where it fits, and where the input has no other
} ShapeChoice;

// An input that is fixed at compile time.
typedef struct {
    const char *input;
    const char *path;
    Tensor value; // what that file holds
} BoundInput;

typedef struct {
    const char *pattern; // a node's name, in which * may stand for any text
    Precision precision;
} NodePrecision;

typedef struct {
    const char *name; // the model's, as in --shape NAME:INPUT=...
    const char *path;
    ARRAY(ShapeChoice) shapes;
    ARRAY(const char *) cuts; // if there are any, these tensors are the outputs
    ARRAY(BoundInput) binds;
    Precision precision;
    ARRAY(NodePrecision) node_precisions; // of those that match a node, the last counts
    int items;                            // above 0 to import one item of a batch of so many
} ModelSource;

// Appends to `notices` what the user should know, such as an open batch that became 1.
MUST_CHECK Status import_model(const ModelSource *source, Arena *arena, Notices *notices,
                               Graph *out_graph);

// Copies a model to one self-contained file, with its external data taken in, its cuts made
// and its bound inputs fixed. Appends to `files` each file that the copy was made from.
typedef ARRAY(const char *) SourceFiles;
MUST_CHECK Status import_copy_model(const ModelSource *source, const char *copy_path, Arena *arena,
                                    SourceFiles *files);

typedef ARRAY(const char *) InputNames;
MUST_CHECK Status import_input_names(const char *path, Arena *arena, InputNames *out_names);
