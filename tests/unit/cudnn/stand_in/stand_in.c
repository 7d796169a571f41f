#include "tests/unit/cudnn/stand_in/stand_in.h"

#include "codegen/binary/machine_code.h"
#include "support/numbers.h"
#include "tests/unit/check.h"

#include <dlfcn.h>
#include <math.h>

StandIn stand_in;

// Calls a function of a real library that the baseline itself has no use for.
#define READ_BACK(library, name, ...)                                                              \
    do {                                                                                           \
        __typeof__(name) *function;                                                                \
        void *found = dlsym(stand_in.real.library, #name);                                         \
        memcpy(&function, &found, sizeof found);                                                   \
        assert_int_equal(function(__VA_ARGS__), 0);                                                \
    } while (0)

void stand_in_launch(const Job *job, CUstream stream, const void *workspace) {
    enum { THREADS = 128 };
    const int *dims = job->output.dims;
    unsigned blocks = (unsigned)ceil_div(dims[0] * dims[1] * dims[2] * dims[3], THREADS);
    void *arguments[] = {(void *)job};
    assert_ok(DRIVER(stand_in.device, cuLaunchKernel(stand_in.kernel, blocks, 1, 1, THREADS, 1, 1,
                                                     0, stream, arguments, NULL)));
    if (workspace)
        PUSH(stand_in.device->arena, &stand_in.uses, (Use){stream, workspace});
}

static cudnnStatus_t create(cudnnHandle_t *out_handle) {
    *out_handle = NEW(stand_in.device->arena, struct cudnnContext, 1);
    stand_in.live_objects++;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy(cudnnHandle_t handle) {
    assert_non_null(handle);
    stand_in.live_objects--;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_stream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

static JobTensor read_tensor(cudnnTensorDescriptor_t descriptor, const void *address) {
    JobTensor tensor = {.address = address};
    cudnnDataType_t type;
    int rank;
    READ_BACK(cudnn, cudnnGetTensorNdDescriptor, descriptor, 4, &type, &rank, tensor.dims,
              tensor.strides);
    tensor.element_bytes = element_bytes_of(type);
    return tensor;
}

static Job read_convolution(JobTensor input, cudnnFilterDescriptor_t filter, const void *weights,
                            cudnnConvolutionDescriptor_t convolution, JobTensor output) {
    Job job = {JOB_CONVOLVE, input, {weights, .element_bytes = 2}, .output = output};
    int *dims = job.filter.dims, rank, groups;
    cudnnDataType_t type, sums;
    cudnnTensorFormat_t format;
    cudnnConvolutionMode_t mode;
    READ_BACK(cudnn, cudnnGetFilterNdDescriptor, filter, 4, &type, &format, &rank, dims);
    READ_BACK(cudnn, cudnnGetConvolutionNdDescriptor, convolution, 2, &rank, job.pads, job.strides,
              job.dilations, &mode, &sums);
    READ_BACK(cudnn, cudnnGetConvolutionGroupCount, convolution, &groups);
    assert_true(type == CUDNN_DATA_HALF && format == CUDNN_TENSOR_NHWC);
    assert_true(mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT);
    assert_int_equal(groups * dims[1], input.dims[1]);
    memcpy(job.filter.strides, (int[]){dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]},
           sizeof job.filter.strides);
    return job;
}

static void add_term(Job *job, JobFunction function, JobTensor tensor) {
    job->terms[job->term_count] =
        (JobTerm){function, job->term_count, 0, tensor, .ceiling = INFINITY};
    job->term_count++;
}

static cudnnStatus_t size_workspace(cudnnHandle_t handle, cudnnTensorDescriptor_t input,
                                    cudnnFilterDescriptor_t filter,
                                    cudnnConvolutionDescriptor_t convolution,
                                    cudnnTensorDescriptor_t output,
                                    cudnnConvolutionFwdAlgo_t algorithm, size_t *out_bytes) {
    (void)handle, (void)input, (void)filter, (void)convolution, (void)output;
    *out_bytes = (size_t)algorithm * 512;
    return stand_in.works[CALL_LEGACY] && algorithm <= 1 ? CUDNN_STATUS_SUCCESS
                                                         : CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t convolve(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x_as,
                              const void *x, cudnnFilterDescriptor_t w_as, const void *w,
                              cudnnConvolutionDescriptor_t convolution,
                              cudnnConvolutionFwdAlgo_t algorithm, void *workspace, size_t bytes,
                              const void *beta, cudnnTensorDescriptor_t y_as, void *y) {
    assert_true(*(const float *)alpha == 1 && *(const float *)beta == 0);
    assert_true(bytes >= (size_t)algorithm * 512);
    Job job = read_convolution(read_tensor(x_as, x), w_as, w, convolution, read_tensor(y_as, y));
    if (algorithm)
        stand_in_launch(&job, handle->stream, workspace);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t
convolve_fused(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x_as, const void *x,
               cudnnFilterDescriptor_t w_as, const void *w,
               cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm,
               void *workspace, size_t bytes, const void *z_factor, cudnnTensorDescriptor_t z_as,
               const void *z, cudnnTensorDescriptor_t bias_as, const void *bias,
               cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y_as, void *y) {
    if (stand_in.refuses_epilogues)
        return CUDNN_STATUS_NOT_SUPPORTED;
    assert_true(*(const float *)alpha == 1 && bytes >= (size_t)algorithm * 512);
    Job job = read_convolution(read_tensor(x_as, x), w_as, w, convolution, read_tensor(y_as, y));
    if (*(const float *)z_factor != 0)
        add_term(&job, JOB_ADD, read_tensor(z_as, z));
    add_term(&job, JOB_ADD, read_tensor(bias_as, bias));
    cudnnActivationMode_t mode;
    cudnnNanPropagation_t nans;
    double ceiling;
    READ_BACK(cudnn, cudnnGetActivationDescriptor, activation, &mode, &nans, &ceiling);
    if (mode == CUDNN_ACTIVATION_RELU)
        add_term(&job, JOB_RELU, (JobTensor){0});
    else
        assert_true(mode == CUDNN_ACTIVATION_IDENTITY &&
                    algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
    if (algorithm)
        stand_in_launch(&job, handle->stream, workspace);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t pool(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling, const void *alpha,
                          cudnnTensorDescriptor_t x_as, const void *x, const void *beta,
                          cudnnTensorDescriptor_t y_as, void *y) {
    if (!stand_in.works[CALL_POOLING])
        return CUDNN_STATUS_NOT_SUPPORTED;
    assert_true(*(const float *)alpha == 1 && *(const float *)beta == 0);
    Job job = {.input = read_tensor(x_as, x), .output = read_tensor(y_as, y), .dilations = {1, 1}};
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nans;
    int rank;
    READ_BACK(cudnn, cudnnGetPoolingNdDescriptor, pooling, 2, &mode, &nans, &rank,
              &job.filter.dims[2], job.pads, job.strides);
    job.window = mode == CUDNN_POOLING_MAX                             ? JOB_MAX
                 : mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING ? JOB_MEAN
                                                                       : JOB_MEAN_WITH_PADDING;
    stand_in_launch(&job, handle->stream, NULL);
    return CUDNN_STATUS_SUCCESS;
}

static cublasStatus_t create_lt(cublasLtHandle_t *out_handle) {
    *out_handle = (cublasLtHandle_t)NEW(stand_in.device->arena, char, 1);
    stand_in.live_objects++;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy_lt(cublasLtHandle_t handle) {
    assert_non_null(handle);
    stand_in.live_objects--;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t rank_algorithms(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                                      cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                      cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                      cublasLtMatmulPreference_t limits, int wanted,
                                      cublasLtMatmulHeuristicResult_t *out_results,
                                      int *out_count) {
    assert_true(handle && matmul && a && b && c && d && limits && wanted >= 2);
    for (int i = 0; i < 2; i++)
        out_results[i] = (cublasLtMatmulHeuristicResult_t){{{(uint64_t)i}}, .workspaceSize = 256};
    *out_count = 2;
    return stand_in.works[CALL_PRODUCT] ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

// A column-major matrix, as an image of one pixel for each column.
static JobTensor read_matrix(cublasLtMatrixLayout_t layout, const void *address) {
    uint32_t type;
    int64_t rows, columns, pitch;
    size_t written;
#define READ(name, value)                                                                          \
    READ_BACK(cublaslt, cublasLtMatrixLayoutGetAttribute, layout, name, &(value), sizeof(value),   \
              &written)
    READ(CUBLASLT_MATRIX_LAYOUT_TYPE, type);
    READ(CUBLASLT_MATRIX_LAYOUT_ROWS, rows);
    READ(CUBLASLT_MATRIX_LAYOUT_COLS, columns);
    READ(CUBLASLT_MATRIX_LAYOUT_LD, pitch);
#undef READ
    return (JobTensor){address,
                       type == CUDA_R_32F ? 4 : 2,
                       {(int)columns, (int)rows, 1, 1},
                       {(int)pitch, 1, 0, 0}};
}

static cublasStatus_t multiply(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                               const void *alpha, const void *a, cublasLtMatrixLayout_t a_as,
                               const void *b, cublasLtMatrixLayout_t b_as, const void *beta,
                               const void *c, cublasLtMatrixLayout_t c_as, void *d,
                               cublasLtMatrixLayout_t d_as, const cublasLtMatmulAlgo_t *algorithm,
                               void *workspace, size_t bytes, cudaStream_t stream) {
    uint32_t a_order, b_order, epilogue;
    const void *bias;
    size_t written;
#define READ(name, value)                                                                          \
    READ_BACK(cublaslt, cublasLtMatmulDescGetAttribute, matmul, name, &(value), sizeof(value),     \
              &written)
    READ(CUBLASLT_MATMUL_DESC_TRANSA, a_order);
    READ(CUBLASLT_MATMUL_DESC_TRANSB, b_order);
    READ(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    READ(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
#undef READ
    assert_true(handle && *(const float *)alpha == 1 && bytes >= 256);
    assert_true(a_order == CUBLAS_OP_T && b_order == CUBLAS_OP_N);
    Job job = {JOB_CONVOLVE, read_matrix(b_as, b), read_matrix(a_as, a), read_matrix(d_as, d),
               .strides = {1, 1}};
    assert_int_equal(job.filter.dims[1], job.input.dims[1]);
    assert_int_equal(read_matrix(c_as, c).element_bytes, job.output.element_bytes);
    if (*(const float *)beta != 0)
        add_term(&job, JOB_ADD, read_matrix(c_as, c));
    if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        add_term(&job, JOB_ADD,
                 (JobTensor){
                     bias, job.output.element_bytes, {1, job.output.dims[1], 1, 1}, {0, 1, 0, 0}});
    if (epilogue & CUBLASLT_EPILOGUE_RELU)
        add_term(&job, JOB_RELU, (JobTensor){0});
    if (job.term_count && stand_in.refuses_epilogues)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (algorithm->data[0])
        stand_in_launch(&job, stream, workspace);
    return CUBLAS_STATUS_SUCCESS;
}

static CUfunction load_kernel(Device *device, const Gpu *gpu) {
    Bytes header, body;
    assert_ok(file_read(STAND_IN_FOLDER "/job.h", 1 << 20, device->arena, &header));
    assert_ok(file_read(STAND_IN_FOLDER "/job.cu", 1 << 20, device->arena, &body));
    Kernel code;
    CUmodule module;
    CUfunction kernel;
    assert_ok(compile_cuda(
        arena_printf(device->arena, "%s%s", (const char *)header.data, (const char *)body.data),
        gpu, device->arena, &code));
    assert_ok(device_load_module(device, code.fatbin.data, &module));
    assert_ok(DRIVER(device, cuModuleGetFunction(&kernel, module, "run_job")));
    return kernel;
}

Libraries stand_in_open(const Libraries *real, Device *device, const Gpu *gpu) {
    stand_in = (StandIn){.real = *real, .device = device, .kernel = load_kernel(device, gpu)};
    Libraries libraries = *real;
    libraries.cudnnCreate = create;
    libraries.cudnnDestroy = destroy;
    libraries.cudnnSetStream = set_stream;
    libraries.cudnnGetConvolutionForwardWorkspaceSize = size_workspace;
    libraries.cudnnConvolutionForward = convolve;
    libraries.cudnnConvolutionBiasActivationForward = convolve_fused;
    libraries.cudnnPoolingForward = pool;
    libraries.cublasLtCreate = create_lt;
    libraries.cublasLtDestroy = destroy_lt;
    libraries.cublasLtMatmulAlgoGetHeuristic = rank_algorithms;
    libraries.cublasLtMatmul = multiply;
    stand_in_for_backend(&libraries);
    return libraries;
}
