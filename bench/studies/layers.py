"""Each distinct layer's time and counters on the virtual GPU, and CUTLASS's time beside it."""

import itertools
import json
import math
import re
import statistics
import subprocess
from pathlib import Path

from bench.calibration.driver import constant, open_device
from bench.studies.cutlass import hopper
from bench.studies.cutlass.peer import Peer
from bench.studies.cutlass.problem import Problem
from bench.studies.cutlass.streams import time_streams
from bench.studies.tool import BUILD, PROGRAM, Layer, every_layer, is_dense

COUNTERS = {
    "time_us": r"([\d.]+) us simulated",
    "tensor_share": r"([\d.]+)% busy",
    "passes": r"(\d+) passes",
    "conflicts": r"(\d+) bank conflicts",
    "loop_conflicts": r"(\d+) in ldmatrix",
    "sectors": r"([\d.]+) sectors per request",
    "dram_read": r"DRAM: (\d+) bytes read",
    "dram_written": r"DRAM: \d+ bytes read, (\d+) written",
}
EMPTY_KERNEL = b".version 7.0\n.target sm_80\n.address_size 64\n.entry nothing() { ret; }"
SHAPE_KEYS = ("kind", "groups", "images", "output", "input", "taps", "strides", "operands", "bytes")
LARGE_BYTES, WANTED_SHARE = 4e6, 0.8
BLOCK_START_CYCLES = 300  # as in emulator/timing/model/constants.h


def read_launch(text: str) -> Layer:
    layer: Layer = json.loads(text.splitlines()[0])
    layer |= {name: float(re.findall(pattern, text)[0]) for name, pattern in COUNTERS.items()}
    stalls = re.findall(r", ([a-z ]+) ([\d.]+)%", text.split("warp time")[1])
    layer["stall"] = max(stalls, key=lambda stall: float(stall[1]))[0]
    mix = re.findall(r"(integer|logic|float|tensor|memory|control) (\d+)", text.splitlines()[2])
    layer["mix"] = {unit: int(count) for unit, count in mix}
    return layer


def own_layers(
    gpu: str, models: list[Path], without: str = "nothing", are_quantized: bool = False
) -> list[Layer]:
    """The fastest of each layer's tilings. `cold_us` and `cold_traffic` are its likeliest one's,
    after a fill has emptied L2."""
    words = ["quantized" if are_quantized else "layers", gpu, without, *map(str, models)]
    ran = subprocess.run([PROGRAM, *words], stderr=subprocess.PIPE, text=True)
    if ran.returncode:
        raise SystemExit(ran.stderr.strip().rpartition("\n")[2] or f"{PROGRAM} failed")
    launches = map(read_launch, ran.stderr.split("layer ")[1:])
    distinct: dict[str, Layer] = {}
    for _, (cold, *warm) in itertools.groupby(launches, lambda launch: launch["step"]):
        layer = min(warm, key=lambda launch: launch["time_us"])
        layer["cold_us"] = cold["time_us"]
        layer["cold_traffic"] = cold["dram_read"] + cold["dram_written"]
        distinct.setdefault(str([layer[key] for key in SHAPE_KEYS]), layer)
    return list(distinct.values())


def add_peer_times(gpu: str, layers: list[Layer]) -> None:
    with open_device(BUILD, gpu) as device:
        nothing = device.kernel(device.create("cuModuleLoadData", EMPTY_KERNEL), "nothing")
        # Weft's times run from the launch of a block, so CUTLASS's keep that part of the gap.
        gap_us = device.time_us(*[lambda: device.launch(nothing, 1, 32, [])] * 2)
        peer = Peer(device, gpu)
        start_us = BLOCK_START_CYCLES / constant(gpu, "clock_mhz")
        for layer in filter(is_dense, layers):
            problem = Problem.of(layer)
            # A tensor map takes 64 channels of a tap at a time, which would cripple a stem.
            if peer.architecture == 90 and problem.channels >= 32 and not problem.is_int8:
                time_us = hopper.fastest_us(peer, problem)
            else:
                time_us = peer.fastest(problem)[1]
            layer["cutlass_us"] = time_us - gap_us + start_us


def title(layer: Layer) -> str:
    size = "x".join(map(str, [layer["images"], *layer["output"]]))
    window = " {}x{}/{}".format(*layer["taps"], layer["strides"][0]) if layer["taps"][0] else ""
    channels = f" of {layer['input'][2]}" if layer["input"][2] else ""
    operand = " with an operand" if layer["operands"] else ""
    return f"{layer['kind']} {size}{window}{channels}{operand}"


def arithmetic_us(gpu: str, layer: Layer) -> float:
    factors = ("mma_flop_per_sm_cycle", "sm_count", "clock_mhz")
    rate = math.prod(constant(gpu, name) for name in factors) * (2 if layer["is_int8"] else 1)
    return float(layer["flop"]) / rate


