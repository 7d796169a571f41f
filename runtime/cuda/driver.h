// The CUDA driver, real or virtual, opened at run time so that a program starts without one.
#pragma once

#include "runtime/tensor_map.h"
#include "runtime/weft.h"

#ifdef WEFT_WITHOUT_TOOLKIT
#include "runtime/cuda/cuda_subset.h"
#else
#include "runtime/cuda/cuda_versions.h"
#endif

// By their versioned names: dlsym("cuMemAlloc") would find the one with 32-bit pointers.
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease_v2)                                                                \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPushCurrent_v2)                                                                         \
    X(cuCtxPopCurrent_v2)                                                                          \
    X(cuCtxSynchronize)                                                                            \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuFuncSetAttribute)                                                                          \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuMemcpyHtoD_v2)                                                                             \
    X(cuMemcpyDtoH_v2)                                                                             \
    X(cuMemsetD8_v2)                                                                               \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemHostGetDevicePointer_v2)                                                                \
    X(cuMemFreeHost)                                                                               \
    X(cuMemcpyHtoDAsync_v2)                                                                        \
    X(cuMemcpyDtoHAsync_v2)                                                                        \
    X(cuMemcpyDtoDAsync_v2)                                                                        \
    X(cuMemsetD32Async)                                                                            \
    X(cuMemsetD8Async)                                                                             \
    X(cuStreamQuery)                                                                               \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy_v2)                                                                          \
    X(cuStreamSynchronize)                                                                         \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy_v2)                                                                           \
    X(cuEventRecord)                                                                               \
    X(cuEventRecordWithFlags)                                                                      \
    X(cuEventSynchronize)                                                                          \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamGetCaptureInfo_v2)                                                                   \
    X(cuLaunchKernel)

// Only separate kernels need these, which a driver has from CUDA 11.4 on.
#define GRAPH_CALLS(X)                                                                             \
    X(cuEventElapsedTime)                                                                          \
    X(cuStreamUpdateCaptureDependencies)                                                           \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphAddEmptyNode)                                                                         \
    X(cuGraphAddEventRecordNode)                                                                   \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphExecKernelNodeSetParams)                                                              \
    X(cuGraphLaunch)

// From CUDA 12.3 on, and from 12.0 on. Without the first, no kernel starts before the one that it
// follows has ended. Only kernels with bulk copies need the second.
#define HOPPER_CALLS(X) X(cuGraphAddDependencies_v2) X(cuTensorMapEncodeTiled)

typedef struct {
#define DECLARE(name) __typeof__(name) *(name);
    DRIVER_CALLS(DECLARE)
    GRAPH_CALLS(DECLARE)
    HOPPER_CALLS(DECLARE)
#undef DECLARE
    void *library;
    const char *missing_graph_call; // or NULL
    CUdevice device;
    CUcontext callers_context; // NULL unless the caller has one on this device
    WeftDevice facts;
    int shared_bytes_per_block;
    int version; // 12060 for CUDA 12.6
} Driver;

// Opens the driver that `device` needs and finds that device. A driver is never unloaded.
bool weft_driver_open(int device, Driver *out_driver, WeftError *out_error);

// Fails unless it has all of GRAPH_CALLS.
bool weft_driver_has_graphs(const Driver *driver, WeftError *out_error);

// False, with a message that says what was being done, unless `result` is a success.
bool weft_driver_check(const Driver *driver, CUresult result, const char *doing,
                       WeftError *out_error);

// In place.
bool weft_driver_encode_map(const Driver *driver, TensorMapSlot *slot, WeftError *out_error);
