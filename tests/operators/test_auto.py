"""The precision `auto`: what it scales, widens and rules out, and what it leaves alone."""

import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.harness import CASES, assert_close, launch, oracle, refusal, weft
from tests.operators import scaled_graphs
from tests.operators.test_precisions import cancelling
from tests.operators.together import check_together, kinds_of_steps, small
from tests.reference.harness import node, noise

pytestmark = pytest.mark.lengthy

SAME = {"pads": [1] * 4}


def residual(first=1.0, last=1.0, bias=1.0):
    nodes = [
        node("Conv", "x w1 b1", "a", name="first", **SAME),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", **SAME),
        node("Add", "b c", "d"),
        node("MaxPool", "d", "e", kernel_shape=[2, 2]),
        node("Conv", "e w3 b3", name="last"),
    ]
    weights = {
        "w1": noise(16, 3, 3, 3) * np.float32(first),
        "b1": noise(16) * np.float32(first * bias),
        "w2": noise(16, 16, 3, 3) / 12,
        "w3": noise(8, 16, 1, 1) * np.float32(last),
        "b3": noise(8) * np.float32(bias),
    }
    return small(nodes, {"x": noise(1, 3, 8, 8)}, weights)


def build(model, folder, *options):
    onnx.save(model[0], folder / "m.onnx")
    return weft("compile", folder / "m.onnx", "-o", folder / "out", "--no-libraries", *options)


def check(folder, x, model="m.onnx"):
    (actual,) = launch(folder / "out", {"m:x": x}, ["m:y"], folder).values()
    assert_close(actual, oracle(folder / model, {"x": x})["y"])


def kinds(folder):
    return kinds_of_steps(folder / "out")["m"]


def test_it_is_fp16_to_the_bit_where_that_is_right(tmp_path):
    bundles = []
    for options in [], ["--precision=fp16"]:
        said = build(residual(0.1), tmp_path, *options).stderr
        assert "scaled" not in said and "widened" not in said and "will fail" not in said
        bundles.append((tmp_path / "out/bundle.weft").read_bytes())
    assert bundles[0] == bundles[1]


@pytest.mark.parametrize("scale", [1e6, 1e-8])
def test_scaling_takes_no_step(scale, tmp_path):
    model = residual(scale, 1 / scale)
    assert "by powers of two, since" in build(model, tmp_path).stderr
    assert kinds(tmp_path) == ["map", "matmul", "matmul", "pool", "matmul"]
    for size in 1e-3, 1, 255:
        check(tmp_path, model[1]["x"] * np.float32(size))


def test_scales_pass_through_norms_gates_and_attention(tmp_path):
    huge, x = np.float32(1e6), noise(2, 16, 32)
    weights = {name: noise(32, 32, seed=seed) / 6 for seed, name in enumerate("uvw")}
    attention = [
        node("MatMul", "x u", "q"),
        node("MatMul", "x w", "k"),
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "q kt", "s"),
        node("Mul", "s small", "scores"),
        node("Softmax", "scores", "p"),
        node("MatMul", "x v", "values"),
        node("MatMul", "p values"),
    ]
    norm = [node("MatMul", "x u", "a"), node("LayerNormalization", "a g", "b")]
    gate = [node("MatMul", "x u", "a"), node("Sigmoid", "a", "s"), node("Mul", "a s", "b")]
    large = weights | {"u": weights["u"] * huge}
    models = {
        "attention": small(attention, {"x": x}, large | {"small": np.float32(1e-8)}),
        "norm": small([*norm, node("MatMul", "b v")], {"x": x}, large | {"g": noise(32)}),
        "gate": small([*gate, node("MatMul", "b v")], {"x": x}, large),
    }
    for name in models:
        (tmp_path / "inputs").mkdir(exist_ok=True)
        np.save(tmp_path / f"inputs/{name}.npy", x)
    check_together(models, tmp_path, "--samples", tmp_path / "inputs")
    found = kinds_of_steps(tmp_path / "out")
    assert "attention" in found["attention"]
    assert not any("32" in kind for own in found.values() for kind in own)


