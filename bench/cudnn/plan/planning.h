// What the parts of the planner share.
#pragma once

#include "bench/cudnn/plan/plan.h"
#include "bench/cudnn/plan/step_value.h"

enum { IMAGE_AXIS = HEIGHT_AXIS - 1, GROUP_AXIS = IMAGE_AXIS - 1 };

// A buffer of the model that is being planned. A constant starts as zeros.
int plan_add_buffer(CudnnPlan *plan, const Step *step, BufferKind kind, Storage storage,
                    int64_t elements);
PlannedCall plan_add_kernel(CudnnPlan *plan, const Step *step);
PlannedCall call_new(CallKind kind); // with no tensors

// `shape`, at the place that `access` names; or with NO_BUFFER, where that is no Image.
Image image_at(const CudnnPlan *plan, const Access *access, Image shape);

// The outputs that cuDNN expects of a window.
int window_outputs(const CallWindow *window, int input_extent);

// activation(value + residual_scale operand). A quantiser may follow, which multiplies by
// `output_scale`, rounds, and keeps the result from `low` to `high`. Without one those are
// infinite.
typedef struct {
    Activation activation;
    float residual_scale, output_scale, low, high;
} Epilogue;

bool recognize_epilogue(const Step *step, Epilogue *out_epilogue);

// A MATMUL or DEPTHWISE step's weights in cuDNN's order, with each of its groups cut into `parts`.
Image plan_add_filter(CudnnPlan *plan, const Step *step, int parts, Storage storage);
float plan_scale_at(const CudnnPlan *plan, const Step *step, const Point *point); // or 1
int count_diagonal_blocks(const CudnnPlan *plan, const Step *step);
Image plan_add_bias(CudnnPlan *plan, const Step *step, int channels, Storage storage);
Image plan_add_floats(CudnnPlan *plan, const Step *step, int channels, const float *values);
Image plan_add_scalar(CudnnPlan *plan, const Step *step, float value);

MUST_CHECK Status add_convolution_routes(CudnnPlan *plan, Layer *layer);
MUST_CHECK Status add_integer_routes(CudnnPlan *plan, Layer *layer);
void add_kernel_route(CudnnPlan *plan, Layer *layer);  // with no library
void add_pooling_route(CudnnPlan *plan, Layer *layer); // where cuDNN has one

void plan_memory(CudnnPlan *plan);
