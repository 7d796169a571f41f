// A step as the tile code reads it.
#pragma once

#include "tiles/parts/variant.h"

// Where a slot lies. A kernel of one step has no regions, and takes the offset as the address.
typedef struct {
    int region;
    int64_t offset_bytes;
} Location;

// All but the number of its variant, which belongs to a kernel. `locations` is by slot, and
// `formula_numbers` by step; a kernel of one step needs none.
DeviceStep describe_step(const Program *program, const StepChoice *choice,
                         const Location *locations, const int *formula_numbers);

int step_traits(const Program *program, const Step *step, const Tiling *tiling,
                const Variant *variant); // TRAIT_ bits
