"""The methods on Hopper's warpgroups, with every check on, and their code for newer GPUs."""

import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.harness import weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy

# No tile divides these sizes. Each layer has its tiling for a block of 4 warps, and of 8.
LAYERS = [
    (
        ("x", 128, 20, 3, {"pads": [1] * 4}),
        "wgmma tile 128x64 warps 4x1x1 stages 3 splits 1",
        "wgmma tile 64x128 warps 4x1x2 stages 4 splits 2",
    ),
    (
        ("a", 256, 128, 3, {"pads": [2, 1, 2, 1], "dilations": [2, 1]}),
        "wgmma_patch tile 64x256 warps 4x1x1 stages 3 splits 2",
        "wgmma_patch tile 256x128 warps 8x1x1 stages 5 padded splits 1",
    ),
    (
        ("b", 72, 256, 3, {"pads": [1] * 4, "strides": [2, 2]}),
        "wgmma_patch tile 192x32 warps 4x1x1 stages 8 padded splits 1",
        "wgmma_patch tile 128x64 warps 8x1x1 stages 4 splits 2",
    ),
    (
        ("c", 44, 72, 1, {}),
        "wgmma tile 64x32 warps 4x1x1 stages 8 splits 1",
        "wgmma tile 256x64 warps 8x1x1 stages 3 splits 1",
    ),
]


def compile_layers(folder, warps, precision="fp16"):
    nodes, weights = [], {}
    for ((source, filters, channels, taps, window), *_), name in zip(LAYERS, "abcy", strict=True):
        weights[f"w{name}"] = noise(filters, channels, taps, taps) / (taps * channels**0.5)
        nodes.append(node("Conv", f"{source} w{name}", name, **window))
    onnx.save(make_model(nodes, {"x": (2, 20, 13, 11)}, weights), folder / "m.onnx")
    (folder / "samples").mkdir()
    np.save(folder / "samples/x.npy", noise(2, 20, 13, 11))
    words = ["compile", folder / "m.onnx", "--gpu=h100", f"--precision={precision}"]
    words += ["--no-libraries", "-o", folder / "out"]
    words += ["--samples", folder / "samples"] * (precision == "int8")
    weft(*words, "--without=groups")
    steps = re.findall(r"^step \d+ (\w+) (\S+)", (folder / "out/schedule.txt").read_text(), re.M)
    tilings = (layer[warps // 4] for layer in LAYERS)
    lines = ["weft-schedule 5", f"kernel warps {warps} blocks_per_sm 1"]
    for at, (kind, size) in enumerate(steps):
        tiling = next(tilings) if kind == "matmul" else "tile 16x32 splits 1"
        if precision == "int8":  # whose depth is half as many tiles
            tiling = tiling.replace("splits 2", "splits 1")
        lines.append(f"step {at} {kind} {size} {tiling} strips 1")
    (folder / "schedule.txt").write_text("\n".join(lines))
    weft(*words, "--schedule", folder / "schedule.txt")
    return folder / "out"


@pytest.mark.parametrize(("warps", "precision"), [(4, "fp16"), (8, "fp16"), (8, "int8")])
def test_they_are_right_on_hopper_and_through_the_ptx_on_a_newer_gpu(tmp_path, warps, precision):
    out = compile_layers(tmp_path, warps, precision)
    assert ("k32.s32" if precision == "int8" else "k16.f32") in (out / "kernel.ptx").read_text()
    given = "--input", f"m={tmp_path}/samples/x.npy"
    weft("verify", out, *given)
    for gpu in "h100", "b200":
        weft("run", out, *given, f"--output=m={tmp_path}/{gpu}.npy", env={"WEFT_VIRTUAL_GPU": gpu})
    np.testing.assert_array_equal(np.load(tmp_path / "h100.npy"), np.load(tmp_path / "b200.npy"))


@pytest.mark.parametrize("plan", ["fused", "separate"])
def test_large_layers_get_them_and_ptxas_has_no_complaint(tmp_path, require, plan):
    require(shutil.which("ptxas"), "ptxas")
    nodes = [node("Conv", "x w", "a", pads=[1] * 4), node("Conv", "a v", "b"), node("Conv", "b v")]
    weights = {"w": noise(512, 256, 3, 3) / 48, "v": noise(512, 512, 1, 1) / 23}
    onnx.save(make_model(nodes, {"x": (8, 256, 56, 56)}, weights), tmp_path / "m.onnx")
    options = "--gpu=h100", "--precision=fp16", "--no-libraries", f"--plan={plan}"
    weft("compile", tmp_path / "m.onnx", *options, "-o", tmp_path / "out")
    assert " wgmma" in (tmp_path / "out/schedule.txt").read_text()
    ptx = re.sub(r"\.version \S+", ".version 8.8", (tmp_path / "out/kernel.ptx").read_text())
    command = ["ptxas", "-arch=sm_90a", "-v", "-o", tmp_path / "cubin", "-"]
    log = subprocess.run(command, input=ptx, text=True, capture_output=True, check=True).stderr
    assert ("wgmma_bulk" in (tmp_path / "out/schedule.txt").read_text()) == (plan == "separate")
    assert "serialized" not in log and "ignored" not in log, log
    assert not re.search(r"[1-9]\d* bytes spill", log), log
