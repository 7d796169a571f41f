"""The choice between the fused kernel and separate ones, and every command on the separate."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest

from tests.harness import ROOT, check_against_oracle, refusal, weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy

SHAPES = {"deep": (1, 16, 9, 9), "wide": (2, 4096)}


def write_models(folder, seed=0):
    deep = [node("Conv", "x w", "t0", pads=[1] * 4)]
    deep += [node("Conv", f"t{i} w", f"t{i + 1}", pads=[1] * 4) for i in range(7)]
    graphs = {
        "deep": ([*deep, node("Relu", "t7")], noise(16, 16, 3, 3, seed=seed) / 8),
        "wide": ([node("MatMul", "x w")], noise(4096, 16, seed=seed)),
    }
    for name, (nodes, weights) in graphs.items():
        onnx.save(make_model(nodes, {"x": SHAPES[name]}, {"w": weights}), folder / f"{name}.onnx")
    return [folder / f"{name}.onnx" for name in graphs]


def check(bundle, models, folder):
    feeds = {model: {"x": noise(*SHAPES[model.stem])} for model in models}
    return check_against_oracle(bundle, feeds, folder)[0]


def compile_to(folder, *words, plan=None):
    return weft("compile", *words, "--no-libraries", "-o", folder, plan=plan)


def report(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def separate(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("separate") / "out"
    said = compile_to(folder, *models, "--gpu=h100", plan="separate")
    assert said.stderr.count("compiling the kernel") == 1
    return folder


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    """Options for an A100 with dear launches, and for one with dear counters."""
    folder, text = tmp_path_factory.mktemp("gpus"), (ROOT / "gpus/a100.yaml").read_text()
    changes = {
        "dear_launches": {"graph_step_us": 30},
        "dear_counters": {"graph_step_us": 0.1, "l2_latency_cycles": 3000},
    }
    for name, values in changes.items():
        changed = text
        for key, value in {**values, "name": name}.items():
            changed, count = re.subn(rf"^{key}:.*", f"{key}: {value}", changed, flags=re.M)
            assert count == 1
        (folder / f"{name}.yaml").write_text(changed)
    return {name: f"--gpu={folder}/{name}.yaml" for name in changes}


def test_separate_kernels_match_onnx_runtime_and_pass_every_check(separate, models, tmp_path):
    check(separate, models, tmp_path)
    assert "every check on" in weft("verify", separate, "--device=virtual").stdout
    assert "Verified 1 output" in weft("verify", separate, "--only=wide").stdout
    assert re.search(r"^Plan: separate kernels .*as asked$", weft("inspect", separate).stdout, re.M)
    kept = report(separate)
    assert kept["plan"] == "separate" and kept["predicted_us"]["fused"] > 0
    finishes = [model["predicted_finish_us"] for model in kept["models"]]
    assert max(finishes) == kept["predicted_us"][kept["emitted"]]


def test_the_manifest_or_the_schedule_gives_the_same_bytes(separate, tmp_path):
    for words in [], ["--schedule", separate / "schedule.txt"]:
        compile_to(tmp_path / "out", separate / "bundle.yaml", *words)
        for file in "bundle.weft", "schedule.txt":
            assert (tmp_path / "out" / file).read_bytes() == (separate / file).read_bytes()
        assert report(tmp_path / "out")["predicted_us"] == report(separate)["predicted_us"]


@pytest.mark.parametrize(
    "plan, barriers", [("sequential early 1", ""), ("stages early 0", "barrier {last} after 4\n")]
)
def test_an_edited_plan_runs_as_written(plan, barriers, separate, models, tmp_path):
    compile_to(tmp_path / "ungrouped", separate / "bundle.yaml", "--without=groups")
    text = (tmp_path / "ungrouped/schedule.txt").read_text()
    text = re.sub(r"^barrier .*\n", "", text, flags=re.M)
    last = re.findall(r"^step (\d+)", text, re.M)[-1]
    text = re.sub(r"^separate .*", f"separate {plan}", text, flags=re.M)
    (tmp_path / "edited.txt").write_text(text + barriers.format(last=last))
    compile_to(tmp_path / "out", separate / "bundle.yaml", "--schedule", tmp_path / "edited.txt")
    check(tmp_path / "out", models, tmp_path)
    weft("report", tmp_path / "out", "--profile", "--device=virtual")
    page = (tmp_path / "out/report.html").read_text()
    analysis = json.loads(re.search(r'id="analysis"[^>]*>(.*?)</script>', page, re.S)[1])
    timeline = analysis["timelines"][0]
    assert (timeline["plan"], timeline["source"]) == (plan.split()[0], "simulated")
    step, _, _, ready, end = np.reshape(timeline["tasks"], (-1, 5)).T
    assert len(step) == sum(model["tasks"] for model in analysis["report"]["models"])
    assert ready[step == int(last)].min() >= end[step == 4].max() > 0


@pytest.mark.parametrize("gpu", ["a100", "h100"])
def test_branches_run_side_by_side(gpu, models, tmp_path):
    nodes, weights = [node("Conv", "x w", "stem", pads=[1] * 4)], {"w": noise(16, 16, 3, 3) / 8}
    for at, branch in enumerate("abc"):
        weights |= {f"{branch}w": noise(160, 16, 3, 3, seed=at) / 8}
        weights |= {f"{branch}v": noise(16, 160, 3, 3, seed=at) / 32}
        nodes += [node("Conv", f"stem {branch}w", f"{branch}1", pads=[1] * 4)]
        nodes += [node("Conv", f"{branch}1 {branch}v", branch, pads=[1] * 4)]
    nodes += [node("Concat", "a b c", axis=1)]
    forked, out = [tmp_path / "deep.onnx", models[1]], tmp_path / "out"
    onnx.save(make_model(nodes, {"x": SHAPES["deep"]}, weights), forked[0])
    compile_to(out, *forked, f"--gpu={gpu}", plan="separate")
    assert report(out)["emitted"] == "branches"
    check(out, forked, tmp_path)
    assert "every check on" in weft("verify", out, "--only=deep", "--device=virtual").stdout
    rows = json.loads(weft("bench", out, "--json", "--rows=grouped_streams").stdout)["rows"]
    times = {row["name"]: row["latency_us"] for row in rows}
    assert times["branches"] < times["grouped_streams"]  # simulated, so the same in every run
    said = weft("bench", out, "--rows=multi_stream").stdout
    medians = dict(re.findall(r"^  (\w+) +simulated +([\d.]+) us", said, re.MULTILINE))
    gain = re.search(r"The emitted plan, branches, runs at (.+)x the speed of multi_stream", said)
    expected = float(medians["multi_stream"]) / float(medians["branches"])
    assert float(gain[1]) == pytest.approx(expected, rel=0.02)


def test_refit_changes_one_model(separate, models, tmp_path):
    copy = shutil.copytree(separate, tmp_path / "out")
    before = check(copy, models, tmp_path)
    retrained = write_models(tmp_path, seed=1)[0]
    assert "compiling" not in weft("refit", copy, retrained).stderr
    after = check(copy, [retrained, models[1]], tmp_path)
    assert {name for name in before if (before[name] == after[name]).all()} == {"wide:y"}


def test_refit_refuses_an_edited_schedule(separate, models, tmp_path):
    schedule = shutil.copytree(separate, tmp_path / "out") / "schedule.txt"
    edited = re.sub(r"early (\d)", lambda it: f"early {1 - int(it[1])}", schedule.read_text())
    schedule.write_text(edited)
    assert "has been edited" in refusal("refit", tmp_path / "out", models[0])


def test_each_gpu_chooses_for_itself(models, gpus, tmp_path):
    said = compile_to(tmp_path / "out", *models, *gpus.values())
    assert said.stderr.count("compiling the kernel") == 2
    first, second = report(tmp_path / "out"), report(tmp_path / "out/gpus/dear_counters")
    assert (first["plan"], second["plan"]) == ("fused", "separate")
    for kept in first, second:
        times = kept["predicted_us"]
        assert times.pop("lower_bound") and times[kept["emitted"]] <= 1.02 * min(times.values())
        assert (
            kept["plan_reason"].startswith("predicted faster")
            and kept["plan_reason"] in said.stdout
        )
    for description in gpus.values():
        env = {"WEFT_VIRTUAL_GPU": description.removeprefix("--gpu=")}
        weft("verify", tmp_path / "out", "--device=virtual", env=env)


def test_bench_names_the_gpu_that_it_timed(models, tmp_path):
    compile_to(tmp_path / "out", models[0], "--gpu=a100", "--gpu=l4")
    options = "--device=virtual", "--rows=emitted", "--json"
    said = weft("bench", tmp_path / "out", *options, env={"WEFT_VIRTUAL_GPU": "l4"})
    assert json.loads(said.stdout)["gpu"] == "l4"


def test_goals_keep_the_fused_kernel(models, gpus, separate, tmp_path):
    out = tmp_path / "out"
    said = compile_to(out, *models, gpus["dear_counters"], "--priority=wide=1").stdout
    assert "Plan: the fused kernel, which alone heeds priorities" in said
    compile_to(out, *models, gpus["dear_counters"], "--without=resident")
    assert report(out)["plan"] == "fused" and "resident" not in (out / "schedule.txt").read_text()
    for goal in "--priority=wide=1", "--deadline=deep=1", "--max-sms=4", "--without=resident":
        assert "cannot heed" in refusal("compile", *models, goal, "-o", out, plan="separate")
    given = [*models, "--schedule", separate / "schedule.txt", "-o", out]
    assert "fused-schedule.txt" in refusal(
        "compile", *given, "--gpu=h100", "--max-sms=4", plan=None
    )
    assert "give --plan auto" in refusal("compile", *given, "--gpu=h100", plan="fused")
    assert "auto, fused or separate" in refusal("compile", *given, plan="fast", status=2)


def test_trials_let_the_device_choose(tiny_models, tmp_path):
    words = [tiny_models["pair"], "--gpu=h100", "--trials=1", "--device=virtual"]
    said = compile_to(tmp_path / "out", *words)
    times = re.findall(r"^weft: ([a-z_]+)(?:, with .*)?: ([\d.]+) us \(sim", said.stderr, re.M)
    assert [name for name, _ in times] == ["branches", "branches", "fused"]
    best, best_us = min(times, key=lambda it: float(it[1]))
    assert report(tmp_path / "out")["emitted"] == best
    assert f"faster in trials: {best_us} us" in said.stdout


def test_bench_has_every_row_and_names_the_emitted_one(separate):
    options = ["--json", "--rows", "sequential,multi_stream,stages"]
    result, kept = json.loads(weft("bench", separate, *options).stdout), report(separate)
    wanted = dict.fromkeys(["fused", *options[-1].split(","), kept["emitted"]])
    assert [row["name"] for row in result["rows"]] == list(wanted)
    assert result["emitted"] == kept["emitted"] != "fused"
    assert all(min(row["finishes_us"].values()) > 0 for row in result["rows"])
    table = weft("bench", separate, "--rows", "fused", "--runs", "0").stdout
    for name in "fused", kept["emitted"]:
        assert re.search(rf"{name} +predicted +{kept['predicted_us'][name]:.1f} us", table)
    assert re.search(rf"{kept['emitted']} +the emitted plan", table)
