// TopK and non-maximum suppression. A block takes one row, and leaves the places that it chose
// staged in the workspace.
#pragma once

#include "tiles/parts/device/vector.cuh"
#include "tiles/selection/sizes.h"

// An element and its place in one number. No two are equal, and the smallest key comes first.
typedef unsigned long long Key;
constexpr Key NO_KEY = ~0ull;

DEVICE Key key_of(float lane, bool is_integer, bool largest_first, int place) {
    unsigned bits = __float_as_uint(is_integer ? lane : lane + 0.0f); // -0 becomes 0
    bits ^= !is_integer && bits >> 31 ? ~0u : 1u << 31;
    return Key(largest_first ? ~bits : bits) << 32 | unsigned(place);
}

template <int THREADS, class Visit>
DEVICE void for_each_key(const DeviceStep &step, Address row, Visit visit) {
    constexpr int IN_FLIGHT = 8;
#pragma unroll 1
    for (int first = threadIdx.x; first < step.depth; first += IN_FLIGHT * THREADS) {
        float lanes[IN_FLIGHT];
        with_storage(step.input, [&](int storage) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                lanes[i] = load_as(step.input, storage,
                                   address_at(row, min(first + i * THREADS, step.depth - 1) *
                                                       step.input.walk_stride));
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (first + i * THREADS < step.depth)
                visit(key_of(lanes[i], holds_integers(step.input), step.combiner == COMBINE_MAX,
                             first + i * THREADS));
        }
    }
}

DEVICE int sum_through_lane(int value) {
    for (int distance = 1; distance < 32; distance *= 2) {
        const int earlier = __shfl_up_sync(~0u, value, distance);
        value += threadIdx.x % 32 >= distance ? earlier : 0;
    }
    return value;
}

// A bound that exactly `rank` keys lie below, found a byte at a time from the top.
template <int THREADS>
DEVICE Key bound_of_rank(const DeviceStep &step, Address row, int rank, int *counts) {
    constexpr int PER_LANE = RANK_BUCKETS / 32;
    if (rank >= step.depth)
        return NO_KEY;
    const int lane = threadIdx.x % 32;
    Key bound = 0;
#pragma unroll 1
    for (int shift = 56; rank; shift -= 8) {
        for (int i = threadIdx.x; i < RANK_BUCKETS; i += THREADS)
            counts[i] = 0;
        __syncthreads();
        for_each_key<THREADS>(step, row, [&](Key key) {
            if ((key ^ bound) >> shift < RANK_BUCKETS)
                atomicAdd(&counts[key >> shift & (RANK_BUCKETS - 1)], 1);
        });
        __syncthreads();

        // Every warp finds the bucket by itself, which saves a barrier.
        int own = 0;
        for (int i = 0; i < PER_LANE; i++)
            own += counts[lane * PER_LANE + i];
        const int through = sum_through_lane(own);
        const int holder = __popc(__ballot_sync(~0u, through <= rank));
        rank -= __shfl_sync(~0u, through - own, holder);
        int bucket = holder * PER_LANE;
        while (counts[bucket] <= rank)
            rank -= counts[bucket++];
        bound |= Key(bucket) << shift;
        __syncthreads();
    }
    return bound;
}

// Two bounds pick out the tile's own keys, and each of those counts the ones before it.
template <class Kernel> DEVICE void rank_tile(const Job &job) {
    constexpr int THREADS = Kernel::THREADS;
    const DeviceStep &step = job.step;
    const int width = step.tile_vectors * LANES, first = job.task.first_column;
    const int count = min(width, columns_from(step, first));
    Key *keys = (Key *)(workspace + width);
    int *counts = (int *)(keys + width), *found = counts + RANK_BUCKETS;
    const Address row = address_of(step.input, locate(step, job.task.first_row, 0));
    if (threadIdx.x == 0)
        *found = 0;
    for (int i = threadIdx.x; i < width; i += THREADS)
        workspace[i] = 0.0f;
    __syncthreads();
    const Key low = bound_of_rank<THREADS>(step, row, first, counts);
    const Key high = bound_of_rank<THREADS>(step, row, first + count, counts);
    for_each_key<THREADS>(step, row, [&](Key key) {
        if (key >= low && key < high)
            keys[atomicAdd(found, 1)] = key;
    });
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += THREADS) {
        int before = 0;
        for (int other = 0; other < count; other++)
            before += keys[other] < keys[i];
        workspace[before] = __uint_as_float(unsigned(keys[i]));
    }
    __syncthreads();
}

