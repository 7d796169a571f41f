"""The GPU check: packed, unpacked in an empty folder, rehearsed on the virtual GPU, and folded."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from bench.kit.arrival import jobs, stalls
from bench.kit.arrival.steps import Journal
from bench.kit.fold import fold
from bench.suite import results
from tests.harness import BUILD, ROOT, snapshot, weft
from tests.pictures import DEEP_FILES

# Only the release build is packed.
pytestmark = pytest.mark.slow

DESCRIPTION = (ROOT / "gpus/h100.yaml").read_text()


def constants(description):
    return {key: float(value) for key, value in re.findall(r"(?m)^(\w+): *([\d.]+)", description)}


@pytest.fixture(scope="module")
def archive(tmp_path_factory, require):
    require(shutil.which("patchelf"), "patchelf")
    path = tmp_path_factory.mktemp("packed") / "kit.tar.gz"
    subprocess.run(
        [sys.executable, "-m", "bench.kit.pack", "--small", "-o", path], cwd=ROOT, check=True
    )
    return path


def unpack(archive, folder):
    """Returns a function that runs the check there: on a Python that has only NumPy, with NVRTC
    where a wheel would have it, with no programs on the PATH, and with no network if the system
    lets us take it away."""
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    site = folder / "site-packages"
    (site / "nvidia/cu13").mkdir(parents=True)
    nvrtc = re.search(r"libnvrtc\S* => (\S+)", subprocess.getoutput(f"ldd '{BUILD}/bin/weft'"))[1]
    (site / "nvidia/cu13/lib").symlink_to(Path(nvrtc).parent)
    for package in Path(np.__file__).parent.parent.glob("numpy*"):
        (site / package.name).symlink_to(package)
    offline = [shutil.which("unshare"), "--map-root-user", "--net"]
    if not offline[0] or subprocess.run([*offline, "true"]).returncode:
        offline = []

    def check(*arguments, status=0, **variables):
        command = [*offline, sys.executable, "-S", "weft-gpu-check/check.py", *arguments]
        variables |= {"PYTHONPATH": str(site), "PATH": str(folder)}
        variables.setdefault("WEFT_SEARCH_EFFORT", "10")
        variables.setdefault("WEFT_KERNEL_CACHE", os.environ.get("WEFT_KERNEL_CACHE", ""))
        result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return check


@pytest.fixture(scope="module")
def rehearsal(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    check = unpack(archive, folder)
    check = partial(check, WEFT_KERNEL_CACHE="", WEFT_CUDNN_LIBRARY=str(folder / "libcudnn.so.9"))
    check("--device", "virtual")
    return check, folder


def steps_in(path):
    return json.loads(path.read_text())["steps"]


def statuses(steps):
    return {name: step["status"] for name, step in steps.items()}


def test_the_kit_reads_pictures_with_its_own_libraries(rehearsal, picture_bundle, tmp_path):
    kit = rehearsal[1] / "weft-gpu-check"
    (tmp_path / "p.png").write_bytes(DEEP_FILES["colour.png"][0])
    nvrtc = rehearsal[1] / "site-packages/nvidia/cu13/lib"
    variables = {"LD_LIBRARY_PATH": str(nvrtc), "LD_DEBUG": "libs"}
    words = "run", picture_bundle, f"--input=colour={tmp_path}/p.png"
    log = weft(*words, program=kit / "bin/weft", env=variables).stderr
    loaded = re.findall(r"calling init: (\S*(?:png|Magick)[^/\s]*)\n", log)
    assert len(loaded) >= 4 and all(path.startswith(str(kit)) for path in loaded), loaded


@pytest.fixture
def result(rehearsal):
    return json.loads((rehearsal[1] / "gpu-check.json").read_text())


def test_every_step_passes_but_those_that_need_hardware(result):
    steps = result["steps"]
    others = {name: step["status"] for name, step in steps.items() if step["status"] != "passed"}
    sanitised = [f"{tool}check small" for tool in ("mem", "race", "sync", "init")]
    rivals = ["cudnn small", "peers small", "stalls small"]
    assert others == dict.fromkeys([*sanitised, "memcheck small-separate", *rivals], "skipped")
    assert steps["compile small"]["searched"] == "when packed"
    assert steps["compile small"]["processor_s"] > 0.5
    assert "tuning" not in steps["prepare plans small"]["log"] + steps["plans small"]["log"]
    assert steps["compile small-separate"]["data"]["plan"] == "separate"
    assert "every check on" in steps["verify small"]["log"]
    assert steps["soak small"]["data"]["launches"] == 6
    assert [row["name"] for row in steps["plans small"]["data"]["rows"]] == list(results.OWN_PLANS)
    assert [row["name"] for row in steps["peers small"]["data"]["skipped"]] == list(results.PEERS)


def test_a_fault_in_wgmma_costs_only_its_own_step(archive, result, tmp_path):
    assert result["steps"]["verify wgmma"]["status"] == "passed"
    check = unpack(archive, tmp_path)
    workshop = tmp_path / "weft-gpu-check/bench/kit/arrival/workshop.py"
    workshop.write_text(workshop.read_text().replace("stages 4", "stages 99"))
    assert "go on without wgmma" in check("--device", "virtual", "verify small", status=1)
    steps = statuses(steps_in(tmp_path / "gpu-check.json"))
    assert (steps["compile wgmma"], steps["verify small"]) == ("failed", "passed")
    (used,) = tmp_path.glob("weft-gpu-check/work/*/h100-fallback/small/gpu.yaml")
    assert "wgmma_flop_per_sm_cycle: 0" in used.read_text()


def test_every_constant_is_asked_for_or_measured(result):
    asked, timed = (result["steps"][step]["data"]["constants"] for step in ("describe", "measure"))
    from_the_curve = {"first_instruction_cache_kib", "instruction_cache_kib"}
    assert set(asked | timed) | from_the_curve >= set(constants(DESCRIPTION))
    assert asked.items() <= constants(DESCRIPTION).items()
    # The virtual GPU acts out the description. A rehearsal is too short for the whole GPU's rates.
    for key in timed.keys() & constants(DESCRIPTION).keys() - {"clock_mhz", "l2_gb_per_s"}:
        assert timed[key] == pytest.approx(constants(DESCRIPTION)[key], rel=0.3), key


def test_links_branches_and_code_size_are_measured(result):
    timed, curves = (result["steps"]["measure"]["data"][key] for key in ("constants", "curves"))
    assert 0 < timed["dependent_launch_us"] < timed["early_step_us"] < timed["graph_step_us"]
    hops = [
        timed[f"{way}_us"] for way in ("flag_in_data_hop", "release_hop", "release_hop_with_data")
    ]
    assert 0.1 < hops[0] < hops[1] < hops[2] < 2
    for curve in (curves["step_us_by_branches"], curves["joined_step_us_by_branches"]):
        assert curve["1"] == pytest.approx(timed["graph_step_us"], rel=0.2)
        assert curve["1"] <= curve["8"] < 4 * curve["1"]  # so they do run side by side
    for curve in (curves[f"{who}instruction_cycles_by_loop_kib"] for who in ("", "all_sms_")):
        assert 1 <= curve["16"] < 3 and 1 <= curve["512"] < 30


def test_the_probes_run_on_a_t4_and_the_long_loop_is_as_long_as_it_claims(tmp_path):
    variables = {"WEFT_VIRTUAL_GPU": "t4", "WEFT_KERNEL_CACHE": str(tmp_path)}
    variables["WEFT_VIRTUAL_LIBRARY"] = str(BUILD / "lib/libweft_virtual.so")
    ran = weft("measure", "--device", "virtual", program=BUILD / "bin/weft-check", env=variables)
    found = json.loads(ran.stdout)
    assert not found["failed"] and "dependent_launch_us" not in found["constants"]
    described = constants((ROOT / "gpus/t4.yaml").read_text())
    for key in ("mma_flop_per_sm_cycle", "mma_latency_cycles"):
        assert found["constants"][key] == pytest.approx(described[key], rel=0.1)

    entry = next(tmp_path.iterdir()).read_bytes()
    (tmp_path / "cubin").write_bytes(entry[entry.index(b"\x7fELF") :])
    sections = subprocess.getoutput(f"readelf -SW '{tmp_path}/cubin'")
    size = re.search(r" \.text\.long_loop +PROGBITS +\w+ \w+ (\w+)", sections)[1]
    assert int(size, 16) == pytest.approx(512 << 10, rel=0.01)


def test_a_missing_cudnn_is_named_and_resume_tries_again_without_compiling(rehearsal, result):
    check, folder = rehearsal
    step = result["steps"]["cudnn small"]
    assert step["status"] == "skipped" and "there is no libcudnn" in step["reason"]
    assert [row["name"] for row in step["data"]["rows"]] == ["fused"]

    kernels = snapshot(next(folder.glob("weft-gpu-check/work/*/kernels")))
    (folder / "libcudnn.so.9").touch()
    again = shutil.copy(folder / "gpu-check.json", folder / "again.json")
    words = "--device", "virtual", "--resume", "-o", again, "cudnn *"
    said = check(*words)
    assert "cannot run on the virtual GPU" in steps_in(again)["cudnn small"]["reason"]
    assert "compile" not in said and "prepare" not in said
    assert snapshot(next(folder.glob("weft-gpu-check/work/*/kernels"))) == kernels


STAND_IN_PYTHON = """#!{python}
import json, os, sys, time
time.sleep(float(os.environ.get("DAWDLE_S", 0)))
if sys.argv[2] in os.environ["HAS"]:
    os.environ["PYTHONPATH"] = {site!r}
    os.execv(sys.executable, [sys.executable, sys.argv[1], "onnxruntime", sys.argv[3], "--cpu"])
