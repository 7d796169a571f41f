"""The peers' adapters: on their CPU back ends against the oracle, and their clock on a device."""

import importlib.util
import json
import subprocess
import sys
from ctypes import c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from bench.peers.adapter import Model, Runner, Way
from bench.peers.contest import fastest
from bench.peers.cuda import Buffer, Gpu
from bench.peers.quantization import in_int8
from bench.peers.torch_graph.onnx_file import read_onnx
from models.light import miniatures, networks
from models.light.encoder import INPUTS, Encoder, text_encoder
from tests.harness import BUILD, assert_close, oracle, relative_error, save_model

SCRIPT = BUILD / "share/weft/peers/run_peer.py"
PACKAGES = {"pytorch": "torch", "tensorrt": "tensorrt", "onnxruntime": "onnxruntime", "tvm": "tvm"}


def write_job(folder, paths, device=None):
    """Returns the job's file, and what each output file should hold."""
    random, models, expected = np.random.default_rng(0), [], {}
    for path in paths:
        feed = {
            x.name: random.uniform(
                -1, 1, [d.dim_value for d in x.type.tensor_type.shape.dim]
            ).astype(np.float32)
            for x in onnx.load(path).graph.input
        }
        outputs = oracle(path, feed)
        files = {name: str(folder / f"{path.stem}_{name}.npy") for name in feed | outputs}
        for name, value in feed.items():
            np.save(files[name], value)
        expected |= {files[name]: value for name, value in outputs.items()}
        listed = [[{"name": n, "file": files[n]} for n in names] for names in (feed, outputs)]
        models.append(
            {"name": path.stem, "onnx": str(path), "inputs": listed[0], "outputs": listed[1]}
        )
    job = folder / "job.json"
    job.write_text(json.dumps({"device": device, "runs": 3, "models": models}))
    return job, expected


