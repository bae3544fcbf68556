"""Sending a tensor from one rank to another. Between two ranks, messages with the same tag keep their order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.distributed.groups import member
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.staging import Call, for_members
from rushlight.distributed.work import Message, Rounds, Work

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]


def _start(call: Call, message: Message, tag: int, async_op: bool) -> Work:
    def rounds() -> Rounds:
        yield [message]

    if message.peer == call.group.rank() and not async_op:
        raise ValueError(f"{call.name}: a rank would wait for itself: use isend and irecv")
    if not 0 <= tag <= call.group._job.largest_tag:
        raise ValueError(f"{call.name}: tag must be from 0 to {call.group._job.largest_tag}, but got {tag}")
    return call.group._start(Work(call.group, call.name, call.finishing(rounds()), tag, is_collective=False), async_op)


def _send(call: Call, tensor: Tensor, dst: int | None, group_dst: int | None, tag: int, async_op: bool) -> Work:
    peer = member(call.group, call.name, "dst", dst, group_dst)
    return _start(call, Message(False, peer, call.source(tensor)), tag, async_op)


def _receive(call: Call, tensor: Tensor, src: int | None, group_src: int | None, tag: int, async_op: bool) -> Work:
    peer = None if src is None and group_src is None else member(call.group, call.name, "src", src, group_src)
    return _start(call, Message(True, peer, call.target(tensor)), tag, async_op)


@for_members
def send(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Send a tensor's elements to rank `dst`."""
    _send(Call("send", group, is_collective=False), tensor, dst, group_dst, tag, async_op=False)


@for_members
def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work:
    """Start a `send`."""
    return _send(Call("isend", group, is_collective=False), tensor, dst, group_dst, tag, async_op=True)


@for_members
def recv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill a tensor with a message of its size from rank `src` (by default any), and return the sender's rank."""
    call = Call("recv", group, is_collective=False)
    return call.group._ranks[_receive(call, tensor, src, group_src, tag, async_op=False).source_rank()]


@for_members
def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work:
    """Start a `recv`."""
    return _receive(Call("irecv", group, is_collective=False), tensor, src, group_src, tag, async_op=True)


class P2POp:
    """An `isend` or an `irecv`, for `batch_isend_irecv` to start."""

    def __init__(
        self, op: Callable[..., Any], tensor: Tensor, peer: int | None = None, group: ProcessGroup | None = None,
        tag: int = 0, group_peer: int | None = None,
    ) -> None:  # fmt: skip
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, but got {op!r}")
        self.op, self.tensor, self.peer, self.group, self.tag, self.group_peer = (
            op,
            tensor,
            peer,
            group,
            tag,
            group_peer,
        )


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Work]:
    """Start each of the operations."""
    return [each.op(each.tensor, each.peer, each.group, each.tag, each.group_peer) for each in p2p_op_list]
