// What the methods on the warpgroups of sm_90a share: the host's side of warpgroup.cuh.
#pragma once

#include "tiles/parts/products/product.h"

enum { WGMMA_ROWS = 64, LEAST_WGMMA_STAGES = 3, MOST_WGMMA_STAGES = 8 };

// NULL for a valid tile. The second is for one whose warps fill their own stages.
const char *warpgroup_fault(const Tile *tile, KernelShape shape);
const char *warpgroup_pipeline_fault(const Tile *tile, KernelShape shape);

// Whether the search should try these methods on the problem.
bool suits_warpgroups(const TilingList *out);

// Those of a thread that a tile may plan on.
int warpgroup_registers(const TileLimits *limits);

// Of a task whose main loop needs `loop_bytes`.
int64_t warpgroup_shared_bytes(const Problem *problem, const Tile *tile, int64_t loop_bytes);

// For one stage: the tensor cores' cycles, and the passes through shared memory that feed them.
double warpgroup_cycles(const Work *work);
double warpgroup_passes(const Tile *tile);
