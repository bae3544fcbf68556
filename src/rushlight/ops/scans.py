"""Running sums, products and extremes along a dimension."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Value, int64, maths, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Fold, Formula, State
from rushlight.ops.addressing import spread
from rushlight.ops.base import in_place, operator, repeatable, wrap_dim
from rushlight.ops.extremes import MAXIMUM, MINIMUM, with_position
from rushlight.ops.reductions import PRODUCT, SUM, accumulated, wide
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "logcumsumexp"]

_RunningMax, _RunningMin = return_type("cummax", "values", "indices"), return_type("cummin", "values", "indices")


class Scan(Primitive):
    """`scan(*operands, dim=, reverse=, results=)`: a fold's state after each element of contiguous operands.

    `derivative(call, grad, dim, reverse)` gives the operands' gradients.
    """

    def __init__(
        self, name: str, fold: Fold, formula: Any, derivative: Callable[..., Gradients], saved: Sequence[int] = ()
    ) -> None:
        super().__init__(name)
        self.fold, self.formula, self.derivative, self.saved = fold, formula, derivative, saved

    def infer(self, first: Layout, *others: Layout, results: tuple[dtypes.dtype, ...], **_: Any) -> Any:
        layouts = tuple(first.new(first.shape, dtype) for dtype in results)
        return layouts[0] if len(layouts) == 1 else layouts

    def lower(self, kernels: Kernels, outputs: Any, *operands: Layout, dim: int, reverse: bool, **_: Any) -> Run:
        formula = Formula(self.formula, tuple(each.dtype.element.computed for each in operands))
        return kernels.scan.plan(formula, self.fold, outputs, operands, dim, reverse)

    def gradient(self, call: Call, grad: Tensor, *, dim: int, reverse: bool, **_: Any) -> Gradients:
        return self.derivative(call, grad, dim, reverse)

    def along(self, dim: int, reverse: bool, *operands: Tensor, results: tuple[dtypes.dtype, ...] = ()) -> Any:
        packed = [each if each._layout.contiguous else each.contiguous() for each in operands]
        return self(*packed, dim=dim, reverse=reverse, results=results or (operands[0].dtype,))


def delayed(input: Tensor, dim: int, reverse: bool, first: float) -> Tensor:
    """Each element's predecessor in the direction of a scan, with `first` where there is none."""
    if not input.ndim or input.shape[dim] < 2:
        return input.new_full(input.shape, first)
    result, rest = input.new_full(input.shape, first), input.shape[dim] - 1
    result.narrow(dim, int(not reverse), rest).copy_(input.narrow(dim, int(reverse), rest))
    return result


def _carried_back(factors: Tensor, grad: Tensor, dim: int, reverse: bool) -> Tensor:
    """The whole gradient of each state of a scan that multiplies its state by `factors`. Nothing is divided."""
    return recurrence.along(dim, not reverse, delayed(factors.conj(), dim, not reverse, 0), grad)


def _product_derivative(call: Call, grad: Tensor, dim: int, reverse: bool) -> Gradients:
    return (_carried_back(call.operands[0], grad, dim, reverse) * delayed(call.results[0], dim, reverse, 1).conj(),)


def _recurrence_derivative(call: Call, grad: Tensor, dim: int, reverse: bool) -> Gradients:
    whole = _carried_back(call.operands[0], grad, dim, reverse)
    return whole * delayed(call.results[0], dim, reverse, 0).conj(), whole


def _logarithmic_derivative(call: Call, grad: Tensor, dim: int, reverse: bool) -> Gradients:
    x, result = call.operands[0], call.results[0]
    # Until a finite element arrives the result is minus infinity, and the elements so far have no share in it.
    result = result.where(result != -math.inf, 0)
    shrinkage = (delayed(call.results[0], dim, reverse, -math.inf) - result).exp()
    return (_carried_back(shrinkage, grad, dim, reverse) * (x - result).exp().conj(),)


