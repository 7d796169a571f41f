// The global mean that may end a bottleneck. Each thread of the filter has left the sum of its run.
// A warp adds up eight channels: each lane takes four, of every sixteenth run or split.
#pragma once

#include "tiles/bottleneck/sizes.h"
#include "tiles/parts/device/splits.cuh"
#include "tiles/parts/groups/layers.cuh"

constexpr int MEAN_SHARERS = 16;

DEVICE void add_four(Vector &sums, uint4 more) {
    const Vector terms = from_floats(more, more);
    UNROLLED (i, 4)
        sums[i] += terms[i];
}

// In a fixed order. Every lane gets its channels' totals.
DEVICE void join_sharers(Vector &sums) {
#pragma unroll
    for (int distance = 2; distance < 32; distance *= 2)
        UNROLLED (i, 4)
            sums[i] += __shfl_xor_sync(~0u, sums[i], distance);
}

template <class Kernel, class Task>
DEVICE void store_mean(const Task &task, int channel, Vector sums) {
    const DeviceStep &step = task.step;
    const bool exists = (threadIdx.x % 32 < 2) & (task.channel + channel < task.b.channels);
    UNROLLED (i, 4)
        sums[i] *= step.scale;
    const uint4 halves = finish_vector<Kernel>(task.job, 0, sums, exists ? 4 : 0);
    store_words_below<2>(0, exists,
                         address_of_item(step.output.address + 2 * (task.channel + channel),
                                         task.image, step.output.row_pitch),
                         {halves.x, halves.y});
}

template <class Kernel, int UNROLL, class Task>
DEVICE void average(const Task &task, const Arrival &arrival) {
    const Bottleneck &b = task.b;
    const int splits = Kernel::HAS_SPLITS ? task.step.splits : 1, sharer = threadIdx.x % 32 / 2,
              first = threadIdx.x / 32 * LANES + threadIdx.x % 2 * 4,
              runs = task.height * b.runs_per_row;
    const Partials<Kernel> partials(task.job, 0);
#pragma unroll 1
    for (int channel = first; channel < b.slice; channel += Kernel::THREADS / 4) {
        Vector sums = {};
#pragma unroll UNROLL
        for (int next = 0; next < b.height * b.runs_per_row; next += MEAN_SHARERS) {
            const int run = next + sharer;
            const uint4 more =
                load_chunk(task.at.scratch + (min(run, runs - 1) * b.slice + channel) * 4);
            add_four(sums, run < runs ? more : uint4{});
        }
        join_sharers(sums);
        if (splits == 1)
            store_mean<Kernel>(task, channel, sums);
        else if (sharer == 0)
            partials.publish(partials.at(task.job.task.split, channel / 4), four_floats(sums, 0));
    }
    IF_POSSIBLE (Kernel::HAS_SPLITS, splits > 1 && arrival.is_last<Kernel>(task.job))
#pragma unroll 1
        for (int channel = first; channel < b.slice; channel += Kernel::THREADS / 4) {
            constexpr int LOADS = MOST_SPLITS / MEAN_SHARERS;
            Address from[LOADS];
            bool exist[LOADS];
            uint4 more[LOADS];
            UNROLLED (i, LOADS) {
                from[i] = partials.at(i * MEAN_SHARERS + sharer, channel / 4);
                exist[i] = i * MEAN_SHARERS + sharer < splits;
            }
            partials.collect(from, exist, more);
            Vector sums = {};
            UNROLLED (i, LOADS)
                add_four(sums, more[i]);
            join_sharers(sums);
            store_mean<Kernel>(task, channel, sums);
        }
}
