// The roles of a group's steps, and the sizes of its tiles.
#pragma once

#include "tiles/gate/sizes.h"
#include "tiles/parts/groups/layers.h"

// NULL for those that the group lacks. `scaling` is the excitation or the map.
typedef struct {
    const Step *squeeze, *excite, *scaling, *projection;
    const Access *image, *vector; // that the scaling and the first step read
    int64_t pixels;               // of an image
} GateLayers;

GateLayers gate_layers(const Problem *problem); // of a problem that is supported
bool supports_gate(const Problem *problem);
Gate gate_of(const Problem *problem, const Tiling *tiling, KernelShape shape);
int64_t gate_vector_pitch(const Problem *problem); // from one image's to the next
