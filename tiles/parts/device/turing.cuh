// What sm_75 does in place of the instructions that came with sm_80. A copy goes through registers,
// so it has landed when it returns, and only the SM's other warps hide its latency.
#pragma once

#include "tiles/parts/device/ptx.cuh"

#if __CUDA_ARCH__ < 800

DEVICE void copy_async(unsigned to_shared, Address from, bool is_inside, bool is_wanted) {
    const uint4 v = load_16_if(is_inside & is_wanted, from);
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; "
                 "@wanted st.shared.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"r"(to_shared),
                 "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(unsigned(is_wanted)));
}

DEVICE void commit_copies() {}

template <int STILL_PENDING> DEVICE void wait_for_copies() {}

DEVICE void wait_for_copies_in_ring(int) {}

DEVICE void multiply_add_16x8x8(float (&sums)[4], unsigned upper, unsigned lower, unsigned b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                 "{%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(upper), "r"(lower), "r"(b));
}

DEVICE void multiply_add_16x8x16(float (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
    multiply_add_16x8x8(sums, a.x, a.y, b_low);
    multiply_add_16x8x8(sums, a.z, a.w, b_high);
}

DEVICE void multiply_add_8x8x8(int &left, int &right, unsigned a, unsigned b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(left), "+r"(right)
                 : "r"(a), "r"(b));
}

DEVICE void multiply_add_16x8x16(int (&sums)[4], uint4 a, unsigned b_low, unsigned b_high) {
    multiply_add_8x8x8(sums[0], sums[1], a.x, b_low);
    multiply_add_8x8x8(sums[2], sums[3], a.y, b_low);
    multiply_add_8x8x8(sums[0], sums[1], a.z, b_high);
    multiply_add_8x8x8(sums[2], sums[3], a.w, b_high);
}

DEVICE unsigned pack_halves(float low, float high) {
    unsigned pair;
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; "
        "mov.b32 %0, {low, high}; }"
        : "=r"(pair)
        : "f"(low), "f"(high));
    return pair;
}

DEVICE float max_or_nan(float a, float b) {
    return a > b || a != a ? a : b;
}

DEVICE float min_or_nan(float a, float b) {
    return a < b || a != a ? a : b;
}

DEVICE unsigned max_of_halves(unsigned a, unsigned b) {
    const float2 left = unpack_halves(a), right = unpack_halves(b);
    return pack_halves(max_or_nan(left.x, right.x), max_or_nan(left.y, right.y));
}

#endif
