// Non-maximum suppression. Column 0 of a row counts the boxes that are kept, and the others name
// them. One block is all that works, so every loop has several independent turns in flight.
#pragma once

#include "tiles/selection/keys.cuh"
#include "tiles/selection/sizes.h"

struct __align__(16) Box {
    float top, left, bottom, right;

    DEVICE float area() const {
        return __fmul_rn(bottom - top, right - left);
    }
    DEVICE Box upright() const { // ONNX gives two opposite corners, in either order
        return {fminf(top, bottom), fminf(left, right), fmaxf(top, bottom), fmaxf(left, right)};
    }
    // Near the limit, where overlaps often lie, it rounds step by step as the reference does.
    DEVICE bool overlaps(const Box &other, float limit) const {
        const float height = fminf(bottom, other.bottom) - fmaxf(top, other.top);
        const float width = fminf(right, other.right) - fmaxf(left, other.left);
        const float common = __fmul_rn(height, width), both = area() + other.area() - common;
        float excess = fmaf(-limit, both, common);
        if (fabsf(excess) < 0x1p-20f * both)
            excess = divide(common, both) - limit;
        return fminf(height, width) > 0.0f && excess > 0.0f;
    }
};

DEVICE unsigned lowest_bits(int count) {
    return count < 32 ? ~(~0u << count) : ~0u;
}

struct Suppression {
    const DeviceStep &step;
    Address scores, boxes;
    int first_column, width;
    int most_kept; // that this task needs to find
    float limit;

    DEVICE Suppression(const Job &job)
        : step(job.step), first_column(job.task.first_column), width(step.tile_vectors * LANES),
          limit(step.overlap_limit) {
        const Point point = locate(step, job.task.first_row, 0);
        scores = address_of(step.input, point), boxes = address_of(step.boxes, point);
        const int columns = step.extent[COLUMN_AXIS];
        most_kept = (first_column ? min(first_column + width, columns) : columns) - 1;
    }
    DEVICE float score_at(int place) const {
        return __uint_as_float(load_4(address_of_item(scores, place, step.input.walk_stride)));
    }
    DEVICE Key key_at(int place) const {
        return key_of(score_at(place), false, true, place);
    }
    DEVICE Box corners_at(int place) const {
        float corners[4];
        UNROLLED (i, 4)
            corners[i] = __uint_as_float(load_4(address_at(
                boxes, place * step.boxes.walk_stride + i * step.parameters[CORNER_STRIDE])));
        return {corners[0], corners[1], corners[2], corners[3]};
    }
    DEVICE void stage(int column, int value) const {
        if (is_below(column - first_column, width))
            workspace[column - first_column] = __int_as_float(value);
    }

    // A bit for each of up to 32 others that it overlaps. It reads them four at a time.
    //
    // Union / intersection - 1 is at least the distances between the boxes' like edges, as shares
    // of one's height and width. That takes only adders, and leaves few for the exact test.
    template <int STRIDE>
    DEVICE unsigned overlapped(const Box &own, const Box *others, int count,
                               unsigned wanted = ~0u) const {
        const float down = limit * (own.right - own.left), across = limit * (own.bottom - own.top);
        const float allowance = (1.0f + 0x1p-12f - limit) * own.area();
        unsigned found = 0;
#pragma unroll 2
        for (int first = (count - 1) & -4; first >= 0; first -= 4) {
            UNROLLED (i, 4) {
                const Box other = others[(first + 3 - i) * STRIDE];
                const float y = fabsf(own.top - other.top) + fabsf(own.bottom - other.bottom),
                            x = fabsf(own.left - other.left) + fabsf(own.right - other.right);
                const float excess = fmaf(y, down, fmaf(x, across, -allowance));
                found = __funnelshift_l(__float_as_uint(excess), found, 1); // its sign
            }
        }
        found &= lowest_bits(count) & wanted;
#pragma unroll 1
        for (unsigned left = found; left;) {
            const int other = 31 - __clz(left);
            left ^= 1u << other;
            found ^= unsigned(!own.overlaps(others[other * STRIDE], limit)) << other;
        }
        return found;
    }
};

