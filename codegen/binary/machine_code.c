#include "codegen/binary/machine_code.h"

#include "codegen/binary/cache.h"
#include "codegen/binary/fatbin.h"
#include "codegen/binary/nvrtc.h"
#include "support/core/array.h"
#include "support/numbers.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static Status check_architecture(const Nvrtc *nvrtc, const Gpu *gpu, Arena *arena) {
    if (gpu->architecture < 75)
        return FAIL("%s is sm_%d, and Weft's tile code needs sm_75 or newer", gpu->name,
                    gpu->architecture);
    int count = 0, major = 0, minor = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *architectures = NEW(arena, int, count);
    nvrtc->nvrtcGetSupportedArchs(architectures);
    for (int i = 0; i < count; i++)
        if (architectures[i] == gpu->architecture)
            return OK;
    nvrtc->nvrtcVersion(&major, &minor);
    return FAIL("%s is sm_%d, which NVRTC %d.%d cannot compile for; --nvrtc takes one that can",
                gpu->name, gpu->architecture, major, minor);
}

// The largest number that ptxas prints just before `unit`, or 0.
static int reported(const char *log, const char *unit) {
    int64_t most = 0;
    for (const char *end = strstr(log, unit); end; end = strstr(end + 1, unit)) {
        const char *at = end;
        while (at > log && isdigit((unsigned char)at[-1]))
            at--;
        most = max_i64(most, strtol(at, NULL, 10));
    }
    return (int)most;
}

// One source for one architecture. For "sm_90" it gives machine code, and for "compute_90" only
// PTX.
typedef struct {
    const Nvrtc *nvrtc;
    const char *cuda, *architecture;
    Arena *arena;
    Compilation made;
    Status status;
} Build;

static bool gives_machine_code(const Build *it) {
    return it->architecture[0] == 's';
}

static nvrtcResult compile(const Build *it, nvrtcProgram program) {
    const char *options[5] = {arena_printf(it->arena, "--gpu-architecture=%s", it->architecture),
                              "--std=c++17", "--ptxas-options=--verbose"};
    int count = 3;
    if (gives_machine_code(it))
        options[count++] = "--generate-line-info";
    // From 12.9 on NVRTC has a cache. Using it opens the driver, and a hit drops the register log.
    if (nvrtc_version(it->nvrtc) >= 12090)
        options[count++] = "--no-cache";
    return it->nvrtc->nvrtcCompileProgram(program, count, options);
}

static Status collect(Build *it, nvrtcProgram program) {
    const Nvrtc *nvrtc = it->nvrtc;
    nvrtcResult result = compile(it, program);
    size_t log_size = 0, ptx_size = 0, cubin_size = 0;
    nvrtc->nvrtcGetProgramLogSize(program, &log_size);
    char *log = NEW(it->arena, char, log_size + 1);
    nvrtc->nvrtcGetProgramLog(program, log);
    if (result != NVRTC_SUCCESS)
        return FAIL("NVRTC could not compile the kernel (%s):\n%s",
                    nvrtc->nvrtcGetErrorString(result), log);

    nvrtc->nvrtcGetPTXSize(program, &ptx_size);
    nvrtc->nvrtcGetCUBINSize(program, &cubin_size);
    char *ptx = NEW(it->arena, char, ptx_size + 1), *cubin = NEW(it->arena, char, cubin_size + 1);
    if (nvrtc->nvrtcGetPTX(program, ptx) != NVRTC_SUCCESS ||
        (gives_machine_code(it) &&
         (nvrtc->nvrtcGetCUBIN(program, cubin) != NVRTC_SUCCESS || !reported(log, " registers"))))
        return FAIL("NVRTC gave no machine code, or no report on it:\n%s", log);
    it->made = (Compilation){log, ptx, {(const uint8_t *)cubin, cubin_size}};
    return OK;
}

static Status run_nvrtc(Build *it) {
    nvrtcProgram program;
    // NVRTC would put the working directory before a relative name, and so into the bundle.
    nvrtcResult result =
        it->nvrtc->nvrtcCreateProgram(&program, it->cuda, "/kernel.cu", 0, NULL, NULL);
    if (result != NVRTC_SUCCESS)
        return FAIL("NVRTC did not start: %s", it->nvrtc->nvrtcGetErrorString(result));
    Status status = collect(it, program);
    it->nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

static void *run_build(void *argument) {
    Build *it = argument;
    const char *key = arena_printf(it->arena, "Weft " WEFT_VERSION ", NVRTC %d, %s\n%s",
                                   nvrtc_version(it->nvrtc), it->architecture, it->cuda);
    if (cache_find(key, it->arena, &it->made))
        return NULL;
    it->status = run_nvrtc(it);
    if (!failed(it->status))
        cache_keep(key, &it->made, it->arena);
    return NULL;
}

// Code for sm_90a runs on nothing newer, so the source is also compiled without it, meanwhile.
static Status build_for_hopper(Build *own, const char **out_portable_ptx) {
    Arena scratch = {0};
    Build portable = {own->nvrtc, own->cuda, "compute_90", .arena = &scratch};
    pthread_t thread;
    bool is_beside = pthread_create(&thread, NULL, run_build, &portable) == 0;
    own->architecture = "sm_90a";
    run_build(own);
    if (is_beside)
        pthread_join(thread, NULL);
    else
        run_build(&portable);
    if (!failed(portable.status))
        *out_portable_ptx = arena_printf(own->arena, "%s", portable.made.ptx);
    arena_free(&scratch);
    if (!failed(own->status))
        return portable.status;
    status_free(portable.status);
    return own->status;
}

Status compile_cuda(const char *cuda, const Gpu *gpu, Arena *arena, Kernel *out_kernel) {
    Nvrtc nvrtc;
    TRY(nvrtc_choose(gpu, arena, &nvrtc));
    TRY(check_architecture(&nvrtc, gpu, arena));
    Build build = {&nvrtc, cuda, arena_printf(arena, "sm_%d", gpu->architecture), .arena = arena};
    const char *portable_ptx = NULL;
    if (gpu->architecture == 90 && strstr(cuda, "__CUDA_ARCH_FEAT_SM90_ALL")) {
        TRY(build_for_hopper(&build, &portable_ptx));
    } else {
        run_build(&build);
        TRY(build.status);
    }
    const Compilation made = build.made;
    *out_kernel =
        (Kernel){cuda,
                 made.ptx,
                 fatbin_pack(made.cubin, made.ptx, portable_ptx, gpu->architecture, arena),
                 .registers = reported(made.log, " registers"),
                 .spill_bytes = (int)max_i64(reported(made.log, " bytes spill stores"),
                                             reported(made.log, " bytes spill loads")),
                 .shared_bytes = reported(made.log, " bytes smem"),
                 .cuda_version = nvrtc_version(&nvrtc),
                 .serialises_wgmma = strstr(made.log, "instructions are serialized")};
    return OK;
}
