"""Rebuilds search/learning/starting_model.json."""

from pathlib import Path

from bench.studies.tool import model_files, numbers_of
from bench.suite.bundles import ROOT, Bundle

# The suite's other architectures are left out, to judge the predictions by.
BUNDLES = [
    Bundle("deep", ("resnet50",)),
    Bundle("light", ("resnet18", "mobilenet_v2", "squeezenet")),
    Bundle("batched", ("resnet18",), batch=4),
    Bundle("varied", ("minilm", "ssdlite")),
    Bundle("heavy", ("resnet50",), batch=8),
]

# Runs of each bundle. The model takes the GPU's rates as features, so one serves them all.
RUNS = {
    "h100": (6, 4, 6, 4, 4),
    "a100": (2, 4, 0, 2, 0),
    "l4": (2, 4, 2, 2, 0),
    "orin": (2, 4, 0, 2, 0),
    "rtx4090": (0, 0, 0, 2, 0),
    "rtx5090": (0, 2, 0, 0, 0),
    "b200": (2, 0, 0, 0, 0),
}


def train(records: Path) -> None:
    for index, bundle in enumerate(BUNDLES):
        with model_files(bundle) as models:
            for gpu, runs in RUNS.items():
                if runs[index]:
                    numbers_of("sample", records, gpu, str(runs[index]), *models)
    numbers_of("fit", records, ROOT / "search/learning/starting_model.json")
