import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.harness import launch, refusal, save_model, snapshot, weft

MANIFEST = """\
name: eyes
gpu: l4
seed: 7
models:
  größe "1":
    file: nets/planar.onnx
    priority: 2
    deadline_us: 1.5e3
    shape: [2, 3, 8, 12]
    pixels: {order: bgr, mean: [10, 20, 30], std: 2}
  pair:
    file: nets/pair.onnx
    cut: sum
  packed: nets/packed.onnx
"""


@pytest.fixture
def project(tiny_models, tmp_path):
    shutil.copytree(tiny_models["pair"].parent, tmp_path / "nets")
    return tmp_path


def test_a_manifest_says_it_all_and_the_folder_keeps_it(project):
    (project / "bundle.yaml").write_text(MANIFEST)
    out = project / "out"
    weft("compile", project / "bundle.yaml", "-o", out)
    report = json.loads((out / "report.json").read_text())
    assert (report["gpu"], report["seed"]) == ("l4", 7) and (out / "libeyes.so").exists()
    assert "priority: 2\n    deadline_us: 1500\n" in (out / "bundle.yaml").read_text()
    assert "ratio" not in weft("inspect", out).stdout

    Image.new("RGB", (12, 8), (130, 60, 30)).save(project / "flat.png")
    run = [
        "run",
        out,
        f'--input=größe "1"={project}/flat.png',
        f'--output=größe "1"={project}/y.npy',
    ]
    weft(*run)
    assert np.load(project / "y.npy")[:, :, 0, 0].tolist() == [[-10, -20, -50]] * 2
    weft(*run, '--pixels=größe "1"=0/1')
    assert np.load(project / "y.npy")[0, :, 0, 0].tolist() == [-130, -60, -30]

    weft("compile", out / "bundle.yaml", "-o", project / "again")
    for name in ("bundle.yaml", "bundle.weft"):
        assert (project / "again" / name).read_bytes() == (out / name).read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_editors_and_options_that_win(encoding, project):
    text = "gpu: l4\nmodels:\n  - &first {file: nets/planar.onnx, shape: 2x3x8x12}\n"
    text += "  - {<<: *first, name: é}\n"
    (project / "b.yml").write_text(text, encoding=encoding, newline="\r\n")
    options = ["--gpu", "a100", "--shape", "é:x=5x3x8x12", "--no-libraries", "-o", "out"]
    weft("compile", "b.yml", *options, cwd=project)
    shown = " ".join(weft("inspect", project / "out").stdout.split())
    assert "for a100" in shown and "planar:x float32 2x3" in shown and "é:x float32 5x3" in shown


def test_precisions_and_binds_last_through_a_refit(tmp_path):
    signature = "(float[8] x, int64[2] to) => (float[A,B] y)"
    model = save_model(tmp_path / "m.onnx", signature, "n = Neg(x) e = Abs(n) y = Reshape(e, to)")
    named = onnx.load(model)
    named.graph.node[0].name, named.graph.node[1].name = "first", "second"
    named.graph.input[0].name = named.graph.node[0].input[0] = "@@@"
    model.write_bytes(named.SerializeToString().replace(b"@@@", b"x\xff\x01"))
    np.save(tmp_path / "to.npy", np.array([2, 4]))
    (tmp_path / "b.yaml").write_text(
        "precision: fp32\nmodels:\n  m:\n    file: m.onnx\n    node_precisions: {sec*: tf32}\n"
        "    inputs: {to: {bind: to.npy}, !hex 78ff01: {shape: 8}}"
    )
    out = tmp_path / "out"
    weft("compile", tmp_path / "b.yaml", "--precision=m:sec*=fp32", "--no-libraries", "-o", out)
    assert '"sec*": fp32' in (out / "bundle.yaml").read_text()
    weft("refit", out, model, f"--bind=m:to={tmp_path}/to.npy")
    x = np.linspace(1e5, 2e5, 8, dtype=np.float32)  # beyond fp16
    np.testing.assert_array_equal(launch(out, {"m": x}, ["m"], tmp_path)["m"], x.reshape(2, 4))
    weft("verify", out)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    "text, message",
    [
        (
            "models:\n  a:\n    file: a\n    priorty: 1",
            'line 4: a model has no key "priorty"; did you mean priority?',
        ),
        ("\nmodles: [a]", 'line 2: a manifest has no key "modles"; did you mean models?'),
        ("models:\n  a: {file: a, inputs: {x: {colour: 1}}}", 'it has "shape", "pixels", "bind"'),
        ("models:\n  a: x\n  a: y", 'line 3: "a" is given twice, first on line 2'),
        ("models:\n\ta: x", "indent with spaces"),
        ("gpu:\u00a0l4\nmodels: [a]", "no-break spaces"),
        ("models:\n  a: {file: a, deadline_us: 5ms}", "line 2: deadline_us takes a number"),
        ("models:\n  a: {file: a, priority: 1.5}", "line 2: priority takes a whole number"),
        ("models:\n  a: {file: a, shape: 1x-3}", 'line 2: "1x-3" is not a shape'),
        ("models:\n  a: {file: a, pixels: {std: 0}}", "line 2: pixels takes"),
        ("models:\n  a: {priority: 1}", "line 2: a model needs its `file`"),
        ("models:\n  ../a: a.onnx", "cannot name a model"),
        ("name: a b\nmodels: [a]", 'line 1: "a b" cannot name a bundle'),
        ("version: 3\nnew: 1", "upgrade Weft"),
        ("models: [a]\n---\nmodels: [b]", "line 2: a second document"),
        ("models: [absent.onnx]", "absent.onnx: cannot open"),
        ("models:\n  a: {file: nets/pair.onnx, pixels: bgr}", 'its `inputs`, which are "a", "b"'),
        ("models:\n  a: {file: nets/pair.onnx, inputs: {a: {pixels: bgr}}}", "takes no picture"),
        ("", "a manifest is a map"),
        ("models: " + "[" * 100000, "nested more than"),
        (BOMB, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(text, message, project):
    (project / "b.yaml").write_text(text)
    before = snapshot(project)
    assert message in refusal("compile", "b.yaml", "-o", "out", cwd=project)
    assert snapshot(project) == before
