"""Stacks and attention with wgmma: with every check on, by ONNX Runtime, and on a newer GPU."""

import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.harness import assert_close, oracle, weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy


def convolutions(channels, layers):
    nodes, weights, source = [], {}, "x"
    for at, (filters, taps, stride) in enumerate(layers):
        result = "y" if at == len(layers) - 1 else f"a{at}"
        window = {"pads": [taps // 2] * 4, "strides": [stride] * 2}
        if filters:
            weights[f"w{at}"] = noise(filters, channels, taps, taps) / (taps * channels**0.5)
            weights[f"b{at}"] = noise(filters)
            nodes += [node("Conv", f"{source} w{at} b{at}", f"c{at}", **window)]
            nodes += [node("Relu", f"c{at}", result)]
        else:
            nodes += [node("MaxPool", source, result, kernel_shape=[taps] * 2, **window)]
        source, channels = result, filters or channels
    return nodes, weights


def check(folder, model, x, tilings, precision="fp16"):
    """`tilings` are by a step's number or kind. The other steps are searched."""
    onnx.save(model, folder / "m.onnx")
    (folder / "samples").mkdir()
    np.save(folder / "samples/x.npy", x)
    words = ["compile", folder / "m.onnx", "--gpu=h100", f"--precision={precision}"]
    words += ["--plan=separate", "--no-libraries"]
    words += ["--samples", folder / "samples"] * (precision == "int8")
    listing = weft(*words, "--without=groups", "--dump-after=search").stdout
    lines = ["weft-schedule 5", "separate grouped_streams early 1"]
    for at, kind, size, own in re.findall(r"^step (\d+) (\w+) (\S+) ([^#]*)", listing, re.M):
        lines.append(f"step {at} {kind} {size} {tilings.get(int(at), tilings.get(kind, own))}")
    (folder / "schedule.txt").write_text("\n".join(lines))
    out, given = folder / "out", ("--input", f"m={folder}/samples/x.npy")
    weft(*words, "--schedule", folder / "schedule.txt", "-o", out)
    weft("verify", out, *given)
    for gpu in "h100", "b200":
        weft("run", out, *given, f"--output=m={folder}/{gpu}.npy", env={"WEFT_VIRTUAL_GPU": gpu})
    np.testing.assert_array_equal(np.load(folder / "h100.npy"), np.load(folder / "b200.npy"))
    if precision == "fp16":
        assert_close(np.load(folder / "h100.npy"), oracle(folder / "m.onnx", {"x": x})["y"])
    ptx = (out / "kernel.ptx").read_text()
    assert ("k32.s32" if precision == "int8" else "k16.f32.f16.f16 {") in ptx
    return ptx


def assert_ptxas_is_content(ptx, folder):
    ptx = re.sub(r"\.version \S+", ".version 8.8", ptx)
    command = ["ptxas", "-arch=sm_90a", "-v", "-o", folder / "cubin", "-"]
    log = subprocess.run(command, input=ptx, text=True, capture_output=True, check=True).stderr
    assert "serialized" not in log and not re.search(r"[1-9]\d* bytes spill", log), log


def kernel(warps, blocks):
    return f"wgmma splits 1 kernel warps {warps} blocks_per_sm {blocks} late"


STEM = 3, [(64, 7, 2), (0, 3, 2), (8, 1, 1)]
BLOCK = 32, [(96, 3, 1), (16, 1, 1), (32, 3, 2), (8, 1, 1)]  # the second layer keeps mma.sync


@pytest.mark.parametrize(
    ("network", "first", "last", "tiling", "precision"),
    [
        (STEM, 0, 2, f"56x64 width 5 specialized {kernel(8, 2)}", "fp16"),
        (BLOCK, 1, 3, f"32x32 width 7 specialized {kernel(4, 2)}", "fp16"),
        (BLOCK, 1, 3, f"112x32 width 9 specialized {kernel(8, 1)}", "int8"),
    ],
)
def test_a_stack(tmp_path, require, network, first, last, tiling, precision):
    require(shutil.which("ptxas"), "ptxas")
    x = noise(2, network[0], 27, 32)
    nodes, weights = convolutions(*network)
    tilings = dict.fromkeys(range(first, last), "grouped") | {last: f"stack tile {tiling}"}
    ptx = check(tmp_path, make_model(nodes, {"x": x.shape}, weights), x, tilings, precision)
    assert_ptxas_is_content(ptx, tmp_path)


@pytest.mark.parametrize(
    ("tokens", "width", "tile", "warps", "is_masked"),
    [(197, 64, "128x64", 8, False), (150, 40, "64x32", 8, True), (70, 16, "64x32", 4, True)],
)
def test_attention(tmp_path, require, tokens, width, tile, warps, is_masked):
    require(shutil.which("ptxas"), "ptxas")
    x = noise(1, 2, tokens, width)
    weights = {
        name: noise(width, width) * np.float32(3 / width**0.5) for name in ("wq", "wk", "wv")
    }
    weights["mask"] = np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)
    nodes = [node("MatMul", f"x w{name}", name) for name in "qkv"]
    nodes += [node("Transpose", "k", "t", perm=[0, 1, 3, 2]), node("MatMul", "q t", "s")]
    nodes += [node("Add", "s mask", "m") if is_masked else node("Identity", "s", "m")]
    nodes += [node("Softmax", "m", "p"), node("MatMul", "p v")]
    model = make_model(nodes, {"x": x.shape}, weights)
    ptx = check(tmp_path, model, x, {"attention": f"tile {tile} {kernel(warps, 1)}"})
    assert_ptxas_is_content(ptx, tmp_path)
