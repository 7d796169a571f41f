"""Redraws the part of docs/benchmarks.md that follows from the results."""

import re
from pathlib import Path
from statistics import geometric_mean

from bench.suite import results
from bench.suite.bundles import HEADLINE, SUITE
from bench.suite.chart import draw_chart
from bench.suite.results import CUDNN, OWN_PLANS, PEERS, Json, emitted_row, emitted_speeds

PAGE = "docs/benchmarks.md"
CHART = "docs/benchmarks.svg"
ROWS = OWN_PLANS + CUDNN + PEERS
BASELINE = "multi_stream"
ORIGINS = {
    "measured": "**measured** on {device}",
    "simulated": "**simulated** by the virtual GPU",
    "predicted": "**predicted** by the compiler's cost model",
}


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row_names(tables: list[Json]) -> list[str]:
    entries = [entry for table in tables for entry in table["bundles"].values()]
    names = {name for entry in entries for name in entry["rows"]}
    return [name for name in ROWS if name in names] + sorted(names - set(ROWS))


def _status(tables: list[Json]) -> str:
    measured = _row_names([table for table in tables if table["source"] == "measured"])
    if not measured:
        return (
            "**No row has been measured on hardware.** There are no figures for cuDNN or for "
            "any peer,\nso the ratios below compare Weft only with its own other plans."
        )
    never = [name for name in ROWS if name not in measured]
    return f"**Measured on hardware:** {_names(measured)}." + (
        f"\n**Never measured:** {_names(never)}." if never else ""
    )


Line = dict[str, str]  # a table's cells, by column


def _what_if(entry: Json) -> float | None:
    own, baseline = (
        entry["rows"].get(name, {}).get("what_if_us") for name in (emitted_row(entry), BASELINE)
    )
    return baseline / own if own and baseline else None


def _gains(entry: Json) -> dict[str, float]:
    speeds = emitted_speeds(entry)
    gains = {
        f"Over `{BASELINE}`": speeds.get(BASELINE),
        "[What if](timing-model.md#what-if)": _what_if(entry),
        "Over the best of cuDNN and the peers": min(
            (speeds[name] for name in CUDNN + PEERS if name in speeds), default=None
        ),
    }
    return {title: gain for title, gain in gains.items() if gain}


def _line(bundle: str, entry: Json) -> Line:
    line = {"Bundle": f"`{bundle}`"}
    for name, row in entry["rows"].items():
        stars = "**" * (name == emitted_row(entry))
        line[f"`{name}`"] = f"{stars}{row['latency_us']:,.0f}{stars}"
    return line | {title: f"{gain:.2f}×" for title, gain in _gains(entry).items()}


def _means(entries: list[Json]) -> Line:
    """A column that lacks any of the bundles has no mean."""
    gains = [_gains(entry) for entry in entries]
    return {"Bundle": f"Geometric mean of {len(entries)}"} | {
        title: f"{geometric_mean(each[title] for each in gains):.2f}×"
        for title in gains[0]
        if all(title in each for each in gains)
    }


def _table(table: Json) -> str:
    entries = {it: table["bundles"][it.name] for it in SUITE if it.name in table["bundles"]}
    lines = [_line(bundle.name, entry) for bundle, entry in entries.items()]
    headline = [entry for bundle, entry in entries.items() if bundle in HEADLINE]
    if len(headline) > 1:
        lines.append(_means(headline))
    gains = dict.fromkeys(title for entry in entries.values() for title in _gains(entry))
    titles = ["Bundle", *(f"`{name}`" for name in _row_names([table])), *gains]
    grid = [titles, ["---", *["--:"] * (len(titles) - 1)]]
    grid += [[line.get(title, "") for title in titles] for line in lines]
    origin = ORIGINS[table["source"]].format(device=table["device"])
    return (
        f"### {table['gpu']}, {table['source']}\n\n"
        f"Microseconds for all models, {origin}. The emitted plan is in bold.\n\n"
    ) + "\n".join(f"| {' | '.join(cells)} |" for cells in grid)


def results_text(tables: list[Json]) -> str:
    chart = f"![The speed of the emitted plan over the other rows]({Path(CHART).name})"
    return "\n\n".join([_status(tables), chart, *map(_table, tables)])


def replace_section(page: Path, section: str, text: str) -> None:
    """What lies between <!-- SECTION --> and <!-- /SECTION -->."""
    first, last = f"<!-- {section} -->", f"<!-- /{section} -->"
    whole = f"{first}\n\n{text}\n\n{last}"
    new, count = re.subn(f"{first}.*{last}", lambda _: whole, page.read_text(), flags=re.DOTALL)
    if not count:
        raise ValueError(f"{page} has lost its lines {first} and {last}")
    results.write_whole(page, new)


def redraw(root: Path) -> None:
    tables = results.load(root)
    if not tables:
        raise ValueError(f"{root / results.RESULTS_FILE} has no results; run the suite first")
    replace_section(root / PAGE, "results", results_text(tables))
    draw_chart(tables, root / CHART)
