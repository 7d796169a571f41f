// The geometry of a patch: the input pixels that a tile's windows cover, which the methods
// `resident` and `diagonal` copy to shared memory. codegen/device/products/patch.cuh has the code.
#pragma once

#include "ir/program/program.h"

// Whether every tile's windows cover one range of pixels.
bool has_patches(const Program *program, const Step *step);

// Whether each row's window is just the pixel of the same number, and those are evenly spaced.
bool step_is_pointwise(const Step *step);

int64_t patch_pixel_pitch(const Step *step); // in elements; -1 where pixels are not evenly spaced

// How many pixel numbers a row and an image take up. Padded, they are the fewest that put a row's
// first window on the banks after those of the row before's last.
typedef struct {
    int64_t row, image;
} PatchLayout;

PatchLayout patch_layout(const Step *step, bool is_padded);
bool patch_needs_padding(const Step *step);

int64_t patch_pixels(const Step *step, int tile_rows, bool is_padded); // the most in any tile
