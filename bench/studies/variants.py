"""Every tile variant of every block shape: what ptxas spills, and the virtual GPU's checks."""

import json
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.studies.tool import BUILD, PROGRAM

BLOCKS, CHANNELS, SIDE = 8, 64, 13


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


def check_kernel(gpu: str, model: Path, schedule: str, folder: Path) -> int:
    """Returns the bytes that it spills."""
    file = folder.with_suffix(".txt")
    file.write_text("".join(re.findall(r"^(?:weft-schedule|kernel|step) .*\n", schedule, re.M)))
    weft("compile", model, "--gpu", gpu, "--schedule", file, "--no-libraries", "-o", folder)
    weft("verify", folder, "--device", "virtual")
    return int(json.loads((folder / "report.json").read_text())["kernel"]["spill_bytes"])


def check_all(gpu: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        model = Path(scratch, "subject.onnx")
        write_subject(model)
        printed = subprocess.check_output([PROGRAM, "variants", gpu, model], text=True)
        heads = re.findall(r"^variants (\d+) unplaced (\d+)$", printed, re.M)
        schedules = re.split(r"^variants .*\n", printed, flags=re.M)[1:]
        spills = list(
            pool.map(
                lambda at: check_kernel(gpu, model, schedules[at], Path(scratch, str(at))),
                range(len(schedules)),
            )
        )
    placed, unplaced = np.array(heads, int).sum(0)
    print(f"{placed} variants in {len(schedules)} kernels pass every check as the {gpu}.")
    print(f"{unplaced} more leave no room in shared memory for these layers.")
    print(f"{np.count_nonzero(spills)} kernels spill.")
    for schedule, spill_bytes in zip(schedules, spills, strict=True):
        if spill_bytes:
            tiles = dict.fromkeys(re.findall(r"\w+ tile \S+ warps \S+", schedule))
            print(f"  {spill_bytes} bytes: {schedule.splitlines()[1]}; {', '.join(tiles)}")
