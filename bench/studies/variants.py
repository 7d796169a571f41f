"""Every tile variant of every block shape: what ptxas spills, and the virtual GPU's checks."""

import json
import os
import re
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.studies.machine_code import entries, fatbin_of, has_spills, main_loops
from bench.studies.tool import BUILD, PROGRAM

BLOCKS, CHANNELS, SIDE = 8, 64, 13
NVDISASM = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/nvdisasm")
TIGHT_SHAPES = "warps 8 blocks_per_sm 2|warps 4 blocks_per_sm 4"


def write_subject(path: Path) -> None:
    """A 3 x 3, a depthwise and a pointwise layer with a residual, for each variant of a kernel."""
    shapes = {"dense": (CHANNELS, 3), "each": (1, 3), "point": (CHANNELS, 1)}
    weights = []
    for name, (inputs, taps) in shapes.items():
        spread = 0.7 / (taps * inputs**0.5)
        values = np.random.default_rng(taps).normal(0, spread, (CHANNELS, inputs, taps, taps))
        weights.append(numpy_helper.from_array(values.astype(np.float32), name))
    nodes = []
    for at in range(BLOCKS):
        nodes += [
            helper.make_node("Conv", [f"x{at}", "dense"], [f"a{at}"], pads=[1] * 4),
            helper.make_node("Conv", [f"a{at}", "each"], [f"b{at}"], pads=[1] * 4, group=CHANNELS),
            helper.make_node("Conv", [f"b{at}", "point"], [f"c{at}"]),
            helper.make_node("Add", [f"c{at}", f"x{at}"], [f"x{at + 1}"]),
        ]
    shape = [2, CHANNELS, SIDE, SIDE]
    first, last = (
        helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, shape) for at in (0, BLOCKS)
    )
    graph = helper.make_graph(nodes, "subject", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def weft(*words: str | Path) -> None:
    ran = subprocess.run([BUILD / "bin/weft", *words], capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(ran.stdout + ran.stderr)


def check_kernel(gpu: str, model: Path, schedule: str, folder: Path, runs: bool) -> tuple[int, int]:
    """Returns the bytes that it spills, and how many of its main loops do."""
    file, cubin = folder.with_suffix(".txt"), folder.with_suffix(".cubin")
    file.write_text(schedule)
    weft("compile", model, "--gpu", gpu, "--schedule", file, "--no-libraries", "-o", folder)
    if runs:
        weft("verify", folder, "--device", "virtual")
    spill_bytes = json.loads((folder / "report.json").read_text())["kernel"]["spill_bytes"]
    if not spill_bytes:
        return 0, 0
    cubin.write_bytes(next(entries(fatbin_of(folder)))[1])
    listing = subprocess.check_output([NVDISASM, "-c", cubin], text=True)
    return spill_bytes, sum(map(has_spills, main_loops(listing, "HG?MMA|FFMA")))


def check_all(gpu: str, only_tight: bool) -> None:
    """`only_tight` keeps to blocks of 128 registers a thread, and runs nothing."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        model = Path(scratch, "subject.onnx")
        write_subject(model)
        printed = subprocess.check_output([PROGRAM, "variants", gpu, model], text=True)
        kernels = [
            part.split("\n", 1)
            for part in re.split(r"^variants ", printed, flags=re.M)[1:]
            if not only_tight or re.search(TIGHT_SHAPES, part)
        ]

        def check(at: int) -> tuple[int, int]:
            return check_kernel(gpu, model, kernels[at][1], Path(scratch, str(at)), not only_tight)

        spills = list(pool.map(check, range(len(kernels))))
    placed = sum(int(head) for head, _ in kernels)
    outcome = "compile" if only_tight else "pass every check"
    print(f"{placed} variants in {len(kernels)} kernels {outcome} as the {gpu}.")
    print(f"{sum(loops for _, loops in spills)} main loops spill.")
    for (_, schedule), (spill_bytes, loops) in zip(kernels, spills, strict=True):
        if spill_bytes:
            tiles = ", ".join(dict.fromkeys(re.findall(r"\w+ tile \S+ warps \S+", schedule)))
            print(f"  {spill_bytes} bytes, {loops} loops; {schedule.splitlines()[1]}; {tiles}")
