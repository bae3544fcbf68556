"""From a sampler's indices, or a stream, to a collated batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.utils.data._utils.collate import default_collate
from rushlight.utils.data.dataset import IterableDataset, Subset, TensorDataset, fetch

if TYPE_CHECKING:
    from rushlight.utils.data.dataloader import DataLoader


class _Stream:
    """A dataset's samples, which stay ended once they have ended: some iterators would start again."""

    def __init__(self, samples: Iterator[Any]) -> None:
        self.samples = samples

    def take(self, count: int) -> list[Any]:
        taken = []
        try:
            for _ in range(count):
                taken.append(next(self.samples))
        except StopIteration:
            self.samples = iter(())
        return taken


class Fetcher:
    """The part of a loader that a worker needs. A sample that raises spoils only its own batch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.dataset, self.collate, self.batched = loader.dataset, loader.collate_fn, loader.batch_sampler is not None
        self.batch_size, self.drop_last = loader.batch_size or 1, loader.drop_last
        self.streams = isinstance(self.dataset, IterableDataset)

    def begin(self) -> Callable[[Any], Any]:
        """Start a pass. The function loads a batch, and raises `StopIteration` at the end of a stream."""
        if self.streams:
            samples = _Stream(iter(self.dataset))
            return lambda _: self._from_stream(samples)
        return self._batch if self.batched else lambda index: self.collate(self.dataset[index])

    def _from_stream(self, samples: _Stream) -> Any:
        batch = samples.take(self.batch_size)
        if len(batch) < (self.batch_size if self.drop_last else 1):
            raise StopIteration
        return self.collate(batch if self.batched else batch[0])

    def _batch(self, indices: Any) -> Any:
        plain = self.collate is default_collate and isinstance(indices, list)
        gathered = _gather_rows(self.dataset, indices) if plain else None
        return self.collate(fetch(self.dataset, indices)) if gathered is None else gathered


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
