"""Batches of sequences of unequal length, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.graph.tracer import is_tracing
from rushlight.runtime import dtypes

__all__ = [
    "PackedSequence", "invert_permutation", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences without padding, made by `pack_padded_sequence` or `pack_sequence`.

    `data` holds the first step of every sequence, longest first, then the second steps, and so on. `batch_sizes`
    counts the rows of each step, and the two permutations lead to and from that order.
    """

    __slots__ = ()

    def __new__(
        cls, data: Any, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """`Tensor.to` on the data. The permutations follow it to its device, and `batch_sizes` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        orders = [None if order is None else order.to(data.device) for order in self[2:]]
        return self if data is self.data else type(self)(data, self.batch_sizes, *orders)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a CUDA device."""
        return self.data.is_cuda


def _add_shorthand(name: str, target: Any) -> None:
    def shorthand(self: PackedSequence) -> PackedSequence:
        return self.to(target)

    shorthand.__doc__ = f"`to({target!r})`."
    setattr(PackedSequence, name, shorthand)


for _name, _target in {
    "cpu": "cpu", "cuda": "cuda", "double": dtypes.float64, "float": dtypes.float32, "half": dtypes.float16,
    "long": dtypes.int64, "int": dtypes.int32, "short": dtypes.int16, "char": dtypes.int8, "byte": dtypes.uint8,
}.items():  # fmt: skip
    _add_shorthand(_name, _target)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one."""
    return None if permutation is None else permutation.argsort()


def _conjugate(counts: Tensor) -> Tensor:
    """For falling counts, how many exceed 0, 1, 2...: this turns lengths into batch sizes, and back."""
    return _staircase(counts).sum(0)


def _staircase(counts: Tensor) -> Tensor:
    """A row for each of some falling counts, with that many trues. Python reads none of them, so a trace holds."""
    return ops.arange(counts[0], device="cpu") < counts.unsqueeze(1)


def _places(batch_sizes: Tensor, order: Tensor | None) -> tuple[Tensor, Tensor]:
    """The time step and the sequence of each packed row."""
    times, ranks = _staircase(batch_sizes).nonzero().unbind(1)
    return times, ranks if order is None else order.cpu()[ranks]


def _check_lengths(input: Tensor, counts: list[int], enforce_sorted: bool) -> None:
    if input.ndim < 2 or not input.numel() or len(counts) != input.shape[1]:
        raise RuntimeError(f"pack_padded_sequence(): {len(counts)} lengths do not suit [time, batch, *] {input.shape}")
    if min(counts) <= 0 or max(counts) > len(input):
        raise RuntimeError(f"pack_padded_sequence(): lengths must be from 1 to {len(input)}, but got {counts}")
    if enforce_sorted and counts != sorted(counts, reverse=True):
        raise RuntimeError("pack_padded_sequence(): `lengths` must be in decreasing order, or enforce_sorted False")


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack [time, batch, *] given each sequence's length. Unless `enforce_sorted` is off, lengths must not rise."""
    input = input.transpose(0, 1) if batch_first else input
    counts = ops.as_tensor(lengths, dtypes.int64, "cpu")
    if not is_tracing():
        _check_lengths(input, counts.tolist(), enforce_sorted)
    order = None if enforce_sorted else counts.argsort(descending=True, stable=True)
    batch_sizes = _conjugate(counts if order is None else counts[order])
    order = None if order is None else order.to(input.device)
    return PackedSequence(input[_places(batch_sizes, order)], batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, `total_length` long if given, and the lengths."""
    data, batch_sizes, order, inverse = sequence
    steps = batch_sizes.size(0) if total_length is None else total_length
    if steps < batch_sizes.size(0):
        raise ValueError(f"pad_packed_sequence(): total_length {steps} is less than the longest, {len(batch_sizes)}")
    lengths = _conjugate(batch_sizes)
    axes = -1 if batch_first else 1
    padded = data.new_full((*(steps, lengths.size(0))[::axes], *data.shape[1:]), padding_value)
    padded[_places(batch_sizes, order)[::axes]] = data
    return padded, lengths if inverse is None else lengths[inverse.cpu()]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors of shape [length, *] as [longest, batch, *], padding each on the given side."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence(): received an empty list of sequences")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence(): padding_side must be 'left' or 'right', but got {padding_side!r}")
    first, longest = sequences[0], max(map(len, sequences))
    padding = first.new_full((), padding_value).expand(longest, *first.shape[1:])
    side = 1 if padding_side == "right" else -1
    pieces = [piece for each in sequences for piece in (each.to(first.dtype), padding[len(each) :])[::side]]
    padded = ops.cat(pieces).unflatten(0, (len(sequences), longest))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[: int(length)].clone() for sequence, length in zip(sequences, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors of shape [length, *]."""
    return pack_padded_sequence(pad_sequence(sequences, True), [len(each) for each in sequences], True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)
