"""Which models make up each bundle of the suite, and where their skeletons are kept."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.suite.results import locked

ROOT = Path(__file__).resolve().parents[2]
SKELETONS = ROOT / "build/suite/models"

FAMILIES = {
    "resnets-3": ("resnet18", "resnet34", "resnet50"),
    "perception": ("resnet50", "ssdlite", "lraspp"),
    "mobile": ("mobilenet_v2", "mobilenet_v3", "efficientnet_b0", "squeezenet"),
    "camera": ("nano_detector", "mobilenet_v3", "lraspp"),
    "classic-3": ("alexnet", "vgg16", "resnet18"),
    "resnets-4": ("resnet18", "resnet34", "resnet50", "resnet101"),
    "classic-2": ("vgg16", "resnet18"),
    "mixed": ("resnet50", "googlenet", "minilm"),
}

# All different: copies of one model would be better run as a batch.
SWEPT_MODELS = (
    *("resnet50", "mobilenet_v2", "resnet18", "efficientnet_b0"),
    *("googlenet", "mobilenet_v3", "resnet34", "squeezenet"),
)


@dataclass(frozen=True)
class Bundle:
    name: str
    models: tuple[str, ...]
    batch: int = 1

    def file_name(self, model: str) -> str:
        return f"{model}.onnx" if self.batch == 1 else f"{model}_batch{self.batch}.onnx"


HEADLINE = [Bundle(name, models) for name, models in FAMILIES.items()]
BATCHED = [Bundle(f"{name}-batch8", models, 8) for name, models in FAMILIES.items()]
SWEEP = [Bundle(f"sweep-{count}", SWEPT_MODELS[:count]) for count in range(1, 9)]
SUITE = HEADLINE + BATCHED + SWEEP


def export_missing(bundle: Bundle, folder: Path) -> None:
    """In a process of its own, which gives PyTorch's memory back."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        missing = [name for name in bundle.models if not (folder / bundle.file_name(name)).exists()]
        if missing:
            options = ["--skeleton", "--batch", str(bundle.batch), "-o", str(folder.resolve())]
            subprocess.run(
                [sys.executable, "-m", "models.export", *options, *missing], cwd=ROOT, check=True
            )
