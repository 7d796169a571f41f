// wgmma on 64 rows and 32 bytes of depth. Only sm_90a has it, and the PTX that newer GPUs get does
// the same products with mma.sync.
#pragma once

#include "tiles/parts/device/vector.cuh"

// A matrix in shared memory, stored a column of 16-byte chunks at a time. Each eight rows of a
// chunk are then one of wgmma's core matrices, and no swizzle is needed.
struct CoreMatrices {
    unsigned start, chunk_pitch;

    DEVICE unsigned at(int row, int chunk) const {
        return start + row * CHUNK_BYTES + chunk * chunk_pitch;
    }
    DEVICE CoreMatrices from(int row, int chunk) const {
        return {at(row, chunk), chunk_pitch};
    }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

DEVICE unsigned long long descriptor_of(unsigned low, unsigned high) {
    unsigned long long descriptor;
    asm("mov.b64 %0, {%1, %2};" : "=l"(descriptor) : "r"(low), "r"(high));
    return descriptor;
}

// The steps from one core matrix to the next are in bytes: along the depth, and across it.
DEVICE unsigned long long unswizzled_descriptor(unsigned start, unsigned along, unsigned across) {
    return descriptor_of(start % (1 << 18) / CHUNK_BYTES | along / CHUNK_BYTES << 16,
                         across / CHUNK_BYTES);
}

DEVICE unsigned long long descriptor_of(CoreMatrices rows) {
    return unswizzled_descriptor(rows.start, rows.chunk_pitch, 8 * CHUNK_BYTES);
}

// An asm statement names every register, so its lists double from one width to the next.
// clang-format off
#define WGMMA_NAMES_32 "%0" ", %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_NAMES_64 WGMMA_NAMES_32 \
    ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29" \
    ", %30, %31"
#define WGMMA_NAMES_128 WGMMA_NAMES_64 \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45" \
    ", %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59" \
    ", %60, %61, %62, %63"
#define WGMMA_NAMES_256 WGMMA_NAMES_128 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77" \
    ", %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91" \
    ", %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105" \
    ", %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119" \
    ", %120, %121, %122, %123, %124, %125, %126, %127"
#define WGMMA_SUMS_8(C, n) C(sums[n][0]), C(sums[n][1]), C(sums[n][2]), C(sums[n][3])
#define WGMMA_SUMS_16(C, n) WGMMA_SUMS_8(C, n), WGMMA_SUMS_8(C, n + 1)
#define WGMMA_SUMS_32(C, n) WGMMA_SUMS_16(C, n), WGMMA_SUMS_16(C, n + 2)
#define WGMMA_SUMS_64(C, n) WGMMA_SUMS_32(C, n), WGMMA_SUMS_32(C, n + 4)
#define WGMMA_SUMS_128(C, n) WGMMA_SUMS_64(C, n), WGMMA_SUMS_64(C, n + 8)
#define WGMMA_SUMS_256(C, n) WGMMA_SUMS_128(C, n), WGMMA_SUMS_128(C, n + 16)

#define WGMMA_OF(Sum, N, RIGHT, LEFT, LEFTS, CONSTRAINT, TYPES, SIGNS, ORDER)                      \
    DEVICE void wgmma(Sum (&sums)[N / 8][4], unsigned long long left, unsigned long long right) {  \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" WGMMA_NAMES_##N "}, "       \
                     LEFT ", " RIGHT ", 1" SIGNS ORDER ORDER ";"                                   \
                     : WGMMA_SUMS_##N(CONSTRAINT, 0) : "l"(right), "l"(left) : "memory");          \
    }                                                                                              \
    DEVICE void wgmma(Sum (&sums)[N / 8][4], uint4 left, unsigned long long right) {               \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" WGMMA_NAMES_##N "}, "       \
                     "{" LEFT ", " LEFTS "}, " RIGHT ", 1" SIGNS ORDER ";"                         \
                     : WGMMA_SUMS_##N(CONSTRAINT, 0)                                               \
                     : "l"(right), "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w) : "memory"); \
    }
#define WGMMA_TRANSPOSED(N, RIGHT, LEFTS)                                                          \
    DEVICE void wgmma_transposed(float (&sums)[N / 8][4], uint4 left, unsigned long long right) {  \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" WGMMA_NAMES_##N    \
                     "}, {" LEFTS "}, " RIGHT ", 1, 1, 1, 1;"                                      \
                     : WGMMA_SUMS_##N("+f", 0)                                                     \
                     : "l"(right), "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w) : "memory"); \
    }
