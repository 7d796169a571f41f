// Turns a graph into steps: fuses epilogues, chooses layouts and storage types, packs weights.
#pragma once

#include "ir/program/program.h"

// Appends the graph to `program` as a model. The program keeps nothing of the graph's memory.
MUST_CHECK Status lower_graph(const Graph *graph, Program *program);

// The same, for one item and one run of a model that is to be repeated: see
// ir/program/repetition.h.
MUST_CHECK Status lower_graph_to_repeat(const Graph *graph, Repetition repetition,
                                        Program *program);

// As the first, but no gate is worked out again at each pixel that it scales: a library cannot fuse
// that.
MUST_CHECK Status lower_graph_for_libraries(const Graph *graph, Program *program);
