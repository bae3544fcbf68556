"""Measures the error of the maths library in units in the last place (ULP).

`python tests/accuracy.py` prints the table in docs/accuracy.md. float32 is compared with NumPy and SciPy in float64,
and float64 with mpmath.
"""

import sys
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import special

import rushlight as rl
from rushlight.nn import functional as F


class Entry(NamedTuple):
    """`ranges` has a (low, high) for each argument. Below `floor`, a result's error counts as if it were that large."""

    name: str
    quick: Callable
    exact: Callable
    ranges: list
    bound: float
    floor: float = 0

    @property
    def function(self):
        return getattr(rl, self.name, None) or getattr(rl.special, self.name, None) or getattr(F, self.name)


def ndtri(p):
    guess = special.ndtri(float(p))
    return guess - (mp.ncdf(guess) - p) / mp.npdf(guess)


def scaled(bessel, order, sign):
    return lambda x: bessel(order, x) * mp.exp(sign * abs(x))


ALL, POSITIVE, UNIT = (-1e300, 1e300), (0, 1e300), (-1, 1)
ENTRIES = [
    Entry("exp", np.exp, mp.exp, [(-746, 710)], 1.5),
    Entry("exp2", np.exp2, lambda x: 2**x, [(-1075, 1024)], 2),
    Entry("expm1", np.expm1, mp.expm1, [(-746, 710)], 2),
    Entry("log", np.log, mp.log, [POSITIVE], 1.5),
    Entry("log2", np.log2, lambda x: mp.log(x, 2), [POSITIVE], 2),
    Entry("log10", np.log10, mp.log10, [POSITIVE], 2),
    Entry("log1p", np.log1p, mp.log1p, [(-1, 1e300)], 1.5),
    Entry("pow", np.power, mp.power, [(0, 1e6), (-700, 700)], 1.5),
    Entry("hypot", np.hypot, mp.hypot, [ALL, ALL], 1.5),
    Entry("sigmoid", special.expit, lambda x: 1 / (1 + mp.exp(-x)), [(-87, 800)], 3),
    Entry("sin", np.sin, mp.sin, [ALL], 2.5),
    Entry("cos", np.cos, mp.cos, [ALL], 2.5),
    Entry("tan", np.tan, mp.tan, [ALL], 4.5),
    Entry("asin", np.arcsin, mp.asin, [UNIT], 2.5),
    Entry("acos", np.arccos, mp.acos, [UNIT], 1.5),
    Entry("atan", np.arctan, mp.atan, [ALL], 2),
    Entry("atan2", np.arctan2, mp.atan2, [ALL, ALL], 2.5),
    Entry("sinh", np.sinh, mp.sinh, [(-711, 711)], 2.5),
    Entry("cosh", np.cosh, mp.cosh, [(-711, 711)], 2),
    Entry("tanh", np.tanh, mp.tanh, [ALL], 3),
    Entry("asinh", np.arcsinh, mp.asinh, [ALL], 2.5),
    Entry("acosh", np.arccosh, mp.acosh, [(1, 1e300)], 2.5),
    Entry("atanh", np.arctanh, mp.atanh, [UNIT], 2.5),
    Entry("erf", special.erf, mp.erf, [(-30, 30)], 2),
    Entry("erfc", special.erfc, mp.erfc, [(-30, 30)], 6),
    Entry("erfcx", special.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), [(-26, 1e6)], 6),
    Entry("erfinv", special.erfinv, mp.erfinv, [UNIT], 4),
    Entry("ndtr", special.ndtr, mp.ncdf, [(-39, 39)], 7),
    Entry("ndtri", special.ndtri, ndtri, [(0, 1)], 6),
    Entry("gelu", lambda x: x * special.ndtr(x), lambda x: x * mp.ncdf(x), [(-39, 39)], 4, 0.25),
    Entry("lgamma", special.gammaln, lambda x: mp.loggamma(x).real, [(-1e3, 1e30)], 12, 1),
    Entry("digamma", special.psi, mp.digamma, [(-1e3, 1e30)], 16, 1),
    Entry("zeta", special.zeta, mp.zeta, [(1, 12), (0, 30)], 6),
    Entry("i0", special.i0, lambda x: mp.besseli(0, x), [(-700, 700)], 8),
    Entry("i1e", special.i1e, scaled(mp.besseli, 1, -1), [(-1e6, 1e6)], 8),
    Entry("bessel_j0", special.j0, lambda x: mp.besselj(0, x), [(-1e4, 1e4)], 8, 1),
    Entry("bessel_j1", special.j1, lambda x: mp.besselj(1, x), [(-1e4, 1e4)], 8, 1),
    Entry("bessel_y0", special.y0, lambda x: mp.bessely(0, x), [(0, 1e4)], 12, 1),
    Entry("bessel_y1", special.y1, lambda x: mp.bessely(1, x), [(0, 1e4)], 12, 1),
    Entry("modified_bessel_k0", special.k0, lambda x: mp.besselk(0, x), [(0, 600)], 12),
    Entry("scaled_modified_bessel_k1", special.k1e, scaled(mp.besselk, 1, 1), [(0, 600)], 12),
    Entry("airy_ai", lambda x: special.airy(x)[0], mp.airyai, [(-10, 100)], 16, 1),
]
SLOW_REFERENCES = ("erfinv", "zeta", "bessel_y0", "bessel_y1", "modified_bessel_k0", "scaled_modified_bessel_k1")


