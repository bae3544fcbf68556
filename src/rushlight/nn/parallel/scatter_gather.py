"""Cutting nested arguments among GPUs, and joining nested results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor


def _rebuilt(model: Any, members: Any) -> Any:
    if isinstance(model, Mapping):
        return type(model)(zip(model, members))  # type: ignore[call-arg]
    return type(model)(*members) if hasattr(model, "_fields") else type(model)(members)


def _members(value: Any) -> list[Any]:
    return list(value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ())


def scatter(inputs: Any, target_gpus: Sequence[Any], dim: int = 0) -> list[Any]:
    """For each GPU, the same nest with a part of each tensor. A short batch leaves the last GPUs out."""
    if isinstance(inputs, Tensor):
        parts = inputs.chunk(len(target_gpus), dim) if len(target_gpus) > 1 else [inputs]
        return [part.to(device) for part, device in zip(parts, target_gpus)]
    if members := _members(inputs):
        return [_rebuilt(inputs, each) for each in zip(*(scatter(member, target_gpus, dim) for member in members))]
    return [inputs] * len(target_gpus)


def scatter_kwargs(
    inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, target_gpus: Sequence[Any], dim: int = 0
) -> tuple[Any, ...]:
    """`scatter` for a call: each GPU's positional arguments, and then each GPU's keywords."""
    return tuple(zip(*scatter((inputs, kwargs or {}), target_gpus, dim)))


def gather(outputs: Sequence[Any], target_device: Any, dim: int = 0) -> Any:
    """One nest with the tensors of all joined on a device. Tensors of no dimensions become a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        moved = [each.to("cpu" if target_device == -1 else target_device) for each in outputs]
        return ops.cat(moved, dim) if first.ndim else ops.stack(moved)
    if first is None:
        return None
    if not isinstance(first, (dict, list, tuple)):
        raise TypeError(f"gather(): cannot join results of type {type(first).__name__}")
    return _rebuilt(first, [gather(each, target_device, dim) for each in zip(*map(_members, outputs), strict=True)])
