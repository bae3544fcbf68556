"""Products of vectors and tensors that come down to a matrix product or a broadcast one."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from operator import index
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import (
    Number,
    Reduction,
    alias,
    as_sizes,
    function,
    in_place,
    operator,
    repeatable,
    wrap_dim,
    wrap_dims,
)
from rushlight.ops.reductions import SUM
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import broadcast_shapes

__all__ = [
    "addbmm", "addmv", "addmv_", "addr", "bilinear", "chain_matmul", "cross", "ger", "inner", "kron", "outer",
    "tensordot", "vdot",
]  # fmt: skip

_sum_of_products = Reduction(
    "sum_of_products", SUM, lambda x, y: x * y, lambda grad, y: grad * y.conj(), lambda grad, x: grad * x.conj()
)


def sum_of_products(first: Tensor, second: Tensor, dims: Sequence[int]) -> Tensor:
    """`(first * second).sum(dims)` with no temporary, in the operands' own dtype."""
    wrapped = wrap_dims(dims, max(first.ndim, second.ndim))
    dtype = dtypes.promote_types(first.dtype, second.dtype)
    return _sum_of_products(first, second, dims=wrapped, keepdim=False, results=(dtype,))


def _check_ranks(**expected: tuple[Tensor, int]) -> None:
    for name, (tensor, ndim) in expected.items():
        if tensor.ndim != ndim:
            raise RuntimeError(f"{name} must be {ndim}-D, but has shape {list(tensor.shape)}")


@operator
@repeatable
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _check_ranks(input=(input, 1), vec2=(vec2, 1))
    return input.unsqueeze(1) * vec2


@operator
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The dot product of two vectors, of which the first is conjugated."""
    return input.conj().dot(other)


@operator
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of products over the last dimension of both tensors."""
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"the last dimensions must match, but got {list(input.shape)} and {list(other.shape)}")
    return tensordot(input, other, ([-1], [-1]))


@function
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """The sum of products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of them."""
    dims = dims.tolist() if isinstance(dims, Tensor) and dims.numel() > 1 else dims
    if not isinstance(dims, (tuple, list)):
        count = index(dims)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise RuntimeError(f"cannot contract {count} dimensions of shapes {list(a.shape)} and {list(b.shape)}")
        dims = range(-count, 0), range(count)
    of_a, of_b = ([wrap_dim(dim, each.ndim) for dim in as_sizes([own])] for each, own in zip((a, b), dims, strict=True))
    if len(of_a) != len(of_b) or len(set(of_a)) != len(of_a) or len(set(of_b)) != len(of_b):
        raise RuntimeError(f"dims must be two equally long lists of distinct dimensions, but got {of_a} and {of_b}")
    for left, right in zip(of_a, of_b):
        if a.shape[left] == 1 != b.shape[right]:
            b = b.sum(right, True, dtype=b.dtype)
        elif b.shape[right] == 1 != a.shape[left]:
            a = a.sum(left, True, dtype=a.dtype)
        elif a.shape[left] != b.shape[right]:
            raise RuntimeError(f"contracted dimensions must match, but have sizes {a.shape[left]} and {b.shape[right]}")
    a = a.permute([dim for dim in range(a.ndim) if dim not in of_a] + of_a)
    b = b.permute(of_b + [dim for dim in range(b.ndim) if dim not in of_b])
    rows, depth, columns = a.shape[: a.ndim - len(of_a)], b.shape[: len(of_b)].numel(), b.shape[len(of_b) :]
    return a.reshape(rows.numel(), depth).mm(b.reshape(depth, columns.numel())).reshape(rows + columns)


def _check_addend(input: Tensor, shape: Sequence[int]) -> None:
    if broadcast_shapes(input.shape, shape) != tuple(shape):
        raise RuntimeError(f"an input of shape {list(input.shape)} does not broadcast to the product's, {list(shape)}")


