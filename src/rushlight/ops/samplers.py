"""Samplers other than the uniform and the normal. They follow PyTorch's CPU stream too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from rushlight.codegen import Type, Value, at_least, float32, float64, maths, uint32, uint64
from rushlight.core.tensor import Tensor
from rushlight.kernels import rejection
from rushlight.kernels.formulas import SUM
from rushlight.kernels.variates import Source, unit_interval
from rushlight.ops.base import FLOATS, Pointwise, Reduction, function, method, operator
from rushlight.ops.creation import make
from rushlight.ops.generators import Draw, Generator, draw, fill
from rushlight.ops.random_tensors import largest, require_floats, resized
from rushlight.ops.searching import searchsorted
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout, broadcast_shapes

__all__ = [
    "_dirichlet_grad", "_sample_dirichlet", "_standard_gamma", "_standard_gamma_grad", "bernoulli", "binomial",
    "multinomial", "poisson",
]  # fmt: skip


def _in_float64(element: Type) -> Sequence[Type]:
    return uint64, float64, float64


def _exponential_variate(bits: Value, rate: Value) -> Value:
    return -maths.log1p(-unit_interval(bits, float64)) / rate


def _cauchy_variate(bits: Value, median: Value, sigma: Value) -> Value:
    return median + sigma * maths.tan(math.pi * (unit_interval(bits, float64) - 0.5))


def _geometric_variate(bits: Value, p: Value) -> Value:
    return maths.ceil(maths.log(at_least(unit_interval(bits, float64), 2.0**-54)) / maths.log1p(-p))


def _is_below(bits: Value, p: Value) -> Value:
    return unit_interval(bits, p.type) < p


def _positive_gamma(source: Source, shape: Value, least: Value) -> Value:
    return at_least(rejection.gamma(source, shape), least)


_exponential = Draw("exponential", _exponential_variate, lambda element: [uint64, float64])
_geometric = Draw("geometric", _geometric_variate, lambda element: [uint64, float64])
_cauchy = Draw("cauchy", _cauchy_variate, _in_float64)
_wide_bernoulli = Draw("bernoulli", _is_below, lambda element: [uint64, float64])
_narrow_bernoulli = Draw("bernoulli", _is_below, lambda element: [uint32, float32])
_log_normal = Draw("log_normal", lambda source, mean, std: maths.exp(source.normal() * std + mean), _in_float64, True)
_poisson = Draw("poisson", rejection.poisson, _in_float64, rejects=True)
_binomial = Draw("binomial", rejection.binomial, _in_float64, rejects=True)
_von_mises = Draw("von_mises", rejection.von_mises, _in_float64, rejects=True)
_gamma = Draw("standard_gamma", _positive_gamma, _in_float64, rejects=True)


_count_outside = Reduction("check", SUM, lambda x, low, high: ~((x >= low) & (x <= high)))


def _require_between(input: Tensor, low: float, high: float, need: str) -> None:
    outside = _count_outside(input, low, high, dims=tuple(range(input.ndim)), keepdim=False, results=(dtypes.int64,))
    if not input.is_meta and outside.item():
        raise RuntimeError(need)


def _least_normal(dtype: dtypes.dtype) -> float:
    return 2.0 ** (1 - dtype.element.exponent_bias)


def _laid_out(parameter: Tensor, layout: Layout) -> Tensor:
    """A parameter's values, broadcast and arranged in memory as the samples will be."""
    wanted = layout.like(parameter.dtype)
    return parameter if parameter._layout is wanted else parameter.detach()._converted(wanted)


def _sample_each(primitive: Draw, generator: Generator | None, *parameters: Any) -> Tensor:
    """A contiguous sample for each element of the broadcast parameters, with the first one's dtype."""
    shape = broadcast_shapes(*(each.shape for each in parameters if isinstance(each, Tensor)))
    layout = require_floats(parameters[0])._layout.new(shape)
    operands = [_laid_out(each, layout) if isinstance(each, Tensor) else each for each in parameters]
    return draw(primitive, generator, *operands, layout=layout)


def _no_second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("the second derivative of a gamma, beta or Dirichlet sample is not implemented")


def _widened(formula: Callable[..., Value], *operands: Value) -> Value:
    return formula(*(each.to(float64) for each in operands))


_gamma_slope = Pointwise(
    "standard_gamma_grad",
    lambda shape, x: _widened(rejection.gamma_slope, shape, x),
    *[_no_second_derivative] * 2,
    accepts=FLOATS,
)
_dirichlet_slope = Pointwise(
    "dirichlet_grad",
    lambda x, shape, total: _widened(rejection.dirichlet_slope, x, shape, total),
    *[_no_second_derivative] * 3,
    accepts=FLOATS,
)


def _through_simplex(grad: Tensor, sample: Tensor, parameter: Tensor) -> Tensor:
    slope = _dirichlet_slope(sample, parameter, parameter.sum(-1, keepdim=True))
    return slope * (grad - (sample * grad).sum(-1, keepdim=True))


def _sample_itself(sample: Value, parameter: Value) -> Value:
    return sample


# These give a sample its history: how it moves with its parameter.
_as_constant = Pointwise("sample", _sample_itself, None, lambda grad: grad.new_zeros(grad.shape))
_as_dirichlet = Pointwise("sample_dirichlet", _sample_itself, None, _through_simplex)
_as_gamma = Pointwise(
    "standard_gamma", _sample_itself, None, lambda grad, sample, parameter: grad * _gamma_slope(parameter, sample)
)


def _with_history(sample: Tensor, history: Pointwise, parameter: Tensor) -> Tensor:
    return history(sample, parameter) if parameter.requires_grad else sample


