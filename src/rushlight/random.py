"""Seeding the default generator, and saving and restoring its place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rushlight.ops.generators import default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from rushlight.runtime.devices import DeviceLike

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """Put the default generator back where it was when the block ends.

    `devices` lists accelerators of `device_type` whose generators are restored too. None exist, so it must be empty.
    """
    if not enabled or device_type == "meta":
        yield
        return
    if devices and device_type != "cpu":
        raise RuntimeError(f"fork_rng(): no accelerator is available, but got devices {devices}")
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)
