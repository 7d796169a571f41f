"""Integers, indices and selection at run time, at sizes that ONNX's own tests do not reach."""

import numpy as np
import pytest
from PIL import Image

from tests.harness import launch, refusal, save_model, weft
from tests.operators.together import check_together, kinds_of_steps, run_together, small
from tests.reference.harness import node, noise

pytestmark = pytest.mark.lengthy


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape, dtype)


def test_integers_are_exact(tmp_path):
    large = integers(-(2**31) + 1, 2**31 - 1, 5, 37)
    pixels = integers(0, 256, 1, 9, 11, 3, dtype=np.uint8)
    hashing = [node("Mul", "x prime", "p"), node("Mod", "p buckets")]
    moving = [
        node("Transpose", "x", "t"),
        node("Pad", "t pads fill", "p"),
        node("Concat", "p p", axis=1),
    ]
    positions = [node("CumSum", "x one", "seen"), node("Mul", "seen x")]
    picture = [
        node("Transpose", "x", "t", perm=[0, 3, 1, 2]),
        node("Cast", "t", "f", to=1),
        node("Conv", "f w"),
    ]
    reductions = [node(f"Reduce{op}", "x axes", op) for op in ("Sum", "Max", "Min")]
    models = {
        "hashing": small(hashing, {"x": large}, {"prime": 2654435761, "buckets": 1000003}),
        "moving": small(moving, {"x": large}, {"pads": [1, 0, 2, 3], "fill": -(2**30) - 1}),
        "positions": small(positions, {"x": integers(0, 2, 2, 3000)}, {"one": 1}),
        "reductions": small(
            reductions, {"x": integers(-(2**21), 2**21, 3, 900)}, {"axes": [1]}, "Sum Max Min"
        ),
        "wrapping": small([node("Mul", "x x")], {"x": large.astype(np.int32)}),
        "labels": small([node("ArgMax", "x", axis=1)], {"x": noise(1, 21, 30, 33)}),
        "ties": small(
            [node("ArgMin", "x", axis=1, select_last_index=1)],
            {"x": integers(2**30, 2**30 + 9, 3, 5000)},
        ),
        "picture": small(picture, {"x": pixels}, {"w": noise(8, 3, 3, 3)}),
    }
    check_together(models, tmp_path)


def test_gather_scatter_and_top_k(tmp_path):
    def top(x, k, **attributes):
        return small([node("TopK", "x k", "y i", **attributes)], {"x": x}, {"k": [k]}, "y i")

    rows, places = noise(40, 24), integers(-40, 40, 7, 24)
    models = {
        "embedding": small(
            [node("Gather", "table i")],
            {"i": integers(-5000, 5000, 2, 19)},
            {"table": noise(5000, 20)},
        ),
        "columns": small(
            [node("Gather", "x i", axis=1)], {"x": rows, "i": integers(0, 24, 3, 5, dtype=np.int32)}
        ),
        "elements": small([node("GatherElements", "x i")], {"x": rows, "i": places[:, :20]}),
        "added": small(
            [node("ScatterElements", "x i u", reduction="add")],
            {"x": rows, "i": places, "u": noise(7, 24)},
        ),
        "assigned": small(
            [node("ScatterND", "x i u")],
            {"x": noise(4, 6, 9), "u": noise(2, 9)},
            {"i": [[3, 1], [0, -1]]},
        ),
        "queries": top(noise(2, 24000), 300),
        "sorted": top(noise(1, 2500), 2500, largest=0),
        "tied": top(integers(0, 4, 3, 700), 333),
        "strided": top(noise(2, 90, 5), 9, axis=1),
    }
    check_together(models, tmp_path)


def best_of(x, which, axis=1, keepdims=0, **options):
    nodes = [
        node(f"Reduce{which}", "x axes", "best", keepdims=keepdims),
        node(f"Arg{which}", "x", "place", axis=1, **options),
        node("Neg", "best", "a"),
        node("Abs", "best", "b"),
    ]
    return small(nodes, {"x": x}, {"axes": [axis]}, "place a b")


def test_the_best_score_serves_the_search_for_its_place(tmp_path):
    tied = np.float32(integers(-9, 9, 2, 83, 40))
    models = {
        "shared": best_of(tied, "Max"),
        "last": best_of(tied, "Min", keepdims=1, select_last_index=1),
        "halves": best_of(np.float16(noise(1, 333, 16)), "Max"),
        "across": best_of(tied[:, :40], "Max", axis=2),
    }
    outputs, expected = run_together(models, tmp_path)
    for name, wanted in expected.items():
        np.testing.assert_array_equal(outputs[name], wanted, name)
    reductions = {name: it.count("reduce") for name, it in kinds_of_steps(tmp_path / "out").items()}
    assert reductions == {"shared": 2, "last": 2, "halves": 2, "across": 3}


