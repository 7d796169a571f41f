#include "ir/schedule/tiling.h"

#include "ir/schedule/method.h"
#include "support/numbers.h"

enum { MAX_ROUNDS = 256, MAX_TILE_SIDE = 1 << 14 };

Status kernel_shape_check(KernelShape shape) {
    if (shape.warps != 4 && shape.warps != 8)
        return FAIL("a block has 4 or 8 warps, not %d", shape.warps);
    if (shape.blocks_per_sm < 1 || shape.warps * (int64_t)shape.blocks_per_sm > 16)
        return FAIL("an SM holds 1 to %d such blocks, not %d", 16 / shape.warps,
                    shape.blocks_per_sm);
    return OK;
}

int tiling_most_splits(const Step *step) {
    bool is_sum = step->kind == STEP_MATMUL ||
                  (step->kind == STEP_REDUCE && step->combiner <= COMBINE_SUM_OF_EXPS);
    return is_sum && !step->has_64_bit_lanes
               ? (int)min_i64(ceil_div(step_depth(step), DEPTH_TILE), MOST_SPLITS)
               : 1;
}

int64_t tiling_split_depth(const Step *step, const Tiling *tiling) {
    return round_up(ceil_div(step_depth(step), tiling->splits), DEPTH_TILE);
}

static int64_t strips_per_batch(const Step *step, const Tiling *tiling) {
    return ceil_div(step_rows(step) / step_batches(step), tiling->tile.rows);
}

static int64_t tiles_per_strip(const Step *step, const Tiling *tiling) {
    int64_t across =
        tiling->tile.width ? ceil_div(step->extent[WIDTH_AXIS], tiling->tile.width) : 1;
    return across * ceil_div(step_stored_columns(step), tiling->tile.columns);
}

static const char *unwanted_part(const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    unsigned parts = tiling->method->parts;
    if (!(parts & HAS_WARPS) && (tile->warps_m || tile->warps_n || tile->warps_k || tile->stages))
        return "has no layout of warps and no stages";
    if (!(parts & HAS_SPLITS) && tiling->splits > 1)
        return "takes 1 split for this step";
    if (tiling->is_flagged && tiling->splits == 1)
        return "is flagged only where it has several splits";
    if (!(parts & HAS_ROUNDS) && tile->rounds > 1)
        return "takes 1 round";
    if (!(parts & HAS_WIDTH) && tile->width)
        return "has no width";
    if (!(parts & HAS_SPECIALIZATION) && tile->is_specialized)
        return "is never specialized";
    if (!(parts & HAS_WGMMA) && tile->uses_wgmma)
        return "has no choice of wgmma";
    if (!(parts & HAS_PADDING) && tile->is_padded)
        return "is never padded";
    return !(parts & HAS_STREAMING) && tiling->is_streamed ? "is never streamed" : NULL;
}

static Status check_tile(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const TileMethod *method = tiling->method;
    const Tile *tile = &tiling->tile;
    const char *fault = unwanted_part(tiling);
    if (fault)
        return FAIL("the method %s %s", method->word, fault);
    if (tile->rounds > MAX_ROUNDS || tile->rows != tile_rounds(tile) * round_rows(tile))
        return FAIL("a tile takes up to %d rounds, which share its rows equally", MAX_ROUNDS);
    if (tile->rows < 1 || tile->columns < LANES || tile->columns % LANES ||
        round_rows(tile) > MAX_TILE_SIDE || tile->columns > MAX_TILE_SIDE)
        return FAIL("a tile's sides are at most %d, and its columns a multiple of %d",
                    MAX_TILE_SIDE, LANES);
    fault = method->fault ? method->fault(problem, tiling, shape) : NULL;
    return fault ? FAIL("%s", fault) : OK;
}

Status tiling_check(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Step *step = problem->step;
    if (!method_supports(tiling->method, problem))
        return FAIL("the method %s cannot run this %s", tiling->method->name,
                    problem_word(problem));
    Storage storage = buffer_of(problem->program, &step->input)->storage;
    if (tiling->splits > 1 && storage != STORAGE_F16 && storage != STORAGE_F32 &&
        storage != STORAGE_QUANTIZED)
        return FAIL("splits are added as floats, so a sum of integers or doubles takes 1");
    if (tiling->splits < 1 || tiling->splits > tiling_most_splits(step))
        return FAIL("this step takes 1 to %d splits", tiling_most_splits(step));
    TRY(check_tile(problem, tiling, shape));
    bool splits_pixels = tiling->earlier_steps && step->kind == STEP_REDUCE; // as its method says
    if (!splits_pixels &&
        tiling_split_depth(step, tiling) * (tiling->splits - 1) >= step_depth(step))
        return FAIL("the last of %d splits would have nothing to sum", tiling->splits);
    int64_t strips = strips_per_batch(step, tiling) * step_batches(step);
    if (strips * tiles_per_strip(step, tiling) * tiling->splits > MAX_TASKS)
        return FAIL("the tile is too small: it makes more than %d tasks", MAX_TASKS);
    if (tiling->strips_per_band < 1 || tiling->strips_per_band > strips)
        return FAIL("a band holds 1 to %d strips", (int)strips);
    return OK;
}

TileGrid tile_grid(const Step *step, const Tiling *tiling) {
    if (is_grouped(tiling))
        return (TileGrid){0};
    TileGrid grid = {.strips_per_batch = (int)strips_per_batch(step, tiling),
                     .tiles_per_strip = (int)tiles_per_strip(step, tiling)};
    grid.strips = grid.strips_per_batch * (int)step_batches(step);
    grid.tasks_per_strip = grid.tiles_per_strip * tiling->splits;
    grid.tasks_per_band = grid.tasks_per_strip * tiling->strips_per_band;
    grid.tasks = grid.tasks_per_strip * grid.strips;
    grid.bands = (int)ceil_div(grid.strips, tiling->strips_per_band);
    return grid;
}

Span strip_rows(const Step *step, const Tiling *tiling, int strip) {
    int64_t batch_rows = step_rows(step) / step_batches(step);
    int64_t per_batch = strips_per_batch(step, tiling), batch = strip / per_batch;
    int64_t first = batch * batch_rows + strip % per_batch * tiling->tile.rows;
    return (Span){first, min_i64(first + tiling->tile.rows, (batch + 1) * batch_rows)};
}

Span band_strips(const Step *step, const Tiling *tiling, int band) {
    int64_t first = (int64_t)band * tiling->strips_per_band;
    int64_t strips = strips_per_batch(step, tiling) * step_batches(step);
    return (Span){first, min_i64(first + tiling->strips_per_band, strips)};
}

Span band_rows(const Step *step, const Tiling *tiling, int band) {
    Span strips = band_strips(step, tiling, band);
    return (Span){strip_rows(step, tiling, (int)strips.first).first,
                  strip_rows(step, tiling, (int)strips.end - 1).end};
}

int tiling_shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const TileMethod *method = tiling->method;
    return method->shared_bytes
               ? (int)min_i64(method->shared_bytes(problem, tiling, shape), 1 << 30)
               : 0;
}

int64_t tiling_split_bytes(const Step *step, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    bool is_narrow = tile->width && step->kind != STEP_REDUCE;
    int64_t rows = is_narrow ? tile->rows / step->extent[WIDTH_AXIS] * tile->width : tile->rows;
    return tiling->splits > 1 ? rows * tile->columns * 4 : 0;
}

int64_t tiling_partial_bytes(const Step *step, const Tiling *tiling) {
    return tiling->splits > 1 ? tile_grid(step, tiling).tasks * tiling_split_bytes(step, tiling)
                              : 0;
}
