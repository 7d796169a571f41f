"""The Triton matrix product whose times were measured, rebuilt from how PyTorch Inductor made it.

Sizes and strides are constants, tiles are visited in groups of eight rows, indices wrap round at
the edges, and only a ragged K masks the loads.
"""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def wrapped(first, size: tl.constexpr, tile: tl.constexpr, is_dense: tl.constexpr):
    indices = (first + tl.arange(0, tile)) % size
    if is_dense:
        indices = tl.max_contiguous(tl.multiple_of(indices, tile), tile)
    return indices


@triton.jit
def matmul(
    a,
    b,
    c,
    m: tl.constexpr,
    n: tl.constexpr,
    k: tl.constexpr,
    a_stride_m: tl.constexpr,
    a_stride_k: tl.constexpr,
    b_stride_k: tl.constexpr,
    b_stride_n: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    a_is_dense: tl.constexpr,
    b_is_dense: tl.constexpr,
):
    tile = tl.program_id(0)
    tiles_in_group = 8 * ((n + block_n - 1) // block_n)
    first_row = tile // tiles_in_group * 8
    height = min((m + block_m - 1) // block_m - first_row, 8)
    top = (first_row + tile % height) * block_m
    left = tile % tiles_in_group // height * block_n
    depth = tl.arange(0, block_k)
    a += wrapped(top, m, block_m, a_is_dense)[:, None] * a_stride_m + depth[None, :] * a_stride_k
    b += depth[:, None] * b_stride_k + wrapped(left, n, block_n, b_is_dense)[None, :] * b_stride_n
    total = tl.zeros((block_m, block_n), tl.float32)
    for rest in range(k, 0, -block_k):
        if k % block_k == 0:
            total += tl.dot(tl.load(a), tl.load(b))
        else:
            total += tl.dot(
                tl.load(a, mask=depth[None, :] < rest, other=0.0),
                tl.load(b, mask=depth[:, None] < rest, other=0.0),
            )
        a += block_k * a_stride_k
        b += block_k * b_stride_k
    rows = top + tl.arange(0, block_m)[:, None]
    columns = left + tl.arange(0, block_n)[None, :]
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def compile_matmul(
    dtype: str, constants: dict[str, int], stages: int, warps: int, architecture: int
) -> tuple[str, bytes, int]:
    """The PTX, the cubin and the bytes of dynamic shared memory."""
    m, n, k = (constants[name] for name in "mnk")
    constants = constants | {
        "a_is_dense": (constants["a_stride_m"], constants["a_stride_k"]) in [(1, m), (k, 1)],
        "b_is_dense": (constants["b_stride_k"], constants["b_stride_n"]) in [(1, k), (n, 1)],
    }
    source = triton.compiler.ASTSource(
        matmul,
        dict.fromkeys("abc", f"*{dtype}") | dict.fromkeys(constants, "constexpr"),
        constexprs=constants,
        attrs={(i,): [["tt.divisibility", 16]] for i in range(3)},
    )
    options = {"num_stages": stages, "num_warps": warps}
    compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
    return compiled.asm["ptx"], compiled.asm["cubin"], compiled.metadata.shared
