"""Redraws the part of docs/benchmarks.md that follows from the results."""

import re
from pathlib import Path
from statistics import geometric_mean

from bench.suite import results
from bench.suite.bundles import HEADLINE, SUITE, Bundle
from bench.suite.chart import draw_chart
from bench.suite.results import CUDNN, OWN_PLANS, PEERS, Json, emitted_row, emitted_speeds

PAGE = "docs/benchmarks.md"
CHART = "docs/benchmarks.svg"
ROWS = OWN_PLANS + CUDNN + PEERS
BASELINE = "multi_stream"
# The row without each technique, and the row with it.
TECHNIQUES = {
    "Groups": (BASELINE, "grouped_streams"),
    "Branches side by side": ("grouped_streams", "branches"),
    "One kernel": ("grouped_streams", "fused"),
}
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


def _grid(lines: list[Line], names: list[str], titles: list[str]) -> str:
    """`names` are the columns of text, and `titles` those of figures."""
    grid = [names + titles, ["---"] * len(names) + ["--:"] * len(titles)]
    grid += [[line.get(title, "") for title in names + titles] for line in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in grid)


def _entries(table: Json) -> dict[Bundle, Json]:
    return {it: table["bundles"][it.name] for it in SUITE if it.name in table["bundles"]}


def _times(title: str, tables: list[Json], lines: list[Line], names: list[str]) -> str:
    """The tables have one source."""
    entries = [entry for table in tables for entry in _entries(table).values()]
    gains = dict.fromkeys(gain for entry in entries for gain in _gains(entry))
    origin = ORIGINS[tables[0]["source"]].format(device=tables[0]["device"])
    return (
        f"### {title}, {tables[0]['source']}\n\n"
        f"Microseconds for all models, {origin}. The emitted plan is in bold.\n\n"
    ) + _grid(lines, names, [*(f"`{name}`" for name in _row_names(tables)), *gains])


def _table(table: Json) -> str:
    entries = _entries(table)
    lines = [_line(bundle.name, entry) for bundle, entry in entries.items()]
    headline = [entry for bundle, entry in entries.items() if bundle in HEADLINE]
    if len(headline) > 1:
        lines.append(_means(headline))
    return _times(table["gpu"], [table], lines, ["Bundle"])


def _shared_table(tables: list[Json]) -> str:
    lines = [
        {"GPU": table["gpu"]} | _line(bundle.name, entry)
        for table in tables
        for bundle, entry in _entries(table).items()
    ]
    return _times("Other GPUs", tables, lines, ["GPU", "Bundle"])


def _breakdown(table: Json) -> Line | None:
    entries = [entry for bundle, entry in _entries(table).items() if bundle in HEADLINE]
    needed = {name for pair in TECHNIQUES.values() for name in pair}
    speeds = [emitted_speeds(entry) for entry in entries if needed <= entry["rows"].keys()]
    if len(speeds) < 2:
        return None
    return {"GPU": f"{table['gpu']}, {table['source']}", "Bundles": str(len(speeds))} | {
        title: f"{geometric_mean(each[before] / each[after] for each in speeds):.2f}×"
        for title, (before, after) in TECHNIQUES.items()
    }


def _breakdowns(tables: list[Json]) -> list[str]:
    lines = [line for line in map(_breakdown, tables) if line]
    heading = (
        "### Where the gain comes from\n\nThese are geometric means over the bundles at batch 1 "
        f"that have every such row. Groups are `grouped_streams` over `{BASELINE}`,\n"
        "and the two ways to schedule them are `branches` and `fused` over `grouped_streams`."
    )
    return [heading, _grid(lines, ["GPU"], ["Bundles", *TECHNIQUES])] if lines else []


def results_text(tables: list[Json]) -> str:
    chart = f"![The speed of the emitted plan over the other rows]({Path(CHART).name})"
    lone = [it for it in tables if it["source"] == "simulated" and len(it["bundles"]) == 1]
    shared = lone if len(lone) > 1 else []
    parts = [_table(table) for table in tables if table not in shared]
    parts += [_shared_table(shared)] if shared else []
    return "\n\n".join([_status(tables), chart, *parts, *_breakdowns(tables)])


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
