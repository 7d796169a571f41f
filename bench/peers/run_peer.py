"""Times one peer on the models of a job from `weft bench`.

The job is {"device": a CUDA ordinal or null, "runs", "models": [{"name", "onnx", "int8", "inputs",
"outputs"}]}, where each input and output is {"name", "file"} and the files are .npy. The last line
of stdout is {"skipped": reason} or {"times_us", "finishes_us", "device_bytes", "note"}. A failure
is the last line of stderr.
"""

import argparse
import importlib
import importlib.util
import json
import sys
import traceback
from pathlib import Path

PACKAGES = {"pytorch": "torch", "tensorrt": "tensorrt", "onnxruntime": "onnxruntime", "tvm": "tvm"}


def answer(peer: str, job_file: Path, on_cpu: bool) -> object:
    job = json.loads(job_file.read_text())
    for package in (PACKAGES[peer], "numpy"):
        if not importlib.util.find_spec(package):
            return {"skipped": f"{sys.executable} has no {package}; WEFT_PYTHON names another"}
    if job["device"] is None and not on_cpu:
        return {"skipped": "it needs a real GPU"}
    return importlib.import_module("peers.contest").run_job(peer, job, on_cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PACKAGES)
    parser.add_argument("job", type=Path)
    parser.add_argument("--cpu", action="store_true", help="try the adapter on the CPU back end")
    options = parser.parse_args()
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    try:
        print(f"\n{json.dumps(answer(options.peer, options.job, options.cpu))}")
    except Exception as error:  # a peer's errors have no common base
        traceback.print_exc()
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split())[:1000])


if __name__ == "__main__":
    main()
