"""weft bench: its rows, their sources, and what it refuses to compare."""

import json
import shutil
import sys

import onnx
import pytest

from tests.harness import refusal, snapshot, weft
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy

OWN = ["fused", "sequential", "multi_stream", "stages", "grouped_streams", "branches"]
OTHERS = ["cudnn", "cudnn_streams", "cudnn_graph", "cudnn_streams_graph"]
OTHERS += ["pytorch", "tensorrt", "onnxruntime", "tvm"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    deep = [
        node("Conv", "x w", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("GlobalAveragePool", "b"),
    ]
    wide = [node("MatMul", "x w")]
    models = {
        "deep": make_model(deep, {"x": (1, 16, 9, 9)}, {"w": noise(24, 16, 3, 3)}),
        "wide": make_model(wide, {"x": (2, 4096)}, {"w": noise(4096, 16)}),
    }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    weft("compile", *sorted(folder.glob("*.onnx")), "-o", folder / "out")
    return folder / "out"


def bench(bundle, *options, **settings):
    return json.loads(weft("bench", bundle, "--json", *options, **settings).stdout)


def fake_python(folder, body):
    """Stands in for the peers' Python. `job` is what the harness asked for."""
    script = folder / "python"
    prelude = "import json, sys, numpy\njob = json.load(open(sys.argv[3]))\n"
    script.write_text(f"#!{sys.executable}\n{prelude}{body}")
    script.chmod(0o755)
    return {"WEFT_PYTHON": str(script)}


def test_every_row_has_figures_or_a_reason(bundle):
    result = bench(bundle, "--runs", "2")
    rows = {row["name"]: row for row in result["rows"]}
    is_virtual = result["device"].startswith("Virtual GPU")
    assert list(rows)[: len(OWN)] == OWN and not result["failed"]
    assert sorted([*rows, *(row["name"] for row in result["skipped"])]) == sorted(OWN + OTHERS)
    assert all(row["reason"] for row in result["skipped"])
    for row in rows.values():
        assert (row["source"] != "measured") == is_virtual
        assert 0 < row["latency_us"] <= row["p99_us"] and 0 < row["error"] < 2e-3
        assert row["ratio"] == pytest.approx(row["latency_us"] / rows["fused"]["latency_us"], 1e-4)
    for name in OWN:
        assert rows[name]["device_bytes"] > 4096 * 16 * 2
        assert all(rows[name]["finishes_us"][model] > 0 for model in ("deep", "wide"))
    best = min((rows[name] for name in rows if name != "fused"), key=lambda row: row["latency_us"])
    assert result["headline"]["ratio"] == best["ratio"]


def test_prepared_rows_need_no_search_and_no_compile(bundle, tiny_bundle, tmp_path):
    cache = {"WEFT_KERNEL_CACHE": str(tmp_path / "kernels")}
    options = ("--rows", ",".join(OWN), "--plans", tmp_path / "plans")
    weft("bench", bundle, *options, "--prepare", "--device", "7", env=cache)
    prepared = snapshot(tmp_path)
    ran = weft("bench", bundle, *options, "--runs", "0", "--json", env=cache)
    assert [row["name"] for row in json.loads(ran.stdout)["rows"]] == OWN
    assert "tuning" not in ran.stderr and snapshot(tmp_path) == prepared
    assert "give --plans another folder" in refusal("bench", tiny_bundle, *options)
    no_cache = {"WEFT_KERNEL_CACHE": ""}
    assert "set that to a folder" in refusal("bench", bundle, "--prepare", env=no_cache, status=2)


def test_a_what_if_slows_the_fused_kernel_against_separate_ones(bundle):
    options = ("--rows", "sequential", "--device", "virtual")
    usual, changed = (bench(bundle, *options, *more)["rows"] for more in ((), ("--what-if",)))
    assert [row["what_if_us"] for row in usual] == [None, None]
    assert usual[0]["latency_us"] == changed[0]["latency_us"]
    fused, sequential = changed
    assert sequential["what_if_us"] / fused["what_if_us"] < 0.9 * sequential["ratio"]
    assert "--runs 0" in refusal("bench", bundle, "--what-if", "--runs", "0", status=2)


def test_without_runs_the_figures_are_the_reports_predictions(bundle):
    predicted = json.loads((bundle / "report.json").read_text())["predicted_us"]
    rows = bench(bundle, "--runs", "0", "--rows", "stages")["rows"]
    assert [(row["name"], row["source"], row["latency_us"]) for row in rows] == [
        (name, "predicted", predicted[name]) for name in ("fused", "stages")
    ]


ANSWER = """
import onnxruntime
for model in job["models"]:
    feed = {x["name"]: numpy.load(x["file"]) for x in model["inputs"]}
    (y,) = onnxruntime.InferenceSession(model["onnx"]).run(None, feed)
    numpy.save(model["outputs"][0]["file"], y * numpy.float32(SCALE))
print(json.dumps({"times_us": [10, 20, 30, 40, 1000]}))
"""


def test_figures_of_different_sources_are_never_divided(bundle, tmp_path):
    options = ["--rows", "tvm", "--device", "virtual"]
    env = fake_python(tmp_path, "SCALE = 1" + ANSWER)
    result = bench(bundle, *options, env=env)
    peer = result["rows"][1]
    assert (peer["source"], peer["ratio"], result["headline"]) == ("measured", None, None)
    assert (peer["latency_us"], peer["p99_us"]) == (30, pytest.approx(961.6))
    assert peer["spread"] == pytest.approx(20 / 30, 1e-4)
    assert "not comparable" in weft("bench", bundle, *options, env=env).stdout


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("SCALE = 1.1" + ANSWER, "off the CPU reference"),
        ("sys.exit('no licence')", "no licence"),
        ("print('hello')", "gave no times"),
    ],
)
def test_a_peer_that_is_wrong_or_broken_gets_no_time(body, reason, bundle, tmp_path):
    result = bench(bundle, "--rows", "tvm", env=fake_python(tmp_path, body))
    assert [row["name"] for row in result["rows"]] == ["fused"]
    assert reason in result["failed"][0]["reason"]


def test_a_wrong_output_of_our_own_fails_the_command(bundle, tmp_path):
    changed = shutil.copytree(bundle, tmp_path / "out")
    model = make_model([node("MatMul", "x w")], {"x": (2, 4096)}, {"w": noise(4096, 16, seed=1)})
    onnx.save(model, changed / "models/wide.onnx")
    result = weft("bench", changed, "--rows", "fused", status=1)
    assert "row fused failed: output wide:y is off" in result.stderr


def test_misuse(bundle):
    assert 'no row "fast"' in refusal("bench", bundle, "--rows", "fused,fast", status=2)
    assert "takes no value" in refusal("bench", bundle, "--json=1", status=2)
