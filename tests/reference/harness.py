"""Builds small models, and runs them on the CPU reference and on ONNX Runtime."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.harness import BUILD, oracle

PROGRAM = BUILD / "tests/run_reference"


class Refused(Exception):
    """The model was turned down with a message, as opposed to a crash."""


@dataclass
class Result:
    imported: list  # of TensorProto
    optimised: list
    graph: str  # after the passes
    notices: str

    @property
    def operators(self):
        nodes = [line for line in self.graph.splitlines() if line.startswith('"')]
        return [line.split(" = ")[1].split("(")[0] for line in nodes]


def run(model, inputs, folder, *options):
    path = model if isinstance(model, Path) else folder / "model.onnx"
    if path is not model:
        path.write_bytes(model.SerializeToString())
    for old in folder.glob("*_[0-9]*.pb"):
        old.unlink()
    for i, array in enumerate(inputs):
        onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), folder / f"input_{i}.pb")
    done = subprocess.run(
        [PROGRAM, path, folder, *options],
        capture_output=True,
        text=True,
        timeout=120,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    if done.returncode == 1 and done.stderr.startswith("refused: "):
        assert "Sanitizer" not in done.stderr, done.stderr
        raise Refused(done.stderr.removeprefix("refused: ").rstrip("\n"))
    assert done.returncode == 0, done.stderr
    count = len(list(folder.glob("imported_*.pb")))
    imported, optimised = (
        [onnx.load_tensor(folder / f"{stage}_{i}.pb") for i in range(count)]
        for stage in ("imported", "optimised")
    )
    return Result(imported, optimised, done.stdout, done.stderr)


def run_onnxruntime(model, inputs):
    constants = {tensor.name for tensor in model.graph.initializer}
    names = [declared.name for declared in model.graph.input if declared.name not in constants]
    outputs = oracle(model.SerializeToString(), dict(zip(names, inputs, strict=True)))
    return [outputs[declared.name] for declared in model.graph.output]


def real_rows(padded, shape, counts):
    """Cuts each axis that one of the added outputs counts."""
    cuts = (slice(length if length in counts else None) for length in shape)
    return padded[tuple(cuts)] if padded.ndim == len(shape) and shape else padded


def assert_outputs(result, model, expected, tolerance=1e-5):
    """Each element must be within `tolerance` of the output's largest finite magnitude."""
    for tensors in (result.imported, result.optimised):
        names = [out.name for out in model.graph.output]
        assert [tensor.name for tensor in tensors[: len(names)]] == names
        counts = [numpy_helper.to_array(tensor).item() for tensor in tensors[len(names) :]]
        for tensor, wanted in zip(tensors[: len(names)], map(np.asarray, expected), strict=True):
            actual = real_rows(numpy_helper.to_array(tensor), wanted.shape, counts)
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), tensor.name
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, wanted, err_msg=tensor.name)
                continue
            actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(
                actual, wanted, rtol=0, atol=tolerance * scale, err_msg=tensor.name
            )


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and `_` leaves one out."""
    inputs, outputs = (["" if n == "_" else n for n in text.split()] for text in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def make_model(nodes, inputs, constants=None, outputs="y", opset=19):
    """`inputs` maps names to example arrays, or to the shapes of float32 tensors."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        if isinstance(x, np.ndarray)
        else helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x)
        for name, x in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", declared, results, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def compare(folder, nodes, inputs, constants=None, outputs="y", opset=19):
    """Checks a small model against ONNX Runtime, before and after the passes."""
    model = make_model(nodes, inputs, constants, outputs, opset)
    arrays = list(inputs.values())
    result = run(model, arrays, folder)
    assert_outputs(result, model, run_onnxruntime(model, arrays))
    return result
