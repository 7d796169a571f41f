"""Small relatives of the zoo, as PyTorch's exporters and ONNX Runtime's quantiser write them."""

from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from models.light.encoder import Encoder, text_encoder
from tests.harness import assert_close, weft
from tests.operators.test_precisions import layers
from tests.operators.together import run_together
from tests.reference.harness import noise

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "exporter", ["dynamo", pytest.param("torchscript", marks=pytest.mark.exhaustive)]
)
def test_small_networks(exporter, require, tmp_path):
    require(find_spec("torchvision"), "PyTorch, which `make test` installs")
    import torch

    from models.zoo import small
    from models.zoo.exporters import export

    images, corners = {"images": noise(1, 3, 32, 32)}, 10 * noise(400, 2)
    feeds = {
        small.UNet: images,
        small.YoloHead: images,
        small.Warp: images,
        small.Decoder: {"tokens": np.int64([[7, 3, 49, 12, 5, 0, 0]]), "sound": noise(1, 6, 40)},
        small.Suppression: {"boxes": np.hstack([corners, corners + 20]), "scores": noise(400, 3)},
    }
    torch.manual_seed(0)
    models = {}
    for network, feed in feeds.items():
        export(network().eval(), feed, tmp_path / "exported.onnx", exporter)
        models[network.__name__] = onnx.load(tmp_path / "exported.onnx"), feed
    outputs, expected = run_together(models, tmp_path)
    for name, wanted in expected.items():
        assert_close(outputs[name][: len(wanted)], wanted, name)
    lowered = weft("compile", tmp_path / "Decoder.onnx", "--precision=fp16", "--dump-after=lower")
    assert lowered.stdout.count('": attention ') == 2


class Samples:
    def __init__(self, feed):
        self.left = iter([feed])

    def get_next(self):
        return next(self.left, None)


def test_quantised_models(tmp_path):
    from onnxruntime import quantization

    convolutional, image = layers()
    convolutional.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    tokens = np.arange(12)[None]
    text = {
        "input_ids": tokens,
        "attention_mask": np.int64(tokens < 9),
        "token_type_ids": tokens % 2,
    }
    encoder = text_encoder(Encoder(layers=1, width=32, heads=2, vocabulary=12, tokens=12))
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(convolutional, path, Samples(image), per_channel=True)
    models = {"pairs": (onnx.load(path), image)}
    # With signed weights, ONNX Runtime's own sums saturate on some processors.
    quantization.quantize_dynamic(encoder, path, weight_type=quantization.QuantType.QUInt8)
    models["dynamic"] = onnx.load(path), text

    outputs, expected = run_together(models, tmp_path)
    for name, wanted in expected.items():
        assert_close(
            outputs[name], wanted, name, tolerance=2e-2
        )  # a step of 8 bits, here and there
