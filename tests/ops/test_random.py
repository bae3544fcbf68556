"""Generators and samplers, against NumPy's Mersenne Twister and SciPy's distributions."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import rushlight as rl

COUNT = 20_000


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(7)


def words(count):
    return np.random.RandomState(7).randint(0, 2**32, count, dtype=np.uint32).astype(np.int64)


def uniforms(count):
    return (words(count) & 0xFFFFFF) / 2**24


@pytest.mark.host
def test_the_stream_is_the_mersenne_twisters_however_it_is_cut():
    drawn = rl.cat([rl.rand(size) for size in (1, 0, 622, 3, 1500, 17)])
    np.testing.assert_array_equal(drawn.numpy(), uniforms(len(drawn)))


@pytest.mark.host
def test_integers_are_remainders_of_the_words():
    np.testing.assert_array_equal(rl.randint(-3, 1000, (700,)).numpy(), words(700) % 1003 - 3)


@pytest.mark.host
def test_normals_come_in_groups_of_sixteen():
    first, second = uniforms(48).reshape(3, 2, 8).swapaxes(0, 1)
    pairs = np.sqrt(-2 * np.log(1 - first)) * np.exp(2j * np.pi * second)
    np.testing.assert_allclose(rl.randn(48).numpy(), np.hstack([pairs.real, pairs.imag]).ravel(), atol=2e-6)


@pytest.mark.host
def test_permutation():
    expected = list(range(600))
    for position, word in enumerate(words(599)):
        other = position + word % (600 - position)
        expected[position], expected[other] = expected[other], expected[position]
    assert rl.randperm(600).tolist() == expected


def test_a_strided_target_is_filled_and_its_surroundings_are_not():
    memory = rl.zeros(5, 8)
    memory[1::2, ::3].uniform_()
    expected = np.zeros((5, 8))
    expected[1::2, ::3] = rl.rand(2, 3, generator=rl.Generator(memory.device).manual_seed(7)).numpy()
    np.testing.assert_array_equal(memory.numpy(), expected)


def test_out_gives_the_dtype_and_is_resized():
    out = rl.empty(0, dtype=rl.float64)
    assert rl.randn(2, 3, out=out) is out
    assert out.equal(rl.randn(2, 3, dtype=rl.float64, generator=rl.Generator(out.device).manual_seed(7)))


def test_bernoulli_writes_into_any_dtype():
    assert rl.bernoulli(rl.tensor([0.0, 1]), out=rl.empty(0, dtype=rl.bool)).tolist() == [False, True]


def test_a_narrow_float_never_rounds_up_to_the_bound():
    assert rl.rand(COUNT, dtype=rl.bfloat16).float().numpy().max() < 1


def test_meta_tensors_draw_nothing():
    before = rl.get_rng_state().tolist()
    with rl.device("meta"):
        made = [rl.rand(20), rl.randn(20), rl.randperm(20), rl.randint(5, (20,)), rl.dropout(rl.ones(20), 0.5, True)]
        made += [rl.poisson(made[0]), rl.bernoulli(made[0]), rl.multinomial(made[0], 20)]
    assert all(each.is_meta and each.shape == (20,) for each in made)
    assert rl.get_rng_state().tolist() == before


def test_copies_of_a_generator_continue_its_stream():
    generator = rl.Generator(rl.get_default_device()).manual_seed(2**40 + 1)
    rl.randn(3, generator=generator)  # leaves a spare variate
    copies = [pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator), generator.clone_state()]
    expected = rl.randn(5, generator=generator).tolist()
    for each in copies:
        assert (rl.randn(5, generator=each).tolist(), each.initial_seed()) == (expected, 2**40 + 1)


def test_fork_rng_restores_the_stream():
    with rl.random.fork_rng():
        inside = rl.rand(3)
        rl.seed()
    assert rl.rand(3).equal(inside)


@pytest.mark.host
def test_threads_share_out_the_stream():
    with ThreadPoolExecutor(4) as pool:
        drawn = rl.cat(list(pool.map(rl.rand, [5000] * 40)))
    np.testing.assert_array_equal(np.sort(drawn.numpy()), np.sort(uniforms(len(drawn))))


def test_filling_is_a_write_for_autograd():
    leaf = rl.rand(20, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        leaf.normal_()
    (leaf * 2).uniform_().sum().backward()
    assert leaf.grad.tolist() == [0] * 20


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("uniform_", (-2, 3), stats.uniform(-2, 5)),
        ("normal_", (1, 2), stats.norm(1, 2)),
        ("exponential_", (4,), stats.expon(0, 0.25)),
        ("cauchy_", (1, 2), stats.cauchy(1, 2)),
        ("log_normal_", (0, 0.5), stats.lognorm(0.5)),
    ],
)
@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
def test_continuous_fillers(name, parameters, reference, dtype):
    assert (
        stats.kstest(getattr(rl.empty(COUNT + 5, dtype=dtype), name)(*parameters).numpy(), reference.cdf).pvalue > 1e-3
    )


def each(value):
    return rl.full((COUNT,), float(value))


@pytest.mark.parametrize(
    ("sample", "reference"),
    [
        (lambda: each(0).geometric_(0.2), stats.geom(0.2)),
        (lambda: each(0).bernoulli_(0.3), stats.bernoulli(0.3)),
        (lambda: each(0.9).bernoulli(), stats.bernoulli(0.9)),
        (lambda: rl.randint(3 * 2**30, (COUNT,)), stats.randint(0, 3 * 2**30)),
        (lambda: rl.tensor([1.0, 3, 3, 1]).multinomial(COUNT, True), stats.binom(3, 0.5)),
        (lambda: rl.tensor([1.0, 3, 3, 1]).expand(COUNT, 4).multinomial(2)[:, 0], stats.binom(3, 0.5)),
        *[(lambda rate=rate: rl.poisson(each(rate)), stats.poisson(rate)) for rate in (0.3, 9, 10, 1e5)],
        *[
            (lambda n=n, p=p: rl.binomial(each(n), each(p)), stats.binom(n, p))
            for n, p in ((5, 0.3), (30, 0.9), (21, 0.5), (10**5, 0.7))
        ],
    ],
)
def test_counts(sample, reference):
    drawn = sample().numpy()
    # Spreading each count over its own step of the CDF makes the sample uniform.
    spread = reference.cdf(drawn) - np.random.default_rng(0).random(COUNT) * reference.pmf(drawn)
    assert stats.kstest(spread, "uniform").pvalue > 1e-3


def test_certain_and_unbounded_counts():
    assert rl.poisson(rl.tensor([0, np.inf])).tolist() == [0, np.inf]
    trials, chances = rl.tensor([0.0, 7, 7, 7, np.inf]), rl.tensor([0.5, 0, 1, np.nan, 0.5])
    np.testing.assert_array_equal(rl.binomial(trials, chances).numpy()[:4], [0, 0, 7, np.nan])
    assert set(rl.tensor([0.0, 1, 0, 2, 0]).multinomial(500, True).tolist()) == {1, 3}


@pytest.mark.parametrize("shape", [0.05, 0.9, 1, 7.5, 900, 1e6])
def test_gamma_samples_move_with_their_quantiles(shape):
    shapes = rl.full((2000,), shape, dtype=rl.float64, requires_grad=True)
    sample = rl._standard_gamma(shapes)
    sample.sum().backward()
    quantiles, step = special.gammainc(shape, sample.detach().numpy()), 1e-5 * shape
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3
    slopes = (special.gammaincinv(shape + step, quantiles) - special.gammaincinv(shape - step, quantiles)) / (2 * step)
    np.testing.assert_allclose(shapes.grad.numpy(), slopes, rtol=1e-5)


@pytest.mark.parametrize(("first", "second"), [(0.3, 0.8), (2, 5), (40, 1.5), (3000, 5000), (2, 10**4)])
def test_dirichlet_samples_move_with_their_quantiles(first, second):
    shapes = rl.tensor([[first, second]] * 500, dtype=rl.float64, requires_grad=True)
    sample = rl._sample_dirichlet(shapes)[:, 0]
    sample.sum().backward()
    quantiles = special.betainc(first, second, sample.detach().numpy())
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-3
    for number, step in enumerate(np.diag([first, second]) * 1e-5):
        ends = [special.betaincinv(*([first, second] + side * step), quantiles) for side in (1, -1)]
        np.testing.assert_allclose(shapes.grad[:, number].numpy(), (ends[0] - ends[1]) / (2 * step.sum()), rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rl.rand(2, dtype=rl.int64), NotImplementedError, "rand.*int64"),
        (lambda: rl.rand(2, generator=3), TypeError, "Generator"),
        (lambda: rl.ones(1).expand(3).normal_(), RuntimeError, "single memory location"),
        (lambda: rl.ones(3).uniform_(2, 1), RuntimeError, "uniform_.*from=2"),
        (lambda: rl.ones(3).uniform_(0, 1e39), RuntimeError, "out of bounds"),
        (lambda: rl.ones(3).normal_(0, -1), RuntimeError, "std"),
        (lambda: rl.normal(0, -rl.ones(3)), RuntimeError, "std"),
        (lambda: rl.randint(3, 3, (2,)), RuntimeError, "less than"),
        (lambda: rl.randint(257, (2,), dtype=rl.uint8), RuntimeError, "out of bounds"),
        (lambda: rl.randperm(-1), RuntimeError, "non-negative"),
        (lambda: rl.randperm(300, dtype=rl.uint8), RuntimeError, "too large"),
        (lambda: rl.manual_seed(2**64), ValueError, "64 bits"),
        (lambda: rl.set_rng_state(rl.zeros(5056, dtype=rl.uint8)), RuntimeError, "Invalid"),
        (lambda: rl.set_rng_state(rl.zeros(5, dtype=rl.uint8)), RuntimeError, "5056"),
        (lambda: rl.bernoulli(rl.tensor([0.5, np.nan])), RuntimeError, "bernoulli.*probability"),
        (lambda: rl.ones(3).bernoulli_(rl.ones(4)), RuntimeError, "broadcast"),
        (lambda: rl.poisson(-rl.ones(2)), RuntimeError, "non-negative"),
        (lambda: rl.multinomial(rl.ones(2), 3), RuntimeError, "3 samples"),
        (lambda: rl.multinomial(rl.zeros(2), 1), RuntimeError, "sum of probabilities"),
        (lambda: rl.multinomial(rl.tensor([1, np.inf]), 1), RuntimeError, "inf"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
