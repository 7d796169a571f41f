#include "runtime/bundle.h"

#include "runtime/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    char name[16];
    uint8_t bytes;
} types[] = {
    [WEFT_FLOAT32] = {"float32", 4},
    [WEFT_UINT8] = {"uint8", 1},
    [WEFT_INT8] = {"int8", 1},
    [WEFT_UINT16] = {"uint16", 2},
    [WEFT_INT16] = {"int16", 2},
    [WEFT_INT32] = {"int32", 4},
    [WEFT_INT64] = {"int64", 8},
    [WEFT_BOOL] = {"bool", 1},
    [WEFT_FLOAT16] = {"float16", 2},
    [WEFT_FLOAT64] = {"float64", 8},
    [WEFT_UINT32] = {"uint32", 4},
    [WEFT_UINT64] = {"uint64", 8},
    [WEFT_BFLOAT16] = {"bfloat16", 2},
    [WEFT_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [WEFT_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [WEFT_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [WEFT_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [WEFT_UINT4] = {"uint4", 1},
    [WEFT_INT4] = {"int4", 1},
    [WEFT_FLOAT4_E2M1] = {"float4_e2m1", 1},
    [WEFT_FLOAT8_E8M0] = {"float8_e8m0", 1},
    [WEFT_UINT2] = {"uint2", 1},
    [WEFT_INT2] = {"int2", 1},
};

size_t weft_type_bytes(WeftType type) {
    return (size_t)type < sizeof types / sizeof *types ? types[type].bytes : 0;
}

const char *weft_type_name(WeftType type) {
    return weft_type_bytes(type) ? types[type].name : "unknown";
}

const char *weft_version(void) {
    return WEFT_VERSION;
}

static bool map_file(const char *path, WeftBundle *bundle, WeftError *out_error) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return weft_fail_as(out_error, WEFT_ERROR_FILE, "%s: cannot open it: %s", path,
                            strerror(errno));
    struct stat facts;
    bool has_bytes = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0;
    void *mapped =
        has_bytes ? mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    const char *reason = has_bytes ? strerror(errno) : "it is empty, or not a file";
    close(file);
    if (mapped == MAP_FAILED)
        return weft_fail_as(out_error, WEFT_ERROR_FILE, "%s: cannot read a bundle from it: %s",
                            path, reason);
    bundle->file = mapped;
    bundle->file_bytes = (size_t)facts.st_size;
    bundle->storage = FILE_MAPPED;
    return true;
}

// An array from `xxd -i` has no alignment, and the records need theirs.
static bool borrow_memory(const void *data, size_t bytes, WeftBundle *bundle,
                          WeftError *out_error) {
    bundle->file = data;
    bundle->file_bytes = data ? bytes : 0;
    if ((uintptr_t)data % _Alignof(BundleHeader) == 0 || !bytes)
        return true;
    void *copy = malloc(bytes);
    if (!copy)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    bundle->file = memcpy(copy, data, bytes);
    bundle->storage = FILE_COPIED;
    return true;
}

static bool check_seal(const char *name, const WeftBundle *bundle, WeftError *out_error) {
    const BundleSeal *seal = (const BundleSeal *)bundle->file;
    if (bundle->file_bytes < sizeof seal->magic ||
        memcmp(bundle->file, BUNDLE_MAGIC, sizeof seal->magic) != 0)
        return weft_fail_as(out_error, WEFT_ERROR_FILE,
                            "%s: is not a Weft bundle; make one with weft compile", name);
    if (bundle->file_bytes >= sizeof *seal && seal->version > BUNDLE_VERSION)
        return weft_fail_as(
            out_error, WEFT_ERROR_NEWER_FORMAT,
            "%s: has format version %u, and this runtime reads up to %d; upgrade Weft", name,
            seal->version, BUNDLE_VERSION);
    if (bundle->file_bytes < BUNDLE_ALIGNMENT || bundle->file_bytes < seal->file_bytes)
        return weft_fail_as(out_error, WEFT_ERROR_TRUNCATED,
                            "%s: is cut short at %zu bytes; copy or compile it again", name,
                            bundle->file_bytes);
    return true;
}

static bool holds(const WeftBundle *bundle, BundleSection section) {
    return section.offset % BUNDLE_ALIGNMENT == 0 && section.offset <= bundle->file_bytes &&
           section.bytes <= bundle->file_bytes - section.offset;
}

const void *weft_bundle_records(const WeftBundle *bundle, BundleSection section,
                                size_t record_bytes, size_t *out_count) {
    *out_count = section.bytes / record_bytes;
    return holds(bundle, section) ? bundle->file + section.offset : NULL;
}

static bool is_name(const WeftBundle *bundle, uint32_t name) {
    return name < bundle->header.strings.bytes;
}

static bool read_header(WeftBundle *bundle) {
    bundle->header = *(const BundleHeader *)bundle->file;
    const BundleSeal *seal = &bundle->header.seal;
    if (seal->version < OLDEST_BUNDLE_VERSION || seal->unused ||
        seal->file_bytes != bundle->file_bytes ||
        seal->checksum != bundle_checksum(bundle->file, bundle->file_bytes))
        return false;
    const char *targets = weft_bundle_records(bundle, bundle->header.targets, sizeof(BundleTarget),
                                              &bundle->target_count);
    if (!targets || !bundle->target_count || bundle->target_count > BUNDLE_MAX_TARGETS)
        return false;
    memcpy(bundle->targets, targets, bundle->target_count * sizeof(BundleTarget));
    return true;
}

static bool find_sections(WeftBundle *bundle) {
    const BundleHeader *header = &bundle->header;
    size_t string_bytes;
    bundle->strings = weft_bundle_records(bundle, header->strings, 1, &string_bytes);
    bundle->models =
        weft_bundle_records(bundle, header->models, sizeof(BundleModel), &bundle->model_count);
    bundle->records =
        weft_bundle_records(bundle, header->tensors, sizeof(BundleTensor), &bundle->tensor_count);
    bundle->steps =
        weft_bundle_records(bundle, header->steps, sizeof(BundleStep), &bundle->step_count);
    bundle->region_count = bundle->targets[0].regions.bytes / sizeof(BundleRegion);
    return bundle->strings && bundle->models && bundle->records && bundle->steps && string_bytes &&
           !bundle->strings[string_bytes - 1] && bundle->model_count <= WEFT_MAX_MODELS &&
           bundle->tensor_count <= MAX_REGIONS && bundle->region_count <= MAX_REGIONS &&
           bundle->region_count >= FIXED_REGION_COUNT;
}

static bool read_tensor(const WeftBundle *bundle, const BundleTensor *record,
                        WeftTensor *out_tensor) {
    if (!is_name(bundle, record->name) || record->model >= bundle->model_count ||
        record->region < FIXED_REGION_COUNT || record->region >= bundle->region_count ||
        record->rank > WEFT_MAX_RANK || !weft_type_bytes((WeftType)record->type))
        return false;
    *out_tensor = (WeftTensor){.name = bundle->strings + record->name,
                               .model = (int)record->model,
                               .models = WEFT_MODEL(record->model),
                               .is_output = record->is_output,
                               .type = (WeftType)record->type,
                               .rank = (int)record->rank,
                               .bytes = weft_type_bytes((WeftType)record->type)};
    for (uint32_t axis = 0; axis < record->rank; axis++) {
        out_tensor->dims[axis] = record->dims[axis];
        if (record->dims[axis] < 0 ||
            __builtin_mul_overflow(out_tensor->bytes, record->dims[axis], &out_tensor->bytes))
            return false;
    }
    return true;
}

static bool is_within(BundleRange range, BundleSection section, size_t record_bytes) {
    return (uint64_t)range.first + range.count <= section.bytes / record_bytes;
}

static bool is_sound_launch(const WeftBundle *bundle, const BundleTarget *target, size_t index) {
    BundleKernels kernels = bundle_kernels(bundle, target);
    const BundleLaunch *launch = &kernels.launches[index];
    bool is_sound = is_name(bundle, launch->kernel_name) && launch->model < bundle->model_count &&
                    launch->shared_bytes <= target->shared_bytes &&
                    launch->argument.count <= BUNDLE_MAX_ARGUMENT_BYTES &&
                    launch->patches.count <= launch->argument.count / sizeof(uint64_t) &&
                    is_within(launch->argument, target->arguments, 1) &&
                    is_within(launch->patches, target->patches, sizeof(BundlePatch)) &&
                    is_within(launch->barriers, target->barriers, sizeof(uint32_t));
    for (size_t i = 0; is_sound && i < launch->patches.count; i++) {
        BundlePatch patch = kernels.patches[launch->patches.first + i];
        bool is_map = patch.region == PATCH_TENSOR_MAP;
        uint64_t bytes = is_map ? sizeof(TensorMapSlot) : sizeof(uint64_t);
        is_sound = patch.word * (uint64_t)sizeof(uint64_t) + bytes <= launch->argument.count &&
                   (patch.region < bundle->region_count || patch.region == PATCH_SIGNALS || is_map);
    }
    is_sound &= launch->barriers.count <= index;
    for (size_t i = 0; is_sound && i < launch->barriers.count; i++)
        is_sound = kernels.barriers[launch->barriers.first + i] < index;
    return is_sound;
}

static bool has_sound_launches(const WeftBundle *bundle, const BundleTarget *target) {
    const uint32_t known =
        TARGET_IS_SEPARATE | TARGET_HAS_ONE_STREAM | TARGET_STARTS_EARLY | TARGET_HAS_NO_STREAMS;
    bool is_sound =
        holds(bundle, target->launches) && holds(bundle, target->arguments) &&
        holds(bundle, target->patches) && holds(bundle, target->barriers) &&
        (target->flags & TARGET_IS_SEPARATE ? !(target->flags & ~known)
                                            : !target->flags && !target->launches.bytes);
    for (size_t i = 0; is_sound && i < target->launches.bytes / sizeof(BundleLaunch); i++)
        is_sound = is_sound_launch(bundle, target, i);
    return is_sound;
}

static bool is_sound_target(const WeftBundle *bundle, const BundleTarget *target) {
    size_t count;
    const BundleRegion *regions =
        weft_bundle_records(bundle, target->regions, sizeof *regions, &count);
    if (!regions || count != bundle->region_count)
        return false;
    bool is_sound = is_name(bundle, target->gpu_name) && holds(bundle, target->fatbin) &&
                    regions[REGION_CONTROL].bytes >= STATUS_BYTES &&
                    !regions[REGION_CONTROL].contents.bytes && has_sound_launches(bundle, target);
    for (const BundleRegion *region = regions; region < regions + count; region++)
        is_sound &= holds(bundle, region->contents) &&
                    (!region->contents.bytes || region->contents.bytes == region->bytes);
    for (size_t i = 0; i < bundle->tensor_count; i++) {
        const BundleRegion *region = &regions[bundle->records[i].region];
        is_sound &= region->bytes == bundle->tensors[i].bytes && !region->contents.bytes;
    }
    return is_sound;
}

static bool read_records(WeftBundle *bundle) {
    bool is_sound = true;
    for (size_t i = 0; i < bundle->model_count; i++)
        is_sound &= is_name(bundle, bundle->models[i].name);
    for (size_t i = 0; i < bundle->step_count; i++)
        is_sound &=
            is_name(bundle, bundle->steps[i].name) && bundle->steps[i].model < bundle->model_count;
    for (size_t i = 0; i < bundle->tensor_count; i++)
        is_sound &= read_tensor(bundle, &bundle->records[i], &bundle->tensors[i]);
    for (size_t i = 0; is_sound && i < bundle->target_count; i++)
        is_sound = is_sound_target(bundle, &bundle->targets[i]);
    return is_sound && weft_bundle_read_pipeline(bundle);
}

static bool check(const char *name, WeftBundle *bundle, WeftError *out_error) {
    if (!check_seal(name, bundle, out_error))
        return false;
    return (read_header(bundle) && find_sections(bundle) && read_records(bundle)) ||
           weft_fail_as(out_error, WEFT_ERROR_DAMAGED, "%s: is damaged; copy or compile it again",
                        name);
}

static void release(WeftBundle *bundle) {
    if (bundle->storage == FILE_MAPPED)
        munmap((void *)bundle->file, bundle->file_bytes);
    if (bundle->storage == FILE_COPIED)
        free((void *)bundle->file);
    free(bundle);
}

// From the file, or without one from memory.
static bool load(const char *path, const void *data, size_t bytes, WeftBundle **out_bundle,
                 WeftError *out_error) {
    *out_bundle = NULL;
    WeftBundle *bundle = calloc(1, sizeof *bundle);
    if (!bundle)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    bundle->references = 1;
    if (!(path ? map_file(path, bundle, out_error)
               : borrow_memory(data, bytes, bundle, out_error)) ||
        !check(path ? path : "the data in memory", bundle, out_error)) {
        release(bundle);
        return false;
    }
    *out_bundle = bundle;
    return true;
}

bool weft_bundle_open(const char *path, WeftBundle **out_bundle, WeftError *out_error) {
    return load(path ? path : "", NULL, 0, out_bundle, out_error);
}

bool weft_bundle_open_memory(const void *data, size_t bytes, WeftBundle **out_bundle,
                             WeftError *out_error) {
    return load(NULL, data, bytes, out_bundle, out_error);
}

void weft_bundle_close(WeftBundle *bundle) {
    if (bundle && !--bundle->references)
        release(bundle);
}

int weft_bundle_gpu_count(const WeftBundle *bundle) {
    return (int)bundle->target_count;
}

const char *weft_bundle_gpu_name(const WeftBundle *bundle, int gpu) {
    return (size_t)gpu < bundle->target_count ? bundle->strings + bundle->targets[gpu].gpu_name
                                              : NULL;
}

const char *weft_bundle_gpu(const WeftBundle *bundle) {
    return weft_bundle_gpu_name(bundle, 0);
}

int weft_bundle_architecture(const WeftBundle *bundle) {
    return (int)bundle->targets[0].architecture;
}

uint64_t weft_bundle_checksum(const WeftBundle *bundle) {
    return bundle->header.seal.checksum;
}

int weft_bundle_model_count(const WeftBundle *bundle) {
    return (int)bundle->model_count;
}

const char *weft_bundle_model_name(const WeftBundle *bundle, int model) {
    return (size_t)model < bundle->model_count ? bundle->strings + bundle->models[model].name
                                               : NULL;
}

int weft_bundle_find_model(const WeftBundle *bundle, const char *model) {
    for (size_t i = 0; i < bundle->model_count; i++)
        if (!strcmp(bundle->strings + bundle->models[i].name, model))
            return (int)i;
    return -1;
}

int weft_bundle_tensor_count(const WeftBundle *bundle) {
    return (int)bundle->tensor_count;
}

const WeftTensor *weft_bundle_tensor(const WeftBundle *bundle, int tensor) {
    return (size_t)tensor < bundle->tensor_count ? &bundle->tensors[tensor] : NULL;
}

int weft_bundle_find(const WeftBundle *bundle, const char *model, const char *tensor) {
    for (size_t i = 0; i < bundle->tensor_count; i++)
        if (!bundle->tensors[i].is_source && !strcmp(bundle->tensors[i].name, tensor) &&
            !strcmp(bundle->strings + bundle->models[bundle->tensors[i].model].name, model))
            return (int)i;
    return -1;
}
