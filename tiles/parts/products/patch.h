// A patch is the input pixels that a tile's windows cover, copied to shared memory once. This is
// the host's side of patch.cuh. `channels` are those of each pixel that one task copies.
#pragma once

#include "tiles/parts/products/product.h"

static inline int64_t window_taps(const Step *step) {
    return (int64_t)step->window[0].taps * step->window[1].taps;
}

// Whether every tile's windows cover one range of pixels.
bool has_patches(const Problem *problem);

// For methods that copy a patch one line of 64 channels at a time, and the constant weights
// likewise.
bool has_patches_of_lines(const Problem *problem);
const char *line_splits_fault(const Step *step, const Tiling *tiling);

// Whether gaps after the rows would keep the lanes of an ldmatrix off each other's banks.
bool wants_padding(const TilingList *out);

int64_t patch_pixels(const Step *step, int tile_rows, bool is_padded); // the most in any tile
int64_t patch_bytes(const Step *step, const Tile *tile, int channels);
void describe_patch(const Problem *problem, const Tiling *tiling, int channels, DeviceStep *device);

// The set-up and the copy, which nothing overlaps.
typedef struct {
    double channels, real_channels;
    double copy_instructions; // for a chunk of an unpadded patch
    double weight_bytes;
} PatchWork;

void count_patch(Work *work, PatchWork counts);
