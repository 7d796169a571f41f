"""The virtual GPU's clock against times measured on real GPUs. These freeze the timing model."""

import importlib.util
import shutil

import pytest

from bench.calibration import matmuls, steps, twins
from bench.calibration.rows import read_problems
from tests.harness import BUILD

pytestmark = pytest.mark.slow
QUICK_PROBLEMS, QUICK_ELEMENTS, QUICK_TOTAL_US = 3, 2**21, 1500


@pytest.fixture(scope="module")
def table(shared):
    return shared / "timings/gemm-tiles-a100.csv.gz"


def is_quick(rows):
    p = rows[0].problem
    elements = max(p.m * p.k, p.k * p.n, p.m * p.n)
    return elements <= QUICK_ELEMENTS and sum(row.measured_us for row in rows) < QUICK_TOTAL_US


def test_no_shape_is_on_both_sides_of_the_split(table):
    fitted, held_out = (
        {(rows[0].problem.m, rows[0].problem.n, rows[0].problem.k) for rows in side}
        for side in (read_problems(table, held_out) for held_out in (False, True))
    )
    assert len(fitted) > 50 and len(held_out) > 50 and not fitted & held_out


def test_matrix_products_of_unseen_shapes(table, require):
    """Every other tiling of the first few small problems."""
    require(importlib.util.find_spec("triton"), "the package triton")
    chosen = list(filter(is_quick, read_problems(table, held_out=True)))[:QUICK_PROBLEMS]
    cache = BUILD.parent / "calibration"
    problems = [
        matmuls.simulate_problem(BUILD, matmuls.card_of(table), rows[::2], cache) for rows in chosen
    ]
    assert matmuls.median_error(problems) <= 0.15
    assert matmuls.median_correlation(problems) >= 0.75  # these three rank better than most


def test_the_ways_of_ordering_dependent_steps(require):
    require(shutil.which("nvcc"), "nvcc")
    ptx = steps.compile_steps()
    for gpu in ["a100", "h100"]:
        for step in steps.simulate_steps(BUILD, gpu, ptx):
            assert abs(step.error) <= 0.2, step


# docs/timing-model.md says why these cannot be met.
UNMATCHED = {("h100", "`grid.sync()`"), ("b200", "`grid.sync()`"), ("h100", "A barrier of all SMs")}


@pytest.mark.parametrize("gpu", twins.GPUS)
def test_twins_of_published_microbenchmarks(gpu, require):
    require(shutil.which("nvcc"), "nvcc")
    for twin in twins.simulate_twins(BUILD, gpu):
        is_unmatched = any(gpu == own and twin.name.startswith(name) for own, name in UNMATCHED)
        assert abs(twin.error) <= (0.4 if is_unmatched else 0.2), twin