#define WGMMA(N, RIGHT, LEFT, LEFTS)                                                               \
    WGMMA_OF(float, N, RIGHT, LEFT, LEFTS, "+f", "k16.f32.f16.f16", ", 1, 1", ", 0")               \
    WGMMA_OF(int, N, RIGHT, LEFT, LEFTS, "+r", "k32.s32.u8.s8", "", "")

WGMMA(32, "%16", "%17", "%18, %19, %20")
WGMMA(64, "%32", "%33", "%34, %35, %36")
WGMMA(128, "%64", "%65", "%66, %67, %68")
WGMMA(256, "%128", "%129", "%130, %131, %132")
WGMMA_TRANSPOSED(32, "%16", "%17, %18, %19, %20")
WGMMA_TRANSPOSED(64, "%32", "%33, %34, %35, %36")
// clang-format on

// Each row of `right` is a column of the product.
template <class Sum, int EIGHTS>
DEVICE void start_product(Sum (&sums)[EIGHTS][4], uint4 left, CoreMatrices right) {
    wgmma(sums, left, descriptor_of(right));
}

// `left` starts at the warpgroup's first row.
template <int EIGHTS>
DEVICE void start_product(float (&sums)[EIGHTS][4], CoreMatrices left, CoreMatrices right) {
    wgmma(sums, descriptor_of(left), descriptor_of(right));
}

// The rows of `right` are the depth.
template <int EIGHTS>
DEVICE void start_transposed_product(float (&sums)[EIGHTS][4], uint4 left, CoreMatrices right) {
    wgmma_transposed(sums, left,
                     unswizzled_descriptor(right.start, 8 * CHUNK_BYTES, right.chunk_pitch));
}

// Keeps the compiler from moving a use of the sums past the asm statements around it.
template <int EIGHTS> DEVICE void pin(float (&sums)[EIGHTS][4]) {
    UNROLLED (i, 4 * EIGHTS)
        asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

template <int EIGHTS> DEVICE void pin(int (&sums)[EIGHTS][4]) {
    UNROLLED (i, 4 * EIGHTS)
        asm volatile("" : "+r"(sums[i / 4][i % 4])::"memory");
}

// What this thread has written to shared memory, for wgmma to read after a barrier.
DEVICE void fence_for_products() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void open_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int STILL_PENDING> DEVICE void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_PENDING) : "memory");
}

#else

template <class Sum, int EIGHTS>
DEVICE void start_product(Sum (&sums)[EIGHTS][4], uint4 left, CoreMatrices right) {
    const int lane = threadIdx.x % 32;
    UNROLLED (n, EIGHTS / 2) {
        const uint4 v = load_matrices(right.at(16 * n + lane % 8 + lane / 16 * 8, lane / 8 % 2));
        multiply_add_16x8x16(sums[2 * n], left, v.x, v.y);
        multiply_add_16x8x16(sums[2 * n + 1], left, v.z, v.w);
    }
}

template <int EIGHTS>
DEVICE void start_product(float (&sums)[EIGHTS][4], CoreMatrices left, CoreMatrices right) {
    const int row = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 16;
    start_product(sums, load_matrices(left.at(row, threadIdx.x / 16 % 2)), right);
}

template <int EIGHTS>
DEVICE void start_transposed_product(float (&sums)[EIGHTS][4], uint4 left, CoreMatrices right) {
    UNROLLED (n, EIGHTS / 2) {
        const uint4 v =
            load_transposed_matrices(right.at(threadIdx.x % 16, 2 * n + threadIdx.x / 16 % 2));
        multiply_add_16x8x16(sums[2 * n], left, v.x, v.y);
        multiply_add_16x8x16(sums[2 * n + 1], left, v.z, v.w);
    }
}

template <class Sum, int EIGHTS> DEVICE void pin(Sum (&)[EIGHTS][4]) {}
DEVICE void fence_for_products() {}
DEVICE void open_products() {}
DEVICE void commit_products() {}
template <int STILL_PENDING> DEVICE void wait_for_products() {}

#endif
