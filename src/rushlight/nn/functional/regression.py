"""Losses that compare each element of a prediction with the same element of a target."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Value, at_least, at_most, maths, report, select
from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Described, Formula
from rushlight.nn._reduction import reduced, resolve_reduction
from rushlight.ops.base import Pointwise, function
from rushlight.ops.base.pointwise import broadcast_layout, common_dtype
from rushlight.ops.reductions import MEAN, SUM
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "gaussian_nll_loss", "huber_loss", "kl_div", "l1_loss",
    "mse_loss", "poisson_nll_loss", "smooth_l1_loss",
]  # fmt: skip

_scaled_slope = Pointwise("loss_backward", lambda grad, scale, *operands, slope: grad * scale * slope(*operands))


class ElementwiseLoss(Primitive):
    """A loss and its reduction in one kernel, and the prediction's gradient in another.

    `formula` and its `slope` by the first operand are in the kernel language. `derivatives` are each operand's slope
    written in operators, which serve the other operands and higher orders.
    """

    def __init__(
        self, name: str, formula: Callable[..., Value], slope: Callable[..., Value], *derivatives: Callable[..., Tensor]
    ) -> None:
        super().__init__(name)
        self.formula, self.slope, self.derivatives = formula, slope, derivatives
        self.saved = range(len(derivatives))

    def infer(self, *operands: Described, reduction: str) -> Layout:
        dtype = common_dtype([each for each in operands if isinstance(each, Layout)])
        if not dtype.is_floating_point or dtype.itemsize == 1:
            raise NotImplementedError(f"not implemented for {dtype}")
        whole = broadcast_layout(operands, dtype)
        return whole if reduction == "none" else whole.new(())

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Described, reduction: str) -> Run:
        dtype = outputs[0].dtype
        formula = Formula(self.formula, (dtype.element.computed,) * len(operands))
        if reduction == "none":
            return kernels.pointwise.plan(formula, outputs, operands)
        shape, fold = broadcast_layout(operands, dtype).shape, MEAN if reduction == "mean" else SUM
        kept = outputs[0].new([1] * len(shape))
        return kernels.reduce.plan(formula, fold, [kept], operands, shape, tuple(range(len(shape))))

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return RuntimeError("all elements of input and target should be between 0 and 1")

    def gradient(self, call: Call, grad: Tensor, *, reduction: str) -> Gradients:
        shape = broadcast_shapes(*(each.shape for each in call.layouts if isinstance(each, Layout)))
        scale = 1 / max(math.prod(shape), 1) if reduction == "mean" else 1.0
        gradients: list[Tensor | None] = [None] * len(self.derivatives)
        for number, derivative in enumerate(self.derivatives):
            if call.needs[number] and number == 0 and not is_grad_enabled():
                gradients[0] = _scaled_slope(grad, scale, *call.operands, slope=self.slope)
            elif call.needs[number]:
                gradients[number] = (derivative(*call.operands) * (grad * scale)).expand(shape)
        return gradients


def _huber_formula(x: Value, y: Value, delta: Value, scale: Value) -> Value:
    distance = abs(x - y)
    return scale * select(distance < delta, 0.5 * distance * distance, delta * (distance - 0.5 * delta))


def _weighted(value: Any, weight: Any) -> Any:
    return value if weight is None else value * weight


def _probability_formula(x: Value, y: Value, weight: Value | None) -> Value:
    report(~((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)))
    return _weighted((y - 1) * at_least(maths.log1p(-x), -100) - y * at_least(maths.log(x), -100), weight)


def _logit_formula(x: Value, y: Value, weight: Value | None, positive: Value | None) -> Value:
    shared = maths.log1p(maths.exp(-abs(x)))
    return _weighted((1 - y) * (at_least(x, 0) + shared) + _weighted(y, positive) * (at_least(-x, 0) + shared), weight)


def _logit_slope(x: Value, y: Value, weight: Value | None, positive: Value | None) -> Value:
    small = maths.exp(-abs(x))
    odds = select(x < 0, small, 1) * (1 - y) - select(x < 0, 1, small) * _weighted(y, positive)
    return _weighted(odds / (1 + small), weight)


def softplus_exactly(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, with no overflow and no threshold."""
    return x.logaddexp(x.new_zeros(()))


_squared = ElementwiseLoss(
    "mse_loss",
    lambda x, y: (x - y) * (x - y),
    lambda x, y: 2 * (x - y),
    lambda x, y: 2 * (x - y),
    lambda x, y: 2 * (y - x),
)
_absolute = ElementwiseLoss(
    "l1_loss",
    lambda x, y: abs(x - y),
    lambda x, y: (x > y).to(x.type) - (x < y).to(x.type),
    lambda x, y: (x - y).sign(),
    lambda x, y: (y - x).sign(),
)
_huber = ElementwiseLoss(
    "huber_loss",
    _huber_formula,
    lambda x, y, delta, scale: scale * at_most(at_least(x - y, -delta), delta),
    lambda x, y, delta, scale: scale * (x - y).clamp(-delta, delta),
    lambda x, y, delta, scale: scale * (y - x).clamp(-delta, delta),
)
_of_probabilities: ElementwiseLoss = ElementwiseLoss(
    "binary_cross_entropy",
    _probability_formula,
    lambda x, y, weight: _weighted((x - y) / at_least((1 - x) * x, 1e-12), weight),
    lambda x, y, weight: _weighted((x - y) / ((1 - x) * x).clamp(min=1e-12), weight),
    lambda x, y, weight: _weighted(-x.logit(), weight),
    lambda x, y, weight: _of_probabilities(x, y, None, reduction="none"),
)
_of_logits: ElementwiseLoss = ElementwiseLoss(
    "binary_cross_entropy_with_logits",
    _logit_formula,
    _logit_slope,
    lambda x, y, weight, positive: _weighted((1 - y) * x.sigmoid() - _weighted(y, positive) * (-x).sigmoid(), weight),
    lambda x, y, weight, positive: _weighted(_weighted(softplus_exactly(-x), positive) - softplus_exactly(x), weight),
    lambda x, y, weight, positive: _of_logits(x, y, None, positive, reduction="none"),
    lambda x, y, weight, positive: _weighted(y * softplus_exactly(-x), weight),
)


