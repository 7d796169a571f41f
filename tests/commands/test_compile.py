import json
import re
import shutil
import signal
import subprocess
import time

import pytest

from tests.harness import (
    BUILD,
    CASES,
    ENVIRONMENT,
    PROGRAM,
    ROOT,
    refusal,
    save_model,
    snapshot,
    weft,
)

MODEL = CASES / "output_inside_fusion/model.onnx"


@pytest.fixture
def old_bundle(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle, tmp_path / "out")


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def model_names(folder):
    return [model["name"] for model in report_of(folder)["models"]]


def test_the_folder_and_the_summary(tmp_path):
    result = weft("compile", f"my net={MODEL}", "--gpu", "l4", "-o", f"{tmp_path}/out/")
    report = report_of(tmp_path / "out")
    assert set(snapshot(tmp_path / "out")) == {*report["files"], "models"}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (report["format_version"], report["gpu"], report["precision"]) == (1, "l4", "auto")
    predicted = report["predicted_us"]
    assert set(predicted) == {
        "fused",
        "sequential",
        "multi_stream",
        "stages",
        "grouped_streams",
        "branches",
        "lower_bound",
    }
    assert 0 < predicted["lower_bound"] <= predicted["fused"]
    assert 0 < report["kernel"]["registers"] <= 255
    assert (tmp_path / "out/kernel.ptx").read_text().count(".entry") == 1
    assert "auto precision" in result.stdout
    assert "x the emitted plan's time" in result.stdout


@pytest.mark.parametrize(
    "content", [None, b"", MODEL.read_bytes()[:500], b"not a model\n"], ids=range(4)
)
def test_a_bad_model_leaves_the_old_bundle(content, old_bundle, tmp_path):
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    before = snapshot(tmp_path)
    for folder in (old_bundle, tmp_path / "new"):
        assert "bad.onnx" in refusal("compile", MODEL, tmp_path / "bad.onnx", "-o", folder)
    assert "bad.onnx" in refusal("inspect", tmp_path / "bad.onnx")
    assert snapshot(tmp_path) == before


def test_a_shape_that_the_model_cannot_take(tiny_models, tmp_path):
    message = refusal(
        "compile", tiny_models["planar"], "--shape", "planar:x=1x4x8x12", "-o", tmp_path / "out"
    )
    assert "1x4x8x12" in message
    assert not snapshot(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "report.json", "kernel.cu", "models/mine.onnx"])
def test_a_folder_of_the_users_own_is_refused(name, tmp_path):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("{}")
    before = snapshot(tmp_path)
    assert "not part of a Weft bundle" in refusal("compile", MODEL, "-o", tmp_path / "out")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "models/mine.onnx", "gpu.yaml"])
def test_a_users_file_beside_a_bundle_is_refused(name, old_bundle, tmp_path):
    (old_bundle / name).write_text("mine")
    before = snapshot(tmp_path)
    assert name in refusal("compile", MODEL, "-o", old_bundle)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("target", ["file", "file/out", "absent/out", "dangling"])
