// What the routes of a convolution share: its tensors as cuDNN sees them, and the kernels around
// it.
#pragma once

#include "bench/cudnn/plan/planning.h"

MUST_CHECK Status check_convolution(const CudnnPlan *plan, const Step *step);

// The channels that one group of the step writes, padded to whole vectors.
int group_outputs(const Step *step);

// Packed, in fp16, and with no buffer yet.
Image image_shape(const Step *step, int64_t height, int64_t width, int group_channels);
Image input_shape(const Step *step);

// As image_at(), where the groups must also lie side by side.
Image grouped_image_at(const CudnnPlan *plan, const Step *step, const Access *access, Image shape);

// Padded evenly if that gives the step's outputs, else with the least after the input that does.
CallWindow exact_window(const Step *step, int axis);

// Gives the call the step's own output and residual, and that activation. False if it cannot.
bool finish_in_place(CudnnPlan *plan, const Step *step, Activation activation, PlannedCall *call);

// Gives `image` a buffer of its own, and returns the way that a kernel reaches it.
Access add_temporary(CudnnPlan *plan, const Step *step, BufferKind kind, Image *image);

PlannedCall add_input_copy(CudnnPlan *plan, const Step *step, Access to);

// The step's formula over sums that are already stored. Either of the last two may be absent.
PlannedCall add_epilogue(CudnnPlan *plan, const Step *step, Access sums, Access scales,
                         Access bias);

PlannedCall convolution_call(const CudnnPlan *plan, const Step *step); // with its input and window
// Gives the call a packed output, for a kernel to finish.
Access add_sums(CudnnPlan *plan, const Step *step, Storage storage, PlannedCall *call);
