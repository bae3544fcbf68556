"""Operations that every rank of a group calls, in the same order. With `async_op`, each returns a `Work` at once.

`src` and `dst` are ranks of the default group; `group_src` and `group_dst` count within `group`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rushlight import cuda
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.distributed import schedules
from rushlight.distributed.groups import member
from rushlight.distributed.objects import exchange_bytes, pack, unpack
from rushlight.distributed.process_group import ProcessGroup
from rushlight.distributed.schedules import ReduceOp, check_reduction
from rushlight.distributed.staging import Call, for_members
from rushlight.distributed.work import Rounds, Work

__all__ = [
    "all_gather", "all_gather_into_tensor", "all_gather_single", "all_reduce", "all_to_all", "all_to_all_single",
    "barrier", "broadcast", "gather", "monitored_barrier", "reduce", "reduce_scatter", "reduce_scatter_single",
    "reduce_scatter_tensor", "scatter",
]  # fmt: skip


@for_members
def barrier(
    group: ProcessGroup | None = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Any:
    """Wait until every rank has called this. `device_ids` is only a hint: the ranks meet on the host."""
    call = Call("barrier", group)
    if call.group._nccl is not None:  # as under PyTorch's nccl, what was queued before a barrier is done after it
        cuda.synchronize(call.group._nccl.device)
    return call.run(schedules.barrier(call.group._others()), async_op, timeout=timeout)


@for_members
def monitored_barrier(
    group: ProcessGroup | None = None, timeout: timedelta | None = None, wait_all_ranks: bool = False
) -> None:
    """`barrier`. After `timeout`, the error names all the ranks that are missing, as `wait_all_ranks` would ask."""
    barrier(group, timeout=timeout)


@for_members
def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Copy the tensor of rank `src` into every other rank's."""
    call = Call("broadcast", group)
    root = member(call.group, call.name, "src", src, group_src)
    flat = call.source(tensor, is_result=True) if root == call.group.rank() else call.target(tensor)
    return call.run(schedules.broadcast(call.group, flat, root), async_op, root)


@for_members
def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None, async_op: bool = False
) -> Any:
    """Replace every rank's tensor with the reduction of them all. Sparse COO tensors can be summed."""
    call = Call("all_reduce", group)
    if isinstance(tensor, Tensor) and tensor.is_sparse:
        if op is not ReduceOp.SUM:
            raise RuntimeError(f"all_reduce: sparse tensors can only be summed, but got {op}")
        call.results.append(tensor)
        return call.run(_sum_sparse(call.group, tensor), async_op, tensor.dtype, tensor.shape)
    flat = call.target(tensor)
    check_reduction(call.name, op, flat.dtype)
    if call.nccl and call.nccl.reduces(op, flat):
        return call.run(call.nccl.all_reduce(op, flat), async_op)
    return call.run(schedules.reduce(call.group, op, flat, None), async_op, op, flat.numel())


def _sum_sparse(group: ProcessGroup, tensor: Tensor) -> Rounds:
    ranks, own = range(group.size()), pack(tensor.detach().coalesce().cpu())
    first, *others = map(unpack, (yield from exchange_bytes(group, dict.fromkeys(ranks, own), ranks)))
    with no_grad():
        tensor.copy_(sum(others, first).coalesce().to(tensor.device))


@for_members
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Replace the tensor of rank `dst` with the reduction of all. The other ranks' stay as they are."""
    call = Call("reduce", group)
    root = member(call.group, call.name, "dst", dst, group_dst)
    flat = call.target(tensor) if root == call.group.rank() else call.source(tensor, is_result=True)
    check_reduction(call.name, op, flat.dtype)
    return call.run(schedules.reduce(call.group, op, flat, root), async_op, op, flat.numel(), root)


def _exchange(call: Call, outgoing: dict[int, Tensor], incoming: dict[int, Tensor], async_op: bool) -> Work | None:
    rank = call.group.rank()
    if rank in outgoing and rank in incoming:
        call.check_size("what this rank gets from itself", incoming[rank], outgoing[rank].numel())
    return call.run(schedules.all_to_all(call.group, outgoing, incoming), async_op)


@for_members
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Any:
    """Copy each rank's tensor into its place in every rank's list. Their sizes may differ."""
    call = Call("all_gather", group)
    outgoing = dict.fromkeys(range(call.group.size()), call.source(tensor))
    incoming = dict(enumerate(map(call.target, call.one_per_rank("tensor_list", tensor_list))))
    return _exchange(call, outgoing, incoming, async_op)


