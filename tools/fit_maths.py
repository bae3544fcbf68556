"""Fit the polynomials of the maths library, and write them to `codegen/maths/coefficients.py`.

Each gets the lowest degree whose weighted error stays under its tolerance. It takes about a minute.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 60
OUTPUT = Path(__file__).parents[1] / "src/rushlight/codegen/maths/coefficients.py"
HEADER = '''"""Minimax polynomials. Written by tools/fit_maths.py, which says what each approximates. Do not edit."""

# fmt: off
from rushlight.codegen.maths.elementary import Fit
'''
POINTS = 160


class Problem(NamedTuple):
    """A function of x on [low, high], to be written as a polynomial in x - centre.

    `weight` turns the polynomial's error into that of the final result; without one, the error is relative.
    `tolerance` is in units of 2^-precision.
    """

    function: Callable
    low: float
    high: float
    weight: Callable | None = None
    tolerance: float = 0.25
    centre: float = 0.0
    precisions: tuple[int, ...] = (24, 53)


def lawson(basis: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Least squares, reweighted towards the worst points until it is nearly minimax."""
    emphasis = np.ones(len(residual))
    for _ in range(30):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], residual * root, rcond=1e-15)[0]
        emphasis = emphasis * np.abs(basis @ solution - residual) + 1e-300
        emphasis = np.maximum(emphasis / emphasis.max(), 1e-6)
    return solution


def fit(problem: Problem) -> dict[int, list[float]]:
    middle, radius = (mp.mpf(problem.low) + problem.high) / 2, (mp.mpf(problem.high) - problem.low) / 2
    nodes = np.array([mp.cos(mp.pi * (number + 0.4999) / POINTS) for number in range(POINTS)])
    places = nodes * radius + middle
    values = np.array([problem.function(x) for x in places])
    weights = np.array([problem.weight(x) for x in places]) if problem.weight else 1 / abs(values)
    # Chebyshev polynomials keep the solve well conditioned. Each is held at the nodes, and as powers of x - centre.
    line = np.array([(problem.centre - middle) / radius, 1 / radius])
    at_nodes, as_powers = [nodes * 0 + 1, nodes], [np.array([mp.mpf(1)]), line]
    found, series, residual = {}, [mp.mpf(0)] * 2, values
    while len(found) < len(problem.precisions):
        assert len(series) < 40, "no polynomial of a useful degree fits"
        at_nodes.append(2 * nodes * at_nodes[-1] - at_nodes[-2])
        as_powers.append(2 * np.convolve(as_powers[-1], line) - np.append(as_powers[-2], [0, 0]))
        series.append(mp.mpf(0))
        # Only the correction is solved for in float64, so the sum can be more precise than that.
        basis = np.array(at_nodes, float).T * weights.astype(float)[:, None]
        for term, step in enumerate(lawson(basis, (residual * weights).astype(float))):
            series[term] += step
            residual = residual - at_nodes[term] * mp.mpf(step)
        for precision in problem.precisions:
            if precision not in found and max(abs(residual * weights)) < problem.tolerance * 2.0**-precision:
                powers = sum(np.append(p * c, [0] * (len(series) - len(p))) for c, p in zip(series, as_powers))
                found[precision] = [float(str(np.float32(each)) if precision == 24 else each) for each in powers]
    return found


def odd_rest(function: Callable, high: float, tolerance: float = 0.25) -> Problem:
    """P in function(x) = x + x^3 P(x^2), for x up to `high`."""
    return Problem(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        0,
        high**2,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        tolerance,
    )


def erfcx(x):
    return mp.erfc(x) * mp.exp(x * x)


def inverse_erf_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    target = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - target, mp.sqrt(w) * 0.9) / x


def inverse_erf_tail(v):
    """erfinv(x) / (x sqrt(w)), where w = exp(v)."""
    return inverse_erf_ratio(mp.exp(v)) / mp.exp(v / 2)


def gelu_slope(a):
    """The slope of GELU at -a, over exp(-a^2 / 2)."""
    return (mp.ncdf(-a) - a * mp.npdf(a)) * mp.exp(a * a / 2)


def waves(order: int, part: int) -> Problem:
    """P (part 0) or Q (part 1) of 1 / x, in J + iY = sqrt(2 / (pi x)) (P + iQ) exp(i (x - (2 order + 1) pi / 4))."""

    def function(u):
        value = mp.hankel1(order, 1 / u) * mp.sqrt(mp.pi / 2 / u) / mp.expj(1 / u - (2 * order + 1) * mp.pi / 4)
        return (value.real, value.imag)[part]

    return Problem(function, 0, 1 / 5, lambda u: 1, precisions=(53,))


def airy_waves(part: int) -> Problem:
    """P or Q of 1 / z, in Ai(-x) + i Bi(-x) = (P + iQ) exp(i (pi / 4 - z)) / x^(1/4), where z = 2 x^(3/2) / 3."""

    def function(u):
        x = (1.5 / u) ** (mp.mpf(2) / 3)
        value = mp.mpc(mp.airyai(-x), mp.airybi(-x)) * mp.root(x, 4) / mp.expj(mp.pi / 4 - 1 / u)
        return (value.real, value.imag)[part]

    return Problem(function, 0, 0.54, lambda u: 1, centre=0.25, precisions=(53,))


