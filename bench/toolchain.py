"""What Weft costs on this machine: a compile's time and memory, and the virtual GPU's speed."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.suite.bundles import SWEPT_MODELS

MODELS = Path("build/models")
WEFT = Path(os.environ.get("WEFT_BUILD", "build/release")) / "bin/weft"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s wall, {self.cpu_s:.1f} s CPU, {self.peak_mib:.0f} MiB at peak"


def measure(*arguments: str | Path) -> Cost:
    start_s = time.perf_counter()
    with subprocess.Popen([WEFT, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"weft {arguments[0]} failed")
    return Cost(
        time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def main() -> None:
    resnets = [MODELS / f"resnet{depth}.onnx" for depth in (18, 34, 50)]
    eight = [MODELS / f"{name}.onnx" for name in SWEPT_MODELS]
    if missing := sorted({path.stem for path in resnets + eight if not path.exists()}):
        # In a process of its own: a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "models.export", "-o", MODELS, *missing], check=True)
    with tempfile.TemporaryDirectory() as folder:
        compile_cost = measure("compile", *resnets, "--gpu", "h100", "-o", f"{folder}/three")
        eight_cost = measure("compile", *eight, "--gpu", "h100", "-o", f"{folder}/eight")
        measure("compile", resnets[-1], "--gpu", "h100", "-o", f"{folder}/one")
        run_cost = measure("run", f"{folder}/one", "--device", "virtual")
        paths = {"WEFT_DEVICE": "virtual"} | dict(os.environ) | {"PYTHONPATH": "runtime/python"}
        subprocess.run(
            [sys.executable, "-m", "bench.loading", f"{folder}/three"], env=paths, check=True
        )
    print(f"\nMeasured on this machine's CPU ({len(os.sched_getaffinity(0))} cores):")
    print(f"  compile ResNet-18 + 34 + 50:   {compile_cost} (goal: 90 s, 2048 MiB)")
    times = eight_cost.wall_s / compile_cost.wall_s
    print(f"  compile the eight of sweep-8:  {eight_cost}; {times:.1f} times as long (goal: 4)")
    print(f"  ResNet-50 on the virtual GPU:  {run_cost} (goal: 10 s)")


if __name__ == "__main__":
    main()
