"""The ways in which models are stored, and the message for each that cannot be read."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.harness import ROOT
from tests.reference.harness import Refused, assert_outputs, make_model, node, noise, run

X, W = noise(2, 3), noise(2, 3, seed=1)
STORED_TYPES = "FLOAT FLOAT16 BFLOAT16 DOUBLE INT8 UINT8 INT16 INT32 UINT32 INT64 BOOL"


def add_model():
    return make_model([node("Add", "x w")], {"x": X}, {"w": W})


def refusal(model, folder, *options):
    with pytest.raises(Refused) as caught:
        run(model, [], folder, *options)
    message = str(caught.value)
    assert message.startswith(str(folder))
    return message


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", STORED_TYPES.split())
def test_stored_types(name, raw, tmp_path):
    data_type = getattr(TensorProto, name)
    values = np.array([0, 1, -3, 96]).astype(helper.tensor_dtype_to_np_dtype(data_type))
    model = make_model([node("Identity", "w")], {})
    data = values.tobytes() if raw else values
    model.graph.initializer.append(helper.make_tensor("w", data_type, [4], data, raw))
    assert_outputs(run(model, [], tmp_path), model, [values], 0)


def test_unsorted_and_dead_nodes(tmp_path):
    nodes = [node("Neg", "a"), node("Unheard", "nowhere", "dead"), node("Abs", "x", "a")]
    model = make_model(nodes, {"x": X}, {"unread": np.array(["text"])})
    assert_outputs(run(model, [X], tmp_path), model, [-abs(X)])


def test_long_chain_in_reverse_order(tmp_path):
    count = 20_000
    nodes = [node("Identity", f"t{i + 1}", f"t{i}") for i in range(count)]
    model = make_model(nodes, {f"t{count}": X}, outputs="t0")
    assert_outputs(run(model, [X], tmp_path), model, [X])


def test_fields_from_a_newer_schema(tmp_path):
    model = add_model()
    model.graph.node[0].metadata_props.add(key="source", value="line 3")
    model.graph.initializer[0].metadata_props.add(key="source", value="line 4")
    assert_outputs(run(model, [X], tmp_path), model, [X + W])


def test_missing_operators_are_listed_together(tmp_path):
    nodes = [node("Bernoulli", f"t{i}", f"t{i + 1}") for i in range(5)]
    nodes += [node("Relu", "t5", "r", domain="acme"), node("Unique", "r", name='best "k"\n')]
    assert refusal(make_model(nodes, {"t0": X}), tmp_path).splitlines()[1:4] == [
        '  Bernoulli, at nodes "t1", "t2", "t3" and 2 more',
        r'  Unique, at node "best \"k\"\x0a"',
        '  acme.Relu, at node "r"',
    ]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node("Neg", "a"), node("Neg", "y", "a")], "has a cycle"),
        ([node("Neg", "z")], 'reads "z", which nothing defines'),
        ([node("Neg", "x", "z")], 'nothing defines the output "y"'),
        ([node("Neg", "x"), node("Abs", "x")], '"y" is defined twice'),
        ([node("Neg", "x", name="a\0b")], "NUL byte"),
        ([node("Relu", "x", "z y")], 'uses its output 2, "y"'),
        ([node("Relu", "x", slope=2)], 'attribute "slope" is not supported'),
        ([node("Cast", "x", "i", to=7), node("Reshape", "x i")], '"i" is computed at run time'),
    ],
)
def test_bad_graph(nodes, expected, tmp_path):
    assert expected in refusal(make_model(nodes, {"x": X}), tmp_path)


def test_opset_too_old(tmp_path):
    assert "opset 6" in refusal(make_model([node("Neg", "x")], {"x": X}, opset=6), tmp_path)


def test_data_that_does_not_fill_its_shape(tmp_path):
    model = add_model()
    model.graph.initializer[0].dims[0] = 1 << 20
    assert 'initializer "w": holds 24 bytes' in refusal(model, tmp_path)


def test_open_batch_defaults_to_one(tmp_path):
    result = run(make_model([node("Neg", "x")], {"x": ["n", 3]}), [X[:1]], tmp_path)
    assert "open batch, taken as 1; set it with --shape model:x=1x3" in result.notices


def test_open_batch_follows_its_namesake(tmp_path):
    model = make_model([node("Add", "a b")], {"a": ["n", 3], "b": ["n", 3]})
    assert_outputs(run(model, [X, W], tmp_path, "b=2x3"), model, [X + W])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 'input "x" has an open dimension "height"; fix it with --shape model:x=1x3x640'),
        (["x=1x4x8"], '1x4x8 does not fit input "x"; the inputs are "x" (?x3x?), "k" (1)'),
        (["x=1x3"], "does not fit"),
        (["z=1"], 'names "z", which is not an input; the inputs are "x" (?x3x?), "k" (1)'),
        (["=1x3x8"], "must name an input"),
        (["x=1x3x8", "x=1x3x9"], "two shapes"),
    ],
)
def test_bad_shape(options, expected, tmp_path):
    model = make_model([node("Add", "x k")], {"x": ["n", 3, "height"], "k": [1]})
    assert expected in refusal(model, tmp_path, *options)


def save_external(folder, **entries):
    folder.mkdir()
    (folder / "weights").write_bytes(b"skip" + W.tobytes())
    model = add_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "weights", "offset": "4", "length": "24"} | entries).items():
        tensor.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_and_copied_in(tmp_path):
    path = save_external(tmp_path / "inner")
    assert_outputs(run(path, [X], tmp_path), add_model(), [X + W])
    assert_outputs(run(path, [X], tmp_path, "--copy"), add_model(), [X + W])
    copy = onnx.load(tmp_path / "copy.onnx", load_external_data=False)
    np.testing.assert_array_equal(numpy_helper.to_array(copy.graph.initializer[0]), W)


def test_model_and_data_linked_to_one_store(tmp_path):
    stored = save_external(tmp_path / "store")
    (tmp_path / "view").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "view" / name).symlink_to(stored.parent / name)
    assert_outputs(run(tmp_path / "view/model.onnx", [X], tmp_path), add_model(), [X + W])


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("location", "../inner2", "outside the model's folder"),
        ("location", "{folder}/inner2", "outside the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "absent", "keep it beside the model"),
        ("location", ".", "outside the model's folder"),
        ("offset", "5", "is truncated"),
        ("offset", "-1", "not a number"),
        ("length", "20", "takes 24 bytes"),
    ],
)
def test_bad_external_data(key, value, expected, tmp_path):
    (tmp_path / "inner2").write_bytes(bytes(64))
    path = save_external(tmp_path / "inner", **{key: value.format(folder=tmp_path)})
    (path.parent / "link").symlink_to(tmp_path / "inner2")
    assert expected in refusal(path, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_files_never_crash(seed, tmp_path):
    rng = random.Random(seed)
    path, refused = tmp_path / "damaged.onnx", 0
    for case in sorted((ROOT / "tests/cases").glob("*/model.onnx")) * 2:
        data = bytearray(case.read_bytes())
        data[rng.randrange(min(len(data), 500))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        with pytest.raises(Refused) as caught:  # at the latest for want of an input file
            run(path, [], tmp_path)
        refused += str(caught.value).startswith(str(path))
    assert refused
