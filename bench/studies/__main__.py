"""Studies on the virtual GPU, and on other people's measurements. Each prints its table."""

import argparse
from pathlib import Path

from bench.studies import (
    bundles,
    convolutions,
    layers,
    networks,
    replay,
    starting_model,
    variants,
)
from bench.studies.tool import model_files
from bench.suite.bundles import FAMILIES, ROOT, Bundle

ON_BUNDLES = {
    "techniques": bundles.techniques,
    "priority": bundles.priority,
    "predictions": bundles.predictions,
    "chain": bundles.chain,
}
AGAINST_TENSORRT = {"convolutions": convolutions.print_table, "networks": networks.print_table}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.studies", description=__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    for name in ON_BUNDLES:
        studies.add_parser(name).add_argument("--gpu", default="h100")
    for name in AGAINST_TENSORRT:
        studies.add_parser(name)
    add = studies.add_parser("layers").add_argument
    add("models", nargs="+", help="as models/export.py names them")
    add("--batch", type=int, default=1)
    add(
        "--without", choices=bundles.TECHNIQUES, help="compare with this left out, not with CUTLASS"
    )
    add("--gpu", default="a100")
    add = studies.add_parser("streams").add_argument
    add("bundle", nargs="?", default="resnets-3", choices=["resnets-3", "resnets-4"])
    add("--gpu", default="h100")
    add = studies.add_parser("variants").add_argument
    add("--gpu", default="a100")
    add("--tight", action="store_true", help="only compile, and only for 128 registers")
    add = studies.add_parser("replay").add_argument
    add("timings", type=Path, help="the folder of the tuning tables")
    add("--seeds", type=int, default=20)
    add = studies.add_parser("train").add_argument
    add("--records", type=Path, default=ROOT / "build/starting_records.sqlite", help="are added to")
    options = parser.parse_args()

    if options.study == "train":
        starting_model.train(options.records)
    elif options.study in AGAINST_TENSORRT:
        AGAINST_TENSORRT[options.study]()
    elif options.study == "replay":
        if not any(options.timings.glob("tuning-*.csv")):
            parser.error(f"{options.timings} holds no tuning-*.csv")
        replay.print_table(options.timings, options.seeds)
    elif options.study == "layers":
        with model_files(Bundle("layers", tuple(options.models), options.batch)) as models:
            timed = layers.own_layers(options.gpu, models)
            if options.without:
                lacking = layers.own_layers(options.gpu, models, options.without)
                return layers.print_losses(options.without, timed, lacking)
        layers.add_peer_times(options.gpu, timed)
        layers.print_table(options.gpu, timed)
    elif options.study == "variants":
        variants.check_all(options.gpu, options.tight)
    elif options.study == "streams":
        with model_files(Bundle(options.bundle, FAMILIES[options.bundle])) as models:
            layers.print_streams(options.gpu, options.bundle, models)
    else:
        ON_BUNDLES[options.study](options.gpu)


if __name__ == "__main__":
    main()
