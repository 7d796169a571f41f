// How the splits of one tile add up their sums. Each publishes its own, and the last to arrive adds
// them all in a fixed order, so runs repeat bit for bit. They meet in one of two ways.
//
// Fenced: a split arrives at a counter after its stores, with release and acquire.
//
// Flagged: a split arrives as soon as its wait is over, with no fence, so the last one knows that
// all the others are running. It polls their sums until no word is zero, and then zeroes them for
// the next launch. Every access is relaxed and each word is its own flag, since the memory model
// promises nothing larger whole. A sum of +0 is published as -0, which adds up the same.
#pragma once

#include "tiles/parts/device/staging.cuh"

template <class Kernel> DEVICE bool is_flagged(const DeviceStep &step) {
    return Kernel::TRAITS & TRAIT_IS_FLAGGED &&
           (!(Kernel::TRAITS & TRAIT_IS_FENCED) || step.traits & TRAIT_IS_FLAGGED);
}

// A task's place among its tile's splits, which a Turn keeps.
struct Arrival {
    unsigned *counters;
    unsigned earlier; // flagged splits that arrived before, in thread 0

    // The sums' lines may have left L2 since the last launch.
    template <class Kernel> static DEVICE void prefetch(const Job &job) {
        if (!has_trait<Kernel>(job.step, TRAIT_IS_FLAGGED))
            return;
        const int bytes = job.step.partials.row_pitch;
        const Address own = address_of_item(
            job.step.partials.address, job.task.tile * job.step.splits + job.task.split, bytes);
#pragma unroll 1
        for (int at = threadIdx.x * LINE_BYTES; at < bytes; at += Kernel::THREADS * LINE_BYTES)
            prefetch_to_l2(own + at);
    }

    template <class Kernel> DEVICE void note_start(const Job &job) {
        if (has_trait<Kernel>(job.step, TRAIT_IS_FLAGGED))
            earlier = increment_relaxed_if(threadIdx.x == 0, counters + job.task.arrival_counter,
                                           job.step.splits - 1);
    }

    // After this split has published its sums.
    template <class Kernel> DEVICE bool is_last(const Job &job) const {
        if (is_flagged<Kernel>(job.step))
            return __syncthreads_or(earlier == job.step.splits - 1);
        __syncthreads();
        return __syncthreads_or(threadIdx.x == 0 &&
                                arrive(counters + job.task.arrival_counter, job.step.splits));
    }
};

// A tile's published sums, in chunks of four floats.
template <class Kernel> struct Partials {
    static constexpr unsigned NEGATIVE_ZERO = 0x80000000;
    Address first;
    int split_bytes;
    int half_bytes; // a vector's halves lie in planes of their own, so that accesses fill sectors
    bool has_flags;

    DEVICE Partials(const Job &job, int vectors)
        : first(address_of_item(job.step.partials.address, job.task.tile * job.step.splits,
                                job.step.partials.row_pitch)),
          split_bytes(job.step.partials.row_pitch), half_bytes(vectors * CHUNK_BYTES),
          has_flags(is_flagged<Kernel>(job.step)) {}

    DEVICE Address at(int split, int chunk) const {
        return address_of_item(first + chunk * CHUNK_BYTES, split, split_bytes);
    }

    DEVICE void publish(Address to, uint4 sums) const {
        const auto flag = [](unsigned bits) { return bits ? bits : NEGATIVE_ZERO; };
        if (has_flags)
            store_relaxed_16_if(true, to, {flag(sums.x), flag(sums.y), flag(sums.z), flag(sums.w)});
        else
            store_16(to, sums);
    }

    // All are in flight at once. Those that do not exist come out as zero.
    template <int COUNT>
    DEVICE void collect(const Address (&from)[COUNT], const bool (&exist)[COUNT],
                        uint4 (&out)[COUNT]) const {
        if (!has_flags) {
            UNROLLED (i, COUNT)
                out[i] = load_16_if(exist[i], from[i]);
            return;
        }
        unsigned least;
        do {
            least = ~0u;
            UNROLLED (i, COUNT)
                out[i] = load_relaxed_16_if(exist[i], from[i], NEGATIVE_ZERO);
            UNROLLED (i, COUNT)
                least = min(min(least, min(out[i].x, out[i].y)), min(out[i].z, out[i].w));
        } while (__any_sync(__activemask(), least == 0));
        UNROLLED (i, COUNT)
            store_relaxed_16_if(exist[i], from[i], {0, 0, 0, 0});
    }

    DEVICE void store(int split, int index, const Vector &sum) const {
        publish(at(split, index), four_floats(sum, 0));
        publish(at(split, index) + half_bytes, four_floats(sum, 4));
    }

    // Exactly once for each vector that was stored. The vectors are STRIDE apart, and those after
    // the first `wanted` come out as zero.
    template <int STRIDE, int COUNT>
    DEVICE void add_up(int splits, int index, int wanted, Vector (&out_totals)[COUNT]) const {
        constexpr int IN_FLIGHT = 4, LOADS = 2 * IN_FLIGHT * COUNT;
        UNROLLED (i, COUNT)
            out_totals[i] = splat(0.0f);
#pragma unroll 1
        for (int first_split = 0; first_split < splits; first_split += IN_FLIGHT) {
            Address from[LOADS];
            bool exist[LOADS];
            uint4 halves[LOADS];
            UNROLLED (i, LOADS) {
                const int split = first_split + i / 2 / COUNT, vector = i / 2 % COUNT;
                exist[i] = (split < splits) & (vector < wanted);
                from[i] = at(split, index) + vector * STRIDE * CHUNK_BYTES + i % 2 * half_bytes;
            }
            collect(from, exist, halves);
            UNROLLED (i, LOADS / 2)
                out_totals[i % COUNT] += from_floats(halves[2 * i], halves[2 * i + 1]);
        }
    }
};

// True in the last split, with the total staged in the first plane, each vector by the thread that
// will finish it.
template <class Kernel> DEVICE bool merge_splits(const Job &job, const Arrival &arrival) {
    const DeviceStep &step = job.step;
    const Partials<Kernel> partials(job, step.tile_rows * step.tile_vectors);
#pragma unroll 1
    for (int index = threadIdx.x; index < vectors_in_tile(job); index += Kernel::THREADS)
        partials.store(job.task.split, index,
                       staged_sum(step, Cell(step, index), step.staged_planes));
    if (!arrival.is_last<Kernel>(job))
        return false;
#pragma unroll 1
    for (int index = threadIdx.x; index < vectors_in_tile(job); index += Kernel::THREADS) {
        Vector total[1];
        partials.template add_up<0>(step.splits, index, 1, total);
        store_shared(Cell(step, index).staged(step), total[0]);
    }
    return true;
}
