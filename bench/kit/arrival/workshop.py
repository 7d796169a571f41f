"""Weights, bundles and kernels, which need no GPU. They are made once, and kept in the kit."""

import json
import shutil
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.kit.arrival.host import Host
from bench.kit.arrival.jobs import Planned
from bench.kit.arrival.steps import Journal, Json, Skipped, Step, Unfinished
from models.noise import draw_weights

SMALL = "small"
WGMMA = "wgmma"  # a model, and its bundle, in which each use of wgmma has a layer
WGMMA_SCHEDULE = """weft-schedule 5
separate grouped_streams early 1
step 0 map 144x3x1 tile 16x8 splits 1 {kernel}
step 1 matmul 144x128x72 wgmma tile 128x128 {layout} stages 4 splits 1 {kernel}
step 2 matmul 144x128x1152 wgmma_patch tile 128x64 {layout} stages 4 splits 1 {kernel}
step 3 matmul 144x128x1152 wgmma_bulk tile 256x64 {layout} stages 4 rounds 2 splits 1 {kernel}
step 4 matmul 144x64x128 wgmma_bulk tile 128x64 {layout} stages 4 splits 1 {kernel} late
step 5 matmul 144x32x576 grouped
step 6 matmul 144x64x32 stack tile 72x64 specialized wgmma splits 1 {kernel}
step 7 attention 144x64x144 tile 64x64 wgmma splits 1 {kernel}
""".format(layout="warps 8x1x1", kernel="kernel warps 8 blocks_per_sm 1")
# The first steps are theirs, and their fused kernels get bundles of their own.
FIRST = ("resnets-3", "mobile")
FUSED, SEPARATE = "-fused", "-separate"  # after a name: the same models with that plan
SCHEDULE, FUSED_SCHEDULE, REPORT = "schedule.txt", "fused-schedule.txt", "report.json"
PLANS = "plans"  # the folder of the other plans' schedules
# A process for each family, since a fault in one row spoils all the rows beside it.
ROWS = {
    "fused": ["fused"],
    "plans": ["sequential", "multi_stream", "stages", "grouped_streams", "branches"],
    "cudnn": ["cudnn", "cudnn_streams", "cudnn_graph", "cudnn_streams_graph"],
    "peers": ["pytorch", "tensorrt", "onnxruntime", "tvm"],
}
JOB_LIMIT_S = 480
NICENESS = 10


