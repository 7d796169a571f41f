// Operators whose results are known at compile time, so that they never reach a graph as nodes.
#include "ir/graph/elements.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

// The result shares the attribute's elements, so there is no reference.
static Status infer_constant(const Call *call) {
    if (call->node->attributes.count != 1)
        return FAIL("needs exactly one attribute, its value");
    const Attribute *value = call->node->attributes.items;
    Tensor *output = call_output(call, 0);
    if (value->kind == ATTRIBUTE_TENSOR) {
        output->type = value->tensor->type;
        output->shape = value->tensor->shape;
        output->data = value->tensor->data;
        return OK;
    }
    bool is_list = !strcmp(value->name, "value_ints") || !strcmp(value->name, "value_floats");
    output->shape = is_list ? (Shape){1, {value->count}} : (Shape){0};
    output->type = value->kind == ATTRIBUTE_INTS ? TYPE_I64 : TYPE_F32;
    output->data = value->kind == ATTRIBUTE_INTS ? (void *)value->ints : (void *)value->floats;
    return OK;
}

static Status infer_constant_of_shape(const Call *call) {
    const Attribute *value = node_attribute(call->node, "value");
    if (value && shape_elements(&value->tensor->shape) != 1)
        return FAIL("its value must have one element");
    Tensor *output = call_output(call, 0);
    output->type = value ? value->tensor->type : TYPE_F32;
    return call_shape(call, "shape", 0, &output->shape);
}

static double fill_work(const Call *call) {
    return output_elements(call) / 4;
}

static Status run_constant_of_shape(const Call *call) {
    const Attribute *value = node_attribute(call->node, "value");
    Tensor *output = call_output(call, 0);
    if (value)
        view_copy(&(View){.shape = output->shape}, value->tensor, output->data);
    return OK;
}

static int64_t shape_bound(const Call *call, const char *name, int64_t fallback) {
    int rank = call_input(call, 0)->shape.rank;
    int64_t axis = node_int(call->node, name, fallback);
    return axis < 0 ? max_i64(axis + rank, 0) : min_i64(axis, rank);
}

static Status infer_shape(const Call *call) {
    int64_t count = shape_bound(call, "end", MAX_RANK) - shape_bound(call, "start", 0);
    call_output(call, 0)->type = TYPE_I64;
    call_output(call, 0)->shape = (Shape){1, {max_i64(count, 0)}};
    return OK;
}

static Status run_shape(const Call *call) {
    Tensor *output = call_output(call, 0);
    memcpy(output->data, call_input(call, 0)->shape.dims + shape_bound(call, "start", 0),
           tensor_host_bytes(output));
    return OK;
}

static Status infer_size(const Call *call) {
    call_output(call, 0)->type = TYPE_I64;
    call_output(call, 0)->shape = (Shape){0};
    return OK;
}

static Status run_size(const Call *call) {
    *(int64_t *)call_output(call, 0)->data = shape_elements(&call_input(call, 0)->shape);
    return OK;
}

static double float_input(const Call *call, int index) {
    return tensor_element(call_input(call, index), 0);
}

// As the node's type rounds it.
static double in_own_type(const Call *call, double value) {
    return call_input(call, 0)->type == TYPE_F64 ? value : (float)value;
}

static int64_t integer_input(const Call *call, int index) {
    return *(const int64_t *)call_input(call, index)->data;
}

// Unsigned, because the distance between two int64 values may not fit one.
static int64_t count_integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t distance = (uint64_t)max_i64(start, limit) - (uint64_t)min_i64(start, limit);
    uint64_t steps = (distance - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1;
    return steps > INT64_MAX ? INT64_MAX : (int64_t)steps;
}

static Status infer_range(const Call *call) {
    for (int i = 0; i < 3; i++) {
        const Tensor *input = call_input(call, i);
        TRY(call_expect_like(call, input, call_input(call, 0)));
        if (shape_elements(&input->shape) != 1)
            return FAIL("its input %s must be a scalar", call_describe(call, input));
    }
    Tensor *output = call_output(call, 0);
    bool is_float = type_is_float(output->type);
    if (is_float ? float_input(call, 2) == 0 : integer_input(call, 2) == 0)
        return FAIL("its step is zero");
    int64_t count;
    if (is_float)
        count = integer_from_float(ceil(
            in_own_type(call, float_input(call, 1) - float_input(call, 0)) / float_input(call, 2)));
    else
        count = count_integer_steps(integer_input(call, 0), integer_input(call, 1),
                                    integer_input(call, 2));
    output->shape = (Shape){1, {max_i64(count, 0)}};
    return OK;
}

static Status run_range(const Call *call) {
    Tensor *output = call_output(call, 0);
    int64_t *integers = output->data;
    for (int64_t i = 0; i < output->shape.dims[0]; i++) {
        if (type_is_float(output->type))
            tensor_set(output, i,
                       float_input(call, 0) + in_own_type(call, (double)i * float_input(call, 2)));
        else
            integers[i] = i ? integers[i - 1] + integer_input(call, 2) : integer_input(call, 0);
    }
    return OK;
}

// The importer puts the branch that is taken in the node's place.
static Status infer_branch(__attribute__((unused)) const Call *call) {
    return FAIL("has no branches");
}

const Operator constant_operators[] = {
    {.name = "Constant",
     .attributes =
         "value:tensor value_int:int value_ints:ints value_float:float value_floats:floats",
     .infer = infer_constant},
    {.name = "ConstantOfShape",
     .min_inputs = 1,
     .max_inputs = 1,
     .attributes = "value:tensor",
     .constant_inputs = INPUT(0),
     .infer = infer_constant_of_shape,
     .reference = run_constant_of_shape,
     .work = fill_work},
    {.name = "Shape",
     .min_inputs = 1,
     .max_inputs = 1,
     .attributes = "start:int end:int",
     .unread_inputs = INPUT(0),
     .infer = infer_shape,
     .reference = run_shape},
    {.name = "Size",
     .min_inputs = 1,
     .max_inputs = 1,
     .unread_inputs = INPUT(0),
     .infer = infer_size,
     .reference = run_size},
    {.name = "Range",
     .min_inputs = 3,
     .max_inputs = 3,
     .attributes = "stash_type:int",
     .constant_inputs = INPUT(0) | INPUT(1) | INPUT(2),
     .infer = infer_range,
     .reference = run_range},
    {.name = "If", .min_inputs = 1, .max_inputs = 1, .infer = infer_branch},
    {.name = "Loop",
     .max_inputs = MANY_INPUTS,
     .constant_inputs = INPUT(0) | INPUT(1),
     .infer = infer_branch},
    {.name = "Scan", .min_inputs = 1, .max_inputs = MANY_INPUTS, .infer = infer_branch},
    {0},
};
