"""Operators over sequences of unequal length: masks, softmax and connectionist temporal classification."""

from __future__ import annotations

import math

from rushlight.codegen import Value, int64, select
from rushlight.core.tensor import Tensor
from rushlight.nn.functional.ctc import alignment_losses
from rushlight.npx.arguments import DtypeLike, as_dtype, bounded, check_choice, check_shape, warn_unused, whole_numbers
from rushlight.npx.base import Mapping, operator
from rushlight.ops.base import wrap_dim
from rushlight.ops.packing import computed_dtype
from rushlight.ops.ranges import arange
from rushlight.ops.slicing import stack

__all__ = ["ctc_loss", "log_softmax", "sequence_mask", "softmax"]


def _before(x: Value, end: Value, filler: Value, *, position: Value) -> Value:
    return select(position < end, x, filler)


_cut: Mapping = Mapping(
    "sequence_mask", _before, [None, int64, None], lambda grad, end: _cut(grad, end, 0, dtype=grad.dtype)
)


def _within(data: Tensor, dim: int, lengths: Tensor, filler: float) -> Tensor:
    """`data` with `filler` from each length on along `dim`, where `lengths` has size 1.

    Each length becomes the row-major position at which its line ends, so that no mask is made.
    """
    outer, size, inner = data.shape[:dim], data.shape[dim], data.shape[dim + 1 :]
    starts = arange(math.prod(outer), device=data.device).view(*outer, 1, *[1] * len(inner)) * size
    return _cut(data, (starts + lengths.clamp(0, size)) * math.prod(inner), filler, dtype=data.dtype)


def _used_lengths(lengths: Tensor | None, used: bool) -> Tensor | None:
    if lengths is not None and not used:
        warn_unused("sequence_length", "use_sequence_length=True")
    if lengths is None and used:
        raise ValueError("use_sequence_length is true, but no sequence_length was given")
    return lengths if used else None


@operator
def sequence_mask(
    data: Tensor,
    sequence_length: Tensor | None = None,
    use_sequence_length: bool = False,
    value: float = 0,
    axis: int = 0,
) -> Tensor:
    """`data` with `value` from each sequence's length on. Time is `axis`, 0 or 1; the other is the batch."""
    check_choice("axis", axis, (0, 1))
    if data.ndim < 2:
        raise ValueError(f"data must have axes for time and the batch, but has shape {list(data.shape)}")
    lengths = _used_lengths(sequence_length, use_sequence_length)
    if lengths is None:
        return data.clone()
    check_shape("sequence_length", lengths, data.shape[1 - axis])
    shape = [size if dim == 1 - axis else 1 for dim, size in enumerate(data.shape)]
    return _within(data, axis, whole_numbers(lengths).reshape(shape), value)


def _softmax(
    data: Tensor,
    length: Tensor | None,
    axis: int,
    temperature: float | None,
    use_length: bool,
    dtype: DtypeLike,
    log: bool,
) -> Tensor:
    if (length is None) == bool(use_length):
        raise ValueError("length must be given if use_length is true, and only then")
    if temperature == 0:
        raise ValueError("temperature must not be 0")
    dim, normalise = wrap_dim(axis, data.ndim), Tensor.log_softmax if log else Tensor.softmax
    data = data.to(as_dtype(dtype, data.dtype))
    data = data if temperature is None or temperature == 1 else data / temperature
    if length is None:
        return normalise(data, dim)
    computed_dtype(data.dtype)
    shape = (*data.shape[:dim], 1, *data.shape[dim + 1 :])
    if length.shape != shape:
        check_shape("length", length, *shape[:dim], *shape[dim + 1 :])
    lengths = whole_numbers(length).reshape(shape)
    # An empty line keeps one element until the end, so that no NaN arises.
    data = _within(data, dim, lengths.clamp(min=1), -math.inf)
    return _within(normalise(data, dim), dim, lengths, -math.inf if log else 0)


@operator
def softmax(
    data: Tensor,
    length: Tensor | None = None,
    axis: int = -1,
    temperature: float | None = None,
    use_length: bool = False,
    dtype: DtypeLike = None,
) -> Tensor:
    """The softmax of `data / temperature`. `length` lacks the `axis` of `data`; from it on, results are 0."""
    return _softmax(data, length, axis, temperature, use_length, dtype, log=False)


@operator
def log_softmax(
    data: Tensor,
    axis: int = -1,
    length: Tensor | None = None,
    temperature: float | None = None,
    use_length: bool = False,
    dtype: DtypeLike = None,
) -> Tensor:
    """The logarithm of `softmax`. The two order their arguments differently."""
    return _softmax(data, length, axis, temperature, use_length, dtype, log=True)


def _lengths(name: str, given: Tensor, batch: int, most: int) -> Tensor:
    check_shape(name, given, batch)
    return bounded(name, given, 0, most)


@operator
def ctc_loss(
    data: Tensor,
    label: Tensor,
    data_lengths: Tensor | None = None,
    label_lengths: Tensor | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: str = "first",
) -> Tensor:
    """Each sequence's negative log-likelihood, from logits [time, batch, classes] and labels [batch, longest].

    If the blank is the "first" class, labels are padded with 0; if it is the "last", with -1. Labels that cannot be
    aligned have an infinite loss.
    """
    check_choice("blank_label", blank_label, ("first", "last"))
    check_shape("data", data, "time", "batch", "classes")
    frames, batch, classes = data.shape
    check_shape("label", label, batch, "longest")
    # MXNet drops absent inputs, so its programs may pass the labels' lengths third.
    given = [each for each in (data_lengths, label_lengths) if each is not None]
    if len(given) != bool(use_data_lengths) + bool(use_label_lengths) or (
        label_lengths is not None and not use_label_lengths
    ):
        raise ValueError("data_lengths and label_lengths must each be given if its use_ flag is true, and only then")
    if classes < 1:
        raise ValueError("data must have a class for the blank")
    labels, longest = whole_numbers(label), label.shape[1]
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    steps = _lengths("data_lengths", given[0], batch, frames) if use_data_lengths else labels.new_full((batch,), frames)
    if use_label_lengths:
        counts = _lengths("label_lengths", given[-1], batch, longest)
    else:
        counts = ((labels == padding).cumsum(1) == 0).sum(1)
    first = int(blank_label == "first")
    bounded("labels", labels[arange(longest, device=data.device) < counts.unsqueeze(1)], first, classes - 2 + first)
    extents = stack([steps, counts, arange(batch, device=data.device) * longest], 1)
    return alignment_losses(data, labels, extents, int(counts.max()) if batch else 0, blank, logits=True)