@method
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with exponential variates of rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"expects lambda > 0.0, but found lambda={lambd}")
    return fill(require_floats(input), _exponential, generator, float(lambd))


@method
def cauchy_(input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with Cauchy variates."""
    if not sigma > 0:
        raise RuntimeError(f"expects sigma > 0.0, but found sigma={sigma}")
    return fill(require_floats(input), _cauchy, generator, float(median), float(sigma))


@method
def log_normal_(input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None) -> Tensor:
    """Fill with the exponentials of normal variates of this `mean` and `std`."""
    if not std > 0:
        raise RuntimeError(f"expects std > 0.0, but found std={std}")
    return fill(require_floats(input), _log_normal, generator, float(mean), float(std))


@method
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials, each with chance `p`, up to and including the first success."""
    if not 0 < p < 1:
        raise RuntimeError(f"expects p to be in (0, 1), but got p={p}")
    if input.dtype.is_complex or input.dtype is dtypes.bool:
        raise NotImplementedError(f"not implemented for {input.dtype}")
    return fill(input, _geometric, generator, float(p))


@method
def bernoulli_(input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones at chance `p`, and otherwise zeros. A tensor of chances is broadcast."""
    if input.dtype.is_complex:
        raise NotImplementedError(f"not implemented for {input.dtype}")
    if not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise RuntimeError(f"expects p to be in [0, 1], but got p={p}")
        return fill(input, _wide_bernoulli, generator, float(p))
    _require_between(require_floats(p), 0, 1, "expects every probability to be in [0, 1]")
    primitive = _wide_bernoulli if p.dtype is dtypes.float64 else _narrow_bernoulli
    return fill(input, primitive, generator, _laid_out(p.detach(), input._layout))


@operator
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None, out: Tensor | None = None
) -> Tensor:
    """Ones and zeros, where the chance of a one is the input's element, or else `p`."""
    target = make(input.shape, None, input) if out is None else resized(out, input.shape)
    sample = bernoulli_(target, input if p is None else p, generator=generator)
    return _with_history(sample, _as_constant, input) if out is None else out


def fill_poisson(target: Tensor, rate: Tensor | float, generator: Generator | None = None) -> Tensor:
    """Overwrite a packed tensor with Poisson counts. A tensor of rates is broadcast."""
    if isinstance(rate, Tensor):
        _require_between(require_floats(rate), 0, math.inf, "invalid Poisson rate, expected rate to be non-negative")
        rate = _laid_out(rate.detach(), target._layout)
    elif not rate >= 0:
        raise RuntimeError(f"invalid Poisson rate {rate}, expected rate to be non-negative")
    return fill(target, _poisson, generator, rate)


@function
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson count for each rate."""
    return _with_history(fill_poisson(input.new_empty(input.shape), input, generator), _as_constant, input)


@function
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The number of successes in `count` trials of chance `prob`."""
    if not (count.dtype.is_floating_point and prob.dtype.is_floating_point):
        raise ValueError(f"only floating-point dtypes are supported, but got {count.dtype} and {prob.dtype}")
    return _sample_each(_binomial, generator, count, prob)


def von_mises(centre: Tensor, concentration: Tensor) -> Tensor:
    """An angle in [-π, π) for each pair of parameters."""
    return _sample_each(_von_mises, None, centre, concentration)


@function
def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A positive gamma variate of rate 1 for each shape, differentiable in the shape."""
    return _with_history(_sample_each(_gamma, generator, input, _least_normal(input.dtype)), _as_gamma, input)


@function
def _standard_gamma_grad(input: Tensor, output: Tensor) -> Tensor:
    """The derivative of the gamma variate `output` in its shape `input`."""
    return _gamma_slope(input, output)


@function
def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A point inside the simplex for each row of concentrations, differentiable in them."""
    dtype = require_floats(input).dtype
    gammas = _standard_gamma(input.detach().double(), generator)
    shares = (gammas / gammas.sum(-1, keepdim=True)).to(dtype)
    sample = shares.clamp(_least_normal(dtype), 1 - 2.0 ** -(dtype.element.mantissa_bits + 1))
    return _with_history(sample, _as_dirichlet, input)


@function
def _dirichlet_grad(x: Tensor, alpha: Tensor, total: Tensor) -> Tensor:
    """The derivative of a Dirichlet component `x` in its concentration `alpha`, divided by `1 - x`."""
    return _dirichlet_slope(x, alpha, total)


@operator
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    if input.ndim not in (1, 2) or not input.dtype.is_floating_point:
        raise RuntimeError(
            f"expects floating-point weights of 1 or 2 dimensions, but got {input.ndim} of {input.dtype}"
        )
    if index(num_samples) <= 0 or (not replacement and num_samples > input.shape[-1]):
        raise RuntimeError(f"cannot draw {num_samples} samples from {input.shape[-1]} categories ({replacement=})")
    weights = input.detach().to(dtypes.promote_types(input.dtype, dtypes.float32))
    invalid = "probability tensor contains either `inf`, `nan` or element < 0"
    _require_between(weights, 0, largest(weights.dtype), invalid)
    _require_between(weights.sum(-1).sign(), 1, 1, "invalid multinomial distribution (sum of probabilities <= 0)")
    if replacement and num_samples > 1:
        totals = weights.cumsum(-1, dtype=dtypes.float64)
        heights = totals.new_empty(*input.shape[:-1], num_samples).uniform_(generator=generator)
        return searchsorted(totals / totals[..., -1:], heights, right=True)
    # Each category waits an exponential time whose rate is its weight, and the earliest win.
    speeds = weights / exponential_(make(None, None, weights), generator=generator)
    return speeds.argmax(-1, keepdim=True) if num_samples == 1 else speeds.topk(num_samples)[1]
