// One function for each PTX instruction that the tile code needs by name.
#pragma once

#define DEVICE __device__ __forceinline__

// Moves the code behind the condition out of the way, so that what usually runs lies together in
// the instruction cache.
#define RARELY(condition) __builtin_expect(bool(condition), false)

typedef unsigned long long Address; // in global memory

DEVICE unsigned shared_address(const void *pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

// Never .nc: another block may have written this during the launch.
DEVICE uint4 load_16(Address from) {
    uint4 v;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from));
    return v;
}

// The conditional accesses are predicated: a branch would keep several from being in flight.
DEVICE uint4 load_16_if(bool is_wanted, Address from, unsigned otherwise = 0) {
    uint4 v = {otherwise, otherwise, otherwise, otherwise};
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                 : "l"(from), "r"(unsigned(is_wanted)));
    return v;
}

DEVICE uint2 load_8_if(bool is_wanted, Address from) {
    uint2 v = {0, 0};
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; "
                 "@wanted ld.global.v2.u32 {%0, %1}, [%2]; }"
                 : "+r"(v.x), "+r"(v.y)
                 : "l"(from), "r"(unsigned(is_wanted)));
    return v;
}

DEVICE unsigned load_4(Address from) {
    unsigned v;
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(v) : "l"(from));
    return v;
}

DEVICE unsigned load_4_if(bool is_wanted, Address from) {
    unsigned v = 0;
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted ld.global.u32 %0, [%1]; }"
                 : "+r"(v)
                 : "l"(from), "r"(unsigned(is_wanted)));
    return v;
}

DEVICE unsigned load_2(Address from) {
    unsigned v;
    asm volatile("ld.global.u16 %0, [%1];" : "=r"(v) : "l"(from));
    return v;
}

// For weights and tables, which nothing writes.
DEVICE uint4 load_constant_16(Address from) {
    uint4 v;
    asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from));
    return v;
}

DEVICE uint2 load_constant_8(Address from) {
    uint2 v;
    asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "l"(from));
    return v;
}

DEVICE uint2 load_constant_8_if(bool is_wanted, Address from) {
    uint2 v = {0, 0};
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; "
                 "@wanted ld.global.nc.v2.u32 {%0, %1}, [%2]; }"
                 : "+r"(v.x), "+r"(v.y)
                 : "l"(from), "r"(unsigned(is_wanted)));
    return v;
}

DEVICE void store_16_if(bool is_wanted, Address to, uint4 v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted st.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
                 "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(unsigned(is_wanted)));
}

DEVICE void store_16(Address to, uint4 v) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y), "r"(v.z),
                 "r"(v.w));
}

DEVICE void store_8_if(bool is_wanted, Address to, uint2 v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; "
                 "@wanted st.global.v2.u32 [%0], {%1, %2}; }" ::"l"(to),
                 "r"(v.x), "r"(v.y), "r"(unsigned(is_wanted)));
}

DEVICE void store_2_if(bool is_wanted, Address to, unsigned v) {
    asm volatile(
        "{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted st.global.u16 [%0], %1; }" ::"l"(
            to),
        "h"((unsigned short)v), "r"(unsigned(is_wanted)));
}

DEVICE void store_4_if(bool is_wanted, Address to, unsigned v) {
    asm volatile(
        "{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted st.global.u32 [%0], %1; }" ::"l"(
            to),
        "r"(v), "r"(unsigned(is_wanted)));
}

DEVICE void store_4(Address to, unsigned v) {
    asm volatile("st.global.u32 [%0], %1;" ::"l"(to), "r"(v));
}

DEVICE void store_2(Address to, unsigned v) {
    asm volatile("st.global.u16 [%0], %1;" ::"l"(to), "h"((unsigned short)v));
}

