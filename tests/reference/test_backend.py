"""ONNX's own node tests on the CPU reference, for every operator in the table."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.harness import ROOT, listed_operators, operator_table
from tests.operators.node_suite import all_cases
from tests.reference.harness import Refused, assert_outputs, run


def run_with_constants(case, folder):
    """Inputs become constants one by one, as the refusals ask."""
    model, live = onnx.ModelProto(), dict(case.inputs)
    model.CopyFrom(case.model)
    while True:
        try:
            return run(model, list(live.values()), folder)
        except Refused as refusal:
            asked = re.search(r"--bind '?model:(.*)=FILE", str(refusal))
            if not asked:
                raise
            model.graph.initializer.append(numpy_helper.from_array(live.pop(asked[1]), asked[1]))


def check(case, folder):
    result, expected = run_with_constants(case, folder), list(case.outputs.values())
    is_narrow = np.asarray(expected[0]).dtype.itemsize == 2
    # Some of the expected values are written to four digits.
    return assert_outputs(result, case.model, expected, 1e-2 if is_narrow else 3e-4)


@pytest.mark.parametrize("op", sorted(listed_operators()))
def test_node_tests(op, tmp_path):
    passed, failures = 0, []
    for case in all_cases():
        if case.operator != op:
            continue
        try:
            check(case, tmp_path)
            passed += 1
        except Refused as refusal:
            if not case.may_be_refused_with(str(refusal)):
                failures.append(f"{case.name}: {refusal}")
        except AssertionError as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert passed


def test_the_manual_lists_the_table():
    assert len(listed_operators()) >= 120
    assert operator_table() in (ROOT / "docs/operators.md").read_text(), "run `make operators`"
