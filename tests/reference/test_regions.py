"""The paths of the region and unpooling operators that ONNX's small tests do not reach."""

import numpy as np
import pytest

from tests.reference.harness import compare, node, noise


@pytest.mark.parametrize(
    "window", [{"kernel_shape": [2, 2]}, {"kernel_shape": [3, 3], "pads": [1] * 4}]
)
def test_unpooling_a_large_image(window, tmp_path):
    window = window | {"strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "pooled places", **window),
        node("Shape", "x", "size"),
        node("MaxUnpool", "pooled places size", **window),
    ]
    compare(tmp_path, nodes, {"x": noise(2, 3, 30, 26)}, outputs="y places")


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
def test_regions_that_overhang_or_are_thin(mode, ratio, tmp_path):
    regions = np.float32([[-6, -3, 9, 12], [4, 5, 4.2, 5.1], [20, 9, 44, 31], [0, 0, 32, 24]])
    align = node(
        "RoiAlign",
        "x regions images",
        output_height=3,
        output_width=4,
        spatial_scale=0.5,
        sampling_ratio=ratio,
        coordinate_transformation_mode=mode,
    )
    compare(
        tmp_path,
        [align],
        {"x": noise(2, 5, 12, 16), "regions": regions, "images": np.int64([0, 1, 1, 0])},
    )
