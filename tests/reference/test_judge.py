"""The judgement of `verify` and `bench`, on right and wrong results that are made here."""

import copy
import subprocess
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.harness import BUILD, CASES, ENVIRONMENT, load_pb, relative_error
from tests.reference import delicate
from tests.reference.delicate import ints
from tests.reference.harness import make_model, node, noise, run_onnxruntime


class Verdict(NamedTuple):
    kind: str
    excess: float
    remark: str


@pytest.fixture
def judge(tmp_path):
    def verdicts(model, inputs, results, *options):
        onnx.save(model, tmp_path / "model.onnx")
        for stem, arrays in (("input", inputs), ("result", results)):
            for i, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), tmp_path / f"{stem}_{i}.pb")
        command = [BUILD / "tests/judge_results", tmp_path / "model.onnx", tmp_path, *options]
        lines = subprocess.check_output(command, text=True, env=ENVIRONMENT).splitlines()
        return [Verdict(k, float(x), r) for k, x, r in (line.split("\t") for line in lines)]

    return verdicts


def passes(verdicts):
    return [verdict.excess <= 1 for verdict in verdicts]


def case(name):
    data = CASES / name / "test_data_set_0"
    inputs, outputs = (
        [load_pb(path) for path in sorted(data.glob(f"{stem}_*.pb"))]
        for stem in ("input", "output")
    )
    return onnx.load(CASES / name / "model.onnx"), inputs, outputs


def in_fp16(model, inputs, operators=("Conv", "MatMul")):
    """ONNX Runtime's results when those operators round their first two inputs and their output."""
    model = copy.deepcopy(model)
    nodes = []

    def rounding(source, target):
        nodes.append(onnx.helper.make_node("Cast", [source], [f"{target}/16"], to=10))
        nodes.append(onnx.helper.make_node("Cast", [f"{target}/16"], [target], to=1))

    for old in copy.deepcopy(list(model.graph.node)):
        name, rounds = old.output[0], old.op_type in operators
        for i in range(min(2, len(old.input)) if rounds else 0):
            rounding(old.input[i], f"{name}/{i}")
            old.input[i] = f"{name}/{i}"
        nodes.append(old)
        if rounds:
            old.output[0] = f"{name}/wide"
            rounding(old.output[0], name)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return run_onnxruntime(model, inputs)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


KINDS = {
    "heatmap_peaks": ["values", "whole"],
    "rotary_large_positions": ["values"],
    "log_mel_loud": ["values"],
    "box_decode_corners": ["coordinates"],
    "qdq_int32_bias": ["quantized"],
    "tiny_weights": ["values"],
    "ids_in_a_float_table": ["whole"],
    "int64_beyond_32_bits": ["whole", "whole"],
    "float64_differences": ["values"],
    "integer_product_exact": ["whole"],
    "gemm_bias_broadcast": ["values"] * 3,
}


@pytest.mark.parametrize("name", KINDS)
def test_the_kind_comes_from_the_graph(name, judge):
    verdicts = judge(*case(name))
    assert [verdict.kind for verdict in verdicts] == KINDS[name] and all(passes(verdicts))


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("rotary_large_positions", ["MatMul"]),
        ("sine_source_cumsum", ["Mul"]),
        ("box_decode_corners", ["Concat"]),
        ("qdq_int32_bias", ["Conv"]),
        ("tiny_weights", ["Conv"]),
        ("log_mel_quiet", ["MatMul"]),
        ("heatmap_peaks", ["MaxPool"]),
    ],
)
@pytest.mark.parametrize("options", [[], ["--noise"]])
def test_rounding_that_spoils_a_case_is_not_excused(name, operators, options, judge):
    model, inputs, _ = case(name)
    assert not any(passes(judge(model, inputs, in_fp16(model, inputs, operators), *options)))


