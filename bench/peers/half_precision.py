"""A model in fp16, for the peers that compute in whatever types the file names."""

import importlib.util
from typing import Any

from .adapter import Model, Unavailable


def require_converter() -> None:
    for package in ("onnx", "onnxruntime"):
        if not importlib.util.find_spec(package):
            raise Unavailable(f"converting the models needs the package {package}")


def in_half_precision(model: Model) -> Any:
    """Its inputs get the job's shapes, and inputs and outputs keep their types."""
    import onnx
    from onnxruntime.transformers import float16, onnx_model

    proto = onnx.load(model.onnx)
    for declared in proto.graph.input:
        if declared.name in model.inputs:
            dims = declared.type.tensor_type.shape.dim
            for dim, size in zip(dims, model.inputs[declared.name].shape, strict=True):
                dim.dim_value = size
    # The converter's own list would keep Resize in fp32, between two casts.
    in_fp32 = [name for name in float16.DEFAULT_OP_BLOCK_LIST if name != "Resize"]
    half = float16.convert_float_to_float16(proto, keep_io_types=True, op_block_list=in_fp32)
    onnx_model.OnnxModel(half).topological_sort()  # it appends its casts at the end
    return half
