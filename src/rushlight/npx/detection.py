"""The anchors, training targets and decoding of a single-shot detector. None of them has a gradient.

Boxes are `[xmin, ymin, xmax, ymax]`, in fractions of the image.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value, at_least, at_most, float64
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.npx.arguments import check_counts_to, check_shape
from rushlight.npx.base import Mapping, operator
from rushlight.ops.choices import where
from rushlight.ops.exchange import tensor
from rushlight.ops.packing import computed_dtype, packed
from rushlight.ops.ranges import arange
from rushlight.ops.slicing import cat, stack
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["multibox_detection", "multibox_prior", "multibox_target"]


class _Match(Primitive):
    """`(anchors [4, A], labels [N, M, 5], counts [N])`: each anchor's object, its IoU, and whether they are a pair."""

    differentiable_results = 0

    def infer(self, anchors: Layout, labels: Layout, counts: Layout) -> tuple[Layout, ...]:
        shape = labels.shape[0], anchors.shape[1]
        return anchors.new(shape, dtypes.int64), anchors.new(shape), anchors.new(shape, dtypes.bool)

    def lower(self, kernels: Kernels, outputs: Any, anchors: Layout, labels: Layout, counts: Layout) -> Run:
        return kernels.multibox.plan_match(anchors, labels)


class _Suppress(Primitive):
    """`(classes [N, A], boxes [N, 4, A], counts [N], threshold, force)`: the classes, with -1 for suppressed boxes."""

    differentiable_results = 0

    def infer(self, classes: Layout, *others: Any) -> Layout:
        return classes.new(classes.shape)

    def lower(self, kernels: Kernels, outputs: Any, classes: Layout, *others: Any) -> Run:
        return kernels.multibox.plan_suppress(classes)


def _corner(row: Value, column: Value, lowest: Value, highest: Value) -> Value:
    return at_most(at_least(row + column, lowest), highest)


_match, _suppress = _Match("multibox_target"), _Suppress("multibox_detection")
_corners = Mapping("multibox_prior", _corner, [float64] * 4)


def _numbers(name: str, given: Any, count: int | None = None) -> list[float]:
    numbers = [float(each) for each in (given if isinstance(given, Sequence) else [given])]
    if not numbers or len(numbers) != (count or len(numbers)):
        raise ValueError(f"{name} must hold {count or 'some'} numbers, but got {given}")
    return numbers


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def _anchors(anchor: Tensor, name: str, scores: Tensor) -> Tensor:
    """The anchors as [A, 4], in the dtype to compute in, once the class scores are known to suit them."""
    check_shape("anchor", anchor, 1, "anchors", 4)
    check_shape(name, scores, "batch", "classes", anchor.shape[1])
    if scores.shape[1] < 2:
        raise ValueError(f"{name} must have a class beside the background, but has shape {list(scores.shape)}")
    return anchor.detach()[0].to(computed_dtype(anchor.dtype))


@operator
def multibox_prior(
    data: Tensor,
    sizes: Sequence[float] = (1,),
    ratios: Sequence[float] = (1,),
    clip: bool = False,
    steps: Sequence[float] = (-1, -1),
    offsets: Sequence[float] = (0.5, 0.5),
) -> Tensor:
    """Anchors [1, count, 4] for each cell of a map [batch, channels, height, width], row by row.

    A cell has every size with the first ratio, then the first size with each other ratio. Its centre is
    `(index + offset) * step`, where `offsets` and `steps` are (y, x), and a negative step spreads cells over the image.
    """
    check_shape("data", data, "batch", "channels", "height", "width")
    computed_dtype(data.dtype)
    (height, width), sizes, ratios = data.shape[2:], _numbers("sizes", sizes), _numbers("ratios", ratios)
    if min(*sizes, *ratios, height, width) <= 0:
        raise ValueError(f"sizes, ratios and the map must be positive, but got {sizes}, {ratios}, {[height, width]}")
    options: dict[str, Any] = {"dtype": dtypes.float64, "device": data.device}
    shapes = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    halves = tensor([[size * ratio**0.5 * height / width, size / ratio**0.5] for size, ratio in shapes], **options) / 2
    y, x = (
        (arange(cells, **options) + offset) * (step if step > 0 else 1 / cells)
        for cells, offset, step in zip((height, width), _numbers("offsets", offsets, 2), _numbers("steps", steps, 2))
    )
    # A row's share is spelled out for a whole cell, so that the innermost loop is not just four long.
    rows = y.view(-1, 1, 1) * tensor([0, 1] * 2 * len(shapes), **options)
    columns = x.view(-1, 1, 1) * tensor([1, 0] * 2, **options) + cat([-halves, halves], 1)
    bounds = (0.0, 1.0) if clip else (-math.inf, math.inf)
    return _corners(rows, columns.flatten(1), *bounds, dtype=data.dtype).reshape(1, -1, 4)


