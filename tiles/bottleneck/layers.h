// The roles of a group's steps, and the geometry of its tiles.
#pragma once

#include "tiles/bottleneck/sizes.h"
#include "tiles/parts/groups/layers.h"

// NULL for those that the group lacks. It has a projection or a mean, never both.
typedef struct {
    const Step *expansion, *filter, *projection, *mean;
} Layers;

Layers bottleneck_layers(const Problem *problem); // with no filter if it has another form
bool supports_bottleneck(const Problem *problem);
bool ends_in_bytes(const Problem *problem, const Step *filter);

Bottleneck bottleneck_of(const Problem *problem, const Tiling *tiling, KernelShape shape);
int bottleneck_input_chunks(const Layers *layers, const Bottleneck *bottleneck);

void bottleneck_cost(Work *work);
