"""Runs the suite's bundles, records the results, and redraws docs/benchmarks.md."""

import argparse
import fcntl
import hashlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from bench.suite import page, results
from bench.suite.bundles import ROOT, SKELETONS, SUITE, Bundle, export_missing
from bench.suite.results import Json
from models.noise import draw_weights

WEFT = Path(os.environ.get("WEFT_BUILD", ROOT / "build/release")) / "bin/weft"
CLAIMS = "build/suite/claims"


def weft(*arguments: str | Path) -> str:
    return subprocess.run([WEFT, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def run_bundle(bundle: Bundle, gpu: str | None, options: argparse.Namespace) -> Json:
    """What `weft bench --json` prints, or as much of it as the compiler predicts."""
    export_missing(bundle, options.models)
    with tempfile.TemporaryDirectory() as scratch:
        sources = [
            f"{model}={draw_weights(options.models / bundle.file_name(model), Path(scratch))}"
            for model in bundle.models
        ]
        folder = Path(scratch, "bundle")
        weft("compile", *sources, "-o", folder, *(["--gpu", gpu] if gpu else []))
        report = json.loads((folder / "report.json").read_text())
        if not options.predicted:
            asked = ["--device", options.device, *(["--what-if"] if options.what_if else [])]
            asked += ["--rows", options.rows] if options.rows else []
            ran = dict(json.loads(weft("bench", folder, "--json", *asked)))
            for row in ran["rows"]:
                if row["name"] in results.OWN_PLANS:
                    row["predicted_us"] = report["predicted_us"][row["name"]]
            return ran
        rows = results.rows_of_report(report)
        return {
            "gpu": report["gpu"],
            "device": None,
            "rows": rows,
            "emitted": report.get("emitted"),
        }


def is_recorded(bundle: Bundle, build: str, options: argparse.Namespace) -> bool:
    entries = [table["bundles"].get(bundle.name, {}) for table in results.load(options.root)]
    return any(
        entry.get("build") == build
        and (not options.what_if or "what_if_us" in entry["rows"]["fused"])
        for entry in entries
    )


@contextmanager
def claim(path: Path) -> Iterator[bool]:
    """False if another process holds it. A claim ends with its process, however that ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours


def run_cell(bundle: Bundle, gpu: str | None, options: argparse.Namespace) -> None:
    """Other processes may be at other cells, so the results are read afresh before each change."""
    asked = f"{gpu} {options.device} {options.predicted}".encode()
    build = hashlib.sha256(WEFT.read_bytes() + asked).hexdigest()[:12]
    with claim(options.root / CLAIMS / f"{bundle.name}-{build}") as is_ours:
        if options.resume and (not is_ours or is_recorded(bundle, build, options)):
            return
        print(f"== {bundle.name} {gpu or ''}", file=sys.stderr, flush=True)
        ran = run_bundle(bundle, gpu, options)
        with results.locked(options.root):
            tables = results.load(options.root)
            place = ran["gpu"], ran["device"], bundle.name
            results.record(tables, *place, ran["rows"], build, ran.get("emitted"))
            results.save(options.root, tables)


def run_cells(bundles: list[Bundle], options: argparse.Namespace) -> list[str]:
    """Returns the names of those that failed."""
    failures = []
    for gpu, bundle in itertools.product(options.gpu or [None], bundles):
        try:
            run_cell(bundle, gpu, options)
        except subprocess.CalledProcessError:
            failures.append(bundle.name + (f" ({gpu})" if gpu else ""))
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suite", description=__doc__)
    add = parser.add_argument
    add("bundles", nargs="*", default=["*"], help="names or patterns, such as 'sweep-*'")
    add("--gpu", action="append", help="as for weft compile; may be repeated")
    add("--device", default="auto", help="as for weft bench")
    add("--predicted", action="store_true", help="take the compiler's figures, and run nothing")
    add("--what-if", action="store_true", help="as for weft bench")
    add("--rows", help="as for weft bench")
    add("--resume", action="store_true", help="leave out what this build has done or is doing")
    add("--redraw", action="store_true", help="only redraw the docs from the recorded results")
    add("--models", type=Path, default=SKELETONS, metavar="DIR", help="where skeletons are kept")
    add("--root", type=Path, default=ROOT, metavar="DIR", help="the checkout to write to")
    options = parser.parse_args()
    if options.what_if and options.predicted:
        parser.error("--what-if simulates a run, and --predicted runs nothing")
    for pattern in options.bundles:
        if not any(fnmatch(bundle.name, pattern) for bundle in SUITE):
            parser.error(f"no bundle is {pattern}; there are {', '.join(b.name for b in SUITE)}")
    bundles = [b for b in SUITE if any(fnmatch(b.name, pattern) for pattern in options.bundles)]
    try:
        failures = [] if options.redraw else run_cells(bundles, options)
        with results.locked(options.root):
            page.redraw(options.root)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"Redrew {page.PAGE} and {page.CHART} from {results.RESULTS_FILE}")
    if failures:
        sys.exit(f"error: these failed, and keep their older results: {', '.join(failures)}")


if __name__ == "__main__":
    main()