def test_rounding_widens_few_nodes_and_heeds_the_user(tmp_path):
    model = cancelling()
    graph = model[0].graph
    graph.node[-1].output[0] = "d"
    graph.node.append(node("MatMul", "d after", name="after"))
    graph.initializer.append(onnx.numpy_helper.from_array(noise(4, 4), "after"))
    said = build(model, tmp_path).stderr
    assert 'widened node "offset" and 1 more to fp32, since fp16 puts output "y" off by' in said
    assert kinds(tmp_path)[-2:] == ["matmul32", "matmul"]
    check(tmp_path, model[1]["x"])

    said = build(model, tmp_path, "--precision=m:difference=fp16").stderr
    assert "the nodes that are set to fp16 put an output off by" in said


def detector(stages):
    """Each stage scores the boxes that the one before has kept. The first has a large product."""
    nodes = [node("MatMul", "x w", "features0", name="backbone")]
    corners = noise(1, 64, 2)
    weights = {"w": noise(512, 1024) / 22, "most": np.int64([32]), "overlap": np.float32([0.5])}
    weights |= {"boxes0": np.concatenate([corners, corners + 1], 2), "column": np.int64(2)}
    for i in range(stages):
        weights[f"head{i}"] = noise(1024, 1) / 32
        nodes += [
            node("MatMul", f"features{i} head{i}", f"logits{i}", name=f"head{i}"),
            node("Transpose", f"logits{i}", f"scores{i}", perm=[0, 2, 1]),
            node("NonMaxSuppression", f"boxes{i} scores{i} most overlap", f"kept{i}"),
            node("Gather", f"kept{i} column", f"rows{i}", axis=1),
            node("Gather", f"boxes{i} rows{i}", f"boxes{i + 1}", axis=1),
            node("Gather", f"features{i} rows{i}", f"features{i + 1}", axis=1),
        ]
    nodes.append(node("Identity", f"boxes{stages}"))
    return small(nodes, {"x": noise(1, 64, 512)}, weights)


@pytest.mark.parametrize(("stages", "wide_products"), [(1, 0), (2, 2)])
def test_only_what_makes_proposals_is_widened(stages, wide_products, tmp_path):
    said = build(detector(stages), tmp_path).stderr
    assert ("a near tie among the proposals" in said) == (stages == 2)
    assert kinds(tmp_path).count("matmul32") == wide_products


def test_a_size_that_would_be_wrong_stops_until_it_is_a_sample(tmp_path):
    model = residual(bias=0)
    faint = model[1]["x"] * np.float32(1e-8)
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/faint.npy", faint)
    assert (
        'a run will fail if the largest magnitude in input "x" is below'
        in build(model, tmp_path).stderr
    )
    said = refusal("run", tmp_path / "out", f"--input=m={tmp_path}/samples/faint.npy")
    assert 'in input "x" is below' in said and "--samples" in said
    checked = weft("verify", tmp_path / "out", "--inputs", tmp_path / "samples", status=1)
    assert "Compile again with these as --samples" in checked.stdout
    check(tmp_path, faint * np.float32(1e5))
    assert not launch(tmp_path / "out", {"m:x": faint * 0}, ["m:y"], tmp_path)["m:y"].any()

    build(model, tmp_path, "--samples", tmp_path / "samples")
    check(tmp_path, faint)


def test_a_large_input_is_checked_in_parts(tmp_path):
    x, nodes = noise(1, 4, 256, 256), [node("Conv", "x w", strides=[8, 8])]
    build(small(nodes, {"x": x}, {"w": noise(16, 4, 3, 3)}), tmp_path)
    assert kinds(tmp_path).count("reduce") == 2
    faint = x * np.float32(1e-8)
    np.save(tmp_path / "x.npy", faint)
    assert "is below" in refusal("run", tmp_path / "out", f"--input=m={tmp_path}/x.npy")
    faint[0, -1, -8, -8] = 1
    check(tmp_path, faint)


