"""The demo, with and without Hugging Face."""

import re
import subprocess
import sys

import numpy as np
import pytest

from models import hub
from models.light import networks
from models.pictures import imagenet_input, photograph
from tests.harness import BUILD, ENVIRONMENT, ROOT, check_against_oracle, oracle

pytestmark = pytest.mark.slow


def test_the_trained_classifier_knows_an_espresso(require):
    weights = hub.trained_weights("resnet18")
    require(weights, "Hugging Face")
    model = networks.classifier(weights).SerializeToString()
    logits = oracle(model, {"images": imagenet_input(photograph("coffee.png"), 224)})["logits"]
    assert hub.imagenet_classes()[logits.argmax()] == "espresso"


@pytest.mark.exhaustive
def test_the_demo_without_the_hub_matches_the_oracle(tmp_path):
    no_hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    result = subprocess.run(
        [sys.executable, "-m", "models.demo", "--predicted", "-o", tmp_path],
        cwd=ROOT,
        env=ENVIRONMENT | no_hub | {"WEFT_BUILD": str(BUILD)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    steps, findings = result.stdout.split("What one launch found")
    assert "Verified 4 outputs" in steps
    assert re.search(r"^ *multi_stream +predicted", steps, re.M)
    assert "trained" not in findings and findings.count("seeded") == 3

    feeds = {
        tmp_path / f"{name}.onnx": {"images": imagenet_input(photograph("rocket.jpg"), size)}
        for name, size in {"classifier": 224, "detector": 320, "segmenter": 256}.items()
    }
    outputs, _ = check_against_oracle(tmp_path / "bundle", feeds, tmp_path, launches=1)
    for name in ("classifier_logits", "detector_scores", "segmenter_logits"):
        cat, rocket = np.load(tmp_path / f"{name}.npy"), outputs[name.replace("_", ":")]
        assert np.linalg.norm(cat - rocket) > 0.05 * np.linalg.norm(cat)
