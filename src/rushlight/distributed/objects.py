"""Sending Python objects. They are pickled, so a rank can make the others run any code."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributed import schedules
from rushlight.distributed.groups import member
from rushlight.distributed.messages import recv, send
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.staging import Call, for_members
from rushlight.distributed.work import Rounds
from rushlight.runtime import dtypes

__all__ = [
    "all_gather_object", "broadcast_object_list", "gather_object", "recv_object_list", "scatter_object_list",
    "send_object_list",
]  # fmt: skip


def _bytes(count: Any) -> Tensor:
    return ops.empty(int(count), dtype=dtypes.uint8, device="cpu")


def _length(count: int = 0) -> Tensor:
    return ops.full((1,), count, dtype=dtypes.int64, device="cpu")


def pack(value: Any) -> Tensor:
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    packed = _bytes(len(pickled))
    packed._storage.memory()[:] = pickled
    return packed


def unpack(packed: Tensor) -> Any:
    return pickle.loads(packed._storage.memory())


def exchange_bytes(group: ProcessGroup, outgoing: Mapping[int, Tensor], senders: Iterable[int]) -> Rounds:
    """Returns what each of the senders sent, having first learnt its length."""
    lengths = {peer: _length() for peer in senders}
    yield from schedules.all_to_all(group, {peer: _length(len(each)) for peer, each in outgoing.items()}, lengths)
    incoming = {peer: _bytes(length) for peer, length in lengths.items()}
    yield from schedules.all_to_all(group, outgoing, incoming)
    return list(incoming.values())


def _broadcast_bytes(group: ProcessGroup, packed: Tensor, root: int) -> Rounds:
    length = _length(len(packed))
    yield from schedules.broadcast(group, length, root)
    packed = packed if group.rank() == root else _bytes(length)
    yield from schedules.broadcast(group, packed, root)
    return [packed]


def _received(call: Call, rounds: Rounds) -> list[Any]:
    return [unpack(each) for each in call.group._collective(call.name, rounds, False).result()]


def _fill(caller: str, places: list[Any], values: Sequence[Any]) -> None:
    if len(places) != len(values):
        raise ValueError(f"{caller}: got {len(values)} objects for a list of {len(places)}")
    places[:] = values


def _check_device(caller: str, device: Any) -> None:
    if device is not None and not str(device).startswith("cpu"):
        raise ValueError(f"{caller}: device must be the CPU, but got {device}")


@for_members
def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Put each rank's object into its place in every rank's list."""
    call = Call("all_gather_object", group)
    ranks = range(len(call.one_per_rank("object_list", object_list)))
    object_list[:] = _received(call, exchange_bytes(call.group, dict.fromkeys(ranks, pack(obj)), ranks))


@for_members
def gather_object(
    obj: Any,
    object_gather_list: Any = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    group_dst: int | None = None,
) -> None:
    """Put each rank's object into its place in the list of rank `dst` (by default 0)."""
    call = Call("gather_object", group)
    root = member(call.group, call.name, "dst", dst, group_dst, default=0)
    senders = range(len(call.at_root(root, "object_gather_list", object_gather_list)))
    gathered = _received(call, exchange_bytes(call.group, {root: pack(obj)}, senders))
    if senders:
        object_gather_list[:] = gathered


@for_members
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    group_src: int | None = None,
) -> None:
    """Put first in each rank's output list its entry in the input list of rank `src` (by default 0)."""
    call = Call("scatter_object_list", group)
    root = member(call.group, call.name, "src", src, group_src, default=0)
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError("scatter_object_list: scatter_object_output_list must be a list with room for one object")
    given = call.one_per_rank("the input list", scatter_object_input_list) if root == call.group.rank() else []
    scatter_object_output_list[:1] = _received(
        call, exchange_bytes(call.group, dict(enumerate(map(pack, given))), [root])
    )


@for_members
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Fill every rank's list with the objects of rank `src` (by default 0)."""
    call = Call("broadcast_object_list", group)
    _check_device(call.name, device)
    root = member(call.group, call.name, "src", src, group_src, default=0)
    if root == call.group.rank():
        call.group._collective(call.name, _broadcast_bytes(call.group, pack(list(object_list)), root), False)
    else:
        _fill(call.name, object_list, *_received(call, _broadcast_bytes(call.group, _bytes(0), root)))


@for_members
def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: ProcessGroup | None = None,
    device: Any = None,
    group_dst: int | None = None,
) -> None:
    """Send objects to rank `dst`."""
    _check_device("send_object_list", device)
    packed = pack(list(object_list))
    for tensor in (_length(len(packed)), packed):
        send(tensor, dst, group, group_dst=group_dst)


@for_members
def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: Any = None,
    group_src: int | None = None,
) -> int:
    """Fill a list with the objects that rank `src` (by default any) sends, and return the sender's rank."""
    _check_device("recv_object_list", device)
    sender = recv(length := _length(), src, group, group_src=group_src)
    recv(packed := _bytes(length), sender, group)
    _fill("recv_object_list", object_list, unpack(packed))
    return sender
