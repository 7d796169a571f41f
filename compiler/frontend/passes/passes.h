// Rewrites that make a graph cheaper to run and leave its results alone. Each takes linear time.
// The graph's inputs and outputs keep their order, names, types and shapes, but not their indices.
#pragma once

#include "ir/graph/graph.h"

typedef struct {
    const char *name; // as --dump-after takes it
    void (*run)(Graph *);
    Status (*may_fail)(Graph *); // in place of `run`
} Pass;

extern const Pass graph_passes[]; // in order, and then one with no name

MUST_CHECK Status run_pass(const Pass *pass, Graph *graph);
MUST_CHECK Status run_passes(Graph *graph);

// Readers take the input of a node that changes nothing. Such a node stays, as an Identity, only
// where it gives a graph input or output a second name as an output.
void remove_identities(Graph *graph);

// Layer norm, RMS norm and softmax that an exporter spelt out become one node each.
MUST_CHECK Status fuse_normalizations(Graph *graph);

// MatMul, Softmax and MatMul, with any scales and masks between, become one node.
MUST_CHECK Status fuse_attention(Graph *graph);

// A convolution with one 1x1 filter, of a softmax, becomes a Mul and a ReduceSum.
MUST_CHECK Status expand_soft_argmaxes(Graph *graph);

// Where fp16 was asked for, a layer with a weight beyond it runs in tf32. That, and any other
// constant so large, gets a notice.
void mind_ranges(Graph *graph);

// A product with a constant matrix becomes a Gemm, which can take a bias.
void convert_matmuls(Graph *graph);

// Each BatchNormalization becomes a Mul and an Add.
MUST_CHECK Status expand_batch_normalizations(Graph *graph);

// Mul, Div, Add and Sub by a constant for each channel move into the weights and bias of the Conv,
// ConvTranspose or Gemm before them.
void fold_scales(Graph *graph);

// A Pad of zeros moves into the Conv or AveragePool that reads it.
MUST_CHECK Status fold_pads(Graph *graph);

// A Concat that takes all the parts of a tensor in order takes that tensor instead, whose layer can
// then write it in place. A Slice that is one input of a Concat becomes an Identity of that input.
MUST_CHECK Status rejoin_parts(Graph *graph);

// A threshold that masks a suppression's scores becomes its own. A reshape of what is gathered from
// a vector moves to the indices, so that the pointwise nodes after it fuse with the Gather.
MUST_CHECK Status shorten_selections(Graph *graph);

// Drops the nodes and tensors that no output needs.
void remove_dead_code(Graph *graph);
