"""Right models whose outputs a plain comparison would fail, each with an input."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from tests.reference.harness import make_model, node, noise

Example = tuple[onnx.ModelProto, list[np.ndarray]]


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def top_rows(largest: int = 1) -> Example:
    """The best 300 of 4000 rows, whose scores lie close together."""
    nodes = [
        node("MatMul", "x w", "logits"),
        node("Sigmoid", "logits", "all"),
        node("Reshape", "all flat", "line"),
        node("TopK", "line k", "scores places", largest=largest),
        node("MatMul", "x v", "table"),
        node("Gather", "table places", "rows"),
    ]
    constants = {"w": noise(16, 1) / 4, "v": noise(16, 6), "flat": ints(-1), "k": ints(300)}
    x = noise(4000, 16)
    return make_model(nodes, {"x": x}, constants, "scores places rows"), [x]


def labels(last: str = "ArgMax") -> Example:
    """A class for each pixel, the mask of one class, and that mask's area."""
    nodes = [
        node("Conv", "x w", "logits", pads=[1] * 4),
        node(last, "logits", "labels", axis=1),
        node("Greater", "logits half", "mask"),
        node("Cast", "mask", "ones", to=onnx.TensorProto.INT32),
        node("ReduceSum", "ones axes", "areas"),
    ]
    constants = {"w": noise(21, 8, 3, 3) / 8, "half": np.float32(0.5), "axes": ints(2, 3)}
    x = noise(1, 8, 64, 64)
    return make_model(nodes, {"x": x}, constants, "labels mask areas"), [x]


def suppression(overlap: float = 0.3, shift: float = 0) -> Example:
    """Up to 200 of 1500 crowded boxes."""
    nodes = [
        node("MatMul", "x w", "terms"),
        node("Sigmoid", "terms", "unshifted"),
        node("Add", "unshifted shift", "boxes"),
        node("MatMul", "x v", "logits"),
        node("Transpose", "logits", "scores", perm=[0, 2, 1]),
        node("NonMaxSuppression", "boxes scores most overlap least", "kept"),
        node("Gather", "kept two", "places", axis=1),
        node("Gather", "boxes places", "found", axis=1),
    ]
    constants = {
        "w": noise(16, 4) / 4,
        "v": noise(16, 1) / 40 + noise(16, 1, seed=1) / 40,
        "shift": np.float32(shift),
        "most": ints(200),
        "overlap": np.float32([overlap]),
        "least": np.float32([0]),
        "two": np.int64(2),
    }
    x = noise(1, 1500, 16)
    return make_model(nodes, {"x": x}, constants, "kept found"), [x]


def dead_layer() -> Example:
    """The bias leaves one element barely alive."""
    x, w = noise(64, 32), noise(32, 32)
    nodes = [node("MatMul", "x w", "a"), node("Add", "a b", "c"), node("Relu", "c", "d")]
    constants = {"w": w, "b": np.float32(0.02 - (x @ w).max()), "v": noise(32, 8) * 30}
    return make_model([*nodes, node("MatMul", "d v")], {"x": x}, constants), [x]


def quantized_resnet(folder: Path, blocks: int = 6, **options: Any) -> Example:
    """As ONNX Runtime's quantiser writes it."""
    width = 32
    nodes = [node("Conv", "x stem", "s", pads=[1] * 4), node("Relu", "s", "r0")]
    constants = {"stem": noise(width, 3, 3, 3) / 4, "head": noise(width, 40) / 4}
    for i in range(blocks):
        for j in range(2):
            constants[f"w{i}{j}"] = noise(width, width, 3, 3, seed=2 * i + j) / 18
            constants[f"b{i}{j}"] = noise(width, seed=2 * i + j) / 10
        nodes += [
            node("Conv", f"r{i} w{i}0 b{i}0", f"a{i}", pads=[1] * 4),
            node("Relu", f"a{i}", f"c{i}"),
            node("Conv", f"c{i} w{i}1 b{i}1", f"d{i}", pads=[1] * 4),
            node("Add", f"d{i} r{i}", f"e{i}"),
            node("Relu", f"e{i}", f"r{i + 1}"),
        ]
    nodes += [
        node("GlobalAveragePool", f"r{blocks}", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("MatMul", "flat head"),
    ]
    x = np.tanh(noise(1, 3, 24, 24))
    model = make_model(nodes, {"x": x}, constants, f"y r{blocks}")
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "float.onnx")

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": x}, {"x": -x}])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    path = folder / "quantized.onnx"
    quantization.quantize_static(folder / "float.onnx", path, Reader(), **options)
    return onnx.load(path), [x]
