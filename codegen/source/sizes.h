// A step's sizes as constants in its own kernel, which then has about a quarter fewer instructions
// to fetch and to run. Addresses, zero points and a formula's numbers stay in the argument.
#pragma once

#include "support/core/text.h"
#include "tiles/parts/device/tables.h"

// Statements that set them in a `step` and a `grid`.
void emit_sizes(Text *text, const StepLaunch *launch);
