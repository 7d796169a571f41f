"""Times the measured matrix products on the virtual GPU, and scores the result."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from bench.calibration.driver import Device, Handle, constant, fatbin, open_device
from bench.calibration.rows import Row, compile_row


@dataclass(frozen=True)
class Card:
    """The GPU of a table of measurements."""

    gpu: str
    # The one constant fitted outside the model: what the measurement's events add to every time.
    timer_floor_us: float


CARDS = {
    "a100": Card("a100", 4.1),
    "h100": Card(str(Path(__file__).with_name("h100-hbm2e.yaml")), 2.6),
}


def card_of(table: Path) -> Card:
    return CARDS["h100" if "h100" in table.name else "a100"]


@dataclass(frozen=True)
class Result:
    row: Row
    simulated_us: float

    @property
    def error(self) -> float:
        return self.simulated_us / self.row.measured_us - 1


def flush_bytes(card: Card) -> int:
    return int(constant(card.gpu, "l2_mib") + 1) << 20


def simulate_row(
    device: Device, card: Card, row: Row, cache: Path, buffers: list[Handle]
) -> Result:
    """As it was measured: one launch between two events, after a fill has emptied L2, and after
    earlier launches have left the code on the SMs."""
    problem, tiling = row.problem, row.tiling
    architecture = int(constant(card.gpu, "architecture"))
    ptx, cubin, shared_bytes = compile_row(row, architecture, cache)
    module = device.create("cuModuleLoadData", fatbin(ptx, cubin, architecture))
    kernel = device.kernel(module, "matmul", shared_bytes)
    blocks = math.ceil(problem.m / tiling.block_m) * math.ceil(problem.n / tiling.block_n)
    flush, *matrices = buffers

    def launch(count: int = blocks) -> None:
        device.launch(kernel, count, 32 * tiling.warps, [*matrices, 0, 0], shared_bytes)

    def prepare() -> None:
        launch(min(blocks, int(constant(card.gpu, "sm_count"))))
        device.clear(flush, flush_bytes(card))

    time_us = device.time_us(launch, before=prepare)
    device.call("cuModuleUnload", module)
    return Result(row, time_us + card.timer_floor_us)


def simulate_problem(build: Path, card: Card, rows: list[Row], cache: Path) -> list[Result]:
    p = rows[0].problem
    elements = [
        (p.m - 1) * p.a_stride_m + (p.k - 1) * p.a_stride_k + 1,
        (p.k - 1) * p.b_stride_k + (p.n - 1) * p.b_stride_n + 1,
        p.m * p.n,
    ]
    with open_device(build, card.gpu) as device:
        buffers = [device.zeros(size) for size in [flush_bytes(card), *(2 * n for n in elements)]]
        return [simulate_row(device, card, row, cache, buffers) for row in rows]


def ranks(values: list[float]) -> list[float]:
    """Ties share their mean rank."""
    return [sum((other < v) + (other == v) / 2 for other in values) for v in values]


def rank_correlation(results: list[Result]) -> float:
    measured = ranks([result.row.measured_us for result in results])
    return float(np.corrcoef(measured, ranks([result.simulated_us for result in results]))[0, 1])


def median_error(problems: list[list[Result]]) -> float:
    return median(abs(result.error) for results in problems for result in results)


def median_correlation(problems: list[list[Result]]) -> float:
    return median(map(rank_correlation, problems))


def spread(results: list[Result]) -> float:
    """How many times slower the worst tiling was measured than the best."""
    measured = [result.row.measured_us for result in results]
    return max(measured) / min(measured)
