import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl

INF = float("inf")
CASES = [Case(Array(5, 37), 1), Case(Array(2, 5, 19), 1), Case(Array(2, 0), 1)]


def running_extreme(function):
    def reference(x, dim):
        values = function.accumulate(x, dim)
        positions = np.indices(x.shape)[dim]
        return values, np.maximum.accumulate(np.where(x == values, positions, 0), dim)

    return reference


def trapezoids(y, x):
    return np.cumsum((y[:, 1:] + y[:, :-1]) / 2 * np.diff(x), 1)


def slopes(x, spacing=(1,), dim=None, edge_order=1):
    return [np.gradient(x, *spacing, axis=dim, edge_order=edge_order)]


def rising(length):
    return Array(length, low=0.5, high=1, prepare=np.cumsum)


RECORDS = [
    Record("cumsum", np.cumsum, [*CASES, Case(Array(3, 1100), 0)], ("float32", "int8")),
    Record("cumprod", np.cumprod, CASES),
    Record("logcumsumexp", np.logaddexp.accumulate, [Case(Array(5, 37, low=-300, high=300), 1), *CASES]),
    Record("cummax", running_extreme(np.maximum), CASES, ("float32", "int32")),
    Record("cummin", running_extreme(np.minimum), CASES[:1]),
    Record("diff", np.diff, [Case(Array(5, 37)), Case(Array(5, 37), 2, 0), Case(Array(2, 3), 9)]),
    Record("trapezoid", np.trapezoid, [Case(Array(5, 37), rising(37)), Case(Array(5, 37), dx=0.25)]),
    Record("cumulative_trapezoid", trapezoids, [Case(Array(5, 37), rising(37))]),
    Record(
        "gradient",
        slopes,
        [Case(Array(5, 37), spacing=[gap], dim=1, edge_order=order) for gap in (0.5, rising(37)) for order in (1, 2)],
    ),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("function", [rl.cumprod, rl.logcumsumexp])
def test_third_derivatives_at_zeros(function):
    check_gradients(lambda x: function(x, 0), [rl.tensor([1.5, 0, 2, 0, 0, -1], dtype=rl.float64)], order=3)


def test_the_backward_scan_in_float32():
    x = rl.ones(3, 37, requires_grad=True)
    x.cumsum(1).sum().backward()
    assert x.grad.tolist() == [list(range(37, 0, -1))] * 3


def test_a_running_sum_does_not_stall():
    assert rl.tensor([2.0**24] + [1.0] * 40).cumsum(0)[-1].item() == 2**24 + 40


def test_nan_stays_in_a_running_extreme():
    values, indices = rl.tensor([1, np.nan, 5, np.nan, 0]).cummax(0)
    assert_matches(values, np.array([1] + [np.nan] * 4))
    assert indices.tolist() == [0, 1, 1, 3, 3]


def test_logcumsumexp_of_infinities():
    assert rl.tensor([-INF, -INF, 2, INF, INF, 0]).logcumsumexp(0).tolist() == [-INF, -INF, 2, INF, INF, INF]


def test_logarithms_of_complex_sums():
    values = Array(3, 11).draw(np.random.default_rng(0), "complex128")
    sums = np.exp(values.numpy()).cumsum(1)
    np.testing.assert_allclose(np.exp(values.logcumsumexp(1).numpy()), sums)
    np.testing.assert_allclose(np.exp(values.logsumexp(1).numpy()), sums[:, -1])


def test_a_scalar_is_its_own_scan():
    x = rl.tensor(3.0, requires_grad=True)
    (x.cumsum(0) + x.cumprod(0) + x.cummax(-1).values).backward()
    assert x.grad.item() == 3
