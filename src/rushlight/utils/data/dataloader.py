"""The loader: a dataset, an order and a way to collate, as an iterable of batches."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Self

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.utils.data._utils.collate import default_collate, default_convert
from rushlight.utils.data.dataset import IterableDataset, Sample, Subset, TensorDataset, fetch
from rushlight.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    count_batches,
    draw_seed,
    in_batches,
)

_FIXED = frozenset(["batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"])


def get_worker_info() -> None:
    """What a dataset can learn of the worker process that it runs in: None, as this is the main process."""


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=3)


class DataLoader(Generic[Sample]):
    """Batches of a dataset: `sampler` (or `shuffle`) gives the order, and `collate_fn` joins the samples.

    With `batch_size=None`, the samples come one by one. Everything is loaded in the calling process, so the options
    for worker processes are checked but start none.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        streams, has_sampler = isinstance(dataset, IterableDataset), sampler is not None
        conflicts = {
            "num_workers, timeout and prefetch_factor must not be negative": (
                min(num_workers, timeout, prefetch_factor or 0) < 0
            ),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0": (
                not num_workers and (prefetch_factor is not None or persistent_workers or multiprocessing_context)
            ),
            "an IterableDataset takes no shuffle, sampler or batch_sampler": (
                streams and (shuffle or has_sampler or batch_sampler is not None)
            ),
            "sampler option is mutually exclusive with shuffle": has_sampler and shuffle,
            "batch_sampler option is mutually exclusive with batch_size, shuffle, sampler, and drop_last": (
                batch_sampler is not None and (batch_size != 1 or shuffle or has_sampler or drop_last)
            ),
            "batch_size=None gives single samples and is mutually exclusive with drop_last": (
                batch_size is None and drop_last
            ),
        }
        for message, found in conflicts.items():
            if found:
                raise ValueError(f"DataLoader: {message}")
        if sampler is None and not streams:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last, self.generator = dataset, batch_size, drop_last, generator
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.collate_fn: Any = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.pin_memory, self.pin_memory_device, self.in_order = pin_memory, pin_memory_device, in_order
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and vars(self).get("_DataLoader__initialized"):
            raise ValueError(f"{name} attribute should not be set after {type(self).__name__} is initialized")
        super().__setattr__(name, value)

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._index_sampler)

    def __iter__(self) -> _BaseDataLoaderIter:
        if self.num_workers:
            _warn_once("DataLoader starts no worker processes: with num_workers > 0 it loads in the main process")
        if self.pin_memory:
            _warn_once("DataLoader pins no memory, as there is no accelerator: pin_memory=True has no effect")
        return _BaseDataLoaderIter(self)


class _BaseDataLoaderIter:
    """One pass over a loader. A sample that raises spoils only its own batch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._dataset, self._collate = loader, loader.dataset, loader.collate_fn
        streams = isinstance(self._dataset, IterableDataset)
        indices: Iterator[Any] = iter(() if streams else loader._index_sampler)
        self._base_seed = draw_seed(loader.generator)  # PyTorch draws this for its workers, even with none
        if streams:
            self._work, self._load = iter(self._dataset), self._collate
            if loader.batch_size is not None:
                self._work = in_batches(self._work, loader.batch_size, loader.drop_last)
        else:
            self._work = indices
            self._load = _load_sample if loader.batch_sampler is None else _load_batch
            self._load = functools.partial(self._load, self._dataset, self._collate)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._load(next(self._work))

    def __len__(self) -> int:
        return len(self._loader)


def _load_sample(dataset: Any, collate: Callable[[Any], Any], index: Any) -> Any:
    return collate(dataset[index])


def _load_batch(dataset: Any, collate: Callable[[Any], Any], indices: Sequence[Any]) -> Any:
    gathered = _gather_rows(dataset, indices) if collate is default_collate and isinstance(indices, list) else None
    return collate(fetch(dataset, indices)) if gathered is None else gathered


def _gather_rows(dataset: Any, indices: list[Any]) -> list[Tensor] | None:
    """A batch of a `TensorDataset`, or of a subset of one, by one gather from each tensor. None for any other."""
    if set(map(type, indices)) != {int}:
        return None
    if type(dataset) is Subset:
        return _gather_rows(dataset.dataset, [dataset.indices[each] for each in indices])
    if type(dataset) is not TensorDataset or not all(isinstance(each, Tensor) for each in dataset.tensors):
        return None
    rows = ops.tensor(indices, device="cpu")
    return [tensor[rows].contiguous() for tensor in dataset.tensors]
