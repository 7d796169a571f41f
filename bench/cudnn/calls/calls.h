// A planned call, made through one of the libraries' APIs.
#pragma once

#include "bench/cudnn/calls/libraries.h"
#include "bench/cudnn/plan/plan.h"
#include "support/clock.h"

#include <cuda.h>

// What a model's calls share, and no other model's do, so that each may have a stream of its own.
typedef struct {
    const Libraries *libraries;
    cudnnHandle_t cudnn;
    cublasLtHandle_t cublaslt;
    CUdeviceptr workspace;
    size_t workspace_bytes;
} Lane;

// One of the ways that a library offers to make a call. It serves any call of the same shapes.
typedef struct {
    size_t workspace_bytes;
    cudnnBackendDescriptor_t engine_plan; // whoever lists the method destroys this
    cudnnConvolutionFwdAlgo_t algorithm;
    cublasLtMatmulAlgo_t product_algorithm;
} Method;

typedef struct {
    // An engine that cuDNN must first compile takes about a second. A call gets one until the first
    // of these times, and more until the second.
    double first_deadline_s, extra_deadline_s;
    bool ran_out_of_time;
    Arena *arena;
    ARRAY(Method) methods;
} MethodSearch;

// A call with its addresses and descriptors.
typedef struct {
    const PlannedCall *call;
    const Lane *lane;
    void *addresses[ROLE_COUNT];
    Method method;

    cudnnBackendDescriptor_t variant_pack;
    cudnnTensorDescriptor_t tensors[ROLE_COUNT];
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnActivationDescriptor_t activation;
    cudnnPoolingDescriptor_t pooling;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatrixLayout_t layouts[ROLE_COUNT];
} BoundCall;

typedef struct {
    // Fills in the descriptors. It needs no GPU.
    Status (*describe)(BoundCall *bound, Objects *objects);
    // Appends those that fit the lane's workspace. `objects` must outlive them.
    Status (*list_methods)(const BoundCall *bound, Objects *objects, MethodSearch *search);
    // The lane's cuDNN handle is already set to `stream`.
    Status (*launch)(const BoundCall *bound, CUstream stream);
} Api;

extern const Api graph_api, legacy_api, product_api, pooling_api;

const Api *api_of(const PlannedCall *call);

// `buffers` has the address of each of the plan's buffers. The method is left to choose.
MUST_CHECK Status call_bind(const PlannedCall *call, const Lane *lane, const CUdeviceptr *buffers,
                            Objects *objects, BoundCall *out_bound);

// A convolution and its epilogue as finalised operations of the graph API, in order.
enum { MOST_OPERATIONS = 11 };
MUST_CHECK Status graph_operations(const PlannedCall *call, Objects *objects,
                                   cudnnBackendDescriptor_t out_operations[MOST_OPERATIONS],
                                   int *out_count);

static inline cudnnDataType_t cudnn_type(Storage storage) {
    switch (storage) {
    case STORAGE_F16: return CUDNN_DATA_HALF;
    case STORAGE_I8: return CUDNN_DATA_INT8;
    case STORAGE_QUANTIZED: return CUDNN_DATA_UINT8;
    case STORAGE_I32: return CUDNN_DATA_INT32;
    default: return CUDNN_DATA_FLOAT;
    }
}
