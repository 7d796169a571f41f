// How a method offers its tilings to the search.
#pragma once

#include "ir/schedule/method.h"

// What a tiling has to fit, and what the search has been told to do without.
typedef struct {
    KernelShape shape;
    int sm_count;
    int registers;      // of a thread
    int shared_bytes;   // of a block
    bool is_own_kernel; // whose code need serve no other layer
    bool has_wgmma;
    bool lacks_splits, lacks_rounds, lacks_pipelines, lacks_padding;
} TileLimits;

struct TilingList {
    const TileMethod *method;
    const Problem *problem;
    TileLimits limits;
    Arena *arena;
    Tilings tilings;
};

// Offers the tile with each number of splits that is worth trying.
void offer_tile(TilingList *out, Tile tile);

// For a tile that depends on the splits:
//
//     for (int splits = 1; splits; splits = next_splits(out, splits))
//         offer_tiling(out, tile_for(splits), splits);
void offer_tiling(TilingList *out, Tile tile, int splits);
int next_splits(const TilingList *out, int splits);

// For a method in which each thread takes whole vectors: tiles of 1 to 32 for a thread.
void offer_vector_tiles(const Problem *problem, TilingList *out);

// Tiles whose sides are powers of two, with up to 16 rows for each warp.
void offer_power_of_two_tiles(const Problem *problem, TilingList *out);
const char *power_of_two_fault(const Tile *tile);