@pytest.mark.parametrize(
    "name", ["ids_in_a_float_table", "int64_beyond_32_bits", "integer_product_exact"]
)
def test_one_integer_that_is_one_off_fails(name, judge):
    model, inputs, (first, *others) = case(name)
    first = first.copy()
    first.flat[3] += 1
    assert not passes(judge(model, inputs, [first, *others]))[0]


def test_whole_numbers_kept_as_floats_are_exact(judge):
    ids, scores = np.arange(3000, 60000, 57, np.float32)[:, None], noise(1000, 3) * 3000
    nodes = [node("Gather", "ids x", "alone"), node("Gather", "both x", "beside")]
    x = ints(*range(0, 1000, 9))
    model = make_model(nodes, {"x": x}, {"ids": ids, "both": np.c_[scores, ids]}, "alone beside")
    alone, beside = run_onnxruntime(model, [x])
    assert all(passes(judge(model, [x], [alone, beside * np.float32([1.001, 1, 1, 1])])))
    wrong = [changed(alone, 5, alone[5] + 1), changed(beside, (5, 3), beside[5, 3] + 1)]
    assert not any(passes(judge(model, [x], wrong)))


def test_coordinates_are_judged_in_pixels(judge):
    model, inputs, (boxes,) = case("box_decode_corners")
    assert all(passes(judge(model, inputs, in_fp16(model, inputs))))
    for pixels, is_right in ((0.2, True), (0.3, False)):
        moved = changed(boxes, (0, 77, 2), boxes[0, 77, 2] + pixels)
        assert passes(judge(model, inputs, [moved])) == [is_right]


def test_one_huge_box_raises_no_false_alarm(judge):
    """Its error is a single draw, which a few trials may all fall short of."""
    nodes = [node("MatMul", "x w", "a"), node("Exp", "a", "e"), node("Mul", "e sizes")]
    sizes = np.float32([[1, 1, 1, 1], [1, 1, 1, 1], [3000, 1, 1, 1]])
    for seed in range(80):
        x = noise(3, 32, seed=seed)
        model = make_model(
            nodes, {"x": x}, {"w": noise(32, 4, seed=seed + 100) / 4, "sizes": sizes}
        )
        assert all(passes(judge(model, [x], in_fp16(model, [x])))), seed


def test_a_large_bias_is_no_grid(judge):
    x, constants = noise(50, 24), {"w": noise(24, 24), "b": np.abs(noise(24)) * 500}
    model = make_model([node("MatMul", "x w", "a"), node("Add", "a b")], {"x": x}, constants)
    (y,) = run_onnxruntime(model, [x])
    (verdict,) = judge(model, [x], [y * np.float32(1.002)])
    assert verdict.kind == "values" and verdict.excess <= 1


def test_quantised_values_are_judged_in_steps(judge):
    model, inputs, (y,) = case("qdq_int32_bias")
    step = np.diff(np.unique(y)).min()
    for count, steps, is_right in ((31, 1, True), (40, 1, False), (1, 2, False)):
        result = y.copy()
        result.flat[:count] += steps * step
        assert passes(judge(model, inputs, [result])) == [is_right], (count, steps)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_flipped_step_may_cascade_but_a_wrong_weight_may_not(per_channel, judge, tmp_path):
    model, inputs = delicate.quantized_resnet(tmp_path, per_channel=per_channel)
    assert all(passes(judge(model, inputs, run_onnxruntime(model, inputs))))
    rounded = in_fp16(model, inputs)
    assert (rounded[1] != run_onnxruntime(model, inputs)[1]).mean() > 0.02
    assert all(passes(judge(model, inputs, rounded)))

    faulty = copy.deepcopy(model)
    (scale,) = (x for x in faulty.graph.initializer if x.name == "w31_scale")
    wrong = numpy_helper.to_array(scale) * np.float32(1.2)
    scale.CopyFrom(numpy_helper.from_array(wrong, scale.name))
    assert not any(passes(judge(model, inputs, run_onnxruntime(faulty, inputs))))


