"""A bundle's machine code, and its main loops as nvdisasm lists them."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path


def fatbin_of(bundle: Path) -> bytes:
    data = (bundle / "bundle.weft").read_bytes()
    start = data.index(struct.pack("<I", 0xBA55ED50))
    return data[start : start + 16 + struct.unpack_from("<Q", data, start + 8)[0]]


def entries(fatbin: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each entry's header and payload."""
    at = 16
    while at < len(fatbin):
        header_bytes, payload_bytes = struct.unpack_from("<IQ", fatbin, at + 4)
        yield fatbin[at : at + header_bytes], fatbin[at + header_bytes :][:payload_bytes]
        at += header_bytes + payload_bytes


def main_loops(listing: str, mnemonics: str = "HMMA") -> list[str]:
    """The instructions of the smallest loop around each multiplication."""
    lines = listing.splitlines()
    labels = {
        line.strip().rstrip(":"): at for at, line in enumerate(lines) if line.startswith(".L")
    }
    branches = ((at, re.search(r"BRA\S* .*`\((\S+)\)", line)) for at, line in enumerate(lines))
    loops = [range(labels[to[1]], at + 1) for at, to in branches if to and labels[to[1]] < at]
    products = (at for at, line in enumerate(lines) if re.search(mnemonics, line))
    found = {min((loop for loop in loops if at in loop), key=len) for at in products}
    # A gather's last products, and a turn that ptxas peels, lie only in the loop over all tasks.
    inner = [a for a in found if not any(b != a and b.start in a and b[-1] in a for b in found)]
    return ["\n".join(lines[loop.start : loop.stop]) for loop in inner]


def has_spills(loop: str) -> bool:
    return bool(re.search(r"\b(LDL|STL)\b", loop))
