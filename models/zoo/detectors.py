"""Exports whole detectors, with their post-processing, as their makers' exporters write them.

The weights are seeded. Batch norms take their statistics from the photograph. Seeded scores lie
close together, so each threshold is put in a gap between them; but NAME-crowded has a round one,
which hundreds pass. NAME.npz holds the photograph as the input.
"""

import argparse
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.models import detection

FEW, CROWD = range(20, 60), 300  # how many candidates pass
YOLOS = [f"{size}{task}" for size in ("yolov8n", "yolo11n") for task in ("", "-seg", "-pose")]


def picture(photograph: Path, side: int) -> Any:
    pixels = np.asarray(Image.open(photograph).convert("RGB").resize((side, side)), np.float32)
    return torch.from_numpy(pixels.transpose(2, 0, 1)[None] / 255).contiguous()


def fit_batch_norms(model: Any, inputs: Any) -> None:
    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
            # Fresh layers amplify each other's rounding, as trained ones do not.
            layer.weight.data.fill_(0.5)
            layer.bias.data.fill_(0.5)
            layer.train()
    model(torch.cat([inputs, inputs.flip(2), inputs.flip(3), 1 - inputs]))
    model.eval()


def threshold_for(scores: Any, counts: range) -> float:
    """In the widest gap that lets so many pass."""
    best = scores.topk(min(counts.stop, len(scores))).values[counts.start - 1 :]
    at = int((best[:-1] - best[1:]).argmax())
    return float(best[at : at + 2].mean())


def export_yolo(name: str, photograph: Path, path: Path) -> Any:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics import YOLO

    network = name.removesuffix("-raw").removesuffix("-crowded")
    image, yolo = picture(photograph, 640), YOLO(f"{network}.yaml")
    head = yolo.model.model[-1]
    for branch in head.cv3:
        branch[-1].bias.data.fill_(-4)
        branch[-1].weight.data *= 4
    fit_batch_norms(yolo.model, image)
    rows = yolo.model(image)
    while not isinstance(rows, torch.Tensor):
        rows = rows[0]
    scores = rows[0, 4 : 4 + head.nc].amax(0)
    least = threshold_for(scores, FEW)
    if name.endswith("-crowded"):
        least = int(scores.topk(CROWD).values[-1] * 100) / 100
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.move(yolo.export(format="onnx", nms=not name.endswith("-raw"), conf=least), path)
    return image


def retinanet(**options: Any) -> Any:
    backbone = detection.backbone_utils.mobilenet_backbone(
        backbone_name="mobilenet_v3_large",
        weights=None,
        fpn=True,
        norm_layer=torch.nn.BatchNorm2d,
        trainable_layers=6,
    )
    anchors = detection.anchor_utils.AnchorGenerator(((32, 64, 128),) * 3, ((0.5, 1, 2),) * 3)
    model = detection.RetinaNet(backbone, anchor_generator=anchors, **options)
    for weights in model.head.classification_head.parameters():
        if weights.ndim == 4:
            torch.nn.init.kaiming_normal_(weights)
    return model


TORCHVISION = {
    "ssdlite": lambda: detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=4, score_thresh=0.3
    ),
    "retinanet": lambda: retinanet(num_classes=4, min_size=320),
    "faster_rcnn": lambda: detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=4
    ),
}


def export_torchvision(name: str, photograph: Path, path: Path) -> Any:
    image, model = picture(photograph, 320), TORCHVISION[name]()
    fit_batch_norms(model, image)
    getattr(model, "roi_heads", model).score_thresh = threshold_for(model(image)[0]["scores"], FEW)
    names = {"input_names": ["images"], "output_names": list(model(image)[0])}
    torch.onnx.export(model, (image,), path, dynamo=False, opset_version=17, **names)
    return image


def export(name: str, photograph: Path, path: Path) -> None:
    torch.manual_seed(0)
    with torch.no_grad():
        if name in TORCHVISION:
            image = export_torchvision(name, photograph, path)
        else:
            image = export_yolo(name, photograph, path)
    np.savez(path.with_suffix(".npz"), images=image.numpy())


def main() -> None:
    names = [*YOLOS, "yolov8n-crowded", *TORCHVISION]
    parser = argparse.ArgumentParser(prog="python -m models.zoo.detectors", description=__doc__)
    parser.add_argument("photograph", type=Path)
    parser.add_argument(
        "names", nargs="*", help=f"default all: {', '.join(names)}; yolov8n-raw has no NMS"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("build/detectors"), metavar="DIR")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for name in options.names or names:
        path = options.output.resolve() / f"{name}.onnx"
        if not path.exists():
            export(name, options.photograph, path)
            print(path, flush=True)


if __name__ == "__main__":
    main()
