"""What the parts of a pipeline cost on the bundle `camera`, simulated by the virtual GPU."""

import argparse
import json
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.studies.tool import BUILD, model_files
from bench.suite.bundles import FAMILIES, Bundle

Json = dict[str, Any]
CAMERA = {"camera": {"format": "nv12", "size": "1920x1080"}}
MOST_CROPS, SOME_CROPS, MOST_BATCH = 16, 4, 8

# Seeded weights find nothing, so the boxes are given. They come out when the detector's do.
GIVEN_BOXES = """<ir_version: 8, opset_import: ["": 17]>
given (float[1,4,8400] found, float[16,4] rows, float[1] n) => (float[16,4] boxes, int32[1] count) {
    first = Constant<value=int64[1,3] {0, 0, 0}>()
    one = GatherND(found, first)
    tiny = Constant<value=float {1e-30}>()
    nothing = Mul(one, tiny)
    boxes = Add(rows, nothing)
    late = Add(n, nothing)
    count = Cast<to=6>(late)
}"""


class Study:
    def __init__(self, files: list[Path], gpu: str) -> None:
        self.folder, self.gpu = files[0].parent, gpu
        self.camera: Json = {file.stem: {"file": file.name} for file in files[:-1]}
        self.fed = {name: it | {"from": "camera"} for name, it in self.camera.items()}
        self.fed["nano_detector"]["fit"] = "letterbox"
        self.resnet = {"file": files[-1].name}
        self.compile = cache(self._compile)

    def weft(self, *words: str) -> str:
        return subprocess.check_output([BUILD / "bin/weft", *words], cwd=self.folder, text=True)

    def _compile(self, manifest: str) -> str:
        (self.folder / "study.yaml").write_text(manifest)
        name = f"out{self.compile.cache_info().currsize}"
        self.weft("compile", "study.yaml", "--gpu", self.gpu, "--no-libraries", "-o", name)
        return name

    def row(self, models: Json, **inputs: Any) -> Json:
        sources = CAMERA if any(it.get("from") for it in models.values()) else {}
        bundle = self.compile(json.dumps({"sources": sources, "models": models}))
        options = ["--json", "--rows=emitted", "--device=virtual"]
        for number, (name, value) in enumerate(inputs.items()):
            np.save(self.folder / f"{number}.npy", np.asarray(value, np.float32))
            options.append(f"--input={name}={number}.npy")
        [row] = json.loads(self.weft("bench", bundle, *options))["rows"]
        return dict(row)

    def show(self, label: str, models: Json, **inputs: Any) -> None:
        row = self.row(models, **inputs)
        print(f"{self.gpu}, {label}: {row['latency_us']:.0f} us as `{row['name']}`", flush=True)

    def tensors(self) -> None:
        self.show("camera from tensors", self.camera)

    def source(self) -> None:
        self.show("camera from a 1080p NV12 frame", self.fed)

    def crops(self) -> None:
        onnx.save(onnx.parser.parse_model(GIVEN_BOXES), self.folder / "given.onnx")
        found = onnx.load(self.folder / "nano_detector.onnx").graph.output[0].name
        given = {"file": "given.onnx", "inputs": {"found": {"from": f"nano_detector:{found}"}}}
        rows = np.arange(MOST_CROPS)[:, None] * [90, 40, 90, 40] + [0, 0, 300, 400]
        counted = {"boxes": "given:boxes", "count": "given:count", "max": MOST_CROPS}
        fixed = {"boxes": "given:boxes", "max": SOME_CROPS}
        for crops, count in (counted, 0), (counted, SOME_CROPS), (fixed, SOME_CROPS):
            classify = self.resnet | {"from": "camera", "crops": crops}
            models = self.fed | {"given": given, "classify": classify}
            inputs = {"given:rows": rows, "given:n": [count]}
            self.show(f"with ResNet-18 on {count} of {crops['max']} crops", models, **inputs)

    def batch(self) -> None:
        one = np.random.default_rng(0).uniform(-1, 1, (1, 3, 224, 224))
        batched = {"m": self.resnet | {"max_batch": MOST_BATCH}}
        self.show("ResNet-18 compiled for 1", {"m": self.resnet}, m=one)
        self.show(f"ResNet-18 on 1 of {MOST_BATCH}", batched, m=one)
        self.show(f"ResNet-18 on all {MOST_BATCH}", batched)

    def every(self) -> None:
        row = self.row(self.camera | {"lraspp": self.camera["lraspp"] | {"every": 3}})
        ends = [f"{run['nano_detector']:.0f}" for run in row["later_finishes_us"]]
        print(f"{self.gpu}, the detector in runs 1 and on: {', '.join(ends)} us as `{row['name']}`")


def main() -> None:
    parts = ["tensors", "source", "crops", "batch", "every"]
    parser = argparse.ArgumentParser(prog="python -m bench.pipelines", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default all: {', '.join(parts)}")
    parser.add_argument("--gpu", default="h100")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    with model_files(Bundle("pipeline", (*FAMILIES["camera"], "resnet18"))) as files:
        study = Study(files, options.gpu)
        for part in options.parts or parts:
            getattr(study, part)()


if __name__ == "__main__":
    main()