@for_members
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Any:
    """`all_gather` into one tensor, joined or stacked along its first dimension."""
    call = Call("all_gather_into_tensor", group)
    own, whole, size = call.source(input_tensor), call.target(output_tensor), call.group.size()
    call.check_size("output_tensor", whole, own.numel() * size)
    return _exchange(call, dict.fromkeys(range(size), own), dict(enumerate(whole.tensor_split(size))), async_op)


@for_members
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Copy each rank's tensor into its place in the list of rank `dst` (by default 0)."""
    call = Call("gather", group)
    root = member(call.group, call.name, "dst", dst, group_dst, default=0)
    incoming = dict(enumerate(map(call.target, call.at_root(root, "gather_list", gather_list))))
    return _exchange(call, {root: call.source(tensor)}, incoming, async_op)


@for_members
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Copy into each rank's tensor its entry in the list of rank `src` (by default 0)."""
    call = Call("scatter", group)
    root = member(call.group, call.name, "src", src, group_src, default=0)
    outgoing = dict(enumerate(map(call.source, call.at_root(root, "scatter_list", scatter_list))))
    return _exchange(call, outgoing, {root: call.target(tensor)}, async_op)


def _reduce_scatter(call: Call, output: Tensor, parts: Sequence[Tensor], op: ReduceOp, async_op: bool) -> Work | None:
    result = call.target(output)
    call.check_size("output", result, parts[call.group.rank()].numel())
    check_reduction(call.name, op, result.dtype)
    rounds = schedules.reduce_scatter(call.group, op, _apart(parts, [result]), result)
    return call.run(rounds, async_op, op, [part.numel() for part in parts])


@for_members
def reduce_scatter(
    output: Tensor,
    input_list: list[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Give each rank the reduction of its entries in all the ranks' lists."""
    call = Call("reduce_scatter", group)
    parts = [call.source(each) for each in call.one_per_rank("input_list", input_list)]
    return _reduce_scatter(call, output, parts, op, async_op)


@for_members
def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """`reduce_scatter` of one tensor, cut evenly along its first dimension."""
    call = Call("reduce_scatter_tensor", group)
    whole = call.source(input)
    call.check_size("input", whole, call.source(output).numel() * call.group.size())
    return _reduce_scatter(call, output, whole.tensor_split(call.group.size()), op, async_op)


def _apart(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> list[Tensor]:
    """The sources, with copies of those that receiving could overwrite before they are sent."""
    written = {each._storage for each in targets}
    return [each.clone() if each._storage in written else each for each in sources]


def _all_to_all(call: Call, sources: Sequence[Tensor], targets: Sequence[Tensor], async_op: bool) -> Work | None:
    return _exchange(call, dict(enumerate(_apart(sources, targets))), dict(enumerate(targets)), async_op)


@for_members
def all_to_all(
    output_tensor_list: list[Tensor],
    input_tensor_list: list[Tensor],
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """Send each rank its entry of the input list, and receive each rank's into the output list."""
    call = Call("all_to_all", group)
    sources = [call.source(each) for each in call.one_per_rank("input_tensor_list", input_tensor_list)]
    targets = [call.target(each) for each in call.one_per_rank("output_tensor_list", output_tensor_list)]
    return _all_to_all(call, sources, targets, async_op)


def _cut(call: Call, flat: Tensor, shape: Sequence[int], sizes: Sequence[int] | None) -> Sequence[Tensor]:
    ranks, rows = call.group.size(), shape[0] if shape else 1
    lengths = list(sizes or [rows // ranks] * ranks)
    if len(lengths) != ranks or sum(lengths) != rows or min(lengths) < 0:
        raise RuntimeError(f"{call.name}: cannot cut {rows} rows into {lengths} for {ranks} ranks")
    return flat.split([length * math.prod(shape[1:]) for length in lengths])


@for_members
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Any:
    """`all_to_all` of two tensors that are cut along their first dimension, by default evenly."""
    call = Call("all_to_all_single", group)
    sources = _cut(call, call.source(input), input.shape, input_split_sizes)
    return _all_to_all(call, sources, _cut(call, call.target(output), output.shape, output_split_sizes), async_op)


all_gather_single, reduce_scatter_single = all_gather_into_tensor, reduce_scatter_tensor
