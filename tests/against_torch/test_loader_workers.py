"""With one seed, workers give PyTorch's batches: the same order, and the same random augmentations."""

import random

import numpy as np
import pytest
import torch

import rushlight


def passes(library, streams, **options):
    def sample(index):
        return index, random.random(), np.random.rand(), library.rand(()).item()

    class Indexed(library.utils.data.Dataset):
        def __len__(self):
            return 23

        def __getitem__(self, index):
            return sample(index)

    class Stream(library.utils.data.IterableDataset):
        def __iter__(self):
            return map(sample, range((11, 2, 7)[library.utils.data.get_worker_info().id]))

    library.manual_seed(5)
    dataset = Stream() if streams else Indexed()
    loader = library.utils.data.DataLoader(
        dataset, 2, not streams, num_workers=3, multiprocessing_context="fork", **options
    )
    return [[[each.tolist() for each in batch] for batch in loader] for _ in range(3)], library.rand(2).tolist()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}, {"prefetch_factor": 1, "drop_last": True}])
def test_three_passes(streams, options):
    assert passes(rushlight, streams, **options) == passes(torch, streams, **options)
