// A convolution with a window, on the warpgroups of sm_90a, that reads each input pixel once.
#include "tiles/parts/products/patch.h"
#include "tiles/parts/products/warpgroup.h"

enum { LEAST_TAPS = 3, LOOP_REGISTERS = 48, REGISTERS_PER_FRAGMENT = 12 };

static bool supports(const Problem *problem) {
    return has_patches_of_lines(problem) && window_taps(problem->step) >= LEAST_TAPS;
}

static int64_t one_patch_bytes(const Step *step, const Tile *tile) {
    return round_up(patch_bytes(step, tile, DEPTH_TILE), LINE_BYTES);
}

static int64_t tile_bytes(const Problem *problem, const Tile *tile, int splits) {
    int patches = problem->step->channels > DEPTH_TILE * splits ? 2 : 1;
    return warpgroup_shared_bytes(problem, tile,
                                  (int64_t)tile->stages * tile->columns * LINE_BYTES +
                                      patches * one_patch_bytes(problem->step, tile));
}

static void offer(TilingList *out, Tile tile) {
    const TileLimits *limits = &out->limits;
    int registers = accumulators(&tile) + LOOP_REGISTERS +
                    REGISTERS_PER_FRAGMENT * tile.rows / tile.warps_m / FRAGMENT;
    if (warpgroup_fault(&tile, limits->shape) || tile.warps_k > 1 ||
        registers > warpgroup_registers(limits))
        return;
    tile.is_padded = wants_padding(out);
    for (int splits = 1; splits; splits = next_splits(out, splits)) {
        tile.stages = (int)min_i64(MOST_WGMMA_STAGES, window_taps(out->problem->step) + 2);
        while (tile.stages > LEAST_WGMMA_STAGES &&
               tile_bytes(out->problem, &tile, splits) > limits->shared_bytes)
            tile.stages--;
        offer_tiling(out, tile, splits);
    }
}

static void candidates(const Problem *problem, TilingList *out) {
    if (suits_warpgroups(out))
        for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    if (tile->warps_k != 1 || tile->stages > window_taps(problem->step) + 2)
        return "its warps do not share the depth, and it has at most two more stages than taps";
    const char *found = line_splits_fault(problem->step, tiling);
    return found ? found : warpgroup_pipeline_fault(tile, shape);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return tile_bytes(problem, &tiling->tile, tiling->splits);
}

static void cost(Work *work) {
    const Gpu *gpu = work->gpu;
    const Tile *tile = &work->tiling->tile;
    double stages = work->depth / DEPTH_TILE, patches = stages / (double)window_taps(work->step);
    double ahead = tile->stages - 2, weight_bytes = work->columns * LINE_BYTES;
    count_patch(work, (PatchWork){DEPTH_TILE, DEPTH_TILE, 8, 0});
    double patch_cycles = work->core;

    // One stage of the main loop, whose products overlap most of the rest.
    double tensor = warpgroup_cycles(work), copies = tile->columns / (4.0 * work->warps);
    double instructions = 70 + 4 * copies + 0.8 * tile->rows / work->warps;
    double shared = warpgroup_passes(tile) + tile->columns * LINE_PASSES;
    double busiest = fmax(fmax(tensor, 1.1 * shared), issue_cycles(work, 1.3 * instructions));
    double serial = fmax(busiest, alone_cycles(work, instructions)) + 4 * BARRIER_CYCLES;
    double arrival = fmax(weight_bytes / gpu->l2_bytes_per_sm_cycle,
                          (weights_trip_cycles(work) + 1.5 * busiest) / ahead);

    work->body = stages * fmax(serial, arrival) + (patches - 1) * patch_cycles +
                 2 * gpu->shared_latency_cycles;
    work->core = stages * busiest + patches * patch_cycles;
    work->l2_bytes = patches * work->l2_bytes + stages * weight_bytes;
    work->early_bytes = ahead * weight_bytes;
    work->setup += alone_cycles(work, ahead * (20 + 4 * copies));
    count_product_tail(work, 14);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    return product_variant(
        problem,
        (Variant){"run_wgmma_patch", .arguments = {tile->rows, tile->columns, tile->stages}});
}

static void describe(const Problem *problem, const Tiling *tiling, DeviceStep *device) {
    describe_patch(problem, tiling, DEPTH_TILE, device);
    device->pixels.patch_bytes = (int)one_patch_bytes(problem->step, &tiling->tile);
    device->pixels.patch_count = problem->step->channels / DEPTH_TILE / tiling->splits;
}

const TileMethod wgmma_patch_method = {
    .name = "wgmma_patch",
    .word = "wgmma_patch",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = PRODUCT_OPERANDS,
    .parts = HAS_WARPS | HAS_SPLITS | HAS_PADDING | HAS_STREAMING,
    .is_optional = true,
    .learned_id = 5,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe,
};
