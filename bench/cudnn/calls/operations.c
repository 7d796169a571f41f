// A call as operations of the graph API: convolution, residual, bias, activation. That is the order
// which cuDNN's precompiled fused engines match. What lies between them is virtual, and fp32.
#include "bench/cudnn/calls/backend.h"
#include "bench/cudnn/calls/calls.h"

typedef struct {
    const PlannedCall *call;
    Objects *objects;
    Descriptor operations[MOST_OPERATIONS];
    int count, total;
    Descriptor value; // the last operation's result
} Chain;

static Status add_tensor(Objects *objects, const Image *image, int64_t id, bool is_virtual,
                         Descriptor *out_tensor) {
    int64_t row = (int64_t)image->width * image->pitch, alignment_bytes = 16;
    const int64_t dims[] = {image->images, image->channels, image->height, image->width};
    const int64_t strides[] = {image->height * row, 1, row, image->pitch};
    cudnnDataType_t type = cudnn_type(image->storage);
    const Setting settings[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, dims},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment_bytes},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual},
    };
    return backend_build(objects, CUDNN_BACKEND_TENSOR_DESCRIPTOR, settings, COUNT_OF(settings),
                         out_tensor);
}

static Status add_stored(const Chain *chain, Role role, Descriptor *out_tensor) {
    return add_tensor(chain->objects, &chain->call->images[role], tensor_id(role), false,
                      out_tensor);
}

// Makes `value` the result of the operation that comes next.
static Status add_result(Chain *chain, Storage storage) {
    if (chain->count + 1 == chain->total)
        return add_stored(chain, ROLE_OUTPUT, &chain->value);
    Image between = chain->call->images[ROLE_OUTPUT];
    between.storage = storage;
    between.pitch = between.channels;
    return add_tensor(chain->objects, &between, tensor_id(ROLE_COUNT) + chain->count, true,
                      &chain->value);
}

static Storage storage_of_sums(const PlannedCall *call) {
    return call->images[ROLE_FILTER].storage == STORAGE_I8 ? STORAGE_I32 : STORAGE_F32;
}

static Status add_geometry(const Chain *chain, Descriptor *out_geometry) {
    const CallWindow *y = &chain->call->window[0], *x = &chain->call->window[1];
    const int64_t axes = 2, before[] = {y->pad_before, x->pad_before},
                  after[] = {y->pad_after, x->pad_after}, strides[] = {y->stride, x->stride},
                  dilations[] = {y->dilation, x->dilation};
    cudnnDataType_t sums = cudnn_type(storage_of_sums(chain->call));
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const Setting settings[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, before},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, after},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilations},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, strides},
    };
    return backend_build(chain->objects, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, settings,
                         COUNT_OF(settings), out_geometry);
}

// cuDNN infers the groups from the channels of the input and the filter.
static Status add_convolution(Chain *chain) {
    Descriptor input, filter, geometry;
    TRY(add_stored(chain, ROLE_INPUT, &input));
    TRY(add_stored(chain, ROLE_FILTER, &filter));
    TRY(add_geometry(chain, &geometry));
    TRY(add_result(chain, storage_of_sums(chain->call)));
    const float one = 1, zero = 0;
    const cudnnBackendAttributeType_t link = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const Setting settings[] = {
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, link, 1, &input},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, link, 1, &filter},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, link, 1, &chain->value},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, link, 1, &geometry},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1, &one},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 1, &zero},
    };
    return backend_build(chain->objects, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                         settings, COUNT_OF(settings), &chain->operations[chain->count++]);
}

