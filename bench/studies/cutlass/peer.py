"""Runs CUTLASS's kernels, checks their outputs, and finds the fastest for a layer."""

import ctypes
import hashlib
import itertools
import json
import math
import struct
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.calibration.driver import Device, Handle, constant, description_file
from bench.studies.cutlass import kernels
from bench.studies.cutlass.kernels import Configuration
from bench.studies.cutlass.problem import Elements, Problem
from bench.suite.bundles import ROOT
from bench.suite.results import write_whole

PARAMS_AT, PREPARED_BYTES = 16, 4096
TOLERANCE = 2e-3  # as for one of Weft's operators
SHARED_BYTES_PER_CYCLE = 128
TIMING_CONSTANTS = ROOT / "emulator/timing/model/constants.h"


@dataclass(frozen=True)
class Choice:
    configuration: Configuration
    splits: int

    def grid(self, problem: Problem) -> tuple[int, int, int]:
        down, across, _ = self.configuration.block
        return math.ceil(problem.rows / down), math.ceil(problem.filters / across), self.splits


@dataclass(frozen=True)
class Launch:
    kernel: Handle
    shape: tuple[int, ...]  # the grid, the block, and the shared memory
    argument: bytes


def configurations_for(problem: Problem) -> list[Configuration]:
    if problem.is_int8:
        return kernels.INT8_PRODUCTS if problem.is_product else kernels.INT8_CONVOLUTIONS
    if problem.is_product:
        return kernels.PRODUCTS + [kernels.FEW_COLUMNS] * (0 < problem.filters % 64 <= 32)
    if problem.channels >= 32:
        return kernels.CONVOLUTIONS
    return [kernels.FEW_CHANNELS] + [kernels.EIGHT_CHANNELS] * (problem.channels == 8)


