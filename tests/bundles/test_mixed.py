"""A classifier, a detector and a text encoder in one bundle."""

import numpy as np
import pytest

from models.light import networks
from models.light.encoder import Encoder, text_encoder
from models.pictures import imagenet_input, photograph
from tests.operators.together import check_together, kinds_of_steps

pytestmark = pytest.mark.slow


@pytest.mark.exhaustive
def test_three_kinds_of_model_share_a_kernel(tmp_path):
    tokens = np.random.default_rng(0).integers(0, 5000, (1, 40))
    text = {
        "input_ids": tokens,
        "attention_mask": np.int64([np.arange(40) < 29]),
        "token_type_ids": tokens % 2,
    }
    cat = photograph("chelsea.png")
    models = {
        "classifier": (networks.classifier(None), {"images": imagenet_input(cat, 224)}),
        "detector": (networks.detector(), {"images": imagenet_input(cat, 320)}),
        "encoder": (text_encoder(Encoder(layers=2, vocabulary=5000, tokens=40)), text),
    }
    check_together(models, tmp_path, tolerance=1e-2, checks=False)
    kinds = kinds_of_steps(tmp_path / "out")["encoder"]
    assert [kinds.count(kind) for kind in ("attention", "normalize", "map")] == [2, 5, 1]
