// The method `resident`: a product whose whole input, a patch, fits in shared memory. That is most
// layers at batch 1, where a task is short and its latency is what counts.
//
// Every warp takes all the rows, so no two share a weight. Each then streams its own through a ring
// of stages, and the main loop has no block barrier. Whatever the ring holds arrives during the
// wait.
#pragma once

#include "tiles/parts/products/patch.cuh"
#include "tiles/parts/products/product.cuh"

// A turn is one depth tile: 64 of the task's channels at one tap. Planes take turns in rotation.
template <class Warp> struct WeightRing {
    static constexpr int LINES = Warp::FRAGMENTS_N * 16, STAGE_BYTES = LINES * LINE_BYTES;
    static constexpr int LINES_PER_COPY = 32 / CHUNKS_PER_LINE;
    const int stages, turns, tiles_per_tap, step_tiles_per_tap, tile_stride;
    const Divisor by_chunks_per_tap;
    const unsigned first_stage;
    Address weights;
    int columns_left;

    DEVICE WeightRing(const Job &job)
        : stages(job.step.stages), turns(job.step.split_depth / DEPTH_TILE),
          tiles_per_tap(job.step.patch_chunks / CHUNKS_PER_LINE),
          step_tiles_per_tap(tiles_per_tap * job.step.splits),
          tile_stride(job.step.weights.strides[WIDTH_AXIS]),
          by_chunks_per_tap(job.step.by_patch_chunks),
          first_stage(shared_address(workspace) + threadIdx.x / 32 * stages * STAGE_BYTES) {
        const int column = job.task.first_column + Warp::first_column();
        weights = address_of_item(batch_address(job.step.weights, job.task) + column * LINE_BYTES +
                                      own_offset(),
                                  job.task.split * tiles_per_tap, tile_stride);
        columns_left = columns_from(job.step, column) - own_offset() / LINE_BYTES;

        int turn = Warp::plane();
#pragma unroll 1
        for (int stage = 0; stage < stages && turn < turns; stage++, turn += Warp::PLANES)
            load_stage(first_stage + stage * STAGE_BYTES, turn);
        commit_copies();
        if (job.task.prefetches_weights)
            prefetch(turn, columns_from(job.step, column));
    }

    DEVICE unsigned end_of_rings() const {
        return shared_address(workspace) + Warp::THREADS / 32 * stages * STAGE_BYTES;
    }

    // Of the first chunk that this lane copies, from the warp's first.
    static DEVICE unsigned own_offset() {
        return Warp::column_of(Warp::lane() / CHUNKS_PER_LINE) * LINE_BYTES +
               Warp::lane() % CHUNKS_PER_LINE * CHUNK_BYTES;
    }

    // Leaves the tap's number in `turn`.
    DEVICE int peel_tile(int &turn) const {
        const int tap = quotient(turn * CHUNKS_PER_LINE, by_chunks_per_tap);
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
        for (; turn < turns; turn += Warp::PLANES) {
#pragma unroll
            for (int line = Warp::lane(), i = 0; i < LINES; i += 32, line += 32) {
                if (line < min(LINES, columns))
                    prefetch_to_l2(weights_of(turn) - own_offset() + line * LINE_BYTES);
            }
        }
    }

    // The warp holds all that it needs of `stage`, which is refilled. Returns the next, landed.
    DEVICE unsigned leave(unsigned stage, int turn) const {
        if (turns > stages * Warp::PLANES) {
            __syncwarp();
            if (turn + stages * Warp::PLANES < turns)
                load_stage(stage, turn + stages * Warp::PLANES);
            commit_copies();
            wait_for_copies_in_ring(stages);
            __syncwarp();
        }
        return stage == first_stage + (stages - 1) * STAGE_BYTES ? first_stage
                                                                 : stage + STAGE_BYTES;
    }
};

template <int OPERAND, int ROWS, int COLUMNS, int WARPS_N, int WARPS_K, int AHEAD>
struct ResidentTile {
    using Warp = WarpTile<OPERAND, ROWS, COLUMNS, 1, WARPS_N, WARPS_K>;
    static constexpr bool TAKES_ROUNDS = false, OVERLAPS_EPILOGUE = false;
    const WeightRing<Warp> ring; // first, so that the weights travel while the patch is worked out
    const Patch<Warp> patch;

    DEVICE ResidentTile(const Job &job)
        : ring(job), patch(job, ring.end_of_rings(), job.task.split * job.step.patch_chunks * LANES,
                           Warp::lane() / 16 * CHUNK_BYTES) {}

    DEVICE void load_inputs(const Job &job) const {
        patch.load_any(job.step);
    }

    DEVICE void find_rows(int turn, unsigned (&out_rows)[Warp::FRAGMENTS_M]) const {
        const int tile = ring.peel_tile(turn);
        typename Patch<Warp>::Tap tap = patch.tap(turn);
        tap.offset += tile * LINE_BYTES;
        UNROLLED (m, Warp::FRAGMENTS_M)
            out_rows[m] = patch.row(m, tap);
    }

    // Of a turn's four sixteens, the inputs are loaded one ahead and the weights AHEAD, on into the
    // next turn. So the first weights reach registers while the patch is still on its way.
    DEVICE void multiply(const Job &, Warp &warp, int) const {
        constexpr int FRAGMENTS_K = DEPTH_TILE / 16;
        const int turns = ring.turns;
        int turn = Warp::plane();
        unsigned stage = ring.first_stage, rows[Warp::FRAGMENTS_M];
        uint4 held_inputs[2][Warp::FRAGMENTS_M] = {}, held_weights[AHEAD][Warp::FRAGMENTS_N] = {};
        const auto hold_inputs = [&](bool exists, int k) {
            UNROLLED (m, Warp::FRAGMENTS_M)
                load_matrices_if(exists, rows[m] + k * 2 * CHUNK_BYTES, held_inputs[k % 2][m]);
        };
        const auto hold_weights = [&](bool exists, int k) {
            const unsigned lines = Warp::advance_k(stage + Warp::place_in_weights(0, 0), k);
            UNROLLED (n, Warp::FRAGMENTS_N)
                load_matrices_if(exists, lines + n * 16 * LINE_BYTES, held_weights[k % AHEAD][n]);
        };
        find_rows(turn, rows);
        wait_for_copies<1>();
        __syncwarp();
        UNROLLED (k, AHEAD)
            hold_weights(turn < turns, k);
        wait_for_copies<0>();
        __syncthreads(); // the patch has landed
        hold_inputs(turn < turns, 0);
#pragma unroll 1
        for (; turn < turns; turn += WARPS_K) {
            const bool has_next = turn + WARPS_K < turns;
            UNROLLED (k, FRAGMENTS_K) {
                if (k + 1 == FRAGMENTS_K)
                    find_rows(turn + WARPS_K, rows);
                hold_inputs(k + 1 < FRAGMENTS_K || has_next, (k + 1) % FRAGMENTS_K);
                warp.multiply_add(held_inputs[k % 2], held_weights[k % AHEAD]);
                if (k + AHEAD == FRAGMENTS_K)
                    stage = ring.leave(stage, turn);
                hold_weights(k + AHEAD < FRAGMENTS_K || has_next, (k + AHEAD) % FRAGMENTS_K);
            }
        }
    }
};

template <class Kernel, int... SHAPE, class Turn>
DEVICE bool run_resident(const Job &job, Turn &turn) {
    return multiply_tile<Kernel, ResidentTile<SHAPE...>>(job, turn);
}
