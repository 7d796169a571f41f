// What activations cost DRAM. L2 evicts what was used longest ago, so a tensor is lost to the other
// data that passes between two uses of it: its own model's, and that of the models beside it.
#pragma once

#include "search/costs/machine.h"

// Of a step's rows, with the usual count of items.
double present_share(const Problem *problem);

// All that a group reads and writes, weights too.
double touched_bytes(const Problem *problem);

// Inputs that are read back, and outputs that are written back before their place is used again.
double activation_dram_bytes(const Machine *machine, const Problem *problem);
