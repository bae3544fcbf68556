"""Uniform and normal random numbers, which on the CPU are those of PyTorch for the same seed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import index
from typing import Any, Unpack

from rushlight.codegen import Type, Value, float64, fma, formats, int64, report, select, uint32, uint64
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.variates import NORMAL_GROUP, Source, unit_interval
from rushlight.ops.base import REAL, Pointwise, Sizes, as_sizes, function, method
from rushlight.ops.creation import Options, make, shape_from
from rushlight.ops.generators import Draw, Generator, Sampling, draw, fill
from rushlight.ops.strides import view_as_real
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes

__all__ = ["normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm"]

_WIDE_RANGE = 2**28  # from here on, the remainder of 32 bits would be visibly biased


def _between(bits: Value, low: Value, high: Value, *, stored: Type) -> Value:
    value = fma(unit_interval(bits, low.type), high - low, low)
    return select(_rounded(value, stored) == _rounded(high, stored), low, value)


def _rounded(value: Value, type: Type) -> Value:
    return formats.decode(formats.encode(value, type), type) if type.is_narrow else value


def _remainder(bits: Value, low: Value, count: Value) -> Value:
    if bits.type == uint64:
        return select(count == 0, bits, bits % select(count == 0, 1, count)).to(int64) + low
    # Vectors have no integer division, and that of floats is exact enough for 32 bits.
    return bits.to(int64) - (bits.to(float64) / count.to(float64)).to(int64) * count.to(int64) + low


def _one_normal(source: Source, mean: Value, std: Value) -> Value:
    return fma(source.normal(), std, mean)


class GroupedNormal(Sampling):
    """Normal variates made sixteen at a time, in vectors."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, layout: Layout) -> Run:
        return kernels.sampling.plan_normal(layout)


class Permutation(Sampling):
    """The int64 positions of a layout, shuffled."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, layout: Layout) -> Run:
        return kernels.sampling.plan_permutation(layout)


_uniform = Draw("uniform", _between, lambda element: [element.computed.unsigned, element.computed, element.computed])
_narrow_integers = Draw("random", _remainder, lambda element: [uint32, int64, uint64])
_wide_integers = Draw("random", _remainder, lambda element: [uint64, int64, uint64])
_single_normal = Draw("normal", _one_normal, lambda element: [float64] * 3, rejects=True)
_grouped_normal, _permutation = GroupedNormal("normal"), Permutation("randperm")


def _normal_for(layout: Layout) -> Sampling:
    return _grouped_normal if layout.contiguous and layout.numel >= NORMAL_GROUP else _single_normal


def require_floats(input: Tensor) -> Tensor:
    """Refuse a tensor that a continuous distribution cannot fill."""
    if not input.dtype.is_floating_point or input.dtype.itemsize == 1:
        raise NotImplementedError(f"not implemented for {input.dtype}")
    return input


def _real_parts(input: Tensor) -> Tensor:
    return require_floats(view_as_real(input) if input.dtype.is_complex else input)


def largest(dtype: dtypes.dtype) -> float:
    element = dtype.element
    return (2 - 2.0**-element.mantissa_bits) * 2.0**element.exponent_bias if element.is_float else element.highest


def _filled(made: Tensor, filler: Any, *parameters: Any, generator: Generator | None) -> Tensor:
    """Fill a new tensor, which may already require a gradient."""
    filler(made if made._node is None else made.data, *parameters, generator=generator)
    return made


@method
def uniform_(
    input: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None, **bound: float
) -> Tensor:
    """Fill with numbers spread evenly over [a, to). The lower bound may also be given as `from`."""
    parts, low, high = _real_parts(input), float(_lower_bound(a, **bound)), float(to)
    if not low <= high:
        raise RuntimeError(f"expects to return a [from, to) range, but found from={low} > to={high}")
    if max(-low, high, high - low) > largest(parts.dtype):
        raise RuntimeError(f"the range from {low} to {high} is out of bounds for {parts.dtype}")
    fill(parts, _uniform, generator, low, high, stored=parts.dtype.element)
    return input


def _lower_bound(positional: Any, **keywords: Any) -> Any:
    """`from` cannot name a parameter in Python."""
    if keywords.keys() - {"from"}:
        raise TypeError(f"got an unexpected keyword argument {min(keywords.keys() - {'from'})!r}")
    return keywords.get("from", positional)


@method
def normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with normal variates. Each part of a complex one has half the variance."""
    parts = _real_parts(input)
    if not std >= 0:
        raise RuntimeError(f"expects std >= 0.0, but found std {std}")
    spread = float(std) if parts is input else float(std) / math.sqrt(2)
    fill(parts, _normal_for(parts._layout), generator, float(mean), spread)
    return input


