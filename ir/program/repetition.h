// What turns a model's steps into a part of a pipeline, after they have been lowered for one item
// and one run. Each function works on the program's last model.
#pragma once

#include "ir/program/program.h"

// A first axis of 1 becomes `items`, and any other shape gains an axis.
MUST_CHECK Status shape_with_items(Shape shape, int items, Shape *out_shape);

// Repeats every step for each item, on one copy of the weights. `is_per_item` is by input, and all
// items share the others.
MUST_CHECK Status repeat_over_items(Program *program, const bool *is_per_item);

// Makes the steps that read `buffer` read `feeder` instead, which starts with the same elements.
void redirect_readers(Program *program, int buffer, int feeder);

// Gives the steps their phases, with about as much work in each. All that comes from outside the
// model is read in the first, and the outputs are written in the last.
void spread_over_runs(Program *program);