@operator
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat @ vec)`. With `beta=0` the values of `input` are not read."""
    _check_ranks(mat=(mat, 2), vec=(vec, 1))
    _check_addend(input, mat.shape[:1])
    return input.unsqueeze(-1).addmm(mat, vec.unsqueeze(1), beta=beta, alpha=alpha).squeeze(1)


@operator
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2).sum(0)`. With `beta=0` the values of `input` are not read."""
    _check_ranks(batch1=(batch1, 3), batch2=(batch2, 3))
    if (len(batch1), batch1.shape[2]) != batch2.shape[:2]:
        raise RuntimeError(f"batches of shapes {list(batch1.shape)} and {list(batch2.shape)} cannot be multiplied")
    return input.addmm(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta=beta, alpha=alpha)


@operator
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`. With `beta=0` the values of `input` are not read."""
    product = outer(vec1, vec2)
    _check_addend(input, product.shape)
    dtype = dtypes.promote_types(input.dtype, product.dtype)
    for factor in (beta, alpha):
        kind = dtypes.of_number(type(factor)).kind
        if kind > max(dtype.kind, dtypes.INTEGER) or (kind == dtypes.BOOLEAN != dtype.kind):
            raise RuntimeError(f"a factor of {factor!r} does not suit a result of {dtype}")
    if dtype is dtypes.bool:
        beta, alpha = bool(beta), bool(alpha)
    addend = input.masked_fill(input.new_ones((), dtype=dtypes.bool), 0) if beta == 0 else input * beta
    return (product * alpha + addend).to(dtype)


@operator
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: each element of `input` becomes a block that is its product with `other`."""
    ndim = max(input.ndim, other.ndim)
    first, second = ((1,) * (ndim - each.ndim) + each.shape for each in (input, other))
    left = input.reshape([size for length in first for size in (length, 1)])
    right = other.reshape([size for length in second for size in (1, length)])
    return (left * right).reshape([a * b for a, b in zip(first, second)])


@operator
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product of the 3-vectors along `dim`, by default the first dimension of length 3."""
    if dim is None:
        if 3 not in input.shape:
            raise RuntimeError(f"no dimension has length 3 in shape {list(input.shape)}")
        dim = input.shape.index(3)
    if input.ndim != other.ndim or not input.ndim or not input.size(dim) == other.size(dim) == 3:
        shapes = f"{list(input.shape)} and {list(other.shape)}"
        raise RuntimeError(f"expected equally many dimensions, with length 3 in dimension {dim}, but got {shapes}")
    if input.dtype is not other.dtype:
        raise RuntimeError(f"expected one dtype, but got {input.dtype} and {other.dtype}")
    return (input * other.roll(-1, dim) - input.roll(-1, dim) * other).roll(-1, dim).contiguous()


def multiply_chain(matrices: Sequence[Tensor]) -> Tensor:
    """The product of matrices, bracketed so that it takes the fewest multiplications."""
    for number, each in enumerate(matrices):
        if each.ndim != 2 or (number and len(each) != matrices[number - 1].shape[1]):
            raise RuntimeError(f"shapes {[list(each.shape) for each in matrices]} are not matrices that can be chained")
    sizes = [len(each) for each in matrices] + [matrices[-1].shape[1]]
    best = {(start, start + 1): (0, 0) for start in range(len(matrices))}  # the cost of a run, and where to cut it
    for length in range(2, len(sizes)):
        for start, stop in enumerate(range(length, len(sizes))):
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + sizes[start] * sizes[cut] * sizes[stop], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Tensor:
        cut = best[start, stop][1]
        return product(start, cut).mm(product(cut, stop)) if cut else matrices[start]

    return product(0, len(matrices))


@function
def chain_matmul(*matrices: Tensor) -> Tensor:
    """The older spelling of `linalg.multi_dot`."""
    warnings.warn("chain_matmul is deprecated: use linalg.multi_dot", stacklevel=3)
    if not matrices:
        raise RuntimeError("expected one or more matrices")
    return multiply_chain(matrices).clone()


@function
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`, over any leading dimensions."""
    _check_ranks(weight=(weight, 3))
    batch, (outputs, first, second) = input1.shape[:-1], weight.shape
    if (input1.shape, input2.shape) != ((*batch, first), (*batch, second)):
        shapes = f"{list(input1.shape)} and {list(input2.shape)}"
        raise RuntimeError(f"inputs of shapes {shapes} do not fit a weight of shape {list(weight.shape)}")
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(f"the bias must have shape [{outputs}], but has {list(bias.shape)}")
    partial = input2.reshape(math.prod(batch), second).mm(weight.reshape(outputs * first, second).t())
    result = sum_of_products(partial.reshape(*batch, outputs, first), input1.unsqueeze(-2), [-1])
    return result if bias is None else result + bias


addmv_, addbmm_, addr_ = map(in_place, (addmv, addbmm, addr))
ger = alias(outer, "ger")
