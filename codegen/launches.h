// The records of runtime/format.h that launch a kernel for each step.
#pragma once

#include "codegen/tables/layout.h"
#include "runtime/format.h"

typedef struct {
    ARRAY(BundleLaunch) launches; // with no names yet
    Ints steps;                   // of the launches
    ARRAY(StepLaunch) arguments;
    ARRAY(BundlePatch) patches;
    ARRAY(uint32_t) barriers;
} Launches;

Launches launches_of(const Layout *layout, Arena *arena);
