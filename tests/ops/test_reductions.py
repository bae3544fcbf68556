import itertools
import pickle

import numpy as np
import pytest
import scipy.special
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl

NAN, INF = float("nan"), float("inf")
ALONG = [Case(Array(5, 37), 1), Case(Array(5, 37), 0)]
ANY = [*ALONG, Case(Array())]
EMPTY = [Case(Array(2, 0, 4), 1), Case(Array(2, 0, 4), 2)]


def with_nans(values):
    return np.where(values > 1, np.nan, values)


def located(value, position):
    return lambda x, dim: (value(x, dim), position(x, dim))


def spread(function, with_mean=False):
    def reference(x, dim=None, correction=1):
        result = function(x, dim, ddof=correction)
        return (result, np.mean(x, dim)) if with_mean else result

    return reference


def norm(x, p, dim):
    return np.linalg.norm(x, p, dim)


def renorm(x, p, dim, most):
    norms = np.linalg.norm(x, p, 1 - dim, keepdims=True)
    return np.where(norms > most, x * most / (norms + 1e-7), x)


SPREADS = [*ALONG, Case(Array(5, 37), 1, correction=0.5)]
RECORDS = [
    Record("sum", np.sum, ANY + EMPTY, ("float32", "int8")),
    Record("mean", np.mean, ANY),
    Record("prod", np.prod, ANY + EMPTY),
    Record("nansum", np.nansum, [Case(Array(5, 37, prepare=with_nans), 1)]),
    Record("nanmean", np.nanmean, [Case(Array(5, 37, prepare=with_nans), 1)]),
    Record("count_nonzero", np.count_nonzero, [Case(Array(5, 37), 1)], ("int32",), order=0),
    Record("any", np.any, ANY + EMPTY, ("bool",), order=0),
    Record("all", np.all, [Case(Array(37, 2), 1), *EMPTY], ("bool",), order=0),
    Record("amax", np.max, ANY),
    Record("amin", np.min, ALONG[:1]),
    Record("aminmax", lambda x, dim: (x.min(dim), x.max(dim)), [Case(Array(5, 37), dim=1)]),
    Record("max", located(np.max, np.argmax), ALONG, ("float32", "int64")),
    Record("min", located(np.min, np.argmin), ALONG[:1], ("float32", "bool")),
    Record("argmax", np.argmax, ANY, order=0),
    Record("argmin", np.argmin, ALONG[:1], ("uint8",), order=0),
    Record("var", spread(np.var), SPREADS, ("float32", "complex64"), order=2),
    Record("std", spread(np.std), SPREADS[:1], order=2),
    Record("var_mean", spread(np.var, True), SPREADS[:1]),
    Record("std_mean", spread(np.std, True), SPREADS[:1]),
    Record("logsumexp", scipy.special.logsumexp, [Case(Array(5, 37, low=-500, high=500), 1), Case(Array(5, 37), 1)]),
    Record("norm", norm, [Case(Array(5, 37), p, 1) for p in (2, 1, 0, INF, -INF, 3, -1.5)]),
    Record("dist", lambda x, y: np.linalg.norm(x - y), [Case(Array(5, 37), Array(37))]),
    Record("renorm", renorm, [Case(Array(5, 37), 2, 0, 7.0)]),
    Record("nn.functional.normalize", lambda x: x / norm(x, 2, 1)[:, None], [Case(Array(5, 37))]),
]

test_record = checking(RECORDS)


@pytest.fixture
def three_threads():
    before = rl.get_num_threads()
    rl.set_num_threads(3)
    yield
    rl.set_num_threads(before)


@pytest.mark.parametrize("shape", [(3, 5, 19), (2, 3, 1), (70, 33, 41), (2, 40001, 3)])
def test_every_subset_of_dimensions_in_every_memory_order(shape, three_threads):
    values = np.random.default_rng(0).integers(-50, 50, shape).astype("float32")
    for order in itertools.permutations(range(3)):
        ours, theirs = rl.from_numpy(values).permute(order), values.transpose(order)
        for dims in [each for count in (1, 2, 3) for each in itertools.combinations(range(3), count)]:
            np.testing.assert_array_equal(ours.sum(dims).numpy(), theirs.sum(dims, dtype="float64"))
        for dim in (None, 0, 1, 2):
            np.testing.assert_array_equal(ours.argmax(dim).numpy(), theirs.argmax(dim))


def test_bits_do_not_depend_on_the_thread_count(three_threads):
    x = rl.from_numpy(np.random.default_rng(0).standard_normal((501, 703)))

    def results():
        return [x.sum(), x.sum(0), x.sum(1), x.var(1), x.cumsum(0), x.cumsum(1)]

    threaded = results()
    rl.set_num_threads(1)
    assert [each.numpy().tobytes() for each in results()] == [each.numpy().tobytes() for each in threaded]


