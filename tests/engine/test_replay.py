"""An operator that is called as before skips its checks, and must still do all that its first call did."""

import numpy as np
import pytest

import rushlight as rl

CALLS = [
    (lambda x: x.std(1), lambda x: x.std(1, ddof=1)),
    (lambda x: x.cumsum(1), lambda x: x.cumsum(1)),
    (lambda x: x.topk(2, 0).values, lambda x: -np.sort(-x, 0)[:2]),
    (lambda x: x.max(0).indices, lambda x: x.argmax(0)),
    (lambda x: x.reshape(-1), lambda x: x.reshape(-1)),
    (lambda x: x[1:3, None, 2], lambda x: x[1:3, None, 2]),
    (lambda x: x.chunk(3, 1)[2], lambda x: x[:, 4:]),
    (lambda x: rl.stack([x, x * 2], 1), lambda x: np.stack([x, x * 2], 1)),
]


@pytest.mark.parametrize(("call", "reference"), CALLS)
def test_repeated_calls_follow_the_data(call, reference):
    data = np.random.default_rng(0).normal(size=(5, 6, 4))
    for tensor, array in zip(rl.tensor(data), data):
        np.testing.assert_allclose(call(tensor.t()).numpy(), reference(array.T))


def test_a_repeated_reshape_copies_and_keeps_its_gradient():
    for tracked in (False, True) * 4:
        x = rl.ones(2, 3, requires_grad=tracked)
        flat = x.t().reshape(-1).mul_(rl.arange(6))
        assert flat._base is None and x.sum() == 6
        if tracked:
            assert rl.autograd.grad(flat.sum(), x)[0].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_repeated_call_still_reports_bad_data():
    for _ in range(4):
        rl.ones(3).index_select(0, rl.tensor([2]))
    with pytest.raises(IndexError, match="index_select"):
        rl.ones(3).index_select(0, rl.tensor([3]))
