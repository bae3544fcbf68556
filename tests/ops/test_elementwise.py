"""The many functions that are one formula each. Strides, `out=` and in-place forms are shared code, which the records
in test_arithmetic.py check, so here each costs one kernel and those of its gradient.
"""

import functools

import numpy as np
import pytest
from records import Array, assert_matches, check_gradients, wide
from scipy import special

import rushlight as rl

ANY, POSITIVE, UNIT, ABOVE_ONE = (-3, 3), (0.1, 6), (0.05, 0.95), (1.1, 6)
ANALYTIC = {
    "exp": ANY, "exp2": ANY, "expm1": ANY, "log": POSITIVE, "log2": POSITIVE, "log10": POSITIVE, "log1p": POSITIVE,
    "sqrt": POSITIVE, "sin": ANY, "cos": ANY, "tan": UNIT, "asin": UNIT, "acos": UNIT, "atan": ANY, "sinh": ANY,
    "cosh": ANY, "tanh": ANY, "asinh": ANY, "acosh": ABOVE_ONE, "atanh": UNIT, "reciprocal": POSITIVE, "sinc": ANY,
    "abs": ANY, "angle": ANY,
}  # fmt: skip
DIFFERENTIABLE = [
    *[(name, getattr(np, name), limits) for name, limits in ANALYTIC.items()],
    *[(name, getattr(special, name), UNIT) for name in ("erf", "erfc", "erfinv", "logit", "erfcx", "ndtri", "entr")],
    *[(name, getattr(special, name), ANY) for name in ("ndtr", "log_ndtr", "i0", "i1e", "gammaln", "digamma")],
    ("rsqrt", lambda x: x**-0.5, POSITIVE),
    ("sigmoid", special.expit, ANY),
    ("frac", lambda x: np.modf(x)[0], ANY),
    ("bessel_j0", special.j0, ANY),
    ("bessel_y1", special.y1, POSITIVE),
    ("scaled_modified_bessel_k1", special.k1e, POSITIVE),
    ("atan2", np.arctan2, ANY, ANY),
    ("hypot", np.hypot, ANY, ANY),
    ("logaddexp", np.logaddexp, ANY, ANY),
    ("logaddexp2", np.logaddexp2, ANY, ANY),
    ("xlogy", special.xlogy, ANY, POSITIVE),
    ("xlog1py", special.xlog1py, ANY, POSITIVE),
    ("copysign", np.copysign, ANY, ANY),
    ("fmin", np.fmin, ANY, ANY),
    ("ldexp", lambda x, y: x * 2**y, ANY, ANY),
    ("polar", lambda x, y: x * np.exp(1j * y), POSITIVE, ANY),
    ("complex", lambda x, y: x + 1j * y, ANY, ANY),
]


def function_named(name):
    return getattr(rl, name, None) or getattr(rl.special, name)


def draw(limits, dtype="float64"):
    random = np.random.default_rng(0)
    return [Array(37, low=low, high=high).draw(random, dtype) for low, high in limits]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=lambda row: row[0])
def test_values_and_two_derivatives(row):
    name, reference, *limits = row
    operands = draw(limits)
    assert_matches(function_named(name)(*operands), reference(*map(wide, operands)))
    check_gradients(
        function_named(name), operands, order=1 if name in ("angle", "frac", "complex", "fmin") else 2, tolerance=1e-5
    )


@pytest.mark.parametrize("name", [*ANALYTIC, "sgn"])
def test_complex_values_and_gradient(name):
    (z,), reference = draw([ANY], "complex128"), getattr(np, name, np.sign)
    assert_matches(getattr(rl, name)(z), reference(wide(z)))
    check_gradients(getattr(rl, name), [z], tolerance=1e-5)


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acos", "acosh", "atanh"])
def test_the_sign_of_zero_picks_the_side_of_a_branch_cut(name):
    points = np.array([complex(x, y) for x in (-2, -0.5, 0.5, 2) for y in (0.0, -0.0)])
    assert_matches(getattr(rl, name)(rl.from_numpy(points)), getattr(np, name)(points))


