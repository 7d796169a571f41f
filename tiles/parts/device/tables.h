// The tables that tell the tile code what to do. Codegen fills them and the kernel reads them, so
// this file is plain C. Sizes are multiples of 16 bytes, and offsets and strides are in bytes.
#pragma once

#include "ir/program/kinds.h"
#include "runtime/tensor_map.h"

#ifdef __CUDACC__
#define ALIGNED_16 __align__(16)
#define ALIGNED_64_ON_DEVICE __align__(64)
#else
#define ALIGNED_16 __attribute__((aligned(16)))
#define ALIGNED_64_ON_DEVICE
#endif

// n / d is (mulhi(n, multiplier) + n) >> shift, for n below 2^31.
typedef struct {
    unsigned multiplier, shift;
} Divisor;

// Above the first two flags is the Storage, where that is neither fp16 nor fp32. Only quantised
// bytes have anything above that.
enum {
    ACCESS_IS_F32 = 1,
    ACCESS_IS_VECTOR = 2,
    ACCESS_STORAGE_SHIFT = 2,
    ACCESS_IS_BYTE_VECTOR = 128,
    ACCESS_ZERO_POINT_SHIFT = 8,
};

typedef struct {
    unsigned long long address; // an offset into the region, until the block fetches the step
    int region;
    int flags;
    int strides[STEP_RANK];
    int row_pitch; // on a fast path, and from pixel to pixel of a patch
    int walk_stride;
} DeviceAccess;

enum { STEP_ACCESSES = 5 + MAX_OPERANDS, MASK_OPERAND = MAX_OPERANDS - 1 };

typedef struct {
    int extent[REDUCE_RANK], strides[REDUCE_RANK];
    Divisor by_extent[REDUCE_RANK];
} DeviceReduction;

// How a product or a depthwise step numbers its pixels: see tiles/parts/products/patch.h.
typedef struct {
    int is_pointwise;
    int patch_row, patch_image;    // the pixel numbers that each takes up
    int scales_at;                 // in the workspace: the tile's biases, and then its scales
    int runs_per_row;              // of a depthwise step's image
    int patch_bytes, patch_count;  // where a task takes several patches in turn
    int channel_tiles, box_pixels; // of a split, and of each bulk copy of a patch
    Divisor by_patch_row, by_patch_image, by_runs_per_row;
} DevicePixels;

// What few steps need. A kernel has code only for those that one of its steps has.
enum {
    TRAIT_HAS_GAPS = 1,     // it multiplies zeros that stand for no term of the model's
    TRAIT_IS_DEPTHWISE = 2, // and runs as a product
    TRAIT_IS_COUNTED = 4,   // only the items that are present are computed
    TRAIT_CHECKS_INPUT = 8,
    TRAIT_MAY_OVERFLOW = 16, // its output is float16 in the model too
    TRAIT_IS_STRIDED = 32,   // a group whose output is not rows of fp16 vectors
    TRAIT_IS_FLAGGED = 64,   // its splits meet by flags in their sums
    TRAIT_IS_FENCED = 128,   // or by a fence
    TRAIT_HAS_SCALES = 256,
    TRAIT_STORES_BYTES = 512,   // quantised ones
    TRAIT_STORES_FLOATS = 1024, // or anything else
    TRAIT_ADDS_BYTES = 2048,    // its first operand is quantised
    TRAIT_ADDS_FLOATS = 4096,   // or it has one that is not
    TRAIT_STORES_PLANES = 8192, // a product whose output has each column's rows side by side
};

// What applies a step's formula and stores the result.
typedef enum {
    EPILOGUE_GENERIC, // epilogue.cuh, for any layout and storage type
    EPILOGUE_FAST,    // the variant itself: see tiles/parts/fast_path.h
    EPILOGUE_64_BIT,  // the variant itself, on 64-bit lanes
    EPILOGUE_COUNT,
} Epilogue;

enum {
    STAGING_SKEW = 8,  // floats after each row of staged sums, which spread the rows over the banks
    QUAD_COLUMNS = 32, // a vector for each of the four lanes that share a row of an mma
    PLANE_VECTORS = 4, // that a thread stores in a row, with TRAIT_STORES_PLANES
    PATCH_ZERO_BYTES = 256, // before a patch, read in place of padding
};

