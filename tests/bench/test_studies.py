"""The studies' programs, on subjects small enough for every run."""

import numpy as np
import onnxruntime
import pytest

from bench.studies import bundles, layers, replay
from bench.studies.cutlass.problem import Problem
from tests.reference.harness import make_model, node

pytestmark = pytest.mark.slow


def bowl():
    """4,096 configurations, of which one is within 5% of the best."""
    grid = np.stack(np.meshgrid(*[np.arange(1, 9)] * 4), -1).reshape(-1, 4)
    times = 1 + 0.2 * np.abs(grid - [2, 7, 4, 5]).sum(1)
    return np.column_stack([grid, times]).astype(np.float32)


def test_the_learner_needs_far_fewer_measurements_than_chance():
    learned, by_chance, climbed = replay.compare_searches(bowl(), seeds=3)
    assert by_chance == 2048
    assert learned < by_chance / 10 and 1 <= climbed < by_chance


def test_a_chain_is_timed_whole_and_layer_by_layer(tmp_path):
    bundles.write_chain(tmp_path / "chain.onnx", 4)
    [predicted_us], [simulated_us] = bundles.finishes_us(
        "a40", "nothing", [tmp_path / "chain.onnx"]
    )
    assert predicted_us == pytest.approx(simulated_us, rel=0.3)

    timed = layers.own_layers("a40", [tmp_path / "chain.onnx"])
    assert [layer["kind"] for layer in timed][:2] == ["map", "matmul"]
    assert timed[1]["flop"] == 2 * 64**3
    assert timed[1]["mix"]["tensor"] >= 64**3 / (16 * 8 * 16)
    assert 0 < timed[1]["time_us"] < timed[1]["cold_us"] < simulated_us
    method = timed[1]["method"]
    lacking = layers.own_layers("a40", [tmp_path / "chain.onnx"], without=method)
    assert method in bundles.TECHNIQUES and lacking[1]["method"] != method


def test_the_answer_that_cutlass_is_held_to_is_a_convolution():
    problem = Problem(2, (9, 7, 8), (5, 5, 16), (3, 2), (2, 1), (1, 3), (1, 1), has_residual=False)
    image, weights, bias = (problem.draw(name) for name in ("input", "weights", "source"))
    x, w = (np.moveaxis(values, 3, 1).astype(np.float32) for values in (image, weights))
    nodes = [node("Conv", "x w b", "sum", strides=[2, 1], dilations=[1, 3], pads=[1, 1, 1, 0])]
    model = make_model(
        [*nodes, node("Relu", "sum")], {"x": x.shape}, {"w": w, "b": np.float32(bias)}
    )
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(
        problem.reference(image, weights, bias), np.moveaxis(y, 1, 3), atol=4e-3
    )
