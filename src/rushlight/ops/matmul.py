"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import Number, function, in_place, operator, repeatable
from rushlight.ops.slicing import stack
from rushlight.ops.strides import view_as_complex
from rushlight.ops.syntax import attach_binary
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes

__all__ = ["addmm", "baddbmm", "bmm", "dot", "matmul", "mm", "mv"]


def _flipped(matrices: Layout) -> Layout:
    shape, strides = matrices.shape, matrices.strides
    return matrices.viewed((*shape[:-2], shape[-1], shape[-2]), (*strides[:-2], strides[-1], strides[-2]))


def check_product_dtypes(*operands: Layout | Tensor | None) -> None:
    """Products do not promote: a silent conversion of a large operand would be slow."""
    found = list(dict.fromkeys(each.dtype for each in operands if each is not None))
    if len(found) > 1:
        raise RuntimeError(f"expected the operands to have the same dtype, but got {' and '.join(map(str, found))}")
    if found[0] is dtypes.bool or (found[0].is_floating_point and found[0].itemsize == 1):
        raise NotImplementedError(f"not implemented for {found[0]}")


class Matmul(Primitive):
    """`left @ right + addend` for real, broadcast batches of matrices. `flips` says which operands to transpose.

    Transposing here, not by views, spares a linear layer three calls and two nodes.
    """

    name = "mm"
    takes_epilogue = True

    def infer(self, left: Layout, right: Layout, addend: Layout | None, *, flips: tuple[bool, bool]) -> Layout:
        check_product_dtypes(left, right, addend)
        left, right = (_flipped(each) if flip else each for each, flip in zip((left, right), flips))
        if left.shape[-1] != right.shape[-2]:
            sizes = ("x".join(map(str, each.shape)) for each in (left, right))
            raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({' and '.join(sizes)})")
        shape = (*broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        if addend is not None and broadcast_shapes(addend.shape, shape) != shape:
            raise RuntimeError(f"an addend of shape {list(addend.shape)} does not fit a product of shape {list(shape)}")
        return left.new(shape)

    def lower(
        self,
        kernels: Kernels,
        outputs: Sequence[Layout],
        *operands: Any,
        flips: tuple[bool, bool],
        finishing: bool = False,
    ) -> Run:
        left, right = (_flipped(each) if flip else each for each, flip in zip(operands, flips))
        return kernels.matmul.plan(outputs[0], left, right, operands[2], finishing)

    def saves(self, needs: Sequence[bool]) -> list[int]:
        return [1 - number for number in (0, 1) if needs[number]]

    def gradient(self, call: Call, grad: Tensor, *, flips: tuple[bool, bool]) -> Gradients:
        (left, right, _), (flip_left, flip_right) = call.operands, flips
        for_left = for_right = None
        if call.needs[0]:
            for_left = _gradient_product(grad, right, (False, not flip_right), flip_left, call.layouts[0])
        if call.needs[1]:
            rows = grad
            if call.layouts[1].ndim == 2 and grad.ndim > 2 and not flip_left:  # one product sums over the batch too
                left, rows = left.flatten(0, -2), grad.flatten(0, -2)
            for_right = _gradient_product(left, rows, (not flip_left, False), flip_right, call.layouts[1])
        return for_left, for_right, grad


def _gradient_product(left: Tensor, right: Tensor, flips: tuple[bool, bool], flipped: bool, like: Layout) -> Tensor:
    """A product, transposed if `flipped`, in the memory order of `like`: a weight's gradient then needs no copy."""
    by_columns = like.strides[-2] == 1 and like.strides[-1] > 1
    if by_columns != flipped:
        left, right, flips = right, left, (not flips[1], not flips[0])
    result = _matmul(left, right, None, flips=flips)
    return result.mT if by_columns else result


_matmul = Matmul()


def _product(left: Tensor, right: Tensor, addend: Tensor | None = None, flip_right: bool = False) -> Tensor:
    flips = (False, flip_right)
    if not left._layout.dtype.is_complex:
        return _matmul(left, right, addend, flips=flips)
    check_product_dtypes(left, right, addend)
    a, b, c, d = (part.contiguous() for each in (left, right) for part in (each.real, each.imag))
    real = _matmul(a, c, _matmul(-b, d, None, flips=flips), flips=flips)
    imag = _matmul(a, d, _matmul(b, c, None, flips=flips), flips=flips)
    result = view_as_complex(stack([real, imag], -1))
    return result if addend is None else result + addend.expand(result.shape)


@operator
@repeatable
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, over broadcast batches. A vector counts as a row on the left and a column on the right."""
    ranks = input._layout.ndim, other._layout.ndim
    if min(ranks) >= 2:
        return _product(input, other)
    if not min(ranks):
        raise RuntimeError(f"both arguments need to be at least 1D, but they are {ranks[0]}D and {ranks[1]}D")
    if ranks[1] == 1:
        return matmul(input, other.unsqueeze(1)).squeeze(-1)
    return _product(input.unsqueeze(0), other).squeeze(-2)


def _check_ranks(left: Tensor, right: Tensor, *ranks: int) -> None:
    if (left.ndim, right.ndim) != ranks:
        raise RuntimeError(
            f"expected a {ranks[0]}-D and a {ranks[1]}-D tensor, but got {left.ndim}-D and {right.ndim}-D"
        )
    if ranks == (3, 3) and left.shape[0] != right.shape[0]:
        raise RuntimeError(f"the batch sizes must match, but got {left.shape[0]} and {right.shape[0]}")


@operator
@repeatable
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_ranks(input, mat2, 2, 2)
    return _product(input, mat2)


@operator
@repeatable
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_ranks(input, mat2, 3, 3)
    return _product(input, mat2)


@operator
@repeatable
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks(input, vec, 2, 1)
    return matmul(input, vec)


@operator
@repeatable
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The sum of the products of two vectors' elements."""
    _check_ranks(input, tensor, 1, 1)
    return matmul(input, tensor)


def _scaled_sum(addend: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    if beta == 1 and alpha == 1:
        return _product(left, right, addend)
    check_product_dtypes(addend, left)
    if left.dtype.kind < dtypes.FLOATING:
        beta, alpha = int(beta), int(alpha)
    result = _product(left, right)
    addend = addend.expand(result.shape)
    # With a zero beta the addend must not be read, even if it holds NaN.
    return (addend * beta if beta else addend.clone().zero_()).add(result, alpha=alpha).contiguous()


@operator
@repeatable
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)` for matrices."""
    _check_ranks(mat1, mat2, 2, 2)
    return _scaled_sum(input, mat1, mat2, beta, alpha)


@operator
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2)` for batches of matrices."""
    _check_ranks(batch1, batch2, 3, 3)
    return _scaled_sum(input, batch1, batch2, beta, alpha)


@function
@repeatable
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`: from `(*, in_features)` to `(*, out_features)`."""
    if input._layout.ndim >= 2 and weight._layout.ndim == 2:
        return _product(input, weight, bias, flip_right=True)
    result = matmul(input, weight.t())
    return result if bias is None else result + bias


addmm_, baddbmm_ = in_place(addmm), in_place(baddbmm)
attach_binary("matmul", matmul)
