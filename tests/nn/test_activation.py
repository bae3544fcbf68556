import math

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking, wide
from scipy import special

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * special.ndtr(x)


def prelu(x, weight):
    return np.where(x > 0, x, x * weight.reshape((-1,) + (1,) * (x.ndim - 2)))


SHAPES = [Case(Array(5, 37, low=-7, high=7)), Case(Array()), Case(Array(0, 3))]
test_record = checking(
    [
        Record("relu", lambda x: np.maximum(x, 0), SHAPES, ("float32", "bfloat16", "int64")),
        Record("nn.functional.gelu", gelu, [*SHAPES, Case(Array(37, low=-7, high=7), approximate="tanh")], order=2),
        Record("prelu", prelu, [Case(Array(2, 3, 5), Array(3)), Case(Array(7), Array(1))], order=2),
    ]
)

LAYERS = [
    (nn.SiLU(inplace=True), lambda x: x * special.expit(x)),
    (nn.Mish(), lambda x: x * np.tanh(np.logaddexp(x, 0))),
    (nn.LeakyReLU(0.2, inplace=True), lambda x: np.where(x > 0, x, 0.2 * x)),
    (nn.LeakyReLU(-0.2, inplace=True), lambda x: np.where(x > 0, x, -0.2 * x)),
    (nn.ELU(0.5, inplace=True), lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    (nn.CELU(2), lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    (nn.Softplus(2, 9), lambda x: np.where(2 * x > 9, x, np.logaddexp(2 * x, 0) / 2)),
    (nn.LogSigmoid(), special.log_expit),
    (nn.ReLU6(), lambda x: np.clip(x, 0, 6)),
    (nn.Hardsigmoid(), lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    (nn.Hardswish(), lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    (nn.Softshrink(2), lambda x: x - np.clip(x, -2, 2)),
    (nn.Threshold(1, -4), lambda x: np.where(x > 1, x, -4)),
    (nn.Softsign(), lambda x: x / (1 + abs(x))),
    (nn.GLU(), lambda x: x[:19] * special.expit(x[19:])),
    (nn.RReLU(0.1, 0.3).eval(), lambda x: np.where(x > 0, x, 0.2 * x)),
]


@pytest.mark.parametrize(("layer", "reference"), LAYERS, ids=[repr(layer) for layer, _ in LAYERS])
def test_values_and_two_derivatives(layer, reference):
    x = Array(38, low=-7, high=7).draw(np.random.default_rng(0), "float64")
    given = x.clone()
    result = layer(given)
    assert (result is given) == getattr(layer, "inplace", False)
    assert_matches(result, reference(wide(x)))
    check_gradients(lambda x: layer(x * 1), [x], order=2)


def test_silu_of_complex_numbers():
    z = Array(9).draw(np.random.default_rng(0), "complex128")
    assert_matches(F.silu(z), wide(z) / (1 + np.exp(-wide(z))))
    check_gradients(F.silu, [z], order=2)


def test_gelu_gradient_in_float32():
    x = rl.arange(-12, 12, 1e-3, requires_grad=True)
    F.gelu(x).sum().backward()
    exact = wide(x)
    slope = special.ndtr(exact) + exact * np.exp(-(exact**2) / 2) / math.sqrt(2 * math.pi)
    np.testing.assert_allclose(wide(x.grad), slope, rtol=0, atol=3e-7)


def test_gelu_far_out_and_at_nan():
    x = rl.tensor([-1e10, -50, 50, 1e10, math.nan], requires_grad=True)
    for form in ("none", "tanh"):
        y = F.gelu(x, form)
        np.testing.assert_array_equal(wide(y), [0, 0, 50, 1e10, math.nan])
        np.testing.assert_array_equal(wide(rl.autograd.grad(y.sum(), x)[0]), [0, 0, 1, 1, math.nan])


def test_nan_gives_one_result_at_every_position_and_length():
    for length in range(1, 71):
        x = rl.full((length,), math.nan, requires_grad=True)
        y = F.hardshrink(x)
        y.backward(rl.ones(length))
        assert np.isnan(wide(y)).all() and x.grad.tolist() == [1] * length


def test_relu_needs_only_its_result():
    x = rl.tensor([-1.0, 2.0], requires_grad=True)
    hidden = x * 1
    y = hidden.relu()
    hidden.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [0, 1]


def test_rrelu_draws_its_slopes_in_training():
    x = rl.full((1000,), -1.0, requires_grad=True)
    y = nn.RReLU(0.1, 0.3)(x)
    y.sum().backward()
    slopes = wide(x.grad)
    assert 0.1 <= slopes.min() < 0.11 and 0.29 < slopes.max() <= 0.3
    assert_matches(y, -slopes)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: F.gelu(x, "fast"), RuntimeError, "approximate"),
        (lambda x: F.gelu(x.long()), RuntimeError, "int64"),
        (lambda x: F.glu(x), RuntimeError, "even"),
        (lambda x: F.prelu(x, rl.ones(2)), RuntimeError, "channels"),
        (lambda x: F.hardtanh(x, 1, 0), ValueError, "min_val"),
        (lambda x: F.softshrink(x, -1), RuntimeError, "lambda"),
        (lambda x: F.relu(x.requires_grad_(), inplace=True), RuntimeError, "leaf"),
        (lambda x: nn.Softmax2d()(x), ValueError, "3D or 4D"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(rl.ones(2, 3))
