// The host's side of gathering.cuh.
#pragma once

#include "tiles/parts/products/product.h"

int64_t pipeline_bytes(const Tile *tile);

// With as many stages as fit beside `other_bytes` of shared memory.
void offer_gathering_tile(TilingList *out, Tile tile, int64_t other_bytes);

const char *gathering_fault(const Problem *problem, const Tiling *tiling, KernelShape shape);

// `more_instructions` are a warp's in each stage, besides copying and multiplying.
void count_gathering(Work *work, double more_instructions);

Variant gathering_variant(const Problem *problem, const Tile *tile, const char *run);
