"""Compiles a classifier, a detector and a segmenter into one program, and runs it on a picture."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from models import hub
from models.light import networks
from models.pictures import CREDITS, photograph

DEFAULT_PICTURE = "chelsea.png"
BASELINE = "multi_stream"
OUTPUTS = ("classifier:logits", "detector:boxes", "detector:scores", "segmenter:logits")


def weft(*arguments: str | Path) -> None:
    program = Path(os.environ.get("WEFT_BUILD", "build/release")) / "bin/weft"
    command = [str(word) for word in (program, *arguments)]
    lines = shlex.join(command).replace(" --", " \\\n    --")
    print(f"\n$ {lines}", flush=True)
    if status := subprocess.run(command).returncode:
        sys.exit(f"weft {arguments[0]} failed with status {status}")


def write_models(folder: Path, trained: hub.Weights | None) -> list[Path]:
    models = {
        folder / "classifier.onnx": networks.classifier(trained),
        folder / "detector.onnx": networks.detector(),
        folder / "segmenter.onnx": networks.segmenter(),
    }
    for path, model in models.items():
        onnx.save(model, path)
    return list(models)


def output_file(folder: Path, output: str) -> Path:
    return folder / f"{output.replace(':', '_')}.npy"


def print_findings(folder: Path, class_names: list[str] | None) -> None:
    logits, boxes, scores, mask = (np.load(output_file(folder, name))[0] for name in OUTPUTS)

    odds = np.exp(logits - logits.max())
    origin = f"trained: {hub.TRAINED['resnet18']}" if class_names else "seeded"
    print(f"  classifier (ResNet-18, {origin})")
    for index in np.argsort(-odds)[:3]:
        name = class_names[index] if class_names else f"class {index}"
        print(f"    {odds[index] / odds.sum():6.1%}  {name}")

    best = scores[:, 1:].max(axis=1).argmax()
    label = 1 + scores[best, 1:].argmax()
    corners = ", ".join(f"{value:.2f}" for value in boxes[best].clip(0, 1))
    print("  detector (SSD style, seeded)")
    print(
        f"    {scores[best, label]:6.1%}  class {label} at ({corners}), best of {len(boxes)} boxes"
    )

    shares = np.bincount(mask.argmax(axis=0).ravel()) / mask[0].size
    print("  segmenter (LR-ASPP style, seeded)")
    print(f"    {shares.max():6.1%}  of the pixels are class {shares.argmax()}")
    print(
        "\nSeeded weights are random numbers. Those models do a real network's work, and their\n"
        "outputs were checked above, but their classes and boxes say nothing about the picture."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m models.demo", description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="a PNG or JPEG; default a cat")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/demo"), metavar="DIR")
    parser.add_argument("--predicted", action="store_true", help="do not run the timings")
    options = parser.parse_args()
    source = (options.picture or photograph(DEFAULT_PICTURE)).expanduser()
    if not source.is_file():
        sys.exit(f"{source}: there is no such picture")

    folder = options.output
    folder.mkdir(parents=True, exist_ok=True)
    picture = folder / f"picture{source.suffix}"  # a name that is short and free of `=`
    picture.write_bytes(source.read_bytes())
    trained = hub.trained_weights("resnet18")
    class_names = hub.imagenet_classes() if trained else None
    models = write_models(folder, trained)

    bundle = folder / "bundle"
    inputs = [f"--input={model.stem}={picture}" for model in models]
    inputs += [f"--pixels={model.stem}=imagenet" for model in models]
    outputs = [f"--output={name}={output_file(folder, name)}" for name in OUTPUTS]
    weft("compile", *models, "-o", bundle)
    weft("run", bundle, *inputs, *outputs)
    weft("verify", bundle, *inputs)
    weft("bench", bundle, "--rows", BASELINE, *(["--runs", "0"] if options.predicted else []))

    credit = "" if options.picture else f" ({CREDITS[DEFAULT_PICTURE]}; from scikit-image)"
    print(f"\nWhat one launch found in {source.name}{credit}:")
    print_findings(folder, class_names)


if __name__ == "__main__":
    main()