@pytest.mark.parametrize("name", ["gcd", "lcm", "bitwise_xor", "logical_and", "logical_xor"])
def test_integer_functions(name):
    x, y = draw([(-12, 12)] * 2, "int64")
    assert_matches(getattr(rl, name)(x, y), getattr(np, name)(wide(x), wide(y)))


@pytest.mark.parametrize(
    "name",
    [
        "floor", "ceil", "round", "trunc", "signbit", "isinf", "isfinite", "nan_to_num", "frexp", "nextafter",
    ],
)  # fmt: skip
def test_exact_functions_bit_for_bit(name):
    x = np.array(
        [0, -0.0, 0.3, -0.3, 0.5, -0.5, 1.5, 2.5, -2.5, 2**23 - 0.5, 2**23 + 1, 1e-42, -3e38, np.inf], np.float32
    )
    operands = [x, x[::-1].copy()] if name == "nextafter" else [x]
    found, expected = getattr(rl, name)(*map(rl.from_numpy, operands)), getattr(np, name)(*operands)
    for ours, theirs in zip(found, expected) if name == "frexp" else [(found, expected)]:
        assert ours.numpy().tobytes() == theirs.tobytes()


def test_shifts_by_the_width_or_more():
    x, counts = rl.tensor([-8, -8, 8, 8]), rl.tensor([1, 64, 200, -1])
    assert [(x << counts).tolist(), (x >> counts).tolist()] == [[-16, 0, 0, 0], [-4, -1, 0, 0]]


def test_incomplete_gamma_from_small_to_huge_shapes():
    a = np.repeat(10.0 ** np.arange(-2, 6.5, 0.5), 9)
    x = np.abs(a + np.tile(np.arange(-4, 5), len(a) // 9) * np.sqrt(a))
    for ours, theirs in ((rl.igamma, special.gammainc), (rl.igammac, special.gammaincc)):
        np.testing.assert_allclose(ours(rl.from_numpy(a), rl.from_numpy(x)).numpy(), theirs(a, x), rtol=1e-10)
    check_gradients(functools.partial(rl.igamma, rl.tensor(2.5).double().expand(37).clone()), draw([POSITIVE]))


def test_incomplete_gamma_at_and_beyond_its_limits():
    a, x = (each.ravel() for each in np.meshgrid(*[[-2.5, 0, 1.5, 1e30, np.inf, np.nan]] * 2))
    found, expected = rl.igamma(rl.from_numpy(a), rl.from_numpy(x)).numpy(), special.gammainc(a, x)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_polygamma_and_multivariate_gamma():
    (x,) = draw([(-4, 4)])
    for order in (1, 2, 5):
        np.testing.assert_allclose(x.polygamma(order).numpy(), special.polygamma(order, wide(x)), rtol=1e-11)
    assert_matches((x.abs() + 1).mvlgamma(3), special.multigammaln(np.abs(wide(x)) + 1, 3))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("chebyshev_polynomial_t", special.eval_chebyt),
        ("shifted_chebyshev_polynomial_u", special.eval_sh_chebyu),
        ("chebyshev_polynomial_v", lambda n, x: special.eval_chebyu(n, x) - special.eval_chebyu(n - 1, x)),
        ("hermite_polynomial_h", special.eval_hermite),
        ("laguerre_polynomial_l", special.eval_laguerre),
        ("legendre_polynomial_p", special.eval_legendre),
    ],
)
def test_orthogonal_polynomials(name, reference):
    n, x = (each.ravel() for each in np.meshgrid([0, 1, 2, 7, 40, 41], [-1.3, -1, -0.4, 0, 0.7, 1, 2]))
    found = function_named(name)(rl.from_numpy(x), rl.from_numpy(n)).numpy()
    np.testing.assert_allclose(found, reference(n, x), rtol=1e-10, atol=1e-12)