print(json.dumps({{"skipped": "it is not installed"}}))
"""


def test_an_overrun_and_a_skipped_row_are_named_and_resume_tries_again(rehearsal, tmp_path):
    check, folder = rehearsal
    python, output = tmp_path / "python", tmp_path / "result.json"
    site = str(Path(np.__file__).parent.parent)
    python.write_text(STAND_IN_PYTHON.format(python=sys.executable, site=site))
    python.chmod(0o755)

    def take(*words, **variables):
        words = "--device", "virtual", "--resume", "-o", output, "peers *", *words
        said = check(*words, WEFT_PYTHON=str(python), **variables)
        return steps_in(output)["peers small"], said

    step, said = take("--step-seconds", "2", HAS="", DAWDLE_S="600")
    assert step["status"] == "overran" and "stopped after 2 s" in step["reason"]
    assert "overran: peers small" in said and "hung" not in said
    assert steps_in(output)["compile small"]["is_from_earlier_run"]

    step, said = take(HAS="onnxruntime")
    assert step["status"] == "partial" and "partial: peers small" in said
    assert step["reason"] == "pytorch, tensorrt, tvm: it is not installed"

    step, _ = take(HAS=" ".join(results.PEERS))
    assert step["status"] == "passed" and len(step["data"]["rows"]) == 5


@pytest.mark.exhaustive
def test_preparing_needs_no_gpu_and_a_schedule_that_does_not_fit_is_searched_again(
    archive, tmp_path
):
    check = unpack(archive, tmp_path)
    kit = tmp_path / "weft-gpu-check"
    manifest = json.loads((kit / "manifest.json").read_text())
    manifest["bundles"]["mobile"] = manifest["bundles"]["small"]
    (kit / "manifest.json").write_text(json.dumps(manifest))
    shutil.copytree(kit / "schedules/h100/small", kit / "schedules/h100/mobile")
    (kit / "schedules/h100/small/fused-schedule.txt").write_text("of other models")
    (kit / "work/other-programs").mkdir(parents=True)
    assert "takes one of a100" in check("--prepare", "../h100", status=1)

    check("--prepare", "h100", "peers mobile", "verify small")
    (work,) = kit.glob("work/*")
    steps = steps_in(work / "prepared.json")
    assert set(statuses(steps).values()) == {"passed"}
    assert {name: step["searched"] for name, step in steps.items() if "searched" in step} == {
        "compile mobile": "when packed",
        "compile mobile-fused": "when packed",
        "compile small": "here",
    }
    names = check("nothing", status=1).partition("there are ")[2].split(", ")
    assert names[:3] == ["measure", "verify mobile", "cudnn mobile"]


def test_jobs_run_side_by_side_but_after_those_that_they_need(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "worker_count", lambda: 2)
    journal, both = Journal(tmp_path / "result.json", {}, 600, False), threading.Barrier(2)
    planned = [
        jobs.Planned("a", 60, lambda _: both.wait(30)),
        jobs.Planned("after a", 60, lambda _: journal.steps["a"], needs=("a",)),
        jobs.Planned("b", 60, lambda _: both.wait(30)),
    ]
    with jobs.Jobs(journal, planned) as running:
        running.wait_for(["after a"])
        assert journal.status("after a") == "passed"
    assert statuses(journal.steps) == dict.fromkeys(("a", "after a", "b"), "passed")


def test_the_programs_need_only_the_c_library_and_nvrtc_of_the_host(rehearsal):
    kit = rehearsal[1] / "weft-gpu-check"
    for program in kit.glob("bin/*"):
        listing = subprocess.getoutput(f"ldd '{program}'")
        for name, path in re.findall(r"(\S+) => (\S+)", listing):
            assert path.startswith(str(kit)) or "nvrtc" in name or (kit / "libc" / name).exists()


def test_an_earlier_result_is_kept(rehearsal, result):
    check, _ = rehearsal
    assert "--resume" in check("--device", "virtual", status=1)
    assert "another kit or device" in check("--resume", status=1)
    assert "measure" not in check("--device", "virtual", "--resume", "measure")
    assert "there are measure, verify" in check("nothing", "-o", "other.json", status=1)


def test_a_host_too_old_for_the_programs_and_a_step_that_fails(archive, tmp_path):
    check = unpack(archive, tmp_path)
    kit = tmp_path / "weft-gpu-check"
    subprocess.run(["patchelf", "--add-needed", "libnewer.so", kit / "bin/weft"], check=True)
    (kit / "skeletons/segmenter.json").write_text("damaged")
    check("--device", "virtual", "verify *", status=1)
    steps = json.loads((tmp_path / "gpu-check.json").read_text())["steps"]
    assert steps["host"]["data"]["programs"] == "bin-own-libc"
    assert {name: step["status"] for name, step in steps.items()} == {
        **dict.fromkeys(("host", "describe", "compile wgmma", "verify wgmma"), "passed"),
        **dict.fromkeys(("compile small", "compile small-separate"), "failed"),
        **dict.fromkeys(("verify small", "verify small-separate"), "skipped"),
    }


STAND_IN_SANITIZER = """#!/bin/sh
tool=$2
shift 6
case $tool in
racecheck) echo "========= RACECHECK SUMMARY: 1 hazard displayed"; exit 1 ;;
synccheck) echo "========= Error: Device not supported."; exit 1 ;;
initcheck) kill -ABRT $$ ;;
esac
exec "$@"
"""


STAND_IN_NCU = """#!/bin/sh
case "$*" in *"--clock-control none"*no_instruction*) ;; *) exit 9 ;; esac
log=$3
shift 11
if [ "$DENIED" ]; then echo "==ERROR== ERR_NVGPUCTRPERM - no permission" > "$log"; exit 1; fi
/bin/cat "${0%/*}/metrics.csv" > "$log"
exec "$@"
"""

PROFILE = f"""==PROF== Connected to process 1
"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"
"0","a","Metrics","{stalls.INSTRUCTIONS}","inst","3,000"
"0","a","Metrics","{stalls.METRICS["no_instruction"]}","inst","0.5"
"0","a","Metrics","{stalls.METRICS["barrier"]}","inst","2"
"0","a","Metrics","{stalls.METRICS["misc"]}","","n/a"
"1","b","Metrics","{stalls.INSTRUCTIONS}","inst","1,000"
"1","b","Metrics","{stalls.METRICS["no_instruction"]}","inst","2.5"
"1","b","Metrics","{stalls.METRICS["barrier"]}","inst","2"
"""


def test_the_way_to_a_driver_the_sanitizer_and_the_profiler(archive, tmp_path):
    check = unpack(archive, tmp_path)
    (tmp_path / "libcuda.so.1").symlink_to(tmp_path / "weft-gpu-check/lib/libweft_virtual.so")
    (tmp_path / "metrics.csv").write_text(PROFILE)
    for name, script in {"compute-sanitizer": STAND_IN_SANITIZER, "ncu": STAND_IN_NCU}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    check("*check small", "stalls *", status=1, LD_LIBRARY_PATH=str(tmp_path), DENIED="1")
    steps = json.loads((tmp_path / "gpu-check.json").read_text())["steps"]
    found = [steps[f"{tool}check small"]["status"] for tool in ("mem", "race", "sync", "init")]
    assert found == ["passed", "failed", "skipped", "failed"]
    assert "a real GPU" in steps["memcheck small"]["log"]
    assert steps["racecheck small"]["reason"] == "RACECHECK SUMMARY: 1 hazard displayed"
    assert steps["stalls small"]["status"] == "skipped"
    assert "may not read the GPU's counters" in steps["stalls small"]["reason"]

    check("--resume", "stalls *", status=1, LD_LIBRARY_PATH=str(tmp_path))
    step = steps_in(tmp_path / "gpu-check.json")["stalls small"]
    assert step["status"] == "passed" and "a real GPU" in step["log"]
    assert step["data"] == {
        "kernels": 2,
        "instructions": 4000,
        "cycles_per_instruction": {"no_instruction": 1.0, "barrier": 2.0},
    }


def test_a_hang_a_crash_and_the_end_of_the_time(tmp_path):
    def shell(line):
        return lambda step: step.judge(step.run(["sh", "-c", line]))

    journal = Journal(tmp_path / "result.json", {}, 600, resumes=False)
    journal.take("hang", 0.2, shell("sleep 600 & sleep 600"))
    assert journal.status("hang") == "overran"
    journal.take("hang", 0.2, shell("sleep 600 & sleep 600"))
    journal.take("crash", 60, shell("kill -SEGV $$"))
    journal.take("row", 60, shell("""echo '{"failed": [{"name": "cudnn", "reason": "off"}]}'"""))
    journal.take("fine", 60, shell("true"))
    Journal(tmp_path / "result.json", {"build": None, "device": None}, 0, True).take(
        "late", 60, shell("true")
    )
    steps = json.loads((tmp_path / "result.json").read_text())["steps"]
    assert [step["status"] for step in steps.values()] == ["failed"] * 3 + ["passed", "unfinished"]
    assert "may hang" in steps["hang"]["reason"] and "Segmentation" in steps["crash"]["reason"]
    assert steps["row"]["reason"] == "cudnn: off"


def as_if_measured(result, product):
    steps = result["steps"]
    steps["describe"]["data"] |= {"is_virtual": False, "product": product}
    timed = steps["measure"]["data"]["constants"]
    timed |= {
        key: 1.5 * constants(DESCRIPTION)[key]
        for key in timed.keys() & constants(DESCRIPTION).keys()
    }
    timed["release_hop_us"] = 0.65
    steps["stalls small"]["data"] = stalls.read_stalls(PROFILE)
    timed |= {"graph_step_us": None, "clock_mhz": 3}
    for step in ("cudnn", "plans", "peers"):
        steps[f"{step} mobile"] = steps.pop(f"{step} small")
        for row in steps[f"{step} mobile"]["data"]["rows"]:
            row["source"] = "measured"
    return result


def test_folding(result, checkout, tiny_models, tmp_path):
    before = snapshot(checkout)
    with pytest.raises(ValueError, match="rehearsal"):
        fold(checkout, result, None)
    with pytest.raises(ValueError, match="H200 is not the GPU in gpus/h100.yaml"):
        fold(checkout, as_if_measured(result, "NVIDIA H200"), None)
    assert snapshot(checkout) == before

    fold(checkout, result, "another")
    assert "| `another` | NVIDIA H200 | sm_90 | measured" in (checkout / "docs/gpus.md").read_text()
    result["steps"]["describe"]["data"]["product"] = "NVIDIA H100 80GB HBM3"
    fold(checkout, result, None)
    once = snapshot(checkout)
    fold(checkout, result, None)
    assert snapshot(checkout) == once

    old, new = constants(DESCRIPTION), constants((checkout / "gpus/h100.yaml").read_text())
    assert new["l2_gb_per_s"] == pytest.approx(1.5 * old["l2_gb_per_s"], 1e-3)
    assert all(new[key] == old[key] for key in ("graph_step_us", "clock_mhz", "sm_count"))
    assert "**measured** on NVIDIA H100 80GB HBM3" in (checkout / "docs/benchmarks.md").read_text()
    assert (checkout / "docs/gpu-check.md").read_text().count("15 of 23 steps passed") == 2
    page = (checkout / "docs/gpu-check.md").read_text()
    assert "| `h100` | `release_hop_us` | 0.65 |" in page
    assert "| `another` | `stalls small` | no_instruction: 1; barrier: 2 |" in page
    assert "| `h100` | `instruction_cycles_by_loop_kib` | 16: " in page
    assert results.load(checkout)[0]["bundles"]["mobile"]["emitted"] == "fused"
    weft("compile", tiny_models["pair"], "--gpu", checkout / "gpus/h100.yaml", "-o", tmp_path / "b")
