"""Groups of steps, in schedules written by hand, against ONNX Runtime with every check on."""

import json
import os
import re
from random import Random

import numpy as np
import onnx
import pytest

from tests.codegen import group_cases
from tests.codegen.group_cases import FORMS, block, stacked
from tests.harness import assert_close, launch, oracle, refusal, weft

pytestmark = pytest.mark.lengthy

OPTIONS = "--gpu=a100", "--precision=fp16", "--no-libraries"
HEADS = {
    "fused": ("kernel warps 4 blocks_per_sm 1", "strips 1"),
    "separate": ("separate branches early 0", "kernel warps 8 blocks_per_sm 1"),
}
# The methods that the search gives a fused kernel.
GENERIC = {name: it for name, it in FORMS.items() if "specialized" not in it.tiling}


def spelt(tiling, plan):
    can_specialize = not tiling.startswith(("scaled_gather", "soft_argmax"))
    is_specialized = can_specialize and (plan == "separate" or "specialized" in tiling)
    if plan == "separate":  # its blocks have twice the warps
        tiling = re.sub(r"(warps \dx\dx)(\d)", lambda it: f"{it[1]}{2 * int(it[2])}", tiling)
    tile, _, splits = tiling.replace(" specialized", "").partition(" splits ")
    return f"{tile}{' specialized' * is_specialized} splits {splits or 1}"


def write_schedule(cases, folder, plan):
    """Returns the words that compile it."""
    paths = [folder / f"{name}.onnx" for name in cases]
    for path, case in zip(paths, cases.values(), strict=True):
        onnx.save(case.model, path)
    found = weft("compile", *paths, *OPTIONS, "--without=groups", "--dump-after=search").stdout
    warps = "2x2x2" if plan == "separate" else "2x2x1"
    usual = {"matmul": f"gather tile 32x32 warps {warps} stages 2", "reduce": "tile 1x8"}
    head, tail = HEADS[plan]
    lines = ["weft-schedule 5", head]
    for case, listing in zip(cases.values(), found.split("# Model")[1:], strict=True):
        steps = re.findall(r'^(step \d+ (\w+) \S+).*# "(.*)"', listing, re.M)
        tilings = [f"{usual.get(kind, 'tile 16x16')} splits 1 {tail}" for _, kind, _ in steps]
        end = 1 + max(at for at, step in enumerate(steps) if re.fullmatch(case.last, step[2]))
        tilings[end - case.steps : end] = ["grouped"] * case.steps
        tilings[end - 1] = f"{spelt(case.tiling, plan)} {tail}"
        lines += [f"{step[0]} {tiling}" for step, tiling in zip(steps, tilings, strict=True)]
    (folder / "s.txt").write_text("\n".join(lines))
    return "compile", *paths, *OPTIONS, "--plan=auto", "--schedule", folder / "s.txt", "-o"


def check(cases, folder, plan):
    words = write_schedule(cases, folder, plan)
    weft(*words, folder / "out")
    inputs = {f"{name}:x": case.feed["x"] for name, case in cases.items()}
    outputs = launch(folder / "out", inputs, [f"{name}:y" for name in cases], folder, checks=True)
    for name, case in cases.items():
        expected = oracle(folder / f"{name}.onnx", case.feed)["y"]
        assert_close(outputs[f"{name}:y"], expected, f"{name}, {case.tiling}", 2e-3)
    return words


@pytest.mark.parametrize("seed", range(int(os.environ.get("WEFT_TEST_SEEDS", "1"))))
@pytest.mark.parametrize("plan", HEADS)
def test_random_groups(plan, seed, tmp_path):
    random = Random(f"{plan} {seed}")
    makers = [group_cases.random_block, group_cases.random_gate] * 7
    if plan == "separate":
        makers[2:] = [group_cases.random_stack, group_cases.random_row_wise] * 3
    makers += [group_cases.random_scaling, group_cases.random_sides]
    check({f"m{at}": make(random) for at, make in enumerate(makers)}, tmp_path, plan)


@pytest.mark.parametrize("plan", HEADS)
def test_every_form_of_group(plan, tmp_path):
    cases = FORMS if plan == "separate" else GENERIC | {"pair": FORMS["pair"]}
    words = check(cases, tmp_path, plan)
    written = (tmp_path / "out/schedule.txt").read_text()
    assert len(re.findall(r" grouped .*\n.* tile ", written)) == len(cases)
    assert not re.search(r'^slot .*"expanded"', written, re.M)
    kernels = json.loads((tmp_path / "out/report.json").read_text())["kernel"]["count"]
    assert kernels == (1 if plan == "fused" else written.count(" splits "))
    (tmp_path / "s.txt").write_text(written)
    weft(*words, tmp_path / "again")
    assert (tmp_path / "again/schedule.txt").read_text() == written