def test_an_upper_limit_takes_no_step_where_the_input_is_converted(tmp_path):
    """Steep gates are decided by rounding once their inputs are large."""
    nodes = [node("Conv", "x w b", "a", strides=[2, 2], **SAME), node("Tanh", "a")]
    model = small(nodes, {"x": noise(1, 3, 64, 64)}, {"w": noise(32, 3, 3, 3) / 3, "b": noise(32)})
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/m.npy", model[1]["x"])
    assert 'input "x" is above' in build(model, tmp_path, "--samples", tmp_path / "samples").stderr
    assert kinds(tmp_path) == ["lookup", "matmul"]
    x = model[1]["x"].copy()
    check(tmp_path, x * np.float32(8))
    x[0, 2, 15, 15] = 3e4
    np.save(tmp_path / "x.npy", x)
    assert 'input "x" is above' in refusal("run", tmp_path / "out", f"--input=m={tmp_path}/x.npy")


def test_quantised_layers_are_exact_on_fp16_tiles(tmp_path):
    case = CASES / "qdq_int32_bias"
    weft("compile", f"m={case}/model.onnx", "-o", tmp_path / "out", "--no-libraries")
    assert kinds(tmp_path) == ["map", "matmul", "matmul", "matmul"]


def test_samples_are_pictures_too_and_stay_with_the_folder(tmp_path):
    pictures = tmp_path / "pictures"
    pictures.mkdir()
    for index in range(10):
        pixels = np.random.default_rng(index).integers(0, 25 * index + 1, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(pictures / f"{index}.png")
    onnx.save(residual()[0], tmp_path / "m.onnx")
    (tmp_path / "bundle.yaml").write_text(
        "samples: pictures\nmodels: {m: {file: m.onnx, pixels: bgr}}"
    )
    said = weft(
        "compile", tmp_path / "bundle.yaml", "-o", tmp_path / "out", "--pixels=m=0/0.0001"
    ).stderr
    assert "on sample" in said and "9.png" in said
    assert len(list((tmp_path / "out/samples").iterdir())) == 8
    shutil.move(pictures / "9.png", tmp_path)
    shutil.rmtree(pictures)

    onnx.save(residual(1e3)[0], tmp_path / "new.onnx")
    weft("refit", tmp_path / "out", f"m={tmp_path}/new.onnx")
    weft("verify", tmp_path / "out", f"--input=m={tmp_path}/9.png")
    weft("compile", tmp_path / "out/bundle.yaml", "-o", tmp_path / "again", "--no-libraries")
    weft("verify", tmp_path / "again", f"--input=m={tmp_path}/9.png")


def test_samples_that_do_not_fit_are_refused(tmp_path):
    onnx.save(residual()[0], tmp_path / "m.onnx")
    compiling = ["compile", tmp_path / "m.onnx", "-o", tmp_path / "out", "--samples"]
    assert "absent" in refusal(*compiling, tmp_path / "absent")
    (tmp_path / "samples").mkdir()
    assert "has no inputs for this bundle" in refusal(*compiling, tmp_path / "samples")
    np.save(tmp_path / "samples/m.npy", noise(2, 2))
    assert "m.npy" in refusal(*compiling, tmp_path / "samples")
    assert not (tmp_path / "out").exists()


def test_refit_tries_the_ranges_of_new_weights(tmp_path):
    model = residual(0.1)
    build(model, tmp_path)
    kernel = (tmp_path / "out/kernel.ptx").read_bytes()
    onnx.save(residual(1e5, 1e-5)[0], tmp_path / "new.onnx")
    said = weft("refit", tmp_path / "out", f"m={tmp_path}/new.onnx").stderr
    assert "by powers of two" in said
    assert (tmp_path / "out/kernel.ptx").read_bytes() == kernel
    check(tmp_path, model[1]["x"] * np.float32(100), "new.onnx")
    weft("bench", tmp_path / "out", "--runs=0", "--no-peers", "--rows=fused")


@pytest.mark.slow  # Python cannot load the sanitised library
def test_scaled_graphs_are_right_or_stop(tmp_path):
    # In the last, rounding now and then changes which of two huge scores wins a softmax.
    counts, faults = scaled_graphs.check_bundle([*range(8), 240], tmp_path)
    assert not faults
    assert counts["samples", "right"] >= 20
