"""Passes and lowering, from a model's text to the IR's."""

from textwrap import dedent

import pytest

from tests.harness import refusal, save_model, snapshot, weft

MATRIX = "(float[4,16] x) => (float[4,16] y)"


@pytest.fixture
def dump(tmp_path):
    def after(stage, body, signature=MATRIX):
        model = save_model(tmp_path / "m.onnx", signature, body)
        said = weft("compile", model, "--gpu=l4", "--precision=fp16", "--dump-after", stage)
        assert list(snapshot(tmp_path)) == ["m.onnx"]
        return said.stdout

    return after


def test_identities_and_dead_code_go(dump):
    body = "a = Identity(x) unused = Exp(a) y = Relu(a)"
    assert "Identity" in dump("import", body)
    assert dump("dead-code", body) == dedent("""\
        model "m"
        input "x" float32 4x16
        "y" float32 4x16 = Relu("x")
        output "y" float32 4x16
        """)


def test_a_softmax_that_is_spelt_out_becomes_one_node(dump):
    body = """
        axes = Constant<value = int64[1] {1}>()
        top = ReduceMax<axes = [1]>(x) shifted = Sub(x, top) e = Exp(shifted)
        total = ReduceSum(e, axes) y = Div(e, total)
    """
    [node] = [line for line in dump("dead-code", body).splitlines() if " = " in line]
    assert node.startswith('"y" float32 4x16 = Softmax("x"')


def test_subtracting_zero_goes_but_subtracting_from_it_stays(dump):
    body = "zero = Constant<value = float {0}>() a = Sub(x, zero) y = Sub(zero, a)"
    [node] = [line for line in dump("dead-code", body).splitlines() if "Sub" in line]
    assert node.endswith(', "x")')


def test_one_filter_over_a_softmax_becomes_a_sum(dump):
    body = """
        bins = Constant<value = float[1,4,1,1] {0, 1, 2, 3}>()
        shares = Softmax<axis = 1>(x) y = Conv(shares, bins)
    """
    dumped = dump("dead-code", body, "(float[1,4,4,9] x) => (float[1,1,4,9] y)")
    assert "ReduceSum" in dumped
    assert "Conv" not in dumped


def test_pointwise_nodes_and_a_transpose_are_one_step(dump):
    body = "a = Transpose(x) b = Relu(a) y = Neg(b)"
    assert dump("lower", body, "(float[4,16] x) => (float[16,4] y)") == dedent("""\
        model "m"
        %0 = input f32[64] "x"
        %1 = output f32[64] "y"
        step 0 "y": map 4x16
            input %0 f32 vectors by 16x1
            t2 = max_or_nan(x, 0)
            t3 = -t2
            output %1 f32 by 1x4
        """)


def test_the_dump_of_the_search_is_the_schedule(dump, tmp_path):
    dumped = dump("search", "y = Softmax(x)")
    weft("compile", tmp_path / "m.onnx", "--gpu=l4", "--precision=fp16", "-o", tmp_path / "out")
    assert dumped == (tmp_path / "out/schedule.txt").read_text()


def test_a_wrong_stage_lists_the_right_ones():
    assert '"attention"' in refusal("compile", "m.onnx", "--dump-after=parsing", status=2)
