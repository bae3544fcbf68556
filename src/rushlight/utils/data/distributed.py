"""The sampler that shares a dataset among processes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized

from rushlight import ops
from rushlight.utils.data.sampler import Sampler, count_batches, permutation


class DistributedSampler(Sampler[int]):
    """One of `num_replicas` equal shares of a dataset, which is cut short or wraps around to divide evenly.

    `num_replicas` and `rank` default to the process group's. Call `set_epoch` before each pass, or every pass has the
    same order.
    """

    def __init__(
        self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None, shuffle: bool = True,
        seed: int = 0, drop_last: bool = False,
    ) -> None:  # fmt: skip
        if num_replicas is None or rank is None:
            from rushlight.distributed.groups import resolve

            world = resolve(None, "DistributedSampler without num_replicas and rank")
            num_replicas = world.size() if num_replicas is None else num_replicas
            rank = world.rank() if rank is None else rank
        if not 0 <= rank < num_replicas:
            raise ValueError(f"Invalid rank {rank}, rank should be in the interval [0, {num_replicas - 1}]")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = count_batches(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[int]:
        length = len(self.dataset)
        generator = ops.Generator().manual_seed(self.seed + self.epoch)
        order = permutation(length, generator) if self.shuffle else range(length)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle of the next pass."""
        self.epoch = epoch
