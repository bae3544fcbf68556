"""How tensors are pickled between processes."""

from __future__ import annotations

import resource
from multiprocessing.reduction import ForkingPickler
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.runtime import sharing

_strategy = "file_descriptor"


def reduce_tensor(tensor: Tensor) -> Any:
    """A tensor's usual pickled form, unless that would cut it off from its history unnoticed."""
    if not tensor.is_leaf:
        raise RuntimeError("a non-leaf tensor cannot take its history to another process: detach() it first")
    return tensor.__reduce_ex__(5)


def init_reductions() -> None:
    """Have `multiprocessing` share the tensors that it sends. Importing this package does so."""
    sharing.send_by_sharing()
    ForkingPickler.register(Tensor, reduce_tensor)


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The value last given to `set_sharing_strategy`."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Either way, a shared storage holds one file descriptor and has no name that could be left behind.

    Programs ask for "file_system" when they run out of descriptors, so it raises their limit as far as it may go.
    """
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise ValueError(f"set_sharing_strategy(): expected 'file_descriptor' or 'file_system', not {new_strategy!r}")
    _strategy, (_, most) = new_strategy, resource.getrlimit(resource.RLIMIT_NOFILE)
    if new_strategy == "file_system" and most != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
