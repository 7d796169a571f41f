// Which tensors of a float graph can become bytes. Tensors that only move each other's elements are
// a family with one quantiser, so that concatenations and max pools stay free of arithmetic.
#pragma once

#include "compiler/frontend/precision/precision.h"

typedef struct {
    const Graph *graph;
    int *heads;              // by tensor: the first of its family, or NO_TENSOR if that stays float
    double *multiplications; // by head: of the layers that would take its bytes
} Families;

Families find_families(const Graph *graph, Arena *arena);

bool is_source_of_family(const Families *families, int tensor); // it is no move of another

// A copy of the graph in which those families pass through their quantisers, and the layers that
// read them have weights of 8 bits, with a step for each output channel.
MUST_CHECK Status quantized_graph(const Families *families, const Quantizer *quantizers, int count,
                                  Arena *arena, Graph *out_graph);

int count_quantized_layers(const Families *families, int head);
const char *first_quantized_layer(const Families *families, int head); // its name
