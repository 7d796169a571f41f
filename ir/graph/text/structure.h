// Whether two imported graphs are the same model, but for what training changes.
#pragma once

#include "ir/graph/graph.h"

// Names the first difference in operators, attributes, wiring, types, shapes or indices, or gives
// NULL. Names do not count.
const char *structure_difference(const Graph *old, const Graph *new, Arena *arena);

// The name of an attribute of `a` that `b` lacks or has otherwise, or NULL. Of a tensor, only the
// type and shape count.
const char *other_attribute(const Node *a, const Node *b);
