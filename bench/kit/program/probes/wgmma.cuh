// The rate of wgmma, with both factors in shared memory.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define FOUR_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])

KERNEL(wgmma_rate) {
    __shared__ __align__(1024) unsigned lines[WGMMA_COLUMNS * 32];
    for (int i = threadIdx.x; i < WGMMA_COLUMNS * 32; i += blockDim.x)
        lines[i] = ((i + 1) * 0x9e3779b9u & 0x83ff83ffu) | 0x38003800u; // as for mma_rate
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    // Swizzled lines of 128 bytes, whose first 64 are also the left factor.
    const unsigned long long descriptor =
        __cvta_generic_to_shared(lines) % (1 << 18) / 16 | 1ull << 16 | 64ull << 32 | 1ull << 62;
    float sums[WGMMA_COLUMNS / 2] = {};
    long long start = start_clock();
#pragma unroll 1
    for (int repeat = 0; repeat < probe.repeats; repeat++) {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < WGMMA_BATCH; i++)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, "
                         "%5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
                         "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                         "%32, %32, 1, 1, 1, 0, 0;"
                         : FOUR_SUMS(0), FOUR_SUMS(4), FOUR_SUMS(8), FOUR_SUMS(12), FOUR_SUMS(16),
                           FOUR_SUMS(20), FOUR_SUMS(24), FOUR_SUMS(28)
                         : "l"(descriptor)
                         : "memory");
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::
                         : "memory");
    }
    unsigned outcome = 0;
#pragma unroll
    for (float &sum : sums) {
        asm volatile("" : "+f"(sum)::"memory");
        outcome ^= __float_as_uint(sum);
    }
    stop_clock(probe, start, outcome);
}

#endif