def airy_decay(u):
    x = (1.5 / u) ** (mp.mpf(2) / 3)
    return mp.airyai(x) * mp.root(x, 4) * mp.exp(1 / u)


def double(function: Callable, low: float, high: float, centre: float) -> Problem:
    return Problem(function, low, high, centre=centre, precisions=(53,))


HALF_LOG_2, LOG_RATIO = 0.3467, 0.1716
PROBLEMS = {
    "EXP": Problem(lambda r: (mp.expm1(r) - r) / r**2, -HALF_LOG_2, HALF_LOG_2, lambda r: r * r / mp.exp(r)),
    "EXPM1": Problem(lambda r: (mp.expm1(r) - r) / r**2, -HALF_LOG_2, HALF_LOG_2, lambda r: abs(r), 0.3),
    "EXP_PRECISE": Problem(lambda r: (mp.expm1(r) - r) / r**2, -HALF_LOG_2, HALF_LOG_2, lambda r: r * r, 0.02),
    "EXP2": Problem(lambda r: (2**r - 1) / r, -0.5, 0.5, lambda r: abs(r) / 2**r),
    "EXP2_ROUGH": Problem(lambda r: (2**r - 1) / r, -0.5, 0.5, lambda r: abs(r) / 2**r, 2, precisions=(24,)),
    "ATANH": odd_rest(mp.atanh, LOG_RATIO),
    "ATANH_PRECISE": Problem(
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2, 0, LOG_RATIO**2, lambda z: z * z, 2e-4
    ),
    "SIN": odd_rest(mp.sin, 0.8),
    "COS": Problem(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, 0.64, lambda z: z),
    "ASIN": odd_rest(mp.asin, 0.5),
    "ATAN": odd_rest(mp.atan, 1, 0.3),
    "ERF_SMALL": Problem(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, lambda z: 1, 0.5),
    "ERF_LARGE": Problem(lambda a: mp.log(mp.erfc(a), 2), 1, 6, lambda a: mp.erfc(a) + 1e-9, 0.4, 1),
    "ERFCX": Problem(lambda t: (1 + 6 * (1 + t) / (1 - t)) * erfcx(3 * (1 + t) / (1 - t)), -1, 1),
    "ERFINV_CENTRE": Problem(inverse_erf_ratio, 0, 6.25, centre=3.125),
    "ERFINV_TAIL": double(inverse_erf_tail, 1.83, 3.5, 2.625),
    "ERFINV_FAR": double(inverse_erf_tail, 3.5, 6.62, 5),
    "NORMAL_TAIL": Problem(
        lambda a: (mp.log(mp.ncdf(-a), 2) + 1) / a, 0, 6, lambda a: a * (mp.ncdf(-a) + 1e-5), 1, precisions=(24,)
    ),
    "GELU_SLOPE": Problem(
        lambda a: (gelu_slope(a) - 0.5) / a, 0, 6, lambda a: a * mp.exp(-a * a / 2), 1.5, precisions=(24,)
    ),
    "LGAMMA": double(lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, 0),
    "J0_P": waves(0, 0),
    "J0_Q": waves(0, 1),
    "J1_P": waves(1, 0),
    "J1_Q": waves(1, 1),
    "I0_LARGE": double(lambda u: mp.besseli(0, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u), 0, 1 / 12, 1 / 32),
    "I1_LARGE": double(lambda u: mp.besseli(1, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u), 0, 1 / 12, 1 / 32),
    "K0_LARGE": double(lambda u: mp.besselk(0, 1 / u) * mp.exp(1 / u) / mp.sqrt(u), 0, 2 / 3, 0.3125),
    "K1_LARGE": double(lambda u: mp.besselk(1, 1 / u) * mp.exp(1 / u) / mp.sqrt(u), 0, 2 / 3, 0.3125),
    "AIRY_DECAY": double(airy_decay, 0, 0.54, 0.25),
    "AIRY_P": airy_waves(0),
    "AIRY_Q": airy_waves(1),
}


def spelled(coefficients: list[float]) -> str:
    text = f"({', '.join(map(repr, coefficients))}),"
    return textwrap.fill(text, 120, initial_indent=" " * 4, subsequent_indent=" " * 5, break_on_hyphens=False)


if __name__ == "__main__":
    entries = []
    for name, problem in PROBLEMS.items():
        found = fit(problem)
        print(name, {precision: f"degree {len(each) - 1}" for precision, each in found.items()}, flush=True)
        single, wide = (spelled(found[precision]) if precision in found else "    ()," for precision in (24, 53))
        entries.append(f"{name} = Fit(\n{single}\n{wide}\n    {float(problem.centre)},\n)\n")
        OUTPUT.write_text(HEADER + "\n" + "".join(entries))
