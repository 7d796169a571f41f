"""Small networks with seeded weights, exported as people do: for a batch of 1."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.harness import save_model


def save_network(path, signature, body, **shapes):
    """Each of `shapes` is a weight."""
    model, random = onnx.load(save_model(path, signature, body)), np.random.default_rng(1)
    for name, shape in shapes.items():
        weights = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return path


def classifier(folder):
    """Its Reshape has the batch built in."""
    return save_network(
        folder / "classifier.onnx",
        "(float[1,3,20,24] x) => (float[1,10] logits, int64[1] label)",
        """a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w1) b = Relu(a)
           c = Conv<pads=[1,1,1,1], group=16>(b, w2) d = Conv(c, w3) e = Add(d, b)
           f = Conv<pads=[1,1,1,1], group=2>(e, w4) g = GlobalAveragePool(f)
           flat = Constant<value=int64[2] {1, -1}>() h = Reshape(g, flat)
           logits = Gemm<transB=1>(h, w5) label = ArgMax<axis=1, keepdims=0>(logits)""",
        w1=(16, 3, 3, 3),
        w2=(16, 1, 3, 3),
        w3=(16, 16, 1, 1),
        w4=(32, 8, 3, 3),
        w5=(10, 32),
    )


def segmenter(folder):
    """It reads its input again at the end, and has an output in its middle."""
    return save_network(
        folder / "segmenter.onnx",
        "(float[1,3,24,32] x) => (float[1,3,24,32] mask, float[1,8,24,32] neck)",
        """a = Conv<pads=[1,1,1,1]>(x, w1) neck = Relu(a) b = Conv<pads=[1,1,1,1]>(neck, w2)
           c = Relu(b) d = Conv<pads=[1,1,1,1]>(c, w2) e = Conv(d, w3) mask = Add(e, x)""",
        w1=(8, 3, 3, 3),
        w2=(8, 8, 3, 3),
        w3=(3, 8, 1, 1),
    )


def tracker(folder):
    return save_network(
        folder / "tracker.onnx",
        "(float[1,8,H,W] features, float[1,8,24,32] state) => (float[1,8,24,32] next)",
        "a = Conv<pads=[1,1,1,1]>(state, w) b = Add(a, features) next = Tanh(b)",
        w=(8, 8, 3, 3),
    )