def _check_sizes(input: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    if input.shape != target.shape:
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "They are broadcast, which is seldom what was meant.",
            stacklevel=4,
        )
    if weight is not None and weight.shape != input.shape:
        raise ValueError(f"weight must have the input's shape {list(input.shape)}, but has {list(weight.shape)}")


def _weighted_average(losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    return (losses * weight).sum() / weight.sum() if reduction == "mean" else reduced(losses * weight, reduction)


@function
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With a `weight`, the mean is a weighted one."""
    _check_sizes(input, target, weight)
    reduction = resolve_reduction(size_average, reduce, reduction)
    if weight is None:
        return _squared(input, target, reduction=reduction)
    return _weighted_average(_squared(input, target, reduction="none"), weight, reduction)


@function
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With a `weight`, the mean is a weighted one."""
    _check_sizes(input, target, weight)
    reduction = resolve_reduction(size_average, reduce, reduction)
    if weight is not None:
        return _weighted_average((input - target).abs(), weight, reduction)
    if input.is_floating_point() and target.is_floating_point():
        return _absolute(input, target, reduction=reduction)
    return reduced((input - target).abs(), reduction)


@function
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded into a parabola where it is below `beta`."""
    _check_sizes(input, target)
    reduction = resolve_reduction(size_average, reduce, reduction)
    if beta < 0:
        raise RuntimeError(f"beta must not be negative, but got {beta}")
    if beta == 0:
        return _absolute(input, target, reduction=reduction)
    return _huber(input, target, float(beta), 1 / float(beta), reduction=reduction)


@function
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line of slope `delta` beyond it."""
    _check_sizes(input, target, weight)
    reduction = resolve_reduction(None, None, reduction)
    if delta <= 0:
        raise RuntimeError(f"delta must be positive, but got {delta}")
    if weight is None:
        return _huber(input, target, float(delta), 1.0, reduction=reduction)
    return reduced(_huber(input, target, float(delta), 1.0, reduction="none") * weight, reduction)


def _check_binary(input: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")
    if not target.is_floating_point():
        raise RuntimeError(f"the target must be floating point, but got {target.dtype}")
    for weight in weights:
        if weight is not None and broadcast_shapes(weight.shape, input.shape) != input.shape:
            raise RuntimeError(f"a weight of shape {list(weight.shape)} does not broadcast to {list(input.shape)}")


@function
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities `input` against probabilities `target`. Logarithms stop at -100."""
    _check_binary(input, target, weight)
    if input.dtype is not target.dtype:
        raise RuntimeError(f"Found dtype {target.dtype} for the target but expected the input's, {input.dtype}")
    weight = None if weight is None else weight.to(input.dtype)
    return _of_probabilities(input, target, weight, reduction=resolve_reduction(size_average, reduce, reduction))


@function
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive class's term."""
    _check_binary(input, target, weight, pos_weight)
    weights = [None if each is None else each.to(target.dtype) for each in (weight, pos_weight)]
    return _of_logits(input, target, *weights, reduction=resolve_reduction(size_average, reduce, reduction))


@function
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)` for log-probabilities `input`. Only "batchmean" gives the divergence itself."""
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"both tensors must be floating point, but got {input.dtype} and {target.dtype}")
    losses = target.exp() * (target - input) if log_target else target.xlogy(target) - target * input
    if reduction == "batchmean" and size_average is None and reduce is None:
        return losses.sum() / (input.shape[0] if input.ndim else 1)
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts under a rate, or its logarithm. `full` adds Stirling's `log(target!)`."""
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        small = target <= 1
        counts = target.masked_fill(small, 1)
        losses = losses + (counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()).masked_fill(small, 0)
    return reduced(losses, resolve_reduction(size_average, reduce, reduction))


@function
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """The negative log-likelihood under a normal distribution of mean `input` and variance `var`, at least `eps`."""
    var = var if isinstance(var, Tensor) else input.new_full(input.shape, var)
    if not var.is_meta and (var < 0).any():
        raise ValueError("var has negative entries")
    if var.shape != input.shape:
        if var.shape == input.shape[:-1]:
            var = var.unsqueeze(-1)
        elif var.ndim != input.ndim or [own for own, size in zip(var.shape, input.shape) if own != size] != [1]:
            raise ValueError(f"var of shape {list(var.shape)} does not fit an input of shape {list(input.shape)}")
    var = var.clone()
    var.detach().clamp_(min=eps)  # the floor changes the value, but lets the gradient through
    losses = 0.5 * (var.log() + (input - target) ** 2 / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, resolve_reduction(None, None, reduction))
