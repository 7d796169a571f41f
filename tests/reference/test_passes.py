"""What the passes fold, and what they must leave; the results always match ONNX Runtime."""

import numpy as np
import pytest

from tests.reference.harness import assert_outputs, compare, make_model, node, noise, run

IMAGE = {"x": noise(1, 4, 6, 6)}
STATISTICS = {name: abs(noise(6, seed=i)) + 0.1 for i, name in enumerate("sbmv")}
CONV = node("Conv", "x w", "c", pads=[1, 1, 1, 1])
WEIGHTS = {"w": noise(6, 4, 3, 3)}


@pytest.mark.parametrize(
    ("layer", "x", "constants", "folded"),
    [
        (node("Conv", "x w", "c", group=2), (1, 4, 6, 6), {"w": (6, 2, 3, 3)}, "Conv"),
        (node("Conv", "x w k", "c"), (2, 4, 6), {"w": (6, 4, 3), "k": (6,)}, "Conv"),
        (node("ConvTranspose", "x w", "c", group=2), (1, 4, 3, 3), {"w": (4, 3, 2, 2)}, None),
        (node("Gemm", "x w k", "c", alpha=2.0, beta=0.5), (3, 4), {"w": (4, 6), "k": (1,)}, None),
        (node("Gemm", "x w k", "c", transB=1), (3, 4), {"w": (6, 4), "k": (1, 6)}, None),
        (node("MatMul", "x w", "c"), (3, 4), {"w": (4, 6)}, "Gemm"),
    ],
)
def test_batch_normalization_folds(layer, x, constants, folded, tmp_path):
    constants = {name: noise(*shape) for name, shape in constants.items()} | STATISTICS
    nodes = [layer, node("BatchNormalization", "c s b m v")]
    result = compare(tmp_path, nodes, {"x": noise(*x)}, constants)
    assert result.operators == [folded or layer.op_type]


def test_chain_of_arithmetic_folds(tmp_path):
    steps = [("Sub", "k c"), ("Div", "a two"), ("Sub", "b k"), ("Mul", "k d"), ("Add", "two e")]
    nodes = [CONV, *(node(*step, out) for step, out in zip(steps, "abdey", strict=True))]
    constants = WEIGHTS | {"k": noise(6, 1, 1), "two": np.float32(2)}
    assert compare(tmp_path, nodes, IMAGE, constants).operators == ["Conv"]


@pytest.mark.parametrize(
    ("op", "inputs", "constant"),
    [
        ("Mul", "c k", noise(6)),  # along the width, which is also 6
        ("Add", "c k", noise(1, 1, 1, 1, 1)),  # raises the rank
        ("Div", "k c", np.float32(2)),
        ("Mul", "c k", np.float32(1e6)),
        ("Mul", "c k", np.float32(1e-7)),
        ("Div", "c k", np.float32(0)),
        ("Mul", "c c", np.float32(0)),
    ],
)
def test_arithmetic_that_must_stay(op, inputs, constant, tmp_path):
    result = compare(tmp_path, [CONV, node(op, inputs)], IMAGE, WEIGHTS | {"k": constant})
    assert result.operators == ["Conv", op]


def test_bias_that_varies_by_row_stops_the_fold(tmp_path):
    nodes = [node("Gemm", "x w k", "c"), node("Mul", "c s")]
    constants = {"w": noise(4, 6), "k": noise(6, 1), "s": noise(6)}
    assert compare(tmp_path, nodes, {"x": noise(6, 4)}, constants).operators == ["Gemm", "Mul"]


@pytest.mark.parametrize(("shape", "operators"), [((6,), ["Gemm"]), ((6, 1), ["Gemm", "Mul"])])
def test_channels_of_a_batched_gemm_are_last(shape, operators, tmp_path):
    x, w, s = noise(2, 6, 4), noise(4, 6), noise(*shape)
    nodes = [node("Gemm", "x w", "c"), node("Mul", "c s")]
    model = make_model(nodes, {"x": x}, {"w": w, "s": s}, opset=29)
    result = run(model, [x], tmp_path)
    assert_outputs(result, model, [x @ w * s])
    assert result.operators == operators


