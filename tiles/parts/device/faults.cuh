// How a task fails the run. Every store of fp16 is watched for overflow, in two stages: an
// instruction for each pair of halves finds whether any is not finite, and only then does a thread
// look at which of them were finite before rounding.
#pragma once

#include "runtime/launch.h"
#include "tiles/parts/device/vector.cuh"

// The first step is the one to name, since those after it may only inherit its fault. In a
// group, it lies `steps_back` before the task's own.
DEVICE void report_fault(const Job &job, int kind, int steps_back = 0) {
    // Without the mov, ptxas keeps a register for each call of this through the whole kernel.
    asm volatile("{ .reg .pred wanted; .reg .u32 first; setp.ne.u64 wanted, %0, 0; "
                 "mov.u32 first, 1; @wanted ld.relaxed.sys.global.u32 first, [%1]; "
                 "setp.eq.u32 wanted, first, 0; "
                 "@wanted st.relaxed.sys.global.u32 [%1], %2; }" ::"l"(job.signals),
                 "l"(((Signals *)job.signals)->faults + kind), "r"(job.task.step + 1 - steps_back));
}

// Zero times an infinity is NaN, which then stays.
struct FiniteCheck {
    unsigned zeros = 0;

    DEVICE void add(unsigned halves) {
        asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(zeros) : "r"(halves), "r"(0));
    }
    DEVICE void add(uint4 halves) {
        add(halves.x), add(halves.y), add(halves.z), add(halves.w);
    }
    DEVICE bool has_failed() const {
        return zeros != 0;
    }
};

DEVICE bool are_finite(uint4 halves) {
    FiniteCheck check;
    check.add(halves);
    return !check.has_failed();
}

// An infinity that the model makes itself is no overflow.
DEVICE float finite_or_zero(float value) {
    return fabsf(value) < INFINITE ? value : 0.0f;
}

DEVICE uint4 finite_to_halves(Vector v) {
    FOR_LANES (lane)
        v[lane] = finite_or_zero(v[lane]);
    return to_halves(v);
}

template <class Kernel> DEVICE void report_overflow(const Job &job) {
    if (!has_trait<Kernel>(job.step, TRAIT_MAY_OVERFLOW))
        report_fault(job, has_trait<Kernel>(job.step, TRAIT_CHECKS_INPUT) ? FAULT_INPUT_RANGE
                                                                          : FAULT_OVERFLOW);
}

// For a vector that has been stored as fp16.
template <class Kernel> DEVICE void check_overflow(const Job &job, const Vector &v) {
    if (RARELY(!are_finite(to_halves(v))) && !are_finite(finite_to_halves(v)))
        report_overflow<Kernel>(job);
}

DEVICE bool holds_halves(const DeviceAccess &access) {
    return (access.flags & ~ACCESS_IS_VECTOR) == 0;
}
