import collections

import numpy as np
import pytest

import rushlight as rl
from rushlight.utils import data

Pair = collections.namedtuple("Pair", "left right")


class Stream(data.IterableDataset):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(range(self.length))

    def __len__(self):
        return self.length


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("make", [range, Stream])
def test_batches(make):
    assert listed(data.DataLoader(make(5), 2)) == [[0, 1], [2, 3], [4]]
    assert listed(data.DataLoader(make(5), 2, drop_last=True)) == [[0, 1], [2, 3]]
    assert list(data.DataLoader(make(3), None)) == [0, 1, 2]
    assert [len(data.DataLoader(make(5), size, drop_last=drop)) for size, drop in [(2, False), (2, True)]] == [3, 2]
    assert not list(data.DataLoader(make(0), 2))


def test_a_shuffle_is_pytorchs_for_the_seed():
    rl.manual_seed(0)
    loader = data.DataLoader(range(6), 6, shuffle=True)
    assert listed(loader) == [[0, 4, 3, 5, 2, 1]]
    assert listed(loader) != [[0, 4, 3, 5, 2, 1]]


def test_gathered_batches_equal_stacked_ones():
    features = rl.tensor(np.arange(60.0).reshape(3, 10, 2)).transpose(0, 1)
    dataset = data.Subset(data.TensorDataset(features, rl.arange(10)), [9, -2, 0, 3, 3])
    fast = data.DataLoader(dataset, 3)
    plain = data.DataLoader(dataset, 3, collate_fn=lambda batch: data.default_collate(batch))
    for ours, expected in zip(fast, plain, strict=True):
        assert type(ours) is list
        assert [(each.tolist(), each.stride()) for each in ours] == [
            (each.tolist(), each.stride()) for each in expected
        ]
    with pytest.raises(IndexError):
        list(data.DataLoader(dataset.dataset, sampler=[10]))


def test_a_subclass_is_asked_for_its_samples():
    class Doubled(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    class Shifted(data.Subset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

    assert listed(data.DataLoader(Shifted(Doubled(rl.arange(3)), [2, 1]), 2)) == [[5, 3]]


def test_collation_keeps_the_structure():
    def sample(n):
        return {"pair": Pair(n, n / 2), "text": str(n), "arrays": (np.full(2, n, np.uint8), np.float32(n)), "on": n > 1}

    batch = data.default_collate([sample(1), sample(2)])
    assert (batch["pair"].left.dtype, batch["pair"].right.dtype, batch["on"].dtype) == (rl.int64, rl.float64, rl.bool)
    assert batch["text"] == ["1", "2"]
    assert [(each.dtype, each.tolist()) for each in batch["arrays"]] == [
        (rl.uint8, [[1, 1], [2, 2]]),
        (rl.float32, [1, 2]),
    ]
    assert data.default_convert(sample(1))["arrays"][0].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_joined_datasets():
    joined = data.ConcatDataset([range(2), [], range(10, 13)])
    assert list(joined) == [0, 1, 10, 11, 12] and joined[-4] == 1
    assert list(Stream(2) + Stream(1)) == [0, 1, 0]
    assert next(iter(data.DataLoader(data.StackDataset(x=range(3), y="abc"), 2)))["y"] == ["a", "b"]


def test_random_split_shares_out_the_remainder():
    parts = data.random_split(range(10), [0.35, 0.35, 0.3], rl.Generator().manual_seed(1))
    assert [len(part) for part in parts] == [4, 3, 3]
    assert sorted(each for part in parts for each in part) == list(range(10))
    with pytest.raises(ValueError, match="add up"):
        data.random_split(range(10), [3, 3])


def test_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert len(list(data.RandomSampler(range(3), True, 70))) == 70
    assert sorted(data.SubsetRandomSampler([7, 5, 9])) == [5, 7, 9]
    assert set(data.WeightedRandomSampler([0, 1, 0], 9)) == {1}
    assert [list(data.DistributedSampler(range(5), 2, rank, False)) for rank in (0, 1)] == [[0, 2, 4], [1, 3, 0]]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"batch_size": None, "drop_last": True},
        {"persistent_workers": True},
        {"prefetch_factor": 0, "num_workers": 1},
    ],
)
def test_conflicting_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        data.DataLoader(range(3), **options)
