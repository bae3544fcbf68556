"""Kullback-Leibler divergences in closed form. Importing this registers them."""

from __future__ import annotations

import math
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.independent import Independent
from rushlight.distributions.kl import kl_divergence, register_kl
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.multivariate_normal import Gaussian
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import _sum_rightmost, euler_constant, log_beta, softplus


def _infinite(p: Any, q: Any) -> Tensor:
    """For a `p` that always reaches outside the support of `q`."""
    return p.mean.new_full(ops.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


def _relative_entropy(probs: Tensor, log_p: Tensor, log_q: Tensor, impossible: Tensor) -> Tensor:
    """Each outcome's term, where `q` finds some `impossible`."""
    terms = probs * (log_p - log_q).masked_fill((probs == 0) | impossible, 0)
    return terms.masked_fill(impossible & (probs != 0), math.inf)


def _trials(p: Any, q: Any) -> Tensor:
    sides = [(p.probs, 1, q.probs == 0), (1 - p.probs, -1, q.probs == 1)]
    success, failure = (
        _relative_entropy(
            probs, -softplus(-sign * p.logits), -softplus(-sign * q.logits), impossible & (not q._is_logits)
        )
        for probs, sign, impossible in sides
    )
    return success + failure


register_kl(Bernoulli, Bernoulli)(_trials)


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("the KL divergence of Binomials is not implemented where q has more trials than p")
    return (p.total_count * _trials(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return -p.entropy() - (-q.probs).log1p() / p.probs - q.logits


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _relative_entropy(p.probs, p.logits, q.logits, q.logits.isinf() if q._is_logits else q.probs == 0).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hots(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categoricals(p._categorical, q._categorical)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) - p.rate + q.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio - 1 - ratio.log() + q._standardised(p.loc).square()) / 2


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    constants = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return constants + ((p.concentration - q.concentration) * p._mean_log).sum(-1)


@register_kl(Gaussian, Gaussian)
def _gaussians(p: Gaussian, q: Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"the KL divergence needs one event shape, but got {p.event_shape} and {q.event_shape}")
    factor, own_diagonal = p._spread()
    batch_shape = ops.broadcast_shapes(p.batch_shape, q.batch_shape)
    columns = factor[(None,) * (len(batch_shape) + 2 - factor.ndim)].movedim(-1, 0)
    trace = q._squared_distance(columns).sum(0)
    if own_diagonal is not None:
        trace = trace + (own_diagonal * q._precision_diagonal()).sum(-1)
    squares = trace + q._squared_distance(p.loc - q.loc) - p.event_shape[0]
    return q._half_log_determinant() - p._half_log_determinant() + squares / 2


@register_kl(ExponentialFamily, ExponentialFamily)
def _same_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(f"No KL(p || q) is implemented for {type(p).__name__} and {type(q).__name__}")
    return q._log_normalizer(*q._natural_params) - p._tangent(q._natural_params)


@register_kl(HalfNormal, HalfNormal)
def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normals(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("the KL divergence of transformed distributions needs the same transforms and events")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("the KL divergence of Independents needs the same reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


# The other pairs are of continuous scalars: the divergence is minus the entropy of p, less the mean under p of q's log
# density. That mean needs only a few expectations under p.


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    match p:
        case Beta():
            return p._dirichlet._mean_log[..., 0]
        case Gamma():
            return p.concentration.digamma() - p.rate.log()
        case Exponential():
            return -euler_constant - p.rate.log()
        case Pareto():
            return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _log_mean_decay(p: Any, length: Tensor) -> Tensor:
    """The logarithm of the mean of exp(-x / length)."""
    match p:
        case Gamma() | Exponential():
            return -getattr(p, "concentration", 1) * (1 / (p.rate * length)).log1p()
        case Normal():
            return (p.variance / (2 * length) - p.loc) / length
        case Gumbel():
            return (1 + p.scale / length).lgamma() - p.loc / length
    width = (p.high - p.low) / length
    return (-(-width).expm1() / width).log() - p.low / length


def _mean_distance(p: Any, point: Tensor) -> Tensor:
    offset = p._standardised(point)
    if isinstance(p, Laplace):
        return p.scale * (offset.abs() + (-offset.abs()).exp())
    return p.scale * (offset * (offset / math.sqrt(2)).erf() + math.sqrt(2 / math.pi) * (-offset.square() / 2).exp())


def _mean_log_density(p: Any, q: Any) -> Tensor:
    match q:
        case Normal():
            return q._log_prob(p.mean) - p.variance / (2 * q.variance)
        case Exponential() | ContinuousBernoulli():
            return q._log_prob(p.mean)
        case Gamma():
            return (q.concentration - 1) * _mean_log(p) - q.rate * p.mean - q._log_normalizer(*q._natural_params)
        case Beta():
            rest = p._dirichlet._mean_log[..., 1] if isinstance(p, Beta) else _mean_log_between(1 - p.high, 1 - p.low)
            powers = (q.concentration1 - 1) * _mean_log(p) + (q.concentration0 - 1) * rest
            return powers - log_beta(q.concentration1, q.concentration0)
        case Gumbel():
            return (q.loc - p.mean) / q.scale - (q.loc / q.scale + _log_mean_decay(p, q.scale)).exp() - q.scale.log()
        case Laplace():
            return -_mean_distance(p, q.loc) / q.scale - (2 * q.scale).log()
        case Pareto():
            return q.alpha.log() + q.alpha * q.scale.log() - (q.alpha + 1) * _mean_log(p)
    return -q.entropy()  # uniform


def _bounds(distribution: Any) -> tuple[Any, Any]:
    return getattr(distribution.support, "lower_bound", -math.inf), getattr(
        distribution.support, "upper_bound", math.inf
    )


def _by_cross_entropy(p: Any, q: Any) -> Tensor:
    divergence = -p.entropy() - _mean_log_density(p, q)
    (low, high), (least, most) = _bounds(p), _bounds(q)
    return divergence.masked_fill(ops.as_tensor((low < least) | (high > most), device=divergence.device), math.inf)


_UNBOUNDED, _POSITIVE = (Gumbel, Laplace, Normal), (Exponential, Gamma, Pareto)
# For each q: the p whose divergence from it can be finite, and those whose never is.
_PAIRS: dict[type, tuple[tuple[type, ...], tuple[type, ...]]] = {
    Normal: ((Beta, ContinuousBernoulli, Gumbel, Laplace, Uniform, *_POSITIVE), ()),
    Gumbel: ((Exponential, Gamma, Gumbel, Normal, Uniform), ()),
    Laplace: ((Laplace, Normal), ()),
    Exponential: ((Beta, ContinuousBernoulli, Gamma, Pareto, Uniform), _UNBOUNDED),
    Gamma: ((Beta, Uniform, *_POSITIVE), _UNBOUNDED),
    Pareto: ((Pareto, Uniform), (Beta, ContinuousBernoulli, Exponential, Gamma, *_UNBOUNDED)),
    Beta: ((Beta, Uniform), (*_POSITIVE, *_UNBOUNDED)),
    ContinuousBernoulli: ((Beta, ContinuousBernoulli, Uniform), (*_POSITIVE, *_UNBOUNDED)),
    Uniform: ((Beta, ContinuousBernoulli, Uniform), (*_POSITIVE, *_UNBOUNDED)),
    Bernoulli: ((), (Poisson,)),
    Binomial: ((), (Poisson,)),
}
for _q, _groups in _PAIRS.items():
    for _group, _divergence in zip(_groups, (_by_cross_entropy, _infinite)):
        for _p in _group:
            register_kl(_p, _q)(_divergence)
