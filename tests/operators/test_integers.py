"""Quantised models run as integers, and give ONNX Runtime's steps."""

import itertools
import re
import shutil

import numpy as np
import onnx
import pytest

from bench.peers.adapter import Model
from bench.peers.quantization import in_int8
from bench.studies.tool import model_files
from bench.suite.bundles import Bundle
from models.pictures import CREDITS, imagenet_input, photograph
from tests.harness import ROOT, launch, oracle, refusal, relative_error, some_of, weft
from tests.operators.quantized import FORMATS, check_each_layer, quantize
from tests.reference.harness import make_model, node, noise

pytestmark = pytest.mark.lengthy

SHAPE = (2, 3, 22, 18)
FEEDS = [{"x": noise(*SHAPE, seed=seed)} for seed in range(3)]


def layers(gain=2):
    """Empty nodes and weights, and a function that adds a convolution to them."""
    nodes, weights = [], {}

    def conv(source, name, inputs, outputs, size=1, **attributes):
        depth = inputs // attributes.get("group", 1)
        weights[f"{name}_w"] = noise(outputs, depth, size, size, seed=len(weights))
        weights[f"{name}_w"] *= gain / np.sqrt(depth * size * size).item()
        weights[f"{name}_b"] = noise(outputs, seed=len(weights)) / 4
        pads = [size // 2] * 4
        nodes.append(node("Conv", f"{source} {name}_w {name}_b", name, pads=pads, **attributes))

    return nodes, weights, conv


def network(gain=2):
    """A stem, residual blocks of both kinds, a concatenation and a classifier."""
    nodes, weights, conv = layers(gain)
    conv("x", "stem", 3, 64, 3)
    nodes += [node("Relu", "stem", "lit")]
    nodes += [node("MaxPool", "lit", "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)]
    conv("pool", "a", 64, 128, 3)
    conv("a", "b", 128, 32, 3)  # whose padding is a zero point in mid-range
    conv("pool", "shortcut", 64, 32)
    nodes += [node("Add", "b shortcut", "sum")]
    conv("sum", "wide", 32, 96)
    nodes += [node("Relu", "wide", "wide_lit")]
    conv("wide_lit", "filtered", 96, 96, 3, group=96)
    conv("filtered", "thin", 96, 32)
    nodes += [node("Add", "thin sum", "block")]
    conv("block", "side", 32, 16, 3)
    nodes += [node("Sigmoid", "side", "gate"), node("Mul", "side gate", "swish")]
    nodes += [node("Concat", "swish block", "joined", axis=1)]
    conv("joined", "odd", 48, 20, 3, strides=[2, 2])
    conv("odd", "last", 20, 48)
    nodes += [node("GlobalAveragePool", "last", "mean"), node("Flatten", "mean", "row")]
    nodes += [node("Gemm", "row w c", transB=1)]
    weights |= {"w": noise(10, 48) / 4, "c": noise(10)}
    model = make_model(nodes, {"x": SHAPE}, weights, opset=17)
    model.graph.output.append(onnx.helper.make_tensor_value_info("last", 1, (2, 48, 6, 5)))
    return model


def lowered(path):
    return weft("compile", path, "--gpu=a100", "--dump-after=lower").stdout


@pytest.fixture(scope="module")
def qdq(tmp_path_factory):
    return quantize(network(), tmp_path_factory.mktemp("qdq") / "m.onnx", FEEDS, "qdq", "int8")


def check_whole(path, folder, *options, plan="fused", gpu="a100"):
    words = path, f"--gpu={gpu}", "--no-libraries", *options, "-o", folder / "out"
    weft("compile", *words, plan=plan)
    actual = launch(folder / "out", {"m:x": FEEDS[0]["x"]}, ["m:last"], folder, checks=True)
    expected = oracle(path, FEEDS[0])["last"]
    steps = abs(actual["m:last"] - expected) / np.diff(np.unique(expected)).min()
    # A near tie in an early layer moves a few values in the later ones.
    assert steps.max() < 3.5 and np.mean(steps < 0.01) > 0.9
    return (folder / "out/schedule.txt").read_text()


@pytest.mark.parametrize(
    "case",
    some_of(
        ["qdq int8 1", "qdq uint8 0", "operators uint8 1", "operators uint8 0"],
        "qdq int8 1",
        "operators uint8 0",
    ),
)
def test_each_layer_is_within_a_step(case, tmp_path):
    form, activations, per_channel = case.split()
    path = tmp_path / "whole.onnx"
    quantize(network(), path, FEEDS, form, activations, per_channel=per_channel == "1")
    text = lowered(path)
    assert text.count("matmul i8") == 8 and "pool i8" in text
    assert text.count("\nstep ") <= 18 and "arena f32" not in text
    check_each_layer(path, FEEDS[0], tmp_path, "--gpu=a100")


@pytest.mark.parametrize("method", ["gather", "resident", "direct"])
def test_each_method_multiplies_bytes(method, qdq, tmp_path):
    tilings = {
        "gather": "gather tile 32x32 warps 2x1x2 stages 3 splits {}",
        "resident": "resident tile 32x32 warps 1x1x4 stages 2 splits 1",
        "direct": "direct tile 128x32 warps 4x1x1 stages 0 rounds 2 splits 1",
    }
    found = weft("compile", qdq, "--gpu=a100", "--without=groups", "--dump-after=search").stdout
    lines = ["weft-schedule 5", "kernel warps 4 blocks_per_sm 1"]
    for head, kind, depth in re.findall(r"^(step \d+ (\w+) \d+x\d+x(\d+))", found, re.M):
        tiling = "tile 16x16 splits 1" if kind != "reduce" else "tile 1x8 splits 1"
        if kind == "matmul":
            suits = int(depth) in {
                "resident": (16, 32, 48, 576),
                "direct": (16, 144, 288, 576),
            }.get(method, ())
            tiling = tilings[method if suits else "gather"].format(1 + (int(depth) > 200))
        lines.append(f"{head} {tiling} strips 1")
    (tmp_path / "s.txt").write_text("\n".join(lines))
    assert check_whole(qdq, tmp_path, "--schedule", tmp_path / "s.txt").count(method) >= 3


def write_groups(folder, groups, *words):
    """A schedule of separate kernels. `groups` has a tiling for each first and last step."""
    found = weft("compile", *words, "--gpu=a100", "--without=groups", "--dump-after=search").stdout
    steps = re.findall(r"^(step \d+ (\w+) \S+)", found, re.M)
    usual = {"matmul": "gather tile 32x32 warps 2x2x1 stages 2", "reduce": "tile 1x8"}
    tail = "kernel warps 4 blocks_per_sm 1"
    tilings = [f"{usual.get(kind, 'tile 16x16')} splits 1 {tail}" for _, kind in steps]
    for (first, last), tiling in groups.items():
        tilings[first : last + 1] = ["grouped"] * (last - first) + [f"{tiling} {tail}"]
    lines = [f"{head} {tiling}" for (head, _), tiling in zip(steps, tilings, strict=True)]
    (folder / "s.txt").write_text(
        "\n".join(["weft-schedule 5", "separate branches early 0", *lines])
    )
    return folder / "s.txt"


@pytest.mark.parametrize("case", some_of(["orin 2 4 7 9", "t4 2 4 6 9"], "orin 2 4 7 9"))
def test_stacks_keep_bytes(case, tmp_path):
    """With no activations, every padding is a zero point in mid-range."""
    gpu, *ends = case.split()
    nodes, weights, conv = layers()
    conv("x", "stem", 3, 16, 3)
    nodes += [node("MaxPool", "stem", "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)]
    conv("pool", "a", 16, 48, 3)
    conv("a", "b", 48, 16, 3)
    nodes += [node("Add", "b pool", "sum")]
    conv("sum", "c", 16, 32)
    nodes += [node("MaxPool", "c", "wide", kernel_shape=[3, 3], pads=[1] * 4)]
    conv("wide", "d", 32, 24, 3)
    conv("d", "e", 24, 32, 3)
    conv("e", "last", 32, 20)
    model = make_model(nodes, {"x": SHAPE}, weights, "last", opset=17)
    path = quantize(model, tmp_path / "m.onnx", FEEDS, "qdq")
    tiles = {"2": "99x16 width 4", "4": "99x16 width 5"}
    groups = {
        (
            int(before) + 1,
            int(end),
        ): f"stack tile {tiles.get(end, '99x32 width 5')} specialized splits 1"
        for before, end in itertools.pairwise(["-1", *ends])
    }
    schedule = write_groups(tmp_path, groups, path)
    check_whole(path, tmp_path, "--schedule", schedule, plan="separate", gpu=gpu)
    assert (tmp_path / "out/schedule.txt").read_text().count(" stack tile") == 4


def gated_network():
    """A SiLU, two gates and a depthwise layer. No product is small enough to be left in fp16."""
    nodes, weights, conv = layers()

    def gated(source, name, channels):
        nodes.append(node("GlobalAveragePool", source, f"{name}_mean"))
        conv(f"{name}_mean", f"{name}_hidden", channels, 16)
        conv(f"{name}_hidden", f"{name}_logit", 16, channels)
        nodes.append(node("Sigmoid", f"{name}_logit", f"{name}_gate"))
        nodes.append(node("Mul", f"{source} {name}_gate", name))

    conv("x", "stem", 3, 32, 3, strides=[2, 2])
    nodes += [node("Sigmoid", "stem", "soft"), node("Mul", "stem soft", "swish")]
    conv("swish", "a", 32, 176)
    gated("a", "b", 176)
    conv("b", "thin", 176, 32)
    nodes += [node("Add", "thin swish", "sum")]
    conv("sum", "wide", 32, 112)
    conv("wide", "filtered", 112, 112, 3, group=112)
    conv("filtered", "c", 112, 48)
    gated("c", "d", 48)
    conv("d", "last", 48, 20, 3)
    return make_model(nodes, {"x": SHAPE}, weights, "last", opset=17)


def test_gates_and_bottlenecks_keep_bytes(tmp_path):
    onnx.save(gated_network(), tmp_path / "m.onnx")
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/0.npy", FEEDS[0]["x"])
    words = tmp_path / "m.onnx", "--precision=int8", "--samples", tmp_path / "samples"
    groups = {
        (4, 6): "gate tile 33x32 specialized splits 2",
        (7, 8): "bottleneck tile 99x32 width 4 specialized splits 1",
        (11, 12): "gate tile 33x32 specialized splits 1",
    }
    out, results = tmp_path / "out", []
    options = "--gpu=orin", "--no-libraries", "--dump-after=lower", "-o", out
    for chosen in ({}, groups):
        schedule = write_groups(tmp_path, chosen, *words)
        said = weft("compile", *words, "--schedule", schedule, *options, plan="separate")
        results += launch(out, {"m:x": FEEDS[0]["x"]}, ["m:last"], tmp_path, checks=True).values()
    assert said.stdout.count("matmul i8") == 5 and "rough_sigmoid" in said.stdout
    assert (out / "schedule.txt").read_text().count("specialized") == 3
    promised = float(re.search(r'output "last" off by (\S+)', said.stderr)[1])
    assert relative_error(results[1], oracle(words[0], FEEDS[0])["last"]) < 1.5 * promised
    assert relative_error(*results) < promised / 4


def test_a_tie_goes_to_the_even_step_under_an_odd_zero_point(tmp_path):
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "held")]
    nodes += [node("Conv", "held w")]
    constants = {
        "s": np.float32(0.5),
        "z": np.uint8(101),
        "w": np.eye(16, dtype=np.float32)[..., None, None],
    }
    feed = {"x": np.arange(-288, 352, dtype=np.float32).reshape(1, 16, 5, 8) / 4}
    onnx.save(make_model(nodes, feed, constants), tmp_path / "m.onnx")
    assert "arena quantized" in lowered(tmp_path / "m.onnx")
    weft("compile", tmp_path / "m.onnx", "--gpu=a100", "--no-libraries", "-o", tmp_path / "out")
    actual = launch(tmp_path / "out", {"m:x": feed["x"]}, ["m:y"], tmp_path)["m:y"]
    np.testing.assert_array_equal(actual, oracle(tmp_path / "m.onnx", feed)["y"])


@pytest.mark.parametrize(("plan", "gpu"), [("fused", "t4"), ("separate", "h100")])
def test_a_searched_plan_passes_verify(plan, gpu, qdq, tmp_path):
    schedule = check_whole(qdq, tmp_path, plan=plan, gpu=gpu)
    assert ("bottleneck" in schedule) == (plan == "separate")
    weft("verify", tmp_path / "out")


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "yolox_nano"])
def test_each_layer_of_a_real_model_is_within_a_step(name, form, require, tmp_path):
    if name == "yolox_nano":
        path = ROOT.parent / "shared/models/yolox_nano.onnx"
        require(path.exists(), "../shared")
        model = onnx.version_converter.convert_version(onnx.load(path), 13)
    else:
        with model_files(Bundle(name, (name,))) as [path]:
            model = onnx.load(path)
    given = model.graph.input[0]
    size = given.type.tensor_type.shape.dim[-1].dim_value
    pictures = [imagenet_input(photograph(it), size) for it in CREDITS]
    feeds = [{given.name: 58 * it + 116 if name == "yolox_nano" else it} for it in pictures]
    path = quantize(model, tmp_path / "whole.onnx", feeds[1:], form)
    print(f"at least {check_each_layer(path, feeds[0], tmp_path, '--gpu=l4'):.3%} are exact")


def test_symmetric_quantisers_on_inputs_alone_leave_nothing_wide(tmp_path):
    """As NVIDIA's Model Optimizer places them: after the pool, and with zero points of 0."""
    onnx.save(network(), tmp_path / "m.onnx")
    (tmp_path / "int8").mkdir()
    path = in_int8(Model(tmp_path / "m.onnx", FEEDS[0], []), tmp_path / "int8").onnx
    text = lowered(path)
    assert "pool i8" in text and " - 0\n" not in text
    assert 'arena quantized[50688] "stem"' in text
    weft("compile", path, "--gpu=a100", "--no-libraries", "-o", tmp_path / "out")
    actual = launch(tmp_path / "out", {"m:x": FEEDS[0]["x"]}, ["m:last"], tmp_path)["m:last"]
    assert relative_error(actual, oracle(path, FEEDS[0])["last"]) < 1e-2


def test_weights_beyond_int8_fall_back(tmp_path):
    path = quantize(network(), tmp_path / "m.onnx", FEEDS, "qdq", weights="uint8")
    check_whole(path, tmp_path)


@pytest.mark.parametrize("scale", [0, np.nan])
def test_a_scale_that_is_no_step_is_refused(scale, tmp_path):
    nodes = [node("QuantizeLinear", "x s", "q"), node("DequantizeLinear", "q s")]
    onnx.save(make_model(nodes, {"x": (4,)}, {"s": np.float32(scale)}), tmp_path / "m.onnx")
    said = refusal("compile", tmp_path / "m.onnx", "-o", tmp_path / "out")
    assert re.search(r'QuantizeLinear .* scale "s" .* holds (0|nan); calibrate', said)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """The folder, and what the compile said."""
    work = tmp_path_factory.mktemp("int8")
    onnx.save(network(), work / "m.onnx")
    (work / "samples").mkdir()
    for seed in range(6):
        np.save(work / f"samples/{seed}.npy", noise(*SHAPE, seed=10 + seed))
    words = "--precision=int8", "--samples", work / "samples", "--gpu=orin", "--no-libraries"
    said = weft("compile", work / "m.onnx", *words, "--dump-after=lower", "-o", work / "out")
    return work, said


def error_of(folder, model):
    actual = launch(folder / "out", {"m:x": FEEDS[0]["x"]}, ["m:last"], folder, checks=True)
    return relative_error(actual["m:last"], oracle(model, FEEDS[0])["last"])


def test_int8_is_as_near_as_onnx_runtime_s_and_says_how_near(calibrated, qdq):
    work, said = calibrated
    assert said.stdout.count("matmul i8") >= 4 and "will fail" not in said.stderr
    assert re.search(r'"y" off by .*, and its top class agrees \d+ times in 12', said.stderr)
    promised = float(re.search(r'output "last" off by (\S+)', said.stderr)[1])
    theirs = relative_error(*(oracle(it, FEEDS[0])["last"] for it in (qdq, work / "m.onnx")))
    assert promised / 1.5 < error_of(work, work / "m.onnx") < min(1.5 * promised, theirs)
    assert "calibrating" not in weft("verify", work / "out").stderr


def test_refit_calibrates_new_weights(calibrated, tmp_path):
    shutil.copytree(calibrated[0] / "out", tmp_path / "out")
    onnx.save(network(gain=3), tmp_path / "m.onnx")
    said = weft("refit", tmp_path / "out", tmp_path / "m.onnx").stderr
    assert "calibrating" in said and "compiling" not in said
    assert error_of(tmp_path, tmp_path / "m.onnx") < 0.1


def test_the_layer_that_hurts_most_stays_in_fp16(calibrated, tmp_path):
    model = network()
    weights = {it.name: it for it in model.graph.initializer}
    for name, at, factor in [
        ("thin_w", 0, 300),
        ("thin_b", 0, 300),
        ("side_w", (slice(None), 0), 0),
    ]:
        values = onnx.numpy_helper.to_array(weights[name]).copy()
        values[at] *= factor
        weights[name].CopyFrom(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, tmp_path / "m.onnx")
    words = "--precision=int8", "--samples", calibrated[0] / "samples", "--dump-after=lower"
    said = weft("compile", tmp_path / "m.onnx", *words)
    assert re.search('left node "(side|odd)".* in fp16', said.stderr)
    assert 'step 3 "' in said.stdout and "matmul i8" in said.stdout


def test_int8_is_only_where_it_is_asked_for(calibrated):
    work = calibrated[0]
    words = "compile", work / "m.onnx", "--samples", work / "samples", "--dump-after=lower"
    assert " i8" not in weft(*words).stdout
    assert re.findall(r'"(\w+)": matmul i8', weft(*words, "--precision=m:b=int8").stdout) == ["b"]


def test_int8_needs_samples_that_fit(calibrated, tmp_path):
    words = "compile", calibrated[0] / "m.onnx", "--precision=int8", "-o", tmp_path / "out"
    assert "give --samples FOLDER" in refusal(*words)
    assert "has no inputs" in refusal(*words, "--samples", tmp_path)
    np.save(tmp_path / "a.npy", noise(1, 3, 8, 8))
    assert "1x3x8x8" in refusal(*words, "--samples", tmp_path)