def sample(random, low, high, dtype, count):
    """Points that are spread evenly near zero and over the range, evenly in magnitude, and close to both ends."""
    limits = np.finfo(dtype)
    low, high, share = max(low, float(limits.min)), min(high, float(limits.max)), 4 * count
    magnitudes = np.exp(random.uniform(np.log(float(limits.smallest_subnormal)), np.log(max(-low, high)), share))
    near_ends = np.exp(random.uniform(np.log(float(limits.eps)), 0, share))
    groups = [
        random.uniform(max(low, -2), min(high, 2), share),
        random.uniform(max(low, -12), min(high, 12), share),
        random.uniform(max(low, -110), min(high, 110), share),
        random.uniform(max(low, -1e5), min(high, 1e5), share),
        magnitudes * random.choice([-1, 1], share),
        np.where(random.random(share) < 0.5, low + near_ends, high - near_ends),
    ]
    points = np.concatenate(groups).astype(dtype)
    return random.choice(points[(points > low) & (points < high) & (points != 0)], count)


def worst_error(entry, dtype, count):
    random, limits = np.random.default_rng(zlib.crc32(entry.name.encode())), np.finfo(dtype)
    if dtype == "float64" and entry.name in SLOW_REFERENCES:
        count //= 10
    points = [sample(random, low, high, dtype, count) for low, high in entry.ranges]
    found = entry.function(*map(rl.from_numpy, points)).numpy().astype(np.float64)
    with warnings.catch_warnings(action="ignore"), mp.workprec(100):
        if dtype == "float32":
            expected = entry.quick(*(each.astype(np.float64) for each in points))
            errors = np.abs(found - expected)
            expected = expected.astype(dtype)
        else:
            if entry.name in ("lgamma", "digamma"):  # mpmath raises at a pole
                found, points = found[np.isfinite(found)], [points[0][np.isfinite(found)]]
            exact = [entry.exact(*map(mp.mpf, point)) for point in zip(*points)]
            errors = np.array([abs(value - ours) for value, ours in zip(exact, found)])
            expected = np.array([float(value) for value in exact])
        steps = np.spacing(np.clip(np.abs(expected), entry.floor, np.nextafter(limits.max, 0))).astype(np.float64)
        same_extreme = ~np.isfinite(expected) & ((found == expected) | (np.isnan(found) & np.isnan(expected)))
        return np.where(same_extreme, 0, (errors / steps).astype(np.float64)).max()


if __name__ == "__main__":
    print("| Function | Range | float32 | float64 |\n|---|---|---|---|")
    for entry in ENTRIES:
        if len(sys.argv) == 1 or entry.name in sys.argv:
            spans = " and ".join("all" if each == ALL else f"{each[0]:g} to {each[1]:g}" for each in entry.ranges)
            note = f" (floor {entry.floor})" if entry.floor else ""
            single, double = worst_error(entry, "float32", 200_000), worst_error(entry, "float64", 3000)
            print(f"| `{entry.name}`{note} | {spans} | {single:.2f} | {double:.2f} |", flush=True)
