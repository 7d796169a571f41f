"""The seeded mixes of attributes on the device, at each precision."""

import random

import pytest

from tests.operators.together import check_together, small
from tests.reference.sweeps import SWEEPS

pytestmark = pytest.mark.slow

SEEDS_PER_BUNDLE = 5
TOLERANCES = {"fp16": 2e-3, "tf32": 2e-3, "fp32": 1e-5}


@pytest.mark.parametrize(
    ("part", "precision"),
    [
        pytest.param(part, precision, marks=[pytest.mark.exhaustive] * (part == 1))
        for part, precision in enumerate(["fp16"] * 3 + ["tf32", "fp32"])
    ],
)
def test_sweep(part, precision, tmp_path):
    seeds = range(part * SEEDS_PER_BUNDLE, (part + 1) * SEEDS_PER_BUNDLE)
    models = {
        f"{family}_{seed}": small(*draw(random.Random(seed)))
        for family, draw in SWEEPS.items()
        for seed in seeds
    }
    check_together(models, tmp_path, f"--precision={precision}", tolerance=TOLERANCES[precision])
