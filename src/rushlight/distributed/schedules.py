"""Who sends what to whom in each collective. Every tensor here is flat and contiguous, and has no history.

MPI moves the bytes and our kernels do the arithmetic, because MPI's reductions have no 16-bit floats, leave NaN
undefined, and promise no order. Here terms are combined in the order of the ranks, and all ranks get the same bits.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributed.work import Message, Rounds
from rushlight.runtime import dtypes

if TYPE_CHECKING:
    from rushlight.distributed.process_group import ProcessGroup

_ONE_ROUND_BYTES = 1 << 16  # below this, a second round costs more than sending everything to everyone
_PIECE_BYTES = 1 << 22  # bounds the temporaries, and keeps what arrives in the cache until it is added


class ReduceOp(enum.Enum):
    """How the ranks' elements are combined."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


_COMBINE = {
    ReduceOp.SUM: ops.add, ReduceOp.AVG: ops.add, ReduceOp.PRODUCT: ops.mul, ReduceOp.MIN: ops.minimum,
    ReduceOp.MAX: ops.maximum, ReduceOp.BAND: ops.bitwise_and, ReduceOp.BOR: ops.bitwise_or,
    ReduceOp.BXOR: ops.bitwise_xor,
}  # fmt: skip


def check_reduction(caller: str, op: ReduceOp, dtype: dtypes.dtype) -> None:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{caller}: op must be a ReduceOp, but got {op!r}")
    is_whole = dtype.kind < dtypes.FLOATING
    if (
        (op is ReduceOp.AVG and is_whole)
        or (op in (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR) and not is_whole)
        or (op in (ReduceOp.MIN, ReduceOp.MAX) and dtype.is_complex)
    ):
        raise RuntimeError(f"{caller}: cannot use {op} with {dtype}")


def exchange(outgoing: Mapping[int, Tensor], incoming: Mapping[int, Tensor]) -> Rounds:
    yield [*(Message(True, *each) for each in incoming.items()), *(Message(False, *each) for each in outgoing.items())]


def barrier(others: Iterable[int]) -> Rounds:
    nothing = dict.fromkeys(others, ops.empty(0, device="cpu"))
    return exchange(nothing, nothing)


def all_to_all(group: ProcessGroup, outgoing: Mapping[int, Tensor], incoming: Mapping[int, Tensor]) -> Rounds:
    """An exchange in which a rank may also send to itself."""
    rank, others = group.rank(), group._others()
    if rank in outgoing and rank in incoming:
        incoming[rank].copy_(outgoing[rank])
    yield from exchange(*({peer: side[peer] for peer in others if peer in side} for side in (outgoing, incoming)))


def broadcast(group: ProcessGroup, tensor: Tensor, root: int) -> Rounds:
    """Down a tree: the number of ranks that have the tensor doubles in each round."""
    size, reach = group.size(), 1
    place = (group.rank() - root) % size
    while reach < size:
        if place < reach and place + reach < size:
            yield [Message(False, (group.rank() + reach) % size, tensor)]
        elif reach <= place < 2 * reach:
            yield [Message(True, (group.rank() - reach) % size, tensor)]
        reach *= 2


def _fold(op: ReduceOp, terms: Sequence[Tensor], spare: Tensor, result: Tensor) -> None:
    """`spare` is one of the first two terms, and may be overwritten. `result` may be a term too."""
    total = terms[0]
    if total.dtype.is_floating_point and total.dtype.itemsize < 4:  # round once, and let no partial sum overflow
        total = spare = total.float()
    for number, term in enumerate(terms[1:], 2):
        is_last = number == len(terms) and op is not ReduceOp.AVG
        total = _COMBINE[op](total, term, out=result if is_last else spare)
    if op is ReduceOp.AVG:
        ops.div(total, len(terms), out=result)
    elif total is not result:
        result.copy_(total)


def _reduce_once(group: ProcessGroup, op: ReduceOp, parts: Sequence[Tensor], result: Tensor) -> Rounds:
    rank, others = group.rank(), group._others()
    terms = [parts[rank] if peer == rank else ops.empty_like(parts[rank]) for peer in range(group.size())]
    yield from exchange({peer: parts[peer] for peer in others}, {peer: terms[peer] for peer in others})
    _fold(op, terms, terms[1 if rank == 0 and others else 0], result)


def reduce_scatter(group: ProcessGroup, op: ReduceOp, parts: Sequence[Tensor], result: Tensor) -> Rounds:
    """Each rank gets the reduction of the part that has its number."""
    length = _PIECE_BYTES // result.dtype.itemsize
    for start in range(0, max(1, *(part.numel() for part in parts)), length):
        piece = slice(start, start + length)
        yield from _reduce_once(group, op, [part[piece] for part in parts], result[piece])


def reduce(group: ProcessGroup, op: ReduceOp, tensor: Tensor, root: int | None) -> Rounds:
    """Each rank reduces a share of each piece, and sends it to `root`, or to all if that is None."""
    rank, size, others = group.rank(), group.size(), group._others()
    keeps = root in (None, rank)
    if root is None and tensor.nbytes * len(others) <= _ONE_ROUND_BYTES:
        yield from _reduce_once(group, op, [tensor] * size, tensor)
        return
    for piece in tensor.split(size * _PIECE_BYTES // tensor.dtype.itemsize):
        parts = piece.tensor_split(size)
        share = parts[rank] if keeps else ops.empty_like(parts[rank])
        yield from _reduce_once(group, op, parts, share)
        receivers = [peer for peer in others if root in (None, peer)]
        yield from exchange(dict.fromkeys(receivers, share), {peer: parts[peer] for peer in others if keeps})
