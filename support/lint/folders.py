"""Holds the folders to their arrows: which may include which, and that none goes round a circle."""

import re
import subprocess
import sys
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

# What each may include, besides itself and all that those may.
ARROWS = {
    "support": [],
    "gpus": ["support"],
    "runtime": ["support/core/printable.h"],
    "emulator": ["gpus"],
    "ir": ["support"],
    "tiles": ["ir", "gpus", "runtime/launch.h", "runtime/tensor_map.h"],
    "search": ["tiles"],
    "codegen": ["tiles", "runtime/format.h", "runtime/weft.h"],
    "power": ["search", "runtime"],
    "compiler/frontend": ["ir", "runtime/program/npy.h"],
    "compiler": ["compiler/frontend", "search", "codegen"],
    "compiler/cli": ["compiler", "power"],
    "bench": ["compiler/cli"],
}

Include = tuple[PurePosixPath, PurePosixPath]  # a file, and one that it includes


def read_includes(root: Path) -> list[Include]:
    patterns = ["*.c", "*.h", "*.cu", "*.cuh", ":!tests", ":!examples"]
    listed = subprocess.check_output(["support/setup/sources.sh", *patterns], cwd=root, text=True)
    return [
        (PurePosixPath(name), PurePosixPath(included))
        for name in listed.split()
        for included in re.findall(r'^#include "(.+)"', (root / name).read_text(), re.M)
        if (root / included).is_file()
    ]


def part_of(path: PurePosixPath) -> str:
    return max((part for part in ARROWS if path.is_relative_to(part)), key=len, default="")


def reach(part: str) -> set[str]:
    return {part}.union(*map(reach, ARROWS.get(part, [])))


def method_of(path: PurePosixPath) -> str | None:
    in_folder = path.parts[0] == "tiles" and len(path.parts) > 2
    return path.parts[1] if in_folder and path.parts[1] != "parts" else None


def find_faults(includes: Iterable[Include]) -> list[str]:
    faults = []
    folders: TopologicalSorter[PurePosixPath] = TopologicalSorter()
    for file, included in includes:
        if not {part_of(included), str(included)} & reach(part_of(file)):
            faults.append(f"{file} includes {included}, against the arrows")
        elif method_of(included) not in (None, method_of(file)):
            faults.append(f"{file} includes {included}; move what they share to tiles/parts")
        if file.parent != included.parent:
            folders.add(file.parent, included.parent)
    try:
        folders.prepare()
    except CycleError as error:
        faults.append("these include each other: " + " <- ".join(map(str, error.args[1])))
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_includes(Path(__file__).resolve().parents[2]))) or None)
