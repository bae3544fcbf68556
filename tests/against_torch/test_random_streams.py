"""One seed gives PyTorch's numbers, and leaves the generator where PyTorch leaves it."""

import numpy as np
import pytest
import torch

import rushlight as rl

FLOATS = ["float32", "float64", "float16", "bfloat16"]
TOLERANCE = {"float32": 2e-6, "complex64": 2e-6, "float64": 1e-14, "float16": 1e-3, "bfloat16": 8e-3}


def assert_same_draws(program, tolerance=0):
    results = []
    for library in (rl, torch):
        library.manual_seed(1234)
        drawn = [np.array(each.tolist()) for each in program(library)]
        results.append([*drawn, library.randint(1000, (3,)).numpy()])
    for number, (ours, theirs) in enumerate(zip(*results, strict=True)):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=f"draw {number}")


def targets(library, dtype):
    def empty(*shape):
        return library.empty(shape, dtype=getattr(library, dtype))

    return [*map(empty, (0, 1, 5, 15, 16, 17, 48, 100, 1501)), empty(), empty(5, 7).t(), empty(6, 9)[::2, 1::2]]


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
def test_uniform(dtype):
    assert_same_draws(lambda t: [each.uniform_() for each in targets(t, dtype)])
    assert_same_draws(lambda t: [each.uniform_(-0.3, 0.7123) for each in targets(t, dtype)])


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
def test_normal(dtype):
    assert_same_draws(lambda t: [each.normal_(0.5, 2) for each in targets(t, dtype)], TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "int8", "bool", *FLOATS])
def test_integers(dtype):
    assert_same_draws(lambda t: [each.random_() for each in targets(t, dtype)])
    assert_same_draws(lambda t: [each.random_(2) for each in targets(t, dtype)])
    assert_same_draws(lambda t: [each.random_(1, None) for each in targets(t, dtype)])


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32", "float64"])
def test_wide_ranges(dtype):
    highs = [7, 2**28 - 6, 2**28 - 5, 2**31, *([] if dtype == "int32" else [2**32, 2**62])]
    assert_same_draws(lambda t: [t.randint(-5, high, (40,), dtype=getattr(t, dtype)) for high in highs])


def test_factories():
    def program(t):
        image = t.empty(2, 3, 4, 5).contiguous(memory_format=t.channels_last)
        yield from (t.rand(3, 4), t.randn(size=(5, 5)), t.rand_like(image), t.randn_like(image))
        yield from (t.randint_like(image, 3, 9), t.randint(low=2, high=5, size=(4,)))
        yield from (t.randperm(size) for size in (0, 1, 2, 1000))
        yield t.randperm(20, dtype=t.float32)
        yield from (t.normal(t.arange(20.0), 2), t.normal(1, t.arange(5.0)), t.normal(1, 2, (3, 6)))
        yield t.normal(t.ones(4, 1), t.arange(5.0))
        yield t.empty(4, dtype=t.int64).random_(-(2**63), None)

    assert_same_draws(program, TOLERANCE["float32"])


@pytest.mark.parametrize("count", [0, 1, 624, 700])
def test_states_interchange(count):
    ours, theirs = rl.Generator().manual_seed(-3), torch.Generator().manual_seed(-3)
    rl.rand(count, generator=ours), torch.rand(count, generator=theirs)
    assert ours.get_state().tolist() == theirs.get_state().tolist()
    torch.randn(3, generator=theirs)  # leaves a spare variate
    ours.set_state(rl.from_numpy(theirs.get_state().numpy()))
    restored = torch.Generator().set_state(torch.from_numpy(ours.get_state().numpy()))
    expected = torch.randn(4, generator=theirs).tolist()
    assert rl.randn(4, generator=ours).tolist() == pytest.approx(expected)
    assert torch.randn(4, generator=restored).tolist() == expected
    assert ours.initial_seed() == theirs.initial_seed()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("exponential_", [2]), ("cauchy_", [1, 2]), ("log_normal_", []), ("geometric_", [0.2]), ("bernoulli_", [0.3])],
)
def test_fillers(name, parameters, dtype):
    assert_same_draws(lambda t: [getattr(each, name)(*parameters) for each in targets(t, dtype)], 1e-6)


SAMPLERS = {
    "bernoulli": lambda t, x: t.bernoulli(x.t()),
    "bernoulli_": lambda t, x: t.empty(3, 6, 50, dtype=t.bool).bernoulli_(x),
    "poisson": lambda t, x: t.poisson(x * x * 100),
    "binomial": lambda t, x: t.binomial((x.flip(0) * 200).floor(), x),
    "gamma": lambda t, x: t._standard_gamma(x * 4 + 0.1),
    "dirichlet": lambda t, x: t._sample_dirichlet(x * 4 + 0.1),
    "one category": lambda t, x: t.multinomial(x, 1),
    "distinct categories": lambda t, x: t.multinomial(x[0], 7),
    "repeated categories": lambda t, x: t.multinomial(x, 70, True),
    "gumbel": lambda t, x: t.nn.functional.gumbel_softmax(x, 0.5),
    "hard gumbel": lambda t, x: t.nn.functional.gumbel_softmax(x, hard=True, dim=0),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers(name, dtype):
    assert_same_draws(lambda t: [SAMPLERS[name](t, t.rand(6, 50, dtype=getattr(t, dtype)))], 1e-5)
