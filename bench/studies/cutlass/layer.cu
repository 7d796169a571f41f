// One configuration of CUTLASS's convolution or GEMM, as a layer: fp16 or int8 in and out, 32-bit
// sums, a bias or a residual, and a ReLU. `prepare` builds the Params once, as CUTLASS's host code
// would.
#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/gemm/device/gemm.h>

constexpr bool IS_INT8 = LAYER_ELEMENT_BYTES == 1;
constexpr int VECTOR = 16 / LAYER_ELEMENT_BYTES;
using Element = std::conditional_t<IS_INT8, int8_t, cutlass::half_t>;
using Sum = std::conditional_t<IS_INT8, int, float>;
using Operation =
    std::conditional_t<IS_INT8, cutlass::arch::OpMultiplyAddSaturate, cutlass::arch::OpMultiplyAdd>;
using Block = cutlass::gemm::GemmShape<LAYER_ROWS, LAYER_COLUMNS, LAYER_DEPTH>;
using Warp =
    cutlass::gemm::GemmShape<LAYER_WARP_ROWS, LAYER_WARP_COLUMNS, LAYER_DEPTH / LAYER_DEPTH_WARPS>;
using Instruction = cutlass::gemm::GemmShape<16, 8, 2 * VECTOR>;
using Relu = cutlass::epilogue::thread::LinearCombinationRelu<Element, 8, Sum, float>;
using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>;
using Image = cutlass::layout::TensorNHWC;
using Rows = cutlass::layout::RowMajor;

// CUTLASS turns the ReLU off for all splits but the last with a threshold of NaN, which its maximum
// then passes on to every output.
struct Epilogue : Relu {
    using Relu::Relu;
    __device__ void set_k_partition(int split, int splits) {
        static_cast<Relu &>(*this) = Relu({1.0f, 1.0f, split == splits - 1 ? 0.0f : -INFINITY});
    }
};

using Convolution = cutlass::conv::kernel::DefaultConv2dFprop<
    Element, Image, Element, Image, Element, Image, Sum, cutlass::arch::OpClassTensorOp,
    cutlass::arch::Sm80, Block, Warp, Instruction, Epilogue, Swizzle, LAYER_STAGES, Operation,
    cutlass::conv::IteratorAlgorithm::LAYER_ITERATOR>::Kernel;
using Gemm =
    cutlass::gemm::device::Gemm<Element, Rows, Element, cutlass::layout::ColumnMajor, Element, Rows,
                                Sum, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, Block,
                                Warp, Instruction, Epilogue, Swizzle, LAYER_STAGES, VECTOR, VECTOR,
                                true, Operation>::GemmKernel;
using Kernel = LAYER_KERNEL;

struct Layer {
    Element *input, *weights, *source, *output;
    int *semaphores;
    int images, height, width, channels, output_height, output_width, filters;
    int taps[2], strides[2], dilations[2], pads[2];
    int has_residual, splits;
    float scale; // of the sums
};

struct Prepared {
    int threads, shared_bytes;
    alignas(16) Kernel::Params params;
};

template <class Unused = void> __device__ Convolution::Params params_of(Layer l, Convolution *) {
    cutlass::Tensor4DCoord input(l.images, l.height, l.width, l.channels),
        weights(l.filters, l.taps[0], l.taps[1], l.channels),
        output(l.images, l.output_height, l.output_width, l.filters);
    cutlass::conv::Conv2dProblemSize problem(
        input, weights, {l.pads[0], l.pads[0], l.pads[1], l.pads[1]}, {l.strides[0], l.strides[1]},
        {l.dilations[0], l.dilations[1]}, output, cutlass::conv::Mode::kCrossCorrelation, l.splits);
    Convolution::Arguments arguments(
        problem, {l.input, Image::packed(input)}, {l.weights, Image::packed(weights)},
        {l.source, l.has_residual ? Image::packed(output) : Image(0, 0, 0)},
        {l.output, Image::packed(output)}, {l.scale, 1.0f});
    return Convolution::Params(arguments, l.semaphores);
}

template <class Unused = void> __device__ Gemm::Params params_of(Layer l, Gemm *) {
    cutlass::gemm::GemmCoord size(l.images * l.height * l.width, l.filters, l.channels);
    return Gemm::Params(
        size, Swizzle::get_tiled_shape(size, {LAYER_ROWS, LAYER_COLUMNS, LAYER_DEPTH}, l.splits),
        {l.input, l.channels}, {l.weights, l.channels}, {l.source, l.has_residual ? l.filters : 0},
        {l.output, l.filters}, {l.scale, 1.0f}, l.semaphores);
}

extern "C" __global__ void prepare(Layer layer, Prepared *out) {
    *out = {Kernel::kThreadCount, sizeof(Kernel::SharedStorage),
            params_of(layer, (Kernel *)nullptr)};
}

extern "C" __global__ void run(Kernel::Params params) {
    extern __shared__ __align__(128) char storage[];
    Kernel()(params, *(Kernel::SharedStorage *)storage);
}