// One or two words, where the coordinate is in [0, extent). Otherwise a load gives zeros.
template <int COUNT>
DEVICE void load_words_below(int coordinate, int extent, Address from, unsigned (&out)[COUNT]) {
    out[0] = out[COUNT - 1] = 0;
    if constexpr (COUNT == 1)
        asm volatile("{ .reg .pred inside; setp.lt.u32 inside, %2, %3; "
                     "@inside ld.global.u32 %0, [%1]; }"
                     : "+r"(out[0])
                     : "l"(from), "r"(coordinate), "r"(extent));
    else
        asm volatile("{ .reg .pred inside; setp.lt.u32 inside, %3, %4; "
                     "@inside ld.global.v2.u32 {%0, %1}, [%2]; }"
                     : "+r"(out[0]), "+r"(out[1])
                     : "l"(from), "r"(coordinate), "r"(extent));
}

template <int COUNT>
DEVICE void store_words_below(int coordinate, int extent, Address to, const unsigned (&v)[COUNT]) {
    if constexpr (COUNT == 1)
        asm volatile("{ .reg .pred inside; setp.lt.u32 inside, %2, %3; "
                     "@inside st.global.u32 [%0], %1; }" ::"l"(to),
                     "r"(v[0]), "r"(coordinate), "r"(extent));
    else
        asm volatile("{ .reg .pred inside; setp.lt.u32 inside, %3, %4; "
                     "@inside st.global.v2.u32 [%0], {%1, %2}; }" ::"l"(to),
                     "r"(v[0]), "r"(v[1]), "r"(coordinate), "r"(extent));
}

// Opaque to the compiler, so the bytes may be read back as any type.
DEVICE void store_shared_16(unsigned to, uint4 v) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(v.x), "r"(v.y), "r"(v.z),
                 "r"(v.w)
                 : "memory");
}

DEVICE void fill_shared_16_if(bool is_wanted, unsigned to, unsigned word) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; "
                 "@wanted st.shared.v4.u32 [%0], {%1, %1, %1, %1}; }" ::"r"(to),
                 "r"(word), "r"(unsigned(is_wanted)));
}

DEVICE void store_shared_8(unsigned to, unsigned low, unsigned high) {
    asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(to), "r"(low), "r"(high) : "memory");
}

DEVICE unsigned load_shared_4(unsigned from) {
    unsigned v;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(v) : "r"(from));
    return v;
}

DEVICE float2 load_shared_floats(unsigned from) {
    float2 v;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(v.x), "=f"(v.y) : "r"(from));
    return v;
}

DEVICE void store_shared_4(unsigned to, unsigned v) {
    asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(v) : "memory");
}

DEVICE void store_shared_4_if(bool is_wanted, unsigned to, unsigned v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; "
                 "@wanted st.shared.u32 [%0], %1; }" ::"r"(to),
                 "r"(v), "r"(unsigned(is_wanted))
                 : "memory");
}

DEVICE void store_shared_2_if(bool is_wanted, unsigned to, unsigned v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; "
                 "@wanted st.shared.u16 [%0], %1; }" ::"r"(to),
                 "h"((unsigned short)v), "r"(unsigned(is_wanted))
                 : "memory");
}

DEVICE void prefetch_to_l2(Address line) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

DEVICE uint4 load_matrices(unsigned row_in_shared) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(row_in_shared));
    return v;
}

DEVICE uint4 load_transposed_matrices(unsigned row_in_shared) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(row_in_shared));
    return v;
}

// The whole warp must agree.
DEVICE void load_matrices_if(bool is_wanted, unsigned row_in_shared, uint4 &v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                 : "r"(row_in_shared), "r"(unsigned(is_wanted)));
}

DEVICE unsigned load_acquire(const unsigned *counter) {
    unsigned v;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(v) : "l"(counter) : "memory");
    return v;
}

DEVICE unsigned load_relaxed(const unsigned *counter) {
    unsigned v;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(v) : "l"(counter) : "memory");
    return v;
}

// inc, because ptxas may turn an add into a vote and a shuffle, which wait for the result at once.
DEVICE unsigned increment_relaxed(unsigned *counter) {
    unsigned old;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], 0xffffffff;"
                 : "=r"(old)
                 : "l"(counter));
    return old;
}

