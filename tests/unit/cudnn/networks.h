// Two tiny networks that have, between them, every kind of call and every fused activation.
#pragma once

#include "tests/unit/cudnn/replay.h"

// Residual blocks, pools, a concatenation and a classifier.
Graph classic_network(Random *random, Arena *arena);
// Depthwise and grouped convolutions, squeeze and excitation, and the mobile activations.
Graph mobile_network(Random *random, Arena *arena);

// With zero points at the end of the range, at zero and elsewhere.
Graph quantized_network(Random *random, Arena *arena);

Models both_networks(Arena *arena);