// The boxes that score above the limit, in shared memory. A run is 32 of them, one for each lane.
struct Candidates {
    Box boxes[SORTED_CANDIDATES];
    union {
        Key keys[SORTED_CANDIDATES];
        unsigned rivals[SORTED_CANDIDATES]; // the better ones of its run that it overlaps
    };
    int places[SORTED_CANDIDATES];
    unsigned dropped[SORTED_CANDIDATES / 32]; // by a box of an earlier run
    int count;
};
static_assert(sizeof(Candidates) == CANDIDATES_BYTES);

// A thread also keeps a bit for each of its own boxes that passes, in every THREADS-th word.
template <int THREADS>
DEVICE void find_candidates(const Suppression &row, Candidates &found, unsigned *passing) {
    const DeviceStep &step = row.step;
    const int last = step.depth - 1;
#pragma unroll 1
    for (int first = threadIdx.x; first <= last; first += 32 * THREADS, passing += THREADS) {
        float scores[32];
        UNROLLED (i, 32)
            scores[i] = row.score_at(min(first + i * THREADS, last));
        unsigned bits = 0;
        UNROLLED (i, 32)
            if (scores[i] > step.score_limit)
                bits |= 1u << i;
        *passing = bits &= lowest_bits((last - first) / THREADS + 1);
#pragma unroll 1
        for (int slot = bits ? atomicAdd(&found.count, __popc(bits)) : 0;
             bits && slot < SORTED_CANDIDATES; bits &= bits - 1)
            found.places[slot++] = first + (__ffs(bits) - 1) * THREADS;
    }
    __syncthreads();
}

// Each run is sorted by counting. A key's rank is then the sum of a binary search in every run.
// The last run is filled with keys that sort after the real ones.
template <int THREADS> DEVICE void sort_candidates(const Suppression &row, Candidates &found) {
    constexpr int SEARCHES = 4;
    const int count = found.count, end = (count + 31) & -32;
#pragma unroll 1
    for (int i = threadIdx.x; i < end; i += THREADS) {
        Key *run = found.keys + (i & -32);
        const Key key = found.keys[i] = i < count ? row.key_at(found.places[i]) : NO_KEY - i;
        __syncwarp();
        int before = 0;
        UNROLLED (other, 32)
            before += run[other] < key;
        __syncwarp();
        run[before] = key;
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < end; i += THREADS) {
        const Key key = found.keys[i];
        const Box box = row.corners_at(i < count ? unsigned(key) : 0);
        int rank = 0;
#pragma unroll 1
        for (int first = 0; first < end; first += 32 * SEARCHES) {
            UNROLLED (search, SEARCHES) {
                const unsigned run = min(first + 32 * search, end - 32) * sizeof(Key);
                unsigned at = run;
                UNROLLED (halving, 6) {
                    const unsigned half = max(16 >> halving, 1) * sizeof(Key);
                    if (((const Key *)((const char *)found.keys + at + half))[-1] < key)
                        at += half;
                }
                rank += first + 32 * search < end ? (at - run) / sizeof(Key) : 0;
            }
        }
        found.boxes[rank] = box.upright(), found.places[rank] = unsigned(key);
    }
    __syncthreads();
}

