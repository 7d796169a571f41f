// The analytic model of codegen/device/products.
#include "search/costs/tally.h"

#include "ir/schedule/patches.h"

static const double LINE_PASSES = 2.0 * DEPTH_TILE / SHARED_BYTES_PER_CYCLE;

static double weights_trip_cycles(const Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    return tally->tiling->is_streamed ? gpu->dram_latency_cycles : trip_cycles(gpu);
}

// Without cp.async, a warp waits for each stage that it copies.
static double copy_stall_cycles(const Gpu *gpu) {
    return gpu->architecture < 80 ? trip_cycles(gpu) : 0;
}

static void tally_gather(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    const Variant *tile = &tally->tiling->tile;
    const double threads = 32.0 * tally->warps;
    double input_copies = ceil(tile->rows * 8 / threads),
           weight_copies = ceil(tile->columns * 8 / threads);
    double fragment_lines = tile->warps_across * tile->rows + tile->warps_down * tile->columns;

    // One stage of the main loop.
    double tensor = 2.0 * tile->rows * tile->columns * DEPTH_TILE / gpu->mma_flop_per_sm_cycle;
    double shared = (fragment_lines + tile->rows + tile->columns) * LINE_PASSES;
    double copying = 35 + 8 * input_copies + 4 * weight_copies;
    double multiplying = (tile->rows * tile->columns / 32.0 + fragment_lines / 4) / tally->warps;
    double busiest = fmax(fmax(tensor, shared), issue_cycles(tally, 1.3 * copying + multiplying));
    double stage_bytes = (tally->rows + tally->columns) * LINE_BYTES;
    double stage =
        fmax(fmax(tensor, shared) + 0.5 * issue_cycles(tally, copying) + BARRIER_CYCLES + 5,
             fmax(stage_bytes / gpu->l2_bytes_per_sm_cycle,
                  weights_trip_cycles(tally) / (tile->stages - 1)));

    stage += copy_stall_cycles(gpu);

    double stages = ceil(tally->depth / DEPTH_TILE), early = fmin(stages, tile->stages - 1);
    double setup = 150 + 20 * input_copies + early * (20 + 4 * weight_copies);
    tally->setup = alone_cycles(tally, setup);
    tally->head = trip_cycles(gpu) + 60 +
                  fmax(alone_cycles(tally, 30 + 9 * input_copies), 25.0 * tile->stages);
    tally->body = stages * stage + tensor * tile->warps_deep / 8;
    tally->core = stages * busiest + tensor * tile->warps_deep / 8;
    tally->early_bytes = fmin(early, tally->depth / DEPTH_TILE) * tally->columns * LINE_BYTES;
    tally->l2_bytes = stage_bytes * tally->depth / DEPTH_TILE;
}

// Copying the patch, which nothing overlaps.
static void tally_patch(Tally *tally, double weight_bytes) {
    const Gpu *gpu = tally->machine->gpu;
    const Step *step = tally->step;
    const Variant *tile = &tally->tiling->tile;
    double channels = patch_channels(step, tile, tally->tiling->splits);
    double pixels = (double)patch_pixels(step, tile->rows, false) - (tile->rows - tally->rows);
    pixels = fmax(pixels, tally->rows);
    double bytes = 2 * pixels * channels, down = round_rows(tile) / 16.0 / tile->warps_down;
    double copying = ((tile->method == METHOD_DIAGONAL ? 8 : 12) + 14 * tile->is_padded) * 4 *
                     ceil(bytes / 16 / (4 * 32 * tally->warps));
    double setup = step_is_pointwise(step)
                       ? 170 + 5 * down
                       : 230 + down * (25 + 8 * fmax(step->window[0].taps, step->window[1].taps));
    // L2 serves half a line no faster than a whole one's share of the requests.
    tally->l2_bytes =
        2 * pixels *
            fmax(32, fmin(channels, step->kind == STEP_MATMUL ? step->channels : channels)) +
        weight_bytes;
    tally->setup = alone_cycles(tally, setup);
    tally->head = trip_cycles(gpu) + 60 + BARRIER_CYCLES +
                  fmax(tally->l2_bytes - weight_bytes, bytes / 2) / gpu->l2_bytes_per_sm_cycle;
    tally->head = fmax(tally->head, trip_cycles(gpu) + 1.5 * issue_cycles(tally, copying));
    tally->core = issue_cycles(tally, copying) * 0.5 + bytes / SHARED_BYTES_PER_CYCLE;
}

