"""Other people's kernels on the virtual GPU, with the checks on.

NVIDIA's and Triton's code was written against real hardware, so right results here show that the
virtual GPU does not merely share the mistakes of Weft's own device code.
"""

import ctypes
import importlib.util
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.harness import BUILD

pytestmark = pytest.mark.slow
FOLDER = Path(__file__).parent
WHOLE_TILES, RAGGED = (128, 128, 160), (80, 112, 160)


def launch(ptx, name, grid, shared_bytes, *arguments):
    """Runs blocks of 128 threads. Arrays are copied to the device and back, and None is NULL."""
    driver = ctypes.CDLL(next(BUILD.glob("lib*/libweft_virtual.so")))

    def call(function, *values):
        if error := getattr(driver, function)(*values):
            text = ctypes.c_char_p()
            driver.cuGetErrorString(error, ctypes.byref(text))
            pytest.fail(f"{function}: {text.value.decode()}")

    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    try:
        call("cuCtxSetCurrent", context)
        call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        call("cuFuncSetAttribute", kernel, 8, shared_bytes)  # MAX_DYNAMIC_SHARED_SIZE_BYTES
        values = [ctypes.c_uint64(a if isinstance(a, int) else 0) for a in arguments]
        arrays = [
            (value, array.ctypes, ctypes.c_size_t(array.nbytes))
            for value, array in zip(values, arguments, strict=True)
            if isinstance(array, np.ndarray)
        ]
        for address, host, size in arrays:
            call("cuMemAlloc_v2", ctypes.byref(address), size)
            call("cuMemcpyHtoD_v2", address, host, size)
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        call("cuLaunchKernel", kernel, *grid, 1, 128, 1, 1, shared_bytes, None, pointers, None)
        for address, host, size in arrays:
            call("cuMemcpyDtoH_v2", host, address, size)
    finally:
        call("cuCtxSetCurrent", None)
        call("cuDevicePrimaryCtxRelease_v2", 0)


@pytest.fixture(autouse=True, params=["none", "portable", "avx2", "avx512"])
def settings(request, monkeypatch):
    monkeypatch.setenv("WEFT_VIRTUAL_CHECKS", "all")
    monkeypatch.setenv("WEFT_VIRTUAL_VECTORS", request.param)


@pytest.fixture(scope="module")
def nvcc(require):
    require(shutil.which("nvcc"), "nvcc")

    def compile_to_ptx(file, *options):
        command = ["nvcc", "-std=c++17", "-arch=compute_80", "-ptx", "-o", "-", FOLDER / file]
        return subprocess.check_output([*command, *options], text=True)

    return compile_to_ptx


@pytest.fixture(scope="module")
def cutlass_options(require):
    package = importlib.util.find_spec("cutlass_library")
    require(package, "the package nvidia-cutlass")
    return "--expt-relaxed-constexpr", f"-I{Path(package.origin).parent}/source/include"


@pytest.fixture(scope="module")
def cutlass_ptx(nvcc, cutlass_options):
    return nvcc("cutlass.cu", *cutlass_options)


@pytest.fixture(scope="module")
def convolution_ptx(nvcc, cutlass_options):
    return nvcc("cutlass_convolution.cu", *cutlass_options)


@pytest.fixture(scope="module")
def cub_ptx(nvcc):
    return nvcc("cub.cu")


@pytest.fixture(scope="module")
def triton_kernels(require):
    require(importlib.util.find_spec("triton"), "the package triton")
    return importlib.import_module("tests.foreign.triton_kernels")


def factors(dtype, m, n, k):
    """Small integers, so that every order of summation gives the same result."""
    random = np.random.default_rng(0)
    return (random.integers(-9, 10, shape).astype(dtype) for shape in [(m, k), (k, n)])


@pytest.mark.parametrize("name", ["f16_by_columns", "f16_by_rows", "tf32_by_columns"])
@pytest.mark.parametrize("shape", [WHOLE_TILES, RAGGED])
def test_cutlass_gemm(cutlass_ptx, name, shape, monkeypatch):
    if shape == RAGGED:  # it multiplies the unwritten rows of an edge tile, and drops the results
        monkeypatch.setenv("WEFT_VIRTUAL_CHECKS", "races,barriers")
    a, b = factors(np.float16 if "f16" in name else np.float32, *shape)
    d = np.full(shape[:2], np.nan, np.float32)
    launch(cutlass_ptx, name, (2, 2), 32768, a, b if "rows" in name else b.T.copy(), d, *shape)
    np.testing.assert_array_equal(d, a.astype(int) @ b.astype(int))


