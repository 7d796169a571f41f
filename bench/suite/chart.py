"""The chart in the docs: bars for the bundles and lines for the sweep, each from one table."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.suite.bundles import HEADLINE, SWEEP, Bundle
from bench.suite.results import CUDNN, PEERS, SOURCES, Json, emitted_speeds

# A series is the best of the rows that it names. The colours are Okabe and Ito's.
SERIES = {
    "fused": ("#d55e00", ("fused",)),
    "sequential": ("#999999", ("sequential",)),
    "multi_stream": ("#56b4e9", ("multi_stream",)),
    "stages": ("#0072b2", ("stages",)),
    "grouped_streams": ("#f0e442", ("grouped_streams",)),
    "branches": ("#e69f00", ("branches",)),
    "best cuDNN": ("#009e73", CUDNN),
    "best peer": ("#cc79a7", PEERS),
}


def _series(
    table: Json, bundles: list[Bundle], figures: Callable[[Json], dict[str, float]]
) -> dict[str, dict[int, float]]:
    """For each series that has any, its figure by the bundle's position."""
    series: dict[str, dict[int, float]] = {}
    for position, bundle in enumerate(bundles):
        rows = figures(table["bundles"][bundle.name]) if bundle.name in table["bundles"] else {}
        for label, (_, names) in SERIES.items():
            if values := [rows[name] for name in names if name in rows]:
                series.setdefault(label, {})[position] = min(values)
    return series


def _draw_bundles(axes: Axes, table: Json) -> None:
    series = _series(table, HEADLINE, emitted_speeds)
    width = 0.84 / max(len(series), 1)
    for index, (label, ratios) in enumerate(series.items()):
        places = [position - 0.42 + (index + 0.5) * width for position in ratios]
        axes.bar(places, list(ratios.values()), width, color=SERIES[label][0], label=label)
        ink = "white" if label == "stages" else "black"
        for place, ratio in zip(places, ratios.values(), strict=True):
            axes.text(place, 0.08, f"{ratio:.2f}", ha="center", rotation=90, color=ink, size=8)
    axes.axhline(1, color="black", linewidth=1)
    axes.set_xticks(range(len(HEADLINE)), [bundle.name for bundle in HEADLINE], rotation=20)
    axes.set_ylabel("time ÷ the emitted plan's")
    axes.margins(y=0.25)
    axes.legend(frameon=False, fontsize=8, ncols=3, loc="upper center")


def _latencies(entry: Json) -> dict[str, float]:
    return {name: row["latency_us"] for name, row in entry["rows"].items()}


def _draw_sweep(axes: Axes, table: Json) -> None:
    for label, times_us in _series(table, SWEEP, _latencies).items():
        counts = [position + 1 for position in times_us]
        line = ":" if label == "stages" else ".-"  # it often lies on multi_stream
        axes.plot(counts, list(times_us.values()), line, color=SERIES[label][0], label=label)
    axes.set_xticks(range(1, len(SWEEP) + 1))
    axes.set_xlabel("models")
    axes.set_ylabel("microseconds for all models")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=8)


def _truest(tables: list[Json], bundles: list[Bundle], least: int) -> list[Json]:
    """Of the tables with that many of the bundles, all from the truest source."""
    full = [it for it in tables if sum(bundle.name in it["bundles"] for bundle in bundles) >= least]
    source = min((table["source"] for table in full), key=SOURCES.index, default=None)
    return [table for table in full if table["source"] == source]


def draw_chart(tables: list[Json], path: Path) -> None:
    headlines = _truest(tables, HEADLINE, 1)
    fuller = _truest(headlines, HEADLINE, 2)
    panels = [("Batch 1", _draw_bundles, table) for table in fuller or headlines]
    sweeps = _truest(tables, SWEEP, 2 if panels else 1)  # a lone point, only for want of more
    panels += [("1 to 8 models", _draw_sweep, table) for table in sweeps]
    rows = max(1, (len(panels) + 1) // 2)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.size": 9}):
        figure = Figure((10, 3.4 * rows), layout="constrained")
        for place, (title, draw, table) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, min(len(panels), 2), place)
            draw(axes, table)
            axes.set_title(f"{title}: {table['device'] or table['gpu']}, {table['source']}")
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