def detector(tail=(), outputs="kept", classes=3, boxes=1500, most=40):
    centres = np.random.default_rng(0).uniform(0, 200, (2, boxes, 2)).astype(np.float32)
    inputs = {
        "boxes": np.concatenate([centres, 40 + 4 * noise(2, boxes, 2)], 2),
        "scores": noise(2, classes, boxes) - np.arange(classes, dtype=np.float32)[:, None] * 2,
    }
    constants = {
        "most": [most],
        "overlap": np.float32([0.4]),
        "least": np.float32([0.5]),
        "two": 2,
        "zero": 0,
    }
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap least", "kept", center_point_box=1)
    ]
    return small([*nodes, *tail], inputs, constants, outputs)


def test_suppression_fills_its_bound_and_counts(tmp_path):
    tail = [
        node("Gather", "kept two", "chosen", axis=1),
        node("Gather", "boxes zero", "first"),
        node("Gather", "first chosen", "found"),
    ]
    models = {
        "bounded": detector(tail, "kept found"),
        "unbounded": detector(classes=1, most=2**63 - 1),
        "crowded": detector(classes=1, boxes=5000, most=400),
    }
    outputs, expected = run_together(models, tmp_path)
    for name, wanted in expected.items():
        assert 20 < len(wanted) < len(outputs[name])
        np.testing.assert_array_equal(outputs[name][: len(wanted)], wanted, name)
    assert (outputs["bounded:kept"][len(expected["bounded:kept"]) :] == -1).all()
    feed = {f"bounded:{name}": value for name, value in models["bounded"][1].items()}
    count = launch(tmp_path / "out", feed, ["bounded:kept_count"], tmp_path)["bounded:kept_count"]
    assert count.tolist() == [len(expected["bounded:kept"])]
    weft("verify", tmp_path / "out")


def crowd(boxes, side, overlap, levels=2**20, most=2000):
    """Each corner has a plane of its own, and a box's two corners come in either order."""
    random = np.random.default_rng(boxes)
    centres, reach = random.uniform(0, side, (2, boxes)), random.choice([-9, -8, 8, 10], (2, boxes))
    inputs = {
        "planes": np.float32([np.r_[centres - reach, centres + reach]]),
        "scores": np.float32(random.integers(0, levels, (1, 1, boxes))),
    }
    nodes = [
        node("Transpose", "planes", "boxes", perm=[0, 2, 1]),
        node("NonMaxSuppression", "boxes scores most overlap"),
    ]
    return small(nodes, inputs, {"most": [most], "overlap": np.float32([overlap])})


def test_suppression_of_crowds(tmp_path):
    models = {
        "one": crowd(1, 9, 0.5),
        "heap": crowd(333, 9, 0.6),
        "tied": crowd(500, 90, 0.3, levels=3),
        "touching": crowd(200, 200, 0),
        "cut": crowd(300, 200, 0.5, most=45),
        "fullest": crowd(1024, 300, 0.7),
        "unsorted": crowd(1025, 40, 0.2),
    }
    outputs, expected = run_together(models, tmp_path)
    assert len(expected["heap:y"]) < 32 and len(expected["fullest:y"]) > 900
    for name, wanted in expected.items():
        np.testing.assert_array_equal(outputs[name][: len(wanted)], wanted, name)
        assert (outputs[name][len(wanted) :] == -1).all(), name


def test_indices_are_not_trusted(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", "(float[4,8] x, int64[3] i) => (float[3,8] y)", "y = Gather(x, i)"
    )
    weft("compile", model, "-o", tmp_path / "out")
    feed = {"m:x": noise(4, 8), "m:i": np.int64([-4, 3, -1])}
    found = launch(tmp_path / "out", feed, ["m:y"], tmp_path, checks=True)["m:y"]
    assert (found == feed["m:x"][feed["m:i"]]).all()
    inputs = [f"--input=m:x={tmp_path}/in0.npy", f"--input=m:i={tmp_path}/i.npy"]
    for index in (4, -5, 2**30, 2**32):
        np.save(tmp_path / "i.npy", np.int64([0, 1, index]))
        message = refusal("run", tmp_path / "out", *inputs, env={"WEFT_VIRTUAL_CHECKS": "all"})
        assert "has an index that is out of range" in message


def test_a_picture_fills_a_byte_input_as_it_is(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", "(uint8[1,4,5,3] x) => (int32[1,4,5,3] y)", "y = Cast<to = 6>(x)"
    )
    pixels = integers(0, 256, 4, 5, 3, dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "p.png")
    weft("compile", model, "-o", tmp_path / "out", "--no-libraries")
    weft("run", tmp_path / "out", f"--input=m={tmp_path}/p.png", f"--output=m={tmp_path}/y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[0], pixels)
