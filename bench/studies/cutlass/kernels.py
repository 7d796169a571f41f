"""The configurations of CUTLASS's mma.sync kernels that are tried, each compiled once."""

import hashlib
import importlib.util
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.calibration.driver import fatbin
from bench.suite.bundles import ROOT

SOURCE = Path(__file__).with_name("layer.cu")
MACROS = (
    *("KERNEL", "ROWS", "COLUMNS", "DEPTH", "WARP_ROWS", "WARP_COLUMNS"),
    *("STAGES", "ITERATOR", "DEPTH_WARPS", "ELEMENT_BYTES"),
)
DEPENDENT_LAUNCH = "griddepcontrol.wait;\ngriddepcontrol.launch_dependents;\n"


@cache
def headers() -> Path:
    package = importlib.util.find_spec("cutlass_library")
    if not package or not package.origin:
        raise SystemExit("CUTLASS is missing; run support/setup/python.sh foreign")
    return Path(package.origin).parent / "source/include"


@cache
def cache_folder() -> Path:
    """One for each version of CUTLASS and of the source."""
    sources = SOURCE.read_bytes() + (headers() / "cutlass/version.h").read_bytes()
    folder = ROOT / "build/cutlass" / hashlib.sha256(sources).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def for_hopper(ptx: str) -> str:
    """These kernels predate dependent launch, so they get it where Weft's own have it: after
    their addresses are worked out, and before they first read."""
    first_read = ptx.index("cp.async", ptx.index(".entry run("))
    line = ptx.rindex("\n", 0, first_read) + 1
    return (ptx[:line] + DEPENDENT_LAUNCH + ptx[line:]).replace(".target sm_80", ".target sm_90")


@dataclass(frozen=True)
class Configuration:
    kernel: str
    block: tuple[int, int, int]
    warp: tuple[int, int]
    stages: int
    iterator: str = "kOptimized"
    depth_warps: int = 1
    element_bytes: int = 2

    @property
    def values(self) -> tuple[str | int, ...]:
        rest = self.stages, self.iterator, self.depth_warps, self.element_bytes
        return (self.kernel, *self.block, *self.warp, *rest)

    @property
    def name(self) -> str:
        return "_".join(map(str, self.values))

    def ptx(self) -> str:
        path = cache_folder() / f"{self.name}.ptx"
        if not path.exists():
            header, unfinished = path.with_suffix(".h"), path.with_suffix(".partial")
            macros = zip(MACROS, self.values, strict=True)
            header.write_text("".join(f"#define LAYER_{name} {value}\n" for name, value in macros))
            options = ["-std=c++17", "-arch=compute_80", "-ptx", "--expt-relaxed-constexpr"]
            options += ["-DNDEBUG", f"-I{headers()}", f"-include={header}"]
            subprocess.run(["nvcc", *options, "-o", unfinished, SOURCE], check=True)
            unfinished.replace(path)
        return path.read_text()

    def image(self, architecture: int) -> bytes:
        ptx = for_hopper(self.ptx()) if architecture >= 90 else self.ptx()
        cubin = cache_folder() / f"{self.name}.sm_{architecture}.cubin"
        if not cubin.exists():
            command = ["ptxas", f"-arch=sm_{architecture}", "-e", "run", "-o", str(cubin), "-"]
            subprocess.run(command, input=ptx, text=True, check=True)
        return fatbin(ptx, cubin.read_bytes(), architecture)


SHAPES = [
    ((32, 64, 64), (16, 32), 5),
    ((64, 64, 64), (32, 32), 5),
    ((64, 64, 32), (32, 32), 6),
    ((128, 64, 64), (64, 32), 3),
    ((128, 128, 32), (64, 64), 4),
]
CONVOLUTIONS = [Configuration("Convolution", *shape) for shape in SHAPES]
FEW_CHANNELS = Configuration("Convolution", (128, 64, 32), (64, 32), 4, "kFewChannels")
EIGHT_CHANNELS = Configuration("Convolution", (128, 64, 32), (64, 32), 4, "kFixedChannels")
PRODUCTS = [Configuration("Gemm", *shape) for shape in SHAPES]
FEW_COLUMNS = Configuration("Gemm", (128, 32, 32), (32, 32), 4)

INT8_SHAPES = [
    ((32, 64, 128), (16, 32), 5),
    ((64, 64, 128), (32, 32), 5),
    ((64, 64, 64), (32, 32), 6),
    ((128, 64, 64), (64, 32), 4),
    ((128, 128, 64), (64, 64), 4),
]
INT8_CONVOLUTIONS = [Configuration("Convolution", *shape, element_bytes=1) for shape in INT8_SHAPES]
INT8_PRODUCTS = [Configuration("Gemm", *shape, element_bytes=1) for shape in INT8_SHAPES]
