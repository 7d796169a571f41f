// Encodes the tensor maps of bulk copies, within the limits that cuda.h gives.
#include "emulator/driver/driver.h"
#include "emulator/machine/tensor_map.h"
#include "support/numbers.h"

_Static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap), "a map fits its opaque type");

#define REQUIRE(condition, rule)                                                                   \
    CHECK((condition) ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_VALUE, "a tensor map's " rule))

// What both modes are given.
typedef struct {
    CUtensorMapDataType type;
    cuuint32_t rank;
    void *address;
    const cuuint64_t *extents, *strides;
    const cuuint32_t *steps;
    CUtensorMapInterleave interleave;
    CUtensorMapSwizzle swizzle;
    CUtensorMapFloatOOBfill fill;
} Tensor;

static CUresult describe(CUcontext context, Tensor it, TensorMap *out_map) {
    static const uint8_t sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4}; // in the order of the types
    if (context->gpu.architecture < 90)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
    if ((unsigned)it.type >= sizeof sizes || it.interleave || it.fill ||
        (unsigned)it.swizzle > CU_TENSOR_MAP_SWIZZLE_128B)
        return refuse(
            CUDA_ERROR_NOT_SUPPORTED,
            "the virtual GPU's tensor maps do not round, pack, interleave or fill with NaN");
    CHECK_NOT_NULL(it.extents);
    CHECK_NOT_NULL(it.steps);
    REQUIRE(it.rank >= 1 && it.rank <= TENSOR_RANK, "rank is 1 to 5");
    REQUIRE((uintptr_t)it.address % 16 == 0, "address is a multiple of 16");
    *out_map = (TensorMap){(uintptr_t)it.address,
                           {sizes[it.type]},
                           TENSOR_MAP_MAGIC,
                           .rank = (uint8_t)it.rank,
                           .swizzle_bytes = it.swizzle ? (uint8_t)(16 << it.swizzle) : 0};
    for (unsigned axis = 0; axis < it.rank; axis++) {
        REQUIRE(it.extents[axis] - 1 <= UINT32_MAX, "extents are 1 to 2^32");
        REQUIRE(it.steps[axis] >= 1 && it.steps[axis] <= 8, "element strides are 1 to 8");
        out_map->last[axis] = (uint32_t)(it.extents[axis] - 1);
        out_map->steps[axis] = axis ? (uint8_t)it.steps[axis] : 1;
        if (!axis)
            continue;
        CHECK_NOT_NULL(it.strides);
        out_map->strides[axis] = it.strides[axis - 1];
        REQUIRE(out_map->strides[axis] % 16 == 0 && out_map->strides[axis] >> 40 == 0,
                "strides are multiples of 16, below 2^40");
    }
    return CUDA_SUCCESS;
}

static CUresult store(const TensorMap *map, CUtensorMap *out_map) {
    uint64_t row_bytes = map->box[0] * map->strides[0];
    CHECK_NOT_NULL(out_map);
    REQUIRE((uintptr_t)out_map % 64 == 0, "own address is a multiple of 64");
    REQUIRE(row_bytes % 16 == 0 && (!map->swizzle_bytes || row_bytes <= map->swizzle_bytes),
            "box has rows of a multiple of 16 bytes, no longer than its swizzle");
    memset(out_map, 0, sizeof *out_map);
    memcpy(out_map, map, sizeof *map);
    return CUDA_SUCCESS;
}

static CUresult encode_tiled(CUcontext context, Tensor tensor, const cuuint32_t *box,
                             CUtensorMap *out_map) {
    TensorMap map = {0};
    CHECK(describe(context, tensor, &map));
    CHECK_NOT_NULL(box);
    for (int axis = 0; axis < map.rank; axis++) {
        REQUIRE(box[axis] >= 1 && box[axis] <= 256, "box has sides of 1 to 256");
        map.box[axis] = (uint16_t)ceil_div(box[axis], map.steps[axis]);
    }
    return store(&map, out_map);
}

static CUresult encode_im2col(CUcontext context, Tensor tensor, const int *lower, const int *upper,
                              cuuint32_t channels, cuuint32_t pixels, CUtensorMap *out_map) {
    TensorMap map = {0};
    CHECK(describe(context, tensor, &map));
    CHECK_NOT_NULL(lower);
    CHECK_NOT_NULL(upper);
    REQUIRE(map.rank >= 3, "rank is 3 to 5 for im2col");
    REQUIRE(channels >= 1 && channels <= 256 && pixels >= 1 && pixels <= 1024,
            "box has 1 to 256 channels, and 1 to 1024 pixels");
    int limit = map.rank == 3 ? 1 << 15 : map.rank == 4 ? 1 << 7 : 1 << 4;
    for (int axis = 0; axis < map.rank - 2; axis++) {
        REQUIRE(min_i64(lower[axis], upper[axis]) >= -limit &&
                    max_i64(lower[axis], upper[axis]) < limit &&
                    lower[axis] <= (int64_t)map.last[axis + 1] + upper[axis],
                "corners must fit 16 bits between them, and enclose a pixel");
        map.lower[axis] = (int16_t)lower[axis];
        map.upper[axis] = (int16_t)upper[axis];
    }
    map.is_im2col = true;
    map.box[0] = (uint16_t)channels;
    map.box[1] = (uint16_t)pixels;
    return store(&map, out_map);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                __attribute__((unused)) CUtensorMapL2promotion l2Promotion,
                                CUtensorMapFloatOOBfill oobFill) {
    Tensor tensor = {tensorDataType, tensorRank, globalAddress, globalDim, globalStrides,
                     elementStrides, interleave, swizzle,       oobFill};
    IN_CONTEXT(encode_tiled(context, tensor, boxDim, tensorMap));
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                 cuuint32_t tensorRank, void *globalAddress,
                                 const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                 const int *pixelBoxLowerCorner, const int *pixelBoxUpperCorner,
                                 cuuint32_t channelsPerPixel, cuuint32_t pixelsPerColumn,
                                 const cuuint32_t *elementStrides, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle,
                                 __attribute__((unused)) CUtensorMapL2promotion l2Promotion,
                                 CUtensorMapFloatOOBfill oobFill) {
    Tensor tensor = {tensorDataType, tensorRank, globalAddress, globalDim, globalStrides,
                     elementStrides, interleave, swizzle,       oobFill};
    IN_CONTEXT(encode_im2col(context, tensor, pixelBoxLowerCorner, pixelBoxUpperCorner,
                             channelsPerPixel, pixelsPerColumn, tensorMap));
}
