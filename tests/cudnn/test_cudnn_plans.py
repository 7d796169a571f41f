"""The cuDNN baseline's plan for each architecture of the suite, replayed on the CPU."""

import json
import subprocess
import warnings
from importlib.util import find_spec

import onnx
import pytest

from bench.peers.adapter import Model
from bench.peers.quantization import in_int8
from tests.harness import BUILD, ENVIRONMENT, TOLERANCE, some_of
from tests.reference.harness import noise

pytestmark = pytest.mark.slow

PROGRAM = BUILD / "tests/replay_cudnn_plan"

# With the number of convolutions and products that no library call can finish in place. SSDlite's
# six class heads write rows of 546 values, which are not whole vectors; LR-ASPP's head
# multiplies by a gate.
UNFUSED = {
    "alexnet": 0,
    "vgg16": 0,
    "resnet18": 0,
    "resnet34": 0,
    "resnet50": 0,
    "resnet101": 0,
    "mobilenet_v2": 0,
    "mobilenet_v3": 0,
    "efficientnet_b0": 0,
    "squeezenet": 0,
    "googlenet": 0,
    "ssdlite": 6,
    "lraspp": 1,
}

# The others take half their usual picture, which leaves the same layers a quarter of the work.
NEED_FULL_SIZE = {"alexnet", "vgg16", "ssdlite"}


def export_quickly(name, path):
    """By PyTorch's tracing exporter, which is many times faster than the one in models.export."""
    import torch

    from models.export import ARCHITECTURES
    from models.seeding import seed_weights

    architecture = ARCHITECTURES[name]
    model = architecture.build().eval()
    torch.manual_seed(0)
    size = architecture.size if name in NEED_FULL_SIZE else architecture.size // 2
    images = torch.rand(2, 3, size, size) * 2 - 1
    seed_weights(model, images, 0)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (images[:1],), path, dynamo=False)


def replay(path):
    result = subprocess.run(
        [PROGRAM, path],
        capture_output=True,
        text=True,
        timeout=600,
        # Without the first, a failed assertion is silent.
        env=ENVIRONMENT | {"CMOCKA_TEST_ABORT": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    path.unlink()
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "name",
    some_of(UNFUSED, "mobilenet_v3", "efficientnet_b0", "googlenet", "ssdlite", "lraspp"),
)
def test_plan(name, require, tmp_path):
    require(PROGRAM.exists(), "a build with cuDNN's headers")
    require(find_spec("torchvision"), "PyTorch, which `make test` installs")
    path = tmp_path / "model.onnx"
    export_quickly(name, path)
    found = replay(path)
    assert float(found["error"]) <= TOLERANCE
    assert found["products"] - found["fused"] == UNFUSED[name]

    require("described" in found, "cuDNN and cuBLASLt")
    assert found["described"] >= 2 * found["products"]
    assert (found["bare_on_sm_80"], found["bare_on_sm_90"]) == (0, 0)


def test_a_symmetric_int8_resnet_needs_no_glue_around_its_blocks(require, tmp_path):
    require(PROGRAM.exists(), "a build with cuDNN's headers")
    require(find_spec("torchvision"), "PyTorch, which `make test` installs")
    path = tmp_path / "model.onnx"
    export_quickly("resnet18", path)
    feed = {onnx.load(path).graph.input[0].name: noise(1, 3, 112, 112)}
    (tmp_path / "int8").mkdir()
    found = replay(in_int8(Model(path, feed, []), tmp_path / "int8").onnx)
    assert float(found["error"]) <= 0.05  # a near tie in one layer moves the later ones
    assert found["products"] - found["fused"] == 2  # the stem, and the layer before the mean

    require("described" in found, "cuDNN and cuBLASLt")
    assert (found["bare_on_sm_80"], found["bare_on_sm_90"]) == (0, 0)
