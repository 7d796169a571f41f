// Attention as one tile, whose scores never leave registers.
#include "tiles/attention/sizes.h"
#include "tiles/parts/products/planes.h"

enum { WGMMA_QUERIES = 64, LEAST_WGMMA_COLUMNS = 32, WGMMA_REGISTERS = 168 };

static void candidates(const Problem *problem, TilingList *out) {
    offer_power_of_two_tiles(problem, out);
    const TileLimits *limits = &out->limits;
    if (!limits->has_wgmma || !limits->is_own_kernel || limits->registers < WGMMA_REGISTERS)
        return;
    for (int rows = WGMMA_QUERIES; rows <= 16 * limits->shape.warps; rows *= 2)
        for (int columns = LEAST_WGMMA_COLUMNS; columns <= ATTENTION_COLUMNS; columns *= 2)
            offer_tile(out, (Tile){rows, columns, .uses_wgmma = true});
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    if (tile->columns < 16 || tile->columns > ATTENTION_COLUMNS)
        return "attention's tile has 16 to 64 columns";
    if (tile->uses_wgmma && (tile->rows < WGMMA_QUERIES || tile->columns < LEAST_WGMMA_COLUMNS))
        return "with wgmma, attention's tile is at least 64x32";
    return planes_fault(tile, 1, shape);
}

static int warp_keys(const Tile *tile) {
    return tile->uses_wgmma ? WGMMA_KEYS : ATTENTION_KEYS;
}

static int64_t rows_bytes(const Tile *tile, int64_t rows, int64_t columns) {
    int64_t chunks = round_up(columns, 16) / LANES;
    return VECTOR_BYTES * (rows * chunks + (tile->uses_wgmma ? chunks : rows));
}

// The queries, and one or two stages of keys and values. The sums are then staged in their place.
static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    int planes = plane_count(tile, 1, shape.warps), keys = planes * warp_keys(tile);
    int depth = problem->step->channels, stages = step_depth(problem->step) > keys ? 2 : 1;
    int64_t stage_bytes = rows_bytes(tile, keys, depth) + rows_bytes(tile, keys, tile->columns);
    return max_i64(rows_bytes(tile, tile->rows, depth) + stages * stage_bytes,
                   planes_bytes(tile, planes));
}

static void cost(Work *work) {
    const Step *step = work->step;
    const Tile *tile = &work->tiling->tile;
    double keys = work->depth, at_once = warp_keys(tile), width = step->channels + tile->columns,
           rounds = ceil(keys / (at_once * plane_count(tile, 1, work->warps)));
    double copies = width / 8.0 * at_once * 16 / tile->rows / 32;
    double round = (tile->uses_wgmma ? 370 : 230 + width) + 12 * copies +
                   2.5 * at_once * is_present(&step->mask);
    double bytes = 2 * (tile->rows * step->channels + keys * width);
    count_vector_tile(work, (VectorWork){access_instructions(&step->input), 1,
                                         .staging = {350 + rounds * round, 1 + rounds / 2, bytes}});
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return tiling->tile.uses_wgmma
               ? (Variant){"attend_by_wgmma", .arguments = {tiling->tile.columns}}
               : (Variant){.run = "attend_tile"};
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    device->staged_pitch += STAGING_SKEW;
    device->has_mask = is_present(&problem->step->mask);
}

const TileMethod attention_method = {
    .name = "attention",
    .word = VECTORS_WORD,
    .kinds = BIT(STEP_ATTENTION),
    .operand_types = BIT(OPERAND_F16),
    .parts = HAS_WGMMA,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