static void tally_resident(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    const Variant *tile = &tally->tiling->tile;
    double tiles = ceil(tally->depth / DEPTH_TILE), turns = ceil(tiles / tile->warps_deep);
    double weight_bytes = tiles * tally->columns * LINE_BYTES,
           early = fmin(tile->stages / turns, 1);
    tally_patch(tally, weight_bytes);

    // One warp's turn.
    double lines = (double)tile->columns / tile->warps_across;
    double fragments = tile->rows / 16.0 * lines / 16;
    double tensor = fragments * 2 * 16 * 16 * DEPTH_TILE * SCHEDULERS / gpu->mma_flop_per_sm_cycle;
    double reading = (tile->rows + lines) * LINE_PASSES, writing = lines * LINE_PASSES;
    double addressing = 22 + 5 * tile->rows / 16.0, refilling = early < 1 ? 20 + lines / 2 : 0;
    double all_turns = tiles * tile->warps_across;
    double held = fmin(all_turns, tally->warps) * writing; // read while the patch is on its way
    double shared = all_turns * (reading + (1 - early) * writing) - held;
    double busiest = fmax(shared, all_turns * tensor / SCHEDULERS);
    double lone_turn = fmax(tensor, 4 * gpu->mma_latency_cycles) + 12 + addressing +
                       LONE_WARP_CYCLES * refilling + (1 - early) * copy_stall_cycles(gpu);
    double streaming = (1 - early) * fmax(weight_bytes / gpu->l2_bytes_per_sm_cycle,
                                          turns * (weights_trip_cycles(tally) + lone_turn) /
                                              fmin(tile->stages, 4));
    tally->body = gpu->shared_latency_cycles +
                  fmax(fmax(turns * lone_turn, busiest + 0.25 * turns * lone_turn), streaming);
    tally->setup += fmax(early * weight_bytes / gpu->l2_bytes_per_sm_cycle,
                         tile->stages * alone_cycles(tally, 12 + lines / 2));
    tally->early_bytes = early * weight_bytes;
    tally->core +=
        fmax(fmax(busiest, shared + held),
             all_turns * (addressing + refilling + reading / 4 + 8 * fragments) / SCHEDULERS);
}

static void tally_diagonal(Tally *tally) {
    const Variant *tile = &tally->tiling->tile;
    tally_patch(tally, tally->depth * tally->columns * 2);
    double down = round_rows(tile) / 16.0 / tile->warps_down,
           across = tile->columns / 16.0 / tile->warps_across;
    double turns = ceil(tally->depth / DIAGONAL_TAPS), pairs = turns * DIAGONAL_TAPS / 2;
    double shared = tally->warps * pairs * across * 4 * (1 + 2 * down);
    double addressing = DIAGONAL_TAPS / 2.0 * (12 + 5 * down);
    double rounds = ceil(tally->rows / round_rows(tile));
    double aiming = (rounds - 1) * issue_cycles(tally, addressing + 60 * down);
    tally->body =
        1.5 * aiming + rounds * (fmax(shared, pairs * tally->machine->gpu->mma_latency_cycles) +
                                 60 * turns + (turns - 1) * 1.5 * issue_cycles(tally, addressing));
    tally->core +=
        aiming + rounds * fmax(shared, issue_cycles(tally, turns * addressing +
                                                               pairs * across * (5 + 4 * down)));
}