// Of each formula of a group's earlier steps, which lie at the end. The last step has the others.
enum { LAYER_CONSTANTS = 5, GROUP_CONSTANTS = MOST_GROUP_STEPS * LAYER_CONSTANTS };
#define FIRST_CONSTANT(steps_back)                                                                 \
    ((steps_back) ? GROUP_CONSTANTS - (steps_back)*LAYER_CONSTANTS : 0)

// With 64-bit lanes, a formula's constants are all in its code.
typedef struct {
    double scale;
    unsigned long long fill; // a lane's bits
} DeviceDoubles;

typedef struct ALIGNED_16 DeviceStep {
    DeviceAccess input;
    union { // no step has two of one union
        DeviceAccess weights, centre, taps, indices, keys, boxes, gain;
    };
    union {
        DeviceAccess bias, updates, values, fit;
    };
    DeviceAccess output, partials, operands[MAX_OPERANDS];
    int kind, variant, operand_count;
    union {
        int formula;
        int formulas[MOST_GROUP_STEPS]; // of a group, from its last step back
    };
    int extent[STEP_RANK];
    Divisor by_extent[COLUMN_AXIS];
    int stored_columns;
    union {
        int has_centre, has_mask, operand_type, walk_extent, indexed_axis;
    };
    short epilogue, weights_are_constant;
    short prefetches_weights, traits;

    int tile_rows, tile_vectors; // vectors across a tile
    Divisor by_tile_vectors;
    int splits, split_depth, depth;
    int staged_planes, staged_pitch; // of the sums that a task leaves in shared memory, in floats
    int stages;                      // of a ring of weights
    int patch_chunks;                // of 16 bytes in each pixel of a patch
    Divisor by_patch_chunks;

    StepWindow window[2];
    int channels;
    Divisor by_channels, by_taps_x;
    union {
        int combiner, normalizer;
    };
    union { // NVRTC 12.6 takes no anonymous struct here
        DeviceReduction reduction;
        DevicePixels pixels;
        AxisTable tables[STEP_RANK];
        int parameters[24]; // for a method that needs none of those
    };
    union {
        float scale, epsilon, overlap_limit, high_limit;
    };
    union {
        float fill, score_limit, low_limit;
    };
    union {
        float constants[GROUP_CONSTANTS];
        DeviceDoubles doubles;
    };
} DeviceStep;

typedef struct {
    int counter;
    unsigned full_count; // 0 where there is nothing to wait for
} DeviceWait;

enum { INLINE_WAITS = 8 };

// One cache line.
typedef struct {
    int step; // -1 tells a block that no task is left
    int model;
    int first_wait, wait_count;
    int first_row, row_count, first_column;
    int batch[BATCH_RANK], row_in_batch; // the first row again, for a matrix product
    int tile, split;                     // within the step
    int counter;                         // raised when the task is done
    int arrival_counter;                 // of a split tile
    int prefetches_weights;              // set in one task of those that read the same weights
    int ticket;
    DeviceWait waits[INLINE_WAITS]; // the first ones again, which saves a trip to L2
} DeviceTask;

// When a step's tasks are left out, or cut short.
typedef struct ALIGNED_16 {
    unsigned long long count; // the address of an int32, as in a DeviceAccess
    short region;             // 0 for a step with no count
    short has_items_in_each_batch;
    short cleared_bytes; // of each element of an absent item, or 0
    short follows_count; // directly: no step between them has waited for it
    int item_rows;
    int counter;             // of the task that writes the count, or -1
    int phase, phase_region; // see Launch; the region is 0 for a model that runs whole
} DeviceGuard;

typedef struct {
    int tiles_per_strip, strips_per_batch, rows_per_batch;
    Divisor by_splits, by_tiles_per_strip, by_strips_per_batch;
} DeviceGrid;

// For a method that loads with bulk copies.
typedef struct TensorMaps {
    TensorMapSlot input, weights;
} TensorMaps;

// The argument of a kernel that runs one step. Each block works out its task from its number.
typedef struct ALIGNED_64_ON_DEVICE {
    TensorMaps maps;
    DeviceStep step;
    unsigned long long arrival_counters;
    unsigned long long task_times; // by block, in a profiling build
    unsigned long long signals;    // 0 where nobody looks at the faults
    int signals_late;              // lets the next kernel in only once it has its sums
    int unused[5];                 // make the size a multiple of 64
    DeviceGrid grid;
    int step_number;
    DeviceGuard guard;
} StepLaunch;
