"""What an adapter is: a module whose `ways(on_gpu)` lists how its peer can run a model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .cuda import Stream

Tensors = dict[str, NDArray[Any]]


class Unavailable(Exception):
    """The peer is installed but cannot run here, so its row is skipped."""


@dataclass(frozen=True)
class Model:
    onnx: Path
    inputs: Tensors
    outputs: list[str]
    wants_int8: bool = False  # the file is in floats, and Weft has quantised it


@dataclass(frozen=True)
class Runner:
    """A model with its inputs on the device. Both calls keep alive whatever the peer allocated."""

    enqueue: Callable[[], object]  # starts one run on the model's stream, without waiting
    read: Callable[[], Tensors]  # the latest outputs, once the GPU is idle


@dataclass(frozen=True)
class Way:
    note: str
    prepare: Callable[[Model, Stream | None], Runner]  # no stream means the CPU
    shares_stream: bool = False
    is_slow_to_prepare: bool = False
