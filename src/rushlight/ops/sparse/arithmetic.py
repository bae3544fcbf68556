"""Elementwise operators on sparse tensors. An element that is not stored counts as a zero that annihilates."""

from __future__ import annotations

import functools
import math
from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Number
from rushlight.ops.formats import sparse_coo
from rushlight.ops.sparse.conversion import add_into, in_layout
from rushlight.ops.sparse.entries import assembled, canonical, entries_of, listed, sampled
from rushlight.ops.sparse.patterns import Pattern
from rushlight.ops.sparse.tensor import SparseTensor, derived, in_place_form, is_sparse, parts, records, sparse_form
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import broadcast_shapes

# The functions that take zero to zero.
_UNARY = (
    "abs", "angle", "asin", "asinh", "atan", "atanh", "ceil", "deg2rad", "erf", "erfinv", "expm1", "floor", "frac",
    "isinf", "isnan", "isneginf", "isposinf", "log1p", "nan_to_num", "rad2deg", "relu", "round", "sgn", "sign",
    "signbit", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
)  # fmt: skip


def _applied(operator: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    pattern, values = entries_of(input, distinct=True)
    return assembled(operator.__name__.title().replace("_", ""), pattern, operator(values, *args, **kwargs))


for _name in _UNARY:
    _form = sparse_form(getattr(ops, _name))(functools.partial(_applied, getattr(ops, _name)))
    if hasattr(Tensor, f"{_name}_"):
        in_place_form(getattr(Tensor, f"{_name}_"), _form)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Tensor) or (not value.ndim and not is_sparse(value))


def _conjugate(factor: Any) -> Any:
    return factor.conj() if isinstance(factor, Tensor) else factor.conjugate()


def _scaled(name: str, operator: Any, input: Tensor, factor: Any) -> Tensor:
    """`input * factor` or `input / factor`, for a scalar."""
    # Repeated entries may add up to zero or past a narrow integer, so only floats can leave them apart.
    if records(factor) or input.dtype.kind < dtypes.FLOATING:
        return _applied(operator, input, factor)
    pattern, values = parts(input)
    with no_grad():
        result = SparseTensor(pattern, operator(values, factor))
    factor = factor.clone() if isinstance(factor, Tensor) and records(input) else factor
    return derived(name, result, [input], lambda grad: [operator(grad, _conjugate(factor))])


@sparse_form(ops.neg)
def neg(input: Tensor) -> Tensor:
    pattern, values = parts(input)
    return derived("Neg", SparseTensor(pattern, -values), [input], lambda grad: [-grad])


@sparse_form(ops.conj, ops.conj_physical)
def conj(input: Tensor) -> Tensor:
    pattern, values = parts(input)
    return derived("Conj", SparseTensor(pattern, values.conj()), [input], lambda grad: [grad.conj()])


def _check_shapes(input: Tensor, other: Any) -> None:
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise RuntimeError("adding a number would make a sparse tensor dense: convert with to_dense() first")
    if input.shape != other.shape:
        raise RuntimeError(f"a sparse sum needs equal shapes, but got {list(input.shape)} and {list(other.shape)}")


def _times(value: Tensor, alpha: Any) -> Tensor:
    return value if alpha == 1 else value * alpha


def _summands(input: Tensor, dtype: dtypes.dtype, alpha: Any) -> tuple[Pattern, Tensor]:
    if isinstance(alpha, float) and dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"alpha must not be a floating-point number for tensors of dtype {dtype}")
    pattern, values = parts(input.detach().to(dtype))
    return pattern, _times(values, alpha).to(dtype)


@sparse_form(ops.add)
def add(input: Tensor, other: Any, *, alpha: Number = 1) -> Tensor:
    _check_shapes(input, other)
    dtype = ops.result_type(input, other)
    if is_sparse(input) and is_sparse(other):
        result = _joined(*_summands(input, dtype, 1), *_summands(other, dtype, alpha))
    elif is_sparse(other):
        result = add_into(input.detach().to(dtype, copy=True), *_summands(other, dtype, alpha))
    else:
        result = add_into(_times(other.detach(), alpha).to(dtype, copy=True), *_summands(input, dtype, 1))
    return derived("Add", result, [input, other], lambda grad: [grad, _times(grad, _conjugate(alpha))])