// The order of truth values: the places of the true ones, and then of the others.
template <class Kernel> DEVICE void partition_tile(const Job &job) {
    constexpr int THREADS = Kernel::THREADS, IN_FLIGHT = 8;
    const DeviceStep &step = job.step;
    const int width = step.tile_vectors * LANES, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int words = (step.depth + 31) / 32;
    unsigned *truths = (unsigned *)(workspace + width);
    const Address row = address_of(step.input, locate(step, job.task.first_row, 0));
    for (int i = threadIdx.x; i < width; i += THREADS)
        workspace[i] = 0.0f;
#pragma unroll 1
    for (int first = warp * IN_FLIGHT; first < words; first += IN_FLIGHT * THREADS / 32) {
        float lanes[IN_FLIGHT];
        with_storage(step.input, [&](int storage) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                lanes[i] = load_as(step.input, storage,
                                   address_at(row, min((first + i) * 32 + lane, step.depth - 1) *
                                                       step.input.walk_stride));
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const unsigned word = __ballot_sync(~0u, __float_as_uint(lanes[i]) << 1 &&
                                                         (first + i) * 32 + lane < step.depth);
            if (lane == 0 && first + i < words)
                truths[first + i] = word;
        }
    }
    __syncthreads();

    // Every warp counts for itself, with a run of words to each lane.
    const int run = (words + 31) / 32, start = min(lane * run, words),
              end = min(start + run, words);
    int own = 0;
    for (int word = start; word < end; word++)
        own += __popc(truths[word]);
    const int through = sum_through_lane(own), total = __shfl_sync(~0u, through, 31);
    int before = through - own;
#pragma unroll 1
    for (int word = start; word < end; before += __popc(truths[word++])) {
#pragma unroll 1
        for (int bit = warp; bit < 32 && word * 32 + bit < step.depth; bit += THREADS / 32) {
            const int place = word * 32 + bit,
                      earlier = before + __popc(truths[word] & ~(~0u << bit));
            const int column = (truths[word] >> bit & 1 ? earlier : total + place - earlier) -
                               job.task.first_column;
            if (is_below(column, width))
                workspace[column] = __int_as_float(place);
        }
    }
    __syncthreads();
}

struct __align__(16) Box {
    float top, left, bottom, right;

    DEVICE Box(const DeviceStep &step, Address boxes, int place) {
        const uint4 bits = load_16(address_at(boxes, place * step.boxes.walk_stride));
        const Vector corners = from_floats(bits, bits);
        top = fminf(corners[0], corners[2]), bottom = fmaxf(corners[0], corners[2]);
        left = fminf(corners[1], corners[3]), right = fmaxf(corners[1], corners[3]);
    }
    DEVICE float area() const {
        return __fmul_rn(bottom - top, right - left);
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

// The candidates are sorted, and settled 32 at a time. Every warp does so by itself, from a word of
// overlaps for each candidate, and then tests its share of the later ones against those kept.
template <int THREADS>
DEVICE void suppress_sorted(const Job &job, Address all_boxes, Key *keys, int count, int end) {
    const DeviceStep &step = job.step;
    Box *boxes = (Box *)(keys + SORTED_CANDIDATES);
    int *places = (int *)(boxes + SORTED_CANDIDATES); // or -1, once it is dropped
    const int lane = threadIdx.x % 32, first = job.task.first_column;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const Key key = keys[i];
        const Box box(step, all_boxes, unsigned(key));
        int before = 0;
#pragma unroll 8
        for (int other = 0; other < count; other++)
            before += keys[other] < key;
        boxes[before] = box, places[before] = unsigned(key);
    }
    __syncthreads();
    unsigned *overlaps = (unsigned *)keys; // with the others of its 32
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const Box own = boxes[i];
        unsigned word = 1u << lane;
#pragma unroll 4
        for (int other = 0; other < 32; other++)
            word |=
                unsigned(own.overlaps(boxes[min(i - lane + other, count - 1)], step.overlap_limit))
                << other;
        overlaps[i] = word;
    }
    __syncthreads();
#pragma unroll 1
    for (int chunk = 0, before = 0; chunk < count && before < end; chunk += 32) {
        const int at = min(chunk + lane, count - 1), place = places[at];
        const unsigned word = overlaps[at];
        unsigned kept = 0;
        for (unsigned left = __ballot_sync(~0u, at == chunk + lane && place >= 0); left;) {
            kept |= left & -left;
            left &= ~__shfl_sync(~0u, word, __ffs(left) - 1);
        }
        const int column = before + __popc(kept & ~(~0u << lane));
        if (threadIdx.x < 32 && kept >> lane & 1 && column >= first && column < end)
            workspace[column - first] = __int_as_float(place);
        before += __popc(kept);
#pragma unroll 1
        for (int i = chunk + 32 + threadIdx.x; i < count && kept; i += THREADS) {
            const Box own = boxes[i];
            bool is_dropped = false;
#pragma unroll 1
            for (unsigned left = places[i] < 0 ? 0 : kept; left && !is_dropped; left &= left - 1)
                is_dropped = boxes[chunk + __ffs(left) - 1].overlaps(own, step.overlap_limit);
            if (is_dropped)
                places[i] = -1;
        }
        __syncthreads();
    }
}

