"""The largest and smallest elements, and where they are. NaN beats every number."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Value, int64, maximum, minimum, select
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Fold, State
from rushlight.ops.addressing import spread
from rushlight.ops.base import Dims, Reduction, operator, repeatable, restore_dims, wrap_dim, wrap_dims
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.runtime import dtypes

__all__ = ["amax", "amin", "aminmax", "argmax", "argmin", "max", "min"]

_Max, _Min = return_type("max", "values", "indices"), return_type("min", "values", "indices")
_Range = return_type("aminmax", "min", "max")

MAXIMUM = Fold(lambda type: [(type.lowest, type)], lambda a, b: [maximum(a[0], b[0])])
MINIMUM = Fold(lambda type: [(type.highest, type)], lambda a, b: [minimum(a[0], b[0])])
_BOTH = Fold(
    lambda type: [(type.highest, type), (type.lowest, type)], lambda a, b: [minimum(a[0], b[0]), maximum(a[1], b[1])]
)


def with_position(x: Value, *, position: Value) -> State:
    return x, position


def _first(fold: Fold, beats: Callable[[Value, Value], Value]) -> Fold:
    """The extreme that `fold` finds, and the first position that holds it."""

    def merge(a: State, b: State) -> State:
        (x, here), (y, there) = a, b
        earlier = here < there
        keeps = beats(x, y) | ((x == y) & earlier) | ((x != x) & ((y == y) | earlier))
        return select(keeps, x, y), select(keeps, here, there)

    return Fold(lambda type: [*fold.initial(type), (int64.highest, int64)], merge)


_FIRST_MAXIMUM, _FIRST_MINIMUM = _first(MAXIMUM, lambda x, y: x > y), _first(MINIMUM, lambda x, y: x < y)


def shared_among_ties(grad: Tensor, x: Tensor, result: Tensor, *, dims: Sequence[int]) -> Tensor:
    ties = (x == result) | (x != x)
    return grad / ties.sum(dims, keepdim=True) * ties


class Located(Reduction):
    """An extreme along one dimension and its position, which alone gets the gradient."""

    def __init__(self, name: str, fold: Fold) -> None:
        super().__init__(name, fold, with_position)
        self.differentiable_results = 1

    def saves(self, needs: Sequence[bool]) -> list[int]:
        return [-1]

    def gradient(self, call: Call, grad: Tensor, *, dims: tuple[int, ...], **_: Any) -> Gradients:  # type: ignore[override]
        layout = call.layouts[0]
        grad, indices = (restore_dims(each, dims, layout.ndim) for each in (grad, call.results[1]))
        return (spread(grad, indices, dims[0] if dims else 0, layout),)


_amax = Reduction("amax", MAXIMUM, lambda x: x, shared_among_ties)
_amin = Reduction("amin", MINIMUM, lambda x: x, shared_among_ties)
_aminmax = Reduction("aminmax", _BOTH, lambda x: (x, x))
_max, _min = Located("max", _FIRST_MAXIMUM), Located("min", _FIRST_MINIMUM)
_argmax = Reduction("argmax", _FIRST_MAXIMUM._replace(finish=lambda state, count: state[1:]), with_position)
_argmin = Reduction("argmin", _FIRST_MINIMUM._replace(finish=lambda state, count: state[1:]), with_position)


def _extreme(
    reduction: Reduction, input: Tensor, dim: Dims, keepdim: bool, *results: dtypes.dtype, error: Any = RuntimeError
) -> Any:
    layout = input._layout
    dims = wrap_dims(dim, layout.ndim)
    if layout.dtype.is_complex:
        raise NotImplementedError(f"complex numbers have no order, but got {layout.dtype}")
    if not layout.numel and builtins.any(not layout.shape[each] for each in dims):
        if dim in (None, (), []):
            raise error("expected reduction dim to be specified for input.numel() == 0")
        raise IndexError(f"expected reduction dim {dim} to have non-zero size, but the shape is {list(layout.shape)}")
    return reduction(input, dims=dims, keepdim=bool(keepdim), results=results)


@operator
@repeatable
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest element over the given dimensions, or over all. Ties share the gradient."""
    return _extreme(_amax, input, dim, keepdim, input.dtype)


@operator
@repeatable
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest element over the given dimensions, or over all. Ties share the gradient."""
    return _extreme(_amin, input, dim, keepdim, input.dtype)


@operator
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> NamedResult:
    """`amin` and `amax`, as `min` and `max`."""
    if input.requires_grad:
        return _Range((amin(input, dim, keepdim), amax(input, dim, keepdim)))
    return _Range(_extreme(_aminmax, input, dim, keepdim, input.dtype, input.dtype))


@operator
@repeatable
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; along `dim`, the largest `values` and their first `indices`; with a tensor, `maximum`."""
    if isinstance(dim, Tensor):
        return input.maximum(dim)
    if other is not None:
        return input.maximum(other)
    if dim is None:
        return _extreme(_amax, input, None, keepdim, input.dtype)
    return _Max(_extreme(_max, input, wrap_dim(dim, input.ndim), keepdim, input.dtype, dtypes.int64))


@operator
@repeatable
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element; along `dim`, the smallest `values` and their first `indices`; with a tensor, `minimum`."""
    if isinstance(dim, Tensor):
        return input.minimum(dim)
    if other is not None:
        return input.minimum(other)
    if dim is None:
        return _extreme(_amin, input, None, keepdim, input.dtype)
    return _Min(_extreme(_min, input, wrap_dim(dim, input.ndim), keepdim, input.dtype, dtypes.int64))


def _position(reduction: Reduction, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if input.dtype is dtypes.bool:
        raise RuntimeError("does not support bool input")
    dim = None if dim is None else wrap_dim(dim, input.ndim)
    return _extreme(reduction, input, dim, keepdim, dtypes.int64, error=IndexError)


@operator
@repeatable
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the largest element along a dimension, or in the flattened tensor."""
    return _position(_argmax, input, dim, keepdim)


@operator
@repeatable
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the smallest element along a dimension, or in the flattened tensor."""
    return _position(_argmin, input, dim, keepdim)