def _hardest(logits: Tensor, candidates: Tensor, counts: Tensor) -> Tensor:
    """A mask of each image's `counts` candidates that look least like background."""
    background = logits[:, 0].double() - logits.logsumexp(1)
    order = background.nan_to_num().where(candidates, math.inf).argsort(1)
    wanted = arange(order.shape[1], device=order.device) < counts
    return candidates & wanted.scatter(1, order, wanted)


@operator
def multibox_target(
    anchor: Tensor,
    label: Tensor,
    cls_pred: Tensor,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1,
    negative_mining_ratio: float = -1,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
) -> list[Tensor]:
    """Offsets [N, 4A], their mask [N, 4A] and classes [N, A], for anchors [1, A, 4] and logits [N, classes, A].

    `label` is [N, objects, 5]: a class and a box, padded with rows of -1. Objects and anchors pair up by falling IoU;
    then any anchor with an IoU above `overlap_threshold` takes its best object. Those get the object's class plus 1,
    and the rest 0. With a positive `negative_mining_ratio`, only that many for each positive one do (but at least
    `minimum_negative_samples`), chosen among those under `negative_mining_thresh`; the others get `ignore_label`.
    """
    anchors = _anchors(anchor, "cls_pred", cls_pred)
    check_shape("label", label, len(cls_pred), "objects", 5)
    labels, scales = packed(label.detach(), anchors.dtype), anchors.new_tensor(_numbers("variances", variances, 4))
    counts = ((labels[:, :, 0] == -1).cumsum(1) == 0).sum(1)
    objects, overlaps, positive = _match(packed(anchors.t()), labels, counts)
    if overlap_threshold > 0:
        positive = positive | (overlaps > overlap_threshold)
    negative = ~positive & (counts > 0).unsqueeze(1)
    if negative_mining_ratio > 0:
        wanted = (positive.sum(1, keepdim=True).to(anchors.dtype) * negative_mining_ratio).long()
        candidates = negative & (overlaps < negative_mining_thresh)
        negative = _hardest(cls_pred.detach(), candidates, wanted.clamp(min=minimum_negative_samples))
    labels = labels if labels.shape[1] else labels.new_zeros(len(labels), 1, 5)
    taken, mask = labels.take_along_dim(objects.unsqueeze(2), 1), positive.unsqueeze(2).expand(-1, -1, 4)
    (centres, sizes), (new_centres, new_sizes) = _centres_and_sizes(anchors), _centres_and_sizes(taken[..., 1:])
    offsets = cat([(new_centres - centres) / sizes, (new_sizes / sizes).log()], 2) / scales
    classes = where(positive, taken[..., 0] + 1, where(negative, 0, anchors.new_tensor(ignore_label)))
    return [each.flatten(1).to(anchor.dtype) for each in (offsets.where(mask, 0), mask, classes)]


@operator
def multibox_detection(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Tensor:
    """Rows [N, A, 6] of class, score and box, from chances [N, classes, A], offsets [N, 4A] and anchors [1, A, 4].

    Each anchor takes its best class but the background, counted from 0, unless that scores under `threshold`. Rows are
    sorted by falling score and cut to `nms_topk`. Each then suppresses later ones of its class (of any, with
    `force_suppress`) from an IoU of `nms_threshold`, which keep their place with the class -1. Unused rows are all -1.
    An `nms_threshold` outside (0, 1] skips sorting, cutting and suppression.
    """
    anchors = _anchors(anchor, "cls_prob", cls_prob)
    check_shape("loc_pred", loc_pred, len(cls_prob), anchors.numel())
    if background_id != 0:
        raise NotImplementedError(f"the background must be class 0, as MXNet assumes, but got {background_id}")
    check_counts_to(cls_prob.dtype, cls_prob.shape[1] - 2, "use float32")
    scores, classes = (each.to(anchors.dtype) for each in cls_prob.detach()[:, 1:].max(1))
    offsets = loc_pred.detach().reshape(*scores.shape, 4) * anchors.new_tensor(_numbers("variances", variances, 4))
    centres, sizes = _centres_and_sizes(anchors)
    centres, halves = centres + offsets[..., :2] * sizes, offsets[..., 2:].exp() * sizes / 2
    boxes = cat([centres - halves, centres + halves], 2).to(anchors.dtype)
    rows = cat([stack([classes, scores], 2), boxes.clamp(0, 1) if clip else boxes], 2)
    kept, suppresses = scores >= threshold, 0 < nms_threshold <= 1
    order = (scores.where(kept, -math.inf) if suppresses else kept).argsort(1, descending=True)
    counts = kept.sum(1).clamp(max=nms_topk) if suppresses and nms_topk > 0 else kept.sum(1)
    used = arange(len(anchors), device=rows.device) < counts.unsqueeze(1)
    rows = rows.take_along_dim(order.unsqueeze(2), 1).where(used.unsqueeze(2), -1)
    if suppresses:
        columns = packed(rows[..., 0]), packed(rows[..., 2:].mT)
        rows[..., 0] = _suppress(*columns, counts, float(nms_threshold), int(bool(force_suppress)))
    return rows.to(cls_prob.dtype)
