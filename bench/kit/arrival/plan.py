"""The steps of the check, the most valuable first, since the time may not reach to all."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from bench.kit.arrival import stalls
from bench.kit.arrival.host import Host, find_tool
from bench.kit.arrival.jobs import Jobs, Planned
from bench.kit.arrival.steps import Journal, Json, Skipped, Step
from bench.kit.arrival.workshop import (
    FIRST,
    FUSED,
    ROWS,
    SEPARATE,
    SMALL,
    WGMMA,
    Workshop,
    work_folder,
)

SOAK_LAUNCHES = 10_000
SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")
PREPARED = {"cudnn": ("fused", "cudnn"), "plans": ("fused", "plans"), "peers": ("fused",)}
FIRST_SETTINGS = {"WEFT_CUDNN_TUNING_SECONDS": "20", "WEFT_ENERGY_SECONDS": "1"}
LATER_SETTINGS = {"WEFT_CUDNN_TUNING_SECONDS": "5", "WEFT_ENERGY_SECONDS": "0"}
VIRTUAL_SLOWDOWN = 20


class Check:
    _workshop: Workshop  # once the GPU is known

    def __init__(
        self, kit: Path, scratch: Path, manifest: Json, device: str, journal: Journal
    ) -> None:
        self._host = Host(kit, scratch, work_folder(kit, manifest) / "kernels")
        self._kit, self._scratch, self._manifest, self._journal = kit, scratch, manifest, journal
        self._device, self._is_virtual = ("--device", device), device == "virtual"
        self._slowdown = VIRTUAL_SLOWDOWN if self._is_virtual else 1

    def _ask(self, command: str, step: Step) -> None:
        step.judge(self._host.run(step, "weft-check", command, *self._device))

    def _verify(self, bundle: str, step: Step) -> None:
        folder = self._workshop.folder(bundle)
        step.judge(self._host.run(step, "weft", "verify", folder, *self._device))

    def _soak(self, bundle: str, step: Step) -> None:
        folder = self._workshop.folder(bundle)
        options = ("--launches", 6 if self._is_virtual else SOAK_LAUNCHES, *self._device)
        step.judge(self._host.run(step, "weft-check", "soak", folder, *options))

    def _tool(self, name: str) -> str:
        if self._is_virtual:
            raise Skipped(f"{name} needs a real GPU")
        if not (tool := find_tool(name)):
            raise Skipped(f"there is no {name} on the PATH or in a CUDA toolkit")
        return tool

    def _sanitize(self, tool: str, bundle: str, step: Step) -> None:
        sanitizer, folder = self._tool("compute-sanitizer"), self._workshop.folder(bundle)
        under = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--print-limit", "10"]
        ran = self._host.run(step, "weft", "run", folder, *self._device, under=under)
        if "Device not supported" in ran.stdout:
            raise Skipped("compute-sanitizer does not support this device")
        if ran.returncode and "weft: error" not in ran.stderr and ran.stdout.strip():
            raise RuntimeError(ran.stdout.strip().splitlines()[-1].strip("= "))
        step.judge(ran)

    def _profile(self, bundle: str, step: Step) -> None:
        log = self._scratch / f"{bundle}.csv"
        under = stalls.profiler_words(self._tool("ncu"), log)
        words = ("weft", "run", self._workshop.folder(bundle), *self._device)
        ran = self._host.run(step, *words, under=under, LC_ALL="C")
        said = (log.read_text(errors="replace") if log.exists() else "") + ran.stdout
        if stalls.NO_PERMISSION in said + ran.stderr:
            raise Skipped(f"this user may not read the GPU's counters ({stalls.NO_PERMISSION})")
        errors = [line for line in said.splitlines() if line.startswith("==ERROR==")]
        if errors and "weft: error" not in ran.stderr:
            raise RuntimeError(errors[0].removeprefix("==ERROR== "))
        step.judge(ran)
        step.record["data"] = stalls.read_stalls(said)

    def _bench(self, family: str, bundle: str, step: Step) -> None:
        words = (*self._workshop.bench_words(family, bundle), "--json", *self._device)
        is_first = bundle in FIRST and family != "peers"
        settings = FIRST_SETTINGS if is_first else LATER_SETTINGS
        step.judge(self._host.run(step, *words, unless_set=settings))
        try:
            step.judge_rows(ROWS[family])
        except Skipped:
            if family == "cudnn" and (reason := self._host.why_no_cudnn()):
                raise Skipped(reason) from None
            raise

    def _each(self, action: str, bundles: list[str], limit_s: int) -> list[Planned]:
        bodies: dict[str, Callable[[str, Step], None]] = {
            "verify": self._verify,
            "soak": self._soak,
            "stalls": self._profile,
            **{tool: partial(self._sanitize, tool) for tool in SANITIZERS},
            **{family: partial(self._bench, family) for family in PREPARED},
        }
        return [
            Planned(
                f"{action} {bundle}",
                limit_s * self._slowdown,
                partial(bodies[action], bundle),
                (f"compile {bundle}", *(f"prepare {f} {bundle}" for f in PREPARED.get(action, ()))),
            )
            for bundle in bundles
        ]

    def plan(self, has_full_size: bool) -> list[Planned]:
        full = [name for name in self._manifest["bundles"] if name != SMALL and has_full_size]
        first = [name for name in FIRST if name in full] or [SMALL]
        fused = [name + FUSED for name in first if name != SMALL]
        others = [name for name in full if name not in first]
        small = [name for name in (SMALL, SMALL + SEPARATE) if name not in first]

        def beside_cudnn(bundles: list[str]) -> list[Planned]:
            pairs = zip(
                self._each("verify", bundles, 60), self._each("cudnn", bundles, 120), strict=True
            )
            return [planned for pair in pairs for planned in pair]

        return [
            Planned("measure", 120 * self._slowdown, partial(self._ask, "measure")),
            *beside_cudnn(first),
            *self._each("verify", small + fused, 60),
            *self._each("soak", [*fused, *first, SMALL + SEPARATE], 60),
            *self._each("stalls", fused + first[:1], 60),
            *self._each("plans", first, 120),
            *(planned for tool in SANITIZERS for planned in self._each(tool, [SMALL], 30)),
            *self._each("memcheck", [SMALL + SEPARATE], 30),
            *self._each("peers", first[:1], 90),
            *beside_cudnn(others),
            *self._each("plans", others, 120),
            *self._each("memcheck", fused[:1] + full[:1], 60),
            *self._each("peers", first[1:] + others, 90),
        ]

    def _start_jobs(self, gpu: str, plan: list[Planned]) -> Jobs:
        self._workshop = Workshop(self._kit, self._manifest, gpu, self._host, self._journal)
        return Jobs(self._journal, self._workshop.jobs_for(plan))

    def _run(self, planned: Planned, step: Step) -> None:
        for job in planned.needs:
            self._workshop.require(job)
        planned.body(step)

    def prepare(self, gpu: str, plan: list[Planned]) -> None:
        self._journal.take("host", 60, self._host.fit)
        if self._journal.status("host") == "passed":
            with self._start_jobs(gpu, plan) as jobs:
                jobs.wait_for([name for planned in plan for name in planned.needs])

    def take(self, plan: list[Planned]) -> None:
        journal = self._journal
        journal.take("host", 60, self._host.fit)
        journal.take("describe", 60, partial(self._ask, "describe"))
        if journal.status("describe") != "passed":
            return  # there is no device to check
        facts = journal.steps["describe"]["data"]
        if not facts["nearest"]:
            raise ValueError(f"{facts['product']} is older than any GPU that Weft supports")
        gpu, fallback = facts["nearest"], self._kit / f"fallbacks/{facts['nearest']}.yaml"
        if (
            fallback.exists()
            and any(planned.needs for planned in plan)
            and not self._try_wgmma(gpu)
        ):
            print("The other steps go on without wgmma.", flush=True)
            gpu = str(fallback)
        self._take_all(gpu, plan)

    def _take_all(self, gpu: str, plan: list[Planned]) -> None:
        with self._start_jobs(gpu, plan) as jobs:
            for planned in plan:
                jobs.wait_for(planned.needs)
                self._journal.take(planned.name, planned.limit_s, partial(self._run, planned))

    def _try_wgmma(self, gpu: str) -> bool:
        """In a bundle of its own, so that a fault in it cannot cost every figure."""
        (trial,) = self._each("verify", [WGMMA], 20)
        if self._journal.status(trial.name) != "passed":
            self._take_all(gpu, [trial])
        return self._journal.status(trial.name) == "passed"


def _chosen(plan: list[Planned], patterns: list[str], journal: Journal) -> list[Planned]:
    for pattern in patterns:
        if not any(fnmatch(planned.name, pattern) for planned in plan):
            raise ValueError(f"no step is {pattern}; there are {', '.join(p.name for p in plan)}")
    return [
        planned
        for planned in plan
        if any(fnmatch(planned.name, pattern) for pattern in patterns)
        and journal.status(planned.name) != "passed"
    ]


def _summarize(journal: Journal, output: Path, way_on: str) -> None:
    counts = Counter(step["status"] for step in journal.steps.values())
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(f"\n{tally}. The result is in {output}.")
    for status in [status for status in counts if status != "passed"]:
        names = [name for name, step in journal.steps.items() if step["status"] == status]
        print(f"  {status}: {', '.join(names)}")
    if set(counts) != {"passed"}:
        print(f"{way_on} takes those again.")


def run_check(kit: Path, options: argparse.Namespace) -> int:
    """Returns the exit status."""
    manifest = json.loads((kit / "manifest.json").read_text())
    header = {"build": manifest["build"], "device": options.device, "date": str(date.today())}
    output = options.output
    if options.prepare:
        if options.prepare not in manifest["gpus"]:
            raise ValueError(f"--prepare takes one of {', '.join(manifest['gpus'])}")
        output = work_folder(kit, manifest) / "prepared.json"
        output.unlink(missing_ok=True)
    journal = Journal(output, header, options.seconds, options.resume)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=kit) as scratch:
        check = Check(kit, Path(scratch), manifest, options.device, journal)
        # A rehearsal takes the full-size bundles only when steps are named.
        plan = check.plan(has_full_size=options.device != "virtual" or options.steps != ["*"])
        chosen = _chosen(plan, options.steps, journal)
        if options.step_seconds:
            chosen = [replace(planned, limit_s=options.step_seconds) for planned in chosen]
        if options.prepare:
            check.prepare(options.prepare, chosen)
        else:
            check.take(chosen)
    _summarize(journal, output, "The same command" if options.prepare else "--resume")
    return int(any(step["status"] == "failed" for step in journal.steps.values()))