def test_an_output_that_is_always_small_gets_no_floor(judge):
    model, (x,), (lost,) = case("cast_must_round")
    assert not any(passes(judge(model, [x / 4096], [np.zeros_like(lost)], "--noise")))

    x = noise(16, 32)
    for last, bias in (("Identity", 0), ("Relu", 0), ("Sigmoid", -9)):
        nodes = [node("Gemm", "x w b", "a"), node(last, "a")]
        constants = {"w": noise(32, 8) * np.float32(1e-6), "b": np.full(8, bias, np.float32)}
        model = make_model(nodes, {"x": x}, constants)
        (y,) = run_onnxruntime(model, [x])
        assert not any(passes(judge(model, [x], [y * np.float32(1.1)]))), last


def test_an_output_that_this_input_leaves_near_zero_does(judge):
    model, inputs = delicate.dead_layer()
    (y,), (exact,) = in_fp16(model, inputs), run_onnxruntime(model, inputs)
    assert relative_error(y, exact, floor=0.01) > 1e-2
    assert all(passes(judge(model, inputs, [y])))
    assert not any(passes(judge(model, inputs, [y + 1])))

    x = noise(16, 32)
    nodes = [node("Gemm", "x w b", "a"), node("Sigmoid", "a")]
    model = make_model(nodes, {"x": x}, {"w": noise(32, 8), "b": np.full(8, -50, np.float32)})
    empty = np.zeros((16, 8), np.float32)
    assert all(passes(judge(model, [x], [empty])))
    assert not any(passes(judge(model, [x], [empty + 0.01])))


def test_a_logit_whose_terms_cancel_is_near_zero(judge):
    x, w = noise(1, 256), noise(256, 1)
    model = make_model([node("Gemm", "x w b")], {"x": x}, {"w": w, "b": 0.01 - (x @ w)[0]})
    (y,) = run_onnxruntime(model, [x])
    assert [passes(judge(model, [x], [y + off])) for off in (0.003, 0.2)] == [[True], [False]]


def test_ranked_rows_may_swap_at_near_ties_only(judge):
    model, inputs = delicate.top_rows()
    scores, places, rows = results = in_fp16(model, inputs)
    assert (places != run_onnxruntime(model, inputs)[1]).sum() > 10
    assert all(passes(judge(model, inputs, results)))

    order = np.arange(300)
    faults = {
        "far swap": changed(order, [5, 200], [200, 5]),
        "reversed": order[::-1],
        "repeated": changed(order, 251, 250),
    }
    for fault, taken in faults.items():
        assert not passes(judge(model, inputs, [scores, places[taken], rows]))[1], fault
        assert not passes(judge(model, inputs, [scores, places, rows[taken]]))[2], fault
    outsider = next(i for i in range(4000) if i not in places)
    wrong = [scores, changed(places, 299, outsider), rows * np.float32(1.05)]
    assert passes(judge(model, inputs, wrong)) == [True, False, False]


def test_an_exact_tie_goes_to_the_lower_index(judge):
    x = np.float32([[3.5, 7.5, 7.5, 7.4999, 1]])
    model = make_model([node("TopK", "x k", "y places")], {"x": x}, {"k": ints(3)}, "y places")
    for places, is_right in (([1, 2, 3], True), ([2, 1, 3], False), ([1, 3, 2], False)):
        assert passes(judge(model, [x], [x[:, places], ints(*places)[None]]))[1] == is_right


def test_labels_and_masks_may_turn_at_near_ties_only(judge):
    model, inputs = delicate.labels()
    labels, mask, areas = results = in_fp16(model, inputs)
    assert all((a != b).any() for a, b in zip(results, run_onnxruntime(model, inputs), strict=True))
    assert all(passes(judge(model, inputs, results)))

    at = (0, 0, 40, 40)
    least = run_onnxruntime(*delicate.labels("ArgMin"))[0]
    wrong = [changed(labels, at, least[at]), changed(mask, at, ~mask[at]), areas + 100]
    assert not any(passes(judge(model, inputs, wrong)))


