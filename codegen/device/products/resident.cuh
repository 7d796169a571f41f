// The method `resident`: a product whose whole input, a patch, fits in shared memory. That is most
// layers at batch 1, where a task is short and its latency is what counts.
//
// Every warp takes all the rows, so no two share a weight. Each then streams its own through a ring
// of stages, and the main loop has no block barrier. Whatever the ring holds arrives during the
// wait.
#pragma once

#include "codegen/device/products/patch.cuh"

template <int ROWS, int COLUMNS, int WARPS_ACROSS, int WARPS_DEEP> struct ResidentTile {
    using Warp = WarpTile<ROWS, COLUMNS, 1, WARPS_ACROSS, WARPS_DEEP>;
    static constexpr bool TAKES_ROUNDS = false;
    static constexpr int LINES = COLUMNS / WARPS_ACROSS, STAGE_BYTES = LINES * LINE_BYTES;
    static constexpr int LINES_PER_COPY = 32 / CHUNKS_PER_LINE;

    // A turn is one depth tile: 64 of the task's channels at one tap. Planes take turns in
    // rotation.
    const int stages, turns, tiles_per_tap, step_tiles_per_tap, tile_stride;
    const unsigned ring;
    const Patch<Warp> patch;
    Address weights;
    int columns_left;

    DEVICE ResidentTile(const Job &job)
        : stages(job.step.stages), turns(job.step.split_depth / DEPTH_TILE),
          tiles_per_tap(job.step.patch_chunks / CHUNKS_PER_LINE),
          step_tiles_per_tap(tiles_per_tap * job.step.splits),
          tile_stride(job.step.second.strides[WIDTH_AXIS]),
          ring(shared_address(workspace) + threadIdx.x / 32 * stages * STAGE_BYTES),
          patch(job, shared_address(workspace) + Warp::THREADS / 32 * stages * STAGE_BYTES,
                job.task.split * job.step.patch_chunks * LANES, Warp::lane() / 16 * CHUNK_BYTES) {
        const int column = job.task.first_column + Warp::first_column();
        weights = address_of_item(batch_address(job.step.second, job.task) + column * LINE_BYTES +
                                      own_offset(),
                                  job.task.split * tiles_per_tap, tile_stride);
        columns_left = columns_from(job.step, column) - own_offset() / LINE_BYTES;

        int turn = Warp::plane();
#pragma unroll 1
        for (int stage = 0; stage < stages && turn < turns; stage++, turn += WARPS_DEEP)
            load_stage(ring + stage * STAGE_BYTES, turn);
        if (job.task.prefetches_weights)
            prefetch(turn, columns_from(job.step, column));
    }

    // Of the first chunk that this lane copies, from the warp's first.
    static DEVICE unsigned own_offset() {
        return Warp::column_of(Warp::lane() / CHUNKS_PER_LINE) * LINE_BYTES +
               Warp::lane() % CHUNKS_PER_LINE * CHUNK_BYTES;
    }

    // Leaves the tap's number in `turn`.
    DEVICE int peel_tile(int &turn) const {
        const int tap = quotient(turn * CHUNKS_PER_LINE, patch.by_chunks_per_pixel);
        const int tile = turn - tap * tiles_per_tap;
        turn = tap;
        return tile;
    }

    DEVICE Address weights_of(int turn) const {
        const int tile = peel_tile(turn);
        return address_of_item(weights, turn * step_tiles_per_tap + tile, tile_stride);
    }

    DEVICE void load_stage(unsigned stage, int turn) const {
        const Address from = weights_of(turn);
        const unsigned even =
            stage + swizzled(Warp::lane() / CHUNKS_PER_LINE, Warp::lane() % CHUNKS_PER_LINE);
        const unsigned odd = even ^ LINES_PER_COPY * CHUNK_BYTES;
#pragma unroll
        for (int line = 0; line < LINES; line += LINES_PER_COPY)
            copy_async((line % CHUNKS_PER_LINE ? odd : even) + line * LINE_BYTES,
                       from + Warp::column_of(line) * LINE_BYTES,
                       Warp::column_of(line) < columns_left, true);
    }

    DEVICE void prefetch(int turn, int columns) const {
#pragma unroll 1
        for (; turn < turns; turn += WARPS_DEEP) {
#pragma unroll
            for (int line = Warp::lane(), i = 0; i < LINES; i += 32, line += 32) {
                if (line < min(LINES, columns))
                    prefetch_to_l2(weights_of(turn) - own_offset() + line * LINE_BYTES);
            }
        }
    }

    DEVICE void load_inputs(const Job &job) const {
        patch.load_any(job.step);
    }

    DEVICE void find_rows(int turn, unsigned (&out_rows)[Warp::DOWN]) const {
        const int tile = peel_tile(turn);
        typename Patch<Warp>::Tap tap = patch.tap(turn);
        tap.offset += tile * LINE_BYTES;
        UNROLLED (m, Warp::DOWN)
            out_rows[m] = patch.row(m, tap);
    }

    // Each turn's addresses and first fragments are got while the one before is on the tensor cores.
    DEVICE void multiply(const Job &, Warp &warp, int) const {
        const unsigned last_stage = ring + (stages - 1) * STAGE_BYTES;
        unsigned stage = ring, rows[Warp::DOWN];
        const auto load_fragments = [&](int deep) {
            typename Warp::Fragments fragments;
            Warp::load_weights(stage + Warp::place_in_weights(0, 0), deep, fragments);
            UNROLLED (m, Warp::DOWN)
                fragments.inputs[m] = load_matrices(rows[m] + deep * 2 * CHUNK_BYTES);
            return fragments;
        };
        int turn = Warp::plane();
        find_rows(turn, rows);
        wait_for_copies<0>();
        __syncthreads(); // the patch has landed
        if (turn >= turns)
            return;

        typename Warp::Fragments fragments = load_fragments(0);
        const auto advance_to = [&](int deep) {
            const typename Warp::Fragments next = load_fragments(deep);
            warp.multiply_add(fragments);
            fragments = next;
        };
#pragma unroll 1
        for (;; turn += WARPS_DEEP) {
            UNROLLED (deep, DEPTH_TILE / 16 - 1)
                advance_to(deep + 1);
            find_rows(turn + WARPS_DEEP, rows);
            if (turn + WARPS_DEEP >= turns)
                break;
            if (turns > stages * WARPS_DEEP) {
                __syncwarp(); // every lane has read the stage
                if (turn + stages * WARPS_DEEP < turns)
                    load_stage(stage, turn + stages * WARPS_DEEP);
                commit_copies();
                wait_for_copies_in_ring(stages);
                __syncwarp();
            }
            stage = stage == last_stage ? ring : stage + STAGE_BYTES;
            advance_to(0);
        }
        warp.multiply_add(fragments);
    }
};