def memory_us(gpu: str, layer: Layer) -> float:
    return float(layer["bytes"]) / (1000 * constant(gpu, "dram_gb_per_s"))


def print_table(gpu: str, layers: list[Layer]) -> None:
    print(f"Simulated as the {gpu}, with a warm L2.\n")
    print(
        "| Layer | Method | us | CUTLASS | Of the roofline | Tensor instructions | Conflicts "
        "| Sectors a request | Most stalls |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|---|")
    for layer in layers:
        least_us = max(arithmetic_us(gpu, layer), memory_us(gpu, layer))
        cells = [
            title(layer),
            layer["method"],
            f"{layer['time_us']:.2f}",
            f"{layer['cutlass_us']:.2f}" if "cutlass_us" in layer else "",
            f"{least_us / layer['time_us']:.0%}",
            f"{layer['mix']['tensor'] / sum(layer['mix'].values()):.0%}",
            f"{layer['conflicts'] / max(layer['passes'], 1):.0%}",
            f"{layer['sectors']:.1f}",
            layer["stall"],
        ]
        print(f"| {' | '.join(cells)} |")
    print_ratios([layer for layer in layers if "cutlass_us" in layer])
    print_bandwidths(gpu, layers)
    print_conflicts(layers)


def print_ratios(layers: list[Layer]) -> None:
    ratios = [(layer["time_us"] / layer["cutlass_us"], title(layer)) for layer in layers]
    if ratios:
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        print(f"\n{len(ratios)} dense layers take {mean:.2f} of CUTLASS's time. The worst:")
        for ratio, name in sorted(ratios, reverse=True)[:5]:
            print(f"  {ratio:.2f}  {name}")


def bandwidth_shares(gpu: str, layer: Layer) -> tuple[float, float, float]:
    least_us = memory_us(gpu, layer)
    traffic_us = least_us * layer["cold_traffic"] / layer["bytes"]
    return least_us / layer["cold_us"], traffic_us / layer["cold_us"], least_us / layer["time_us"]


def print_bandwidths(gpu: str, layers: list[Layer]) -> None:
    rows = sorted(
        (bandwidth_shares(gpu, layer), layer["bytes"], title(layer))
        for layer in layers
        if layer["bytes"] >= LARGE_BYTES and memory_us(gpu, layer) > arithmetic_us(gpu, layer)
        if layer["kind"] != "gather"  # which reads little of its table
    )
    if not rows:
        return
    print(f"\n{len(rows)} memory-bound layers move 4 MB or more. As shares of DRAM's rate:")
    ways = (
        "their bytes, with an empty L2",
        "DRAM's own traffic then, with the write-back of what the fill left dirty",
        "their bytes, with a warm L2",
    )
    for way, shares in zip(ways, zip(*(row[0] for row in rows), strict=True), strict=True):
        reached = sum(share >= WANTED_SHARE for share in shares)
        print(f"  median {statistics.median(shares):.0%}, {reached} at {WANTED_SHARE:.0%}: {way}")
    for shares, size_bytes, name in rows:
        print(*(f"{share:5.0%}" for share in shares), f"{size_bytes / 1e6:6.1f} MB  {name}")


def print_conflicts(layers: list[Layer]) -> None:
    found = [layer for layer in layers if layer["loop_conflicts"]]
    print(f"\n{len(found)} of {len(layers)} layers have bank conflicts in ldmatrix or cp.async:")
    for layer in sorted(found, key=lambda layer: -layer["loop_conflicts"] / layer["passes"]):
        share = layer["loop_conflicts"] / layer["passes"]
        print(f"  {share:5.1%} of the passes  {title(layer)}, {layer['method']}")


def print_losses(technique: str, wholes: list[Layer], lacking: list[Layer]) -> None:
    pairs = zip(wholes, lacking, strict=True)
    ratios = [(part["time_us"] / whole["time_us"], title(whole)) for whole, part in pairs]
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
    print(f"Without `{technique}`, {len(ratios)} layers take {mean:.2f} of their simulated time.")
    for ratio, name in sorted(ratios, reverse=True)[:3]:
        print(f"  {ratio:.2f}  {name}")


def print_streams(gpu: str, name: str, models: list[Path]) -> None:
    with open_device(BUILD, gpu) as device:
        times_us = time_streams(Peer(device, gpu), every_layer(gpu, models))
    print(f"The convolutions of {name} as CUTLASS kernels on {len(models)} streams, in a graph:")
    for starts_early, time_us in times_us.items():
        way = ", with programmatic dependent launch" * starts_early
        print(f"  {time_us:.1f} us, simulated as the {gpu}{way}")
