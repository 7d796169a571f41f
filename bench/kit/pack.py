"""Packs the GPU check into one archive, for a host that has only CUDA, Python and NumPy."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.kit.arrival.workshop import WGMMA
from bench.kit.schedules import add_schedules
from bench.suite.bundles import HEADLINE, ROOT, SKELETONS, Bundle, export_missing
from models.light import miniatures
from models.skeleton import write_skeleton

BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build/release"))
FOLDER_NAME = "weft-gpu-check"
LIMIT_MIB = 50
PROGRAMS = ("weft", "weft-bench", "weft-check")
SCRIPTS = ("bench/__init__.py", "bench/kit/__init__.py", "models/__init__.py", "models/noise.py")
GPUS = sorted(path.stem for path in ROOT.glob("gpus/*.yaml"))
MINIATURES = {"classifier": miniatures.classifier, "segmenter": miniatures.segmenter}

# The host's own driver and libstdc++ may need newer copies of these than ours, so ours are kept
# apart, for a host whose own are too old for our programs.
SYSTEM_LIBRARIES = (
    *("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
    *("libgcc_s.so.1", "libstdc++.so.6"),
)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def _copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def _add_libraries(kit: Path) -> None:
    """All but NVRTC, which is too large to travel and has to suit the host's driver."""
    virtual = BUILD / "lib/libweft_virtual.so"
    _output(ROOT / "support/packaging/coders.sh", kit / "lib/weft/coders")
    coders = (kit / "lib/weft/coders").glob("*.so")
    listing = _output("ldd", virtual, *coders, *(BUILD / "bin" / name for name in PROGRAMS))
    if missing := re.findall(r"(\S+) => not found", listing):
        raise ValueError(f"the programs in {BUILD} lack {missing[0]}; run make")
    libraries = {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(", listing)}
    for name, path in (libraries | {virtual.name: virtual}).items():
        if name not in SYSTEM_LIBRARIES and not name.startswith("libnvrtc"):
            _output("patchelf", "--remove-rpath", _copy(path, kit / "lib" / name))
    for name in SYSTEM_LIBRARIES:
        if (path := libraries.get(name, libraries["libc.so.6"].with_name(name))).exists():
            _copy(path, kit / "libc" / name)
    _copy(Path(_output("patchelf", "--print-interpreter", BUILD / "bin/weft")), kit / "libc/ld.so")


def _add_programs(kit: Path) -> None:
    for name in PROGRAMS:
        for folder, path in (
            ("bin", "$ORIGIN/../lib"),
            ("bin-own-libc", "$ORIGIN/../lib:$ORIGIN/../libc"),
        ):
            program = _copy(BUILD / "bin" / name, kit / folder / name)
            _output("strip", "--strip-debug", program)
            # Replacing a path blanks its text, whose end the linker may have used for a symbol too.
            _output("patchelf", "--remove-rpath", program)
            # An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
            _output("patchelf", "--force-rpath", "--set-rpath", path, program)
        # A loader's path cannot use $ORIGIN, so these start only from the kit's folder.
        _output("patchelf", "--set-interpreter", "libc/ld.so", kit / "bin-own-libc" / name)


def _add_scripts(kit: Path) -> None:
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(BUILD / "share/weft", kit / "share/weft", ignore=caches)
    shutil.copytree(ROOT / "bench/kit/arrival", kit / "bench/kit/arrival", ignore=caches)
    _copy(ROOT / "bench/kit/check.py", kit / "check.py")
    for script in SCRIPTS:
        _copy(ROOT / script, kit / script)


def _add_skeletons(kit: Path, bundles: list[Bundle]) -> None:
    folder = kit / "skeletons"
    folder.mkdir()
    for name, build in (MINIATURES | {WGMMA: miniatures.wide_layers}).items():
        write_skeleton(build(), folder / f"{name}.onnx")
    for bundle in bundles:
        export_missing(bundle, SKELETONS)
        for model in bundle.models:
            for suffix in (".onnx", ".json"):
                shutil.copy(SKELETONS / f"{model}{suffix}", folder)


def _add_fallbacks(kit: Path) -> None:
    """A description without wgmma, for each GPU that has it."""
    (kit / "fallbacks").mkdir()
    for gpu in GPUS:
        text = (ROOT / f"gpus/{gpu}.yaml").read_text()
        text, count = re.subn(r"(?m)^(wgmma_flop_per_sm_cycle:).*", r"\1 0", text)
        if count:
            (kit / f"fallbacks/{gpu}.yaml").write_text(text)


def _version() -> str:
    try:
        return _output("git", "-C", ROOT, "describe", "--always", "--dirty")
    except (OSError, subprocess.CalledProcessError):
        return _output(BUILD / "bin/weft", "--version")


def _fingerprint(kit: Path) -> str:
    """Of all that a schedule or a kernel depends on."""
    digest = hashlib.sha256(os.environ.get("WEFT_SEARCH_EFFORT", "").encode())
    for path in sorted([*kit.glob("bin/*"), *kit.glob("skeletons/*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def pack(archive: Path, bundles: list[Bundle], gpus: list[str]) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        kit = Path(scratch, FOLDER_NAME)
        _add_programs(kit)
        _add_libraries(kit)
        _add_scripts(kit)
        _add_skeletons(kit, bundles)
        _add_fallbacks(kit)
        models = {"small": list(MINIATURES)} | {b.name: list(b.models) for b in bundles}
        fingerprint = _fingerprint(kit)
        cache = archive.parent / f"{FOLDER_NAME}-schedules" / fingerprint
        for gpu in dict.fromkeys(gpus):
            add_schedules(kit, BUILD / "bin/weft", gpu, models, cache)
        manifest = {
            "build": _version(),
            "programs": fingerprint,
            "gpus": GPUS,
            "bundles": models,
        }
        (kit / "manifest.json").write_text(json.dumps(manifest, indent=1))
        unfinished = Path(scratch, "archive")
        with tarfile.open(unfinished, "w:gz", compresslevel=2) as tar:
            tar.add(kit, FOLDER_NAME)
        if unfinished.stat().st_size > LIMIT_MIB << 20:
            raise ValueError(f"the kit is over {LIMIT_MIB} MiB; see what weft is linked against")
        unfinished.replace(archive)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.kit.pack", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(f"build/{FOLDER_NAME}.tar.gz"))
    parser.add_argument("--small", action="store_true", help="only the two miniature models")
    parser.add_argument(
        "--gpu", nargs="*", choices=GPUS, default=["h100"], help="to search for; default h100"
    )
    options = parser.parse_args()
    try:
        pack(options.output, [] if options.small else HEADLINE, options.gpu)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot pack the kit: {error}")
    print(f"{options.output}: {options.output.stat().st_size / 2**20:.1f} MiB. On the GPU's host:")
    print(f"  tar xf {options.output.name} && python3 {FOLDER_NAME}/check.py")


if __name__ == "__main__":
    main()