def test_nan_wins_at_every_position():
    for length in (1, 2, 16, 17, 35):
        x = rl.from_numpy(np.where(np.triu(np.ones((length, length))), np.nan, INF).astype("float32"))
        for values, indices in (x.max(1), x.min(1), x.t().contiguous().max(0)):
            assert np.isnan(values.numpy()).all()
            assert indices.tolist() == list(range(length))
        assert np.isnan(x.amax(1).numpy()).all() and np.isnan(x.amin(1).numpy()).all()


def test_the_first_position_wins_even_at_the_lowest_value():
    assert rl.full((2, 37), -INF).argmax(1).tolist() == [0, 0]


def test_a_long_sum_does_not_stall():
    ones = rl.ones(1, 2).expand(2**25, 2)
    assert ones.mean(0).tolist() == ones.t().mean(1).tolist() == [1, 1]


@pytest.mark.host  # too large to emulate
def test_a_sum_counts_past_32_bits():
    assert rl.ones((), dtype=rl.int64).expand(65536, 32769).sum().item() == 2147549184


def test_integers_never_pass_through_a_float():
    x = rl.tensor([2**53 + 1, 2])
    assert (x.sum().item(), x.max().item(), x.cumsum(0)[1].item()) == (2**53 + 3, 2**53 + 1, 2**53 + 3)


def test_variance_does_not_cancel():
    values = np.random.default_rng(0).standard_normal((5, 37)) + 1e9
    assert_matches(rl.from_numpy(values).var(1), values.var(1, ddof=1), 100)
    assert rl.full((2, 256), 1234.1).var(1).tolist() == [0, 0]
    equal = rl.tensor(values[:, :1], requires_grad=True)
    for length in (3, 5, 7, 777):
        spread = (equal / 7).expand(5, length).std(1)
        assert not spread.any() and not rl.autograd.grad(spread.sum(), equal)[0].any()


def test_empty_reductions():
    assert_matches(rl.ones(2, 0, 4).mean(1), np.full((2, 4), NAN))
    assert rl.ones(2, 0, 4).mean(2).shape == (2, 0)
    assert rl.ones(2, 0).logsumexp(1).tolist() == [-INF, -INF]
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert np.isnan(rl.ones(1).var().item())


def test_logsumexp_of_infinities():
    assert rl.tensor([[-INF, -INF], [INF, 0], [-INF, 3]]).logsumexp(1).tolist() == [-INF, INF, 3]


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (rl.max, [3, 1, 3], [0.5, 0, 0.5]),
        (lambda x: x.max(0).values, [3, 1, 3], [1, 0, 0]),
        (rl.prod, [2, 0, 3], [0, 6, 0]),
        (rl.prod, [2, 0, 0], [0, 0, 0]),
        (rl.std, [2, 2, 2], [0, 0, 0]),
        (rl.norm, [0, 0, 0], [0, 0, 0]),
        (lambda x: x.norm(3), [0, 0, 0], [0, 0, 0]),
        (lambda x: x.norm(0.5), [0, 4, 0], [0, 1, 0]),
        (lambda x: x.norm(INF), [-3, 1, 3], [-0.5, 0, 0.5]),
    ],
)
def test_gradients_at_zeros_and_ties(function, values, expected):
    x = rl.tensor(values, dtype=rl.float64, requires_grad=True)
    function(x).backward()
    assert_matches(x.grad, np.array(expected, float))


def test_a_product_has_gradients_of_every_order_at_zeros():
    check_gradients(rl.prod, [rl.tensor([0, 2, 0, 0, -1.5], dtype=rl.float64)], order=3)


def test_named_results():
    result = rl.tensor([1.0, 5.0]).max(0)
    assert type(result) is type(pickle.loads(pickle.dumps(result))) is rl.return_types.max
    assert repr(result) == f"torch.return_types.max(\nvalues={rl.tensor(5.0)!r},\nindices={rl.tensor(1)!r})"
    out = rl.empty(()), rl.empty((), dtype=rl.int64)
    assert rl.max(rl.tensor([7.0, 5.0]), 0, out=out).values is out[0]
    assert (out[0].item(), out[1].item()) == (7, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rl.ones(0).max(), RuntimeError, r"max\(\): expected reduction dim"),
        (lambda: rl.ones(2, 0).argmax(1), IndexError, "non-zero size"),
        (lambda: rl.ones(2).sum(1), IndexError, "Dimension out of range"),
        (lambda: rl.ones(2, 2).sum((0, -2)), RuntimeError, "multiple times"),
        (lambda: rl.ones(2, dtype=rl.int64).var(), RuntimeError, "floating point"),
        (lambda: rl.ones(2, 0).norm(INF, 1), RuntimeError, "no identity"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