def test_probabilities_too_small_for_fp16_tie(judge):
    nodes = [node("Gemm", "x w b", "a"), node("Sigmoid", "a", "p"), node("ArgMax", "p", axis=1)]
    x, bias = noise(400, 16), np.linspace(-30, 0, 400, dtype=np.float32)[:, None]
    w = noise(16, 80) / 4
    model = make_model(nodes, {"x": x}, {"w": w, "b": bias})
    labels = np.float16(1 / (1 + np.exp(-(x @ w + bias)))).argmax(axis=1, keepdims=True)
    assert not labels[:50].any() and all(passes(judge(model, [x], [labels])))
    assert not any(passes(judge(model, [x], [changed(labels, slice(200, 210), 0)])))


def test_noise_excuses_depth_but_real_data_does_not(judge):
    """Each layer amplifies what differs between two runs."""
    nodes = []
    for i in range(40):
        nodes += [node("MatMul", f"x{i} w{i}", f"a{i}"), node("Tanh", f"a{i}", f"x{i + 1}")]
    x, weights = noise(32, 64), {f"w{i}": noise(64, 64, seed=i) / 4.6 for i in range(40)}
    model = make_model(nodes, {"x0": x}, weights, "x40")
    (y,) = in_fp16(model, [x])
    assert all(passes(judge(model, [x], [y], "--noise")))
    assert not any(passes(judge(model, [x], [y]) + judge(model, [x], [y * 0.7], "--noise")))


def test_suppression_may_turn_at_near_ties_only(judge):
    def padded(model, inputs, run):
        """In Weft's form: the spare rows are -1, which gathers the last box."""
        kept, found = run(model, inputs)
        spare = 200 - len(kept)
        last = run_onnxruntime(all_boxes, inputs)[-1][:, -1:]
        return [
            np.r_[kept, np.full((spare, 3), -1)],
            np.concatenate([found, last.repeat(spare, 1)], 1),
            *[ints(len(kept))] * 2,
        ]

    model, inputs = delicate.suppression()
    all_boxes = copy.deepcopy(model)
    all_boxes.graph.output.append(onnx.helper.make_empty_tensor_value_info("boxes"))
    results = padded(model, inputs, in_fp16)
    assert (results[0] != padded(model, inputs, run_onnxruntime)[0]).any()
    assert all(passes(judge(model, inputs, results)))
    wrong = padded(*delicate.suppression(0.35), run_onnxruntime)
    assert not any(passes(judge(model, inputs, wrong))[:2])


def test_boxes_that_lie_far_apart_by_class_still_tie_only_nearly(judge):
    model, inputs = delicate.suppression(shift=500)
    kept = in_fp16(model, inputs)[0]
    assert (kept != run_onnxruntime(model, inputs)[0][: len(kept)]).any()
    rows = np.r_[kept, np.full((200 - len(kept), 3), -1)]
    results = [rows, noise(1, 200, 4), *[ints(len(kept))] * 2]
    assert passes(judge(model, inputs, results))[0]


def test_a_peak_may_move_to_a_neighbour_that_nearly_ties(judge):
    nodes = [
        node("Conv", "x w", "heat", pads=[1] * 4),
        node("MaxPool", "heat", "most", kernel_shape=[3, 3], pads=[1] * 4),
        node("Equal", "heat most"),
    ]
    x = noise(1, 4, 128, 128)
    model = make_model(nodes, {"x": x}, {"w": 1 + noise(16, 4, 3, 3) / 4})
    (peaks,), (exact,) = in_fp16(model, [x]), run_onnxruntime(model, [x])
    assert (peaks & ~exact).any() and (exact & ~peaks).any()
    assert all(passes(judge(model, [x], [peaks])))
    assert not any(passes(judge(model, [x], [changed(peaks, (0, 0, 64), False)])))