// Each round's epilogue is counted here, since the next round's loads hide behind it.
static void tally_direct(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    const Step *step = tally->step;
    const Variant *tile = &tally->tiling->tile;
    double down = round_rows(tile) / 16.0 / tile->warps_down,
           quads = (double)tile->columns / tile->warps_across / QUAD_COLUMNS;
    double rounds = ceil(tally->rows / round_rows(tile)),
           halves = ceil(2 * tally->depth / DEPTH_TILE);
    double warp_rounds = ceil(tally->rows / (16 * down)) * tile->warps_across;
    double warps = fmin(warp_rounds, tally->warps), sharing = ceil(warps / SCHEDULERS);

    // One warp's round. A load or store touches a line for each of its rows, unless they are short.
    double lines = fmin(8, fmax(2, 8.0 * step->channels * step->window[1].stride / DEPTH_TILE));
    double passes =
        halves * (2 * down * lines + 16 * quads) + 2 * down * quads * 8 * (1 + step->operand_count);
    double tensor =
        halves * down * quads * 8 * (2 * 16 * 8 * 16) * SCHEDULERS / gpu->mma_flop_per_sm_cycle;
    double loading = halves * (16 + 22 * down), multiplying = halves * quads * (4 + 8 * down);
    double finishing =
        2 * down * quads * (14 + formula_instructions(step) + 25 * step->operand_count);
    double aiming = (step_is_pointwise(step) ? 10 : 45) * down;
    double instructions = 30 + aiming + loading + multiplying + finishing;
    double busiest =
        fmax(fmax(1.25 * instructions, tensor + 0.4 * instructions) / SCHEDULERS, passes);

    double multiplied = fmax(sharing * tensor, warps * (passes - 16 * down * quads)) + 40 * halves;
    double round = fmax(multiplied + fmax(2, 1.25 * sharing) * (instructions - multiplying) * 0.75,
                        warps * busiest);
    double tiles = ceil(halves / 2), streamed = tiles * (trip_cycles(gpu) + multiplied / halves);
    tally->early_bytes = tiles * tally->columns * LINE_BYTES;
    tally->setup =
        alone_cycles(tally, 130 + aiming + tiles * (12 + 2.0 * tile->columns / tally->warps)) +
        tally->early_bytes / gpu->l2_bytes_per_sm_cycle / 2;
    tally->head = trip_cycles(gpu) + 60 + alone_cycles(tally, 16 + 22 * down);
    tally->body = (rounds - 1) * fmax(round, streamed) +
                  fmax(multiplied + sharing * (tiles - 1) * 60, streamed - trip_cycles(gpu));
    tally->tail = gpu->mma_latency_cycles +
                  fmax(finishing * fmax(2, 1.25 * sharing), warps * 16 * down * quads);
    tally->core = 1.1 * warp_rounds * busiest;
    tally->l2_bytes =
        tally->early_bytes +
        2 * (step_depth(step) > step->channels ? 2 * window_pixels(tally) : tally->rows) *
            step->channels +
        2 * tally->rows * tally->columns * (2 + step->operand_count);
}

void tally_product(Tally *tally) {
    const Variant *tile = &tally->tiling->tile;
    if (tile->method == METHOD_DIRECT) {
        tally_direct(tally);
        return;
    }
    (tile->method == METHOD_GATHER     ? tally_gather
     : tile->method == METHOD_RESIDENT ? tally_resident
                                       : tally_diagonal)(tally);
    bool is_held = variant_holds_vectors(tile) &&
                   tiling_has_plain_epilogue(tally->machine->program, tally->step, tally->tiling);
    double staging = 4.0 * tile->warps_deep * tile->rows * tile->columns / SHARED_BYTES_PER_CYCLE;
    staging *= is_held ? 0.25 : 1; // stores of half a line, or trades between lanes
    double epilogue = tally_epilogue(tally);
    tally->core += 2 * staging;
    tally->tail =
        tally->machine->gpu->mma_latency_cycles +
        (is_held ? fmax(epilogue, 4 * staging) : 2 * BARRIER_CYCLES + 2 * staging + epilogue);
}
