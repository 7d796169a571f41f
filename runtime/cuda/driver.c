#include "runtime/cuda/driver.h"

#include "runtime/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool weft_driver_check(const Driver *driver, CUresult result, const char *doing,
                       WeftError *out_error) {
    if (result == CUDA_SUCCESS)
        return true;
    const char *reason = NULL;
    driver->cuGetErrorString(result, &reason);
    WeftErrorCode code = result == CUDA_ERROR_OUT_OF_MEMORY ? WEFT_ERROR_OUT_OF_MEMORY
                         : result == CUDA_ERROR_NO_DEVICE   ? WEFT_ERROR_NO_DEVICE
                                                            : WEFT_ERROR_DRIVER;
    return weft_fail_as(out_error, code, "%s failed: %s (CUDA error %d)", doing,
                        reason ? reason : "unknown error", (int)result);
}

static bool apply_environment(int *device, WeftError *out_error) {
    const char *choice = getenv("WEFT_DEVICE");
    if (*device != WEFT_DEVICE_DEFAULT || !choice || !*choice)
        return true;
    if (!strcmp(choice, "virtual")) {
        *device = WEFT_DEVICE_VIRTUAL;
        return true;
    }
    char *end;
    long ordinal = strtol(choice, &end, 10);
    if (*end || ordinal < 0 || ordinal > INT_MAX)
        return weft_fail(out_error, "WEFT_DEVICE must be \"virtual\" or the number of a GPU");
    *device = (int)ordinal;
    return true;
}

typedef struct {
    const char *name;
    size_t offset;
} DriverCall;

// Returns the first that is missing, or NULL.
static const char *find_calls(const DriverCall *calls, Driver *driver) {
    for (; calls->name; calls++) {
        void *call = dlsym(driver->library, calls->name);
        if (!call)
            return calls->name;
        memcpy((char *)driver + calls->offset, &call, sizeof call);
    }
    return NULL;
}

static bool load_calls(bool is_virtual, Driver *driver, WeftError *out_error) {
    const char *path = is_virtual ? getenv("WEFT_VIRTUAL_LIBRARY") : "libcuda.so.1";
    void *library = dlopen(path && *path ? path : "libweft_virtual.so", RTLD_NOW | RTLD_LOCAL);
    if (!library && is_virtual)
        return weft_fail_as(
            out_error, WEFT_ERROR_NO_DEVICE,
            "cannot load the virtual GPU (%s); set WEFT_VIRTUAL_LIBRARY to its path", dlerror());
    if (!library)
        return weft_fail_as(out_error, WEFT_ERROR_NO_DEVICE,
                            "no NVIDIA driver was found (%s); install one, or use the virtual GPU",
                            dlerror());

    driver->library = library;
#define ROW(name) {#name, offsetof(Driver, name)},
    static const DriverCall needed[] = {DRIVER_CALLS(ROW){0}}, graphs[] = {GRAPH_CALLS(ROW){0}},
                            hopper[] = {HOPPER_CALLS(ROW){0}};
#undef ROW
    const char *missing = find_calls(needed, driver);
    driver->missing_graph_call = find_calls(graphs, driver);
    find_calls(hopper, driver);
    return !missing || weft_fail_as(out_error, WEFT_ERROR_OLD_DRIVER,
                                    "the driver has no %s; upgrade it", missing);
}

bool weft_driver_has_graphs(const Driver *driver, WeftError *out_error) {
    return !driver->missing_graph_call ||
           weft_fail_as(out_error, WEFT_ERROR_OLD_DRIVER,
                        "the driver has no %s, which separate kernels need; upgrade it, or compile "
                        "again with --plan fused",
                        driver->missing_graph_call);
}

static bool find_device(int device, Driver *driver, WeftError *out_error) {
    int count = 0;
    if (!weft_driver_check(driver, driver->cuInit(0), "starting the driver", out_error) ||
        !weft_driver_check(driver, driver->cuDeviceGetCount(&count), "counting GPUs", out_error))
        return false;
    int ordinal = device < 0 ? 0 : device;
    if (ordinal >= count)
        return weft_fail_as(out_error, WEFT_ERROR_NO_DEVICE,
                            "there is no GPU %d: the driver sees %d, numbered from 0", ordinal,
                            count);
    if (!weft_driver_check(driver, driver->cuDeviceGet(&driver->device, ordinal), "finding the GPU",
                           out_error))
        return false;

    CUcontext current = NULL;
    CUdevice current_device = 0;
    CUresult result = driver->cuCtxGetCurrent(&current);
    if (result == CUDA_SUCCESS && current)
        result = driver->cuCtxGetDevice(&current_device);
    if (!weft_driver_check(driver, result, "asking for the current context", out_error))
        return false;
    if (current && (device < 0 || current_device == driver->device)) {
        driver->device = current_device;
        driver->callers_context = current;
    }
    return true;
}

static bool read_facts(Driver *driver, WeftError *out_error) {
    WeftDevice *facts = &driver->facts;
    int major = 0, minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } questions[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->sm_count},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &driver->shared_bytes_per_block},
    };
    CUresult result = driver->cuDeviceGetName(facts->name, sizeof facts->name, driver->device);
    for (size_t i = 0; result == CUDA_SUCCESS && i < sizeof questions / sizeof *questions; i++)
        result = driver->cuDeviceGetAttribute(questions[i].value, questions[i].attribute,
                                              driver->device);
    if (result == CUDA_SUCCESS)
        result = driver->cuDriverGetVersion(&driver->version);
    facts->architecture = 10 * major + minor;
    return weft_driver_check(driver, result, "asking about the GPU", out_error);
}

bool weft_driver_open(int device, Driver *out_driver, WeftError *out_error) {
    if (device < WEFT_DEVICE_VIRTUAL)
        return weft_fail(out_error, "%d is not a device", device);
    if (!apply_environment(&device, out_error))
        return false;
    *out_driver = (Driver){.facts.is_virtual = device == WEFT_DEVICE_VIRTUAL};
    return load_calls(out_driver->facts.is_virtual, out_driver, out_error) &&
           find_device(device, out_driver, out_error) && read_facts(out_driver, out_error);
}

bool weft_device_describe(int device, WeftDevice *out_device, WeftError *out_error) {
    Driver driver;
    if (!weft_driver_open(device, &driver, out_error))
        return false;
    *out_device = driver.facts;
    return true;
}

bool weft_driver_encode_map(const Driver *driver, TensorMapSlot *slot, WeftError *out_error) {
    if (!driver->cuTensorMapEncodeTiled)
        return weft_fail_as(out_error, WEFT_ERROR_OLD_DRIVER,
                            "the driver has no cuTensorMapEncodeTiled; upgrade it to CUDA 12");
    static const uint32_t steps[MOST_MAP_RANK] = {1, 1, 1, 1, 1};
    uint64_t extents[MOST_MAP_RANK], strides[MOST_MAP_RANK - 1];
    for (int axis = 0; axis < MOST_MAP_RANK; axis++)
        extents[axis] = slot->tensor.extents[axis];
    memcpy(strides, slot->tensor.strides, sizeof strides);
    CUtensorMap map;
    CUresult result = driver->cuTensorMapEncodeTiled(
        &map, CU_TENSOR_MAP_DATA_TYPE_UINT8, slot->tensor.rank,
        (void *)(uintptr_t)slot->tensor.address, extents, strides, slot->tensor.box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (!weft_driver_check(driver, result, "encoding a tensor map", out_error))
        return false;
    memcpy(slot->encoded, &map, sizeof slot->encoded);
    return true;
}
