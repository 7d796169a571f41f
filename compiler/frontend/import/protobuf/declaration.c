#include "compiler/frontend/import/protobuf/declaration.h"

#include "compiler/frontend/import/protobuf/tensor.h"
#include "ir/graph/layout/view.h"

static Status expect_tensor(const Onnx__TypeProto *stored) {
    return stored && stored->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE
               ? OK
               : FAIL("only tensors are supported as inputs");
}

Status read_declared_type(const Onnx__TypeProto *stored, ElementType *out_type) {
    TRY(expect_tensor(stored));
    return element_type_from_onnx(stored->tensor_type->elem_type, out_type);
}

Status read_declared_shape(const Onnx__TypeProto *stored, DeclaredShape *out_shape) {
    *out_shape = (DeclaredShape){0};
    TRY(expect_tensor(stored));
    const Onnx__TensorShapeProto *shape = stored->tensor_type->shape;
    if (!shape)
        return OK;
    if (shape->n_dim > MAX_RANK)
        return FAIL("rank %zu is not supported; the limit is %d", shape->n_dim, MAX_RANK);
    out_shape->has_rank = true;
    out_shape->shape.rank = (int)shape->n_dim;
    for (size_t axis = 0; axis < shape->n_dim; axis++) {
        const Onnx__TensorShapeProto__Dimension *size = shape->dim[axis];
        bool is_number = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        bool is_symbol = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        out_shape->shape.dims[axis] =
            is_number && size->dim_value >= 0 ? size->dim_value : OPEN_SIZE;
        out_shape->symbols[axis] = is_symbol ? size->dim_param : "";
    }
    return OK;
}

bool declared_shape_allows(const DeclaredShape *declared, const Shape *shape) {
    const Shape *own = &declared->shape;
    if (declared->has_rank && own->rank != shape->rank)
        return false;
    for (int axis = 0; axis < own->rank; axis++)
        if (own->dims[axis] != OPEN_SIZE && own->dims[axis] != shape->dims[axis])
            return false;
    return true;
}

// A vector's one dimension is a length more often than a batch.
int first_axis_to_fix(const DeclaredShape *declared) {
    for (int axis = declared->shape.rank > 1; axis < declared->shape.rank; axis++)
        if (declared->shape.dims[axis] == OPEN_SIZE)
            return axis;
    return NO_AXIS;
}
