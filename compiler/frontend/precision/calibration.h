// The precision `int8`: runs the samples on the CPU, gives each family of tensors its quantiser,
// and leaves those in fp16 that cost the outputs far more than they save.
#pragma once

#include "compiler/frontend/precision/precision.h"

MUST_CHECK Status check_int8_samples(const Graph *graph, const PrecisionChoice *choice);

// With `is_settled`, the choice's quantisers stay if they fit the graph.
MUST_CHECK Status quantize_layers(Graph *graph, PrecisionChoice *choice, bool is_settled,
                                  void (*progress)(const char *message));
