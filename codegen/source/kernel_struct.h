// The struct that tiles/parts/device/task.cuh takes: what one kernel has to be able to run.
#pragma once

#include "codegen/formulas/formulas.h"
#include "ir/schedule/schedule.h"

// Its members, for steps of one block shape. Variants are numbered as they first appear.
void emit_kernel_members(Text *text, const Program *program, const Formulas *formulas,
                         const StepChoice *choices, int count);
