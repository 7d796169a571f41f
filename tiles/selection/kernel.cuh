// TopK and non-maximum suppression. A block takes one row, and leaves the places that it chose
// staged in the workspace.
#pragma once

#include "tiles/selection/suppress.cuh"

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