def run_peer(*arguments, python=(sys.executable,), status=0):
    result = subprocess.run([*python, SCRIPT, *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stderr.splitlines()[-1] if status else json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("WEFT_QUICK_PEERS", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside other tests, its threads only spin


@pytest.fixture
def small_models(tmp_path):
    for build in (miniatures.classifier, miniatures.segmenter):
        onnx.save(build(), tmp_path / f"{build.__name__}.onnx")
    pair = ("(float[2,8] a, float[2,8] b) => (float[2,8] s, float[2,8] d)", "s=Add(a,b) d=Sub(a,b)")
    save_model(tmp_path / "pair.onnx", *pair)
    return sorted(tmp_path.glob("*.onnx"))


@pytest.mark.parametrize("peer", PACKAGES)
def test_a_bare_python_skips_with_the_reason(peer, tmp_path):
    job, _ = write_job(tmp_path, [], device=0)
    answer = run_peer(peer, job, python=(sys.executable, "-S"))
    assert f"has no {PACKAGES[peer]}" in answer["skipped"]


def test_an_installed_peer_skips_without_a_gpu_or_its_provider(tmp_path):
    assert "real GPU" in run_peer("onnxruntime", write_job(tmp_path, [])[0])["skipped"]
    assert "CUDA provider" in run_peer("onnxruntime", write_job(tmp_path, [], 0)[0])["skipped"]


@pytest.mark.parametrize(
    "peer",
    [
        "onnxruntime",
        pytest.param("pytorch", marks=pytest.mark.slow),
        pytest.param("tvm", marks=[pytest.mark.slow, pytest.mark.exhaustive]),
    ],
)
def test_on_the_cpu(peer, small_models, tmp_path, require):
    require(importlib.util.find_spec(PACKAGES[peer]), f"the package {PACKAGES[peer]}")
    if peer == "tvm":  # which compiles slowly
        del small_models[0]
    else:
        small_models.append(tmp_path / "detector.onnx")
        onnx.save(networks.detector(), small_models[-1])
    job, expected = write_job(tmp_path, small_models)
    answer = run_peer(peer, job, "--cpu")
    assert len(answer["times_us"]) == 3 and "on the CPU" in answer["note"]
    for file, value in expected.items():
        assert_close(np.load(file), value, file)


def test_tensorrt_gets_symmetric_quantisers_before_every_convolution(small_models, tmp_path):
    feed = {"images": np.random.default_rng(0).uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32)}
    (tmp_path / "int8").mkdir()
    path = in_int8(Model(small_models[0], feed, ["scores"], True), tmp_path / "int8").onnx
    graph = onnx.load(path).graph
    constants = {it.name: onnx.numpy_helper.to_array(it) for it in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    factors = [makers[name] for it in graph.node if it.op_type == "Conv" for name in it.input[:2]]
    assert factors and all(node.op_type == "DequantizeLinear" for node in factors)
    zeros = [constants[node.input[2]] for node in graph.node if "uantizeLinear" in node.op_type]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    exact = oracle(small_models[0], feed)["scores"]
    assert relative_error(oracle(path, feed)["scores"], exact) < 0.15


def test_a_failure_is_one_last_line(small_models, tmp_path):
    job, _ = write_job(tmp_path, small_models)
    small_models[0].unlink()
    assert "classifier.onnx" in run_peer("onnxruntime", job, "--cpu", status=1)


TRANSLATIONS = [
    "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)",
    "y = MaxPool<kernel_shape=[2,3], pads=[0,1,1,0]>(x)",
    "y = Conv<pads=[1,0,0,2], strides=[2,1]>(x, x)",
    "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,0]>(x, x)",
    "p = Constant<value_ints=[0,1,2,0,0,0,1,3]>() y = Pad(x, p)",
    "a = Constant<value_float=-0.25>() b = Constant<value_float=0.5>() y = Clip(x, a, b)",
    "f = Flatten<axis=2>(x) y = Gemm<transA=1, alpha=0.5>(f, f)",
    "i = Constant<value_ints=[-1,0]>() g = Gather<axis=2>(x, i) y = LeakyRelu<alpha=0.3>(g)",
    "s = Shape<end=1>(x) r = Constant<value_ints=[0,-1]>() "
    "t = Concat<axis=0>(s, r) y = Reshape(x, t)",
    "a = Constant<value_ints=[-1,1]>() u = Unsqueeze(x, a) t = Transpose(u) y = Squeeze(t)",
    'k = Constant<value_floats=[1.0,1.0,2.0,3.0]>() y = Resize<nearest_mode="floor", '
    'coordinate_transformation_mode="asymmetric">(x, , k)',
    "s = Constant<value_floats=[1.0,2.0,3.0,4.0,5.0,6.0,7.0]>() "
    "y = LayerNormalization<axis=2, epsilon=0.1>(x, s, s)",
    "r = Relu(x) b = Cast<to=9>(r) f = Cast<to=1>(b) "
    "t = Transpose<perm=[0,1,3,2]>(x) y = MatMul(f, t)",
    "m = ReduceMean<axes=[1,3], keepdims=0>(x) y = Softmax<axis=0>(m)",
]


@pytest.mark.slow
def test_pytorch_translates_faithfully_or_refuses(tmp_path, require):
    require(importlib.util.find_spec("torch"), "PyTorch")
    import torch

    from bench.peers.torch_graph.graph import TorchGraph

    x = np.random.default_rng(0).uniform(-1, 1, (2, 2, 5, 7)).astype(np.float32)

    def translated(body):
        path = save_model(tmp_path / "m.onnx", "(float[2,2,5,7] x) => (float[] y)", body)
        return TorchGraph(path, ["x"], ["y"], "cpu")(torch.from_numpy(x))[0].numpy()

    for body in TRANSLATIONS:
        assert_close(translated(body), oracle(tmp_path / "m.onnx", {"x": x})["y"], body, 2e-3)
    with pytest.raises(NotImplementedError, match="no translation of Cos, Sin"):
        translated("s = Sin(x) y = Cos(s)")
    with pytest.raises(NotImplementedError, match="auto_pad"):
        translated('y = MaxPool<kernel_shape=[2,2], auto_pad="SAME_UPPER">(x)')


@pytest.mark.slow
def test_pytorch_runs_the_suites_encoder_with_a_mask(tmp_path, require):
    require(importlib.util.find_spec("torch"), "PyTorch")
    import torch

    from bench.peers.torch_graph.graph import TorchGraph

    model = text_encoder(Encoder(layers=1, width=32, heads=2, vocabulary=12, tokens=12))
    onnx.save(model, path := tmp_path / "encoder.onnx")
    tokens = np.arange(12)[None]
    feed = dict(zip(INPUTS, (tokens, (tokens < 9).astype(np.int64), tokens % 2), strict=True))
    expected = oracle(path, feed)
    graph = TorchGraph(path, list(feed), list(expected), "cpu")
    for name, y in zip(expected, graph(*map(torch.from_numpy, feed.values())), strict=True):
        assert_close(y.numpy(), expected[name], name, 5e-3)


def test_the_reader_agrees_with_the_onnx_package(shared):
    for path in sorted((shared / "models").rglob("*.onnx")):
        graph, file = onnx.load(path).graph, read_onnx(path)
        for tensor in graph.initializer:
            np.testing.assert_array_equal(
                file.weights[tensor.name], numpy_helper.to_array(tensor), strict=True
            )
        for theirs, ours in zip(graph.node, file.nodes, strict=True):
            assert (ours.operator, ours.inputs, ours.outputs) == (
                theirs.op_type,
                theirs.input,
                theirs.output,
            )
            for attribute in theirs.attribute:
                value = helper.get_attribute_value(attribute)
                value = numpy_helper.to_array(value) if attribute.HasField("t") else value
                value = value.decode() if isinstance(value, bytes) else value
                np.testing.assert_array_equal(ours.attributes[attribute.name], value)


def test_the_fastest_way_that_is_right_wins(monkeypatch):
    passed_s = []
    monkeypatch.setattr(
        "bench.peers.timing.time", SimpleNamespace(perf_counter=lambda: sum(passed_s))
    )

    def way(note, seconds, value):
        runner = Runner(lambda: passed_s.append(seconds), lambda: {"y": np.full(4, value)})
        return Way(note, lambda *_: runner)

    ways = [way("plain", 0.05, 1), way("good", 0.001, 1), way("wrong", 0, 2), way("nan", 0, np.nan)]
    ways.append(Way("broken", lambda *_: 1 / 0))
    best, remarks = fastest(ways, [Model(None, {}, ["y"])], None, 3)
    assert best.way.note == "good"
    assert [remark.rpartition(": ")[2] for remark in remarks] == ["wrong", "nan", "broken"]


@pytest.mark.slow  # so that Python never loads a sanitised library
def test_streams_events_and_graphs_on_the_virtual_gpu():
    def prepare(model, stream):
        x = model.inputs["x"]
        ends = [Buffer(stream.gpu, np.zeros_like(x)), Buffer(stream.gpu, x)]
        arguments = (*(c_void_p(end.address) for end in ends), c_size_t(x.nbytes), stream.handle)
        replay = stream.capture(lambda: stream.gpu.call("cuMemcpyDtoDAsync_v2", *arguments))
        return Runner(replay, lambda: {"y": ends[0].read()})

    models = [Model(None, {"x": np.arange(size, dtype=np.float32)}, ["y"]) for size in (5, 999)]
    gpu = Gpu(0, str(BUILD / "lib/libweft_virtual.so"))
    entry = fastest([Way("copy", prepare)], models, gpu, 25)[0]
    assert len(entry.times.times_us) == 25 and len(entry.times.finishes_us) == 2
    assert entry.device_bytes >= 8 * 1004
    for model, outputs in zip(models, entry.outputs, strict=True):
        np.testing.assert_array_equal(outputs["y"], model.inputs["x"])
