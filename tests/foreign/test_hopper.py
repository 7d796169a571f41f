"""CUTLASS's and Triton's sm_90a kernels on the virtual GPU, whole and with planted faults."""

import ctypes
import importlib
import importlib.util
import re
import shutil
import struct

import numpy as np
import pytest

from bench.calibration.driver import DriverError, Handle, open_device
from bench.studies.cutlass.hopper import HopperKernel
from bench.studies.cutlass.problem import Problem
from tests.harness import BUILD

pytestmark = pytest.mark.slow
PRODUCT = Problem(1, (1, 200, 584), (1, 200, 136), (1, 1), (1, 1), (1, 1), (0, 0), False)
WINDOWS = [
    Problem(3, (9, 7, 64), (9, 7, 72), (3, 3), (1, 1), (1, 1), (1, 1), False),
    Problem(2, (13, 17, 40), (7, 5, 64), (3, 5), (2, 3), (2, 1), (2, 0), False),
]


@pytest.fixture
def device(require, monkeypatch):
    require(shutil.which("nvcc"), "nvcc")
    require(importlib.util.find_spec("cutlass_library"), "the package nvidia-cutlass")
    require(importlib.util.find_spec("triton"), "the package triton")
    monkeypatch.setenv("WEFT_VIRTUAL_CHECKS", "all")
    with open_device(BUILD, "h100") as opened:
        yield opened


def upload(device, array):
    address = device.create("cuMemAlloc_v2", ctypes.c_size_t(array.nbytes))
    device.call("cuMemcpyHtoD_v2", address, array.ctypes, ctypes.c_size_t(array.nbytes))
    return address


def download(device, address, like):
    found = np.empty_like(like)
    device.call("cuMemcpyDtoH_v2", found.ctypes, address, ctypes.c_size_t(found.nbytes))
    return found


def check_cutlass(device, kernel, problem, edit=lambda ptx: ptx):
    """Small whole numbers, so that every order of summation gives the same result."""
    dtype = np.int8 if kernel.element == "int8_t" else np.float16
    random = np.random.default_rng(0)
    x, w = (random.integers(-1, 2, problem.draw(name).shape) for name in ("input", "weights"))
    expected = problem.sums(x, w).astype(dtype)
    buffers = [upload(device, each.astype(dtype)) for each in (x, w, np.full_like(expected, 99))]
    shape, argument = kernel.prepare(device, problem, buffers, sm_count=2)
    module = device.create("cuModuleLoadData", edit(kernel.ptx_file().read_text()).encode())
    run = device.kernel(module, "run", shape[-1])
    device.launch_shaped(run, shape, [ctypes.create_string_buffer(argument)])
    np.testing.assert_array_equal(download(device, buffers[2], expected), expected)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", ["", "3"])
def test_cutlass_product(device, seed, monkeypatch):
    monkeypatch.setenv("WEFT_VIRTUAL_SEED", seed)
    check_cutlass(device, HopperKernel(False, 128, 128), PRODUCT)


@pytest.mark.exhaustive
def test_cutlass_product_of_bytes_by_warpgroups_that_take_turns(device):
    problem = Problem(1, (1, 300, 400), (1, 300, 144), (1, 1), (1, 1), (1, 1), (0, 0), False)
    check_cutlass(device, HopperKernel(False, 64, 64, "int8_t"), problem)


@pytest.mark.exhaustive
@pytest.mark.parametrize("problem", WINDOWS)
def test_cutlass_convolution(device, problem):
    check_cutlass(device, HopperKernel(True, 64, 64), problem)


