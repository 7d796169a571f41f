#include "tests/unit/cudnn/deviceless.h"

#include "bench/cudnn/calls/backend.h"
#include "tests/unit/check.h"

#include <dlfcn.h>
#include <stdlib.h>

// cuDNN calls cublasLtCreate, which leaks when it finds no GPU.
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:cublasLtCreate";
}

Libraries require_libraries(void) {
    Libraries libraries;
    Status status = libraries_open(&libraries);
    const char *ci = getenv("CI");
    if (failed(status) && !(ci && !strcmp(ci, "true"))) {
        print_message("%s\n", status.message);
        status_free(status);
        skip();
    }
    assert_ok(status);
    return libraries;
}

static BoundCall bind_anywhere(const PlannedCall *call, const Lane *lane, Objects *objects) {
    int last = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        last = call->images[role].buffer > last ? call->images[role].buffer : last;
    CUdeviceptr *buffers = NEW(objects->arena, CUdeviceptr, last + 1);
    for (int i = 0; i <= last; i++)
        buffers[i] = (CUdeviceptr)(i + 1) << 32;
    BoundCall bound;
    assert_ok(call_bind(call, lane, buffers, objects, &bound));
    return bound;
}

// Only ceil_mode and uneven padding make a pool's output another size than cuDNN's own.
static void check_pooled_size(const Libraries *libraries, const BoundCall *bound) {
    __typeof__(cudnnGetPooling2dForwardOutputDim) *output_of;
    void *function = dlsym(libraries->cudnn, "cudnnGetPooling2dForwardOutputDim");
    memcpy(&output_of, &function, sizeof function);
    int images, channels, height, width;
    assert_int_equal(
        output_of(bound->pooling, bound->tensors[ROLE_INPUT], &images, &channels, &height, &width),
        CUDNN_STATUS_SUCCESS);
    const Image *output = &bound->call->images[ROLE_OUTPUT];
    assert_int_equal(images, output->images);
    assert_int_equal(channels, output->channels);
    assert_true(abs(height - output->height) < bound->call->window[0].taps);
    assert_true(abs(width - output->width) < bound->call->window[1].taps);
}

int describe_every_call(const Libraries *libraries, const CudnnPlan *plan) {
    int described = 0;
    Lane lane = {libraries, .workspace = 256};
    FOR_EACH (Layer, layer, plan->layers)
        FOR_EACH (Route, route, layer->routes) {
            const PlannedCall *call = route_library_call(route);
            if (!call)
                continue;
            Arena scratch = {0};
            Objects objects = {libraries, .arena = &scratch};
            BoundCall bound = bind_anywhere(call, &lane, &objects);
            Descriptor operations[MOST_OPERATIONS];
            int count;
            if (call->kind == CALL_GRAPH)
                assert_ok(graph_operations(call, &objects, operations, &count));
            if (call->kind == CALL_POOLING)
                check_pooled_size(libraries, &bound);
            objects_destroy(&objects);
            arena_free(&scratch);
            described++;
        }
    return described;
}

// The functions of a table take no context.
static __typeof__(cudnnBackendSetAttribute) *real_set_attribute;
static Descriptor imagined_gpu;

static cudnnStatus_t set_without_handle(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                        cudnnBackendAttributeType_t type, int64_t count,
                                        const void *values) {
    const cudnnBackendAttributeType_t link = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return real_set_attribute(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, link, 1,
                                  &imagined_gpu);
    if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
        real_set_attribute(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, link, 1, &imagined_gpu);
    return real_set_attribute(descriptor, name, type, count, values);
}

void imagine_gpu(Libraries *libraries, int architecture, Objects *objects) {
    bool is_hopper = architecture >= 90;
    const char *json = arena_printf(
        objects->arena,
        "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"maxSharedMemoryPerBlockOptin\":%d,"
        "\"deviceName\":\"imagined\",\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,"
        "\"reservedSharedMemoryPerBlock\":1024,\"oversizedSharedMemoryPerBlock\":0,"
        "\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,\"maxCtasPerSM\":32,"
        "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"maxBlockSize\":[1024,1024,64],"
        "\"maxGridSize\":[2147483647,65535,65535],\"totalGlobalMem\":80000000000,"
        "\"l2CacheSize\":41943040,\"smClockRateKHz\":1410000,\"memClockRateKHz\":1593000,"
        "\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,"
        "\"driverVer\":13000}",
        architecture * 10, is_hopper ? 132 : 108, is_hopper ? 232448 : 166912);
    Setting setting = {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                       (int64_t)strlen(json) + 1, json};
    assert_ok(
        backend_build(objects, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &setting, 1, &imagined_gpu));
    if (libraries->cudnnBackendSetAttribute != set_without_handle)
        real_set_attribute = libraries->cudnnBackendSetAttribute;
    libraries->cudnnBackendSetAttribute = set_without_handle;
}

int count_bare_layers(const Libraries *libraries, const CudnnPlan *plan) {
    int bare = 0;
    FOR_EACH (Layer, layer, plan->layers) {
        int engines = 0;
        FOR_EACH (Route, route, layer->routes) {
            const PlannedCall *call = route_library_call(route);
            if (!engines && route->count > 1 && call && call->kind == CALL_GRAPH)
                engines = count_engines(libraries, call);
        }
        bare += step_flop(layer->step) > 0 && !engines;
    }
    return bare;
}

int count_engines(const Libraries *libraries, const PlannedCall *call) {
    Arena scratch = {0};
    Objects objects = {libraries, .arena = &scratch};
    Lane lane = {libraries, .workspace = 256, .workspace_bytes = (size_t)256 << 20};
    BoundCall bound = bind_anywhere(call, &lane, &objects);
    MethodSearch search = {.arena = &scratch};
    status_free(graph_api.list_methods(&bound, &objects, &search));
    FOR_EACH (Method, method, search.methods)
        objects_add(&objects, OBJECT_BACKEND, method->engine_plan);
    objects_destroy(&objects);
    arena_free(&scratch);
    return search.methods.count;
}
