// Chooses the bundle's kernel for a device, and puts it there with the weights.
#include "runtime/instance/state.h"

#include <stdio.h>
#include <stdlib.h>

bool weft_context_leave(const Resident *resident, bool succeeded) {
    CUcontext ours;
    resident->driver.cuCtxPopCurrent_v2(&ours);
    return succeeded;
}

static bool fits(const BundleTarget *target, const Driver *driver) {
    return driver->facts.architecture >= (int64_t)target->architecture &&
           driver->shared_bytes_per_block > (int64_t)target->shared_bytes;
}

// The newest architecture, and then the nearest count of SMs.
static bool suits_better(const BundleTarget *a, const BundleTarget *b, const WeftDevice *device) {
    if (a->architecture != b->architecture)
        return a->architecture > b->architecture;
    return llabs((int64_t)a->sm_count - device->sm_count) <
           llabs((int64_t)b->sm_count - device->sm_count);
}

static bool refuse_gpu(const WeftBundle *bundle, const Driver *driver, WeftError *out_error) {
    char targets[600] = "";
    for (size_t i = 0; i < bundle->target_count; i++) {
        size_t used = strlen(targets);
        snprintf(targets + used, sizeof targets - used,
                 "%s%s (sm_%u, %u KiB of shared memory a block)", i ? " and " : "",
                 weft_bundle_gpu_name(bundle, (int)i), bundle->targets[i].architecture,
                 bundle->targets[i].shared_bytes >> 10);
    }
    return weft_fail_as(out_error, WEFT_ERROR_WRONG_GPU,
                        "the bundle is for %s, and this GPU is %s (sm_%d, %d KiB); compile it "
                        "again with the matching --gpu",
                        targets, driver->facts.name, driver->facts.architecture,
                        driver->shared_bytes_per_block >> 10);
}

static bool choose_target(Resident *resident, WeftError *out_error) {
    const WeftBundle *bundle = resident->bundle;
    const Driver *driver = &resident->driver;
    const BundleTarget *best = NULL;
    for (const BundleTarget *it = bundle->targets; it < bundle->targets + bundle->target_count;
         it++)
        if (fits(it, driver) && (!best || suits_better(it, best, &driver->facts)))
            best = it;
    if (!best)
        return refuse_gpu(bundle, driver, out_error);
    resident->target = best;
    resident->regions = bundle_regions(bundle, best);

    uint64_t blocks = (uint64_t)driver->facts.sm_count * best->blocks_per_sm;
    if (best->most_blocks && best->most_blocks < blocks)
        blocks = best->most_blocks;
    resident->blocks = (unsigned)(blocks < best->task_count ? blocks : best->task_count);
    return true;
}

static bool refuse_driver(const Resident *resident, WeftError *out_error) {
    int version = resident->driver.version;
    return weft_fail_as(out_error, WEFT_ERROR_OLD_DRIVER,
                        "the driver (CUDA %d.%d) is older than the NVRTC that compiled the bundle; "
                        "upgrade it, or compile again with --nvrtc and a libnvrtc of CUDA %d.%d",
                        version / 1000, version % 1000 / 10, version / 1000, version % 1000 / 10);
}

static bool find_kernel(const Resident *resident, const char *name, CUfunction *out_kernel,
                        WeftError *out_error) {
    return CALL(resident, "finding the kernel",
                cuModuleGetFunction(out_kernel, resident->module, name)) &&
           CALL(resident, "asking for shared memory",
                cuFuncSetAttribute(*out_kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   (int)resident->target->shared_bytes));
}

// Kernels share an SM only while they agree on how its memory is split between L1 and shared.
static bool share_carveout(const Resident *resident, CUfunction kernel, WeftError *out_error) {
    return CALL(resident, "setting the carve-out",
                cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                   CU_SHAREDMEM_CARVEOUT_MAX_SHARED));
}

static bool find_separate_kernels(Resident *resident, WeftError *out_error) {
    if (!weft_driver_has_graphs(&resident->driver, out_error))
        return false;
    resident->kernels = bundle_kernels(resident->bundle, resident->target);
    resident->functions = calloc(resident->kernels.count + 1, sizeof(CUfunction));
    if (!resident->functions)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    for (size_t i = 0; i < resident->kernels.count; i++)
        if (resident->kernels.launches[i].blocks &&
            (!find_kernel(resident,
                          resident->bundle->strings + resident->kernels.launches[i].kernel_name,
                          &resident->functions[i], out_error) ||
             !share_carveout(resident, resident->functions[i], out_error)))
            return false;
    return true;
}

