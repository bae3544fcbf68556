"""The loader: a dataset, an order and a way to collate, as an iterable of batches."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Self

from rushlight.runtime.cuda import driver
from rushlight.utils.data._utils.collate import default_collate, default_convert
from rushlight.utils.data._utils.fetch import Fetcher
from rushlight.utils.data._utils.pin_memory import pin_memory
from rushlight.utils.data._utils.worker import get_worker_info as get_worker_info
from rushlight.utils.data.dataset import IterableDataset, Sample
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, count_batches, draw_seed

_FIXED = frozenset(["batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"])


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=3)


class DataLoader(Generic[Sample]):
    """Batches of a dataset: `sampler` (or `shuffle`) gives the order, and `collate_fn` joins the samples.

    With `batch_size=None`, the samples come one by one. With `num_workers`, that many processes each keep
    `prefetch_factor` batches ready. They call `worker_init_fn(id)` first, last for one pass unless they are
    `persistent_workers`, and may take `timeout` seconds over a batch. Without `in_order`, the first ready comes first.
    """

    _iterator: _MultiProcessingDataLoaderIter | None = None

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
            "num_workers and timeout must not be negative": min(num_workers, timeout) < 0,
            "prefetch_factor must be positive": prefetch_factor is not None and prefetch_factor < 1,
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
        if name == "multiprocessing_context" and isinstance(value, str):
            import multiprocessing

            value = multiprocessing.get_context(value)
        super().__setattr__(name, value)

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        return _length(Fetcher(self), self._index_sampler)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_iterator": None}  # a copy starts workers of its own

    def __iter__(self) -> _BaseDataLoaderIter:
        if self.pin_memory and not driver.count():
            _warn_once("DataLoader pins no memory, as there is no accelerator: pin_memory=True has no effect")
        if self._iterator is not None and self._iterator._workers.are_alive():
            self._iterator._reset(self)
            return self._iterator
        iterator = self._get_iterator()
        if self.persistent_workers and isinstance(iterator, _MultiProcessingDataLoaderIter):
            self._iterator = iterator
        return iterator

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)


def _length(fetcher: Fetcher, sampler: Any) -> int:
    if fetcher.streams:
        return count_batches(len(fetcher.dataset), fetcher.batch_size, fetcher.drop_last)
    return len(sampler)


class _BaseDataLoaderIter:
    """A pass over a loader. It does not hold the loader, so that dropping both stops their workers at once."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._fetcher, self._index_sampler = Fetcher(loader), loader._index_sampler
        self._sampler_iter, self._pins = self._requests(), loader.pin_memory and driver.count() > 0
        self._base_seed = draw_seed(loader.generator)  # PyTorch draws this for its workers, even with none

    def _requests(self) -> Iterator[Any]:
        return itertools.repeat(None) if self._fetcher.streams else iter(self._index_sampler)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return pin_memory(self._next_data()) if self._pins else self._next_data()

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return _length(self._fetcher, self._index_sampler)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._load = self._fetcher.begin()

    def _next_data(self) -> Any:
        return self._load(next(self._sampler_iter))


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        from rushlight.utils.data._utils.workers import Workers

        super().__init__(loader)
        self._workers, self._persistent = Workers(loader, self._base_seed), loader.persistent_workers
        self._reset(loader)

    def _reset(self, loader: DataLoader[Any]) -> None:
        # At first this is a second call of the sampler's `__iter__`. PyTorch makes both, which may draw numbers.
        self._workers.begin(self._requests(), self._fetcher.streams)

    def _next_data(self) -> Any:
        try:
            return next(self._workers)
        except StopIteration:
            if not self._persistent:
                self._shutdown_workers()
            raise

    def _shutdown_workers(self) -> None:
        self._workers.close()
