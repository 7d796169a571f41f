#include "tiles/wgmma_bulk/rings.h"

#include "tiles/parts/products/patch.h"

enum { MOST_BOX_LINES = 256, SWIZZLE_LINES = 8, WINDOW_PATCHES = 2 };

Rings rings_of(const Step *step, const Tile *tile, int splits) {
    bool is_pointwise = step_is_pointwise(step);
    int64_t pixels = is_pointwise ? round_rows(tile) : patch_pixels(step, round_rows(tile), false);
    int64_t boxes = ceil_div(pixels, MOST_BOX_LINES), tiles = step->channels / DEPTH_TILE / splits;
    int64_t box_pixels = round_up(ceil_div(pixels, boxes), SWIZZLE_LINES);
    return (Rings){(int)tiles, (int)min_i64(tile->stages, tiles * window_taps(step)),
                   (int)min_i64(window_taps(step) > 1 ? WINDOW_PATCHES : tile->stages,
                                tiles * tile_rounds(tile)),
                   (int)box_pixels, (int)min_i64(boxes * box_pixels, INT32_MAX)};
}

int64_t rings_bytes(const Rings *rings, const Tile *tile) {
    int64_t padding_lines = 1;
    return LINE_BYTES * ((int64_t)rings->stages * tile->columns +
                         (int64_t)rings->patches * rings->patch_pixels + padding_lines);
}

// The input is pixels by channels. The three middle axes of the weights deal the columns in the
// order of WarpTile::column_of(), and the last runs over sets of QUAD_COLUMNS in all depth tiles.
// So the strides do not ascend, which CUTLASS relies on too.
void describe_bulk_maps(const Problem *problem, const Tiling *tiling, const DeviceStep *device,
                        TensorMaps *out_maps) {
    enum { SET_BYTES = QUAD_COLUMNS * LINE_BYTES };
    const Step *step = problem->step;
    unsigned pixels = (unsigned)(step->extent[BATCH_RANK] * device->pixels.patch_image);
    out_maps->input =
        (TensorMapSlot){.tensor = {device->input.address,
                                   {(unsigned)device->input.row_pitch},
                                   {(unsigned)step->channels / DEPTH_TILE * LINE_BYTES, pixels},
                                   {LINE_BYTES, (unsigned)device->pixels.box_pixels},
                                   .rank = 2}};
    int64_t sets =
        (step_depth(step) / DEPTH_TILE - 1) * device->weights.strides[WIDTH_AXIS] / SET_BYTES +
        step->extent[COLUMN_AXIS] / QUAD_COLUMNS;
    out_maps->weights = (TensorMapSlot){
        .tensor = {device->weights.address,
                   {LINE_BYTES, 8ull * LINE_BYTES, 2ull * LINE_BYTES, SET_BYTES},
                   {LINE_BYTES, 2, 4, 4, (unsigned)sets},
                   {LINE_BYTES, 2, 4, 4, (unsigned)tiling->tile.columns / QUAD_COLUMNS},
                   .rank = 5}};
}