@method
def random_(
    input: Tensor, *bounds: int | None, to: Any = ..., generator: Generator | None = None, **bound: int
) -> Tensor:
    """Fill with integers: `random_(to)` in [0, to), and `random_(from, to)` in [from, to).

    With no upper bound, or None, they reach the last of the consecutive integers that the dtype holds.
    """
    given: list[Any] = [*bounds, *([_lower_bound(0, **bound)] if bound else []), *([] if to is ... else [to])]
    if len(given) > 2:
        raise TypeError(f"takes at most two bounds, but got {len(given)}")
    dtype, element = input.dtype, input.dtype.element
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize == 1):
        raise NotImplementedError(f"not implemented for {dtype}")
    last = 2 ** (element.mantissa_bits + 1) if element.is_float else min(int(element.highest), 2**63 - 1)
    if not given:
        return fill(input, _wide_integers if dtype.itemsize == 8 else _narrow_integers, generator, 0, last + 1)
    low, high = index([0, *given][-2]), last + 1 if given[-1] is None else index(given[-1])
    if low >= high:
        raise RuntimeError(f"expects 'from' to be less than 'to', but got from={low} >= to={high}")
    if low < max(-largest(dtype) if element.is_float else element.lowest, -(2**63)):
        raise RuntimeError(f"from={low} is out of bounds for {dtype}")
    if high - 1 > min(largest(dtype), 2**63 - 1):
        raise RuntimeError(f"to - 1 = {high - 1} is out of bounds for {dtype}")
    if element.is_float:  # rounding to the dtype must not leave the range
        low, high = 1 - _safe_end(1 - low, last), _safe_end(high, last)
        if low >= high:
            raise RuntimeError(f"{dtype} holds no integer in the range {given}")
    count = (high - low) % 2**64
    primitive = _wide_integers if high - low >= _WIDE_RANGE else _narrow_integers
    return fill(input, primitive, generator, low if count else 0, count)


def _safe_end(end: int, last_exact: int) -> int:
    """The end of a range, moved down if the last integer before it would round up to it in a float."""
    step = 1 << max(0, (end - 1).bit_length() - last_exact.bit_length() + 1)
    steps, excess = divmod(end - 1, step)
    return steps * step if 2 * excess + steps % 2 > step else end


