// What the cuDNN baseline will do, as data: the calls that can stand for each step, where their
// buffers lie, and the order in which they go to their streams. It needs no library and no GPU.
#pragma once

#include "ir/program/program.h"

// An NHWC tensor whose pixels lie `pitch` elements apart, and start on 16 bytes. A pitch above
// `channels` makes it a part of a concatenation. A filter has an image for each output channel.
typedef struct {
    int buffer, offset; // NO_BUFFER where a call has no such tensor
    Storage storage;
    int images, height, width, channels, pitch;
} Image;

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_SIGMOID,
    ACTIVATION_SWISH,
    ACTIVATION_HARD_SIGMOID, // with the slope and intercept below
    ACTIVATION_HARD_SWISH,
    ACTIVATION_COUNT,
} Activation;

#define RAMP_SLOPE (1.0f / 6)
#define RAMP_INTERCEPT 0.5f

typedef enum {
    CALL_GRAPH,   // a convolution, by cuDNN's graph API
    CALL_LEGACY,  // a convolution, by cudnnConvolutionForward or ...BiasActivationForward
    CALL_PRODUCT, // a 1x1 convolution or a matrix product, by cuBLASLt
    CALL_POOLING, // cudnnPoolingForward
    CALL_KERNEL,  // a step of the plan's `glue`, as a kernel of its own
    CALL_KIND_COUNT,
} CallKind;

typedef enum { POOLING_MAX, POOLING_MEAN, POOLING_MEAN_WITH_PADDING } PoolingMode;

typedef enum {
    ROLE_INPUT,
    ROLE_FILTER,
    ROLE_OUTPUT,
    ROLE_BIAS,
    ROLE_RESIDUAL,
    ROLE_SCALES,         // fp32, for each channel of a sum of integers
    ROLE_RESIDUAL_SCALE, // one fp32 each, as are the rest
    ROLE_OUTPUT_SCALE,
    ROLE_ZERO_POINT,
    ROLE_SLOPE, // for the hard activations
    ROLE_INTERCEPT,
    ROLE_COUNT,
} Role;

typedef struct {
    int taps, stride, dilation, pad_before, pad_after;
} CallWindow;

// A convolution computes activation(scales (input * filter) + residual_scale residual + bias)
// output_scale + zero_point. Bytes are read as they are, and stored rounded and saturated.
typedef struct {
    CallKind kind;
    int kernel;
    Image images[ROLE_COUNT];
    CallWindow window[2]; // along height and width
    int groups;
    Activation activation;
    PoolingMode pooling;
} PlannedCall;

static inline bool call_has(const PlannedCall *call, Role role) {
    return call->images[role].buffer != NO_BUFFER;
}

// One way to compute a step: at most one library call, with at most a kernel before and after it.
typedef struct {
    PlannedCall calls[3];
    int count;
} Route;

// A step of the source program. Any of its routes will do, and timing chooses among them.
typedef struct {
    const Step *step;
    ARRAY(Route) routes;
} Layer;

typedef struct {
    int layer, stream;
    bool ends_model;
} Issue;

typedef ARRAY(Issue) Issues;

enum { UNPLACED = -1 };

typedef struct {
    const Program *source;
    // The source's buffers under the same numbers, then filters and temporaries; and the steps
    // that run as kernels.
    Program glue;
    ARRAY(Layer) layers;    // by step of the source
    int64_t *offsets_bytes; // by buffer, in one allocation; UNPLACED where no call uses it
    int64_t bytes;
    Issues one_stream, stream_per_model;
} CudnnPlan;

// Fails where a step has no fair counterpart in the libraries.
MUST_CHECK Status cudnn_plan(const Program *source, Arena *arena, CudnnPlan *out_plan);

const PlannedCall *route_library_call(const Route *route); // NULL where it is a kernel alone

// Whether both make the same library calls on tensors of the same shapes.
bool layers_are_alike(const Layer *a, const Layer *b);
