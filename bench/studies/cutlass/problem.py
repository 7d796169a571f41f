"""A dense layer as CUTLASS is given it: its shape, seeded values, and the right answer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.studies.tool import Layer
from models.noise import noise

Halves = NDArray[np.float16]
Pair = tuple[int, ...]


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

    @staticmethod
    def of(layer: Layer) -> "Problem":
        """In the shape that Weft has given it, so that a stem has its pixels packed in pairs."""
        height, width, filters = layer["output"]
        window = (tuple(layer[key]) for key in ("taps", "strides", "dilations", "pads"))
        taps, strides, dilations, pads = window
        shapes = tuple(layer["input"]), (height, width, filters + -filters % 8)
        return Problem(
            layer["images"], *shapes, taps, strides, dilations, pads, layer["operands"] > 0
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

    def draw(self, tensor: str, seed: int = 0) -> Halves:
        """Its `input`, its `weights`, or the `source` that is added to its sums."""
        shapes = {
            "input": (self.images, *self.input),
            "weights": (self.filters, *self.taps, self.channels),
            "source": (self.images, *self.output) if self.has_residual else (self.filters,),
        }
        scale = self.depth**-0.5 if tensor == "weights" else 1
        return (noise(seed, tensor, shapes[tensor]) * scale).astype(np.float16)

    def sums(self, image: Halves, weights: Halves) -> NDArray[np.float32]:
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

    def reference(self, image: Halves, weights: Halves, source: Halves) -> Halves:
        return np.asarray(np.maximum(self.sums(image, weights) + source, 0), np.float16)
