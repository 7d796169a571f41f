// A strided convolution over three or four channels, as a network's first layer is. Padding each
// pixel to a vector would more than double its work, so two neighbouring pixels share one.
#pragma once

#include "ir/operators/windows/window.h"

// For a Conv of one group, with constant weights and bias.
bool is_stem(Lowering *lowering, const Call *call, const Window *window);
void lower_stem(Lowering *lowering, const Call *call, const Window *window, Affine affine);
