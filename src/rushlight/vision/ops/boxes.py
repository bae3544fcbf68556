"""Operators on boxes, which are rows of (left, top, right, bottom) unless a format is named."""

from __future__ import annotations

import rushlight
from rushlight import Tensor

__all__ = [
    "batched_nms", "box_area", "box_convert", "box_iou", "clip_boxes_to_image", "generalized_box_iou", "nms",
    "remove_small_boxes",
]  # fmt: skip

_FORMATS = ("xyxy", "xywh", "cxcywh")
_BOXES_AT_ONCE = 256


def _widened(boxes: Tensor) -> Tensor:
    """Areas overflow narrow types."""
    if boxes.dtype.itemsize >= 4:
        return boxes
    return boxes.float() if boxes.is_floating_point() else boxes.int()


def box_area(boxes: Tensor) -> Tensor:
    """Each box's area."""
    left, top, right, bottom = _widened(boxes).unbind(-1)
    return (right - left) * (bottom - top)


def _paired_area(first: Tensor, second: Tensor, *, enclosing: bool) -> Tensor:
    """For each pair, the area of the overlap or of the smallest box around both."""
    start, end = (rushlight.minimum, rushlight.maximum) if enclosing else (rushlight.maximum, rushlight.minimum)
    rows = _widened(first).unsqueeze(-2).unbind(-1)
    columns = [each.contiguous() for each in _widened(second).unsqueeze(-3).unbind(-1)]
    width, height = (end(rows[axis + 2], columns[axis + 2]) - start(rows[axis], columns[axis]) for axis in (0, 1))
    return width.clamp(min=0) * height.clamp(min=0)


def _overlap_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    overlap = _paired_area(first, second, enclosing=False)
    return overlap, box_area(first).unsqueeze(-1) + box_area(second).unsqueeze(-2) - overlap


def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The intersection over union of each of N boxes with each of M, of shape (N, M)."""
    overlap, union = _overlap_and_union(boxes1, boxes2)
    return overlap / union


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the smallest box around a pair that neither covers."""
    overlap, union = _overlap_and_union(boxes1, boxes2)
    enclosure = _paired_area(boxes1, boxes2, enclosing=True)
    return overlap / union - (enclosure - union) / enclosure


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Convert among corners ("xyxy"), corner and size ("xywh"), and centre and size ("cxcywh")."""
    if in_fmt not in _FORMATS or out_fmt not in _FORMATS:
        raise ValueError(f"box_convert(): the formats are {_FORMATS}, but got {in_fmt!r} and {out_fmt!r}")
    if in_fmt == out_fmt:
        return boxes.clone()
    start, end = boxes.split(2, -1)
    if in_fmt != "xyxy":
        start, end = (start, start + end) if in_fmt == "xywh" else (start - end / 2, start + end / 2)
    if out_fmt != "xyxy":
        start, end = start if out_fmt == "xywh" else (start + end) / 2, end - start
    return rushlight.cat([start, end], -1)


def clip_boxes_to_image(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Cut boxes to an image of `size` (height, width)."""
    return boxes.clamp(min=0).minimum(boxes.new_tensor([size[1], size[0]] * 2))


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes with no side under `min_size`."""
    return (boxes[:, 2:] - boxes[:, :2] >= min_size).all(1).nonzero()[:, 0]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices of the boxes that no kept box of a higher score overlaps by more than the threshold, best first."""
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(f"nms(): needs shapes (N, 4) and (N,), not {list(boxes.shape)} and {list(scores.shape)}")
    boxes, waiting = boxes.detach(), scores.argsort(descending=True, stable=True)
    kept = [waiting[:0]]
    # The best few settle among themselves, then thin out all the others at once.
    while len(waiting):
        best, waiting = waiting[:_BOXES_AT_ONCE], waiting[_BOXES_AT_ONCE:]
        beats = (box_iou(boxes[best], boxes[best]) > iou_threshold).triu(1)
        beaten: set[int] = set()
        for winner, loser in beats.nonzero().tolist():
            if winner not in beaten:
                beaten.add(loser)
        kept.append(best[[place for place in range(len(best)) if place not in beaten]])
        waiting = waiting[~(box_iou(boxes[kept[-1]], boxes[waiting]) > iou_threshold).any(0)]
    return rushlight.cat(kept)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` within each group of boxes that share a value of `idxs`."""
    if idxs.shape != scores.shape:
        raise RuntimeError(f"batched_nms(): idxs has shape {list(idxs.shape)}, but scores has {list(scores.shape)}")
    is_kept = rushlight.zeros_like(scores, dtype=rushlight.bool)
    for group in idxs.unique():
        members = (idxs == group).nonzero()[:, 0]
        is_kept[members[nms(boxes[members], scores[members], iou_threshold)]] = True
    order = scores.argsort(descending=True, stable=True)
    return order[is_kept[order]]
