import numpy as np
import pytest
import scipy.stats
from records import Array, Case, Record, assert_matches, checking

import rushlight as rl

NAN, INF = float("nan"), float("inf")
CASES = [Case(Array(5, 37), 1), Case(Array(5, 37), 0)]
KINDS = ("float32", "int64")


def ranked(x, dim, ranks=None, sign=1):
    order = np.argsort(sign * x, dim, kind="stable")
    values = np.take_along_axis(x, order, dim)
    return (values, order) if ranks is None else (values.take(ranks, dim), order.take(ranks, dim))


def with_nans(values):
    return np.where(values > 1, np.nan, values)


def quantile(function):
    return lambda x, q, dim=None, interpolation="linear": function(x, q, dim, method=interpolation)


def unique(x, dim=None, **wanted):
    values, inverse, counts = np.unique(x, axis=dim, **wanted)
    return values, inverse.reshape(x.shape if dim is None else -1), counts


def searchsorted(rows, values, side="left"):
    return np.array([np.searchsorted(*pair, side) for pair in zip(rows, values)])


def cov(x, **weights):
    return np.cov(x, **weights)


BOTH = {"return_inverse": True, "return_counts": True}
RULES = ("linear", "lower", "higher", "midpoint", "nearest")
RECORDS = [
    Record("sort", ranked, [*CASES, Case(Array(2, 0), 1)], (*KINDS, "bool", "bfloat16")),
    Record("argsort", lambda x, dim, down: ranked(x, dim, sign=-1)[1], [Case(Array(5, 37), 1, True)], KINDS, order=0),
    Record("msort", lambda x: np.sort(x, 0), [Case(Array(5, 37))]),
    Record("topk", lambda x, k: ranked(x, 1, range(k), -1), [Case(Array(5, 37), k) for k in (7, 1, 20, 37)], KINDS),
    Record("kthvalue", lambda x, k: ranked(x, 1, k - 1), [Case(Array(5, 37), k) for k in (7, 1, 20, 37)], KINDS),
    Record("median", lambda x, dim: ranked(x, dim, (x.shape[dim] - 1) // 2), [*CASES, Case(Array(3, 4), 1)], KINDS),
    Record("nanmedian", lambda x: np.nanquantile(x, 0.5, method="lower"), [Case(Array(5, 37, prepare=with_nans))]),
    Record("quantile", quantile(np.quantile), [Case(Array(5, 37), 0.3, 1, interpolation=rule) for rule in RULES]),
    Record(
        "nanquantile", quantile(np.nanquantile), [Case(Array(5, 37, prepare=with_nans), Array(3, low=0, high=1), 1)]
    ),
    Record(
        "unique",
        unique,
        [Case(Array(5, 37), **BOTH), Case(Array(5, 90, low=0), dim=1, **BOTH), Case(Array(0), **BOTH)],
        ("int64",),
        order=0,
        meta=False,
    ),
    Record(
        "searchsorted",
        searchsorted,
        [Case(Array(3, n, prepare=np.sort), Array(3, 900), side=side) for n in (37, 0) for side in ("left", "right")],
        KINDS,
        order=0,
    ),
    Record(
        "bucketize",
        lambda x, edges: np.searchsorted(edges, x),
        [Case(Array(5, 37), Array(8, prepare=np.sort))],
        order=0,
    ),
    Record("isin", np.isin, [Case(Array(5, 37, high=9), Array(n, high=9)) for n in (4, 1, 0)], ("int64",), order=0),
    Record(
        "bincount",
        np.bincount,
        [Case(Array(99, low=0, high=9, dtype="int32"), weights, 11) for weights in (None, Array(99))],
        order=0,
        meta=False,
    ),
    Record("histc", lambda x, n, *ends: np.histogram(x, n, ends)[0], [Case(Array(5, 37), 7, -1, 1.5)], order=0),
    Record(
        "histogram",
        lambda x, bins, weight=None, **rest: np.histogram(x, bins, weights=weight, **rest),
        [Case(Array(99), 7), Case(Array(99), Array(5, prepare=np.sort), weight=Array(99, low=0), density=True)],
        order=0,
        meta=False,
    ),
    Record("histogramdd", np.histogramdd, [Case(Array(99, 2), [3, 4])], order=0, meta=False),
    Record(
        "cov",
        cov,
        [
            Case(Array(3, 9)),
            Case(Array(3, 9), fweights=Array(9, low=1, high=4, dtype="int64"), aweights=Array(9, low=1)),
        ],
    ),
    Record("corrcoef", np.corrcoef, [Case(Array(3, 9))]),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_sorts_last_and_the_zeros_are_equal(dtype):
    x = rl.from_numpy(np.array([0.0, NAN, -INF, -0.0, -NAN, INF, 0.0, -1e-40], dtype))
    assert x.argsort().tolist() == [2, 7, 0, 3, 6, 5, 1, 4]
    assert x.argsort(descending=True).tolist() == [1, 4, 5, 0, 3, 6, 7, 2]
    assert x.topk(4).indices.tolist() == [1, 4, 5, 0]
    assert x.median(0).indices.item() == 1
    long = x.repeat(5)
    assert_matches(long.argsort(), np.argsort(long.numpy(), kind="stable"))
    assert_matches(long.topk(33, largest=False).indices, long.argsort()[:33])


def test_every_bit_of_a_wide_key_counts():
    random = np.random.default_rng(0)
    values = (random.integers(-3, 3, (3, 20001)) << 61) + random.integers(0, 5, (3, 20001))
    order = np.argsort(values, kind="stable")
    assert_matches(rl.from_numpy(values).argsort(), order)
    assert_matches(rl.from_numpy(values).topk(5000, largest=False).indices, order[:, :5000])


def test_mode_is_the_smallest_of_the_commonest():
    values = np.random.default_rng(0).integers(0, 4, (37, 6))
    for dim in (0, 1):
        found, indices = rl.from_numpy(values).mode(dim, keepdim=True)
        assert_matches(found, scipy.stats.mode(values, dim, keepdims=True).mode)
        assert_matches(found, np.take_along_axis(values, indices.numpy(), dim))


def test_equals_of_the_median_share_its_gradient():
    x = rl.tensor([1.0, 2, 0, 1], requires_grad=True)
    x.median().backward()
    assert x.grad.tolist() == [0.5, 0, 0, 0.5]


def test_unique_consecutive():
    found = rl.tensor([3, 3, 1, 3, 3, 3]).unique_consecutive(**BOTH)
    assert [each.tolist() for each in found] == [[3, 1, 3], [0, 0, 1, 2, 2, 2], [2, 1, 3]]


def test_nan_matches_nothing():
    x = rl.tensor([NAN, 1, NAN])
    assert rl.isin(x, x).tolist() == [False, True, False]
    assert x.unique(return_counts=True)[1].tolist() == [1, 1, 1]
    assert np.isnan(x.quantile(0.0).item())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rl.ones(3).topk(4), RuntimeError, r"topk\(\): .*out of range"),
        (lambda: rl.ones(3).kthvalue(0), RuntimeError, "out of range"),
        (lambda: rl.ones(3, dtype=rl.complex64).sort(), RuntimeError, "no order"),
        (lambda: rl.ones(2, 0).median(1), IndexError, "non-zero size"),
        (lambda: rl.ones(3).quantile(1.5), RuntimeError, "range"),
        (lambda: rl.searchsorted(rl.ones(2, 3), rl.ones(3, 3)), RuntimeError, "all but the last"),
        (lambda: rl.searchsorted(rl.ones(2), 1.0, sorter=rl.tensor([0, 2])), RuntimeError, "out of bounds"),
        (lambda: rl.tensor([1, -1]).bincount(), RuntimeError, "non-negative"),
        (lambda: rl.tensor([1, NAN]).histc(), RuntimeError, "not finite"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
