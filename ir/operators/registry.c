// The families of operators, in the order of the manual.
#include "ir/operators/family.h"

#include <string.h>

const OperatorFamily *operator_families(int *out_count) {
    static const OperatorFamily families[] = {
        {"Products", convolution_operators},
        {"Products", matrix_operators},
        {"Products", einsum_operators},
        {"Products", algebra_operators},
        {"Attention", attention_operators},
        {"Recurrent, unrolled", recurrent_operators},
        {"With a state", streaming_operators},
        {"Pooling", pooling_operators},
        {"Pooling", unpooling_operators},
        {"Normalisation", normalization_operators},
        {"Normalisation", softmax_operators},
        {"Reductions", reduction_operators},
        {"Reductions", aggregate_operators},
        {"Reductions", loss_operators},
        {"Activations", activation_operators},
        {"Arithmetic and logic", arithmetic_operators},
        {"Arithmetic and logic", function_operators},
        {"Quantisation", quantization_operators},
        {"Movement", reshape_operators},
        {"Movement", slice_operators},
        {"Movement", transpose_operators},
        {"Movement", indexing_operators},
        {"Indices", gather_operators},
        {"Indices", scatter_operators},
        {"Indices", mask_operators},
        {"Resampling", resize_operators},
        {"Resampling", grid_operators},
        {"Resampling", region_operators},
        {"Resampling", folding_operators},
        {"Signals", signal_operators},
        {"Selection", selection_operators},
        {"Folded away or unrolled", constant_operators},
        {"ONNX Runtime's", runtime_fusion_operators},
        {"ONNX Runtime's", runtime_quantization_operators},
        {"TensorRT's", tensorrt_operators},
        {NULL, frame_operators},
        {NULL, fused_attention_operators},
        {NULL, inner_quantization_operators},
        {NULL, inner_selection_operators},
        {NULL, range_check_operators},
    };
    *out_count = COUNT_OF(families);
    return families;
}

static const Operator *find(const char *name, bool may_be_inner) {
    int count;
    const OperatorFamily *families = operator_families(&count);
    for (int i = 0; i < count; i++)
        for (const Operator *op = families[i].rows; op->name; op++)
            if (*op->name == *name && !strcmp(op->name, name))
                return may_be_inner || families[i].title ? op : NULL;
    return NULL;
}

const Operator *operator_find(const char *name) {
    return find(name, false);
}

const Operator *operator_find_any(const char *name) {
    return find(name, true);
}
