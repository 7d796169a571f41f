// wgmma on 64 rows and 32 bytes of depth, for a WarpTile whose warps take all the columns. Only
// sm_90a has it, and the PTX that newer GPUs get does the same products with mma.sync.
#pragma once

#include "tiles/parts/products/warp_tile.cuh"

// The swizzle goes by an address's own bits, so lines start where its pattern does.
DEVICE unsigned aligned_workspace() {
    constexpr unsigned PATTERN_BYTES = 8 * LINE_BYTES;
    return (shared_address(workspace) + PATTERN_BYTES - 1) & -PATTERN_BYTES;
}

template <class Warp> DEVICE auto &sums_of(Warp &warp) {
    if constexpr (Warp::TAKES_BYTES)
        return warp.whole_sums;
    else
        return warp.sums;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// For lines that are swizzled(). The low word is the address, and a
// leading offset that goes unused. The high one is the step of eight lines, and the 128-byte
// swizzle.
DEVICE unsigned long long matrix_descriptor(unsigned lines, int chunk) {
    constexpr unsigned HIGH = 8 * LINE_BYTES / CHUNK_BYTES | 1 << 30;
    unsigned long long descriptor;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(descriptor)
        : "r"((lines % (1 << 18) / CHUNK_BYTES | 1 << 16) + chunk), "r"(HIGH));
    return descriptor;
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
#define WGMMA(N, RIGHT, LEFT, LEFTS)                                                               \
    WGMMA_OF(float, N, RIGHT, LEFT, LEFTS, "+f", "k16.f32.f16.f16", ", 1, 1", ", 0")               \
    WGMMA_OF(int, N, RIGHT, LEFT, LEFTS, "+r", "k32.s32.u8.s8", "", "")

WGMMA(32, "%16", "%17", "%18, %19, %20")
WGMMA(64, "%32", "%33", "%34, %35, %36")
WGMMA(128, "%64", "%65", "%66, %67, %68")
WGMMA(256, "%128", "%129", "%130, %131, %132")
// clang-format on

// To the warp's mth row of fragments, from that chunk of the lines on. The warpgroup's inputs are
// 64 lines, or else each warp holds its own.
template <class Warp>
DEVICE void start_product(Warp &warp, int m, unsigned inputs, unsigned weights, int chunk) {
    wgmma(sums_of(warp)[m], matrix_descriptor(inputs, chunk), matrix_descriptor(weights, chunk));
}

template <class Warp>
DEVICE void start_product(Warp &warp, int m, uint4 inputs, unsigned weights, int chunk) {
    wgmma(sums_of(warp)[m], inputs, matrix_descriptor(weights, chunk));
}

// Keeps the compiler from moving a use of the sums past the asm statements around it.
template <class Warp> DEVICE void pin_sums(Warp &warp) {
    UNROLLED (m, Warp::FRAGMENTS_M) {
        UNROLLED (i, 8 * Warp::FRAGMENTS_N) {
            if constexpr (Warp::TAKES_BYTES)
                asm volatile("" : "+r"(warp.whole_sums[m][i / 4][i % 4])::"memory");
            else
                asm volatile("" : "+f"(warp.sums[m][i / 4][i % 4])::"memory");
        }
    }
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

// Both are by a whole warpgroup, and the second waits until the block has so many to spare.
template <int LEFT> DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LEFT));
}

template <int IN_ALL> DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(IN_ALL));
}

#else

template <class Warp>
DEVICE void start_product(Warp &warp, int m, uint4 inputs, unsigned weights, int chunk) {
    UNROLLED (n, Warp::FRAGMENTS_N) {
        const uint4 columns = load_matrices(weights + Warp::place_in_weights(16 * n, chunk));
        warp.add_product(m, 2 * n, inputs, columns.x, columns.y);
        warp.add_product(m, 2 * n + 1, inputs, columns.z, columns.w);
    }
}

template <class Warp>
DEVICE void start_product(Warp &warp, int m, unsigned inputs, unsigned weights, int chunk) {
    const int line = threadIdx.x / 32 % 4 * 16 + Warp::lane() % 16;
    start_product(warp, m, load_matrices(inputs + swizzled(line, chunk + Warp::lane() / 16)),
                  weights, chunk);
}

template <class Warp> DEVICE void pin_sums(Warp &) {}
DEVICE void fence_for_products() {}
DEVICE void open_products() {}
DEVICE void commit_products() {}
template <int STILL_PENDING> DEVICE void wait_for_products() {}
template <int LEFT> DEVICE void give_up_registers() {}
template <int IN_ALL> DEVICE void take_registers() {}

#endif
