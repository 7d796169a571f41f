"""Two tiny networks that between them use every kind of task, for checks that are slow."""

import onnx

from models.light.builder import Builder
from models.light.networks import basic_block, inverted_residual
from models.noise import noise


class _NoiseBuilder(Builder):
    """Draws weights so that a skeleton can leave them out."""

    def weight(self, key: str, shape: tuple[int, ...], mean: float, deviation: float) -> str:
        return self.constant(mean + deviation * noise(0, self.next_constant(), shape))


def classifier() -> onnx.ModelProto:
    net = _NoiseBuilder(32, seed=0)
    x = net.relu(net.conv(net.images, 16, 7, 2))
    x = net.apply("MaxPool", basic_block(net, x, 32, ""), kernel_shape=[3, 3], pads=[1] * 4)
    features = net.node("Flatten", net.pool_globally(x).name)
    logits = net.node("Gemm", features, net.weight("", (10, 32), 0, 0.1), transB=1)
    net.node("Softmax", logits, output="scores")
    return net.finish("miniature classifier", {"scores": [1, 10]})


def segmenter() -> onnx.ModelProto:
    net = _NoiseBuilder(16, seed=0)
    x = inverted_residual(net, net.apply("HardSwish", net.conv(net.images, 8, 3, 2)), 8, 3, 1)
    net.resize(net.conv(x, 5, gain=1), 16, output="logits")
    return net.finish("miniature segmenter", {"logits": [1, 5, 16, 16]})


def wide_layers() -> onnx.ModelProto:
    """Six convolutions and an attention that wgmma can take."""
    net = _NoiseBuilder(12, seed=0)
    features = net.images
    for channels, kernel in (128, 3), (128, 3), (128, 3), (64, 1), (32, 3), (64, 1):
        features = net.conv(features, channels, kernel, gain=1)
    columns = net.node("Reshape", features.name, net.integers(1, 64, 144))
    tokens = net.node("Transpose", columns, perm=(0, 2, 1))
    scores = net.node("Div", net.node("MatMul", tokens, columns), net.constant(8))
    net.node("MatMul", net.node("Softmax", scores), tokens, output="features")
    return net.finish("wide layers", {"features": [1, 144, 64]})
