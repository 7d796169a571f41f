// The precision `auto`: fp16 wherever that gives the model's answer. Rules on the graph widen what
// needs its bits, and trial runs on the CPU then scale or widen whatever else falls short.
#pragma once

#include "ir/graph/graph.h"

typedef struct {
    int node;
    Precision precision;
} Widening;

// The tensor is kept multiplied by 2 to this power.
typedef struct {
    int tensor, exponent;
} Scaling;

// A run fails unless the input's largest magnitude is zero or within these limits.
enum { ALL_INPUTS = -1 };
typedef struct {
    int input; // its place among the graph's, or ALL_INPUTS for the largest of any
    double low, high;
} InputRange;

// What the trials have decided. A bundle's folder keeps it, since trials need not repeat to the bit
// on another machine.
typedef struct {
    uint64_t structure; // a hash of the graph whose nodes and tensors it numbers
    ARRAY(Widening) widenings;
    ARRAY(Scaling) scalings;
    ARRAY(InputRange) ranges;
} PrecisionPlan;

// A tensor, and all that share its elements, as bytes. A byte less the zero point counts steps.
typedef struct {
    int tensor;
    double step;
    int zero_point;
} Quantizer;

// What the precision `int8` has decided. It applies to the graph that the plan has made.
typedef struct {
    uint64_t structure; // as in a plan; 0 for none
    ARRAY(Quantizer) quantizers;
} Quantization;

// Inputs as the model will meet them.
typedef struct {
    const char *name;
    const void *
        *inputs; // in the graph's order and the host form; NULL for one that is to be seeded
    int input_count;
    bool is_telling; // set for the few that are worth keeping for later weights
} InputSample;

typedef struct {
    ARRAY(InputSample) samples; // seeded inputs stand in where there are none
    PrecisionPlan plan;         // it stays if it fits the graph and passes the trials
    Quantization quantization;  // its choice of tensors stays if it fits the graph
    bool is_settled;            // it stays if it fits the graph, with no trial
    Arena *arena;               // for a new plan
} PrecisionChoice;

bool wants_int8(const Graph *graph);

// For a graph that has been through the passes. It adds notices of what it did, and why.
MUST_CHECK Status choose_precision(Graph *graph, PrecisionChoice *choice,
                                   void (*progress)(const char *message));