// Machine code runs on any driver of its major version. PTX needs the minor one too, and the
// driver says so itself.
static bool load_kernel(Resident *resident, WeftError *out_error) {
    const BundleTarget *target = resident->target;
    const Driver *driver = &resident->driver;
    if (driver->version / 1000 < (int)(target->cuda_version / 1000))
        return refuse_driver(resident, out_error);
    CUmodule module = NULL;
    CUresult loaded =
        driver->cuModuleLoadData(&module, resident->bundle->file + target->fatbin.offset);
    if (loaded == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return refuse_driver(resident, out_error);
    if (!weft_driver_check(driver, loaded, "loading the kernel", out_error))
        return false;
    resident->module = module;
    return target->flags & TARGET_IS_SEPARATE
               ? find_separate_kernels(resident, out_error)
               : find_kernel(resident, BUNDLE_KERNEL, &resident->kernel, out_error);
}

static size_t bytes_needed(const Resident *resident) {
    size_t bytes = 0;
    for (size_t i = 0; i < resident->bundle->region_count; i++)
        bytes += resident->regions[i].bytes;
    return bytes;
}

size_t weft_instance_bytes(const WeftInstance *instance) {
    return bytes_needed(instance->resident);
}

bool weft_region_allocate(const Resident *resident, size_t region, CUdeviceptr *out_memory,
                          WeftError *out_error) {
    if (!resident->regions[region].bytes)
        return true;
    CUdeviceptr memory = 0;
    CUresult result = resident->driver.cuMemAlloc_v2(&memory, resident->regions[region].bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY,
                            "the bundle needs %zu MiB of GPU memory, and less is free; stop other "
                            "work on the GPU, or use a smaller batch",
                            (bytes_needed(resident) >> 20) + 1);
    if (!weft_driver_check(&resident->driver, result, "allocating GPU memory", out_error))
        return false;
    *out_memory = memory;
    return true;
}

static bool copy_constants(Resident *resident, CUstream stream, WeftError *out_error) {
    for (size_t i = 0; i < resident->bundle->region_count; i++) {
        BundleSection contents = resident->regions[i].contents;
        if (contents.bytes &&
            !(weft_region_allocate(resident, i, &resident->constants[i], out_error) &&
              CALL(resident, "copying the weights",
                   cuMemcpyHtoDAsync_v2(resident->constants[i],
                                        resident->bundle->file + contents.offset, contents.bytes,
                                        stream))))
            return false;
    }
    return CALL(resident, "copying the weights", cuStreamSynchronize(stream));
}

// Not through the default stream, which would hold up the rest of the program.
static bool load_constants(Resident *resident, WeftError *out_error) {
    CUstream stream;
    if (!CALL(resident, "creating a stream", cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)))
        return false;
    bool is_loaded = copy_constants(resident, stream, out_error);
    resident->driver.cuStreamDestroy_v2(stream);
    return is_loaded;
}

static bool settle(Resident *resident, int device, WeftError *out_error) {
    Driver *driver = &resident->driver;
    if (!weft_driver_open(device, driver, out_error) || !choose_target(resident, out_error))
        return false;
    CUcontext context = driver->callers_context;
    if (!context && !CALL(resident, "creating a CUDA context",
                          cuDevicePrimaryCtxRetain(&context, driver->device)))
        return false;
    resident->context = context;
    return IN_CONTEXT(resident,
                      load_kernel(resident, out_error) && load_constants(resident, out_error));
}

bool weft_resident_create(const WeftBundle *bundle, int device, Resident **out_resident,
                          WeftError *out_error) {
    Resident *resident = calloc(1, sizeof *resident);
    if (!resident)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    resident->references = 1;
    resident->bundle = bundle_retain(bundle);
    if (!settle(resident, device, out_error)) {
        weft_resident_release(resident);
        return false;
    }
    *out_resident = resident;
    return true;
}

void weft_resident_release(Resident *resident) {
    if (--resident->references)
        return;
    const Driver *driver = &resident->driver;
    if (resident->context && driver->cuCtxPushCurrent_v2(resident->context) == CUDA_SUCCESS) {
        for (size_t i = 0; i < resident->bundle->region_count; i++)
            if (resident->constants[i])
                driver->cuMemFree_v2(resident->constants[i]);
        if (resident->module)
            driver->cuModuleUnload(resident->module);
        weft_context_leave(resident, true);
    }
    if (resident->context && !driver->callers_context)
        driver->cuDevicePrimaryCtxRelease_v2(driver->device);
    weft_bundle_close(resident->bundle);
    free(resident->functions);
    free(resident);
}
