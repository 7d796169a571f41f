"""Model-local functions, If, inputs fixed at compile time, and the limits on all three."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.harness import launch, refusal, save_model, weft
from tests.reference.harness import (
    Refused,
    assert_outputs,
    make_model,
    node,
    noise,
    run,
    run_onnxruntime,
)

HEADER = '<ir_version: 10, opset_import: ["": 18, "my": 1]>'
FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'
X = noise(2, 3)


def parsed(body, *functions):
    text = f"{HEADER} model (float[2,3] x) => (float[2,3] y) {{ {body} }}"
    return onnx.parser.parse_model(text + "".join(f" {FUNCTION} {f}" for f in functions))


def check(model, folder):
    for options in [], ["--copy"]:
        assert_outputs(
            result := run(model, [X], folder, *options), model, run_onnxruntime(model, [X])
        )
    return result.operators


def test_functions_with_attributes_defaults_and_calls_of_their_own(tmp_path):
    inner = "leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
    outer = """twice <k> (a, low) => (b, unused) {
        one = Constant<value = float[1] {1}>()
        x = my.leak<slope: float = @k>(a)  y = Sub(x, one)  b = Clip(y, low)  unused = Neg(a) }"""
    model = parsed(
        "p, u = my.twice<k=0.1>(x) q = my.leak(p) y, v = my.twice<k=3.0>(q)", inner, outer
    )
    assert check(model, tmp_path) == ["LeakyRelu", "Sub", "LeakyRelu", "LeakyRelu", "Sub"]


def test_overloads(tmp_path):
    model = parsed(
        "p = my.f(x) y = my.f(p)", "f (a) => (b) { b = Neg(a) }", "f (a) => (b) { b = Exp(a) }"
    )
    model.functions[1].overload = model.graph.node[1].overload = "other"
    assert check(model, tmp_path) == ["Neg", "Exp"]


BRANCHES = """y = If(c) <then_branch = g () => (float[2,3] t) { t = Add(late, x) },
                        else_branch = g () => (float[2,3] e) { e = %s(x) }>"""


@pytest.mark.parametrize(("rows", "expected"), [(2, ["Abs", "Add"]), (5, ["Neg"])])
def test_if_on_a_shape(rows, expected, tmp_path):
    condition = f"s = Shape<end = 1>(x) n = Constant<value_ints = [{rows}]>() c = Equal(s, n)"
    model = parsed(f"{condition} late = Abs(x) {BRANCHES % 'Neg'}")
    assert check(model, tmp_path) == expected


def test_the_branch_not_taken_may_hold_anything(tmp_path):
    model = parsed(f"{BRANCHES % 'Unheard'} c = Constant<value = bool {{1}}>() late = Abs(x)")
    assert run(model, [X], tmp_path).operators == ["Abs", "Add"]


@pytest.mark.parametrize("limit", [-9.0, 9.0])
def test_if_on_the_data(limit, tmp_path):
    condition = f"m = ReduceMax<keepdims = 0>(x) l = Constant<value_float = {limit}>()"
    check(parsed(f"{condition} c = Less(m, l) late = Abs(x) {BRANCHES % 'Neg'}"), tmp_path)


def doubling(levels):
    calls = [f"f{i} (a) => (b) {{ t = my.f{i + 1}(a) b = my.f{i + 1}(t) }}" for i in range(levels)]
    return [*calls, f"f{levels} (a) => (b) {{ b = Neg(a) }}"]


@pytest.mark.parametrize(
    ("functions", "reason"),
    [
        (["f0 (a) => (b) { b = my.f0(a) }"], "call themselves"),
        (doubling(30), "more than 250000 nodes"),
        ([*doubling(15)[:-1], f"f15 (a) => (b) {{ b = Neg<{'n' * 10**5} = 1>(a) }}"], "than 2 GiB"),
        (doubling(40), "more than 32 deep"),
        (["f0 (a) => (b) { b = Unheard(a) }"], "Unheard"),
        (["f0 (a) => (b) { b = Neg(x) }"], '"x", which nothing defines'),
    ],
    ids=["recursion", "nodes", "bytes", "depth", "operator", "scope"],
)
def test_bad_functions(functions, reason, tmp_path):
    with pytest.raises(Refused, match=reason):
        run(parsed("y = my.f0(x)", *functions), [X], tmp_path)


def test_too_many_nodes(tmp_path):
    model = make_model([node("Neg", "x")], {"x": X})
    model.graph.node.extend([helper.make_node("Neg", [], [])] * 250_000)
    with pytest.raises(Refused, match="more than 250000 nodes"):
        run(model, [X], tmp_path)


def test_bind(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", "(float[2,3] x, int64[2] to) => (float[M,N] y)", "y = Reshape(x, to)"
    )
    assert "--bind m:to=FILE.npy" in refusal("inspect", model)
    for value, reason in (np.int32([3, 2]), "astype"), (np.int64([6]), "does not fit"):
        np.save(tmp_path / "to.npy", value)
        assert reason in refusal("inspect", model, f"--bind=m:to={tmp_path}/to.npy")
    assert '"x", "to"' in refusal("inspect", model, f"--bind=m:too={tmp_path}/to.npy")

    np.save(tmp_path / "to.npy", np.int64([3, 2]))
    weft("compile", model, f"--bind=m:to={tmp_path}/to.npy", "-o", tmp_path / "out")
    (tmp_path / "to.npy").unlink()
    np.testing.assert_array_equal(
        launch(tmp_path / "out", {"m": X}, ["m"], tmp_path)["m"], X.reshape(3, 2)
    )
    weft("verify", tmp_path / "out")
