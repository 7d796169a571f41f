// failures BUNDLE [MISSING_CALL]: goes through a whole life of the runtime again and again, and
// fails each of its driver calls in turn; or once, with a driver that lacks one call. Link with
// --wrap=dlsym and --wrap=calloc. The bundle's first model negates 16 floats.
#include "runtime/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef CUresult AnyCall(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                         uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static int calls, doomed_call, held, allocations;
static const char *doomed_name, *missing_call = "";
static CUresult doom;

static bool is_among(const char *name, const char *names) {
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word);
}

static bool acquires(const char *name) {
    return is_among(name, " cuDevicePrimaryCtxRetain cuCtxPushCurrent_v2 cuModuleLoadData "
                          "cuMemAlloc_v2 cuMemHostAlloc cuStreamCreate cuEventCreate "
                          "cuGraphCreate cuGraphInstantiateWithFlags ");
}

static bool releases(const char *name) {
    return is_among(name, " cuDevicePrimaryCtxRelease_v2 cuCtxPopCurrent_v2 cuModuleUnload "
                          "cuMemFree_v2 cuMemFreeHost cuStreamDestroy_v2 cuEventDestroy_v2 "
                          "cuGraphDestroy cuGraphExecDestroy ");
}

// A release that is doomed still happens, so that whatever stays held is the runtime's doing.
static CUresult intercept(const char *name, AnyCall *real, const uintptr_t *a) {
    bool is_doomed = ++calls == doomed_call;
    doomed_name = is_doomed ? name : doomed_name;
    if (is_doomed && !releases(name))
        return doom;
    CUresult result =
        real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
    allocations += acquires(name) && strcmp(name, "cuCtxPushCurrent_v2");
    held += result == CUDA_SUCCESS ? acquires(name) - releases(name) : 0;
    return is_doomed ? doom : result;
}

#define SHIM(name)                                                                                 \
    static AnyCall *real_##name;                                                                   \
    static CUresult shim_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,   \
                                uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i, uintptr_t j,   \
                                uintptr_t k, uintptr_t l) {                                        \
        return intercept(#name, real_##name, (uintptr_t[]){a, b, c, d, e, f, g, h, i, j, k, l});   \
    }
#define ALL_CALLS(X) DRIVER_CALLS(X) GRAPH_CALLS(X) HOPPER_CALLS(X)
ALL_CALLS(SHIM)

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);
void *__real_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);

void *__wrap_dlsym(void *library, const char *name) {
#define HAND_OUT(call)                                                                             \
    if (!strcmp(name, #call))                                                                      \
        return real_##call = (AnyCall *)__real_dlsym(library, name), (void *)shim_##call;
    if (!strcmp(name, missing_call))
        return NULL;
    ALL_CALLS(HAND_OUT)
    return __real_dlsym(library, name);
}

void *__wrap_calloc(size_t count, size_t bytes) {
    allocations++;
    if (++calls != doomed_call)
        return __real_calloc(count, bytes);
    doomed_name = "calloc";
    return NULL;
}

static void insist(bool holds, const char *what) {
    if (holds)
        return;
    printf("with call %d (%s) failing: %s\n", doomed_call, doomed_name, what);
    exit(1);
}

// Only one call fails, so whatever fails must say why, and work the second time.
#define RETRIED(call)                                                                              \
    do {                                                                                           \
        WeftError error = {.code = 0};                                                             \
        if (!(call)) {                                                                             \
            insist(error.code &&*error.message, "no message from " #call);                         \
            insist(call, error.message);                                                           \
        }                                                                                          \
    } while (0)

static void use(WeftInstance *instance, WeftInstance *other) {
    float input[16] = {3}, output[16] = {0}, *pinned = NULL;
    RETRIED(weft_write(instance, 0, input, &error) && weft_run(instance, 1, &error) &&
            weft_read(instance, 1, output, &error));
    insist(output[0] == -3, "a plain run is wrong");
    RETRIED(weft_bind_host(instance, 0, input, &error) &&
            weft_host_buffer(instance, 1, (void **)&pinned, &error));
    int held_before = held, allocations_before = allocations;
    input[0] = 4;
    RETRIED((weft_wait(instance, WEFT_ALL_MODELS, NULL), // ends what a first try left running
             weft_start(instance, WEFT_ALL_MODELS, 1, &error)) &&
            weft_wait(instance, 1, &error) && weft_wait(instance, WEFT_ALL_MODELS, &error));
    insist(pinned[0] == -4, "a watched run is wrong");
    input[0] = 5;
    RETRIED(weft_enqueue(instance, 1, weft_instance_stream(instance), &error) &&
            weft_read(instance, 1, output, &error) && weft_check(instance, &error));
    insist(pinned[0] == -5, "an enqueued run is wrong");
    input[0] = 6;
    RETRIED(weft_write(other, 0, input, &error) &&
            weft_bind_device(instance, 0, weft_device_address(other, 0), &error) &&
            weft_run(instance, WEFT_ALL_MODELS, &error));
    insist(pinned[0] == -6, "a run on a device buffer is wrong");
    insist(held == held_before && allocations == allocations_before, "a run allocated");
}

// Only the first model is checked, but the others run too.
static void zero_other_inputs(WeftInstance *instance) {
    static const char zeros[1 << 16];
    const WeftBundle *bundle = weft_instance_bundle(instance);
    for (int i = 1; i < weft_bundle_tensor_count(bundle); i++)
        if (!weft_bundle_tensor(bundle, i)->is_output)
            RETRIED(weft_write(instance, i, zeros, &error));
}

static void live(const char *path) {
    WeftBundle *bundle;
    WeftInstance *instance, *clone;
    calls = held = 0;
    RETRIED(weft_bundle_open(path, &bundle, &error));
    RETRIED(weft_instance_create(bundle, WEFT_DEVICE_DEFAULT, &instance, &error));
    RETRIED(weft_instance_clone(instance, &clone, &error));
    zero_other_inputs(clone);
    use(clone, instance);
    int calls_before_the_end = calls;
    weft_instance_destroy(instance);
    weft_instance_destroy(clone);
    weft_bundle_close(bundle);
    // Nothing can be freed in a context that cannot be entered; it goes with the context.
    bool was_shut_out = doomed_call > calls_before_the_end && doomed_name &&
                        !strcmp(doomed_name, "cuCtxPushCurrent_v2");
    insist(held == 0 || was_shut_out, "something on the device has leaked");
}

int main(int argc, char **argv) {
    insist(argc == 2 || argc == 3, "usage: failures BUNDLE [MISSING_CALL]");
    missing_call = argc == 3 ? argv[2] : "";
    live(argv[1]);
    int count = calls;
    if (*missing_call)
        return printf("%d calls worked\n", count), 0;
    for (doomed_call = 1; doomed_call <= count; doomed_call++) {
        doom = doomed_call % 2 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
        live(argv[1]);
    }
    printf("%d calls failed in turn\n", count);
    return 0;
}
