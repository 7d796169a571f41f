// The analytic model of codegen/device/plain and codegen/device/steps.
#include "search/costs/tally.h"

#include "ir/schedule/block_tiles.h"
#include "search/costs/block_work.h"

static void tally_reduce(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    const Step *step = tally->step;
    const Variant *tile = &tally->tiling->tile;
    double slices = 32.0 * tally->warps * LANES / (tile->rows * tile->columns);
    double terms = ceil(tally->depth / slices);
    bool is_batched = step->combiner == COMBINE_SUM && step->input.is_vector;
    bool is_plain = tiling_has_plain_epilogue(tally->machine->program, step, tally->tiling);
    double instructions =
        (is_plain ? 40 : 140) + terms * (is_batched ? 22 : 25 + access_instructions(&step->input));
    double trips = (is_batched ? ceil(terms / 8) : terms) + (step->second.buffer != NO_BUFFER);
    tally->head = trip_cycles(gpu);
    tally->body = (trips - 1) * trip_cycles(gpu) + alone_cycles(tally, instructions);
    tally->core = issue_cycles(tally, instructions + 15 * log2(slices));
    double elements = tally->rows * tally->columns * tally->depth;
    tally_access(tally, &step->input, elements, elements);
    tally->tail = (log2(slices) + 1) * (BARRIER_CYCLES + gpu->shared_latency_cycles);
    tally->tail += tally_epilogue(tally);
}

static void tally_plain_norm(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    double vectors = tally->columns / LANES, threads = 32.0 * tally->warps;
    double width = fmin(32, exp2(fmax(ceil(log2(vectors * 32 * LANES / MOST_PLAIN_NORM_COLUMNS)),
                                      floor(log2(threads / tally->tiling->tile.rows)))));
    double rounds = ceil(tally->rows * fmax(width, 1) / threads);
    double instructions = 220 + 30 * ceil(vectors / fmax(width, 1));
    double elements = tally->rows * tally->columns;
    tally_access(tally, &tally->step->input, elements, elements);
    tally_access(tally, &tally->step->output, elements, elements);
    tally->early_bytes = 8 * tally->columns;
    tally->l2_bytes += tally->early_bytes;
    tally->setup = alone_cycles(tally, 100);
    tally->head = trip_cycles(gpu);
    tally->core = issue_cycles(tally, rounds * instructions);
    tally->body = rounds * (alone_cycles(tally, instructions) + 10 * gpu->shared_latency_cycles);
}

static void tally_runs(Tally *tally) {
    const Gpu *gpu = tally->machine->gpu;
    const Step *step = tally->step;
    const Variant *tile = &tally->tiling->tile;
    const int taps = step->window[1].taps, stride = step->window[1].stride;
    const int channels = RUN_CHANNELS(taps), outputs = RUN_OUTPUTS(stride);
    const int64_t width = step->extent[WIDTH_AXIS];
    bool splits_runs = tile->rows % width && (width % outputs || tile->rows % outputs);
    double runs = ceil(tile->rows * (double)runs_per_row(step) / (double)width) + splits_runs;
    double threads_across = (double)tile->columns / channels;
    double slots = floor(32 * tally->warps / threads_across), rounds = ceil(runs / slots);
    double warps = ceil(fmin(runs, slots) * threads_across / 32);
    double warp_runs = fmax(runs * threads_across / 32, (rounds - 1) * warps + 1);

    double loads = taps * ((outputs - 1) * stride + taps), sums = outputs * channels;
    double instructions = 60 + sums * taps * taps + loads * (channels + 4.5) +
                          sums * formula_instructions(step) / LANES;
    // Each slot's pixel is in lines of its own.
    double lines =
        fmax(32 / threads_across, 1) + fmin(threads_across, 32) * channels * 2 / LINE_BYTES / 2;
    tally->l1_cycles = warp_runs * (loads + outputs) * lines;
    tally->early_bytes = tally->columns * (2 * taps * taps + 4);
    tally->l2_bytes = tally->early_bytes + (window_pixels(tally) + 2 * tally->rows) *
                                               fmax(2 * tally->columns, 2 * SECTOR_BYTES);
    tally->core = 1.15 * warp_runs * instructions / SCHEDULERS;
    tally->setup = trip_cycles(gpu) + issue_cycles(tally, 110 + taps * taps * (channels + 3));
    tally->head = trip_cycles(gpu) + 60 + warps * loads * lines / 2;
    tally->body = (rounds - 1) * trip_cycles(gpu) +
                  rounds * instructions * fmax(1.3, 1.1 * ceil(warps / SCHEDULERS));
}

static void tally_generally(Tally *tally) {
    const Step *step = tally->step;
    double trips = 1, instructions = access_instructions(&step->input), pixels = tally->rows;
    if (step->kind == STEP_POOL || step->kind == STEP_DEPTHWISE) {
        trips = ceil(step->window[0].taps / 3.0) * ceil(step->window[1].taps / 3.0);
        instructions = 30 + 80 * trips + tally->depth * (step->kind == STEP_POOL ? 30 : 60);
        pixels = window_pixels(tally);
    } else if (step->kind == STEP_RESAMPLE) {
        trips = 1 + tally->depth / 4;
        instructions = 30 + 25 * tally->depth;
    } else if (step->kind == STEP_LOOKUP || step->kind == STEP_GATHER ||
               step->kind == STEP_NORMALIZE) {
        trips = step->kind == STEP_NORMALIZE ? 1 : 2;
        instructions += 40;
    } else if (!has_block_tile(step) && step->kind != STEP_MAP) { // a tap or an update at a time
        trips = 1 + tally->depth / 2;
        instructions += 50 * tally->depth;
    }
    if (tiling_has_plain_epilogue(tally->machine->program, step, tally->tiling)) {
        instructions = step->kind == STEP_POOL ? 40 + 110 * trips : instructions;
        trips = step->kind == STEP_POOL  ? trips
                : step->kind == STEP_MAP ? fmax(0.4, 1 / passes(tally))
                                         : 1;
    }
    double latency = trip_cycles(tally->machine->gpu);
    tally->head = latency;
    tally->core = issue_cycles(tally, passes(tally) * instructions);
    if (!has_block_tile(step))
        tally_access(tally, &step->input, pixels * tally->columns,
                     tally->rows * tally->depth * tally->columns);
    tally->body =
        (passes(tally) * trips - 1) * latency + alone_cycles(tally, passes(tally) * instructions);
    BlockWork work = block_work(step, &tally->tiling->tile, tally->warps, tally->depth);
    tally->core += issue_cycles(tally, work.instructions);
    tally->l2_bytes += work.l2_bytes;
    tally->body += work.trips * latency + alone_cycles(tally, work.instructions);
    tally->body += tally_epilogue(tally);
}

void tally_vectors(Tally *tally) {
    const Program *program = tally->machine->program;
    const Step *step = tally->step;
    if (step->kind == STEP_REDUCE)
        tally_reduce(tally);
    else if (step->kind == STEP_NORMALIZE &&
             tiling_has_plain_epilogue(program, step, tally->tiling))
        tally_plain_norm(tally);
    else if (tiling_run_shape(program, step, tally->tiling))
        tally_runs(tally);
    else
        tally_generally(tally);
}
