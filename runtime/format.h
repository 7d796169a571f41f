// The bundle file: a header, then the sections that it points to. Numbers are little-endian, and
// a name is an offset into the strings section.
#pragma once

#include "runtime/launch.h"
#include "runtime/tensor_map.h"
#include "runtime/weft.h"

#include <string.h>

#define BUNDLE_MAGIC "WEFTBNDL"
#define BUNDLE_KERNEL "weft_fused"

enum { OLDEST_BUNDLE_VERSION = 3, BUNDLE_VERSION = 4 };
enum { BUNDLE_ALIGNMENT = 256, BUNDLE_MAX_TARGETS = 16 };
enum { BUNDLE_MAX_ARGUMENT_BYTES = 4096, BUNDLE_MAX_EVERY = 1000 };

// As much of Control as every version has, and the host reads.
enum { STATUS_BYTES = offsetof(Control, tasks_done) };

typedef struct {
    uint64_t offset, bytes;
} BundleSection;

// Every version starts so.
typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t unused;
    uint64_t file_bytes;
    uint64_t checksum; // of everything after this field
} BundleSeal;

typedef struct {
    BundleSeal seal;
    BundleSection strings;
    BundleSection targets, models, tensors, steps; // arrays of the records below
    BundleSection roles, uses, delays;             // likewise; empty unless there is a pipeline
} BundleHeader;

// What is particular to one GPU. All targets number their regions alike, and point at the same
// weights.
typedef struct {
    uint32_t gpu_name, architecture, sm_count;
    uint32_t cuda_version; // of the NVRTC that compiled it: 12060 for 12.6
    uint32_t threads_per_block, blocks_per_sm, shared_bytes, task_count;
    uint32_t most_blocks; // 0 for as many as fit
    uint32_t flags;       // 0 for the fused kernel
    BundleSection fatbin, regions;
    // For separate kernels: arrays of BundleLaunch, bytes, BundlePatch and launches' numbers.
    BundleSection launches, arguments, patches, barriers;
} BundleTarget;

enum {
    TARGET_IS_SEPARATE = 1,
    TARGET_HAS_ONE_STREAM = 2,
    TARGET_STARTS_EARLY = 4,
    TARGET_HAS_NO_STREAMS = 8
};

typedef struct {
    uint32_t first, count;
} BundleRange;

// One of separate kernels. It follows the launch before it on its stream, if the target has
// streams, and the earlier ones that its barriers name. One with no blocks only joins those. A
// model's last launch ends after all its others.
typedef struct {
    uint32_t kernel_name;
    uint16_t model, phase;
    uint32_t blocks, threads, shared_bytes;
    BundleRange argument, patches, barriers;
} BundleLaunch;

// A region's address, or that of the Signals, is added to this 64-bit word of a launch's argument.
// Or the TensorMapSlot that starts there is encoded, after the patch that gives it its address.
enum { PATCH_SIGNALS = MAX_REGIONS, PATCH_TENSOR_MAP };
typedef struct {
    uint32_t word, region;
} BundlePatch;

typedef struct {
    uint32_t name;
} BundleModel;

typedef struct {
    uint32_t name, model, region, is_output, type, rank;
    int64_t dims[WEFT_MAX_RANK];
} BundleTensor;

// A model's part in a pipeline. A region is 0 where the model has no use for it.
typedef struct {
    uint64_t feeders, delayed_feeders; // models whose outputs it reads: this run's, and the last's
    uint32_t every, phase_region;
    uint32_t max_batch, batch_region; // an int32 that the runtime sets; models may share one
    uint32_t has_source, source;      // a tensor
    float scales[2], offsets[2];
} BundleRole;

// By tensor.
typedef struct {
    uint64_t readers; // models, besides its own
    uint32_t is_source, has_batch;
} BundleUse;

// After each run of an output's model, it is copied to that region.
typedef struct {
    uint32_t tensor, region;
} BundleDelay;

// A region starts as its `contents`, which are either all of it or empty. Nothing writes to one
// that has contents, so instances can share it.
typedef struct {
    uint64_t bytes;
    BundleSection contents;
} BundleRegion;

// Only for naming a step in a message.
typedef struct {
    uint32_t name, model;
} BundleStep;

// Finds damage, not tampering. Four independent lanes keep it at the speed of memory; each round is
// a bijection, so any change within one word changes the result. Files are whole multiples of 32.
static inline uint64_t bundle_checksum(const void *file, size_t file_bytes) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t lanes[4] = {1, 2, 3, 4}, words[4], checksum = 0;
    for (size_t at = sizeof(BundleSeal); at + sizeof words <= file_bytes; at += sizeof words) {
        memcpy(words, (const char *)file + at, sizeof words);
        for (int i = 0; i < 4; i++) {
            uint64_t mixed = (lanes[i] ^ words[i]) * odd;
            lanes[i] = mixed ^ mixed >> 29;
        }
    }
    for (int i = 0; i < 4; i++)
        checksum = (checksum ^ lanes[i]) * odd;
    return checksum;
}
