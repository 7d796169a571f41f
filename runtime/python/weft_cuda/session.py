"""A bundle on a GPU, shaped like ONNX Runtime's InferenceSession."""

import contextlib
import functools
import math
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from weft_cuda import capi, dlpack, installation
from weft_cuda.bundle import Bundle, StrPath, TensorInfo
from weft_cuda.errors import ErrorCode, WeftError
from weft_cuda.memory import Block, Pool

Array = NDArray[Any]
Feed = Mapping[str, Any]  # NumPy arrays, or anything with DLPack
DeviceChoice = int | Literal["virtual"] | None


@dataclass(frozen=True)
class Device:
    name: str
    is_virtual: bool
    architecture: int
    sm_count: int


class _Instance:
    """Owns a WeftInstance, which device tensors may need after their session has closed."""

    def __init__(self, handle: c_void_p, bundle: Bundle) -> None:
        self.handle, self.lock, self.process = handle, threading.RLock(), os.getpid()
        self._pool = Pool(handle)
        ending = weakref.finalize(self, self._destroy, handle, self._pool, bundle, self.process)
        ending.atexit = False

    @staticmethod
    def _destroy(handle: c_void_p, pool: Pool, _holds_the_bytes: Bundle, process: int) -> None:
        if process == os.getpid():
            pool.free()
            capi.library().weft_instance_destroy(handle)

    def new_tensor(self, info: TensorInfo, gpu: int) -> dlpack.DeviceTensor:
        with self.lock:
            block = self._pool.take(math.prod(info.shape) * info.dtype.itemsize)
            read = functools.partial(self._read, info, block)
            tensor = dlpack.DeviceTensor(info, block, gpu, read)
            self._pool.return_after(tensor, block)
        return tensor

    def _read(self, info: TensorInfo, block: Block) -> Array:
        array = np.empty(info.shape, info.dtype)
        if block.is_shared:  # another library may be writing to it
            capi.call("device_synchronize", self.handle)
        capi.call("device_read", self.handle, block.address, block.size, array.ctypes.data)
        return array


_virtual_gpu_lock = threading.Lock()


def _create_virtual(bundle: Bundle) -> c_void_p:
    """The virtual GPU acts as the bundle's own, unless the user has chosen one."""
    own = bundle.source.with_name("gpu.yaml") if isinstance(bundle.source, Path) else None
    with _virtual_gpu_lock:
        os.environ.setdefault(
            "WEFT_VIRTUAL_LIBRARY", str(installation.library("libweft_virtual.so"))
        )
        is_chosen = "WEFT_VIRTUAL_GPU" in os.environ
        os.environ.setdefault(
            "WEFT_VIRTUAL_GPU", str(own) if own and own.is_file() else bundle.gpus[0]
        )
        try:
            return capi.create("instance_create", bundle.handle, capi.DEVICE_VIRTUAL)
        finally:
            if not is_chosen:
                del os.environ["WEFT_VIRTUAL_GPU"]


def _create(bundle: Bundle, device: DeviceChoice) -> c_void_p:
    if device == "virtual" or (device is None and os.environ.get("WEFT_DEVICE") == "virtual"):
        return _create_virtual(bundle)
    if device is not None and not (isinstance(device, int) and 0 <= device < 2**31):
        raise WeftError(f'device is None, "virtual" or the number of a GPU, not {device!r}')
    try:
        choice = capi.DEVICE_DEFAULT if device is None else device
        return capi.create("instance_create", bundle.handle, choice)
    except WeftError as error:
        if error.code == ErrorCode.NO_DEVICE:
            raise WeftError(f'{error}\ndevice="virtual" runs it on the CPU.', error.code) from None
        raise


def _items(value: Any) -> int:
    shape = value.shape if hasattr(value, "shape") else np.shape(value)
    return int(shape[0]) if len(shape) else 1