def test_visible_intermediate_keeps_its_values(tmp_path):
    nodes = [CONV, node("BatchNormalization", "c s b m v")]
    result = compare(tmp_path, nodes, IMAGE, WEIGHTS | STATISTICS, outputs="c y")
    assert result.operators == ["Conv", "Mul", "Add"]


def test_shared_weights_are_not_changed(tmp_path):
    nodes = [CONV, node("BatchNormalization", "c s b m v"), node("Conv", "x w", "z")]
    result = compare(tmp_path, nodes, IMAGE, WEIGHTS | STATISTICS, outputs="y z")
    assert result.operators == ["Conv", "Conv"]


POOL = {"kernel_shape": [3, 3], "strides": [2, 2]}
BORDER = [0, 0, 1, 2, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("reader", "pads", "value", "folds"),
    [
        (node("Conv", "p w", pads=[1, 0, 2, 1]), BORDER, 0, True),
        (node("Conv", "p w", auto_pad="SAME_LOWER", strides=[2, 2]), BORDER, 0, True),
        (node("Conv", "p w"), BORDER, 1, False),
        (node("Conv", "p w"), [0, 0, -1, 1, 0, 0, 1, 1], 0, False),
        (node("Conv", "p w"), [0, 1, 1, 1, 0, -1, 1, 1], 0, False),
        (node("AveragePool", "p", **POOL), BORDER, 0, True),
        (node("AveragePool", "p", pads=[1, 0, 1, 0], **POOL), BORDER, 0, False),
        (node("AveragePool", "p", ceil_mode=1, **POOL), [0, 0, 1, 1] * 2, 0, False),
        (node("MaxPool", "p", **POOL), BORDER, 0, False),
    ],
)
def test_pad(reader, pads, value, folds, tmp_path):
    constants = WEIGHTS | {"pads": pads, "value": np.float32(value)}
    result = compare(tmp_path, [node("Pad", "x pads value", "p"), reader], IMAGE, constants)
    assert ("Pad" not in result.operators) == folds


def test_nodes_that_change_nothing_go(tmp_path):
    nodes = [
        node("Dropout", "x", "a"),
        node("Relu", "a", "b"),
        node("Cast", "b", "c", to=1),
        node("Concat", "c", "d", axis=0),
        node("Transpose", "d", "e", perm=[0, 1, 2, 3]),
        node("Pad", "e pads", "f"),
        node("Identity", "f"),
    ]
    assert compare(tmp_path, nodes, IMAGE, {"pads": [0] * 8}).operators == ["Relu"]


def test_nodes_that_only_keep_the_shape_stay(tmp_path):
    nodes = [
        node("Transpose", "x", "a", perm=[0, 1, 3, 2]),
        node("Pad", "a pads", "b"),
        node("Slice", "b last first last last"),
    ]
    constants = {"pads": [0, 0, 1, 0, 0, 0, -1, 0], "last": [-1], "first": [-99]}
    assert compare(tmp_path, nodes, IMAGE, constants).operators == ["Transpose", "Pad", "Slice"]


def test_outputs_keep_their_names(tmp_path):
    nodes = [
        node("Identity", "x", "of_input"),
        node("Identity", "w", "of_constant"),
        node("Relu", "x", "r"),
        node("Identity", "r", "first"),
        node("Identity", "r", "second"),
    ]
    outputs = "x w of_input of_constant first second first"
    result = compare(tmp_path, nodes, IMAGE, WEIGHTS, outputs)
    assert result.operators == ["Identity", "Relu", "Identity"]


@pytest.mark.parametrize(
    ("inputs", "axis", "operators"),
    [
        ("a b x", 1, ["Concat"]),
        ("x a b", -3, ["Concat"]),
        ("b a x", 1, ["Split", "Concat"]),
        ("a x b", 1, ["Split", "Concat"]),
        ("a b", 2, ["Split", "Concat"]),
    ],
)
def test_the_parts_of_a_split_rejoin_only_in_order(inputs, axis, operators, tmp_path):
    nodes = [node("Split", "x", "a b", axis=1, num_outputs=2), node("Concat", inputs, axis=axis)]
    assert compare(tmp_path, nodes, IMAGE, {}).operators == operators
