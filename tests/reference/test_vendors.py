"""What ONNX Runtime's optimiser leaves in a saved model, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from models.light.encoder import Encoder, text_encoder
from tests.harness import weft
from tests.reference.harness import assert_outputs, make_model, node, noise, run, run_onnxruntime

X, ROW = noise(2, 5, 8), noise(8)
PADDED = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
PROJECTIONS = {"w": noise(8, 24), "b": noise(24)}
NORM = {"gain": ROW + 2, "shift": -ROW, "b": ROW / 2}
FILTERS = {"w": noise(4, 3, 3, 3), "b": noise(4)}
IDS = np.int32([[1, 4, 0, 2, 2], [3, 3, 1, 0, 4]])
TABLES = {"words": noise(5, 8), "places": noise(7, 8), "parts": noise(2, 8)}

NODES = {
    "FusedConv": (
        "x w b z",
        {"x": noise(1, 3, 6, 6), "z": noise(1, 4, 4, 4)},
        FILTERS,
        {"activation": "Clip", "activation_params": [-0.5, 0.7]},
    ),
    "FusedGemm": (
        "x w b",
        {"x": X[0]},
        PROJECTIONS,
        {"activation": "LeakyRelu", "activation_alpha": 0.2, "beta": 2.0},
    ),
    "FusedMatMul": ("x z", {"x": X, "z": -X}, {}, {"alpha": 0.5, "transB": 1}),
    "Gelu": ("x", {"x": X}, {}, {}),
    "BiasGelu": ("x b", {"x": X}, {"b": ROW}, {}),
    "FastGelu": ("x b", {"x": X}, {"b": ROW}, {}),
    "QuickGelu": ("x", {"x": X}, {}, {"alpha": 1.3}),
    "SkipLayerNormalization": ("x z gain shift b", {"x": X, "z": X**2}, NORM, {}),
    "SkipSimplifiedLayerNormalization": ("x z gain b", {"x": X, "z": X**2}, NORM, {}),
    "EmbedLayerNormalization": (
        "x z words places parts gain shift mask",
        {"x": IDS, "z": IDS % 2, "mask": PADDED},
        TABLES | NORM,
        {},
    ),
    "Attention": ("x w b mask", {"x": X, "mask": PADDED}, PROJECTIONS, {"num_heads": 2}),
    "Attention by lengths": (
        "x w b mask",
        {"x": X, "mask": np.int32([3, 5])},
        PROJECTIONS,
        {"num_heads": 2, "unidirectional": 1},
    ),
    "MultiHeadAttention": (
        "x k v b mask",
        {"x": X, "k": X**2, "v": -X, "mask": PADDED},
        PROJECTIONS,
        {"num_heads": 4},
    ),
}


def check(model, inputs, folder):
    result = run(model, inputs, folder)
    assert_outputs(result, model, run_onnxruntime(model, inputs), 1e-4)
    return result.operators


@pytest.mark.parametrize("name", NODES)
def test_fused_operator(name, tmp_path):
    reads, inputs, constants, attributes = NODES[name]
    outputs = "y lengths" if "Embed" in name else "y"
    fused = node(name.split()[0], reads, outputs, domain="com.microsoft", **attributes)
    model = make_model([fused], inputs, constants, outputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    check(model, list(inputs.values()), tmp_path)


def optimise(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def test_an_optimised_encoder_keeps_its_attention_and_norms(tmp_path):
    plain = text_encoder(Encoder(layers=2, width=32, heads=2, vocabulary=12, tokens=12))
    optimise(plain.SerializeToString(), tmp_path / "optimised.onnx")
    optimised = onnx.load(tmp_path / "optimised.onnx")
    assert any(stored.domain == "com.microsoft" for stored in optimised.graph.node)
    tokens = np.arange(12)[None]
    inputs = [tokens, np.int64(tokens < 9), tokens % 2]
    before, after = check(plain, inputs, tmp_path), check(optimised, inputs, tmp_path)
    for operator in "Softmax", "LayerNormalization", "Gemm", "MatMul":
        assert after.count(operator) == before.count(operator), operator
    steps = []
    for model in plain, optimised:
        onnx.save(model, tmp_path / "m.onnx")
        lowered = weft("compile", tmp_path / "m.onnx", "--precision=fp16", "--dump-after=lower")
        steps.append(lowered.stdout.count("\nstep "))
    assert steps[0] == steps[1] > 20
