"""Quantized tensors."""

import copy
import pickle

import pytest

import rushlight as rl

X = [[-1.0, 0.24, 0.26], [3.0, 100.0, -100.0]]


def test_per_tensor():
    q = rl.quantize_per_tensor(rl.tensor(X), 0.5, 10, rl.quint8)
    assert q.int_repr().tolist() == [[8, 10, 11], [16, 210, 0]] and q.t()[2].dequantize().tolist() == [0.5, -5]
    assert (q.dtype, q.shape, q.qscheme(), q.q_scale(), q.q_zero_point()) == (
        rl.quint8,
        (2, 3),
        rl.per_tensor_affine,
        0.5,
        10,
    )
    assert "dtype=torch.quint8" in repr(q) and "scale=0.5, zero_point=10" in repr(q)


def test_per_channel_and_copies():
    q = rl.quantize_per_channel(rl.tensor(X), rl.tensor([0.25, 2.0]), rl.tensor([0, 100]), 0, rl.qint8)
    target = rl.quantize_per_tensor(rl.zeros(2, 3), 1, 0, rl.qint8)
    for each in (q.clone(), copy.deepcopy(q), pickle.loads(pickle.dumps(q)), target.copy_(q)):
        assert each.dequantize().tolist() == [[-1, 0.25, 0.25], [4, 54, -100]] and each.q_per_channel_axis() == 0


def test_they_are_not_computed_with():
    q = rl.quantize_per_tensor(rl.tensor(X), 0.5, 0, rl.qint8)
    for attempt in (
        lambda: q + q,
        q.sum,
        q.float,
        q.numpy,
        q.tolist,
        lambda: rl.ones(2, 3).copy_(q),
        lambda: rl.ones(1, dtype=rl.qint8),
    ):
        with pytest.raises(NotImplementedError, match="dequantize"):
            attempt()
    with pytest.raises(RuntimeError, match="zero point 300 is out of range"):
        rl.quantize_per_tensor(rl.tensor(X), 0.5, 300, rl.quint8)
