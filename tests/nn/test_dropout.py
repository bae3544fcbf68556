"""Dropout, and the counter-based bits behind its masks."""

import numpy as np
import pytest
from records import check_gradients, scattered
from scipy import stats

import rushlight as rl
from rushlight import nn
from rushlight.kernels.counters import random_bits
from rushlight.nn import functional as F
from rushlight.ops.base import Pointwise
from rushlight.ops.dropout import seeded_dropout

bits = Pointwise("random_bits", random_bits)


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


def test_every_bit_is_independent_of_those_at_nearby_seeds_and_positions():
    positions = rl.arange(1 << 16)
    pairs = [(0, 0), (1, 0), (1 << 32, 0), (0, 1 << 32), (0, 1 << 40)]
    streams = [bits(seed, positions + start).numpy() for seed, start in pairs]
    streams += [np.roll(streams[0], lag) for lag in (1, 2, 64, 1024)]
    signs = (np.array(streams)[:, None] >> np.arange(32)[:, None] & 1).reshape(-1, len(positions)) * 2.0 - 1
    scores = (signs @ signs.T)[np.triu_indices(len(signs), 1)] / len(positions) ** 0.5
    assert np.abs(scores).max() < 5.5
    assert stats.kstest(streams[0] / 2**32, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("seed", [5, 2**62 + 3, -9])
def test_the_mask_follows_row_major_positions_whatever_the_strides(seed):
    input = rl.rand(7, 37) + 1
    kept = bits(seed, rl.arange(input.numel())).numpy().reshape(7, 37) >= int(0.3 * 2**32)
    for each in (input, scattered(input)):
        np.testing.assert_allclose(seeded_dropout(each, 0.3, seed).numpy(), input.numpy() * kept / 0.7, rtol=1e-6)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("function", [F.dropout, F.dropout1d, F.alpha_dropout, F.feature_alpha_dropout])
def test_gradients(function, inplace):
    def dropped(input):
        rl.manual_seed(1)
        return function(input * input, 0.4, True, inplace)

    check_gradients(dropped, [rl.randn(3, 5, 4, dtype=rl.float64)], order=2)


@pytest.mark.parametrize(
    ("layer", "shape", "channels"),
    [
        (nn.Dropout, (4000,), 1),
        (nn.Dropout1d, (4000, 3), 1),
        (nn.Dropout2d, (40, 100, 2, 3), 2),
        (nn.Dropout3d, (4000, 2, 1, 3), 1),
    ],
)
def test_whole_channels_are_dropped_at_the_given_rate(layer, shape, channels):
    input = rl.ones(shape)
    rows = layer(0.2)(input).numpy().reshape(np.prod(shape[:channels]), -1)
    assert (rows == rows[:, :1]).all() and set(rows.flat) == {0, 1.25}
    assert stats.binomtest(int((rows[:, 0] == 0).sum()), len(rows), 0.2).pvalue > 1e-3
    assert layer(0.2).eval()(input) is input
    assert not layer(1)(input).numpy().any()


def test_alpha_dropout_keeps_mean_and_variance():
    output = nn.AlphaDropout(0.3)(rl.randn(100_000)).numpy()
    assert (output.mean(), output.var()) == pytest.approx((0, 1), abs=0.02)


def test_bad_input():
    with pytest.raises(ValueError, match="between 0 and 1"):
        nn.Dropout(1.5)
    with pytest.raises(RuntimeError, match="floating-point"):
        F.dropout(rl.arange(3))


def test_hard_gumbel_softmax_picks_by_probability_and_has_a_gradient():
    logits = rl.tensor([0.1, 0.6, 0.3]).log().requires_grad_()
    sample = F.gumbel_softmax(logits.expand(5000, 3), hard=True)
    assert stats.chisquare(sample.detach().numpy().sum(0).astype(int), [500, 3000, 1500]).pvalue > 1e-3
    sample[:, 0].sum().backward()
    assert logits.grad[0] > 0 > logits.grad[1]
