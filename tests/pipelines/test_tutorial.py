"""The tutorial, word for word, against OpenCV with ONNX Runtime."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.commands.test_manual import VIRTUAL, blocks
from tests.harness import ENVIRONMENT, PROGRAM, ROOT, oracle
from tests.pipelines.frames import fitted, planes, to_rgb

WIDTH, HEIGHT, FRAMES = 960, 540, 3


def findings(folder, frame):
    """Rows of a class and a box."""
    rgb, scale = to_rgb(frame, "nv12"), WIDTH / 416
    picture = planes(fitted(rgb, "letterbox", 416, 416)[..., ::-1])
    boxes = oracle(folder / "detector.onnx", {"images": picture})["boxes"][:4, :4]
    for box in ((boxes - [0, 91, 0, 91]) * scale).clip(0, [WIDTH, HEIGHT] * 2).astype(int):
        crop = fitted(rgb[box[1] : box[3], box[0] : box[2]], "stretch", 224, 224) / 255
        images = planes((crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        yield [oracle(folder / "classifier.onnx", {"images": images})["logits"].argmax(), *box]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_both_programs_find_what_opencv_and_onnx_runtime_do(shared, tmp_path):
    prepare = ["-m", "models.camera", shared / "models", "-o", tmp_path, f"--frames={FRAMES}"]
    subprocess.run([sys.executable, *prepare], cwd=ROOT, check=True)
    path = f"{PROGRAM.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = ENVIRONMENT | VIRTUAL | {"PATH": path, "PYTHONPATH": str(ROOT / "runtime/python")}
    env |= {"WEFT_DEVICE": "virtual", "WEFT_VIRTUAL_GPU": "orin"}
    script = "set -o pipefail\n" + "".join(blocks("tutorial.md", "sh"))
    script += "ffmpeg -v error -i video.mp4 -f rawvideo -pix_fmt nv12 all.nv12"
    ran = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr

    frames = np.fromfile(tmp_path / "all.nv12", np.uint8).reshape(FRAMES, -1, WIDTH)
    wanted = np.array([[n, *row] for n, it in enumerate(frames) for row in findings(tmp_path, it)])
    lines = re.findall(r"^frame (\d+): class (\d+) at (\d+) (\d+) (\d+) (\d+)", ran.stderr, re.M)
    assert len(wanted) >= 2 * FRAMES
    for found in np.split(np.array(lines, int), 2):
        assert (found[:, :2] == wanted[:, :2]).all()
        assert np.abs(found - wanted).max() <= 1
    assert all((tmp_path / f"from_{name}.mp4").stat().st_size > 10000 for name in ("c", "python"))
