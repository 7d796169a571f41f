"""What the manual shows is what the product does."""

import json
import re
import shutil
import subprocess

import onnx
import pytest

from tests.harness import BUILD, ENVIRONMENT, ROOT, assert_close, launch, oracle, weft
from tests.reference.harness import make_model, node, noise

VIRTUAL = {"WEFT_VIRTUAL_LIBRARY": str(next(BUILD.glob("lib*/libweft_virtual.so")))}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def shell(commands, folder, env=ENVIRONMENT):
    return subprocess.check_output(["bash", "-ec", commands], cwd=folder, env=env, text=True)


def test_the_runtime_example_builds_and_runs(tiny_bundle, tmp_path):
    (tmp_path / "example.c").write_text(blocks("runtime.md", "c")[0])
    is_sanitised = "WEFT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    subprocess.run(
        ["cc", tmp_path / "example.c", "-o", tmp_path / "example", f"-I{ROOT}/runtime"]
        + [f"-L{BUILD}/runtime", "-lweft_runtime", "-ldl", "-Werror"]
        + ["-fsanitize=address,undefined"] * is_sanitised,
        check=True,
    )
    env = ENVIRONMENT | VIRTUAL | {"WEFT_DEVICE": "virtual"}
    env["WEFT_VIRTUAL_GPU"] = json.loads((tiny_bundle / "report.json").read_text())["gpu"]
    output = subprocess.check_output([tmp_path / "example", tiny_bundle / "bundle.weft"], env=env)
    assert output == b"done\n"


def test_the_tutorial_shows_the_examples_manifest():
    assert blocks("tutorial.md", "yaml") == [(ROOT / "examples/camera/camera.yaml").read_text()]


@pytest.mark.slow
def test_a_tile_method_is_one_folder_and_one_line(tmp_path):
    source = tmp_path / "weft"
    shutil.copytree(ROOT, source, ignore=lambda at, _: ["build", ".git"] * (at == str(ROOT)))
    shell(blocks("tile-methods.md", "sh")[0], source)
    found = re.findall(r"^WEFT_(?:CUDA|NVRTC).*", (BUILD / "CMakeCache.txt").read_text(), re.M)
    configure = ["cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=None"]
    subprocess.run(configure + [f"-D{line}" for line in found], cwd=source, check=True)
    shell("ninja -C build bin/weft", source)

    nodes = [
        node("Conv", "x a b", "1"),
        node("Relu", "1", "2"),
        node("Flatten", "2", "3"),
        node("MatMul", "3 w"),
    ]
    feed = {"x": noise(1, 72, 5, 5)}
    weights = {"a": noise(20, 72, 1, 1), "b": noise(20), "w": noise(500, 10)}
    model, schedule, out = tmp_path / "m.onnx", tmp_path / "schedule.txt", tmp_path / "out"
    onnx.save(make_model(nodes, feed, weights), model)
    words = ["compile", model, "--gpu=l4", "--precision=fp16"]
    extended = source / "build/bin/weft"
    lines = weft(*words, "--without=dot", "--dump-after=search", program=extended).stdout
    [example] = re.findall(r"^step 1 .*", (ROOT / "docs/tile-methods.md").read_text(), re.M)
    schedule.write_text(re.sub(r"(?m)^step 1 .*", example, lines.partition("\ntake ")[0]))
    weft(*words, "--schedule", schedule, "--no-libraries", "-o", out, program=extended)

    assert "return dot_at(" in (out / "kernel.cu").read_text()
    actual = launch(out, {"m:x": feed["x"]}, ["m:y"], tmp_path, checks=True)["m:y"]
    assert_close(actual, oracle(model, feed)["y"])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"
