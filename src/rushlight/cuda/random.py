"""Seeding the GPUs' default generators, and saving and restoring their places. Seeding does not start CUDA."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.generators import Generator, gpu_generators, unpredictable_seed
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver

__all__ = [
    "default_generators", "get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed", "manual_seed_all",
    "seed", "seed_all", "set_rng_state", "set_rng_state_all",
]  # fmt: skip


class _DefaultGenerators(Sequence[Generator]):
    """The default generator of each GPU."""

    def __len__(self) -> int:
        return driver.count()

    def __getitem__(self, index: Any) -> Any:
        return tuple(gpu_generators[each] for each in range(len(self)))[index]


default_generators = _DefaultGenerators()


def _generator_of(device: devices.DeviceLike) -> Generator:
    found = devices.resolve("cuda" if device is None else device)
    if found.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return gpu_generators[found.index]


def manual_seed(seed: int) -> None:
    """Seed the current GPU's generator. It is safe to call without a GPU."""
    gpu_generators[driver.current.index].manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed the generator of every GPU. It is safe to call without one."""
    gpu_generators.manual_seed(int(seed))


def seed() -> None:
    """Seed the current GPU's generator unpredictably."""
    manual_seed(unpredictable_seed())


def seed_all() -> None:
    """Give the generators of all GPUs one unpredictable seed."""
    manual_seed_all(unpredictable_seed())


def initial_seed() -> int:
    """The seed that the current GPU's generator started from."""
    return _generator_of("cuda").initial_seed()


def get_rng_state(device: devices.DeviceLike = "cuda") -> Tensor:
    """The seed and the offset of a GPU's generator, as 16 bytes on the CPU."""
    return _generator_of(device).get_state()


def get_rng_state_all() -> list[Tensor]:
    """`get_rng_state` of each GPU."""
    return [each.get_state() for each in default_generators]


def set_rng_state(new_state: Tensor, device: devices.DeviceLike = "cuda") -> None:
    """Put a GPU's generator back at a place that `get_rng_state` gave."""
    _generator_of(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """`set_rng_state` of each GPU. States for GPUs that this machine lacks have no effect."""
    for index, state in enumerate(new_states):
        gpu_generators[index].set_state(state)
