"""Bundles of full-size models as PyTorch exports them, against ONNX Runtime."""

from importlib.util import find_spec

import numpy as np
import pytest

from models.pictures import CREDITS, imagenet_input, photograph
from tests.harness import check_against_oracle, oracle, weft

pytestmark = pytest.mark.slow


@pytest.fixture
def export(require, tmp_path):
    require(find_spec("torchvision"), "PyTorch, which `make test` installs")
    from models.export import export

    return lambda name: export(name, tmp_path)


def feed(picture, size=224):
    return {"images": imagenet_input(photograph(picture), size)}


def test_trained_resnets_on_the_photographs(export, require, tmp_path):
    models, origins = zip(export("resnet18"), export("resnet50"), strict=True)
    require(all(origin.startswith("trained") for origin in origins), "Hugging Face")
    weft("compile", *models, "-o", tmp_path / "out")
    subjects = {"chelsea.png": {281, 282, 285}, "coffee.png": {967}}  # three cats; espresso
    for picture in CREDITS:
        feeds = dict.fromkeys(models, feed(picture))
        launches = 2 if picture == "chelsea.png" else 1
        outputs, expected = check_against_oracle(tmp_path / "out", feeds, tmp_path, launches)
        for name, logits in outputs.items():
            assert logits.argmax() == expected[name].argmax()
            assert logits.argmax() in subjects.get(picture, range(1000))


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param({"alexnet": 224, "vgg16": 224, "resnet18": 224}, marks=pytest.mark.exhaustive),
        pytest.param(
            {"mobilenet_v3": 224, "ssdlite": 320, "lraspp": 512}, marks=pytest.mark.exhaustive
        ),
    ],
    ids="+".join,
)
def test_bundle(sizes, export, tmp_path):
    models = [export(name)[0] for name in sizes]
    weft("compile", *models, "-o", tmp_path / "out")
    feeds = {model: feed("astronaut.png", sizes[model.stem]) for model in models}
    _, expected = check_against_oracle(tmp_path / "out", feeds, tmp_path)

    # Agreement would mean little if a seeded model ignored its input.
    for model in models:
        for name, other in oracle(model, feed("chelsea.png", sizes[model.stem])).items():
            assert np.linalg.norm(other - expected[f"{model.stem}:{name}"]) > 0.05 * np.linalg.norm(
                other
            )
