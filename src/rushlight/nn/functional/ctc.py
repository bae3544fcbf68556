"""Connectionist temporal classification: the loss of a label sequence over all its alignments to the frames."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.nn._reduction import reduced, resolve_reduction
from rushlight.ops.base import as_sizes, function
from rushlight.ops.exchange import tensor
from rushlight.ops.packing import computed_dtype
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["ctc_loss"]


class Ctc(Primitive):
    """Each sequence's loss and, if wanted, its `slopes`: the recursions' tables then never outlive the kernel."""

    saved, differentiable_results = (-1,), 2

    def infer(self, scores: Layout, *others: Layout, slopes: bool, **options: Any) -> tuple[Layout, Layout | None]:
        return scores.new(scores.shape[1:2]), scores.new(scores.shape) if slopes else None

    def lower(
        self, kernels: Kernels, outputs: Any, scores: Layout, *others: Layout, slopes: bool, **options: Any
    ) -> Run:
        return kernels.ctc.plan(scores, **options)

    def failure(self, status: int, operands: Sequence[Any], attributes: dict[str, Any]) -> Exception:
        return RuntimeError(f"the targets must be classes in [0, {operands[0].shape[2]})")

    def gradient(self, call: Call, grad: Tensor, of_slopes: Tensor | None, **options: Any) -> Gradients:
        if of_slopes is not None:
            raise NotImplementedError("the second derivative of ctc_loss is not implemented")
        return (call.results[1] * grad.unsqueeze(1),)


_ctc = Ctc("ctc_loss")


def alignment_losses(
    scores: Tensor,
    targets: Tensor,
    extents: Tensor,
    longest: int,
    blank: int,
    zero_infinity: bool = False,
    logits: bool = False,
) -> Tensor:
    """Each sequence's loss. A row of `extents`, already checked, has its frames, its labels and where those start."""
    computed_dtype(scores.dtype)
    options: dict[str, Any] = {"longest": longest, "blank": blank, "zero_infinity": zero_infinity, "logits": logits}
    slopes = scores.requires_grad and is_grad_enabled()
    return _ctc(scores.contiguous(), targets.long().contiguous(), extents, slopes=slopes, **options)[0]


def _lengths(name: str, given: Tensor | Sequence[int], batch: int, most: int) -> tuple[int, ...]:
    if isinstance(given, Tensor) and given.dtype.kind != dtypes.INTEGER:
        raise RuntimeError(f"{name} must be integers, but got {given.dtype}")
    lengths = as_sizes([given.flatten().tolist() if isinstance(given, Tensor) else given])
    if len(lengths) != batch or not all(0 <= length <= most for length in lengths):
        raise RuntimeError(f"{name} must be {batch} numbers from 0 to {most}, but got {list(lengths)}")
    return lengths


@function
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-likelihood of each target, given the `log_softmax` of scores [frame, batch, class].

    `targets` are padded rows, or one sequence after another. The mean first divides each loss by its target's length.
    A target that cannot be aligned has an infinite loss, or with `zero_infinity` no loss and no gradient. As in
    PyTorch, the gradient is right only once it has passed through that `log_softmax`.
    """
    reduction = resolve_reduction(None, None, reduction)
    if log_probs.ndim not in (2, 3) or not log_probs.numel() or log_probs.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"expected float scores [frame, batch, class], but got {log_probs.dtype} {log_probs.shape}")
    scores = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    frames, batch, classes = scores.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"blank must be a class in [0, {classes}), but got {blank}")
    if targets.ndim not in (1, 2) or (targets.ndim == 2 and len(targets) != batch):
        raise RuntimeError(f"targets must be {batch} padded rows or one vector, but got shape {list(targets.shape)}")
    inputs = _lengths("input_lengths", input_lengths, batch, frames)
    labels = _lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    if targets.ndim == 1 and sum(labels) != len(targets):
        raise RuntimeError(f"target_lengths add up to {sum(labels)}, but there are {len(targets)} labels")
    starts = accumulate(labels if targets.ndim == 1 else [targets.shape[1]] * batch, initial=0)
    extents = tensor(list(zip(inputs, labels, starts)), device=scores.device)
    losses = alignment_losses(scores, targets, extents, max(labels), blank, bool(zero_infinity))
    losses = losses / extents[:, 1].clamp(min=1) if reduction == "mean" else losses
    return reduced(losses if log_probs.ndim == 3 else losses.squeeze(0), reduction)