def _check_dimensions(first: Pattern, second: Pattern) -> None:
    if len(first.shape) != len(second.shape):
        raise RuntimeError(f"the operands have {len(first.shape)} and {len(second.shape)} sparse dimensions")


def _joined(first: Pattern, first_values: Tensor, second: Pattern, second_values: Tensor) -> Tensor:
    _check_dimensions(first, second)
    if first.same_as(second):
        return SparseTensor(first, first_values + second_values)
    both = listed(
        "Add", first.shape, ops.cat([first.indices(), second.indices()], 1), ops.cat([first_values, second_values])
    )
    # Left apart, repeated sums would grow without bound.
    is_crowded = first.count + second.count > math.prod(first.shape)
    merges = first.layout is not sparse_coo or (first.canonical and second.canonical) or is_crowded
    return canonical(both, first.layout) if merges else both


@sparse_form(ops.sub)
def sub(input: Tensor, other: Any, *, alpha: Number = 1) -> Tensor:
    if dtypes.bool in (getattr(each, "dtype", None) for each in (input, other)):
        raise RuntimeError("subtraction is not supported for bool tensors")
    return add(input, other, alpha=-alpha)


@sparse_form(ops.mul)
def mul(input: Any, other: Any) -> Tensor:
    if not is_sparse(input):
        input, other = other, input
    if _is_scalar(other):
        return _scaled("Mul", ops.mul, input, other)
    if broadcast_shapes(input.shape, other.shape) != input.shape or (is_sparse(other) and other.shape != input.shape):
        raise RuntimeError(
            f"a sparse tensor cannot broadcast, but got shapes {list(input.shape)} and {list(other.shape)}"
        )
    pattern, values = entries_of(input, distinct=is_sparse(other) or input.dtype.kind < dtypes.FLOATING)
    if not is_sparse(other):
        return assembled("Mul", pattern, values * sampled(other.expand(input.shape), pattern))
    _check_dimensions(pattern, parts(other)[0])
    theirs, factors = entries_of(canonical(other, sparse_coo))
    places = theirs.find(pattern)
    shared = (places < theirs.count).nonzero().view(-1)
    in_order = pattern.layout is sparse_coo
    result = listed(
        "Mul", pattern.shape, pattern.indices()[:, shared], values[shared] * factors[places[shared]], in_order
    )
    return in_layout(result, pattern.layout)


@sparse_form(ops.div, ops.true_divide)
def div(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if not is_sparse(input) or not _is_scalar(other):
        raise RuntimeError("sparse division needs a divisor that is a number or a 0-d dense tensor")
    if rounding_mode is None:
        return _scaled("Div", ops.div, input, other)
    return _applied(ops.div, input, other, rounding_mode=rounding_mode)


@sparse_form(ops.floor_divide)
def floor_divide(input: Tensor, other: Any) -> Tensor:
    return div(input, other, rounding_mode="floor")


@sparse_form(ops.pow)
def pow(input: Tensor, exponent: Any) -> Tensor:
    """A negative power applies to the stored elements alone, as in PyTorch."""
    if not is_sparse(input) or not _is_scalar(exponent) or exponent == 0:
        raise RuntimeError("the power of a sparse tensor needs an exponent that is one number, other than zero")
    return _applied(ops.pow, input, exponent)


for _operator in (neg, mul, div, floor_divide, pow):
    in_place_form(getattr(Tensor, f"{_operator.__name__}_"), _operator)


def _in_place_sum(method: Any, compute: Any, sign: int) -> None:
    general = in_place_form(method, compute)

    @sparse_form(method)
    def form(input: Tensor, other: Any, *, alpha: Number = 1) -> Tensor:
        if is_sparse(input) or records(input, other) or input.dtype is dtypes.bool or input.dtype is not other.dtype:
            return general(input, other, alpha=alpha)
        _check_shapes(input, other)  # an optimizer's step, which must touch only the entries
        return add_into(input, *_summands(other, input.dtype, sign * alpha))


_in_place_sum(Tensor.add_, add, 1)
_in_place_sum(Tensor.sub_, sub, -1)
