"""The method with loading warps and bulk copies, with every check on, and on a newer GPU."""

import re

import numpy as np
import onnx
import pytest

from tests.harness import weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy

# Filters, channels, taps and the window of each layer. No tile divides their rows. The fifth adds
# a residual, and the last stores planes of fp32.
LAYERS = [
    (128, 128, 3, {"pads": [1] * 4}),
    (256, 128, 3, {"pads": [2, 1, 2, 1], "dilations": [2, 1]}),
    (384, 256, 1, {}),
    (128, 384, 1, {}),
    (128, 128, 1, {}),
    (96, 128, 3, {"pads": [1] * 4, "strides": [2, 2]}),
]
# Their tilings, each with its warps and its blocks on an SM. Between them they keep the weights
# and load them again, go round both rings, and take patches of several boxes.
TILINGS = {
    "rounds": [
        ("384x32 warps 4x1x1 stages 3 rounds 3 splits 1", 4, 2),
        ("512x128 warps 8x1x1 stages 4 rounds 2 splits 1", 8, 1),
        ("256x64 warps 4x1x1 stages 4 rounds 4 splits 1", 4, 3),
        ("256x128 warps 8x1x1 stages 2 rounds 2 splits 1", 8, 1),
        ("192x32 warps 4x1x1 stages 5 rounds 3 splits 1", 4, 4),
        ("128x64 warps 8x1x1 stages 12 splits 1", 8, 1),
    ],
    "splits": [
        ("128x128 warps 4x1x1 stages 2 splits 2 flagged", 4, 2),
        ("128x256 warps 8x1x1 stages 3 splits 1", 8, 1),
        ("128x256 warps 8x1x1 stages 3 splits 2", 8, 1),
        ("128x64 warps 8x1x1 stages 3 splits 3 flagged", 8, 2),
        ("64x128 warps 4x1x1 stages 2 splits 1", 4, 2),
        ("64x32 warps 4x1x1 stages 4 splits 2", 4, 2),
    ],
}


def save_layers(folder):
    nodes, weights = [], {}
    for at, (filters, channels, taps, window) in enumerate(LAYERS):
        weights[f"w{at}"] = noise(filters, channels, taps, taps) / (taps * channels**0.5)
        weights[f"b{at}"] = noise(filters)
        source, result = ("x", "a", "b", "c", "d", "f")[at], "abcdey"[at]
        nodes.append(node("Conv", f"{source} w{at} b{at}", result, **window))
    nodes.insert(5, node("Add", "e a", "f"))
    onnx.save(make_model(nodes, {"x": (3, 128, 13, 15)}, weights), folder / "m.onnx")
    (folder / "samples").mkdir()
    np.save(folder / "samples/x.npy", noise(3, 128, 13, 15))


def write_schedule(folder, words, tilings, header="separate sequential early 1"):
    listing = weft(*words, "--without=groups", "--dump-after=search").stdout
    lines, tilings = ["weft-schedule 5", header], iter(tilings)
    for at, (kind, size) in enumerate(re.findall(r"^step \d+ (\w+) (\S+)", listing, re.M)):
        tiling, warps, blocks = next(tilings) if kind == "matmul" else ("16x32 splits 1", 4, 1)
        end = f"kernel warps {warps} blocks_per_sm {blocks}" if "separate" in header else "strips 1"
        method = "wgmma_bulk" if kind == "matmul" else ""
        lines.append(f"step {at} {kind} {size} {method} tile {tiling} {end}")
    (folder / "schedule.txt").write_text("\n".join(lines))
    return "--schedule", folder / "schedule.txt", "-o", folder / "out"


@pytest.mark.parametrize(
    ("name", "precision"), [("rounds", "fp16"), ("splits", "fp16"), ("rounds", "int8")]
)
def test_it_is_right_on_hopper_and_through_the_ptx_on_a_newer_gpu(tmp_path, name, precision):
    save_layers(tmp_path)
    words = ["compile", tmp_path / "m.onnx", "--gpu=h100", f"--precision={precision}"]
    words += ["--plan=separate", "--no-libraries"]
    words += ["--samples", tmp_path / "samples"] * (precision == "int8")
    weft(*words, *write_schedule(tmp_path, words, TILINGS[name]))
    out, given = tmp_path / "out", ("--input", f"m={tmp_path}/samples/x.npy")
    assert ("k32.s32" if precision == "int8" else "k16.f32") in (out / "kernel.ptx").read_text()
    weft("verify", out, *given)
    for gpu in "h100", "b200":
        weft("run", out, *given, f"--output=m={tmp_path}/{gpu}.npy", env={"WEFT_VIRTUAL_GPU": gpu})
    np.testing.assert_array_equal(np.load(tmp_path / "h100.npy"), np.load(tmp_path / "b200.npy"))


@pytest.mark.parametrize(
    ("gpu", "header", "message"),
    [
        ("h100", "kernel warps 4 blocks_per_sm 2", "only as a kernel of its own"),
        ("a100", "separate sequential early 0", "needs sm_90"),
    ],
)
def test_it_is_refused_where_it_cannot_run(tmp_path, gpu, header, message):
    save_layers(tmp_path)
    words = ["compile", tmp_path / "m.onnx", f"--gpu={gpu}", "--precision=fp16", "--plan=auto"]
    tilings = [("64x32 warps 4x1x1 stages 2 splits 1", 4, 2)] * len(LAYERS)
    given = write_schedule(tmp_path, words, tilings, header)
    assert message in weft(*words, *given, status=1).stderr
