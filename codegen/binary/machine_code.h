// Compiles CUDA source with NVRTC, which needs no GPU.
#pragma once

#include "gpus/gpu.h"
#include "support/files.h"

// Where the source has several kernels, the figures are the most of any.
typedef struct {
    const char *cuda, *ptx;
    Bytes fatbin;
    int registers;
    int spill_bytes;       // the larger of ptxas's spill stores and spill loads
    int shared_bytes;      // static
    int cuda_version;      // NVRTC's: 12060 for 12.6
    bool serialises_wgmma; // as ptxas warns
    bool records_timeline;
} Kernel;

MUST_CHECK Status compile_cuda(const char *cuda, const Gpu *gpu, Arena *arena, Kernel *out_kernel);

// From now on, this library compiles, for every GPU.
MUST_CHECK Status use_nvrtc(const char *path, Arena *arena);