@function
def rand(
    *sizes: Sizes, size: Sizes | None = None, generator: Generator | None = None, out: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:  # fmt: skip
    """Numbers spread evenly over [0, 1)."""
    shape = shape_from(sizes, size)
    if layout := _plain(shape, out, options):
        return draw(_uniform, generator, 0.0, 1.0, layout=layout, stored=layout.dtype.element)
    return _filled(_made(shape, out, None, options), uniform_, generator=generator)


@function
def randn(
    *sizes: Sizes, size: Sizes | None = None, generator: Generator | None = None, out: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:  # fmt: skip
    """Normal variates of mean 0 and variance 1."""
    shape = shape_from(sizes, size)
    if layout := _plain(shape, out, options):
        return draw(_normal_for(layout), generator, 0.0, 1.0, layout=layout)
    return _filled(_made(shape, out, None, options), normal_, generator=generator)


def _made(shape: Sequence[int], out: Tensor | None, default: dtypes.dtype | None, options: Options) -> Tensor:
    """The tensor that a factory fills. With `out`, the numbers are drawn for that tensor's dtype."""
    if out is None:
        return make(shape, None, None, default, **options)
    if dtypes.resolve(options.get("dtype"), out.dtype) is not out.dtype:
        raise RuntimeError(f"dtype {options['dtype']} does not match the dtype of out, {out.dtype}")
    return resized(out, shape)


def resized(out: Tensor, shape: Sequence[int]) -> Tensor:
    return out if out.shape == tuple(shape) else out.resize_(shape)


def _plain(shape: tuple[int, ...], out: Tensor | None, options: Options) -> Layout | None:
    """The layout of a result that can be drawn in one step. Small tensors would spend their time on the others."""
    if out is not None or not options.keys() <= {"dtype", "device"}:
        return None
    layout = Layout(shape, None, dtypes.resolve(options.get("dtype")), devices.resolve(options.get("device")))
    return layout if layout.dtype.is_floating_point and layout.dtype.itemsize > 1 else None


@function
def randint(
    *arguments: Any, low: int | None = None, high: int | None = None, size: Sizes | None = None,
    generator: Generator | None = None, out: Tensor | None = None, **options: Unpack[Options],
) -> Tensor:  # fmt: skip
    """`randint([low,] high, size)`: integers spread evenly over [low, high)."""
    given = [*arguments, *(each for each in (low, high, size) if each is not None)]
    if len(given) not in (2, 3) or not isinstance(given[-1], (tuple, list)):
        raise TypeError("expected (high, size) or (low, high, size), where size is a tuple of integers")
    return _filled(_made(as_sizes(given[-1:]), out, dtypes.int64, options), random_, *given[:-1], generator=generator)


def _plain_like(input: Tensor, options: Options) -> Layout | None:
    layout = input._layout
    is_plain = not options and layout.contiguous and layout.dtype.is_floating_point and layout.dtype.itemsize > 1
    return layout if is_plain else None


@function
def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`rand` with the input's shape, dtype, device and memory order."""
    if layout := _plain_like(input, options):
        return draw(_uniform, generator, 0.0, 1.0, layout=layout, stored=layout.dtype.element)
    return _filled(make(None, None, input, **options), uniform_, generator=generator)


@function
def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`randn` with the input's shape, dtype, device and memory order."""
    if layout := _plain_like(input, options):
        return draw(_normal_for(layout), generator, 0.0, 1.0, layout=layout)
    return _filled(make(None, None, input, **options), normal_, generator=generator)


@function
def randint_like(
    input: Tensor, *arguments: Any, low: int | None = None, high: int | None = None,
    generator: Generator | None = None, **options: Unpack[Options],
) -> Tensor:  # fmt: skip
    """`randint_like(input, [low,] high)`: `randint` with the input's shape, dtype, device and memory order."""
    given = [*arguments, *(each for each in (low, high) if each is not None)]
    if len(given) not in (1, 2):
        raise TypeError("expected (input, high) or (input, low, high)")
    bounds = [int(each) if isinstance(each, Tensor) else each for each in given]
    return _filled(make(None, None, input, **options), random_, *bounds, generator=generator)


@function
def randperm(
    n: int, *, generator: Generator | None = None, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The integers below `n` in random order."""
    if index(n) < 0:
        raise RuntimeError(f"n must be non-negative, got {n}")
    made = _made([index(n)], out, dtypes.int64, options)
    element = made.dtype.element
    if made.dtype.is_complex or made.dtype is dtypes.bool:
        raise NotImplementedError(f"not implemented for {made.dtype}")
    if n - 1 > (2 ** (element.mantissa_bits + 1) if element.is_float else element.highest):
        raise RuntimeError(f"n is too large for {made.dtype}, which cannot hold every integer below {n}")
    if made.dtype is dtypes.int64:
        return fill(made, _permutation, generator)
    made.data.copy_(draw(_permutation, generator, layout=made._layout.like(dtypes.int64)))
    return made


def _refuse_negative(std: Value) -> Value:
    report(~(std >= 0))
    return std


_checked_std = Pointwise(
    "normal", _refuse_negative, accepts=REAL, fails_with=RuntimeError("expects all elements of std >= 0.0")
)
# Gradients reach the parameters, and are zero: `distributions.Normal.rsample` is the differentiable sampler.
_shifted = Pointwise(
    "normal", lambda standard, mean, std: standard * std + mean, None, *[lambda grad: grad.new_zeros(grad.shape)] * 2
)


@function
def normal(
    mean: Tensor | float = 0.0, std: Tensor | float = 1.0, size: Sizes | None = None, *,
    generator: Generator | None = None, out: Tensor | None = None, **options: Unpack[Options],
) -> Tensor:  # fmt: skip
    """Normal variates: one for each element of a tensor `mean` or `std`, or `size` of them if both are numbers."""
    if size is not None:
        return _filled(_made(as_sizes([size]), out, None, options), normal_, mean, std, generator=generator)
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    if not tensors or options:
        raise TypeError("expected a tensor mean or std with no factory options, or two numbers and a size")
    standard = make(broadcast_shapes(*(each.shape for each in tensors)), None, tensors[0])
    if isinstance(std, Tensor):
        _checked_std(std)
        normal_(standard, generator=generator)
    else:
        standard, std = normal_(standard, 0, std, generator=generator), 1
    result = _shifted(standard, mean, std).to(standard.dtype)
    return result if out is None else resized(out, result.shape).copy_(result)
