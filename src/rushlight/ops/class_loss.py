"""The primitive behind cross-entropy and negative log-likelihood for class indices."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import Any

from rushlight.core.modes import thread
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.packing import computed_dtype, packed, saved_operands
from rushlight.ops.ranges import arange
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class ClassLossBackward(Primitive):
    """Takes the loss's gradient, the state that `ClassLoss` gave, and its operands."""

    def infer(self, *operands: Any, scores: Layout, **_: Any) -> Layout:
        return scores

    def lower(self, kernels: Kernels, outputs: Any, *operands: Any, scores: Layout, **attributes: Any) -> Run:
        return kernels.class_loss.plan_backward(scores, weighted=operands[4] is not None, **attributes)


class ClassLoss(Primitive):
    """`(scores, target, weight, ignore_index, smoothing, reduction=, smoothed=)`, with contiguous tensors.

    It gives the loss and a state: a reduced loss's divisor and then, for `logits`, each sample's log-sum-exp.
    """

    def __init__(self, name: str, logits: bool) -> None:
        super().__init__(name)
        self.logits, self.saved = logits, (1, 2, -1, *[0] * logits)

    def infer(self, scores: Layout, target: Layout, weight: Any, *_: Any, reduction: str, smoothed: bool) -> Any:
        computed_dtype(scores.dtype)
        if scores.ndim < 2:
            raise ValueError(f"Expected 1 or more dimensions (got {scores.ndim})")
        batch, classes, *others = scores.shape
        if target.ndim and batch != target.shape[0]:
            raise ValueError(f"Expected input batch_size ({batch}) to match target batch_size ({target.shape[0]}).")
        if target.shape != (batch, *others):
            raise RuntimeError(f"Expected target size {[batch, *others]}, got {list(target.shape)}")
        if target.dtype is not dtypes.int64:
            raise RuntimeError(f"expected a target of class indices to be int64 or uint8, but got {target.dtype}")
        if weight is not None and weight.shape != (classes,):
            raise RuntimeError(
                f"weight tensor should be defined either for all {classes} classes or no classes but got weight "
                f"tensor of shape: {list(weight.shape)}"
            )
        state = scores.new((1 + target.numel * self.logits,), dtypes.float64)
        return scores.new(target.shape if reduction == "none" else ()), state

    def lower(self, kernels: Kernels, outputs: Any, scores: Layout, *operands: Any, **attributes: Any) -> Run:
        return kernels.class_loss.plan(scores, weighted=operands[1] is not None, logits=self.logits, **attributes)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        scores, target, _, ignored, _ = operands
        wrong = ((target < 0) | (target >= scores.shape[1])) & (target != ignored)
        return IndexError(f"Target {target[wrong][0].item()} is out of bounds for {scores.shape[1]} classes.")

    def gradient(self, call: Call, grad: Tensor, **attributes: Any) -> Gradients:
        if thread.records_gradients:
            return (self._composed_gradient(call, grad, attributes["reduction"]),)
        layout = call.layouts[0].new(call.layouts[0].shape)
        operands = (packed(grad), call.results[1], *saved_operands(call))
        return (_backward(*operands, scores=layout, logits=self.logits, **attributes),)

    def _composed_gradient(self, call: Call, grad: Tensor, reduction: str) -> Tensor:
        scores, target, weight, ignored, smoothing = call.operands
        classes, target = call.layouts[0].shape[1], target.unsqueeze(1)
        along = (classes, *[1] * (target.ndim - 2))
        wanted = (arange(classes, device=grad.device).view(along) == target).to(grad.dtype)
        wanted = wanted * (1 - smoothing) + smoothing / max(classes, 1)
        wanted = wanted if weight is None else wanted * weight.view(along)
        scale = grad.unsqueeze(1) if reduction == "none" else grad / call.results[1][0]
        wanted = wanted * scale.expand(target.shape).masked_fill(target == ignored, 0)
        return scores.softmax(1) * wanted.sum(1, keepdim=True) - wanted if self.logits else -wanted


cross_entropy, nll_loss, _backward = ClassLoss("cross_entropy", True), ClassLoss("nll_loss", False), ClassLossBackward()


def class_loss(
    primitive: ClassLoss,
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    """Apply `cross_entropy` or `nll_loss` to scores [batch, classes, ...], or to one sample's [classes]."""
    if scores.ndim == 1:
        if target.ndim > 1 or target.numel() != 1:
            raise ValueError(f"For 1D input, the target must have one element, but got shape {list(target.shape)}")
        loss = class_loss(primitive, scores[None], target.reshape(1), weight, ignore_index, reduction, smoothing)
        return loss.reshape(())
    if weight is not None:
        if weight.requires_grad and thread.records_gradients:
            raise RuntimeError("the loss is not differentiable with respect to 'weight', which cannot require grad")
        if weight.dtype is not scores.dtype:
            raise RuntimeError(f"expected weight to have the input's dtype {scores.dtype}, but got {weight.dtype}")
        weight = packed(weight, computed_dtype(scores.dtype))
    target = packed(target, dtypes.int64 if target.dtype is dtypes.uint8 else None)
    operands = (packed(scores), target, weight, index(ignore_index), smoothing)
    return primitive(*operands, reduction=reduction, smoothed=smoothing > 0)[0]
