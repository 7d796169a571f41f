"""Frames in every format and fit, against OpenCV."""

import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.harness import assert_close, launch, oracle, refusal, save_model, weft
from tests.pipelines import networks
from tests.pipelines.frames import (
    FITS,
    TO_RGB,
    compile_pipeline,
    fitted,
    noise,
    planes,
    to_rgb,
    with_pitch,
)

PITCH = 250


def size_of(form):
    return (54 if form in ("yuyv", "nv12", "i420") else 53), (38 if form[1] in "v4" else 37)


def passing(folder, name, element, shape):
    dims = ",".join(map(str, shape))
    signature = f"({element}[{dims}] x) => ({element}[{dims}] y)"
    return save_model(folder / f"{name}.onnx", signature, "y = Identity(x)")


@pytest.mark.parametrize("pitch", [None, PITCH])
def test_every_format_and_fit_is_within_a_grey_level_of_opencv(pitch, tmp_path):
    sides = {"small": (23, 29), "large": (101, 47)}
    files = {name: passing(tmp_path, name, "float", (1, 3, h, w)) for name, (w, h) in sides.items()}
    sources, frames, models, expected = {}, {}, {}, {}
    for form in TO_RGB:
        width, height = size_of(form)
        frame = noise(form, width, height)
        sources[form] = {"format": form, "size": f"{width}x{height}", "pitch": pitch}
        frames[form] = with_pitch(frame, form, pitch) if pitch else frame
        for fit, side in itertools.product(FITS, sides):
            name, order = f"{form}-{fit}-{side}", -1 if side == "large" else 1
            pixels = "bgr:0/1" if order < 0 else "0/1"
            models[name] = {"file": files[side], "from": form, "fit": fit, "pixels": pixels}
            picture = fitted(to_rgb(frame, form), fit, *sides[side])
            expected[f"{name}:y"] = planes(picture[..., ::order])
    bundle = compile_pipeline(tmp_path, models, sources)
    for name, actual in launch(bundle, frames, expected, tmp_path, checks=True).items():
        errors = np.abs(actual - expected[name])
        assert errors.mean() < 0.3 and errors.max() <= 2, name


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Models that take their pictures in every way, from one NV12 source."""
    folder = tmp_path_factory.mktemp("camera")
    files = {
        "bytes": passing(folder, "bytes", "uint8", (1, 38, 54, 3)),
        "halves": passing(folder, "halves", "float16", (3, 19, 27)),
        "grey": passing(folder, "grey", "float", (1, 1, 38, 54)),
        "stem": networks.classifier(folder),
    }
    models = {name: {"file": file, "from": "camera"} for name, file in files.items()}
    models["stem"] |= {"pixels": "imagenet", "fit": "letterbox"}
    models["wide"] = {"file": files["bytes"], "from": "hd"}
    camera = {"format": "nv12", "size": "54x38"}
    sources = {"camera": camera, "hd": camera | {"matrix": "bt709", "range": "full"}}
    return compile_pipeline(folder, models, sources, plan="separate")


def test_a_picture_takes_the_type_layout_and_scaling_of_its_input(camera, tmp_path):
    frame = noise("nv12", 54, 38)
    rgb = to_rgb(frame, "nv12")
    names = ["bytes:y", "halves:y", "grey:y", "stem:logits", "wide:y"]
    got = launch(camera, {"camera": frame, "hd": frame}, names, tmp_path, checks=True)
    assert np.abs(got["bytes:y"][0] - rgb.astype(int)).max() <= 1
    assert_close(got["halves:y"], np.float16(planes(fitted(rgb, "stretch", 27, 19))[0] / 255))
    assert_close(got["grey:y"][0, 0], np.float32(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)) / 255)
    scaled = (fitted(rgb, "letterbox", 24, 20) / 255 - [0.485, 0.456, 0.406]) / [
        0.229,
        0.224,
        0.225,
    ]
    wanted = oracle(camera / "models/stem.onnx", {"x": planes(scaled)})
    assert_close(got["stem:logits"], wanted["logits"])

    # The coefficients of ITU-R BT.709.
    chroma = frame[38:].reshape(19, 27, 2).repeat(2, 0).repeat(2, 1) - 128.0
    colours = frame[:38, :, None] + chroma @ [[0, -0.1873, 1.8556], [1.5748, -0.4681, 0]]
    assert np.abs(got["wide:y"][0] - colours.clip(0, 255)).max() < 0.6


def test_a_source_may_be_raw_bytes_or_a_picture(camera, tmp_path):
    def run(file):
        weft("run", camera, "--only=bytes", f"--input=camera={file}", f"--output=bytes={out}")
        return np.load(out)[0].astype(int)

    frame, out = noise("nv12", 54, 38), tmp_path / "out.npy"
    frame.tofile(tmp_path / "frame.nv12")
    assert np.abs(run(tmp_path / "frame.nv12") - to_rgb(frame, "nv12")).max() <= 1
    blocks = noise("rgb", 27, 19).repeat(2, 0).repeat(2, 1)
    Image.fromarray(blocks).save(tmp_path / "frame.png")
    assert np.abs(run(tmp_path / "frame.png") - blocks).max() <= 2
    assert "Verified 6 outputs" in weft("verify", camera, "--inputs", tmp_path).stdout


def test_a_frame_of_the_wrong_size_is_refused_by_name(camera, tmp_path):
    frame = noise("nv12", 56, 38)
    np.save(tmp_path / "wide.npy", frame)
    frame.tofile(tmp_path / "wide.yuv")
    for name in ("wide.npy", "wide.yuv"):
        said = refusal("run", camera, f"--input=camera={tmp_path / name}")
        assert 'source "camera" takes nv12 frames of 54x38' in said and name in said


def test_a_frame_is_sampled_inside_the_first_layers_task(tmp_path):
    file = networks.classifier(tmp_path)
    pipeline = (
        {"m": {"file": file, "from": "camera"}},
        {"camera": {"format": "yuyv", "size": "54x37"}},
    )
    schedule = tmp_path / "schedule.txt"
    lines = (
        compile_pipeline(tmp_path, *pipeline, "--without=groups", plan="separate") / schedule.name
    ).read_text()
    _, _, _, *rest = [line for line in lines.splitlines()[1:] if line.startswith(("sep", "step"))]
    group = [
        "step 0 frame 240x8x1 grouped",
        "step 1 matmul 120x16x48 stack tile 48x16 width 5 specialized splits 1"
        " kernel warps 4 blocks_per_sm 2",
    ]
    schedule.write_text(
        "\n".join(["weft-schedule 5", "separate grouped_streams early 1", *group, *rest])
    )
    bundle = compile_pipeline(tmp_path, *pipeline, "--schedule", schedule, plan="separate")
    frame = noise("yuyv", 54, 37)
    got = launch(bundle, {"camera": frame}, ["m:logits"], tmp_path, checks=True)
    picture = planes(fitted(to_rgb(frame, "yuyv"), "stretch", 24, 20)) / 255
    assert_close(got["m:logits"], oracle(file, {"x": picture})["logits"])