# What is replaced in CUTLASS's product, by what, and the finding.
FAULTS = {
    "no wait for a stage": (
        r"mbarrier\.try_wait\.parity\S* (\w+), [^;]*;",
        r"mov.pred \1, 1;",
        "bulk copy's target before its wait|uninitialised read",
    ),
    "a stage freed early": (
        r"wait_group\.sync\.aligned 1",
        "wait_group.sync.aligned 2",
        "wgmma operand before its wait|race.*wgmma",
    ),
    "sums read early": (
        r"wait_group\.sync\.aligned 0",
        "wait_group.sync.aligned 1",
        "accumulator before its wait|wgmma operand before its wait",
    ),
    "no proxy fence": (r"fence\.proxy\.async\S*;", "", "no fence.proxy.async"),
    "no wgmma fence": (r"wgmma\.fence\S*;", "", "no wgmma.fence"),
    "no wait for a store": (
        r"cp\.async\.bulk\.wait_group[^;]*;",
        "",
        "bulk copy's source before its wait",
    ),
    "an mbarrier not set up": (r"mbarrier\.init[^;]*;", "", "has not been initialised"),
    "too many bytes expected": (
        r"(arrive\.expect_tx\S* _, \S+), [^;]*;",
        r"\1, 32784;",
        "deadlock",
    ),
    "not sm_90a": (r"sm_90a", "sm_90", "it needs sm_90a"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(device, name):
    pattern, replacement, finding = FAULTS[name]

    def plant(ptx):
        planted, count = re.subn(pattern, replacement, ptx)
        assert count
        return planted

    with pytest.raises(DriverError, match=finding):
        check_cutlass(device, HopperKernel(False, 128, 128), PRODUCT, plant)


def factors(m, n, k):
    random = np.random.default_rng(0)
    return [random.integers(-9, 10, shape).astype(np.float16) for shape in [(m, k), (k, n)]]


def check_triton(device, depth, order, k, edit=lambda ptx: ptx):
    kernels = importlib.import_module("bench.calibration.matmul_kernel")
    m, n = 128, 96
    a, b = (np.asarray(each, order=it) for each, it in zip(factors(m, n, k), order, strict=True))
    names = "a_stride_m", "a_stride_k", "b_stride_k", "b_stride_n"
    constants = {name: at // 2 for name, at in zip(names, a.strides + b.strides, strict=True)}
    constants |= {"m": m, "n": n, "k": k, "block_m": 64, "block_n": 32, "block_k": depth}
    ptx, _, shared_bytes = kernels.compile_matmul("fp16", constants, 3, 4, 90)
    assert "wgmma" in ptx
    expected = (a.astype(int) @ b.astype(int)).astype(np.float16)
    buffers = [upload(device, each) for each in (a, b, 0 * expected)]
    kernel = device.kernel(
        device.create("cuModuleLoadData", edit(ptx).encode()), "matmul", shared_bytes
    )
    device.launch(kernel, 6, 128, [*buffers, 0, 0], shared_bytes)
    np.testing.assert_array_equal(download(device, buffers[2], expected), expected)


# The depth of a tile chooses the swizzle, and the strides choose the transpositions.
@pytest.mark.parametrize(("depth", "order"), [(16, "CF"), (32, "FC"), (64, "CC")])
def test_triton_product(device, depth, order):
    check_triton(device, depth, order, 320)


PLAIN_COPIES = b""".version 8.0
.target sm_90
.address_size 64
.entry turn(.param .u64 data) {
    .shared .align 16 .b8 buffer[72];
    .reg .b64 %data, %state;
    .reg .pred %landed;
    ld.param.u64 %data, [data];
    mbarrier.init.shared.b64 [buffer+64], 1;
    mbarrier.arrive.expect_tx.shared.b64 %state, [buffer+64], 64;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
        [buffer], [%data+16], 64, [buffer+64];
again:
    mbarrier.try_wait.shared.b64 %landed, [buffer+64], %state;
    @!%landed bra again;
    cp.async.bulk.global.shared::cta.bulk_group [%data], [buffer+32], 32;
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group 0;
}"""


def test_plain_bulk_copies(device):
    data = np.arange(80, dtype=np.uint8)
    address = upload(device, data)
    kernel = device.kernel(device.create("cuModuleLoadData", PLAIN_COPIES), "turn")
    device.launch(kernel, 1, 1, [address])
    np.testing.assert_array_equal(download(device, address, data), [*data[48:], *data[32:]])


@pytest.mark.parametrize(("stride", "box", "said"), [(24, 8, "strides"), (32, 300, "sides")])
def test_the_driver_refuses_a_bad_tensor_map(device, stride, box, said):
    sizes = struct.pack("2Q", 8, 8), struct.pack("Q", stride), struct.pack("2I", 8, box)
    arguments = 6, 2, device.zeros(256), *sizes, struct.pack("2I", 1, 1), 0, 0, 0, 0
    with pytest.raises(DriverError, match=said):
        device.call("cuTensorMapEncodeTiled", Handle(), *arguments)


@pytest.mark.parametrize(
    ("pattern", "replacement", "finding"),
    [
        (r"wgmma\.wait_group[^;]*;", "", "before its wait"),
        (r"wgmma\.fence\S*;", "", "no wgmma.fence"),
        (r"fence\.proxy\.async\S*;", "", "no fence.proxy.async"),
    ],
)
def test_a_fault_in_tritons_product_is_found(device, pattern, replacement, finding):
    with pytest.raises(DriverError, match=finding):
        check_triton(device, 32, "CC", 200, lambda ptx: re.sub(pattern, replacement, ptx))


def test_a_bulk_copy_that_is_not_awaited_is_found(device):
    ptx = re.sub(rb"again:.*again;", b"", PLAIN_COPIES, flags=re.S)
    kernel = device.kernel(device.create("cuModuleLoadData", ptx), "turn")
    with pytest.raises(DriverError, match="bulk copy's target before its wait"):
        device.launch(kernel, 1, 1, [device.zeros(80)])
        device.call("cuCtxSynchronize")
