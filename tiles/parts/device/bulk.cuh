// Bulk copies by tensor map, and the rings of slots that they fill. A loading warp fills a slot
// once it is empty, and the warps that multiply empty it once it is full; an mbarrier stands for
// each of the two. All of it needs sm_90.
#pragma once

#include "tiles/parts/device/ptx.cuh"
#include "tiles/parts/device/tables.h"

DEVICE void start_mbarrier(unsigned mbarrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(mbarrier), "r"(arrivals)
                 : "memory");
}

// Before the barrier that shows new mbarriers to the block, so that the copy engine sees them too.
DEVICE void fence_mbarriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void await_phase(unsigned mbarrier, unsigned parity) {
    asm volatile(
        "{ .reg .pred done; again: "
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            mbarrier),
        "r"(parity)
        : "memory");
}

DEVICE void arrive_if(bool is_wanted, unsigned mbarrier) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %1, 0; "
                 "@wanted mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(mbarrier),
                 "r"(unsigned(is_wanted))
                 : "memory");
}

DEVICE void arrive_expecting(unsigned mbarrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(mbarrier),
                 "r"(bytes)
                 : "memory");
}

// True in one lane of the warp. ptxas then knows that a copy's operands are uniform.
DEVICE bool is_elected() {
    unsigned elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }"
                 : "=r"(elected));
    return elected;
}

DEVICE void prefetch_map(const TensorMapSlot &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

DEVICE void copy_box_2d(unsigned to, const TensorMapSlot &map, int x, int y, unsigned mbarrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
                 "l"(&map), "r"(x), "r"(y), "r"(mbarrier)
                 : "memory");
}

// The box is whole along all axes but the last.
DEVICE void copy_box_5d(unsigned to, const TensorMapSlot &map, int last, unsigned mbarrier) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %2, %2, %2, %3}], [%4];" ::"r"(to),
                 "l"(&map), "r"(0), "r"(last), "r"(mbarrier)
                 : "memory");
}

// One warp's place in a ring.
struct Ring {
    static constexpr int SLOT_MBARRIER_BYTES = 16; // full, and then empty
    unsigned first_slot, first_mbarrier;
    int slot_bytes, slot_count;
    int index = 0;
    unsigned parity = 0; // of the times that it has gone round

    DEVICE unsigned slot() const {
        return first_slot + index * slot_bytes;
    }
    DEVICE unsigned full() const {
        return first_mbarrier + index * SLOT_MBARRIER_BYTES;
    }
    DEVICE unsigned empty() const {
        return full() + SLOT_MBARRIER_BYTES / 2;
    }
    DEVICE void advance() {
        const bool wraps = ++index == slot_count;
        index = wraps ? 0 : index;
        parity ^= wraps;
    }

    // A new mbarrier counts as having ended a phase of odd parity, so the first round need not
    // wait.
    DEVICE void begin_filling() const {
        await_phase(empty(), parity ^ 1);
        arrive_expecting(full(), slot_bytes);
    }
    DEVICE void await_full() const {
        await_phase(full(), parity);
    }

    // Each warp that reads a slot arrives once at its `empty`.
    static DEVICE void release_if(bool is_wanted, unsigned empty) {
        __syncwarp();
        arrive_if(is_wanted & (threadIdx.x % 32 == 0), empty);
    }
};