@pytest.mark.parametrize("name", ["u8_on_ampere", "u8_on_turing"])
@pytest.mark.parametrize("saturates", [True, False])
def test_cutlass_gemm_of_bytes(cutlass_ptx, name, saturates):
    random, (m, n, k) = np.random.default_rng(0), (128, 128, 192)
    a, b = random.integers(0, 256, (m, k), np.uint8), random.integers(-128, 128, (n, k), np.int8)
    d = np.zeros((m, n), np.int32)
    ptx = cutlass_ptx if saturates else cutlass_ptx.replace(".satfinite", "")
    assert "m8n8k16" in ptx and "m16n8k32" in ptx
    launch(ptx, name, (2, 2), 32768, a, b, d, m, n, k)
    np.testing.assert_array_equal(d, a.astype(int) @ b.astype(int).T)


@pytest.mark.parametrize(("element", "total"), [("float16", "float32"), ("int8", "int32")])
def test_cutlass_convolution(convolution_ptx, element, total):
    size, channels, filters = 16, 64, 64
    random = np.random.default_rng(0)
    x = random.integers(-99, 100, (size, size, channels))
    w = random.integers(-99, 100, (filters, 3, 3, channels))
    y = np.zeros((size, size, filters), total)
    arrays = x.astype(element), w.astype(element), y
    launch(convolution_ptx, f"convolve_{element}", (4, 1), 32768, *arrays, size, channels, filters)
    padded = np.pad(x, [(1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    np.testing.assert_array_equal(y, np.einsum("hwcrs,krsc->hwk", windows, w))


def test_cub_single_pass_scan(cub_ptx, monkeypatch):
    monkeypatch.setenv("WEFT_VIRTUAL_SEED", "1")
    tiles = 70  # more than one warp can look back over
    values = np.random.default_rng(0).integers(-1000, 1000, tiles * 128, np.int32)
    expected, state = values.cumsum(), np.zeros(8192, np.uint8)
    launch(cub_ptx, "prepare_scan", (1, 1), 0, state, state.nbytes, tiles)
    launch(cub_ptx, "scan", (tiles, 1), 0, state, state.nbytes, values)
    np.testing.assert_array_equal(values, expected)


def test_cub_reduce_scan_and_sort(cub_ptx):
    values = np.random.default_rng(0).integers(-(10**6), 10**6, (3, 512), np.int32)
    total, sums, ordered = np.zeros(1, np.int32), np.zeros_like(values), np.zeros_like(values)
    launch(cub_ptx, "reduce_scan_sort", (3, 1), 0, values, total, sums, ordered)
    assert total == values.sum()
    np.testing.assert_array_equal(sums, values.cumsum(axis=1))
    np.testing.assert_array_equal(ordered, np.sort(values))


@pytest.mark.parametrize(("element", "dtype"), [("*fp16", np.float16), ("*fp32", np.float32)])
def test_triton_matmul(triton_kernels, element, dtype):
    types = element, element, "*fp32", "i32", "i32", "i32"
    ptx, shared_bytes = triton_kernels.compile_for_sm80(triton_kernels.matmul, *types)
    assert "mma.sync" in ptx and "cp.async" in ptx
    a, b = factors(dtype, *RAGGED)
    d = np.full(RAGGED[:2], np.nan, np.float32)
    launch(ptx, "matmul", (2, 2), shared_bytes, a, b, d, *RAGGED, None, None)
    np.testing.assert_array_equal(d, a.astype(int) @ b.astype(int))


def test_triton_softmax(triton_kernels):
    types = "*fp32", "*fp32", "i32"
    ptx, shared_bytes = triton_kernels.compile_for_sm80(triton_kernels.softmax, *types)
    x = np.random.default_rng(0).normal(size=(5, 400)).astype(np.float32)
    y = np.zeros_like(x)
    launch(ptx, "softmax", (5, 1), shared_bytes, x, y, 400, None, None)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
