"""A model on the boxes that another finds, with a count from the device."""

import numpy as np
import pytest

from tests.harness import assert_close, launch, oracle, save_model, weft
from tests.pipelines import networks
from tests.pipelines.frames import PLANS, compile_pipeline, fitted, noise, planes, to_rgb

WIDTH, HEIGHT, MOST = 96, 64, 6
FRAME = noise("nv12", WIDTH, HEIGHT)
NAN, HUGE = np.nan, np.inf

# The finder's picture is 48x48, so a box there is at (2 * x, 2 * (y - 8)) in the frame.
BOXES = {
    (3.3, 10, 20.9, 30.6): (6, 4, 41, 45),
    (-5, 0, 9, 100): (0, 0, 18, 64),
    (47.5, 39.5, HUGE, 1e30): (95, 63, 96, 64),
    (-HUGE, -HUGE, HUGE, HUGE): (0, 0, 96, 64),
    (10, 10, 10.2, 30): None,
    (30, 30, 10, 10): None,
    (NAN, 10, 20, 30): None,
    (5, 10, 20, NAN): None,
    (60, 10, 90, 30): None,
    (-1e30, -50, -3, -1): None,
}


@pytest.fixture(scope="module", params=PLANS)
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    finder = save_model(
        folder / "finder.onnx",
        """(float[1,3,48,48] x, float[1,8,5] given, int64[1] n)
           => (float[1,8,5] boxes, int64[1] count, float[1,3,1,1] mean)""",
        "boxes = Identity(given) count = Identity(n) mean = GlobalAveragePool(x)",
    )
    after = save_model(folder / "after.onnx", "(int64[1] x) => (int64[1] y)", "y = Neg(x)")
    total = save_model(
        folder / "total.onnx", "(float[6,10] x) => (float y)", "y = ReduceSumSquare<keepdims=0>(x)"
    )
    crops = {"boxes": "find:boxes", "count": "find:count", "max": MOST}
    on_crops = {"file": networks.classifier(folder), "from": "camera", "crops": crops}
    models = {
        "total": {"file": total, "from": "classify:logits"},
        "classify": on_crops,
        "uncounted": on_crops | {"crops": {"boxes": "find:boxes", "max": 9}, "fit": "letterbox"},
        "find": {"file": finder, "inputs": {"x": {"from": "camera", "fit": "letterbox"}}},
        "after": {"file": after, "from": "classify:label"},
    }
    sources = {"camera": {"format": "nv12", "size": f"{WIDTH}x{HEIGHT}"}}
    return compile_pipeline(folder, models, sources, plan=request.param)


def expected_logits(bundle, boxes, fit, rows):
    logits, rgb = np.zeros((rows, 10), np.float32), to_rgb(FRAME, "nv12")
    for row, box in enumerate(boxes):
        picture = np.full((20, 24, 3), 114)
        if BOXES[box]:
            left, top, right, bottom = BOXES[box]
            picture = fitted(rgb[top:bottom, left:right], fit, 24, 20)
        logits[row] = oracle(bundle / "models/classify.onnx", {"x": planes(picture) / 255})[
            "logits"
        ]
    return logits


@pytest.mark.parametrize(("first", "count"), [(0, 3), (2, 6), (0, 0), (1, 2**40), (0, -4)])
def test_any_box_and_any_count_give_what_the_manual_says(bundle, first, count, tmp_path):
    boxes = list(BOXES)[first : first + 8]
    given = np.float32([[*box, 0.5] for box in boxes])[None]
    feed = {"camera": FRAME, "find:given": given, "find:n": np.int64([count])}
    names = ["classify:logits", "classify:label", "uncounted:logits", "after:y", "total:y"]
    got = launch(bundle, feed, names, tmp_path, checks=True)
    present = min(max(count, 0), MOST)
    wanted = expected_logits(bundle, boxes[:present], "stretch", MOST)
    assert_close(got["classify:logits"], wanted, floor=1e-9)
    assert not got["classify:logits"][present:].any()
    assert (got["classify:label"] == got["classify:logits"].argmax(1)).all()
    assert (got["after:y"] == -got["classify:label"]).all()
    assert got["total:y"] == pytest.approx((wanted**2).sum(), rel=1e-2)
    assert_close(got["uncounted:logits"], expected_logits(bundle, boxes, "letterbox", 9))


def test_a_subset_runs_what_it_needs_and_verifies(bundle, tmp_path):
    np.save(tmp_path / "n.npy", np.int64([4]))
    np.save(tmp_path / "given.npy", np.float32([[*box, 0] for box in BOXES])[None, :8])
    inputs = [f"--input=find:{name}={tmp_path}/{name}.npy" for name in ("n", "given")]
    said = weft("verify", bundle, "--only=after", *inputs).stdout
    assert "find:boxes" in said and "classify:logits" in said and "uncounted" not in said
