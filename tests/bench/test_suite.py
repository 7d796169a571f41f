"""The suite: its models, its results file, and the page drawn from that."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.suite import page, results
from models.light import miniatures
from models.noise import draw_weights, noise
from models.skeleton import write_skeleton
from tests.harness import ROOT


def suite(*arguments, status=0):
    command = [sys.executable, "-m", "bench.suite", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stderr


def test_noise_is_standard_and_depends_on_seed_and_name():
    first, *others = (noise(*key, (100_001,)) for key in ((0, "a"), (1, "a"), (0, "b")))
    assert abs(first.mean()) < 0.01 and abs(first.std() - 1) < 0.01
    assert all(abs(np.mean(first * other)) < 0.01 for other in others)


def test_a_skeleton_is_small_and_grows_back_into_its_model(tmp_path):
    def model():
        built = miniatures.classifier()
        trained = built.graph.initializer[0]  # one weight that no seed explains
        trained.raw_data = trained.raw_data[:-4] + np.float32(0.5).tobytes()
        return built

    skeleton = tmp_path / "m.onnx"
    write_skeleton(model(), skeleton)
    assert skeleton.stat().st_size < model().ByteSize() / 4
    (tmp_path / "whole").mkdir()
    whole = onnx.load(draw_weights(skeleton, tmp_path / "whole"))
    for pair in zip(whole.graph.initializer, model().graph.initializer, strict=True):
        np.testing.assert_allclose(*map(numpy_helper.to_array, pair), rtol=1e-6)


def test_the_page_shows_the_committed_results():
    assert page.results_text(results.load(ROOT)) in (ROOT / page.PAGE).read_text(), "make redraw"


def test_a_table_holds_one_source_and_the_gain_over_the_best_rival():
    times_us = {"fused": 100, "sequential": 300, "cudnn_graph": 150, "pytorch": 200}
    rows = [
        {"name": name, "latency_us": us, "ratio": us / 100, "source": "measured"}
        for name, us in times_us.items()
    ]
    rows.append({"name": "stages", "latency_us": 50, "ratio": None, "source": "predicted"})
    tables = []
    results.record(tables, "h100", "NVIDIA H100", "mobile", rows, "build")
    text = page.results_text(tables)
    assert "| `mobile` | **100** | 300 | 150 | 200 | 1.50× |" in text
    assert "**Never measured:** `multi_stream`, `stages`, `grouped_streams`, `branches`," in text
    assert "**measured** on NVIDIA H100" in text


def test_a_table_has_means_the_emitted_plan_and_the_what_if():
    tables = []
    for bundle, other_us, emitted in [("mobile", 50, "multi_stream"), ("mixed", 800, "fused")]:
        times_us = {"fused": (100, 200), "sequential": (300, 100), "multi_stream": (other_us, 400)}
        rows = [
            {
                "name": name,
                "latency_us": us,
                "what_if_us": changed,
                "ratio": us / 100,
                "source": "simulated",
            }
            for name, (us, changed) in times_us.items()
        ]
        for name in (bundle, f"{bundle}-batch8"):
            results.record(tables, "h100", None, name, rows, "build", emitted)
    text = page.results_text(tables)
    assert "| `mobile` | 100 | 300 | **50** | 1.00× | 1.00× |" in text
    assert "| `mixed` | **100** | 300 | 800 | 8.00× | 2.00× |" in text
    assert "| Geometric mean of 2 |  |  |  | 2.83× | 1.41× |" in text


def simulated_rows(**times_us):
    return [
        {"name": name, "latency_us": us, "ratio": us / times_us["fused"], "source": "simulated"}
        for name, us in times_us.items()
    ]


def test_gpus_with_one_bundle_share_a_table():
    tables = []
    for gpu, bundle in [("t4", "mobile"), ("a40", "mixed"), ("l4", "mobile"), ("l4", "mixed")]:
        results.record(tables, gpu, None, bundle, simulated_rows(fused=10, multi_stream=15), "b")
    text = page.results_text(tables)
    assert [line for line in text.splitlines() if "###" in line] == [
        "### l4, simulated",
        "### Other GPUs, simulated",
    ]
    assert "| a40 | `mixed` | **10** | 15 | 1.50× |" in text


def test_the_gain_is_broken_down_over_the_bundles_with_every_row():
    tables = []
    for bundle, rows in {
        "mobile": simulated_rows(fused=400, multi_stream=800, grouped_streams=200, branches=100),
        "mixed": simulated_rows(fused=200, multi_stream=200, grouped_streams=200, branches=100),
        "camera": simulated_rows(fused=1, multi_stream=1000),
    }.items():
        results.record(tables, "l4", None, bundle, rows, "build")
    assert "| l4, simulated | 2 | 2.00× | 2.00× | 0.71× |" in page.results_text(tables)


@pytest.mark.slow
def test_processes_share_the_cells_and_lose_none(checkout, tmp_path):
    write_skeleton(miniatures.segmenter(), tmp_path / "resnet50.onnx")
    options = ("--gpu", "l4", "--gpu", "a40", "--models", tmp_path, "--root", checkout)
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda _: suite("sweep-1", "--predicted", "--resume", *options), "ab"))
    assert "".join(said).count("== sweep-1") == 2
    assert [table["gpu"] for table in results.load(checkout)] == ["a40", "l4"]


@pytest.mark.slow
def test_running_survives_a_failure_and_resumes(checkout, tmp_path):
    write_skeleton(miniatures.segmenter(), tmp_path / "resnet50.onnx")
    write_skeleton(miniatures.segmenter(), tmp_path / "mobilenet_v2.onnx")
    (tmp_path / "mobilenet_v2.onnx").write_text("damaged")
    options = ("--predicted", "--gpu", "l4", "--models", tmp_path, "--root", checkout)
    assert "older results: sweep-2" in suite("sweep-[12]", *options, status=1)

    (table,) = results.load(checkout)
    assert (table["gpu"], table["source"], list(table["bundles"])) == (
        "l4",
        "predicted",
        ["sweep-1"],
    )
    text = (checkout / page.PAGE).read_text()
    assert "No row has been measured on hardware" in text and "| `sweep-1` |" in text
    assert "l4, predicted" in "".join(ElementTree.parse(checkout / page.CHART).getroot().itertext())

    assert "sweep-1" not in suite("sweep-1", "--resume", *options)
    assert "there are resnets-3" in suite("nothing", status=2)
