"""A share of ONNX's own node tests on the device. `make conformance` runs them all."""

from itertools import groupby

import pytest

from tests.harness import some_of
from tests.operators.node_suite import Bundle, in_bundles, listed_cases

pytestmark = pytest.mark.slow

PARTS = 4
MOST_PER_OPERATOR = 2


def sample():
    """For each operator, a few that are evenly spread over its tests."""
    cases = sorted(listed_cases(), key=lambda case: case.operator)
    for _, group in groupby(cases, key=lambda case: case.operator):
        own = list(group)
        yield from own[:: -(-len(own) // MOST_PER_OPERATOR)]


@pytest.mark.parametrize("part", some_of(range(PARTS), 2))
def test_node_tests(part, tmp_path):
    bundles = in_bundles(sample())
    assert sum(map(len, bundles)) > 250
    for cases in bundles[part::PARTS]:
        verdicts = Bundle(cases, tmp_path).judge()
        for case in cases:
            verdict = verdicts[case.name]
            is_allowed = verdict.startswith("refused") and case.may_be_refused_with(verdict)
            assert verdict == "passed" or is_allowed, f"{case.name}: {verdict}"
