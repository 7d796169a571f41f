"""The runtime under each sanitiser, which these tests build it with themselves."""

import re
import subprocess

import pytest

from tests.deploy.projects import CUDA_INCLUDE, run
from tests.harness import ROOT

pytestmark = pytest.mark.slow

COMPILE = ["cc", f"-I{ROOT}", f"-I{CUDA_INCLUDE}", '-DWEFT_VERSION="0"', "-g"]


def build(name, sanitisers, folder, *flags):
    sources = [
        path for part in (".", "cuda", "instance") for path in ROOT.glob(f"runtime/{part}/*.c")
    ]
    command = [*COMPILE, f"-fsanitize={sanitisers}", "-fno-sanitize-recover=all", *flags, *sources]
    subprocess.run(
        [*command, ROOT / f"tests/deploy/programs/{name}.c", "-o", folder / name], check=True
    )
    return folder / name


@pytest.mark.parametrize("sanitisers", ["address,undefined", "thread"])
def test_eight_threads_with_an_instance_each(
    sanitisers, negate, negate_separately, on_virtual, tmp_path
):
    program = build("stress", sanitisers, tmp_path)
    for folder, runs in (negate, 10000), (negate_separately, 400):
        output = run(program, folder / "bundle.weft", "8", str(runs), env=on_virtual)
        assert output == f"{runs} runs were right\n"


@pytest.fixture(scope="module")
def failures(on_virtual, tmp_path_factory):
    """failures(folder, [missing call]): what the program says."""
    folder = tmp_path_factory.mktemp("failures")
    program = build("failures", "address,undefined", folder, "-Wl,--wrap=dlsym,--wrap=calloc")
    return lambda bundle, *words, **options: run(
        program, bundle / "bundle.weft", *words, env=on_virtual, **options
    )


def calls_made(output):
    return int(re.fullmatch(r"(\d+) calls (failed in turn|worked)\n", output)[1])


def test_each_driver_call_may_fail(failures, negate):
    assert calls_made(failures(negate)) > 80


def test_separate_kernels_survive_each_failure_and_an_older_driver(failures, negate_separately):
    all_calls = calls_made(failures(negate_separately))
    assert 150 < calls_made(failures(negate_separately, "cuGraphAddDependencies_v2")) < all_calls


def test_only_separate_kernels_need_graphs(failures, negate, negate_separately):
    assert calls_made(failures(negate, "cuGraphLaunch")) > 80
    assert "--plan fused" in failures(negate_separately, "cuGraphLaunch", status=1)


def test_our_declarations_agree_with_the_toolkit():
    subset = (ROOT / "runtime/cuda/cuda_subset.h").read_text()
    constants = re.findall(r"(\w+) = (\d+),", subset)
    checks = "".join(f'_Static_assert({name} == {value}, "");\n' for name, value in constants)
    for name in re.findall(r"^} (\w+);", subset, re.M):
        fields = re.search(rf"typedef struct {{([^}}]*)}} {name};", subset)[1]
        checks += f"struct our_{name} {{{fields}}};\n"
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", fields):
            places = (f"__builtin_offsetof({it}, {field})" for it in (name, f"struct our_{name}"))
            checks += f'_Static_assert({" == ".join(places)}, "");\n'
    # With this the header declares every version of a call under the driver's own name.
    source = "#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n"
    source += f'#include "runtime/cuda/cuda_versions.h"\n{checks}'
    source += subset[subset.index("CUresult cuInit") :]
    subprocess.run([*COMPILE, "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)
