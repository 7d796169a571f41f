"""CUTLASS's sm_90a kernels, which use wgmma and tensor maps, each compiled once."""

import ctypes
import hashlib
import math
import os
import struct
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.calibration.driver import Device, Handle, fatbin
from bench.studies.cutlass.kernels import cache_folder, headers
from bench.studies.cutlass.peer import TOLERANCE, Launch, Peer
from bench.studies.cutlass.problem import Problem

SOURCE = Path(__file__).with_name("hopper.cu")
MOST_PARAMETER_BYTES = 4096


@dataclass(frozen=True)
class HopperKernel:
    is_convolution: bool
    rows: int
    columns: int
    element: str = "cutlass::half_t"

    def built(self, suffix: str, *options: str) -> Path:
        key = hashlib.sha256(SOURCE.read_bytes() + repr(self).encode()).hexdigest()[:16]
        path = cache_folder() / f"hopper_{key}{suffix}"
        if not path.exists():
            values = vars(self) | {"is_convolution": int(self.is_convolution)}
            macros = [f"-DLAYER_{name.upper()}={value}" for name, value in values.items()]
            includes = [f"-I{headers()}", f"-I{headers().parent}/tools/util/include"]
            unfinished = path.with_name(f"{path.name}.{os.getpid()}")
            command = ["nvcc", "-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG", "-w"]
            command += [*macros, *includes, *options]
            subprocess.run([*command, "-o", str(unfinished), str(SOURCE)], check=True)
            unfinished.replace(path)
        return path

    def ptx_file(self) -> Path:
        return self.built(".ptx", "-arch=compute_90a", "-ptx")

    def image(self) -> bytes:
        ptx = self.ptx_file()
        cubin = ptx.with_suffix(".cubin")
        if not cubin.exists():
            subprocess.run(["ptxas", "-arch=sm_90a", "-e", "run", "-o", cubin, ptx], check=True)
        return fatbin(ptx.read_text(), cubin.read_bytes(), 90)

    def prepare(
        self, device: Device, problem: Problem, buffers: list[Handle], sm_count: int
    ) -> tuple[tuple[int, ...], bytes]:
        """The launch's shape and argument. `buffers` are the input, the weights and the output."""
        options = "-DLAYER_IS_HOST", "-arch=compute_90", "-shared", "-Xcompiler=-fPIC"
        host = ctypes.CDLL(str(self.built(".so", *options)))
        for name in "Tiled", "Im2col":
            call = ctypes.cast(getattr(device.library, f"cuTensorMapEncode{name}"), Handle)
            Handle.in_dll(host, f"encode{name}").value = call.value
        sides = problem.input, problem.output, problem.taps, problem.strides, problem.dilations
        pads_after = [
            (output - 1) * stride + (taps - 1) * dilation + 1 - size - pad
            for size, output, taps, stride, dilation, pad in zip(*sides, problem.pads, strict=False)
        ]
        numbers = [problem.images, *problem.input, problem.filters, *problem.taps, *problem.strides]
        numbers += [*problem.dilations, *problem.pads, *pads_after, sm_count]
        layer = struct.pack("<3Q16i", *(buffer.value for buffer in buffers), *numbers)
        argument, shape = ctypes.create_string_buffer(MOST_PARAMETER_BYTES), (ctypes.c_uint * 7)()
        host.prepare(layer, argument, shape)
        return tuple(shape), argument.raw


CONVOLUTIONS = [HopperKernel(True, *tile) for tile in [(64, 64), (64, 128), (128, 128)]]
PRODUCTS = [HopperKernel(False, *tile) for tile in [(64, 64), (128, 128)]]


def fastest_us(peer: Peer, problem: Problem) -> float:
    """As Peer.fastest() times. These kernels add no bias or residual, which is in their favour."""
    device = peer.device
    image, weights = problem.draw("input"), problem.draw("weights")
    expected = problem.sums(image, weights).astype(np.float16)
    buffers = [peer.upload(values) for values in (image, weights, 0 * expected)]
    times_us: list[float] = []
    for kernel in PRODUCTS if problem.is_product else CONVOLUTIONS:
        tiles = math.ceil(problem.rows / kernel.rows) * math.ceil(problem.filters / kernel.columns)
        if times_us and (kernel.columns >= 2 * problem.filters or 4 * tiles < peer.sm_count):
            continue
        shape, argument = kernel.prepare(device, problem, buffers, peer.sm_count)
        module = device.create("cuModuleLoadData", kernel.image())
        run = partial(peer.launch, Launch(device.kernel(module, "run", shape[-1]), shape, argument))
        times_us.append(device.time_us(run, run))
        peer.check(buffers[-1], expected, f"{kernel} on {problem}", TOLERANCE)
        device.call("cuModuleUnload", module)
    for buffer in buffers:
        device.call("cuMemFree_v2", buffer)
    return min(times_us)
