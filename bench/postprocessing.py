"""What Ultralytics' post-processing adds to YOLOv8n, simulated by the virtual GPU.

The two exports have the same weights, and run on the photograph that their threshold was set for.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench.studies.tool import BUILD
from bench.suite.bundles import ROOT

WHOLE, RAW = (ROOT / f"build/detectors/yolov8n-{kind}.onnx" for kind in ("crowded", "raw"))
PROFILED_NODES = 20


def weft(*words: str | Path) -> str:
    return subprocess.check_output([BUILD / "bin/weft", *words], text=True)


def count_boxes(feed: dict[str, np.ndarray]) -> tuple[int, int]:
    """Those over the threshold, and those kept, by ONNX Runtime."""
    model = onnx.load(WHOLE)
    [threshold] = (node for node in model.graph.node if node.op_type == "Greater")
    model.graph.output.add(name=threshold.output[0])
    found, passes = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    return int(passes.sum()), int((found[..., 4] > 0).sum())


def print_profile(bundle: Path, *options: str) -> None:
    weft("report", bundle, "--profile", *options)
    ends = defaultdict(list)
    for event in json.loads((bundle / "trace.json").read_text())["traceEvents"]:
        if event["pid"] == 1 and "cat" in event:  # a task of the recorded timeline
            ends[event["name"]].append(event["ts"] + event["dur"])
    for name in sorted(ends, key=lambda name: max(ends[name]))[-PROFILED_NODES:]:
        print(f"{max(ends[name]):10.1f} us  {name}")


def simulate_us(model: Path, gpu: str, sample: Path, profiles: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "out")
        target = [f"--gpu={gpu}", f"--samples={sample.parent}", "--records=none", "--no-libraries"]
        weft("compile", f"m={model}", *target, "-o", bundle)
        run = ["--device=virtual", f"--input=m={sample}"]
        [row] = json.loads(weft("bench", bundle, "--json", "--rows=emitted", *run))["rows"]
        print(f"{gpu}, {model.stem}: {row['latency_us']:.1f} us as `{row['name']}`", flush=True)
        if profiles:
            print_profile(bundle, *run)
        return float(row["latency_us"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.postprocessing", description=__doc__)
    parser.add_argument("--gpu", default="h100")
    parser.add_argument("--profile", action="store_true", help="show when the last nodes end")
    options = parser.parse_args()
    feed = dict(np.load(WHOLE.with_suffix(".npz")))
    print("{} boxes pass the threshold, and {} are kept".format(*count_boxes(feed)), flush=True)
    with tempfile.TemporaryDirectory() as samples:
        sample = Path(samples, "m.npy")
        np.save(sample, feed["images"])
        raw_us = simulate_us(RAW, options.gpu, sample, False)
        whole_us = simulate_us(WHOLE, options.gpu, sample, options.profile)
    print(f"{options.gpu}: post-processing adds {whole_us / raw_us - 1:.1%}, simulated")


if __name__ == "__main__":
    main()
