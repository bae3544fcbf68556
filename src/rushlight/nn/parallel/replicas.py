"""Copies of a module on several GPUs, and calling them side by side."""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from typing import Any

import rushlight  # its `cuda` is imported on first use, which `import rushlight.nn` should not be
from rushlight.amp.autocast_mode import autocast, get_autocast_dtype, is_autocast_enabled
from rushlight.core.modes import is_grad_enabled, set_grad_enabled
from rushlight.nn.modules.module import Module


def replicate(network: Module, devices: Sequence[Any], detach: bool = False) -> list[Module]:
    """A copy of a module on each device. Unless they are detached, gradients flow back to its own parameters."""
    tensors, replicas = [*network.parameters(), *network.buffers()], []
    for moved in rushlight.cuda.comm.broadcast_coalesced(
        [each.detach() if detach else each for each in tensors], devices
    ):
        stand_ins: dict[Any, Any] = dict(zip(tensors, moved))
        stand_ins |= {each: copy.copy(each) for each in network.modules()}
        for module in network.modules():
            for table in ("_parameters", "_buffers", "_modules"):
                members = {name: stand_ins.get(each) for name, each in getattr(module, table).items()}
                vars(stand_ins[module])[table] = members
        replicas.append(stand_ins[network])
    return replicas


def parallel_apply(
    modules: Sequence[Module],
    inputs: Sequence[Any],
    kwargs_tup: Sequence[dict[str, Any]] | None = None,
    devices: Sequence[Any] | None = None,
) -> list[Any]:
    """Call each module on its inputs, in a thread with this one's modes and its device's current stream."""
    records, casting = is_grad_enabled(), (get_autocast_dtype("cuda"), is_autocast_enabled("cuda"))
    arguments = [each if isinstance(each, (list, tuple)) else (each,) for each in inputs]
    streams = [rushlight.cuda.current_stream(each) for each in devices or [each[0].device for each in arguments]]

    results, errors = list[Any]([None] * len(modules)), list[Exception]()

    def call(number: int) -> None:
        try:
            with rushlight.cuda.stream(streams[number]), set_grad_enabled(records), autocast("cuda", *casting):
                results[number] = modules[number](*arguments[number], **kwargs_tup[number] if kwargs_tup else {})
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=call, args=[number]) for number in range(len(modules))]
    for action in (threading.Thread.start, threading.Thread.join):
        for each in threads:
            action(each)
    if errors:
        raise errors[0]
    return results
