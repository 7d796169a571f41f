// An open bundle file. Opening has checked every offset and index, so the rest may trust them.
#pragma once

#include "runtime/format.h"

#include <stdatomic.h>

struct WeftBundle {
    atomic_int references; // the caller's, and one for each device that holds it
    const char *file;
    size_t file_bytes;
    enum { FILE_BORROWED, FILE_MAPPED, FILE_COPIED } storage;
    BundleHeader header; // in today's form, whatever the file's version
    const char *strings;
    const BundleModel *models;
    const BundleTensor *records;
    const BundleStep *steps;
    size_t target_count, model_count, tensor_count, region_count, step_count;
    const BundleDelay *delays;
    size_t delay_count;
    BundleRole roles[WEFT_MAX_MODELS];
    WeftModel facts[WEFT_MAX_MODELS];
    BundleTarget targets[BUNDLE_MAX_TARGETS];
    WeftTensor tensors[MAX_REGIONS];
};

// The records of a section, or NULL if it is not within the file.
const void *weft_bundle_records(const WeftBundle *bundle, BundleSection section,
                                size_t record_bytes, size_t *out_count);

// After the tensors and the targets. False if the file is damaged.
bool weft_bundle_read_pipeline(WeftBundle *bundle);

// Those models, and all whose outputs they read.
uint64_t weft_needed_models(const WeftBundle *bundle, uint64_t models);

static inline int weft_longest_period(const WeftBundle *bundle) {
    int runs = 1;
    for (size_t model = 0; model < bundle->model_count; model++)
        runs = bundle->facts[model].every > runs ? bundle->facts[model].every : runs;
    return runs;
}

static inline bool weft_tensors_share_batch(const WeftBundle *bundle, int a, int b) {
    const WeftTensor *first = &bundle->tensors[a], *second = &bundle->tensors[b];
    return first->has_batch && second->has_batch &&
           bundle->roles[first->model].batch_region == bundle->roles[second->model].batch_region;
}

static inline const BundleRegion *bundle_regions(const WeftBundle *bundle,
                                                 const BundleTarget *target) {
    return (const BundleRegion *)(bundle->file + target->regions.offset);
}

// The launches of separate kernels, and what they point into. A fused target has none.
typedef struct {
    size_t count;
    const BundleLaunch *launches;
    const char *arguments;
    const BundlePatch *patches;
    const uint32_t *barriers;
} BundleKernels;

static inline BundleKernels bundle_kernels(const WeftBundle *bundle, const BundleTarget *target) {
    return (BundleKernels){target->launches.bytes / sizeof(BundleLaunch),
                           (const BundleLaunch *)(bundle->file + target->launches.offset),
                           bundle->file + target->arguments.offset,
                           (const BundlePatch *)(bundle->file + target->patches.offset),
                           (const uint32_t *)(bundle->file + target->barriers.offset)};
}

static inline uint64_t all_models(const WeftBundle *bundle) {
    return bundle->model_count < WEFT_MAX_MODELS ? WEFT_MODEL(bundle->model_count) - 1
                                                 : WEFT_ALL_MODELS;
}

// Undone by weft_bundle_close().
static inline WeftBundle *bundle_retain(const WeftBundle *bundle) {
    WeftBundle *held = (WeftBundle *)bundle;
    held->references++;
    return held;
}