def work_folder(kit: Path, manifest: Json) -> Path:
    """What other programs than these left behind is of no use, and is deleted."""
    folder = kit / "work" / str(manifest["programs"])
    for other in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(other)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Workshop:
    def __init__(self, kit: Path, manifest: Json, gpu: str, host: Host, journal: Journal) -> None:
        """`gpu` is a description's name, or the file of a fallback, whose work is kept apart."""
        self._kit, self._description, self._host, self._journal = kit, gpu, host, journal
        self._gpu = gpu = f"{Path(gpu).stem}-fallback" if "/" in gpu else gpu
        self._bundles: dict[str, list[str]] = manifest["bundles"] | {WGMMA: [WGMMA]}
        self._work = work_folder(kit, manifest)
        self._drawing = {m: threading.Lock() for models in self._bundles.values() for m in models}
        for name in ("models", f"{gpu}/done"):
            (self._work / name).mkdir(parents=True, exist_ok=True)

    def _receipt(self, job: str) -> Path:
        return self._work / self._gpu / "done" / f"{job}.json"

    def require(self, job: str) -> None:
        if self._receipt(job).exists():
            return
        if self._journal.status(job) in ("failed", "skipped"):
            raise Skipped(f"{job} did not pass")
        raise Unfinished(f"{job} has not finished")

    def folder(self, bundle: str) -> Path:
        return self._work / self._gpu / bundle

    def bench_words(self, family: str, bundle: str) -> list[object]:
        folder, rows = self.folder(bundle), ",".join(ROWS[family])
        kept = ["--plans", f"{folder}-{PLANS}"] if family == "plans" else []
        return ["weft", "bench", folder, "--rows", rows, *kept]

    def _draw(self, model: str) -> Path:
        whole = self._work / "models" / f"{model}.onnx"
        with self._drawing[model]:
            if not whole.exists():
                draw_weights(self._kit / "skeletons" / whole.name, whole.parent)
        return whole

    def _compile(self, bundle: str, step: Step) -> None:
        name = bundle.removesuffix(FUSED).removesuffix(SEPARATE)
        is_fused = bundle == SMALL or bundle.endswith(FUSED)
        plan = "fused" if is_fused else "separate" if bundle.endswith(SEPARATE) else "auto"
        folder, packed = self.folder(bundle), self._kit / "schedules" / self._gpu / name
        words = ["weft", "compile", *(f"{m}={self._draw(m)}" for m in self._bundles[name])]
        words += ["-o", str(folder), "--gpu", self._description, "--plan", plan, "--no-libraries"]
        run = partial(self._host.run, step, *words, niceness=NICENESS)
        if bundle == WGMMA:
            given = folder.with_suffix(".txt")
            given.write_text(WGMMA_SCHEDULE)
            step.judge(run("--precision", "fp16", "--schedule", given))
            return
        if plan != "separate" and packed.exists():
            # The search that is left is for the plans that are not emitted, and is not used.
            schedule = packed / (FUSED_SCHEDULE if is_fused else SCHEDULE)
            ran = run("--schedule", schedule, WEFT_SEARCH_EFFORT="1")
            if not ran.returncode:
                if (folder / FUSED_SCHEDULE).exists():
                    shutil.copyfile(packed / FUSED_SCHEDULE, folder / FUSED_SCHEDULE)
                shutil.copytree(packed / PLANS, f"{folder}-{PLANS}", dirs_exist_ok=True)
                report = json.loads((folder / REPORT).read_text())
                report["predicted_us"] = json.loads((packed / REPORT).read_text())["predicted_us"]
                step.record |= {"searched": "when packed", "data": report}
                return
            # As when trial runs on this processor have chosen other precisions.
            step.record["packed_schedule"] = ran.stderr.strip().rpartition("\n")[2]
        step.judge(run())
        step.record |= {"searched": "here", "data": json.loads((folder / REPORT).read_text())}

    def _prepare(self, family: str, bundle: str, step: Step) -> None:
        self.require(f"compile {bundle}")
        words = self.bench_words(family, bundle)
        step.judge(self._host.run(step, *words, "--prepare", niceness=NICENESS))

    def _once(self, job: str, body: Callable[[Step], None], step: Step) -> None:
        receipt = self._receipt(job)
        if receipt.exists():
            step.record |= json.loads(receipt.read_text()) | {"is_from_earlier_run": True}
            return
        body(step)
        receipt.with_suffix(".partial").write_text(json.dumps(step.record))
        receipt.with_suffix(".partial").replace(receipt)

    def _job(self, name: str) -> Planned:
        """`compile BUNDLE` or `prepare FAMILY BUNDLE`."""
        action, family, bundle = (name.split()[i] for i in (0, 1, -1))
        if action == "compile":
            body, needs = partial(self._compile, bundle), []
        else:
            # The glue is the same for either plan, and the fused bundle is ready sooner.
            source = bundle + FUSED if family == "cudnn" and bundle in FIRST else bundle
            body, needs = partial(self._prepare, family, source), [f"compile {source}"]
            if family == "fused" and bundle in FIRST:  # which is already making that kernel
                needs.append(f"compile {bundle}{FUSED}")
        return Planned(name, JOB_LIMIT_S, partial(self._once, name, body), tuple(needs))

    def jobs_for(self, steps: list[Planned]) -> list[Planned]:
        """In the order in which they are needed."""
        jobs: dict[str, Planned] = {}
        for job in (self._job(name) for step in steps for name in step.needs):
            jobs |= {name: self._job(name) for name in job.needs} | {job.name: job}
        return [
            job
            for name, job in jobs.items()
            if self._journal.status(name) != "passed" or not self._receipt(name).exists()
        ]
