"""What `--precision int8` gains in speed, and what it costs in accuracy."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

import weft_cuda
from bench.studies import layers
from bench.studies.tool import BUILD, model_files
from bench.suite.bundles import FAMILIES, ROOT, Bundle
from models.pictures import imagenet_input, photograph

Feed = dict[str, NDArray[np.float32]]

CALIBRATION = "astronaut.png coffee.png camera.png brick.png ihc.png clock_motion.png"
EVALUATION = (
    "chelsea.png rocket.jpg motorcycle_left.png coins.png grass.png gravel.png retina.jpg "
    "hubble_deep_field.jpg"
)


def write_crops(photographs: str, count: int, folder: Path) -> list[Path]:
    """Seeded squares of 40 to 100% of the shorter side, from each photograph in turn."""
    random, names = np.random.default_rng(0), photographs.split()
    folder.mkdir()
    for index in range(count):
        with Image.open(photograph(names[index % len(names)])) as picture:
            side = int(min(picture.size) * random.uniform(0.4, 1))
            x, y = (int(random.integers(extent - side + 1)) for extent in picture.size)
            crop = picture.convert("RGB").crop((x, y, x + side, y + side))
        crop.resize((224, 224), Image.Resampling.BILINEAR).save(folder / f"{index:03}.png")
    return sorted(folder.iterdir())


def weft(*words: str | Path) -> str:
    return subprocess.check_output([BUILD / "bin/weft", *words], text=True)


def compile_as(precision: str, models: list[Path], samples: Path, gpu: str, out: Path) -> None:
    options = [f"--pixels={model.stem}=imagenet" for model in models]
    options += [f"--precision={precision}", f"--samples={samples}", f"--gpu={gpu}"]
    weft("compile", *models, *options, "--no-libraries", "-o", out)


def simulate(precision: str, models: list[Path], samples: Path, gpu: str) -> str:
    """The emitted plan's microseconds, and its name."""
    out, picture = samples.with_name("out"), min(samples.iterdir())
    compile_as(precision, models, samples, gpu, out)
    inputs = [f"--input={model.stem}={picture}" for model in models]
    ran = json.loads(weft("bench", out, "--json", "--rows=emitted", "--device=virtual", *inputs))
    [time_us] = (row["latency_us"] for row in ran["rows"] if row["name"] == ran["emitted"])
    return f"{time_us:.1f} as `{ran['emitted']}`"


def print_speed(name: str, gpus: list[str], precisions: list[str]) -> None:
    with model_files(Bundle(name, FAMILIES.get(name, (name,)))) as models:
        samples = models[0].with_name("samples")
        write_crops(CALIBRATION, 2, samples)
        print(f"Microseconds for {name}, simulated.\n\n| GPU | {' | '.join(precisions)} |")
        print("|---|" + "--:|" * len(precisions))
        for gpu in gpus:
            cells = (simulate(precision, models, samples, gpu) for precision in precisions)
            print(f"| {gpu} | {' | '.join(cells)} |", flush=True)


def feeds_of(crops: list[Path], name: str) -> Iterator[Feed]:
    return ({name: imagenet_input(crop, 224)} for crop in crops)


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[Feed]) -> None:
        self.feeds = feeds

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize(model: Path, samples: list[Path], out: Path) -> Path:
    """By ONNX Runtime's quantiser."""
    name = onnx.load(model).graph.input[0].name
    quantization.quantize_static(model, out, Reader(feeds_of(samples, name)), per_channel=True)
    return out


def print_layers(names: list[str], gpu: str) -> None:
    """Of ImageNet classifiers, beside CUTLASS's int8 kernels."""
    with model_files(Bundle("layers", tuple(names))) as models:
        samples = write_crops(CALIBRATION, 1, models[0].parent / "samples")
        quantized = [quantize(it, samples, it.with_suffix(".int8.onnx")) for it in models]
        timed = layers.own_layers(gpu, quantized, are_quantized=True)
    timed = [layer for layer in timed if layer["is_int8"]]
    layers.add_peer_times(gpu, timed)
    layers.print_table(gpu, timed)


def oracle_logits(model: Path, feeds: Iterator[Feed]) -> NDArray[np.float32]:
    """With its optimiser off, since the integer kernels of some CPUs saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, feed)[0] for feed in feeds])


def print_accuracy(model: Path, crop_count: int = 200) -> None:
    """Of an ImageNet classifier, on photographs that the calibration has not seen."""
    name = onnx.load(model).graph.input[0].name
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        samples = write_crops(CALIBRATION, 30, work / "samples")
        crops = write_crops(EVALUATION, crop_count, work / "crops")
        theirs = quantize(model, samples, work / "theirs.onnx")
        compile_as("int8", [model], work / "samples", "orin", work / "out")
        session = weft_cuda.InferenceSession(work / "out", device="virtual")
        logits = {
            "Weft": np.concatenate([session.run(None, it)[0] for it in feeds_of(crops, name)]),
            "ONNX Runtime": oracle_logits(theirs, feeds_of(crops, name)),
        }
        exact = oracle_logits(model, feeds_of(crops, name))
    for quantizer, own in logits.items():
        print(
            f"{model.stem}, quantised by {quantizer}: fp32's top class on "
            f"{np.sum(own.argmax(1) == exact.argmax(1))} of {crop_count} crops, and an error of "
            f"{np.linalg.norm(own - exact) / np.linalg.norm(exact):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.int8", description=__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    add = studies.add_parser("speed").add_argument
    add("bundle", help="of the suite, or one model as models/export.py names it")
    add("--gpu", nargs="+", default=["orin"], help="or `all` that are described")
    add("--precision", nargs="+", default=["auto", "int8"])
    add = studies.add_parser("layers").add_argument
    add("models", nargs="+", help="as models/export.py names them")
    add("--gpu", default="orin")
    studies.add_parser("accuracy").add_argument("model", type=Path, help="an ONNX file")
    options = parser.parse_args()
    if options.study == "speed":
        described = sorted(it.stem for it in (ROOT / "gpus").glob("*.yaml"))
        gpus = described if options.gpu == ["all"] else options.gpu
        print_speed(options.bundle, gpus, options.precision)
    elif options.study == "layers":
        print_layers(options.models, options.gpu)
    else:
        print_accuracy(options.model)


if __name__ == "__main__":
    main()
