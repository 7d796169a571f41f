#include "ir/lower/steps/bytes.h"

#include "ir/accuracy/traits.h"
#include "ir/graph/operator.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

ByteRange byte_range_hull(ByteRange a, ByteRange b) {
    return (ByteRange){(int)min_i64(a.low, b.low), (int)max_i64(a.high, b.high)};
}

bool keeps_elements(const Call *call) {
    const Node *node = call->node;
    if (node_is_among(node, " Resize Upsample "))
        return operator_moves(call, 0) &&
               strcmp(node_string(node, "coordinate_transformation_mode", ""),
                      "tf_crop_and_resize") != 0;
    return node->op->is_reshape || node->op->reorders_axes ||
           node_is_among(node, " Identity Slice Split Concat MaxPool ");
}

int kept_inputs(const Call *call) {
    return node_is(call->node, "Concat") ? call->node->inputs.count : keeps_elements(call);
}

bool is_whole_number(const Tensor *tensor) {
    return tensor->data && shape_elements(&tensor->shape) == 1 &&
           fabs(tensor_element(tensor, 0)) <= UINT8_MAX &&
           tensor_element(tensor, 0) == floor(tensor_element(tensor, 0));
}

bool holds_int8(const Tensor *tensor) {
    if (!tensor->data || tensor->type != TYPE_F32)
        return false;
    const float *values = tensor->data;
    for (int64_t i = 0, count = shape_elements(&tensor->shape); i < count; i++)
        if (!(values[i] >= INT8_MIN && values[i] <= INT8_MAX) || values[i] != (float)(int)values[i])
            return false;
    return true;
}

static ByteRange range_of_elements(const Call *call, const ByteRange *known) {
    const Node *node = call->node;
    ByteRange hull = {0};
    for (int i = 0; i < kept_inputs(call); i++) {
        ByteRange range = known[node->inputs.items[i]];
        if (!is_byte_range(range))
            return range;
        hull = byte_range_hull(hull, range);
    }
    return hull;
}

static ByteRange any_range_after(const Call *call, const ByteRange *known) {
    const Node *node = call->node;
    if (node_is(node, "Saturate"))
        return (ByteRange){(int)node_int(node, "low", 0), (int)node_int(node, "high", 0)};
    if (node_is(node, "Cast") && call_input(call, 0)->type == TYPE_U8)
        return (ByteRange){0, UINT8_MAX};
    if (node_is(node, "Cast") && call_input(call, 0)->type == TYPE_I8)
        return (ByteRange){INT8_MIN, INT8_MAX};
    if (node_is(node, "Sub") && is_whole_number(call_input(call, 1))) {
        ByteRange range = known[node->inputs.items[0]];
        int shift = (int)tensor_element(call_input(call, 1), 0);
        return (ByteRange){range.low - shift, range.high - shift};
    }
    return range_of_elements(call, known);
}

ByteRange byte_range_after(const Call *call, const ByteRange *known) {
    ByteRange range = any_range_after(call, known);
    bool fits = call_output(call, 0)->type == TYPE_F32 && range.low <= 0 && range.high >= 0 &&
                range.high - range.low <= UINT8_MAX;
    return fits ? range : (ByteRange){0};
}
