"""A compiled bundle, and its tensors by name. Needs no GPU."""

import math
import os
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from weft_cuda import capi
from weft_cuda.errors import WeftError

StrPath = str | os.PathLike[str]

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_NUMPY_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. `name`, `shape` and `type` are as in ONNX Runtime's NodeArg."""

    name: str  # "model:tensor", or a source's
    model: str
    tensor: str
    shape: tuple[int, ...]
    element: str  # "float32"
    is_output: bool
    index: int
    models: int = 0  # a bit for each that reads or writes it
    is_source: bool = False
    has_batch: bool = False  # each run chooses its first axis, up to that of `shape`

    def with_batch(self, items: int) -> Self:
        return replace(self, shape=(items, *self.shape[1:])) if self.has_batch else self

    @property
    def type(self) -> str:
        return f"tensor({_ONNX_NAMES.get(self.element, self.element)})"

    @property
    def dtype(self) -> np.dtype[Any]:
        """A type that NumPy lacks comes as its bits."""
        if self.element in _NUMPY_TYPES:
            return np.dtype(self.element)
        return np.dtype(
            {"bfloat16": "uint16", "int4": "int8", "int2": "int8"}.get(self.element, "uint8")
        )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class ModelInfo:
    """A model's part in a pipeline."""

    index: int
    needs: int  # a bit for each model that runs with it
    every: int
    max_batch: int | None
    batch_owner: int  # the first of the models that share its batch
    scale: tuple[float, float]  # from its picture to the frame, x first
    offset: tuple[float, float]

    def to_frame(self, points: ArrayLike) -> NDArray[np.float32]:
        """Maps rows of x and y by turns, such as boxes, from the model's picture to the frame."""
        given = np.asarray(points, np.float32)
        scale, offset = (np.resize(it, given.shape[-1]) for it in (self.scale, self.offset))
        return np.asarray(given * scale + offset, np.float32)


class Bundle:
    """From the folder that `compile` wrote, its bundle.weft, or that file's bytes.

    It can be pickled; the copy opens the same path, or carries the same bytes."""

    def __init__(self, source: StrPath | bytes | bytearray | memoryview) -> None:
        self.source: Path | bytes
        if isinstance(source, bytes | bytearray | memoryview):
            self.source = bytes(source)
            self.handle = capi.create("bundle_open_memory", self.source, len(self.source))
        else:
            path = Path(source).absolute()
            self.source = path / "bundle.weft" if path.is_dir() else path
            self.handle = capi.create("bundle_open", os.fsencode(self.source))
        c, handle = capi.library(), self.handle
        weakref.finalize(self, c.weft_bundle_close, handle).atexit = False
        self.gpus = [
            capi.text(c.weft_bundle_gpu_name(handle, gpu))
            for gpu in range(c.weft_bundle_gpu_count(handle))
        ]
        self.models = [
            capi.text(c.weft_bundle_model_name(handle, model))
            for model in range(c.weft_bundle_model_count(handle))
        ]
        tensors = [self._describe(index) for index in range(c.weft_bundle_tensor_count(handle))]
        self.inputs = [tensor for tensor in tensors if not tensor.is_output]
        self.outputs = [tensor for tensor in tensors if tensor.is_output]
        self._names = {False: _by_name(self.inputs), True: _by_name(self.outputs)}

    def __reduce__(self) -> tuple[type["Bundle"], tuple[Path | bytes]]:
        return Bundle, (self.source,)

    def _describe(self, index: int) -> TensorInfo:
        c = capi.library()
        raw = c.weft_bundle_tensor(self.handle, index).contents
        model, name = self.models[raw.model], capi.text(raw.name)
        shape, element = tuple(raw.dims[: raw.rank]), capi.text(c.weft_type_name(raw.type))
        full_name, role = (
            name if raw.is_source else f"{model}:{name}",
            (raw.is_source, raw.has_batch),
        )
        return TensorInfo(
            full_name, model, name, shape, element, raw.is_output, index, raw.models, *role
        )

    def model(self, name: str) -> ModelInfo:
        if name not in self.models:
            raise WeftError(f"the bundle has no model {name!r}; it has {self.models}")
        index = self.models.index(name)
        raw = capi.library().weft_bundle_model(self.handle, index).contents
        mapping = (raw.scale[0], raw.scale[1]), (raw.offset[0], raw.offset[1])
        return ModelInfo(
            index, raw.needs, raw.every, raw.max_batch or None, raw.batch_owner, *mapping
        )

    def find(self, name: str, *, is_output: bool) -> TensorInfo:
        """By "model:tensor", or by either half where that leaves no doubt."""
        matches = self._names[is_output].get(name, [])
        if len(matches) == 1:
            return matches[0]
        kind = "output" if is_output else "input"
        choices = matches or (self.outputs if is_output else self.inputs)
        listed = ", ".join(repr(tensor.name) for tensor in choices)
        if matches:
            raise WeftError(f"{name!r} could be more than one {kind}; say which of {listed}")
        raise WeftError(f"the bundle has no {kind} {name!r}; it has {listed or 'none'}")


def _by_name(tensors: list[TensorInfo]) -> dict[str, list[TensorInfo]]:
    names: dict[str, list[TensorInfo]] = {}
    for tensor in tensors:
        for short in {tensor.tensor} if tensor.is_source else {tensor.model, tensor.tensor}:
            names.setdefault(short, []).append(tensor)
    return names | {tensor.name: [tensor] for tensor in tensors}
