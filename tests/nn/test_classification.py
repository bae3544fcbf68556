import numpy as np
import pytest
import scipy.special
from records import Array, Case, Record, assert_matches, checking

import rushlight as rl
from rushlight.nn import functional as F


def nll(logs, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    logs = np.moveaxis(logs, min(1, logs.ndim - 1), -1)
    classes = logs.shape[-1]
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        wanted = np.moveaxis(target, min(1, logs.ndim - 1), -1)
        counts, divisor = 1, wanted.size / classes
    else:
        wanted, counts = target[..., None] == np.arange(classes), target != ignore_index
        divisor = (wanted @ weight * counts).sum()
    losses = -(logs * (wanted * (1 - label_smoothing) + label_smoothing / classes)) @ weight * counts
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / divisor}[reduction]


def cross_entropy(logits, *args, **kwargs):
    return nll(scipy.special.log_softmax(logits, min(1, logits.ndim - 1)), *args, **kwargs)


def classes(count, *shape):
    return Array(*shape, low=0, high=count, dtype="int64")


LINES = [Case(Array(5, 37), -1), Case(Array(3, 5, 70), 1), Case(Array(), 0), Case(Array(0, 3), 1)]
LOSSES = [
    Case(Array(9, 37), classes(37, 9)),
    Case(Array(3, 4, 5, 7), classes(4, 3, 5, 7), ignore_index=2, reduction="none"),
    Case(Array(5), classes(5), reduction="sum"),
]

RECORDS = [
    Record("softmax", scipy.special.softmax, LINES, ("float32", "bfloat16"), order=2),
    Record("log_softmax", scipy.special.log_softmax, LINES, order=2),
    Record("nn.functional.softmin", lambda x, dim: scipy.special.softmax(-x, dim), LINES[:1]),
    Record("nn.functional.nll_loss", nll, LOSSES),
    Record(
        "nn.functional.cross_entropy",
        cross_entropy,
        [*LOSSES, Case(Array(4, 5), Array(4, 5, low=0), Array(5, low=0), label_smoothing=0.2)],
        order=2,
    ),
    Record(
        "nn.functional.linear_cross_entropy",
        lambda x, matrix, target, linear_bias: cross_entropy(x @ matrix.T + linear_bias, target),
        [Case(Array(6, 3), Array(5, 3), classes(5, 6), linear_bias=Array(5))],
    ),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("shape", [(2100, 19), (2, 3, 300)])
def test_weighted_smoothed_cross_entropy_and_both_forms_of_its_gradient(shape):
    random = np.random.default_rng(0)
    logits, weight = random.normal(size=shape), random.random(shape[1])
    target = random.integers(0, shape[1], shape[:1] + shape[2:])
    x, options = rl.tensor(logits, requires_grad=True), {"ignore_index": 1, "label_smoothing": 0.3}
    loss = F.cross_entropy(x, rl.tensor(target), rl.tensor(weight), **options)
    assert_matches(loss, cross_entropy(logits, target, weight, **options))
    assert_matches(rl.autograd.grad(loss, x, create_graph=True), rl.autograd.grad(loss, x))


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("wrong", [3, -1, 1 << 40])
def test_target_out_of_range(loss, wrong):
    with pytest.raises(IndexError, match=f"Target {wrong} is out of bounds"):
        loss(rl.zeros(2, 3), rl.tensor([0, wrong]))


def test_no_target_counts():
    x = rl.ones(2, 3, requires_grad=True)
    loss = F.cross_entropy(x, rl.tensor([-100, -100]))
    loss.backward()
    assert np.isnan(loss.item())
    assert not x.grad.any()
    assert F.cross_entropy(rl.ones(0, 3), rl.zeros(0, dtype=rl.int64), reduction="sum").item() == 0


def test_large_logits_keep_their_precision():
    x = rl.tensor([[1e6, 1e6 + 1, -np.inf]], requires_grad=True)
    loss = F.cross_entropy(x, rl.tensor([1]))
    loss.backward()
    share = 1 / (1 + np.e)
    assert_matches([loss, x.grad], [-np.log1p(-share), np.array([[share, -share, 0]])])


@pytest.mark.parametrize("length", [1, 15, 16, 17, 70])
def test_nan_fills_its_own_line_alone(length):
    x = rl.zeros(2, length)
    x[0, -1] = np.nan
    assert_matches(x.softmax(1), np.array([[np.nan], [1 / length]]).repeat(length, 1))


def test_bad_input():
    x, target = rl.zeros(2, 3), rl.tensor([0, 1])
    with pytest.raises(ValueError, match=r"cross_entropy\(\).*batch_size \(2\)"):
        F.cross_entropy(x, target[:1])
    with pytest.raises(RuntimeError, match="all 3 classes"):
        F.cross_entropy(x, target, rl.ones(2))
    with pytest.raises(RuntimeError, match="int64"):
        F.nll_loss(x, target.float())
    with pytest.raises(ValueError, match="reduction"):
        F.nll_loss(x, target, reduction="median")
    with pytest.raises(NotImplementedError, match="softmax"):
        target.softmax(0)