class InferenceSession:
    """Runs a bundle's models, or some of them, in one launch.

    `device` is a GPU's number, "virtual", or None for WEFT_DEVICE or else the current GPU. Threads
    may share a session, and take turns; to run side by side, give each a `clone()`."""

    def __init__(self, bundle: Bundle | StrPath | bytes, device: DeviceChoice = None) -> None:
        opened = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        self._adopt(opened, _create(opened, device))

    def _adopt(self, bundle: Bundle, handle: c_void_p) -> None:
        self.bundle = bundle
        self._instance: _Instance | None = _Instance(handle, bundle)
        c = capi.library()
        raw = c.weft_instance_device(handle).contents
        self.device = Device(capi.text(raw.name), raw.is_virtual, raw.architecture, raw.sm_count)
        self._gpu: int = c.weft_instance_ordinal(handle)
        self._stream: int = c.weft_instance_stream(handle)

    def clone(self) -> Self:
        """Another session, which shares this one's weights on the GPU."""
        instance, other = self._open(), object.__new__(type(self))
        other._adopt(self.bundle, capi.create("instance_clone", instance.handle))
        return other

    def close(self) -> None:
        """Frees the GPU's memory, once no run or device tensor is using it."""
        self._instance = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a session lives on one GPU; pickle its .bundle, and open that over there")

    def get_inputs(self) -> list[TensorInfo]:
        return list(self.bundle.inputs)

    def get_outputs(self) -> list[TensorInfo]:
        return list(self.bundle.outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[Array]:
        """Runs the models that the outputs belong to; None stands for all the outputs."""
        outputs = self._sized(self._outputs(output_names), input_feed)
        arrays = {info: np.empty(info.shape, info.dtype) for info in outputs}
        with self._bound(input_feed, arrays) as (instance, models):
            capi.call("run", instance.handle, models)
        return [arrays[info] for info in outputs]

    def run_on_device(
        self, output_names: Sequence[str] | None, input_feed: Feed
    ) -> list[dlpack.DeviceTensor]:
        """Like `run`, and leaves the outputs on the GPU, in memory that no later run touches."""
        outputs, instance = self._sized(self._outputs(output_names), input_feed), self._open()
        tensors = {info: instance.new_tensor(info, self._gpu) for info in outputs}
        with self._bound(input_feed, tensors) as (instance, models):
            capi.call("run", instance.handle, models)
        return [tensors[info] for info in outputs]

    def run_into(self, outputs: Feed, input_feed: Feed) -> None:
        """Like `run`, and writes to the caller's own arrays or device tensors."""
        infos = self._sized(
            [self.bundle.find(name, is_output=True) for name in outputs], input_feed
        )
        targets = dict(zip(infos, outputs.values(), strict=True))
        with self._bound(input_feed, targets) as (instance, models):
            capi.call("run", instance.handle, models)

    def run_with_callbacks(
        self, callbacks: Mapping[str, Callable[[list[Array]], object]], input_feed: Feed
    ) -> None:
        """Runs the models named, and in that order hands each one's outputs to its callback as
        soon as they are ready, while the others still run."""
        bits = {model: self._bits([model]) for model in callbacks}
        outputs = [info for info in self.bundle.outputs if info.model in callbacks]
        arrays = {
            info: np.empty(info.shape, info.dtype) for info in self._sized(outputs, input_feed)
        }
        with self._bound(input_feed, arrays) as (instance, models):
            capi.call("start", instance.handle, models, models)
            try:
                for model, callback in callbacks.items():
                    capi.call("wait", instance.handle, bits[model])
                    callback([array for info, array in arrays.items() if info.model == model])
            finally:
                capi.call("wait", instance.handle, capi.ALL_MODELS)

    def reset(self) -> None:
        """Zeroes every state, and starts counting frames again."""
        instance = self._open()
        with instance.lock:
            capi.call("reset", instance.handle)

    def output_frame(self, model: str) -> int:
        """The run, from 0, whose inputs the model's latest outputs belong to; -1 before any."""
        index = self.bundle.model(model).index
        return int(capi.library().weft_output_frame(self._open().handle, index))

    def _open(self) -> _Instance:
        instance = self._instance
        if not instance:
            raise WeftError("the session is closed")
        if instance.process != os.getpid():
            raise WeftError("a session does not survive a fork; open one in each process")
        return instance

    def _outputs(self, names: Sequence[str] | None) -> list[TensorInfo]:
        if isinstance(names, str):
            raise WeftError(f"output_names is a list or None; write [{names!r}]")
        if not names:
            return self.bundle.outputs
        return [self.bundle.find(name, is_output=True) for name in names]

    def _bits(self, models: Iterable[str]) -> int:
        return sum(1 << self.bundle.model(model).index for model in set(models))

    def _needs(self, outputs: Iterable[TensorInfo]) -> int:
        models = (self.bundle.model(name).needs for name in {info.model for info in outputs})
        return functools.reduce(operator.or_, models, 0)

    def _inputs(self, feed: Feed, models: int) -> dict[TensorInfo, Any]:
        """Those of the models, each described with the batch that it is given."""
        given = {}
        for name, value in feed.items():
            info = self.bundle.find(name, is_output=False)
            if info in given:
                raise WeftError(f"input {info.name!r} is given twice")
            given[info] = value
        needed = [info for info in self.bundle.inputs if info.models & models]
        if missing := [info.name for info in needed if given.get(info) is None]:
            raise WeftError(
                f"inputs {missing} are not given; to run fewer models, name only their outputs"
            )
        return {
            info.with_batch(_items(given[info])) if info.has_batch else info: given[info]
            for info in needed
        }

    def _batches(self, inputs: Iterable[TensorInfo]) -> list[TensorInfo]:
        """The inputs that choose a batch. Those that meet in one model must agree."""
        batched = [info for info in inputs if info.has_batch]
        for model in self.bundle.models if batched else []:
            own = self._choosing(model, batched)
            if len({info.shape[0] for info in own}) > 1:
                sizes = {info.name: info.shape[0] for info in own}
                raise WeftError(f"model {model!r} has one batch, and its inputs have {sizes}")
        return batched

    def _choosing(self, model: str, batched: Iterable[TensorInfo]) -> list[TensorInfo]:
        facts = self.bundle.model(model)
        owner = facts.batch_owner
        return [
            it
            for it in batched
            if facts.max_batch and self.bundle.model(it.model).batch_owner == owner
        ]

    def _sized(self, outputs: list[TensorInfo], feed: Feed) -> list[TensorInfo]:
        if not any(info.has_batch for info in outputs):
            return outputs
        batched = self._batches(self._inputs(feed, self._needs(outputs)))
        return [
            info.with_batch(self._choosing(info.model, batched)[0].shape[0])
            if info.has_batch
            else info
            for info in outputs
        ]

    @contextlib.contextmanager
    def _bound(
        self, feed: Feed, outputs: Mapping[TensorInfo, Any]
    ) -> Iterator[tuple[_Instance, int]]:
        """Binds the tensors of the running models, and leaves no address behind."""
        instance, models = self._open(), self._needs(outputs)
        inputs = self._inputs(feed, models)
        values = {**outputs, **inputs}
        with instance.lock:
            borrowed = []
            try:
                for info in self._batches(inputs):
                    index = self.bundle.model(info.model).index
                    capi.call("set_batch", instance.handle, index, info.shape[0])
                for info, value in values.items():
                    borrowed.append((info, self._bind(instance, info, value)))
                yield instance, models
            finally:
                for info, _ in borrowed:
                    capi.call("bind_host", instance.handle, info.index, None)

    def _bind(self, instance: _Instance, info: TensorInfo, value: Any) -> object:
        """Returns what must stay alive during the run."""
        if value is None:
            return None
        if info.is_output and isinstance(value, dlpack.DeviceTensor) and value.block.is_shared:
            capi.call("device_synchronize", instance.handle)  # a consumer may still be reading it
        if dlpack.is_on_device(value):
            address, capsule = dlpack.borrow(value, info, self._gpu, self._stream)
            capi.call("bind_device", instance.handle, info.index, address)
            return capsule
        array = np.asarray(value)
        dlpack.check_form(info, str(array.dtype), array.shape, str(info.dtype))
        if not info.is_output:
            array = np.ascontiguousarray(array)
        elif (
            not (array.flags.c_contiguous and array.flags.writeable)
            or np.isscalar(value)
            or isinstance(value, Sequence)
        ):
            raise WeftError(f"output {info.name} needs an array that is contiguous and writable")
        capi.call("bind_host", instance.handle, info.index, array.ctypes.data)
        return array
