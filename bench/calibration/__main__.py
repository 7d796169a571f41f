"""Reproduces the figures and the picture of docs/timing-model.md."""

import argparse
import hashlib
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from functools import partial
from pathlib import Path

from bench.calibration import matmuls, steps, twins
from bench.calibration.driver import description_file, library_of
from bench.calibration.rows import Row, digest, read_problems


def simulate_or_recall(
    build: Path, card: matmuls.Card, cache: Path, rows: list[Row]
) -> list[matmuls.Result]:
    """Results are kept for as long as the library and the method stay the same."""
    files = [library_of(build), Path(matmuls.__file__), description_file(card.gpu)]
    path = cache / digest(rows, *(hashlib.sha256(f.read_bytes()).hexdigest() for f in files))
    if path.exists():
        return list(pickle.loads(path.read_bytes()))
    results = matmuls.simulate_problem(build, card, rows, cache)
    path.write_bytes(pickle.dumps(results))
    return results


def summary(problems: list[list[matmuls.Result]]) -> str:
    return (
        f"{sum(map(len, problems))} rows, median error {matmuls.median_error(problems):.1%}, "
        f"rank correlation {matmuls.median_correlation(problems):.2f}"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.calibration", description=__doc__)
    parser.add_argument("table", type=Path, help="gemm-tiles-a100.csv.gz, or the H100's")
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--cache", type=Path, default=Path("build/calibration"))
    parser.add_argument("--problems", type=int, default=16, help="how many, in a fixed order")
    parser.add_argument("--fit", action="store_true", help="use the half that may be fitted to")
    parser.add_argument("--plot", type=Path, help="write the picture here")
    arguments = parser.parse_args()
    if not arguments.table.is_file():
        parser.error(f"{arguments.table} is not a file")
    if arguments.problems < 1:
        parser.error("--problems must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = read_problems(arguments.table, held_out=not arguments.fit)[: arguments.problems]
    problems = []
    with ProcessPoolExecutor() as pool:
        card = matmuls.card_of(arguments.table)
        simulate = partial(simulate_or_recall, arguments.build, card, arguments.cache)
        for results in pool.map(simulate, chosen):
            problems.append(results)
            spread = f"spread {matmuls.spread(results):.1f}"
            print(*astuple(results[0].row.problem), "|", summary([results]), spread, flush=True)
    print(f"all {len(problems)} problems: {summary(problems)}")

    ptx = steps.compile_steps()
    found = [
        s for gpu in steps.MEASURED_US for s in steps.simulate_steps(arguments.build, gpu, ptx)
    ]
    for step in found:
        print(
            f"{step.gpu} {step.way}, {step.blocks} blocks: {step.measured_us} us measured, "
            f"{step.simulated_us:.2f} simulated ({step.error:+.0%})"
        )
    for twin in (each for gpu in twins.GPUS for each in twins.simulate_twins(arguments.build, gpu)):
        print(
            f"{twin.gpu}: {twin.name}: {twin.measured} measured, "
            f"{twin.simulated:.3g} simulated ({twin.error:+.0%})"
        )
    if arguments.plot:
        from bench.calibration.plots import draw  # only this needs Matplotlib

        draw(problems, found, arguments.plot)


if __name__ == "__main__":
    main()