class Peer:
    def __init__(self, device: Device, gpu: str) -> None:
        self.device, self.gpu = device, gpu
        self.sm_count = int(constant(gpu, "sm_count"))
        self.architecture = int(constant(gpu, "architecture"))
        self.modules: dict[Configuration, Handle] = {}
        basis = description_file(gpu).read_bytes() + TIMING_CONSTANTS.read_bytes()
        self.times_file = kernels.cache_folder() / f"{hashlib.sha256(basis).hexdigest()[:12]}.json"

    def upload(self, values: Elements, address: Handle | None = None) -> Handle:
        size = ctypes.c_size_t(values.nbytes)
        address = address or self.device.create("cuMemAlloc_v2", size)
        self.device.call("cuMemcpyHtoD_v2", address, Handle(values.ctypes.data), size)
        return address

    def check(self, address: Handle, expected: Elements, what: str, tolerance: float) -> None:
        found = np.empty_like(expected)
        size = ctypes.c_size_t(found.nbytes)
        self.device.call("cuMemcpyDtoH_v2", Handle(found.ctypes.data), address, size)
        reference = expected.astype(np.float32)
        error = np.linalg.norm(found - reference) / np.linalg.norm(reference)
        if not error <= tolerance:
            raise SystemExit(f"CUTLASS's output is off by {error:.1e} for {what}")

    def launch(
        self,
        launch: Launch,
        *rest: Handle,
        stream: Handle | None = None,
        starts_early: bool = False,
    ) -> None:
        argument = ctypes.create_string_buffer(launch.argument)
        self.device.launch_shaped(
            launch.kernel, launch.shape, [argument, *rest], stream, starts_early
        )

    def prepare(self, problem: Problem, choice: Choice, buffers: list[Handle]) -> Launch:
        """`buffers` are the input, the weights, the source and the output."""
        device, configuration, grid = self.device, choice.configuration, choice.grid(problem)
        if configuration not in self.modules:
            image = configuration.image(self.architecture)
            self.modules[configuration] = device.create("cuModuleLoadData", image)
        module, memory = self.modules[configuration], device.zeros(PREPARED_BYTES)
        addresses = [buffer.value for buffer in (*buffers, device.zeros(4 * grid[0] * grid[1]))]
        numbers = [problem.images, *problem.input, *problem.output, *problem.taps, *problem.strides]
        numbers += [*problem.dilations, *problem.pads, problem.has_residual, choice.splits]
        layer = struct.pack("<5Q17if", *addresses, *numbers, problem.scale)
        self.launch(Launch(device.kernel(module, "prepare"), (1,) * 6 + (0,), layer), memory)
        prepared = ctypes.create_string_buffer(PREPARED_BYTES)
        device.call("cuMemcpyDtoH_v2", prepared, memory, ctypes.c_size_t(PREPARED_BYTES))
        device.call("cuMemFree_v2", memory)
        threads, shared_bytes = struct.unpack_from("<ii", prepared)
        kernel = device.kernel(module, "run", shared_bytes)
        return Launch(kernel, (*grid, threads, 1, 1, shared_bytes), prepared.raw[PARAMS_AT:])

    def least_us(self, problem: Problem, choice: Choice) -> float:
        """A bound: a tiny kernel's time, and what the busiest SM's tensor cores or shared memory
        need for the main loop."""
        (down, across, _), warp = choice.configuration.block, choice.configuration.warp
        warps = down * across / math.prod(warp)
        cycles_per_term = choice.configuration.element_bytes * max(
            down * across / constant(self.gpu, "mma_flop_per_sm_cycle"),
            (warps * sum(warp) + down + across) / SHARED_BYTES_PER_CYCLE,
        )
        blocks = math.ceil(math.prod(choice.grid(problem)) / self.sm_count)
        terms = blocks * problem.depth / choice.splits
        loop_us = terms * cycles_per_term / constant(self.gpu, "clock_mhz")
        return constant(self.gpu, "stream_step_us") + loop_us

    def is_plausible(self, problem: Problem, choice: Choice) -> bool:
        (down, across, deep), splits = choice.configuration.block, choice.splits
        tiles = math.prod(choice.grid(problem)[:2])
        is_too_split = splits > 1 and (
            problem.is_int8  # whose splits would hand each other sums that are rounded to bytes
            or tiles * splits > 2 * self.sm_count
            or problem.channels < deep * splits
            or problem.depth < 256 * splits
        )
        is_too_large = down * across > 4096 and tiles * 8 < self.sm_count
        is_too_small = down * across < 4096 and tiles > 4 * self.sm_count
        has_others = len(configurations_for(problem)) > 2
        return not (is_too_split or (has_others and (is_too_large or is_too_small)))

    def search(self, problem: Problem) -> tuple[Choice, float]:
        tensors = [problem.draw(name) for name in ("input", "weights", "source")]
        expected = problem.reference(*tensors)
        poison = np.full_like(expected, -128 if problem.is_int8 else np.nan)
        buffers = [self.upload(values) for values in (*tensors, poison)]

        def time_us(choice: Choice, warms: bool) -> float:
            launch = self.prepare(problem, choice, buffers)
            self.upload(poison, buffers[-1])
            run = partial(self.launch, launch)
            taken_us = self.device.time_us(run, run if warms else lambda: None)
            self.check(buffers[-1], expected, f"{choice} on {problem}", TOLERANCE)
            return taken_us

        pairs = itertools.product(configurations_for(problem), (1, 2, 4, 8))
        choices = [Choice(*pair) for pair in pairs if self.is_plausible(problem, Choice(*pair))]
        choices.sort(key=lambda choice: self.least_us(problem, choice))
        times_us = {choices[0]: time_us(choices[0], warms=True)}
        for choice in choices[1:]:
            if self.least_us(problem, choice) < min(times_us.values()):
                times_us[choice] = time_us(choice, warms=False)
        best = min(times_us, key=times_us.__getitem__)
        if best != choices[0]:  # L2's halves are warmest for a kernel that has just run
            times_us[best] = min(times_us[best], time_us(best, warms=best != list(times_us)[-1]))
        for buffer in buffers:
            self.device.call("cuMemFree_v2", buffer)
        return best, times_us[best]

    def fastest(self, problem: Problem) -> tuple[Choice, float]:
        """With a warm L2, and with the gap before a kernel of a stream. Kept between runs."""
        usable = {each.name: each for each in configurations_for(problem)}
        key = f"{problem} {' '.join(usable)}"
        known = json.loads(self.times_file.read_text()) if self.times_file.exists() else {}
        if key not in known:
            choice, time_us = self.search(problem)
            known[key] = choice.configuration.name, choice.splits, time_us
            write_whole(self.times_file, json.dumps(known, indent=1))
        name, splits, time_us = known[key]
        return Choice(usable[name], splits), time_us