// With more candidates, nothing is sorted. Each round drops the boxes that overlap the last one
// kept, and finds the best of the rest. A thread has a bit for each of its boxes, and visits only
// those that are left.
template <class Kernel> DEVICE void suppress_tile(const Job &job) {
    constexpr int THREADS = Kernel::THREADS;
    const DeviceStep &step = job.step;
    const int width = step.tile_vectors * LANES, first = job.task.first_column;
    const int end = min(first + width, step.extent[COLUMN_AXIS]);
    const int words = (step.depth + 32 * THREADS - 1) / (32 * THREADS);
    Key *keys = (Key *)(workspace + width);
    Key *by_warp = (Key *)((char *)keys + SORTED_CANDIDATES * CANDIDATE_BYTES);
    int *found = (int *)(by_warp + THREADS / 32);
    unsigned *left = (unsigned *)(found + 4) + threadIdx.x;
    const Point point = locate(step, job.task.first_row, 0);
    const Address scores = address_of(step.input, point), boxes = address_of(step.boxes, point);
    for (int i = threadIdx.x; i < width; i += THREADS)
        workspace[i] = __int_as_float(-1);
    for (int word = 0; word < words; word++)
        left[word * THREADS] = 0;
    if (threadIdx.x == 0)
        *found = 0;
    __syncthreads();

    Key best = NO_KEY;
    const Key limit = key_of(step.score_limit, false, true, 0);
    for_each_key<THREADS>(step, scores, [&](Key key) {
        const int turn = unsigned(key) / THREADS;
        if (key < limit) {
            left[turn / 32 * THREADS] |= 1u << turn % 32;
            best = min(best, key);
            if (const int slot = atomicAdd(found, 1); slot < SORTED_CANDIDATES)
                keys[slot] = key;
        }
    });
    __syncthreads();
    if (*found <= first)
        return;
    if (*found <= SORTED_CANDIDATES)
        return suppress_sorted<THREADS>(job, boxes, keys, *found, end);
#pragma unroll 1
    for (int column = 0; column < end; column++) {
        best = smallest_in_block<THREADS>(best, by_warp);
        if (best == NO_KEY)
            break;
        const int kept = unsigned(best);
        if (threadIdx.x == 0 && column >= first)
            workspace[column - first] = __int_as_float(kept);
        const Box box(step, boxes, kept);
        best = NO_KEY;
#pragma unroll 1
        for (int word = 0; word < words; word++) {
#pragma unroll 1
            for (unsigned bits = left[word * THREADS]; bits; bits &= bits - 1) {
                const int bit = __ffs(bits) - 1, place = (word * 32 + bit) * THREADS + threadIdx.x;
                const float score =
                    load_element(step.input, address_at(scores, place * step.input.walk_stride));
                if (place == kept || box.overlaps(Box(step, boxes, place), step.overlap_limit))
                    left[word * THREADS] ^= 1u << bit;
                else
                    best = min(best, key_of(score, false, true, place));
            }
        }
    }
    __syncthreads();
}
