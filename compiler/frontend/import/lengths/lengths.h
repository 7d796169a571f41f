// Lengths that depend on the data. Such an axis has room for the most that it can hold, its real
// rows come first, and a count says how many those are. The import keeps the padding out of all
// results.
#pragma once

#include "ir/graph/builder.h"

typedef struct {
    bool is_open;
    int axis;
    int count; // an int64 scalar
    bool is_clipped;
    int unclipped; // then the count before it was cut down to the room, which is ready sooner
} Length;

// Of a tensor that is computed from lengths, such as a shape: two constants between which each of
// its elements lies.
typedef struct {
    bool is_known;
    int low, high;
} Bounds;

// Where rows were picked by a mask, the same tensor as it would be had they stayed in place.
typedef struct {
    enum {
        UNPACKED_NONE,
        UNPACKED_ROWS,    // it has all the rows, picked or not
        UNPACKED_CHOICES, // a suppression's result, whose third column counts through all the rows
        UNPACKED_PLACES,  // numbers of that column
    } kind;
    int tensor, mask;
} Unpacked;

typedef struct {
    Length length;
    Bounds bounds;
    Unpacked unpacked;
    bool pads_with_last; // as an index, its padding is -1
} Dynamic;

typedef struct {
    Graph *graph;
    Arena *scratch;
    ARRAY(Dynamic) by_tensor; // it ends after the last that has either
    Ints counts;              // that become outputs
} Lengths;

bool has_length(const Lengths *lengths, int tensor);

// One of two tensors that differ in the length of at most one axis; else NO_TENSOR.
int choose_with_lengths(Lengths *lengths, Builder *b, int condition, int yes, int no);