def _extreme_derivative(call: Call, grad: Tensor, dim: int, reverse: bool) -> Gradients:
    return (spread(grad, call.results[1], dim, call.layouts[0], "add"),)


def _log_add(a: State, b: State) -> State:
    x, y = a[0], b[0]
    swaps = (x.real < y.real) | (y != y)
    large, small = select(swaps, y, x), select(swaps, x, y)
    library = complex_plane if x.type.is_complex else maths
    total = large + library.log1p(library.exp(small - large))
    return [select((abs(large.real) == math.inf) & (small == small), large, total)]


def _latest(fold: Fold, matches: Callable[[Value, Value], Value]) -> Fold:
    """The extreme that `fold` finds, and the latest position that holds it."""

    def merge(a: State, b: State) -> State:
        replaces = (matches(b[0], a[0]) | (b[0] != b[0])) & (b[1] >= 0)
        return [select(replaces, new, old) for new, old in zip(b, a)]

    return Fold(lambda type: [*fold.initial(type), (-1, int64)], merge)


# `state = factor * state + addend`, from zero; a factor of zero forgets even an infinity. Its gradient is itself run
# backward, so every order follows.
_RECURRENCE = Fold(
    lambda type: [(1, wide(type)), (0, wide(type))],
    lambda a, b: [select(b[0] == 0, 0, a[0] * b[0]), select(b[0] == 0, b[1], a[1] * b[0] + b[1])],
    lambda state, count: state[1:],
)
_LOG_SUM = Fold(lambda type: [(-math.inf, wide(type))], _log_add)

recurrence = Scan("recurrence", _RECURRENCE, lambda factor, addend: (factor, addend), _recurrence_derivative, (0, -1))
_cumsum: Scan = Scan(
    "cumsum", SUM, lambda x: x, lambda call, grad, dim, reverse: (_cumsum.along(dim, not reverse, grad),)
)
running_product = Scan("cumprod", PRODUCT, lambda x: x, _product_derivative, (0, -1))
_logcumsumexp = Scan("logcumsumexp", _LOG_SUM, lambda x: x, _logarithmic_derivative, (0, -1))
_cummax = Scan("cummax", _latest(MAXIMUM, lambda x, y: x >= y), with_position, _extreme_derivative, (-1,))
_cummin = Scan("cummin", _latest(MINIMUM, lambda x, y: x <= y), with_position, _extreme_derivative, (-1,))


@operator
@repeatable
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running sum along a dimension. Integers and booleans give int64."""
    input, dtype = accumulated(input, dtype)
    return _cumsum.along(wrap_dim(dim, input.ndim), False, input, results=(dtype,))


@operator
@repeatable
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running product along a dimension. Integers and booleans give int64."""
    input, dtype = accumulated(input, dtype)
    return running_product.along(wrap_dim(dim, input.ndim), False, input, results=(dtype,))


@operator
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """`log(cumsum(exp(input)))`, without overflow."""
    if input.dtype.kind < dtypes.FLOATING:
        raise NotImplementedError(f"not implemented for {input.dtype}")
    return _logcumsumexp.along(wrap_dim(dim, input.ndim), False, input)


def _running_extreme(scan: Scan, input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    if input.dtype.is_complex:
        raise NotImplementedError(f"complex numbers have no order, but got {input.dtype}")
    return scan.along(wrap_dim(dim, input.ndim), False, input, results=(input.dtype, dtypes.int64))


@operator
def cummax(input: Tensor, dim: int) -> NamedResult:
    """The largest `values` so far along a dimension, and the latest `indices` that hold them."""
    return _RunningMax(_running_extreme(_cummax, input, dim))


@operator
def cummin(input: Tensor, dim: int) -> NamedResult:
    """The smallest `values` so far along a dimension, and the latest `indices` that hold them."""
    return _RunningMin(_running_extreme(_cummin, input, dim))


cumsum_, cumprod_ = in_place(cumsum), in_place(cumprod)
