// Attention's two products on a warpgroup. The tensor cores read queries, keys and values from
// shared memory, once for 64 queries, which leaves the warps' instructions to the softmax.
#pragma once

#include "tiles/attention/kernel.cuh"
#include "tiles/parts/device/wgmma.cuh"

template <int VALUE_COLUMNS> struct WarpgroupAttention {
    static constexpr int KEYS = WGMMA_KEYS, COLUMNS = VALUE_COLUMNS, QUERIES = 64;

    // A spare row after each column of chunks spreads the copies over the banks.
    struct Rows : CoreMatrices {
        int rows, chunks;

        DEVICE Rows(unsigned start, int rows, int chunks)
            : CoreMatrices{start, unsigned(rows + 1) * CHUNK_BYTES}, rows(rows), chunks(chunks) {}
        DEVICE unsigned end() const {
            return at(0, chunks);
        }
    };

    static DEVICE void publish_copies() {
        fence_for_products();
    }

    static DEVICE void add_scores(float (&scores)[KEYS / 8][4], const Rows &queries,
                                  int first_query, const Rows &keys, int first_key) {
        pin(scores);
        // ptxas serialises the products unless it can see that the loop runs at least once.
        int chunk = 0;
#pragma unroll 1
        do {
            open_products();
            start_product(scores, queries.from(first_query & -QUERIES, chunk),
                          keys.from(first_key, chunk));
            commit_products();
        } while ((chunk += 2) < keys.chunks);
        wait_for_products<0>();
        pin(scores);
    }

    static DEVICE void add_values(float (&sums)[COLUMNS / 8][4],
                                  const float (&weights)[KEYS / 8][4], const Rows &values,
                                  int first_key) {
        uint4 left[KEYS / 16];
        UNROLLED (k, KEYS / 16)
            left[k] = as_left_fragment(weights[2 * k], weights[2 * k + 1]);
        pin(sums);
        open_products();
        UNROLLED (k, KEYS / 16)
            start_transposed_product(sums, left[k], values.from(first_key + 16 * k, 0));
        commit_products();
        wait_for_products<0>();
        pin(sums);
    }
};

template <class Kernel, int COLUMNS, class Turn>
DEVICE bool attend_by_wgmma(const Job &job, Turn &turn) {
    return attend<Kernel, WarpgroupAttention<COLUMNS>>(job, turn);
}
