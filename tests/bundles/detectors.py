"""The detectors that `python -m models.zoo.detectors` has exported, against ONNX Runtime's
detections: `make detectors`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx.utils import Extractor

from tests.harness import ROOT, launch, oracle, relative_error, weft

FOLDER = ROOT / "build/detectors"
PIXELS, SCORE, TIE = 0.5, 1e-2, 2e-3


def detections(outputs):
    """Rows of four coordinates, a score and a label, and whatever else the model says of each."""
    if "boxes" in outputs:
        return np.column_stack([outputs[name] for name in ("boxes", "scores", "labels")])
    return outputs["output0"][0]


def compile_and_run(path, feed, names, folder):
    (folder / "samples").mkdir()
    np.save(folder / "samples/m.npy", feed["images"])
    options = ["--samples", folder / "samples", "--no-libraries"]
    said = weft("compile", f"m={path}", *options, "-o", folder / "out").stderr
    print(*(line for line in said.splitlines() if "widened" in line), sep="\n")
    names = [f"m:{name}" for name in names]
    outputs = launch(folder / "out", {"m:images": feed["images"]}, names, folder, False)
    return {name.removeprefix("m:"): value for name, value in outputs.items()}


def check_in_two_halves(path, folder):
    """Among hundreds of close scores, rounding decides some boxes. That it decides nothing else is
    shown where the network ends: up to there the values are near ONNX Runtime's, and from Weft's
    own values ONNX Runtime picks the very same rows."""
    feed = dict(np.load(path.with_suffix(".npz")))
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    [middle] = (node.input[0] for node in model.graph.node if node.name == "/Transpose")
    onnx.save(Extractor(model).extract_model([middle], ["output0"]), folder / "tail.onnx")
    onnx.save(Extractor(model).extract_model(["images"], ["output0", middle]), folder / "m.onnx")
    expected = oracle(folder / "m.onnx", feed)
    outputs = compile_and_run(folder / "m.onnx", feed, expected, folder)
    errors = np.abs(outputs[middle] - expected[middle])[0]
    pixels, score = errors[:4].max(), errors[4:].max()
    picked = oracle(folder / "tail.onnx", {middle: outputs[middle]})["output0"]
    is_same = np.array_equal(outputs["output0"], picked)
    verdict = "ok" if is_same and pixels <= PIXELS and score <= SCORE else "FAILED"
    rows = f"{'the same' if is_same else 'other than the'} {(picked[..., 4] > 0).sum()} rows"
    return (
        f"every candidate within {pixels:.2f} pixels and {score:.1e} in score; from them, "
        f"{rows}  {verdict}"
    )


def check(path, folder):
    if path.stem.endswith("-crowded"):
        return check_in_two_halves(path, folder)
    feed = dict(np.load(path.with_suffix(".npz")))
    expected = oracle(path, feed)
    names = [*expected] + ["boxes_count"] * ("boxes" in expected)
    outputs = compile_and_run(path, feed, names, folder)
    found, wanted = detections(outputs), detections(expected)
    found = found[: outputs["boxes_count"][0]] if "boxes" in outputs else found[found[:, 4] > 0]
    wanted = wanted[wanted[:, 4] > 0]
    distances = np.abs(wanted[:, None, :4] - found[:, :4]).max(2)
    distances[wanted[:, None, 5] != found[:, 5]] = np.inf
    nearest, is_matched = distances.argmin(1), distances.min(1) <= PIXELS
    error = relative_error(found[nearest[is_matched], 4:], wanted[is_matched, 4:])
    is_tied = wanted[:, 4] <= wanted[:, 4].min() * (1 + TIE)  # with the first that is left out
    verdict = "ok" if (is_matched | is_tied).all() and len(found) == len(wanted) else "FAILED"
    return (
        f"{is_matched.sum()} of {len(wanted)} boxes among {len(found)} "
        f"({(is_tied & ~is_matched).sum()} more tie for the last place), "
        f"within {distances.min(1)[is_matched].max():.2f} pixels, error {error:.1e}  {verdict}"
    )


def main(*names):
    lines = []
    exported = sorted(path.stem for path in FOLDER.glob("*.onnx"))
    for name in names or (name for name in exported if not name.endswith("-raw")):
        with tempfile.TemporaryDirectory() as folder:
            try:
                lines.append(check(FOLDER / f"{name}.onnx", Path(folder)))
            except AssertionError as error:
                lines.append(f"FAILED: {str(error).split('weft: error: ')[-1]}")
        print(f"{name:14}", lines[-1], flush=True)
    return int(not lines or any("FAILED" in line for line in lines))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
