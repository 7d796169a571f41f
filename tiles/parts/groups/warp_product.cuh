// A warp's share of a product whose factors are both in shared memory.
#pragma once

#include "tiles/parts/groups/layers.cuh"

// Each vector is a fragment of 16 x 16, and each of its words two columns: see row() and column().
template <int ROWS = WARP_ROWS, int COLUMNS = WARP_COLUMNS, bool TAKES_BYTES = false>
struct WarpProduct {
    static constexpr int DOWN = ROWS / 16, ACROSS = COLUMNS / 16, VECTORS = DOWN * ACROSS;
    Vector sums[VECTORS];
    int whole_sums[VECTORS][2][4] = {}; // of bytes, until scale()

    static DEVICE int row(int vector, int word) {
        return 16 * (vector / ACROSS) + 8 * (word % 2) + threadIdx.x % 32 / 4;
    }
    static DEVICE int column(int vector, int word) {
        return 16 * (vector % ACROSS) + 8 * (word / 2) + threadIdx.x % 4 * 2;
    }
    // The row whose address this lane gives to ldmatrix, and whether for the later eight terms.
    static DEVICE int loaded_row(int m) {
        return 16 * m + threadIdx.x % 16;
    }
    static DEVICE bool loads_later_chunk() {
        return threadIdx.x & 16;
    }

    DEVICE void start_from(int bias, bool has_bias) {
        UNROLLED (n, ACROSS)
            UNROLLED (half, 2) {
                const float2 pair =
                    load_shared_floats(in_workspace(bias + 4 * column(n, 2 * half)));
                UNROLLED (m, DOWN)
                    UNROLLED (i, 4)
                        sums[m * ACROSS + n][4 * half + i] = !has_bias ? 0.0f
                                                             : i % 2   ? pair.y
                                                                       : pair.x;
            }
    }

    template <class Sum>
    static DEVICE void add_fragment(Sum (&halves)[2][4], uint4 rows, uint4 columns) {
        multiply_add_16x8x16(halves[0], rows, columns.x, columns.y);
        multiply_add_16x8x16(halves[1], rows, columns.z, columns.w);
    }

    // A turn is sixteen terms, and load(m, turn) gives a fragment of the rows. The loads of a turn
    // are under way during the mma of the one before.
    template <bool IS_UNROLLED, class Load>
    DEVICE void multiply(int weights, int pitch, int turns, Load load) {
        const unsigned lane = threadIdx.x % 32,
                       from = in_workspace(weights + (lane % 8 + lane / 16 * 8) * pitch +
                                           (lane & 8) * 2);
        struct Fragments {
            uint4 rows[DOWN], columns[ACROSS];
        };
        const auto fetch = [&](int turn) {
            Fragments fetched;
            UNROLLED (m, DOWN)
                fetched.rows[m] = load(m, turn);
            UNROLLED (n, ACROSS)
                fetched.columns[n] = load_matrices(from + n * 16 * pitch + 32 * turn);
            return fetched;
        };
        const auto add = [&](const Fragments &held) {
            UNROLLED (m, DOWN)
                UNROLLED (n, ACROSS) {
                    if constexpr (TAKES_BYTES)
                        add_fragment(whole_sums[m * ACROSS + n], held.rows[m], held.columns[n]);
                    else
                        add_fragment((float(&)[2][4])sums[m * ACROSS + n].lanes, held.rows[m],
                                     held.columns[n]);
                }
        };
        Fragments held = fetch(0);
#pragma unroll(IS_UNROLLED ? 128 : 1)
        for (int turn = 1; turn < turns; turn++) {
            const Fragments next = fetch(turn);
            add(held);
            held = next;
        }
        add(held);
    }

    // For sums that started from zero. The scales lie so many columns after the bias.
    DEVICE void scale(int bias, bool has_bias, int columns) {
        UNROLLED (n, ACROSS)
            UNROLLED (half, 2) {
                const unsigned at = in_workspace(bias + 4 * column(n, 2 * half));
                const float2 added = has_bias ? load_shared_floats(at) : float2{},
                             factors = load_shared_floats(at + 4 * columns);
                UNROLLED (m, DOWN)
                    UNROLLED (i, 4) {
                        float &sum = sums[m * ACROSS + n][4 * half + i];
                        sum = fmaf(TAKES_BYTES ? float(whole_sums[m * ACROSS + n][half][i]) : sum,
                                   i % 2 ? factors.y : factors.x, i % 2 ? added.y : added.x);
                    }
            }
    }

    // Both factors have rows of one pitch. Rows past the last repeat it.
    template <bool IS_UNROLLED>
    DEVICE void multiply_rows(int matrix, int first_row, int rows, int weights, int pitch,
                              int turns) {
        unsigned from[DOWN];
        UNROLLED (m, DOWN)
            from[m] = in_workspace(matrix + min(first_row + loaded_row(m), rows - 1) * pitch +
                                   loads_later_chunk() * CHUNK_BYTES);
        multiply<IS_UNROLLED>(weights, pitch, turns,
                              [&](int m, int turn) { return load_matrices(from[m] + 32 * turn); });
    }

    // Finishes a layer that stays in shared memory. Each word is given to keep(vector, word, bits).
    template <class Kernel, class Counts, class Keep>
    DEVICE void finish(const Job &job, int steps_back, Counts counts, Keep keep) {
        apply_layer<Kernel>(job, steps_back, sums);
        uint4 halves[VECTORS];
        round_layer<Kernel>(job, sums, halves, steps_back, counts);
        UNROLLED (vector, VECTORS)
            UNROLLED (word, 4)
                keep(vector, word, word_of(halves[vector], word));
    }

    // The same, with two bytes in each word.
    template <class Kernel, class Keep>
    DEVICE void finish_as_bytes(const Job &job, int steps_back, int zero_point, Keep keep) {
        apply_layer<Kernel>(job, steps_back, sums);
        UNROLLED (vector, VECTORS) {
            const uint4 pairs = to_byte_pairs(sums[vector], zero_point);
            UNROLLED (word, 4)
                keep(vector, word, word_of(pairs, word));
        }
    }
};
