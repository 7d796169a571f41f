"""What lasts from run to run: states, batches and slow models. Marked slow because Python cannot
load sanitised libraries."""

import json

import numpy as np
import onnx
import pytest

from models.light.encoder import Encoder, text_encoder
from tests.harness import assert_close, launch, oracle, refusal, weft
from tests.pipelines import networks
from tests.pipelines.frames import PLANS, compile_pipeline, fitted, noise, planes
from weft_cuda import InferenceSession, WeftError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=PLANS)
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    segmenter, classifier = networks.segmenter(folder), networks.classifier(folder)
    state = {"from": "track:next", "delay": 1}
    models = {
        "detect": {"file": segmenter},
        "track": {
            "file": networks.tracker(folder),
            "inputs": {"features": {"from": "detect:neck"}, "state": state},
        },
        "slow": {"file": segmenter, "every": 3},
        "later": {"file": segmenter, "from": "slow:mask"},
        "batch": {"file": classifier, "from": "cameras", "max_batch": 5, "fit": "letterbox"},
        "slow batch": {"file": classifier, "from": "cameras", "max_batch": 5, "every": 2},
    }
    sources = {"cameras": {"format": "rgb", "size": "48x20"}}
    return compile_pipeline(folder, models, sources, plan=request.param)


def picture(seed):
    return np.random.default_rng(seed).uniform(-1, 1, (1, 3, 24, 32)).astype(np.float32)


def answer(bundle, model, **inputs):
    return oracle(bundle / f"models/{model}.onnx", inputs)


def follow(bundle, session, frames, state=None):
    state = np.zeros((1, 8, 24, 32), np.float32) if state is None else state
    for frame in frames:
        features = answer(bundle, "detect", x=picture(frame))["neck"]
        state = answer(bundle, "track", features=features, state=state)["next"]
        assert_close(session.run(["track"], {"detect": picture(frame)})[0], state, f"frame {frame}")
    return state


def test_a_state_lasts_until_a_reset_and_a_clone_has_its_own(bundle):
    session = InferenceSession(bundle, device="virtual")
    state = follow(bundle, session, range(50))
    follow(bundle, session.clone(), range(3))
    follow(bundle, session, range(50, 100), state)
    session.reset()
    follow(bundle, session, range(3))
    assert session.output_frame("track") == 2


def test_a_failed_run_leaves_no_state_behind(bundle):
    session = InferenceSession(bundle, device="virtual")
    follow(bundle, session, range(2))
    with pytest.raises(WeftError):
        session.run(["track"], {"detect": picture(0) * 1e9})
    follow(bundle, session, range(2))


@pytest.mark.parametrize("way", ["run", "run_on_device"])
def test_a_slow_model_shows_the_frame_that_it_says(bundle, way):
    session = InferenceSession(bundle, device="virtual")
    for _ in range(2):
        assert session.output_frame("slow") == -1
        for frame, shown in enumerate([0, 0, 0, 0, 0, 3, 3, 3, 6]):
            names = ["slow:mask", "slow:neck", "later:mask"]
            outputs = getattr(session, way)(names, {"slow": picture(frame)})
            mask, neck, later = (it if way == "run" else it.numpy() for it in outputs)
            wanted = answer(bundle, "slow", x=picture(shown))
            assert (session.output_frame("slow"), session.output_frame("later")) == (shown, shown)
            assert_close(mask, wanted["mask"])
            assert_close(neck, wanted["neck"])
            assert_close(later, answer(bundle, "later", x=wanted["mask"])["mask"])
        session.reset()


def batch_logits(bundle, frames, fit):
    pictures = [planes(fitted(frame, fit, 24, 20)) / 255 for frame in frames]
    return np.concatenate([answer(bundle, "batch", x=it)["logits"] for it in pictures])


def test_each_run_chooses_its_batch(bundle):
    session, history = InferenceSession(bundle, device="virtual"), []
    for run, items in enumerate([2, 5, 1, 3, 3]):
        history.append(np.stack([noise("rgb", 48, 20, 9 * run + i) for i in range(items)]))
        logits, slow = session.run(["batch:logits", "slow batch:logits"], {"cameras": history[-1]})
        assert_close(logits, batch_logits(bundle, history[-1], "letterbox"))
        shown = history[session.output_frame("slow batch")]
        assert_close(slow[: len(shown)], batch_logits(bundle, shown, "stretch"))
        assert len(slow) == 5 and not slow[len(shown) :].any()
    assert session.run(["batch:logits"], {"cameras": history[0][:0]})[0].shape == (0, 10)
    with pytest.raises(WeftError, match="up to 5, not 6"):
        session.run(["batch:logits"], {"cameras": np.zeros((6, 20, 48, 3), np.uint8)})
    assert session.bundle.model("batch").to_frame([0, 5, 24, 15]).tolist() == [0, 0, 48, 20]


def test_every_command_takes_a_pipeline(bundle, tmp_path):
    frames = np.stack([noise("rgb", 48, 20, seed) for seed in range(3)])
    got = launch(bundle, {"cameras": frames}, ["batch:logits"], tmp_path, checks=True)
    assert_close(got["batch:logits"], batch_logits(bundle, frames, "letterbox"))
    given = f"--input=cameras={tmp_path}/in0.npy"
    assert "Verified 11 outputs" in weft("verify", bundle, given).stdout
    timed = json.loads(weft("bench", bundle, given, "--rows=tensorrt", "--json").stdout)
    assert all(len(row["later_finishes_us"]) == 5 for row in timed["rows"])
    assert timed["skipped"] == [{"name": "tensorrt", "reason": "it cannot run a pipeline"}]
    weft("report", bundle, "--profile", given)
    before = (bundle / "bundle.weft").read_bytes()
    weft(
        "refit",
        bundle,
        f"track={bundle.parent}/tracker.onnx",
        f"batch={bundle.parent}/classifier.onnx",
    )
    assert (bundle / "bundle.weft").read_bytes() == before
    np.save(tmp_path / "in0.npy", frames.repeat(2, 0))
    assert "max_batch is 5" in refusal("run", bundle, given)


def test_an_encoder_is_repeated_item_by_item(tmp_path):
    file = tmp_path / "encoder.onnx"
    onnx.save(text_encoder(Encoder(layers=1, width=64, heads=2)), file)
    bundle = compile_pipeline(tmp_path, {"m": {"file": file, "max_batch": 4}})
    ids = np.random.default_rng(0).integers(0, 1000, (3, 128))
    feed = {"input_ids": ids, "attention_mask": np.int64(ids > 200), "token_type_ids": ids % 2}
    answers = [oracle(file, {name: it[[i]] for name, it in feed.items()}) for i in range(3)]
    named = {f"m:{name}": value for name, value in feed.items()}
    for name, actual in launch(
        bundle, named, [f"m:{it}" for it in answers[0]], tmp_path, True
    ).items():
        assert_close(actual, np.concatenate([it[name[2:]] for it in answers]))
