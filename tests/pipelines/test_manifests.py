"""What a pipeline's manifest may say, and the errors for what it may not."""

import pytest
from PIL import Image

from tests.harness import refusal, save_model, weft
from tests.pipelines import networks
from tests.pipelines.frames import noise, write_manifest

CAMERA = "sources: {camera: {format: nv12, size: 64x48}}"
DETECT = "detect: {file: segmenter.onnx, from: camera}"
TRACK = (
    "track: {file: tracker.onnx, inputs: {features: {shape: 1x8x24x32, from: '%s'}, state: {%s}}}"
)
CROPS = "classify: {file: classifier.onnx, from: camera, crops: {%s}}"

PIPELINE = """\
version: 2
sources:
  camera: {format: nv12, size: 64x48, pitch: 80}
models:
  track:
    file: tracker.onnx
    inputs:
      features: {from: "detect:neck"}
      state: {from: "track:next", delay: 1}
  detect: {file: segmenter.onnx, from: camera, fit: letterbox, every: 2}
"""
RETYPED = """\
%YAML 1.1
---
models:   # in another order, and with no quotes
  detect:
    every: "2"
    file: segmenter.onnx
    fit: 'letterbox'
    from: camera
    crops:
  track:
    file: tracker.onnx
    inputs:
      state:
        delay: 1
        from: track:next
      features:
        from: detect:neck
sources:
  camera:
    <<: {format: NV12}
    size: [64, 48]
    pitch: 80
...
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests")
    for write in (networks.classifier, networks.segmenter, networks.tracker):
        write(folder)
    return folder


def test_the_ways_of_saving_it_make_no_difference(folder):
    def lowered(data):
        (folder / "saved.yaml").write_bytes(data)
        return weft("compile", folder / "saved.yaml", "--dump-after=lower").stdout

    clean = lowered(PIPELINE.encode())
    assert clean.index("detect") < clean.index("track")
    for text in (PIPELINE, RETYPED):
        for encoding in ("utf-8-sig", "utf-16"):
            assert lowered(text.replace("\n", "\r\n").encode(encoding)) == clean


def test_samples_of_a_source_reach_the_models_behind_it(folder, tmp_path):
    (folder / "sampled.yaml").write_text(PIPELINE)
    (tmp_path / "samples").mkdir()
    Image.fromarray(noise("rgb", 90, 70)).save(tmp_path / "samples/street.png")
    options = ["--samples", tmp_path / "samples", "--no-libraries", "-o", tmp_path / "out"]
    weft("compile", folder / "sampled.yaml", *options)
    kept = {path.parent.name + path.stem[-1] for path in tmp_path.glob("out/samples/0/*/*.pb")}
    assert kept == {"detect0", "track0", "track1"}
    weft("refit", tmp_path / "out", f"track={folder}/tracker.onnx")
    weft("verify", tmp_path / "out", "--inputs", tmp_path / "samples")
    assert str(folder) not in (tmp_path / "out/bundle.yaml").read_text()


def test_padding_that_crosses_to_another_model_gets_a_notice(folder):
    rows = "(float[9,4] x, bool[9] mask) => (float[n,4] y)"
    pick = save_model(folder / "pick.onnx", rows, "y = Compress<axis=0>(x, mask)")
    signature = "(float[n,4] x, int64[1] n) => (float[1,1] y, int64[1] m)"
    mean = save_model(folder / "mean.onnx", signature, "y = ReduceMean(x) m = Neg(n)")

    def said(count, inputs):
        crops = {"boxes": "pick:y", "max": 2} | count
        models = {
            "pick": {"file": pick},
            "mean": {"file": mean, "inputs": {"x": {"from": "pick:y"}} | inputs},
            "classify": {"file": "classifier.onnx", "from": "camera", "crops": crops},
        }
        manifest = write_manifest(folder, models, {"camera": {"format": "rgb", "size": "8x8"}})
        return weft("compile", manifest, "--dump-after=lower").stderr

    notices = said({}, {})
    assert 'give its crops `count: "pick:y_count"`' in notices
    assert 'input "x" of model "mean" gets padding' in notices and 'take "pick:y_count"' in notices
    assert "padding" not in said({"count": "pick:y_count"}, {"n": {"from": "pick:y_count"}})


@pytest.mark.parametrize(
    ("source", "models", "line", "said"),
    [
        (CAMERA, [DETECT, TRACK % ("detect:neck", "from: 'track:next'")], 5, "closes a circle"),
        (CAMERA, [DETECT, TRACK % ("detect:mask", "")], 5, '"detect:mask" is float32 1x3x24x32'),
        (CAMERA, [DETECT, TRACK % ("detect:head", "")], 5, 'one of "mask", "neck"'),
        (CAMERA, [DETECT, TRACK % ("detec:neck", "")], 5, 'no model "detec"'),
        (CAMERA, [DETECT, TRACK % ("detect:neck", "delay: 1")], 5, "delay needs `from"),
        (CAMERA, [DETECT, TRACK % ("detect:neck", "from: camera")], 5, "needs one picture"),
        (CAMERA, [DETECT, "t: {file: tracker.onnx, from: camera, max_batch: 0}"], 5, "from 1 to"),
        (
            CAMERA,
            [DETECT, "c: {file: classifier.onnx, from: camera, max_batch: 2}"],
            5,
            "same max_b",
        ),
        (CAMERA, [DETECT, CROPS % "boxes: 'detect:mask'"], 5, "needs `boxes` and `max`"),
        (
            CAMERA,
            [DETECT, CROPS % "boxes: 'detect:mask', count: 'detect:neck', max: 2"],
            5,
            "one number",
        ),
        (CAMERA, ["d: {file: segmenter.onnx, from: camera, fit: zoom}"], 4, "letterbox"),
        (CAMERA, [DETECT, CROPS % "boxes: camera, max: 2"], 5, '"camera" is a source'),
        (CAMERA, ["d: {file: segmenter.onnx, from: 'camera:x'}"], 4, '"camera" is a source'),
        (CAMERA, ["d: {file: segmenter.onnx, fit: letterbox, inputs: {x: {}}}"], 4, "fit needs"),
        (CAMERA, ["d: segmenter.onnx"], 2, 'no model reads source "camera"'),
        (CAMERA.replace("64", "63"), [DETECT], 2, "even width"),
        (CAMERA.replace("64x48", "64"), [DETECT], 2, "as in 1920x1080"),
        (CAMERA.replace("48", "48, pitch: 32"), [DETECT], 2, "pitch is only 32"),
        (CAMERA.replace("nv12", "mjpeg"), [DETECT], 2, "i420"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, source, models, line, said):
    models = [f"  {model}" for model in models]
    (folder / "wrong.yaml").write_text("\n".join(["version: 2", source, "models:", *models]))
    message = refusal("compile", folder / "wrong.yaml", "--dump-after=lower")
    assert f"wrong.yaml: line {line}: " in message and said in message
