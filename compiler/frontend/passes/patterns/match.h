// Looking backwards from a node for a pattern that one node can replace. The pattern's other nodes
// stay until dead code is removed.
#pragma once

#include "ir/graph/builder.h"

typedef struct {
    Graph *graph;
    const int *uses; // of the tensors that the pass began with
    int counted;
    Arena *scratch;
} Matcher;

// Returns true if it has built the node's output instead.
typedef bool Rewrite(const Matcher *matcher, Builder *b, const Node *node);
MUST_CHECK Status rewrite_nodes(Graph *graph, Rewrite *rewrite);

const Tensor *tensor_at(const Matcher *matcher, int tensor);

// What a rewrite has built in the place of a tensor, or else the tensor itself.
int behind_identities(const Matcher *matcher, int tensor);

// The node that makes the tensor, if it is such an operator; else NULL. For the second, nothing
// else may read the tensor either.
const Node *made_by(const Matcher *matcher, int tensor, const char *op);
const Node *made_only_for(const Matcher *matcher, int tensor, const char *op);

// For a node with two inputs of which one is a float constant of one element: gives that and the
// other. The constant may be the first only where the order does not matter.
bool split_scalar(const Matcher *matcher, const Node *node, int *out_other, float *out_value);

static inline int input_of(const Node *node, int index) {
    return node->inputs.items[index];
}
