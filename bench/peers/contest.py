"""Tries each way that a peer has of running the models, and reports its fastest."""

import importlib
import os
import traceback
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .adapter import Model, Tensors, Unavailable, Way
from .cuda import Gpu
from .timing import Race, Times, time_on_cpu

TOLERANCE = 1e-2


@dataclass(frozen=True)
class Entry:
    way: Way
    times: Times
    outputs: list[Tensors]
    device_bytes: int | None = None


def _enter(way: Way, models: list[Model], gpu: Gpu | None, runs: int) -> Entry:
    if not gpu:
        runners = [way.prepare(model, None) for model in models]
        return Entry(way, time_on_cpu(runners, runs), [runner.read() for runner in runners])
    streams = [gpu.new_stream() for _ in models]
    if way.shares_stream:
        streams = streams[:1] * len(models)
    free_bytes = gpu.free_bytes()
    runners = [way.prepare(model, stream) for model, stream in zip(models, streams, strict=True)]
    gpu.synchronize()
    times = Race(runners, streams).time(runs)
    return Entry(way, times, [runner.read() for runner in runners], free_bytes - gpu.free_bytes())


def _agrees(entry: Entry, first: Entry) -> bool:
    return all(
        np.linalg.norm(theirs[name].astype(np.float64) - value)
        <= TOLERANCE * max(float(np.linalg.norm(value.astype(np.float64))), 0.01 * value.size**0.5)
        for theirs, expected in zip(entry.outputs, first.outputs, strict=True)
        for name, value in expected.items()
    )


def fastest(
    ways: list[Way], models: list[Model], gpu: Gpu | None, runs: int
) -> tuple[Entry, list[str]]:
    """The first way is the plainest, and must work. Also returns remarks on the others."""
    best = first = _enter(ways[0], models, gpu, runs)
    remarks = []
    for way in ways[1:]:
        if way.is_slow_to_prepare and os.environ.get("WEFT_QUICK_PEERS") == "1":
            remarks.append(f"not tried: {way.note}")
            continue
        try:
            entry = _enter(way, models, gpu, runs)
        except Exception as error:  # a peer's errors have no common base
            traceback.print_exc()
            remarks.append(f"failed ({type(error).__name__}): {way.note}")
            continue
        if not _agrees(entry, first):
            remarks.append(f"gave other outputs: {way.note}")
        elif median(entry.times.times_us) < median(best.times.times_us):
            # The peer reuses what it cached for an earlier way, so its memory cannot be told.
            best = Entry(way, entry.times, entry.outputs)
    return best, remarks


def run_job(peer: str, job: dict[str, Any], on_cpu: bool) -> dict[str, Any]:
    adapter = importlib.import_module(f".{peer}_peer", __package__)
    try:
        ways = adapter.ways(on_gpu=not on_cpu)
    except Unavailable as reason:
        return {"skipped": str(reason)}
    models = [
        Model(
            Path(model["onnx"]),
            {tensor["name"]: np.load(tensor["file"]) for tensor in model["inputs"]},
            [tensor["name"] for tensor in model["outputs"]],
            model.get("int8", False),
        )
        for model in job["models"]
    ]
    best, remarks = fastest(ways, models, None if on_cpu else Gpu(job["device"]), job["runs"])
    for model, outputs in zip(job["models"], best.outputs, strict=True):
        for tensor in model["outputs"]:
            np.save(tensor["file"], np.array(outputs[tensor["name"]], order="C"))
    return {
        "times_us": best.times.times_us,
        "finishes_us": best.times.finishes_us,
        "device_bytes": max(best.device_bytes or 0, 0) or None,
        "note": "; ".join([f"{adapter.VERSION}, {best.way.note}", *remarks]),
    }
