"""Every model in tests/cases, against the outputs recorded with it, as its README judges them."""

import numpy as np
import onnx
import pytest

from tests.harness import CASES, TOLERANCE, assert_close, load_pb, some_of, weft

pytestmark = pytest.mark.lengthy

NAMES = sorted(path.parent.name for path in CASES.glob("*/model.onnx"))
CORNERS, ROUNDING, _ = (CASES / "README.md").read_text().split("\n## ")[1:]
NEED_SAMPLES = ["overflow_behind_a_limit", "underflow_small_inputs"]


def judge(case, actual, expected):
    if case == "nonzero_score_filter":
        actual = actual[: len(expected)]
    assert_close(actual, expected, case, 2e-3 if f"`{case}`" in CORNERS else TOLERANCE)
    if case == "box_decode_corners":
        assert np.abs(actual - expected).max() <= 0.25
    if case in ("qdq_int32_bias", "qlinear_contrib_operators"):
        steps = np.rint(np.abs(actual - expected) / 0.02)
        assert steps.max() <= 1 and steps.mean() <= 0.02


def run_case(case, folder, *options, status=0):
    model, data = CASES / case / "model.onnx", CASES / case / "test_data_set_0"
    graph = onnx.load(model).graph
    inputs = [f"--input=model:{x.name}={data}/input_{i}.pb" for i, x in enumerate(graph.input)]
    outputs = [
        f"--output=model:{y.name}={folder}/output_{i}.pb" for i, y in enumerate(graph.output)
    ]
    weft("compile", model, "-o", folder / "out", "--no-libraries", *options)
    return weft("run", folder / "out", *inputs, *outputs, status=status)


def judge_outputs(case, folder):
    for recorded in (CASES / case / "test_data_set_0").glob("output_*.pb"):
        judge(case, load_pb(folder / recorded.name), load_pb(recorded))


def verify(case, folder, status=0):
    data = CASES / case / "test_data_set_0"
    assert "seeded" not in weft("verify", folder / "out", "--inputs", data, status=status).stderr


@pytest.mark.parametrize("case", NAMES)
def test_case(case, tmp_path):
    ran = run_case(case, tmp_path, status=[0, 1] if case in NEED_SAMPLES else 0)
    if ran.returncode:
        assert "--samples" in ran.stderr
    else:
        judge_outputs(case, tmp_path)
        verify(case, tmp_path)


@pytest.mark.parametrize("case", some_of(NEED_SAMPLES, NEED_SAMPLES[0]))
def test_case_with_its_data_as_samples(case, tmp_path):
    run_case(case, tmp_path, "--samples", CASES / case)
    judge_outputs(case, tmp_path)
    verify(case, tmp_path)


@pytest.mark.parametrize("case", [name for name in NAMES if f"`{name}`" in ROUNDING])
def test_verify_fails_what_fp16_gets_wrong_or_stops_at(case, tmp_path):
    stopped = run_case(case, tmp_path, "--precision=fp16", status=[0, 1]).returncode
    try:
        assert not stopped
        judge_outputs(case, tmp_path)
    except AssertionError:
        verify(case, tmp_path, status=1)
    else:
        verify(case, tmp_path)