def test_an_infinity_spoils_only_the_windows_of_a_stem_that_hold_it(tmp_path):
    case = stacked((1, 3, 12, 16), [(16, 3, 2, 1)], "16x16", converts=True, is_output=True)
    case.feed["x"][0, 1, 5, 6] = np.inf
    weft(*write_schedule({"m": case}, tmp_path, "separate"), tmp_path / "out")
    actual = launch(tmp_path / "out", {"m:x": case.feed["x"]}, ["m:y"], tmp_path)["m:y"]
    expected = oracle(tmp_path / "m.onnx", case.feed)["y"]
    assert 0 < np.isinf(expected).sum() < expected.size
    np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize("plan", HEADS)
def test_an_overflow_inside_a_group_names_its_own_node(plan, tmp_path):
    case = block((1, 16, 4, 4), 32, "16x16", gain=1000)
    weft(*write_schedule({"m": case}, tmp_path, plan), tmp_path / "out")
    np.save(tmp_path / "x.npy", 200 * case.feed["x"])
    said = weft("run", tmp_path / "out", f"--input=m={tmp_path}/x.npy", status=1).stderr
    assert re.search(r'node "(expanded|wide)" of model "m" overflows', said)


def test_mistakes_in_a_group_are_named(tmp_path):
    words = write_schedule({"m": FORMS["residual"]}, tmp_path, "separate")
    schedule = (tmp_path / "s.txt").read_text()
    for old, new, message in [
        ("33x32", "34x32", "whole rows of one image"),
        ("33x32", "44x32", "whole rows of one image"),
        ("33x32", "33x24", "a multiple of 16"),
        ("specialized splits 1", "specialized splits 1 flagged", "several splits"),
        ("bottleneck", "gather", "cannot run this group; use bottleneck"),
        ("branches", "multi_stream", "has no groups"),
        (r"(step 1 \S+ \S+).*", r"\1 grouped", "no tile method can run these steps"),
        (r"(step 5 \S+ \S+).*", r"\1 grouped", "no step follows it"),
        (r"(step 1 .* tile \S+)", r"\1 width 4", "has no width"),
    ]:
        (tmp_path / "s.txt").write_text(re.sub(old, new, schedule, count=1))
        assert message in refusal(*words, tmp_path / "out"), new


@pytest.mark.parametrize("plan", HEADS)
def test_the_search_groups_unless_it_is_told_not_to(plan, tmp_path):
    onnx.save(block((1, 24, 28, 28), 144, "", end="add").model, tmp_path / "m.onnx")
    words = "compile", tmp_path / "m.onnx", *OPTIONS, "--dump-after=search"
    assert " bottleneck " in weft(*words, plan=plan).stdout
    assert "grouped" not in weft(*words, "--without=groups", plan=plan).stdout


@pytest.mark.parametrize("plan", HEADS)
def test_a_group_is_kept_when_another_step_is_lowered_otherwise(plan, tmp_path):
    cases = {"m": FORMS["residual"], "n": FORMS["strided"]}
    words = write_schedule(cases, tmp_path, plan)
    said = weft(*words[:-1], "--precision=n=fp32", "-o", tmp_path / "out").stderr
    assert "searched again" in said
    [kept] = re.findall("bottleneck .* splits", (tmp_path / "out/schedule.txt").read_text())
    assert kept.startswith("bottleneck tile 33x32 width 4")
    weft("verify", tmp_path / "out")


def test_trials_record_a_group_and_a_report_profiles_it(tmp_path):
    onnx.save(block((1, 24, 28, 28), 144, "", end="add").model, tmp_path / "m.onnx")
    tuning = "--trials=2", "--device=virtual", "--records", tmp_path / "r.sqlite"
    weft("compile", tmp_path / "m.onnx", *OPTIONS, *tuning, "-o", tmp_path / "out")
    assert "bottleneck" in weft("records", "--records", tmp_path / "r.sqlite").stdout
    weft("report", tmp_path / "out", "--profile", "--device=virtual")
    assert re.search('"earlier_steps": ?[12]', (tmp_path / "out/report.html").read_text())
