"""Diagonals and triangles of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import Any, Unpack

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.core.views import View
from rushlight.kernels import Kernels
from rushlight.ops.base import Number, function, in_place, method, operator, repeatable, wrap_dim
from rushlight.ops.conversion import convert
from rushlight.ops.creation import Options, make
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = [
    "block_diag", "diag", "diag_embed", "diagflat", "diagonal", "eye", "trace", "tril", "tril_indices", "triu",
    "triu_indices",
]  # fmt: skip


def _matrix_dims(dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    first, second = wrap_dim(dim1, ndim), wrap_dim(dim2, ndim)
    if first == second:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    return first, second


class Diagonal(View):
    def infer(self, source: Layout, *, offset: int, dims: tuple[int, int]) -> tuple[Layout, int]:
        (down, across), shape, strides = _matrix_dims(*dims, source.ndim), source.shape, source.strides
        row, column = max(-offset, 0), max(offset, 0)
        length = max(0, min(shape[down] - row, shape[across] - column))
        kept = [dim for dim in range(source.ndim) if dim not in (down, across)]
        layout = source.viewed(
            [*(shape[dim] for dim in kept), length], [*(strides[dim] for dim in kept), strides[down] + strides[across]]
        )
        return layout, (row * strides[down] + column * strides[across]) * source.dtype.itemsize if length else 0

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        total = convert(0, layout=call.layouts[0].like())
        self(total, 1, **attributes).copy_(grad)
        return (total,)


class Band(Primitive):
    """`(matrices, lowest, highest)`: a copy that is zero outside that range of diagonals."""

    writes_in_place = True

    def infer(self, source: Layout, lowest: type, highest: type) -> Layout:
        if source.ndim < 2:
            raise RuntimeError(f"input tensor must have at least 2 dimensions, but has {source.ndim}")
        return source.new(source.shape)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], source: Layout, *bounds: type) -> Run:
        if outputs[0].dtype is not source.dtype:
            raise RuntimeError(f"expected the output to have dtype {source.dtype}, but got {outputs[0].dtype}")
        return kernels.rearrange.plan_band(outputs[0], source)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return (self(grad, *call.operands[1:]),)


_diagonal, _tril, _triu = Diagonal(), Band("tril"), Band("triu")
_FURTHEST = (1 << 63) - 1


@operator
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dimensions, as the last dimension. A positive `offset` is above the main one."""
    return _diagonal(input, 1, offset=index(offset), dims=(index(dim1), index(dim2)))


@operator
@repeatable
def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with the elements above the given diagonal set to zero."""
    return _tril(input, -_FURTHEST, index(diagonal), out=out)


@operator
@repeatable
def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with the elements below the given diagonal set to zero."""
    return _triu(input, index(diagonal), _FURTHEST, out=out)


tril_, triu_ = in_place(tril), in_place(triu)


def _positions(mask: Tensor, options: Options) -> Tensor:
    found = mask.nonzero().t()
    return make(found.shape, None, None, dtypes.int64, **options).copy_(found)


@function
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The row numbers and the column numbers of a matrix's lower triangle, as two rows."""
    return _positions(tril(make((row, col), True, dtype=bool, device="cpu"), offset), options)


@function
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The row numbers and the column numbers of a matrix's upper triangle, as two rows."""
    return _positions(triu(make((row, col), True, dtype=bool, device="cpu"), offset), options)


@function
def eye(n: int, m: int | None = None, *, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix of `n` rows and `m` columns with ones on its diagonal and zeros elsewhere."""
    result = make((index(n), index(n if m is None else m)), 0, out, **options)
    diagonal(result.data).fill_(1)
    return result if out is None else out.resize_(result.shape).copy_(result)


@operator
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices along two new dimensions, which hold the input's last dimension on a diagonal."""
    size, shape = input.size(-1) + abs(offset), list(input.shape[:-1])
    for dim in sorted(_matrix_dims(dim1, dim2, input.ndim + 1)):
        shape.insert(dim, size)
    result = input.new_zeros(shape)
    diagonal(result, offset, dim1, dim2).copy_(input)
    return result


@operator
@repeatable
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on the given diagonal, or a copy of that diagonal of a matrix."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"Supports 1D or 2D tensors. Got {input.ndim}D")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@operator
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the input's elements on a diagonal."""
    return diag_embed(input.reshape(-1), offset)


@operator
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"expected a matrix, but got tensor with dim {input.ndim}")
    return diagonal(input).sum()


@function
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the given matrices, rows and numbers corner to corner along its diagonal."""
    if not tensors:
        return make((1, 0))
    if any(each.ndim > 2 for each in tensors):
        raise RuntimeError(f"tensors must have 2 or fewer dimensions, but got {[each.ndim for each in tensors]}")
    blocks = [each.reshape((1, 1, *each.shape)[-2:]) for each in tensors]
    shape = [sum(each.shape[dim] for each in blocks) for dim in (0, 1)]
    rest = result = blocks[0].new_zeros(shape, dtype=dtypes.promote({each.dtype for each in blocks}, (), ()))
    for block in blocks:
        rows, columns = block.shape
        rest[:rows, :columns] = block
        rest = rest[rows:, columns:]
    return result


@method
def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With `wrap`, that of a tall matrix starts again after each square and one more row."""
    shape = input.shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise RuntimeError(f"needs a matrix, or more dimensions all of equal length, but got shape {list(shape)}")
    for start in range(0, shape[0] if wrap else 1, shape[1] + 1):
        view = input[start:]
        while view.ndim > 1:
            view = diagonal(view)
        view.fill_(fill_value)
    return input
