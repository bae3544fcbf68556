"""Samplers. They draw from rushlight's default generator, so a seed does not give MXNet's numbers."""

from __future__ import annotations

import math
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import DtypeLike, as_dtype, bounded, check_counts_to, check_shape
from rushlight.npx.base import operator
from rushlight.ops import samplers
from rushlight.ops.base import Sizes, as_sizes
from rushlight.ops.creation import empty
from rushlight.ops.exchange import tensor
from rushlight.ops.generators import default_generator_of, manual_seed
from rushlight.ops.slicing import cat, stack
from rushlight.runtime import devices, dtypes
from rushlight.runtime.devices import DeviceLike
from rushlight.runtime.layouts import broadcast_shapes

__all__ = ["bernoulli", "categorical", "multinomial", "normal_n", "seed", "uniform_n"]


def _shape(given: Sizes | None) -> tuple[int, ...]:
    return () if given is None else as_sizes([given])


def _unset(leading: Sizes | None, dtype: DtypeLike, device: DeviceLike, *parameters: Any) -> Tensor:
    """Room for samples, whose shape is `leading` and then that of the broadcast parameters."""
    tensors = [each for each in parameters if isinstance(each, Tensor)]
    shape = (*_shape(leading), *broadcast_shapes((), *(each.shape for each in tensors)))
    return empty(shape, dtype=as_dtype(dtype), device=tensors[0].device if tensors and device is None else device)


@operator
def seed(seed: int, device: DeviceLike = "all") -> None:
    """Restart the default generator of one device, or of all."""
    if device == "all":
        manual_seed(seed.__index__())
    else:
        default_generator_of(devices.resolve(device)).manual_seed(seed.__index__())


@operator
def bernoulli(
    prob: Tensor | float | None = None,
    logit: Tensor | float | None = None,
    size: Sizes | None = None,
    dtype: DtypeLike = None,
    device: DeviceLike = None,
) -> Tensor:
    """Ones at the chance `prob` or `sigmoid(logit)`, and otherwise zeros. The chances are broadcast to `size`."""
    if (prob is None) == (logit is None):
        raise ValueError("exactly one of prob and logit must be given")
    chance: Any = prob
    if logit is not None:
        chance = logit.sigmoid() if isinstance(logit, Tensor) else 0.5 + 0.5 * math.tanh(logit / 2)
    return _unset(size, dtype, device, chance if size is None else None).bernoulli_(chance)


@operator
def uniform_n(
    low: Tensor | float = 0.0,
    high: Tensor | float = 1.0,
    batch_shape: Sizes | None = None,
    dtype: DtypeLike = None,
    device: DeviceLike = None,
) -> Tensor:
    """Uniform samples from `low` up to `high`, whose shape is `batch_shape` and then that of the parameters."""
    samples = _unset(batch_shape, dtype, device, low, high)
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return samples.uniform_(low, high)
    return (samples.uniform_() * (high - low) + low).to(samples.dtype)


@operator
def normal_n(
    loc: Tensor | float = 0.0,
    scale: Tensor | float = 1.0,
    batch_shape: Sizes | None = None,
    dtype: DtypeLike = None,
    device: DeviceLike = None,
) -> Tensor:
    """Normal samples, whose shape is `batch_shape` and then that of the parameters, and differentiable in those."""
    samples = _unset(batch_shape, dtype, device, loc, scale)
    if not isinstance(loc, Tensor) and not isinstance(scale, Tensor):
        return samples.normal_(loc, scale)
    if not ((scale >= 0).all() if isinstance(scale, Tensor) else scale >= 0):
        raise ValueError("scale must not be negative")
    return (samples.normal_() * scale + loc).to(samples.dtype)


@operator
def scalar_poisson(lam: float = 1, shape: Sizes = (), ctx: DeviceLike = None, dtype: DtypeLike = None) -> Tensor:
    """Poisson counts of one rate, as float32 unless `dtype` says otherwise."""
    return samplers.fill_poisson(empty(_shape(shape), dtype=as_dtype(dtype, dtypes.float32), device=ctx), float(lam))


@operator
def tensor_poisson(lam: Tensor, shape: Sizes = (), dtype: DtypeLike = None) -> Tensor:
    """Poisson counts of shape `lam.shape + shape`, as float32 unless `dtype` says otherwise."""
    each = _shape(shape)
    counts = lam.new_empty((*lam.shape, *each), dtype=as_dtype(dtype, dtypes.float32))
    return samplers.fill_poisson(counts, lam.detach().reshape((*lam.shape, *[1] * len(each))))


def _rows(name: str, chances: Tensor) -> Tensor:
    if not (chances.ndim and chances.shape[-1]):
        raise ValueError(f"{name} must have a last axis of outcomes, but has shape {list(chances.shape)}")
    return chances.reshape(-1, chances.shape[-1])


@operator
def categorical(data: Tensor, shape: Sizes = (), get_prob: bool = False, dtype: DtypeLike = "int32") -> Any:
    """Outcomes drawn by the chances on the last axis of `data`, which `shape` replaces.

    `get_prob` gives a list of those and the logarithms of their chances, which are differentiable.
    """
    rows, count = _rows("data", data), math.prod(_shape(shape))
    check_counts_to(as_dtype(dtype), rows.shape[1] - 1)
    drawn = samplers.multinomial(rows, max(count, 1), replacement=True)[:, :count]
    sizes = (*data.shape[:-1], *_shape(shape)) or (1,)
    outcomes = drawn.reshape(sizes).to(as_dtype(dtype))
    return [outcomes, rows.gather(1, drawn).log().view(sizes)] if get_prob else outcomes


@operator
def multinomial(
    n: Tensor | int, p: Tensor, shape: Sizes = (), ctx: DeviceLike = None, dtype: DtypeLike = None
) -> Tensor:
    """How often each outcome comes up in `n` trials with the chances `p`, as [*p.shape[:-1], *shape, outcomes]."""
    rows, dtype = _rows("p", p).detach().double(), as_dtype(dtype, dtypes.float32)
    if isinstance(n, Tensor):
        check_shape("n", n, *p.shape[:-1] or n.shape[:1] and (1,))
    trials = bounded("n", n if isinstance(n, Tensor) else tensor(n, device=p.device), 0, 1 << 53)
    check_counts_to(dtype, int(trials.max()) if trials.numel() else 0)
    if not ((rows >= 0).all(1) & (rows.sum(1) > 0) & rows.sum(1).isfinite()).all():
        raise ValueError("the chances must be finite, not negative, and not all zero")
    outcomes = rows.shape[1]
    levels = (outcomes - 1).bit_length()
    rows = cat([rows, rows.new_zeros(len(rows), (1 << levels) - outcomes)], 1)
    counts = trials.double().reshape(-1, 1, 1).expand(len(rows), math.prod(_shape(shape)), 1)
    for level in range(levels):  # each group's trials are dealt to its two halves
        first, second = rows.view(len(rows), 1, 1 << level, 2, 1 << (levels - level - 1)).sum(4).unbind(3)
        dealt = samplers.binomial(counts, (first / (first + second)).nan_to_num())
        counts = stack([dealt, counts - dealt], 3).flatten(2)
    return counts[..., :outcomes].reshape(*p.shape[:-1], *_shape(shape), outcomes).to(ctx, dtype, copy=True)
