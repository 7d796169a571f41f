"""Simulated twins of published microbenchmarks of links, tensor cores and instruction caches.

[together] Together AI, together.ai/blog/road-to-together-compiler, November 2026
[vla]      github.com/revollllt/flash-vla at b035cbaa and 40816f32, the files constants.yaml
[sass]     github.com/cicuvc/nvidia-sass-document at 0e519401, h100_icache_loop_replay.md
[flash]    github.com/FlashGPU-Sim/FlashGPU-Sim at 3fe07e0d, docs/rtx5090-instruction-cache.md
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bench.calibration.driver import Device, Handle, constant, open_device

INSTRUCTIONS_PER_KIB = 64
LINGER_NS = 8000


@dataclass(frozen=True)
class Bench:
    device: Device
    gpu: str
    module: Handle

    def cycles(self, time_us: float) -> float:
        return time_us * constant(self.gpu, "clock_mhz")

    def each_us(self, run: Callable[[int], None], few: int, many: int) -> float:
        """A long run less a short one, so that getting started does not count."""
        short, long = (self.device.time_us(*[partial(run, n)] * 2) for n in (few, many))
        return (long - short) / (many - few)


def launch_gap(bench: Bench, in_graph: bool, starts_early: bool = False) -> float:
    """From one kernel's end to the end of the next one's wait."""
    device, kernel = bench.device, bench.device.kernel(bench.module, "linger")

    def chain(count: int, stream: Handle | None = None) -> None:
        for _ in range(count):
            device.launch(kernel, 1, 32, [LINGER_NS], stream=stream, starts_early=starts_early)

    def replay(count: int) -> None:
        device.call("cuGraphLaunch", device.capture(partial(chain, count)), None)

    return bench.each_us(replay if in_graph else chain, 2, 10) - LINGER_NS / 1000


def repeated(bench: Bench, name: str, blocks: int, threads: int, repeats: int = 64) -> float:
    device, kernel = bench.device, bench.device.kernel(bench.module, name)

    def run(count: int) -> None:
        device.launch(kernel, blocks, threads, [device.zeros(4096), count])

    return bench.each_us(run, repeats, 2 * repeats)


def barrier(bench: Bench, name: str) -> float:
    return repeated(bench, name, int(constant(bench.gpu, "sm_count")), 256, repeats=8)


def hop(bench: Bench, name: str, pollers: int = 0) -> float:
    return repeated(bench, name, 2 + pollers, 1)


def mma_cycles(bench: Bench, name: str) -> float:
    return bench.cycles(repeated(bench, name, 1, 32, repeats=1024))


def loop_cycles(bench: Bench, kib: float) -> float:
    """For each instruction of one warp. Like the measured NOPs, these issue every other cycle."""
    body = "".join(
        f"max.u32 r{i % 4}, r{i % 4}, n;\n" for i in range(int(kib * INSTRUCTIONS_PER_KIB) - 3)
    )
    ptx = f""".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry loop(.param .u32 repeats) {{
        .reg .u32 n, r<4>; .reg .pred again;
        ld.param.u32 n, [repeats]; mov.u32 r0, 0; mov.u32 r1, 0; mov.u32 r2, 0; mov.u32 r3, 0;
        top: {body} sub.u32 n, n, 1; setp.ne.u32 again, n, 0; @again bra top; ret; }}"""
    device = bench.device
    kernel = device.kernel(device.create("cuModuleLoadData", ptx.encode()), "loop")

    def run(count: int) -> None:
        device.launch(kernel, 1, 32, [count])

    device.time_us(partial(run, 40), lambda: None)  # other kernels' lines leave only by chance
    return bench.cycles(bench.each_us(run, 4, 16)) / (kib * INSTRUCTIONS_PER_KIB)


def hopper_us(bench: Bench, body: str, threads: int, is_cold: bool = False) -> float:
    """For one turn of a loop of PTX, each with its own KiB at `data`."""
    ptx = f""".version 8.0\n.target sm_90a\n.address_size 64
        .visible .entry loop(.param .u64 first, .param .u32 repeats) {{
        .shared .align 1024 .b8 lines[32776];
        .reg .u32 n, done; .reg .u64 data, state; .reg .f32 sum<128>; .reg .pred again;
        ld.param.u64 data, [first]; ld.param.u32 n, [repeats];
        mbarrier.init.shared.b64 [lines+32768], 1; wgmma.fence.sync.aligned;
        top: {body} add.u64 data, data, 1024; sub.u32 n, n, 1; setp.ne.u32 again, n, 0;
        @again bra top; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; ret; }}"""
    device = bench.device
    kernel = device.kernel(device.create("cuModuleLoadData", ptx.encode()), "loop")
    data, filler_bytes = device.zeros(1 << 17), int(constant(bench.gpu, "l2_mib") + 1) << 20
    filler = device.zeros(filler_bytes if is_cold else 1)

    def time_us(count: int) -> float:
        run = partial(device.launch, kernel, 1, threads, [data, count])
        return device.time_us(run, partial(device.clear, filler, filler_bytes) if is_cold else run)

    time_us(1)  # which brings the code
    return (time_us(128) - time_us(64)) / 64


def wgmma_cycles(bench: Bench, columns: int) -> float:
    sums, lines = ", ".join(f"sum{i}" for i in range(columns // 2)), 1 << 62 | 64 << 32 | 64
    product = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16 {{{sums}}}"
    return (
        bench.cycles(hopper_us(bench, 8 * f"{product}, {lines}, {lines}, 1, 1, 1, 0, 0;", 128)) / 8
    )


def bulk_copy_ns(bench: Bench, is_cold: bool) -> float:
    body = """elect.sync done|again, -1;
        @again mbarrier.arrive.expect_tx.shared.b64 state, [lines+32768], 1024;
        @again cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [lines], [data], 1024, [lines+32768];
        @again mbarrier.try_wait.shared.b64 again, [lines+32768], state;"""
    first_warp = f"mov.u32 done, %tid.x; setp.ge.u32 again, done, 32; @again bra on; {body} on:"
    return 1000 * hopper_us(bench, first_warp, 128, is_cold)


def overflow_ratio(bench: Bench) -> float:
    return loop_cycles(bench, 144) / loop_cycles(bench, 124)


Twin = Callable[[Bench], float]

# What is measured, its twin, and the published value for each GPU.
TWINS: list[tuple[str, Twin, dict[str, float]]] = [
    (
        "A kernel to the next in a stream, us",  # [together]; [vla] for the RTX 5090
        partial(launch_gap, in_graph=False),
        {"h100": 2.08, "b200": 2.50, "rtx5090": 2.05},
    ),
    (
        "The same with dependent launch, us",
        partial(launch_gap, in_graph=False, starts_early=True),
        {"h100": 0.73, "b200": 0.81},
    ),
    (
        "A kernel to the next in a graph, us",
        partial(launch_gap, in_graph=True),
        {"h100": 1.05, "b200": 0.92, "rtx5090": 0.45},
    ),
    (
        "The same with dependent launch in a graph, us",
        partial(launch_gap, in_graph=True, starts_early=True),
        {"h100": 0.645, "b200": 0.64},
    ),
    (
        "`grid.sync()`, us",
        partial(barrier, name="grid_syncs"),
        {"h100": 1.04, "b200": 1.28, "rtx5090": 0.60},
    ),
    (
        "A barrier of all SMs by counter, us",
        partial(barrier, name="counter_barriers"),
        {"h100": 0.646, "b200": 0.80},
    ),
    (
        "A hop by `red.release`, us",  # [vla], as are the next four
        partial(hop, name="add_hops"),
        {"h100": 0.651, "rtx5090": 0.400},
    ),
    ("The same with 130 pollers, us", partial(hop, name="add_hops", pollers=130), {"h100": 0.651}),
    (
        "A hop by `st.release`, us",
        partial(hop, name="store_hops"),
        {"h100": 0.564, "rtx5090": 0.393},
    ),
    (
        "`mma.sync`'s issue, cycles",
        partial(mma_cycles, name="independent_mmas"),
        {"h100": 6.26, "rtx5090": 32.1},
    ),
    (
        "`mma.sync`'s latency, cycles",
        partial(mma_cycles, name="dependent_mmas"),
        {"h100": 25, "rtx5090": 34.5},
    ),
    *(
        (f"`wgmma` on {n} columns, cycles", partial(wgmma_cycles, columns=n), {"h100": cycles})
        for n, cycles in [(8, 19.0), (64, 32.0), (256, 128.0)]  # [vla], as are the next two
    ),
    ("A bulk copy of 1 KiB from L2, ns", partial(bulk_copy_ns, is_cold=False), {"h100": 222}),
    ("The same from DRAM, ns", partial(bulk_copy_ns, is_cold=True), {"h100": 600}),
    *(
        (
            f"An instruction in a loop of {kib} KiB, cycles",
            partial(loop_cycles, kib=kib),
            {"h100": cycles},
        )
        for kib, cycles in [(127, 2.22), (129, 2.78), (132, 3.48), (144, 5.66)]  # [sass]
    ),
    (
        "A loop that overflows the instruction cache, over one that fits",
        overflow_ratio,
        {"h100": 2.55},
    ),
]


@dataclass(frozen=True)
class Comparison:
    name: str
    gpu: str
    measured: float
    simulated: float

    @property
    def error(self) -> float:
        return self.simulated / self.measured - 1


@cache
def compile_twins() -> bytes:
    source = Path(__file__).with_name("twins.cu")
    return subprocess.check_output(["nvcc", "-arch=compute_90", "-ptx", "-o", "-", source])


def simulate_twins(build: Path, gpu: str) -> list[Comparison]:
    with open_device(build, gpu) as device:
        bench = Bench(device, gpu, device.create("cuModuleLoadData", compile_twins()))
        return [
            Comparison(name, gpu, measured[gpu], twin(bench))
            for name, twin, measured in TWINS
            if gpu in measured
        ]


GPUS = list(dict.fromkeys(gpu for _, _, measured in TWINS for gpu in measured))
