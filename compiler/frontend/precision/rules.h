// What the graph alone shows to need more than fp16.
#pragma once

#include "ir/graph/builder.h"
#include "ir/lower/steps/bytes.h"

// Quantised layers multiply the integers themselves, which fp16 holds exactly, and scale the sums.
MUST_CHECK Status keep_quantized_values_whole(Graph *graph);

// Between two quantised layers, the steps of the one and of the other become one factor, and a
// Saturate takes the place of the zero points and the casts.
MUST_CHECK Status simplify_quantizers(Graph *graph);

// Widens what feeds an angle, a coordinate, an index, an equality, an integer or a logarithm, and
// what carries a constant unchanged to an output.
void widen_sensitive_nodes(Graph *graph);

uint64_t structure_of(const Graph *graph); // a hash of its nodes and shapes

int build_saturate(Builder *b, int tensor, ByteRange range);

double node_multiplications(const Graph *graph, const Node *node);

// As in `node "a" and 2 more`.
const char *name_nodes(Arena *arena, const char *first, int count);
