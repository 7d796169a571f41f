"""TensorRT 10 or later: an engine for each model, as a CUDA graph on its own stream."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

from .adapter import Model, Runner, Unavailable, Way
from .cuda import Buffer, Stream
from .half_precision import in_half_precision, require_converter
from .quantization import in_int8

VERSION = f"TensorRT {trt.__version__}"
LOGGER = trt.Logger(trt.Logger.ERROR)
PICKS_PRECISION = hasattr(trt.BuilderFlag, "FP16")  # from 11 on, the model's types decide


def _build(model: Model) -> Any:
    if model.wants_int8:
        require_converter()
        with tempfile.TemporaryDirectory() as folder:
            return _build(in_int8(model, Path(folder)))
    builder = trt.Builder(LOGGER)
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, LOGGER)
    if PICKS_PRECISION:
        config.set_flag(trt.BuilderFlag.FP16)
    onnx = (
        model.onnx.read_bytes() if PICKS_PRECISION else in_half_precision(model).SerializeToString()
    )
    if not parser.parse(onnx):
        raise RuntimeError(f"{model.onnx.name}: {parser.get_error(0)}")
    is_quantized = any(layer.type == trt.LayerType.DEQUANTIZE for layer in network)
    if is_quantized and PICKS_PRECISION:
        config.set_flag(trt.BuilderFlag.INT8)
    for declared in map(network.get_input, range(network.num_inputs)):
        declared.shape = model.inputs[declared.name].shape
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeError(f"TensorRT built no engine for {model.onnx.name}")
    return plan


def _prepare(model: Model, stream: Stream | None) -> Runner:
    assert stream
    runtime = trt.Runtime(LOGGER)
    engine = runtime.deserialize_cuda_engine(_build(model))
    context = engine.create_execution_context()
    arrays = model.inputs | {
        name: np.full(
            tuple(context.get_tensor_shape(name)), np.nan, trt.nptype(engine.get_tensor_dtype(name))
        )
        for name in model.outputs
    }
    buffers = {name: Buffer(stream.gpu, array) for name, array in arrays.items()}
    for name, buffer in buffers.items():
        context.set_tensor_address(name, buffer.address)

    def run() -> None:
        if not context.execute_async_v3(stream.address):
            raise RuntimeError(f"TensorRT could not run {model.onnx.name}")

    run()  # the first run finishes the set-up, which a capture does not allow
    stream.gpu.synchronize()
    replay = stream.capture(run)

    def enqueue(_keeps_alive: object = (runtime, engine, context)) -> None:
        replay()

    return Runner(enqueue, lambda: {name: buffers[name].read() for name in model.outputs})


def ways(on_gpu: bool) -> list[Way]:
    if not on_gpu:
        raise Unavailable("TensorRT has no CPU back end")
    if int(trt.__version__.split(".")[0]) < 10:
        raise Unavailable(f"{VERSION} is older than 10")
    if not PICKS_PRECISION:
        require_converter()
    return [Way("in CUDA graphs on streams", _prepare)]
