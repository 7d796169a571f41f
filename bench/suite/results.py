"""The committed results: a table for each GPU and source, so that no table mixes sources."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]

RESULTS_FILE = "bench/suite/results.json"
SOURCES = ("measured", "simulated", "predicted")  # the truest first
OWN_PLANS = ("fused", "sequential", "multi_stream", "stages", "grouped_streams", "branches")
CUDNN = ("cudnn", "cudnn_streams", "cudnn_graph", "cudnn_streams_graph")
PEERS = ("pytorch", "tensorrt", "onnxruntime", "tvm")
KEPT_FIGURES = (
    "latency_us",
    "ratio",
    "what_if_us",
    "predicted_us",
    "p99_us",
    "spread",
    "runs",
    "device_bytes",
    "note",
)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits for any other process that holds the folder."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def load(root: Path) -> list[Json]:
    path = root / RESULTS_FILE
    return json.loads(path.read_text())["tables"] if path.exists() else []


def write_whole(path: Path, text: str) -> None:
    unfinished = path.with_name(f"{path.name}.partial")
    unfinished.write_text(text)
    unfinished.replace(path)


def save(root: Path, tables: list[Json]) -> None:
    tables = sorted(tables, key=lambda table: (SOURCES.index(table["source"]), table["gpu"]))
    write_whole(root / RESULTS_FILE, json.dumps({"tables": tables}, indent=1) + "\n")


def emitted_row(entry: Json) -> str:
    return str(entry.get("emitted", "fused"))


def emitted_speeds(entry: Json) -> dict[str, float]:
    """Over each row. A recorded ratio is to `fused` in the same process."""
    rows = entry["rows"]
    return {name: row["ratio"] / rows[emitted_row(entry)]["ratio"] for name, row in rows.items()}


def rows_of_report(report: Json) -> list[Json]:
    """The predictions in a bundle's report.json, as `weft bench --json` would list them."""
    times_us = report["predicted_us"]
    return [
        {
            "name": name,
            "source": "predicted",
            "latency_us": round(times_us[name], 1),
            "ratio": round(times_us[name] / times_us["fused"], 4),
        }
        for name in OWN_PLANS
    ]


def record(
    tables: list[Json],
    gpu: str,
    device: str | None,
    bundle: str,
    rows: list[Json],
    build: str,
    emitted: str | None = None,
) -> None:
    """Replaces the bundle's entry. Of rows with one name the first counts, and those whose source
    is not fused's are left out. `emitted` names the row whose plan the compiler chose."""
    source = next(row["source"] for row in rows if row["name"] == "fused")
    kept: Json = {}
    for row in rows:
        if row["source"] == source:
            kept.setdefault(row["name"], {key: row[key] for key in KEPT_FIGURES if row.get(key)})
    key: Json = {"gpu": gpu, "source": source, "device": device if source == "measured" else None}
    table = next((table for table in tables if all(table[k] == key[k] for k in key)), None)
    if table is None:
        tables.append(table := key | {"bundles": {}})
    table["bundles"][bundle] = {"build": build, "rows": kept}
    if emitted in kept:
        table["bundles"][bundle]["emitted"] = emitted
