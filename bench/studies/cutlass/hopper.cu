// One of CUTLASS's sm_90a products or convolutions, as the LAYER_ macros choose. For the device it
// gives the kernel `run`. With LAYER_IS_HOST it gives `prepare`, which encodes that one's tensor
// maps.
#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL 1
#define CUTLASS_ENABLE_GDC_FOR_SM90 1

#include <cuda.h>

// The caller fills these in from the driver that it has opened.
extern "C" {
decltype(&cuTensorMapEncodeTiled) encodeTiled;
decltype(&cuTensorMapEncodeIm2col) encodeIm2col;
}
#define cuTensorMapEncodeTiled encodeTiled
#define cuTensorMapEncodeIm2col encodeIm2col

#include <cute/tensor.hpp>
#include <cutlass/kernel_hardware_info.h>

#include <cutlass/conv/collective/collective_builder.hpp>
#include <cutlass/conv/convnd_problem_shape.hpp>
#include <cutlass/conv/kernel/conv_universal.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

namespace conv = cutlass::conv;
namespace epilogue = cutlass::epilogue;
namespace gemm = cutlass::gemm;
using cute::Int;
using cutlass::arch::OpClassTensorOp, cutlass::arch::Sm90;

using Element = LAYER_ELEMENT;
using Sum = std::conditional_t<sizeof(Element) == 1, int, float>;
using Depth = Int<128 / sizeof(Element)>;
using Cluster = cute::Shape<Int<1>, Int<1>, Int<1>>;
constexpr int ALIGNMENT = 16 / sizeof(Element);

template <class Tile, class Layout, class Schedule>
using Epilogue = typename epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, Sum, float, void,
    Layout, ALIGNMENT, Element, Layout, ALIGNMENT, Schedule>::CollectiveOp;

// Tensors are NHWC, and weights have the input channels last. Pairs are height and width.
struct Layer {
    Element *input, *weights, *output;
    int images, height, width, channels, filters;
    int taps[2], strides[2], dilations[2], pads_before[2], pads_after[2];
    int sm_count;
};

#if LAYER_IS_CONVOLUTION
using Tile = cute::Shape<Int<LAYER_ROWS>, Int<LAYER_COLUMNS>, cute::Shape<Depth>>;
using Nhwc = cutlass::layout::TensorNHWC;
using Last = Epilogue<Tile, Nhwc, epilogue::TmaWarpSpecialized>;
using Loop = conv::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, conv::Operator::kFprop, Element, Nhwc, ALIGNMENT, Element, Nhwc,
    ALIGNMENT, Sum, Tile, Cluster,
    conv::collective::StageCountAutoCarveout<sizeof(Last::SharedStorage)>,
    conv::collective::KernelScheduleAuto>::CollectiveOp;
using Problem = conv::ConvProblemShape<conv::Operator::kFprop, 2>;
using Kernel = conv::kernel::ConvUniversal<Problem, Loop, Last>;

static inline Kernel::Arguments arguments(const Layer &it) {
    const Problem problem(
        conv::Mode::kCrossCorrelation, {it.images, it.height, it.width, it.channels},
        {it.filters, it.taps[0], it.taps[1], it.channels}, {it.pads_before[0], it.pads_before[1]},
        {it.pads_after[0], it.pads_after[1]}, {it.strides[0], it.strides[1]},
        {it.dilations[0], it.dilations[1]}, 1);
    Kernel::StrideD stride;
    cute::for_each(cute::make_seq<cute::rank<0>(stride)>{}, [&](auto i) {
        cute::get<0, i>(stride) = problem.stride_C[Problem::RankT - 2 - i];
    });
    return {problem, {it.input, it.weights}, {{}, nullptr, stride, it.output, stride}};
}
#else
// Two warpgroups share a tall tile, and take turns at low ones.
constexpr bool SHARES = LAYER_ROWS >= 128;
using Tile = cute::Shape<Int<LAYER_ROWS>, Int<LAYER_COLUMNS>, Depth>;
using Last = Epilogue<Tile, cutlass::layout::RowMajor,
                      std::conditional_t<SHARES, epilogue::TmaWarpSpecializedCooperative,
                                         epilogue::TmaWarpSpecialized>>;
using Loop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, cutlass::layout::RowMajor, ALIGNMENT, Element,
    cutlass::layout::ColumnMajor, ALIGNMENT, Sum, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Last::SharedStorage)>,
    std::conditional_t<SHARES, gemm::KernelTmaWarpSpecializedCooperative,
                       gemm::KernelTmaWarpSpecializedPingpong>>::CollectiveOp;
using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Loop, Last>;

static inline Kernel::Arguments arguments(const Layer &it) {
    const int m = it.images * it.height * it.width, n = it.filters, k = it.channels;
    const auto stride = cutlass::make_cute_packed_stride(Kernel::StrideD{}, {m, n, 1});
    return {gemm::GemmUniversalMode::kGemm,
            {m, n, k, 1},
            {it.input, cutlass::make_cute_packed_stride(Kernel::StrideA{}, {m, k, 1}), it.weights,
             cutlass::make_cute_packed_stride(Kernel::StrideB{}, {n, k, 1})},
            {{}, nullptr, stride, it.output, stride},
            {.sm_count = it.sm_count}};
}
#endif

#ifndef LAYER_IS_HOST
extern "C" __global__
__launch_bounds__(Kernel::MaxThreadsPerBlock,
                  1) void run(const __grid_constant__ Kernel::Params parameters) {
    extern __shared__ __align__(128) char storage[];
    Kernel()(parameters, storage);
}
#else
// `out_shape` gets the grid, the block and the bytes of shared memory.
extern "C" void prepare(const Layer *layer, void *out_parameters, unsigned *out_shape) {
    const Kernel::Params parameters = Kernel::to_underlying_arguments(arguments(*layer), nullptr);
    const dim3 grid = Kernel::get_grid_shape(parameters), block = Kernel::get_block_shape();
    const unsigned shape[] = {
        grid.x, grid.y, grid.z, block.x, block.y, block.z, Kernel::SharedStorageSize};
    memcpy(out_shape, shape, sizeof shape);
    memcpy(out_parameters, &parameters, sizeof parameters);
}
#endif
