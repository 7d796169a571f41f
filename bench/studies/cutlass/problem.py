"""A dense layer as CUTLASS is given it: its shape, seeded values, and the right answer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.studies.tool import Layer
from models.noise import noise

Elements = NDArray[np.float16 | np.int8]
Pair = tuple[int, ...]

INT8_SPREAD = 32  # of seeded bytes


@dataclass(frozen=True)
class Problem:
    images: int
    input: tuple[int, ...]  # height, width and channels
    output: tuple[int, ...]
    taps: Pair
    strides: Pair
    dilations: Pair
    pads: Pair
    has_residual: bool  # in place of a bias
    is_int8: bool = False

    @staticmethod
    def of(layer: Layer) -> "Problem":
        """In the shape that Weft has given it, so that a stem has its pixels packed in pairs."""
        height, width, filters = layer["output"]
        window = (tuple(layer[key]) for key in ("taps", "strides", "dilations", "pads"))
        taps, strides, dilations, pads = window
        shapes = tuple(layer["input"]), (height, width, filters + -filters % 8)
        has_residual, is_int8 = layer["operands"] > 0, bool(layer["is_int8"])
        return Problem(
            layer["images"], *shapes, taps, strides, dilations, pads, has_residual, is_int8
        )

    @property
    def rows(self) -> int:
        return self.images * self.output[0] * self.output[1]

    @property
    def channels(self) -> int:
        return self.input[2]

    @property
    def filters(self) -> int:
        return self.output[2]

    @property
    def depth(self) -> int:
        return math.prod(self.taps) * self.channels

    @property
    def is_product(self) -> bool:
        return self.taps == self.strides == (1, 1) and self.input[:2] == self.output[:2]

    @property
    def scale(self) -> float:
        """Of the sums, so that few int8 results saturate."""
        return float(self.depth**-0.5 / INT8_SPREAD) if self.is_int8 else 1

    def stored(self, values: NDArray[np.floating]) -> Elements:
        if self.is_int8:
            return np.asarray(np.clip(np.rint(values), -128, 127), np.int8)
        return values.astype(np.float16)

    def draw(self, tensor: str, seed: int = 0) -> Elements:
        """Its `input`, its `weights`, or the `source` that is added to its sums."""
        shapes = {
            "input": (self.images, *self.input),
            "weights": (self.filters, *self.taps, self.channels),
            "source": (self.images, *self.output) if self.has_residual else (self.filters,),
        }
        spread = INT8_SPREAD if self.is_int8 else self.depth**-0.5 if tensor == "weights" else 1
        return self.stored(noise(seed, tensor, shapes[tensor]) * spread)

    def sums(self, image: Elements, weights: Elements) -> NDArray[np.float32]:
        (height, width, _), (down, across) = self.output, self.strides
        reach = [taps * step for taps, step in zip(self.taps, self.dilations, strict=True)]
        margins = (0, 0), (self.pads[0], reach[0]), (self.pads[1], reach[1]), (0, 0)
        padded = np.pad(image.astype(np.float32), margins)
        sums = np.zeros((self.rows, self.filters), np.float32)
        for y, x in np.ndindex(self.taps):
            seen = padded[:, y * self.dilations[0] :: down, x * self.dilations[1] :: across]
            tap = weights[:, y, x].astype(np.float32)
            sums += seen[:, :height, :width].reshape(self.rows, -1) @ tap.T
        return sums.reshape(self.images, *self.output)

    def reference(self, image: Elements, weights: Elements, source: Elements) -> Elements:
        return self.stored(np.maximum(self.sums(image, weights) * self.scale + source, 0))