def test_an_unwritable_folder_is_found_before_any_model_is_read(target, tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to("nothing")
    before = snapshot(tmp_path)
    assert refusal("compile", "absent.onnx", "-o", target, cwd=tmp_path).startswith(f"{target}: ")
    assert snapshot(tmp_path) == before


def test_recompiling_through_a_link_from_the_bundles_own_files(old_bundle, tmp_path):
    (tmp_path / "link").symlink_to(old_bundle)
    old_bundle.chmod(0o750)
    weft("compile", old_bundle / "models/pair.onnx", "-o", f"{tmp_path}/link/")
    schedule = (old_bundle / "schedule.txt").read_text()
    options = ["--schedule", old_bundle / "schedule.txt", "-o", old_bundle]
    weft("compile", old_bundle / "models/pair.onnx", *options)
    assert (old_bundle / "schedule.txt").read_text() == schedule
    assert (tmp_path / "link").is_symlink() and old_bundle.stat().st_mode & 0o777 == 0o750
    assert [path.name for path in (old_bundle / "models").iterdir()] == ["pair.onnx"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "out"]


def test_the_current_folder_stays_in_place(tiny_models, tmp_path):
    inode = tmp_path.stat().st_ino
    for name in ("pair", "packed"):
        weft("compile", tiny_models[name], "-o", ".", cwd=tmp_path)
        assert set(snapshot(tmp_path)) == {*report_of(tmp_path)["files"], "models"}
        assert model_names(tmp_path) == [name]
    assert tmp_path.stat().st_ino == inode


def paused_compile(folder, stage=b"", delay_s=0.0):
    """A compile that has begun its long work, stopped until it gets SIGCONT."""
    process = subprocess.Popen(
        [PROGRAM, "compile", MODEL, "-o", folder],
        stderr=subprocess.PIPE,
        env=ENVIRONMENT | {"WEFT_KERNEL_CACHE": ""},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stderr if stage in line)
    time.sleep(delay_s)
    process.send_signal(signal.SIGSTOP)
    return process


def resume(process):
    process.send_signal(signal.SIGCONT)
    return process.communicate(timeout=300)[1].decode()


@pytest.mark.parametrize("moment", [(), (b"compiling the kernel", 0.02)], ids=["early", "in NVRTC"])
def test_ctrl_c_leaves_the_old_bundle_and_no_litter(moment, old_bundle, tmp_path):
    before = snapshot(tmp_path)
    process = paused_compile(old_bundle, *moment)
    process.send_signal(signal.SIGINT)
    resume(process)
    assert process.returncode == -signal.SIGINT
    assert snapshot(tmp_path) == before


def test_a_file_saved_during_the_compile_is_kept(old_bundle):
    process = paused_compile(old_bundle)
    (old_bundle / "late.txt").write_text("mine")
    assert "late.txt" in resume(process)
    assert process.returncode == 1 and (old_bundle / "late.txt").read_text() == "mine"


def test_one_compile_at_a_time_and_a_killed_one_is_cleared(tiny_models, tmp_path):
    process = paused_compile(tmp_path / "out")
    try:
        assert "another weft compile" in refusal("compile", MODEL, "-o", tmp_path / "out")
    finally:
        process.kill()
        process.communicate()
    weft("compile", tiny_models["pair"], "-o", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_bundle_needs_neither_its_model_nor_its_gpu_file(tmp_path):
    description = (ROOT / "gpus/l4.yaml").read_text().replace("name: l4", "name: mine")
    (tmp_path / "mine.yaml").write_text(re.sub(r"sm_count: \d+", "sm_count: 7", description))
    shutil.copy(MODEL, tmp_path)
    weft("compile", "model.onnx", "--gpu", "mine.yaml", "-o", "out", cwd=tmp_path)
    (tmp_path / "mine.yaml").unlink()
    (tmp_path / "model.onnx").unlink()
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert "7 SMs" in weft("verify", moved, "--device", "virtual").stderr


def test_inspecting_a_model_and_a_bundle(tiny_bundle, tmp_path):
    model = save_model(
        tmp_path / "open.onnx",
        "(float[1,2,H,W] x) => (float[1,1,H,W] y) <float[1,2,1,1] w = {1, 2}>",
        "c = Conv(x, w) r = Relu(c) y = Relu(r)",
    )
    outline = weft("inspect", model)
    assert "--shape open:x=" in outline.stderr and "as stored" in outline.stdout
    text = " ".join(weft("inspect", model, "--shape", "open=1x2x5x7").stdout.split())
    assert "input x float32 1x2x5x7 output y float32 1x1x5x7" in text
    assert "Relu 2 Conv 1 2 weights in 1 tensor" in text

    text = " ".join(weft("inspect", tiny_bundle).stdout.split())
    assert "3 models in one kernel" in text and "input packed:x float16 1x8x12x3" in text


def test_an_installed_weft_works(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"], check=True)
    program = (tmp_path / "prefix").rename(tmp_path / "moved") / "bin/weft"
    options = {"program": program, "env": {"LD_LIBRARY_PATH": ""}}
    weft("compile", MODEL, "-o", tmp_path / "out", **options)
    assert "Verified" in weft("verify", tmp_path / "out", "--device", "virtual", **options).stdout