// The counter wraps to zero after `last`. Where it is not wanted, this gives ~0.
DEVICE unsigned increment_relaxed_if(bool is_wanted, unsigned *counter, unsigned last) {
    unsigned old = ~0u;
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; "
                 "@wanted atom.relaxed.gpu.global.inc.u32 %0, [%1], %2; }"
                 : "+r"(old)
                 : "l"(counter), "r"(last), "r"(unsigned(is_wanted)));
    return old;
}

// Each of the four words is an access of its own.
DEVICE uint4 load_relaxed_16_if(bool is_wanted, Address from, unsigned otherwise) {
    uint4 v = {otherwise, otherwise, otherwise, otherwise};
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                 : "l"(from), "r"(unsigned(is_wanted)));
    return v;
}

DEVICE void store_relaxed_16_if(bool is_wanted, Address to, uint4 v) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
                 "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(unsigned(is_wanted)));
}

DEVICE void increment_release(unsigned *counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

// True for the last of `count` arrivals, which sees all that the others wrote. The counter wraps to
// zero, ready for the next launch.
DEVICE bool arrive(unsigned *counter, unsigned count) {
    unsigned old;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(counter), "r"(count - 1)
                 : "memory");
    return old == count - 1;
}

DEVICE unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

DEVICE unsigned sm_number() {
    unsigned number;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
    return number;
}

DEVICE float2 unpack_halves(unsigned pair) {
    float2 v;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, "
        "high; }"
        : "=f"(v.x), "=f"(v.y)
        : "r"(pair));
    return v;
}

// Within 2 ulp, and unlike the rounded forms these call no subroutine.
DEVICE float divide_roughly(float a, float b) {
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

// The rough form multiplies by a reciprocal, so 41 / 41 can fall short of 1, and a Floor after it
// would give 0. One correction makes whole quotients exact. Zeros, infinities and NaN skip it.
DEVICE float divide(float a, float b) {
    float rough = divide_roughly(a, b), correction = divide_roughly(fmaf(-rough, b, a), b);
    return fabsf(correction) < fabsf(rough) ? rough + correction : rough;
}

DEVICE float rough_tanh(float a) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(a));
    return a;
}

DEVICE float reciprocal(float a) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
    return a;
}

// From here on, the instructions that sm_75 lacks: see turing.cuh.
#if __CUDA_ARCH__ >= 800

// Copies 16 bytes, or if not `is_inside` writes zeros and reads nothing. .cg: a tile is read once,
// so it skips L1.
DEVICE void copy_async(unsigned to_shared, Address from, bool is_inside, bool is_wanted) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0; "
                 "@wanted cp.async.cg.shared.global [%0], [%1], 16, %2; }" ::"r"(to_shared),
                 "l"(from), "r"(is_inside ? 16 : 0), "r"(unsigned(is_wanted)));
}

DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;");
}

template <int STILL_PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(STILL_PENDING) : "memory");
}

// Until the oldest stage of a ring has landed. The count in the instruction is a constant, so a
// deep ring waits for more than it needs.
DEVICE void wait_for_copies_in_ring(int stages) {
    asm volatile("{ .reg .pred two, three; setp.le.s32 two, %0, 2; setp.le.s32 three, %0, 3; "
                 "@two cp.async.wait_group 1; @three cp.async.wait_group 2; "
                 "cp.async.wait_group 3; }" ::"r"(stages)
                 : "memory");
}

DEVICE void multiply_add_16x8x16(float (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                 "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

// Unsigned bytes times signed ones. Each pair of them lies where a half would.
DEVICE void multiply_add_16x8x16(int (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, "
                 "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

DEVICE unsigned pack_halves(float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE float max_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

DEVICE float min_or_nan(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

DEVICE unsigned max_of_halves(unsigned a, unsigned b) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

#endif
