"""Rebuilds search/learning/starting_model.json."""

from pathlib import Path

from bench.studies.tool import model_files, numbers_of
from bench.suite.bundles import ROOT, Bundle

# The suite's other architectures are left out, to judge the predictions by.
BUNDLES = [
    Bundle("deep", ("resnet50",)),
    Bundle("light", ("resnet18", "mobilenet_v2", "squeezenet")),
    Bundle("varied", ("minilm", "ssdlite", "resnet50")),
    Bundle("pair", ("resnet18", "resnet50")),
    Bundle("wide", ("resnet18",), batch=8),
    Bundle("heavy", ("resnet18", "resnet50"), batch=8),
]

# Runs of each bundle. The model takes the GPU's rates as features, so one serves them all.
RUNS = {
    "h100": {"deep": 4, "light": 4, "varied": 4, "pair": 4, "wide": 4, "heavy": 4},
    "a100": {"light": 4, "varied": 2, "pair": 4},
    "l4": {"light": 4, "varied": 2, "pair": 4, "wide": 2},
    "orin": {"deep": 2, "light": 4, "varied": 4, "pair": 4},
    "rtx4090": {"varied": 2},
    "rtx5090": {"light": 2},
    "b200": {"deep": 2},
}


def train(records: Path) -> None:
    for bundle in BUNDLES:
        with model_files(bundle) as models:
            for gpu, runs in RUNS.items():
                if bundle.name in runs:
                    numbers_of("sample", records, gpu, str(runs[bundle.name]), *models)
    numbers_of("fit", records, ROOT / "search/learning/starting_model.json")
