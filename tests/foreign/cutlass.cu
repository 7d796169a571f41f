// CUTLASS's own GEMM kernels behind plain parameters. Their Params are built on the
// device, so the test needs no host code of CUTLASS.
#include <cutlass/gemm/device/gemm.h>

template <class Element, int DEPTH, class LayoutB>
using Gemm = typename cutlass::gemm::device::Gemm<
    Element, cutlass::layout::RowMajor, Element, LayoutB, float, cutlass::layout::RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    cutlass::gemm::GemmShape<64, 64, 2 * DEPTH>, cutlass::gemm::GemmShape<32, 32, 2 * DEPTH>,
    cutlass::gemm::GemmShape<16, 8, DEPTH>>::GemmKernel;

template <class Kernel, class Element, class LayoutB>
__device__ void multiply(void *a, void *b, float *d, int m, int n, int k) {
    extern __shared__ __align__(16) char storage[];
    typename Kernel::Params params({m, n, k}, {int(gridDim.x), int(gridDim.y), 1},
                                   {(Element *)a, k}, {(Element *)b, LayoutB::packed({k, n})},
                                   {d, n}, {d, n}, {1.0f, 0.0f});
    Kernel()(params, *(typename Kernel::SharedStorage *)storage);
}

#define GEMM(name, Element, DEPTH, LayoutB)                                                        \
    extern "C" __global__ void name(void *a, void *b, float *d, int m, int n, int k) {             \
        multiply<Gemm<Element, DEPTH, LayoutB>, Element, LayoutB>(a, b, d, m, n, k);               \
    }

GEMM(f16_by_columns, cutlass::half_t, 16, cutlass::layout::ColumnMajor)
GEMM(f16_by_rows, cutlass::half_t, 16, cutlass::layout::RowMajor)
GEMM(tf32_by_columns, cutlass::tfloat32_t, 8, cutlass::layout::ColumnMajor)

// Unsigned bytes times signed ones, with the instruction of Ampere or of Turing.
template <class Left, class Architecture, class Instruction, int STAGES>
using ByteGemm = typename cutlass::gemm::device::Gemm<
    Left, cutlass::layout::RowMajor, int8_t, cutlass::layout::ColumnMajor, int,
    cutlass::layout::RowMajor, int, cutlass::arch::OpClassTensorOp, Architecture,
    cutlass::gemm::GemmShape<64, 64, 64>, cutlass::gemm::GemmShape<32, 32, 64>, Instruction,
    cutlass::epilogue::thread::LinearCombination<int, 4>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, STAGES>::GemmKernel;

#define BYTE_GEMM(name, Left, Architecture, ROWS, STAGES)                                          \
    extern "C" __global__ void name(Left *a, int8_t *b, int *d, int m, int n, int k) {             \
        using Kernel = ByteGemm<Left, cutlass::arch::Architecture,                                 \
                                cutlass::gemm::GemmShape<ROWS, 8, 2 * ROWS>, STAGES>;              \
        extern __shared__ __align__(16) char storage[];                                            \
        Kernel()(Kernel::Params({m, n, k}, {int(gridDim.x), int(gridDim.y), 1}, {a, k}, {b, k},    \
                                {d, n}, {d, n}, {1, 0}),                                           \
                 *(Kernel::SharedStorage *)storage);                                               \
    }

BYTE_GEMM(u8_on_ampere, uint8_t, Sm80, 16, 3)
BYTE_GEMM(u8_on_turing, uint8_t, Sm75, 8, 2)
