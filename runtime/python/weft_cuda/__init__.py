"""Weft compiles several ONNX models into one CUDA kernel, and runs them in one launch.

import weft_cuda

folder = weft_cuda.compile(["classifier.onnx", "detector.onnx"], "out", gpu="orin")
session = weft_cuda.InferenceSession(folder)
scores, boxes = session.run(None, {"classifier": frame, "detector": frame})
"""

from weft_cuda.bundle import Bundle, ModelInfo, TensorInfo
from weft_cuda.commands import compile, refit, report
from weft_cuda.dlpack import DeviceTensor
from weft_cuda.errors import ErrorCode, WeftError
from weft_cuda.session import Device, InferenceSession

__all__ = [
    "Bundle",
    "Device",
    "DeviceTensor",
    "ErrorCode",
    "InferenceSession",
    "ModelInfo",
    "TensorInfo",
    "WeftError",
    "compile",
    "refit",
    "report",
]
