"""The measured matrix products of at most 1 GFLOP, split by shape, and their compiled kernels."""

import csv
import gzip
import hashlib
import pickle
from dataclasses import astuple, dataclass, fields
from importlib.metadata import version
from pathlib import Path

MOST_FLOP = 10**9


@dataclass(frozen=True)
class Problem:
    dtype: str
    m: int
    n: int
    k: int
    a_stride_m: int
    a_stride_k: int
    b_stride_k: int
    b_stride_n: int


@dataclass(frozen=True)
class Tiling:
    block_m: int
    block_n: int
    block_k: int
    stages: int
    warps: int


@dataclass(frozen=True)
class Row:
    problem: Problem
    tiling: Tiling
    measured_us: float


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def is_held_out(problem: Problem) -> bool:
    """By shape alone: no other type, layout or tiling of it is on the other side."""
    return int(digest(problem.m, problem.n, problem.k), 16) % 2 == 1


def read_problems(table: Path, held_out: bool) -> list[list[Row]]:
    """The rows of each problem on one side of the split, in a fixed random order."""
    problems: dict[Problem, list[Row]] = {}
    with gzip.open(table, "rt") as file:
        for line in csv.DictReader(file):
            problem = Problem(line["dtype"], *(int(line[f.name]) for f in fields(Problem)[1:]))
            if (
                line["kernel"] == "triton"
                and 2 * problem.m * problem.n * problem.k <= MOST_FLOP
                and is_held_out(problem) == held_out
            ):
                tiling = Tiling(*(int(line[f.name]) for f in fields(Tiling)))
                row = Row(problem, tiling, float(line["time_us"]))
                problems.setdefault(problem, []).append(row)
    return [problems[p] for p in sorted(problems, key=lambda p: digest(*astuple(p)))]


def compile_row(row: Row, architecture: int, cache: Path) -> tuple[str, bytes, int]:
    """The PTX, the cubin and the bytes of dynamic shared memory."""
    path = cache / digest(
        astuple(row.problem), astuple(row.tiling), architecture, version("triton")
    )
    if not path.exists():
        from bench.calibration.matmul_kernel import compile_matmul  # Triton is slow to load

        constants = vars(row.problem) | vars(row.tiling)
        dtype, stages, warps = (constants.pop(name) for name in ["dtype", "stages", "warps"])
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        compiled = compile_matmul(dtype, constants, stages, warps, architecture)
        partial.write_bytes(pickle.dumps(compiled))
        partial.replace(path)
    ptx, cubin, shared_bytes = pickle.loads(path.read_bytes())
    return ptx, cubin, shared_bytes