// `second` may be NULL. A `ceiling` of 0 is none.
static Status add_pointwise(Chain *chain, cudnnPointwiseMode_t mode, Descriptor second,
                            double ceiling) {
    cudnnDataType_t precision = CUDNN_DATA_FLOAT;
    const double swish_beta = 1;
    const Setting function_settings[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &precision},
        {CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, ceiling > 0, &ceiling},
        {CUDNN_ATTR_POINTWISE_SWISH_BETA, CUDNN_TYPE_DOUBLE, mode == CUDNN_POINTWISE_SWISH_FWD,
         &swish_beta},
    };
    Descriptor function, first = chain->value;
    TRY(backend_build(chain->objects, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, function_settings,
                      COUNT_OF(function_settings), &function));
    TRY(add_result(chain, STORAGE_F32));
    const float one = 1;
    const cudnnBackendAttributeType_t link = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const Setting settings[] = {
        {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, link, 1, &function},
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, link, 1, &first},
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, link, second != NULL, &second},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, link, 1, &chain->value},
        {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1, &one},
        {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, &one},
    };
    return backend_build(chain->objects, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, settings,
                         COUNT_OF(settings), &chain->operations[chain->count++]);
}

static Status combine_with(Chain *chain, cudnnPointwiseMode_t mode, Role role) {
    if (!call_has(chain->call, role))
        return OK;
    Descriptor tensor;
    TRY(add_stored(chain, role, &tensor));
    return add_pointwise(chain, mode, tensor, 0);
}

static Status add_residual(Chain *chain) {
    if (!call_has(chain->call, ROLE_RESIDUAL_SCALE))
        return combine_with(chain, CUDNN_POINTWISE_ADD, ROLE_RESIDUAL);
    Descriptor sums = chain->value;
    TRY(add_stored(chain, ROLE_RESIDUAL, &chain->value));
    TRY(combine_with(chain, CUDNN_POINTWISE_MUL, ROLE_RESIDUAL_SCALE));
    Descriptor scaled = chain->value;
    chain->value = sums;
    return add_pointwise(chain, CUDNN_POINTWISE_ADD, scaled, 0);
}

// cuDNN has no hard sigmoid.
static Status add_ramp(Chain *chain) {
    TRY(combine_with(chain, CUDNN_POINTWISE_MUL, ROLE_SLOPE));
    TRY(combine_with(chain, CUDNN_POINTWISE_ADD, ROLE_INTERCEPT));
    return add_pointwise(chain, CUDNN_POINTWISE_RELU_FWD, NULL, 1);
}

static Status add_activation(Chain *chain) {
    Descriptor x = chain->value;
    switch (chain->call->activation) {
    case ACTIVATION_RELU: return add_pointwise(chain, CUDNN_POINTWISE_RELU_FWD, NULL, 0);
    case ACTIVATION_RELU6: return add_pointwise(chain, CUDNN_POINTWISE_RELU_FWD, NULL, 6);
    case ACTIVATION_SIGMOID: return add_pointwise(chain, CUDNN_POINTWISE_SIGMOID_FWD, NULL, 0);
    case ACTIVATION_SWISH: return add_pointwise(chain, CUDNN_POINTWISE_SWISH_FWD, NULL, 0);
    case ACTIVATION_HARD_SIGMOID: return add_ramp(chain);
    case ACTIVATION_HARD_SWISH:
        TRY(add_ramp(chain));
        return add_pointwise(chain, CUDNN_POINTWISE_MUL, x, 0);
    default: return OK;
    }
}

static int count_operations(const PlannedCall *call) {
    int count =
        1 + (call->activation != ACTIVATION_NONE) + (call->activation == ACTIVATION_HARD_SWISH);
    for (int role = ROLE_BIAS; role < ROLE_COUNT; role++)
        count += call_has(call, role);
    return count;
}

Status graph_operations(const PlannedCall *call, Objects *objects,
                        Descriptor out_operations[MOST_OPERATIONS], int *out_count) {
    Chain chain = {call, objects, .total = count_operations(call)};
    TRY(add_convolution(&chain));
    TRY(combine_with(&chain, CUDNN_POINTWISE_MUL, ROLE_SCALES));
    TRY(add_residual(&chain));
    TRY(combine_with(&chain, CUDNN_POINTWISE_ADD, ROLE_BIAS));
    TRY(add_activation(&chain));
    TRY(combine_with(&chain, CUDNN_POINTWISE_MUL, ROLE_OUTPUT_SCALE));
    TRY(combine_with(&chain, CUDNN_POINTWISE_ADD, ROLE_ZERO_POINT));
    for (int i = 0; i < chain.count; i++)
        out_operations[i] = chain.operations[i];
    *out_count = chain.count;
    return OK;
}
