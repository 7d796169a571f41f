"""Eight trained models in one kernel, at the default precision, against ONNX Runtime."""

import numpy as np
import pytest
from PIL import Image

import weft_cuda
from tests.harness import assert_close, check_against_oracle, oracle, some_of, weft

pytestmark = pytest.mark.slow

SLOWEST = "squeezenet_fp16 text_direction fastestdet yolox_nano"


def feeds_of(shared, photo):
    def planes(width, height, mode="RGB"):
        picture = Image.open(photo).convert(mode)
        pixels = np.float32(picture.resize((width, height), Image.Resampling.BILINEAR))
        return np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1)[None])

    caffe_mean = np.float32([104, 117, 123]).reshape(3, 1, 1)
    inputs = {
        "squeezenet_fp16": {"data_0": np.float16(planes(224, 224)[:, ::-1] - caffe_mean)},
        "mnist": {"Input3": planes(28, 28, "L")},
        "text_direction": {"x": planes(192, 48)[:, ::-1] / 127.5 - 1},
        "ultraface": {"input": (planes(320, 240) - 127) / 128},
        "fastestdet": {"input.1": planes(352, 352)[:, ::-1] / 255},
        "selfie_segmentation": {"input_1:0": planes(256, 256).transpose(0, 2, 3, 1).copy() / 255},
        "prisma": {"input_3": planes(256, 256) / 255},
        "yolox_nano": {"images": planes(416, 416)[:, ::-1].copy()},
    }
    return {shared / f"models/{name}.onnx": feed for name, feed in inputs.items()}


@pytest.mark.parametrize("left_out", some_of(["", SLOWEST], SLOWEST))
def test_published_models_on_the_astronaut(left_out, shared, tmp_path):
    feeds = feeds_of(shared, shared / "photos/astronaut.png")
    feeds = {path: feed for path, feed in feeds.items() if path.stem not in left_out.split()}
    bundle = tmp_path / "out"
    shapes = [] if left_out else ["--shape", "text_direction:x=1x3x48x192"]
    weft("compile", *feeds, *shapes, "-o", bundle)
    outputs, _ = check_against_oracle(bundle, feeds, tmp_path)

    face = outputs["ultraface:scores"][0, :, 1].argmax()
    np.testing.assert_allclose(
        outputs["ultraface:boxes"][0, face], [0.35, 0.12, 0.52, 0.34], atol=0.02
    )
    for name, share in ("selfie_segmentation:activation_10", 0.55), ("prisma:permute_2", 0.52):
        assert (outputs[name] > 0.5).mean() == pytest.approx(share, abs=0.02)

    # The one that overflows plain fp16, through Python, which calls the C API.
    prisma = shared / "models/prisma.onnx"
    with weft_cuda.InferenceSession(bundle, device="virtual") as session:
        (mask,) = session.run(["prisma"], {"prisma": feeds[prisma]["input_3"]})
    assert_close(mask, oracle(prisma, feeds[prisma])["permute_2"])
    weft(
        "verify", bundle, *(f"--only={model.stem}" for model in list(feeds)[: 3 if left_out else 6])
    )
