"""Lengths that depend on the data: each result is ONNX Runtime's, whatever lies in the padding."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.harness import launch, refusal
from tests.operators.together import kinds_of_steps, run_together, small
from tests.reference.harness import assert_outputs, node, noise, run, run_onnxruntime

CONSTANTS = {
    "two": 2,
    "first": [0],
    "second": [1],
    "five": [5],
    "all": [25],
    "fifty": [50],
    "rest": [2**63 - 1],
    "flat": [-1],
    "across": [1, 1, -1],
    "one": np.float32(1),
    "overlap": np.float32([0.3]),
    "many": [1000],
    "w": noise(4, 6),
    "gain": noise(4),
    "four": noise(4, 4),
    "middle": np.float32(-25),
}


def branch(name):
    result = helper.make_tensor_value_info(f"minus_{name}", onnx.TensorProto.FLOAT, None)
    return helper.make_graph([node("Neg", name, result.name)], name, [], [result])


# Every value is below zero, so a row of padding would win a maximum and move a mean.
PICK = [
    node("Greater", "scores limit", "passes"),
    node("NonZero", "passes", "places"),
    node("Squeeze", "places first", "at"),
    node("Gather", "x at", "rows"),
    node("Gather", "scores at", "kept"),
]
PAIRS = node("Transpose", "places", "pairs")
COUNT = [node("Shape", "kept", "count")]
SURVIVE = [
    node("Unsqueeze", "rows first", "boxes"),
    node("Reshape", "kept across", "ranks"),
    node("NonMaxSuppression", "boxes ranks many overlap", "choices"),
    node("Gather", "choices two", "places_left", axis=1),
    node("Slice", "places_left first five first", "best"),
]
TAILS = {
    "rows": [node("Identity", "rows")],
    "compress": [node("Compress", "x passes", axis=0)],
    "mask": [PAIRS, node("GatherND", "x pairs")],
    "maximum": [node("ReduceMax", "rows first")],
    "mean": [node("ReduceMean", "rows first")],
    "sum": [node("Exp", "rows", "e"), node("ReduceSum", "e")],
    "best": [node("ArgMax", "kept")],
    "softmax": [node("Softmax", "rows", axis=0)],
    "product": [node("MatMul", "rows w")],
    "tokens": [
        node("Unsqueeze", "rows first", "tokens"),
        node("LayerNormalization", "tokens gain", "normed"),
        node("MatMul", "normed w"),
    ],
    "count": [*COUNT, node("Identity", "count")],
    "sort": [*COUNT, node("TopK", "kept count", "sorted order"), node("Gather", "rows order")],
    "top": [*COUNT, node("Min", "count five", "k"), node("TopK", "kept k", "y order")],
    "head": [node("Slice", "rows first five first")],
    "tail": [node("Slice", "rows second rest first")],
    "prefix": [*COUNT, node("Slice", "x first count first")],
    "join": [node("Neg", "rows", "n"), node("Concat", "rows n", axis=0)],
    "pad": [
        *COUNT,
        node("Sub", "fifty count", "lacking"),
        node("Concat", "first lacking", "pads", axis=0),
        node("Pad", "kept pads one", "padded"),
        node("Reshape", "padded fifty"),
    ],
    "flatten": [node("Reshape", "rows flat")],
    "scatter": [PAIRS, node("Neg", "rows", "n"), node("ScatterND", "x pairs n")],
    "branch": [
        node("ReduceMin", "kept", "least", keepdims=0),
        node("Less", "least middle", "c"),
        node("If", "c", then_branch=branch("rows"), else_branch=branch("four")),
    ],
    "again": [
        node("ReduceMean", "kept", "mean"),
        node("Less", "kept mean", "low"),
        node("Compress", "rows low", axis=0),
    ],
    "suppress": [
        node("Unsqueeze", "rows first", "boxes"),
        node("Reshape", "kept across", "ranks"),
        node("NonMaxSuppression", "boxes ranks many overlap"),
    ],
    "survivors": [*SURVIVE, node("Gather", "rows best")],
    "detections": [
        *SURVIVE,
        node("Gather", "rows best", "corners"),
        node("Gather", "kept best", "chances"),
        node("Unsqueeze", "chances second", "column"),
        node("Neg", "column", "negated"),
        node("Concat", "corners negated", "table", axis=1),
        node("Reshape", "table flat", "list"),
        node("Shape", "list", "count"),
        node("Sub", "all count", "lacking"),
        node("Concat", "first lacking", "pads", axis=0),
        node("Pad", "list pads one", "padded"),
        node("Reshape", "padded all"),
    ],
}


def picking(tail, passing=13):
    scores = np.float32(1.1 ** np.random.default_rng(0).permutation(40) - 50)
    limit = np.float32([1.1 ** (39.5 - passing) - 50])
    return small(
        [*PICK, *tail], {"x": noise(40, 4) - 2, "scores": scores, "limit": limit}, CONSTANTS
    )


@pytest.mark.parametrize("passing", [3, 13, 40])
@pytest.mark.parametrize("name", TAILS)
def test_on_the_reference(name, passing, tmp_path):
    model, feed = picking(TAILS[name], passing)
    inputs = list(feed.values())
    assert_outputs(run(model, inputs, tmp_path), model, run_onnxruntime(model, inputs))


@pytest.mark.lengthy
def test_on_the_device(tmp_path):
    models = {name: picking(tail) for name, tail in TAILS.items()}
    outputs, expected = run_together(models, tmp_path)
    for name, wanted in expected.items():
        real = outputs[name][tuple(map(slice, wanted.shape))]
        np.testing.assert_allclose(real, wanted, rtol=1e-2, atol=1e-2, err_msg=name)
    feed = {f"{name}:{x}": v for name in TAILS for x, v in picking([], 0)[1].items()}
    counts = ["rows:y_count", "join:y_count", "count:y", "suppress:y_count"]
    for name, count in launch(tmp_path / "out", feed, counts, tmp_path).items():
        assert count.tolist() == [0], name


def test_what_would_mix_in_the_padding_is_refused(tmp_path):
    onnx.save(picking([node("LpNormalization", "rows", axis=0)])[0], tmp_path / "m.onnx")
    message = refusal("compile", tmp_path / "m.onnx", "-o", tmp_path / "out")
    assert "mix in the padding" in message and "--cut m:rows" in message


def test_a_suppression_needs_no_packed_rows(tmp_path):
    model, feed = picking(TAILS["survivors"])
    operators = run(model, list(feed.values()), tmp_path).operators
    assert "Suppress" in operators and "RankOrder" not in operators


@pytest.mark.lengthy
def test_a_threshold_and_padded_detections_take_no_steps_of_their_own(tmp_path):
    feed = picking([])[1]
    constants = CONSTANTS | {"limit": feed.pop("limit")}
    feed["scores"][::7] = np.nan
    model, _ = small([*PICK, *TAILS["detections"]], feed, constants)
    outputs, expected = run_together({"m": (model, feed)}, tmp_path)
    np.testing.assert_array_equal(outputs["m:y"], expected["m:y"])
    kinds = kinds_of_steps(tmp_path / "out")["m"]
    assert kinds == ["suppress", "gather", "gather", "map"]  # the last widens the count
