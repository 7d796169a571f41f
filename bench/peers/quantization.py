"""A float model with the quantisers that TensorRT takes: symmetric, signed and explicit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .adapter import Model, Tensors


class _Once:
    def __init__(self, inputs: Tensors) -> None:
        self._feeds = iter([inputs])

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


def _add_sums_unquantized(graph: Any) -> None:
    """TensorRT fuses a residual sum into its convolution only if no quantiser lies between."""
    makers: Any = {node.output[0]: node for node in graph.node}
    for add in [node for node in graph.node if node.op_type == "Add"]:
        for at, name in enumerate(add.input):
            path = [makers.get(name)]
            while len(path) < 3 and path[-1] and path[-1].input:
                path.append(makers.get(path[-1].input[0]))
            if [it and it.op_type for it in path] == ["DequantizeLinear", "QuantizeLinear", "Conv"]:
                add.input[at] = path[2].output[0]
                break
    read = {it.name for it in graph.output}
    for node in reversed(list(graph.node)):
        if read.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            read.update(node.input)


def in_int8(model: Model, folder: Path) -> Model:
    """Calibrated on the inputs that are timed, since the steps change no time."""
    import onnx
    from onnxruntime import quantization

    path = folder / model.onnx.name
    quantization.quantize_static(
        model.onnx,
        path,
        _Once(model.inputs),
        # The skip connections too, or TensorRT would leave each block's sum in floats.
        op_types_to_quantize=["Conv", "Gemm", "MatMul", "Add", "MaxPool", "GlobalAveragePool"],
        per_channel=True,
        extra_options={
            "ActivationSymmetric": True,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": ["Conv", "Gemm", "MatMul", "Add"],
        },
    )
    quantized = onnx.load(path)
    _add_sums_unquantized(quantized.graph)
    onnx.save(quantized, path)
    return replace(model, onnx=path, wants_int8=False)
