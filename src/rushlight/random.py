"""Seeding the default generators, and saving and restoring their places."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rushlight.ops.generators import (
    Places,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from rushlight.runtime.devices import DeviceLike, resolve

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """Put the default generators back where they were when the block ends.

    Those are the CPU's and every GPU's, or the CPU's and those of the GPUs that `devices` lists.
    """
    if not enabled or device_type == "meta":
        yield
        return
    if devices and device_type not in (None, "cpu", "cuda"):
        raise RuntimeError(f"fork_rng(): no {device_type} accelerator is available, but got devices {devices}")
    gpus = [] if device_type == "cpu" else None if devices is None else [resolve(each).index for each in devices]
    places = Places()
    try:
        yield
    finally:
        places.restore(gpus and [each for each in gpus if each is not None])
