// Making, cloning and destroying instances.
#include "runtime/instance/state.h"

#include <stdlib.h>

enum { DEFAULT_POLL_LIMIT = 1 << 22 };

bool weft_stream_create(const Resident *resident, CUstream *out_stream, WeftError *out_error) {
    CUstream stream;
    if (!CALL(resident, "creating a stream", cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)))
        return false;
    *out_stream = stream;
    return true;
}

bool weft_event_create(const Resident *resident, unsigned flags, CUevent *out_event,
                       WeftError *out_error) {
    CUevent event;
    if (!CALL(resident, "creating an event", cuEventCreate(&event, flags)))
        return false;
    *out_event = event;
    return true;
}

static bool map_signals(WeftInstance *instance, WeftError *out_error) {
    void *memory;
    if (!CALL(instance->resident, "allocating page-locked memory",
              cuMemHostAlloc(&memory, sizeof(Mapped), CU_MEMHOSTALLOC_DEVICEMAP)))
        return false;
    instance->mapped = memset(memory, 0, sizeof(Mapped));
    return CALL(instance->resident, "mapping page-locked memory",
                cuMemHostGetDevicePointer_v2(&instance->launch.signals, memory, 0));
}

static bool set_up(WeftInstance *instance, WeftError *out_error) {
    const Resident *resident = instance->resident;
    for (size_t i = 0; i < resident->bundle->region_count; i++) {
        if (!resident->constants[i] &&
            !weft_region_allocate(resident, i, &instance->own[i], out_error))
            return false;
        instance->launch.regions[i] = resident->constants[i] | instance->own[i];
    }
    instance->starts_early =
        resident->target->flags & TARGET_STARTS_EARLY && weft_can_start_early(instance);
    return weft_stream_create(resident, &instance->stream, out_error) &&
           weft_stream_create(resident, &instance->early_stream, out_error) &&
           weft_order_create(instance, out_error) && map_signals(instance, out_error) &&
           weft_instance_restart(instance, out_error) &&
           (!(resident->target->flags & TARGET_IS_SEPARATE) ||
            weft_graphs_create(instance, out_error));
}

// Takes over one reference to `resident`.
static bool create(Resident *resident, WeftInstance **out_instance, WeftError *out_error) {
    WeftInstance *instance =
        calloc(1, sizeof *instance + resident->bundle->tensor_count * sizeof(TensorState));
    if (!instance) {
        weft_resident_release(resident);
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    instance->resident = resident;
    instance->launch.poll_limit = DEFAULT_POLL_LIMIT;
    weft_pipeline_create(instance);
    if (!IN_CONTEXT(resident, set_up(instance, out_error))) {
        weft_instance_destroy(instance);
        return false;
    }
    *out_instance = instance;
    return true;
}

bool weft_instance_create(const WeftBundle *bundle, int device, WeftInstance **out_instance,
                          WeftError *out_error) {
    *out_instance = NULL;
    Resident *resident;
    return weft_resident_create(bundle, device, &resident, out_error) &&
           create(resident, out_instance, out_error);
}

bool weft_instance_clone(const WeftInstance *instance, WeftInstance **out_instance,
                         WeftError *out_error) {
    *out_instance = NULL;
    instance->resident->references++;
    return create(instance->resident, out_instance, out_error);
}

static void tear_down(WeftInstance *instance) {
    const Driver *driver = &instance->resident->driver;
    const WeftBundle *bundle = instance->resident->bundle;
    weft_order_destroy(instance);
    CUstream streams[] = {instance->stream, instance->early_stream};
    for (int i = 0; i < 2 && streams[i]; i++) {
        driver->cuStreamSynchronize(streams[i]);
        driver->cuStreamDestroy_v2(streams[i]);
    }
    if (instance->graphs)
        weft_graphs_destroy(instance);
    for (size_t i = 0; i < bundle->region_count; i++)
        if (instance->own[i])
            driver->cuMemFree_v2(instance->own[i]);
    for (size_t i = 0; i < bundle->tensor_count; i++)
        if (instance->tensors[i].page_locked)
            driver->cuMemFreeHost(instance->tensors[i].page_locked);
    if (instance->mapped)
        driver->cuMemFreeHost(instance->mapped);
}

void weft_instance_destroy(WeftInstance *instance) {
    if (!instance)
        return;
    Resident *resident = instance->resident;
    if (resident->driver.cuCtxPushCurrent_v2(resident->context) == CUDA_SUCCESS) {
        tear_down(instance);
        weft_context_leave(resident, true);
    }
    free(instance->graphs);
    free(instance);
    weft_resident_release(resident);
}

const WeftBundle *weft_instance_bundle(const WeftInstance *instance) {
    return instance->resident->bundle;
}

const WeftDevice *weft_instance_device(const WeftInstance *instance) {
    return &instance->resident->driver.facts;
}

int weft_instance_ordinal(const WeftInstance *instance) {
    return instance->resident->driver.device;
}

const char *weft_instance_gpu(const WeftInstance *instance) {
    return instance->resident->bundle->strings + instance->resident->target->gpu_name;
}

void *weft_instance_stream(const WeftInstance *instance) {
    return instance->stream;
}

void weft_instance_set_poll_limit(WeftInstance *instance, uint32_t polls) {
    instance->launch.poll_limit = polls;
}
