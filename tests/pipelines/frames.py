"""Frames in every format, and OpenCV's way of fitting them: the oracle for sources and crops."""

import json

import cv2
import numpy as np

from tests.harness import weft

TO_RGB = {
    "rgb": None,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
    "gray": cv2.COLOR_GRAY2RGB,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
}
FITS = ("stretch", "letterbox", "center_crop")
PLANS = ("fused", "separate")


def noise(form, width, height, seed=0):
    """Noise shows a wrong tap or plane, which a smooth picture would hide."""
    depth = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "yuyv": 2}.get(form)
    rows = height * 3 // 2 if form in ("nv12", "i420") else height
    shape = (rows, width, depth) if depth else (rows, width)
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def with_pitch(frame, form, pitch):
    def pad(rows, width):
        return np.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=255)

    rows = frame.reshape(len(frame), -1)
    if form != "i420":
        return pad(rows, pitch)
    luma, chroma = np.split(rows, [len(rows) * 2 // 3])
    chroma = pad(chroma.reshape(-1, rows.shape[1] // 2), pitch // 2)
    return np.concatenate([pad(luma, pitch), chroma.reshape(-1, pitch)])


def to_rgb(frame, form):
    return frame if TO_RGB[form] is None else cv2.cvtColor(frame, TO_RGB[form])


def fitted(rgb, fit, width, height):
    if fit == "stretch":
        return cv2.resize(rgb, (width, height))
    scale = (min if fit == "letterbox" else max)(width / rgb.shape[1], height / rgb.shape[0])
    across, down = (max(round(side * scale), 1) for side in (rgb.shape[1], rgb.shape[0]))
    resized = cv2.resize(rgb, (across, down))
    left, top = abs(width - across) // 2, abs(height - down) // 2
    if fit == "center_crop":
        return resized[top : top + height, left : left + width]
    boxed = np.full((height, width, 3), 114, np.uint8)
    boxed[top : top + down, left : left + across] = resized
    return boxed


def planes(picture):
    return picture.transpose(2, 0, 1)[None].astype(np.float32)


def write_manifest(folder, models, sources=None):
    path = folder / "pipeline.yaml"
    manifest = {"version": 2, "sources": sources or {}, "models": models}
    path.write_text(json.dumps(manifest, indent=1, default=str))
    return path


def compile_pipeline(folder, models, sources=None, *options, plan="fused"):
    manifest = write_manifest(folder, models, sources)
    weft("compile", manifest, "--no-libraries", *options, "-o", folder / "out", plan=plan)
    return folder / "out"
