// The two rings in a task's shared memory: the host's side of loaders.cuh.
#pragma once

#include "tiles/parts/products/product.h"

typedef struct {
    int channel_tiles; // that each split takes
    int stages, patches;
    int box_pixels, patch_pixels; // a patch is a whole number of boxes
} Rings;

// They have no more slots than the task can fill.
Rings rings_of(const Step *step, const Tile *tile, int splits);

int64_t rings_bytes(const Rings *rings, const Tile *tile);

void describe_bulk_maps(const Problem *problem, const Tiling *tiling, const DeviceStep *device,
                        TensorMaps *out_maps);