// Run by run, the warps share out the boxes kept so far, and test the run against them. Every warp
// then settles the run by itself, and adds to its own share. Returns how many are kept.
template <int THREADS> DEVICE int suppress_sorted(const Suppression &row, Candidates &found) {
    constexpr int WARPS = THREADS / 32;
    const int count = found.count, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
#pragma unroll 1
    for (int i = threadIdx.x; i - lane < count; i += THREADS)
        found.rivals[i] = row.overlapped<1>(found.boxes[i], found.boxes + i - lane, 32,
                                            i < count ? lowest_bits(lane) : 0);
    int kept = 0; // they move to the front of `boxes`
#pragma unroll 1
    for (int run = 0; run < count && kept < row.most_kept; run += 32) {
        const Box own = found.boxes[run + lane];
        unsigned hits = 0;
#pragma unroll 1
        for (int first = warp; first < kept; first += WARPS * 32)
            hits |= row.overlapped<WARPS>(own, found.boxes + first,
                                          min(unsigned(kept - first - 1) / WARPS + 1, 32));
        if (const unsigned lanes = __ballot_sync(~0u, hits); lanes && lane == 0)
            atomicOr(&found.dropped[run / 32], lanes);
        __syncthreads();

        // A lane depends only on those before it, so each round settles at least one more.
        const unsigned rivals = found.rivals[run + lane],
                       left = ~found.dropped[run / 32] & lowest_bits(count - run);
        unsigned keeping = left, earlier;
        do {
            earlier = keeping;
            keeping = left & __ballot_sync(~0u, !(rivals & keeping));
        } while (keeping != earlier);
        const int rank = kept + __popc(keeping & lowest_bits(lane));
        if (keeping >> lane & 1 && unsigned(rank) % WARPS == warp) {
            found.boxes[rank] = own;
            row.stage(1 + rank, found.places[run + lane]);
        }
        kept += __popc(keeping);
        __syncwarp();
    }
    return min(kept, row.most_kept);
}

template <int THREADS> DEVICE Key smallest_in_block(Key key, Key *by_warp) {
    for (int distance = 16; distance; distance /= 2)
        key = min(key, __shfl_xor_sync(~0u, key, distance));
    if (threadIdx.x % 32 == 0)
        by_warp[threadIdx.x / 32] = key;
    __syncthreads();
    for (int warp = 0; warp < THREADS / 32; warp++)
        key = min(key, by_warp[warp]);
    __syncthreads();
    return key;
}

// For more candidates than can be sorted. Each round drops the boxes that overlap the last one
// kept, and finds the best of the rest. A thread visits only those of its own that are left.
template <int THREADS>
DEVICE int suppress_unsorted(const Suppression &row, unsigned *passing, Key *by_warp) {
    int kept = 0, latest = -1;
    Box box = {};
#pragma unroll 1
    for (; kept < row.most_kept; kept++) {
        Key best = NO_KEY;
        unsigned *left = passing;
#pragma unroll 1
        for (int first = threadIdx.x; first < row.step.depth;
             first += 32 * THREADS, left += THREADS) {
#pragma unroll 1
            for (unsigned bits = *left; bits; bits &= bits - 1) {
                const int place = first + (__ffs(bits) - 1) * THREADS;
                const Key key = row.key_at(place);
                if (place == latest || box.overlaps(row.corners_at(place).upright(), row.limit))
                    *left ^= bits & -bits;
                else
                    best = min(best, key);
            }
        }
        best = smallest_in_block<THREADS>(best, by_warp);
        if (best == NO_KEY)
            break;
        latest = unsigned(best), box = row.corners_at(latest).upright();
        if (threadIdx.x == 0)
            row.stage(1 + kept, latest);
    }
    return kept;
}

template <class Kernel> DEVICE void suppress_tile(const Job &job) {
    constexpr int THREADS = Kernel::THREADS;
    const Suppression row(job);
    Candidates &found = *(Candidates *)(workspace + row.width);
    unsigned *passing = (unsigned *)(&found + 1) + threadIdx.x;
    for (int i = threadIdx.x; i < row.width; i += THREADS)
        workspace[i] = __int_as_float(-1);
    if (threadIdx.x < SORTED_CANDIDATES / 32)
        found.dropped[threadIdx.x] = 0;
    if (threadIdx.x == 0)
        found.count = 0;
    __syncthreads();

    find_candidates<THREADS>(row, found, passing);
    if (found.count < row.first_column)
        return;
    int kept;
    if (found.count <= SORTED_CANDIDATES) {
        sort_candidates<THREADS>(row, found);
        kept = suppress_sorted<THREADS>(row, found);
    } else {
        kept = suppress_unsorted<THREADS>(row, passing, found.keys);
    }
    if (threadIdx.x == 0)
        row.stage(0, kept);
    __syncthreads();
}
