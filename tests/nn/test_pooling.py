import functools
import itertools

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl
from rushlight.nn import functional as F


def pooled(x, windows, combine):
    """`windows` lists each dimension's windows, as ranges that may reach into the padding."""
    dims = len(windows)
    result = np.zeros(x.shape[:-dims] + tuple(map(len, windows)))
    for place in np.ndindex(result.shape[-dims:]):
        ranges = [each[number] for each, number in zip(windows, place)]
        inside = [[at for at in each if 0 <= at < size] for each, size in zip(ranges, x.shape[-dims:])]
        values = np.stack([x[(..., *at)] for at in itertools.product(*inside)], -1)
        result[(..., *place)] = combine(values, np.prod([len(each) for each in ranges]))
    return result


def sliding(combine, dims, x, taps, stride=None, padding=0, dilation=1, ceil_mode=False):
    stride, reach, windows = stride or taps, (taps - 1) * dilation + 1, []
    for size in x.shape[-dims:]:
        starts = range(-padding, min(size, size + padding - reach + (stride if ceil_mode else 1)), stride)
        windows.append([range(start, min(start + reach, size + padding), dilation) for start in starts])
    return pooled(x, windows, combine)


def adaptive(combine, x, sizes):
    pairs = zip(x.shape[-len(sizes) :], sizes)
    windows = [[range(n * size // count, -(-(n + 1) * size // count)) for n in range(count)] for size, count in pairs]
    return pooled(x, windows, combine)


def largest(values, count):
    return values.max(-1)


def mean(values, count):
    return values.sum(-1) / count


PLANES = [
    Case(Array(2, 3, 9, 41), 3, 2, 1),
    Case(Array(2, 5, 21), 3, 1, 1),
    Case(Array(1, 2, 8, 59), 4, 3, 2, ceil_mode=True),
    Case(Array(1, 2, 5, 4), 2),
    Case(Array(0, 2, 4, 8), 2),
    Case(Array(3, 7, 5, 6), 3, 2, 1),
]
SIZES = {1: [Case(Array(2, 3, 7), [9])], 2: [Case(Array(2, 3, 7, 9), size) for size in ([3, 4], [1, 1], [7, 3])]}
SIZES[3] = [Case(Array(2, 3, 5, 4), [2, 3, 3])]


def record(name, reference, *arguments, cases, **options):
    return Record(f"nn.functional.{name}", functools.partial(reference, *arguments), cases, **options)


RECORDS = [
    record("max_pool1d", sliding, largest, 1, cases=[Case(Array(2, 3, 40), 3, 2, 1, 2)], dtypes=("bfloat16", "int8")),
    record("max_pool2d", sliding, largest, 2, cases=[*PLANES, Case(Array(2, 9, 9), 3, 1, 1, 2)]),
    record("max_pool3d", sliding, largest, 3, cases=[Case(Array(2, 2, 5, 4, 9), 3, 2, 1)]),
    record("avg_pool1d", sliding, mean, 1, cases=[Case(Array(2, 3, 40), 3, 2, 1)]),
    record("avg_pool2d", sliding, mean, 2, cases=PLANES),
    record("avg_pool3d", sliding, mean, 3, cases=[Case(Array(2, 2, 5, 4, 9), 3, 2, 1)]),
    *[record(f"adaptive_avg_pool{dims}d", adaptive, mean, cases=cases) for dims, cases in SIZES.items()],
    *[record(f"adaptive_max_pool{dims}d", adaptive, largest, cases=cases) for dims, cases in SIZES.items()],
    record(
        "lp_pool2d",
        lambda x, power, taps: sliding(lambda values, _: (values**power).sum(-1) ** (1 / power), 2, x, taps),
        cases=[Case(Array(2, 4, 8), 2, 2)],
    ),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize(("pool", "combine"), [(F.max_pool2d, largest), (F.avg_pool2d, mean)])
def test_channels_last_stays_so(pool, combine):
    values = np.random.default_rng(0).normal(size=(2, 19, 7, 6))
    x = rl.tensor(values).contiguous(memory_format=rl.channels_last)
    assert pool(x, 3, 2, 1).is_contiguous(memory_format=rl.channels_last)
    assert_matches(pool(x, 3, 2, 1), sliding(combine, 2, values, 3, 2, 1))
    check_gradients(lambda x: pool(x, 3, 2, 1).square(), [x], order=2)


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64], ids=str)
@pytest.mark.parametrize("format", [rl.contiguous_format, rl.channels_last], ids=str)
@pytest.mark.parametrize("shape", [(3, 47, 7, 6), (1, 17, 37, 41), (2, 96, 5, 3)])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: [F.max_pool2d(x, 2, ceil_mode=True)],
        lambda x: [F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)],
        lambda x: [F.adaptive_avg_pool2d(x, (9, 4))],
        lambda x: F.adaptive_max_pool2d(x, (2, 2), return_indices=True),
    ],
)
def test_many_planes_pool_as_each_does_alone(pool, shape, format, dtype):
    """Vectors run across many planes or channels, and along the rows of one."""
    values = rl.tensor(np.random.default_rng(0).normal(size=shape), dtype=dtype, requires_grad=True)
    together = pool(values.contiguous(memory_format=format))
    planes = values.view(-1, 1, 1, *shape[2:])
    apart = [rl.cat(each).view(together[0].shape) for each in zip(*map(pool, planes))]
    assert_matches(list(together), apart)
    assert_matches(*(rl.autograd.grad(each[0].square().sum(), values) for each in (together, apart)))


def test_indices_at_ties_infinities_and_nan():
    x = rl.tensor([[1, 1, -np.inf, -np.inf, np.nan, 5, 5, np.nan]])
    maxima, indices = F.max_pool1d(x, 2, return_indices=True)
    assert_matches(maxima, np.array([[1, -np.inf, np.nan, np.nan]]))
    assert indices.tolist() == [[0, 2, 4, 7]]


def test_expanded_gradient_and_unpooling():
    x = rl.arange(24.0).view(1, 1, 4, 6).requires_grad_()
    maxima, indices = F.max_pool2d(x, 2, return_indices=True)
    maxima.sum().backward()
    assert_matches(x.grad, np.tile([[0, 0], [0, 1]], (1, 1, 2, 3)))
    assert_matches(F.max_unpool2d(maxima, indices, 2), x * x.grad)
    with pytest.raises(RuntimeError, match="out of bounds"):
        F.max_unpool2d(maxima, indices + 1, 2)


def test_divisors():
    x = rl.ones(1, 2, 3)
    assert F.avg_pool2d(x, 3, 1, 1, count_include_pad=False).tolist() == x.tolist()
    assert F.avg_pool2d(x, 3, 1, 1, divisor_override=2).tolist() == [[[2, 3, 2]] * 2]


def test_fractional_windows_follow_their_samples():
    x, samples = rl.arange(7.0).expand(1, 1, 2, 7), rl.tensor([[[0.4, 0.0]]])
    maxima, indices = F.fractional_max_pool2d(x, 2, (1, 3), return_indices=True, _random_samples=samples)
    assert maxima.tolist() == indices.tolist() == [[[[1, 3, 6]]]]


@pytest.mark.parametrize(
    ("arguments", "cause"), [((0,), "kernel_size"), ((2, 0), "stride"), ((2, 2, 2), "pad"), ((5,), "too small")]
)
def test_bad_settings(arguments, cause):
    with pytest.raises(RuntimeError, match=rf"max_pool2d\(\).*{cause}"):
        F.max_pool2d(rl.ones(1, 4, 4), *arguments)
