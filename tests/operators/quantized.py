"""Models as ONNX Runtime's quantiser writes them, and their layers one by one."""

import numpy as np
import onnx
from onnx import helper
from onnxruntime import quantization

from tests.harness import launch, oracle, weft

FORMATS = {"qdq": quantization.QuantFormat.QDQ, "operators": quantization.QuantFormat.QOperator}
TYPES = {"int8": quantization.QuantType.QInt8, "uint8": quantization.QuantType.QUInt8}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def quantize(model, path, feeds, form, activations="uint8", weights="int8", per_channel=True):
    quantization.quantize_static(
        onnx.ModelProto.FromString(model.SerializeToString()),
        path,
        Reader(feeds),
        quant_format=FORMATS[form],
        per_channel=per_channel,
        activation_type=TYPES[activations],
        weight_type=TYPES[weights],
        # With all 8 bits, ONNX Runtime's own sums saturate on processors without VNNI.
        reduce_range=form == "operators",
    )
    return path


def every_tensor(model, feed):
    """What the oracle computes, by name."""
    whole = onnx.ModelProto.FromString(model.SerializeToString())
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=it.output[0]) for it in model.graph.node)
    return oracle(whole.SerializeToString(), feed) | feed


def layer_by_layer(model, values, outputs):
    """A model of just those outputs, whose layers read inputs in the place of quantised tensors."""
    producers = {node.output[0]: node for node in model.graph.node}
    nodes, inputs, names = {}, {}, {}

    def read(name):
        if name in values and (name not in producers or values[name].dtype.itemsize == 1):
            inputs[f"given_{len(names)}" if name not in names else names[name]] = values[name]
            return names.setdefault(name, f"given_{len(names)}")
        if name in producers:
            add(name)
        return name

    def add(name):
        node = onnx.NodeProto.FromString(producers[name].SerializeToString())
        node.input[:] = [read(it) for it in node.input]
        nodes.setdefault(name, node)

    def port(name, value):
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, kind, value.shape)

    for name in outputs:
        add(name)
    used = {name for node in nodes.values() for name in node.input}
    graph = helper.make_graph(
        nodes.values(),
        "layers",
        [port(*it) for it in inputs.items()],
        [port(name, values[name]) for name in outputs],
        [it for it in model.graph.initializer if it.name in used],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=10), inputs


def check_each_layer(path, feed, folder, *options, at_a_time=100):
    """Returns the least share of a layer's elements that are exact."""
    model = onnx.load(path)
    values = every_tensor(model, feed)
    names = [name for name, value in values.items() if value.dtype.itemsize == 1]
    least = 1
    for first in range(0, len(names), at_a_time):
        outputs = names[first : first + at_a_time]
        layers, inputs = layer_by_layer(model, values, outputs)
        onnx.save(layers, folder / "m.onnx")
        weft("compile", folder / "m.onnx", "--no-libraries", *options, "-o", folder / "layers")
        inputs = {f"m:{name}": value for name, value in inputs.items()}
        actual = launch(folder / "layers", inputs, [f"m:{name}" for name in outputs], folder)
        for name in outputs:
            steps = abs(actual[f"m:{name}"].astype(int) - values[name])
            assert steps.max() <= 1 and np.mean(steps == 0) >= 0.99, (name, np.mean(steps == 0))
            least = min(least, np.mean(steps == 0))
    return least
