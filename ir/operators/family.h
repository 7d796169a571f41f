// Each family of operators has a file that ends with its rows; to add an operator, add a row there.
// A family decodes attributes and opset differences once, into a plain struct that its shape rule,
// its reference and its lowering share.
#pragma once

#include "ir/graph/operator.h"
#include "ir/lower/steps/steps.h"

// That of ONNX Runtime's own operators. A row outside the standard has its domain in its name.
#define RUNTIME_DOMAIN "com.microsoft"

extern const Operator activation_operators[], aggregate_operators[], algebra_operators[],
    folding_operators[], frame_operators[], loss_operators[], streaming_operators[],
    arithmetic_operators[], attention_operators[], constant_operators[], convolution_operators[],
    einsum_operators[], function_operators[], fused_attention_operators[], gather_operators[],
    grid_operators[], indexing_operators[], inner_quantization_operators[],
    inner_selection_operators[], mask_operators[], matrix_operators[], normalization_operators[],
    pooling_operators[], quantization_operators[], range_check_operators[], recurrent_operators[],
    reduction_operators[], reshape_operators[], region_operators[], resize_operators[],
    runtime_fusion_operators[], signal_operators[], tensorrt_operators[], unpooling_operators[],
    runtime_quantization_operators[], scatter_operators[], selection_operators[], slice_operators[],
    softmax_operators[], transpose_operators[];
