"""Moving tensors among the GPUs of one process. Gradients flow through all of these."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.runtime.devices import DeviceLike

__all__ = ["broadcast", "broadcast_coalesced", "gather", "reduce_add", "scatter"]

_BUFFER_BYTES = 10 << 20


def _destination(device: DeviceLike) -> DeviceLike:
    return "cuda" if device is None else "cpu" if device == -1 else device


def broadcast(
    tensor: Tensor, devices: Sequence[DeviceLike] | None = None, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """A tensor on each of the devices, or copied into each of `out`."""
    if (devices is None) == (out is None):
        raise RuntimeError("broadcast(): exactly one of 'devices' and 'out' must be given")
    return (*(tensor.to(each) for each in devices or ()), *(each.copy_(tensor) for each in out or ()))


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[DeviceLike], buffer_size: int = _BUFFER_BYTES
) -> list[list[Tensor]]:
    """For each device, all of the tensors on it. Small ones travel together, in about `buffer_size` bytes."""
    runs: dict[tuple[object, ...], list[int]] = {}
    total = 0
    for number, each in enumerate(tensors):
        total += each.nbytes if each.nbytes < buffer_size else 0
        joins = each.nbytes < buffer_size and each.is_contiguous()
        key = (each.dtype, each.device, each.requires_grad, total // buffer_size) if joins else (number,)
        runs.setdefault(key, []).append(number)
    moved = [list(tensors) for _ in devices]
    for numbers in runs.values():
        run = [tensors[number] for number in numbers]
        joined = ops.cat([each.reshape(-1) for each in run]) if len(run) > 1 else run[0]
        for device, copies in zip(devices, moved):
            if (copy := joined.to(device)) is not joined:
                parts = copy.split([each.numel() for each in run]) if len(run) > 1 else [copy]
                for number, part in zip(numbers, parts):
                    copies[number] = part.view(tensors[number].shape)
    return moved


def reduce_add(inputs: Iterable[Tensor], destination: DeviceLike = None) -> Tensor:
    """The sum of tensors of one shape from several GPUs, by default on the current one."""
    first, *others = inputs
    if any(each.shape != first.shape for each in others):
        raise ValueError(f"reduce_add(): the inputs must all have the shape {list(first.shape)}")
    first = first.to(_destination(destination), copy=not others)
    return functools.reduce(lambda total, each: total + each.to(total.device), others, first)


def scatter(
    tensor: Tensor, devices: Sequence[DeviceLike], chunk_sizes: Sequence[int] | None = None, dim: int = 0
) -> tuple[Tensor, ...]:
    """Consecutive parts of a tensor, one on each device: of the given sizes, or as `chunk` cuts them."""
    if chunk_sizes is not None and len(chunk_sizes) != len(devices):
        raise RuntimeError(f"scatter(): expected a size for each of {len(devices)} devices, got {len(chunk_sizes)}")
    parts = tensor.chunk(len(devices), dim) if chunk_sizes is None else tensor.split(list(chunk_sizes), dim)
    return tuple(part.to(device) for part, device in zip(parts, devices))


def gather(
    tensors: Iterable[Tensor], dim: int = 0, destination: DeviceLike = None, *, out: Tensor | None = None
) -> Tensor:
    """`cat` of tensors from several GPUs, by default on the current one."""
    if out is not None and destination is not None:
        raise RuntimeError("gather(): 'destination' must not be given with 'out'")
    device = _destination(destination) if out is None else out.device
    return ops.cat([each.to(device) for each in tensors], dim, out=out)
