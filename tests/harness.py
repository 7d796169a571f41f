"""What the end-to-end tests share: the `weft` program, the oracle, and the measure of error."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build/release")).resolve()
PROGRAM = BUILD / "bin/weft"
CASES = ROOT / "tests/cases"
TOLERANCE = 1e-2

os.environ["WEFT_PREFIX"] = str(BUILD)  # where weft_cuda finds the libraries

# A sanitiser's own status is 1 too, which would pass for a clean refusal.
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}
ENVIRONMENT["WEFT_RECORDS"] = "none"  # a developer's tuning records must not steer the tests


def weft(*arguments, status=0, program=PROGRAM, env=None, plan="fused", **options):
    """Runs `weft`, and insists on the exit status, or on one of several. A compile gets `plan`, so
    that no prediction decides what a test is about; None leaves the choice to Weft."""
    has_plan = any(str(word).startswith("--plan") for word in arguments)
    if plan and arguments[:1] == ("compile",) and not has_plan:
        arguments = ("compile", f"--plan={plan}", *arguments[1:])
    result = subprocess.run(
        [program, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        env=ENVIRONMENT | (env or {}),
        **options,
    )
    assert result.returncode in np.atleast_1d(status), result.stdout + result.stderr
    return result


def refusal(*arguments, status=1, **options):
    """The message of a `weft` that must fail."""
    result = weft(*arguments, status=status, **options)
    assert not result.stdout
    return result.stderr.split("weft: error: ", 1)[1]


def some_of(cases, *usual):
    """Parameters, of which only `make exhaustive` takes those that are not usual."""
    return [pytest.param(it, marks=[pytest.mark.exhaustive] * (it not in usual)) for it in cases]


@cache
def operator_table():
    return subprocess.check_output([BUILD / "tests/list_operators"], text=True)


@cache
def listed_operators():
    """Those of the standard."""
    rows = [line.split("|")[2] for line in operator_table().splitlines()[2:] if "'s |" not in line]
    return set(re.findall(r"\b[A-Z]\w+", " ".join(rows)))


def snapshot(folder):
    """Everything under a folder, to show that nothing was lost or left behind."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def save_model(path, signature, body):
    """Writes a model from ONNX's text form."""
    text = f'<ir_version: 8, opset_import: ["": 17]> model {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def load_pb(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def oracle(model, inputs):
    """ONNX Runtime's outputs by name, with its optimiser off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def relative_error(actual, expected, floor=0.0):
    """`floor` is the least that the reference counts for each element."""
    expected = expected.astype(np.float64)
    scale = max(np.linalg.norm(expected), floor * expected.size**0.5)
    return np.linalg.norm(actual - expected) / scale


def assert_close(actual, expected, label="", tolerance=TOLERANCE, floor=0.0):
    """Integers and truth values must be equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, label)
        return
    error = relative_error(actual, expected, floor)
    assert error <= tolerance, f"{label}: error {error:.2e}"


def launch(bundle, inputs, outputs, folder, checks=False):
    """One `weft run`. `inputs` maps MODEL:TENSOR to an array, and so does the result."""
    options = []
    for index, (name, value) in enumerate(inputs.items()):
        np.save(folder / f"in{index}.npy", value)
        options += ["--input", f"{name}={folder}/in{index}.npy"]
    files = {name: folder / f"out{index}.npy" for index, name in enumerate(outputs)}
    for name, file in files.items():
        file.unlink(missing_ok=True)
        options += ["--output", f"{name}={file}"]
    weft("run", bundle, *options, env={"WEFT_VIRTUAL_CHECKS": "all"} if checks else None)
    return {name: np.load(file) for name, file in files.items()}


def check_against_oracle(bundle, feeds, folder, launches=2):
    """`feeds` maps each model's path to its inputs by name. Every launch must give the same bits.
    Returns Weft's outputs and the oracle's, by MODEL:TENSOR."""
    inputs, expected = {}, {}
    for model, feed in feeds.items():
        inputs |= {f"{model.stem}:{name}": value for name, value in feed.items()}
        expected |= {f"{model.stem}:{name}": value for name, value in oracle(model, feed).items()}
    first, *later = (launch(bundle, inputs, expected, folder) for _ in range(launches))
    for name, reference in expected.items():
        assert_close(first[name], reference, name)
        assert all(again[name].tobytes() == first[name].tobytes() for again in later), name
    return first, expected
