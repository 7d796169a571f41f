"""ONNX's node tests through `weft compile` and `weft run`, many to a bundle.

`python -m tests.operators.node_suite [PATTERN]` runs them all, and prints what became of them.
"""

import re
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.harness import assert_close, listed_operators, load_pb, oracle, weft

MODELS_PER_BUNDLE = 48
PORTS_PER_BUNDLE = 360

# The only tests of listed operators that may be refused, and what the message must say.
REFUSALS = {
    r"^scan_sum$": "from opset 9",
    r"training": "training_mode|only the first is supported",
    r"FLOAT6|string|e8m0": "not supported",
    r"sequence$|_opt$|if_seq|loop1[36]_seq": "only tensors|not supported",
    r"zero|empty|out_of_bounds|^shape_": "nothing to compute|has no elements",
}


# ONNX Runtime's values stand in for these. The first counts what overhangs the input in a mean,
# which ONNX's own tests in two dimensions do not. The second counts its indices in another shape
# than the output's, unlike PyTorch.
DISPUTED = (
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "maxunpool_export_with_output_shape",
)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    outputs: dict

    @property
    def operator(self):
        """The one that it tests; None where it spells a function out, or has several."""
        nodes = self.model.graph.node
        return nodes[0].op_type if len(nodes) == 1 and "expanded" not in self.name else None

    def may_be_refused_with(self, message):
        reasons = [said for name, said in REFUSALS.items() if re.search(name, self.name)]
        return any(re.search(reason, message) for reason in reasons)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def by_name(declared, values):
    """Sequences and absent values are left out; Weft refuses their models."""
    pairs = zip(declared, map(as_array, values), strict=False)
    return {x.name: np.asarray(v) for x, v in pairs if isinstance(v, np.ndarray | np.generic)}


@cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    cases = []
    for case in sorted(found, key=lambda case: case.name):
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        for opset in case.model.opset_import:  # a few operators have not changed since before 7
            opset.version = opset.version if opset.domain else max(opset.version, 7)
        name = case.name.removeprefix("test_")
        cases.append(
            Case(name, case.model, by_name(graph.input, inputs), by_name(graph.output, outputs))
        )
        if name in DISPUTED:
            cases[-1].outputs = oracle(case.model.SerializeToString(), cases[-1].inputs)
    return cases


def listed_cases():
    return [case for case in all_cases() if case.operator in listed_operators()]


class Bundle:
    """Cases that run together. Each ends as "passed", "refused: ..." or "WRONG: ..."."""

    def __init__(self, cases, folder):
        self.cases, self.folder = {case.name: case for case in cases}, folder
        self.bound = {name: [] for name in self.cases}
        self.verdicts = {}
        for case in cases:
            onnx.save(case.model, folder / f"{case.name}.onnx")

    def file(self, case, tensor):
        path = self.folder / f"{case.name}.in{list(case.inputs).index(tensor)}.pb"
        onnx.save_tensor(numpy_helper.from_array(case.inputs[tensor]), path)
        return f"{case.name}:{tensor}={path}"

    def follow_advice(self, case, message):
        """Binds what the message asks for, as a user would. False if there is nothing left."""
        free = [name for name in case.inputs if name not in self.bound[case.name]]
        wanted = [name for name in free if f"{case.name}:{name}=FILE" in message]
        if not wanted and "--bind" in message:
            wanted = free[-1:]
        self.bound[case.name] += wanted
        return bool(wanted)

    def compile(self):
        while self.cases:
            options = [self.folder / f"{name}.onnx" for name in self.cases]
            for case in self.cases.values():
                options += [f"--bind={self.file(case, x)}" for x in self.bound[case.name]]
            result = weft(
                "compile", *options, "-o", self.folder / "out", "--no-libraries", status=(0, 1)
            )
            if not result.returncode:
                return
            found = re.search(
                r"weft: error: [^\n]*?/([\w-]+)\.(?:onnx|in\d+\.pb): (.*)", result.stderr, re.DOTALL
            )
            assert found, result.stderr[-3000:]
            # Those before it were accepted. They go last, so that no refusal reads them again.
            for name in list(self.cases)[: list(self.cases).index(found[1])]:
                self.cases[name] = self.cases.pop(name)
            if not self.follow_advice(self.cases[found[1]], found[2]):
                self.verdicts[self.cases.pop(found[1]).name] = f"refused: {found[2].strip()}"

    def run(self):
        while self.cases:
            options = []
            for case in self.cases.values():
                free = [x for x in case.inputs if x not in self.bound[case.name]]
                options += [f"--only={case.name}", *(f"--input={self.file(case, x)}" for x in free)]
                options += [
                    f"--output={case.name}:{y}={self.folder}/{case.name}.out{i}.pb"
                    for i, y in enumerate(case.outputs)
                ]
            result = weft("run", self.folder / "out", *options, status=(0, 1))
            if not result.returncode:
                return
            found = re.search(
                r"weft: error: input ([\w-]+):.*(beyond the 32 bits.*)", result.stderr
            )
            assert found, result.stderr[-3000:]
            self.verdicts[self.cases.pop(found[1]).name] = f"refused: {found[2]}"

    def judge(self):
        self.compile()
        self.run()
        for case in self.cases.values():
            try:
                for i, expected in enumerate(case.outputs.values()):
                    check_output(case, load_pb(self.folder / f"{case.name}.out{i}.pb"), expected)
                self.verdicts[case.name] = "passed"
            except AssertionError as error:
                self.verdicts[case.name] = f"WRONG: {error}"
        return self.verdicts


def without_padding(case, actual, expected):
    if case.operator not in ("NonMaxSuppression", "NonZero", "Compress"):
        return actual
    assert case.operator != "NonMaxSuppression" or (actual[len(expected) :] == -1).all()
    return actual[tuple(map(slice, expected.shape))]


def check_output(case, actual, expected):
    actual = without_padding(case, actual, expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = 1e-2 if expected.dtype.name == "bfloat16" else 2e-3
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    if finite.any():
        assert_close(actual[finite], expected[finite], tolerance=tolerance, floor=0.01)


def in_bundles(cases):
    """Neighbours share their formulas, which keeps each kernel small."""
    bundles, ports = [[]], 0
    for case in cases:
        own = len(case.inputs) + len(case.outputs) + 1
        if len(bundles[-1]) == MODELS_PER_BUNDLE or ports + own > PORTS_PER_BUNDLE:
            bundles, ports = [*bundles, []], 0
        bundles[-1].append(case)
        ports += own
    return bundles


def main(pattern=""):
    tally = Counter()
    for cases in in_bundles([case for case in all_cases() if re.search(pattern, case.name)]):
        print(f"{cases[0].name} to {cases[-1].name}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            verdicts = Bundle(cases, Path(folder)).judge()
        for case in cases:
            verdict, is_listed = verdicts[case.name], case.operator in listed_operators()
            tally["listed" if is_listed else "other", verdict.split(":")[0]] += 1
            if verdict.startswith("WRONG") or (is_listed and verdict != "passed"):
                print(f"{case.name}: {' '.join(verdict.split())[:300]}", flush=True)
    for group, title in (
        ("listed", f"Of the {len(listed_operators())} operators"),
        ("other", "Others"),
    ):
        print(
            f"{title}:", ", ".join(f"{tally[group, v]} {v}" for v in ("passed", "refused", "WRONG"))
        )
    return int(tally["listed", "WRONG"] + tally["other", "WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
