"""The kernel on every target, read back with NVIDIA's own tools."""

import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import onnx
import pytest

from bench.studies.machine_code import entries, fatbin_of, has_spills, main_loops
from tests.harness import some_of, weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.slow

TARGETS = {
    "t4": 75,
    "a100": 80,
    "a40": 86,
    "orin": 87,
    "l4": 89,
    "h100": 90,
    "b200": 100,
    "rtx5090": 120,
}


@pytest.fixture(scope="module")
def tool(require):
    def find(name):
        in_wheel = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin", name)
        path = in_wheel if in_wheel.exists() else shutil.which(name)
        require(path, name)
        return lambda *arguments, **options: (
            subprocess.run(
                [path, *arguments], check=True, capture_output=True, text=True, **options
            ).stdout
        )

    return find


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Every kind of step, and products from thin to large, so that the search wants many tiles."""
    sizes = {
        "a": (32, 3, 3),
        "dw": (32, 1, 3),
        "b": (128, 32, 3),
        "c": (256, 128, 3),
        "d": (512, 256, 3),
        "e": (24, 512, 1),
    }
    constants = {name: noise(outs, ins, taps, taps) for name, (outs, ins, taps) in sizes.items()}
    constants |= {"twice": [1, 256, 56, 56], "pads": [0, 0, 1, 1] * 2, "fc": noise(512, 1000)}
    nodes = [
        node("Conv", "x a", "1", strides=[2, 2], pads=[1] * 4),
        node("Conv", "1 dw", "2", group=32, pads=[1] * 4),
        node("HardSwish", "2", "3"),
        node("Conv", "3 b", "4", pads=[1] * 4),
        node("MaxPool", "4", "5", kernel_shape=[4, 4], strides=[4, 4]),
        node("Conv", "5 c", "6", pads=[1] * 4),
        node("Resize", "6 _ _ twice", "7", mode="linear"),
        node("Pad", "7 pads", "8", mode="reflect"),
        node("Conv", "8 d", "9"),
        node("Gelu", "9", "10"),
        node("Conv", "10 e", "mask"),
        node("GlobalAveragePool", "10", "11"),
        node("Flatten", "11", "12"),
        node("MatMul", "12 fc", "13"),
        node("Softmax", "13"),
    ]
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    onnx.save(make_model(nodes, {"x": (1, 3, 224, 224)}, constants, "y mask", opset=20), path)
    return path


@pytest.mark.parametrize("gpu", some_of(TARGETS, "t4", "orin", "h100"))
def test_target(gpu, model, tool, tmp_path):
    bundle, architecture = tmp_path / "out", TARGETS[gpu]
    weft("compile", model, "--gpu", gpu, "-o", bundle)
    assert json.loads((bundle / "report.json").read_text())["kernel"]["spill_bytes"] <= 64

    (cubin_header, cubin), (ptx_header, ptx), *portable = entries(fatbin_of(bundle))
    if b"wgmma.mma_async" in ptx:
        architecture, [(_, for_newer_gpus)] = "90a", portable
        assert b".target sm_90\n" in for_newer_gpus and b"wgmma.mma_async" not in for_newer_gpus
    (tmp_path / "kernel.cubin").write_bytes(cubin)
    listing = tool("nvdisasm")("-c", tmp_path / "kernel.cubin")
    assert re.search(rf"(\.target\s+sm_|EF_CUDA_SM){architecture}\b", listing)  # NVRTC 13, 12
    loops = main_loops(listing)
    source = (bundle / "kernel.cu").read_text()
    methods = re.findall(r"return run_(gather|resident|diagonal|direct)<Kernel", source)
    assert len(loops) == len(methods) > 1 - source.count("return run_wgmma")
    assert sum("LDG" in loop for loop in loops) == len(loops) - methods.count("diagonal")
    assert sum("LDSM" in loop for loop in loops) == len(loops) - methods.count("direct")
    assert not any(map(has_spills, main_loops(listing, "HG?MMA")))

    # Our container is the one that NVIDIA's tool writes, which strips the PTX's comments.
    tool("fatbinary")(
        "--compress=false", "-64", "--create=theirs.fatbin",
        f"--image3=kind=elf,sm={architecture},file=kernel.cubin",
        f"--image3=kind=ptx,sm={architecture},file=out/kernel.ptx",
        cwd=tmp_path,
    )  # fmt: skip
    their_cubin, (their_ptx_header, _) = entries((tmp_path / "theirs.fatbin").read_bytes())
    assert (cubin_header, cubin) == their_cubin
    assert ptx_header[:8] + ptx_header[16:] == their_ptx_header[:8] + their_ptx_header[16:]
    assert ptx.rstrip(b"\0") == (bundle / "kernel.ptx").read_bytes()
