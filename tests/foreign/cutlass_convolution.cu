// CUTLASS's implicit-GEMM convolution behind plain parameters: 3x3, padded by one, NHWC.
#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>

using Layout = cutlass::layout::TensorNHWC;

// DEPTH is that of one mma.
template <class Element, class Sum, int DEPTH, class Operation>
__device__ void convolve(Element *x, Element *w, Sum *y, int size, int channels, int filters) {
    using Kernel = typename cutlass::conv::kernel::DefaultConv2dFprop<
        Element, Layout, Element, Layout, Sum, Layout, Sum, cutlass::arch::OpClassTensorOp,
        cutlass::arch::Sm80, cutlass::gemm::GemmShape<64, 64, 2 * DEPTH>,
        cutlass::gemm::GemmShape<32, 32, 2 * DEPTH>, cutlass::gemm::GemmShape<16, 8, DEPTH>,
        cutlass::epilogue::thread::LinearCombination<Sum, 4>,
        cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3, Operation,
        cutlass::conv::IteratorAlgorithm::kOptimized>::Kernel;
    extern __shared__ __align__(16) char storage[];
    cutlass::Tensor4DCoord input(1, size, size, channels), weights(filters, 3, 3, channels),
        output(1, size, size, filters);
    cutlass::conv::Conv2dProblemSize problem(input, weights, {1, 1, 1, 1}, {1, 1}, {1, 1}, output);
    typename Kernel::Arguments arguments(problem, {x, Layout::packed(input)},
                                         {w, Layout::packed(weights)}, {y, Layout::packed(output)},
                                         {y, Layout::packed(output)}, {Sum(1), Sum(0)});
    Kernel()(typename Kernel::Params(arguments), *(typename Kernel::SharedStorage *)storage);
}

extern "C" __global__ void convolve_float16(cutlass::half_t *x, cutlass::half_t *w, float *y,
                                            int size, int channels, int filters) {
    convolve<cutlass::half_t, float, 16, cutlass::arch::OpMultiplyAdd>(x, w, y, size, channels,
                                                                       filters);
}

extern "C" __global__ void convolve_int8(int8_t *x, int8_t *w, int *y, int size, int channels,
                                         int filters) {
    convolve<int8_t, int, 32, cutlass::arch::OpMultiplyAddSaturate>(x, w, y, size, channels,
                                                                    filters);
}
