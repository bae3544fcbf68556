"""Bessel and Airy functions."""

from __future__ import annotations

from rushlight.codegen import maths, select
from rushlight.codegen.maths import bessel
from rushlight.ops.base.elementwise import real_function
from rushlight.ops.base.signatures import Unary, unary_function
from rushlight.ops.gamma_functions import bessel_i1, i0, over_argument

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "i0e", "i1", "i1e", "modified_bessel_i0",
    "modified_bessel_i1", "modified_bessel_k0", "modified_bessel_k1", "scaled_modified_bessel_k0",
    "scaled_modified_bessel_k1", "spherical_bessel_j0",
]  # fmt: skip

i1 = unary_function(bessel_i1, "The modified Bessel function of the first kind, of order 1.")
modified_bessel_i0, modified_bessel_i1 = i0, i1
i0e = unary_function(
    real_function(
        "i0e", lambda x: bessel.bessel_i(x, 0, True), lambda grad, x, result: grad * (i1e(x) - x.sign() * result)
    ),
    "`exp(-abs(x)) * i0(x)`.",
)
i1e: Unary = unary_function(
    real_function(
        "i1e",
        lambda x: bessel.bessel_i(x, 1, True),
        lambda grad, x, result: grad * (i0e(x) - x.sign() * result - over_argument(result, x)),
    ),
    "`exp(-abs(x)) * i1(x)`.",
)
bessel_j0 = unary_function(
    real_function("bessel_j0", lambda x: bessel.bessel_j(x, 0), lambda grad, x: -grad * bessel_j1(x)),
    "The Bessel function of the first kind, of order 0.",
)
bessel_j1: Unary = unary_function(
    real_function(
        "bessel_j1",
        lambda x: bessel.bessel_j(x, 1),
        lambda grad, x, result: grad * (bessel_j0(x) - over_argument(result, x)),
    ),
    "The Bessel function of the first kind, of order 1.",
)
bessel_y0 = unary_function(
    real_function("bessel_y0", lambda x: bessel.bessel_y(x, 0), lambda grad, x: -grad * bessel_y1(x)),
    "The Bessel function of the second kind, of order 0.",
)
bessel_y1: Unary = unary_function(
    real_function(
        "bessel_y1", lambda x: bessel.bessel_y(x, 1), lambda grad, x, result: grad * (bessel_y0(x) - result / x)
    ),
    "The Bessel function of the second kind, of order 1.",
)
modified_bessel_k0 = unary_function(
    real_function("modified_bessel_k0", lambda x: bessel.bessel_k(x, 0), lambda grad, x: -grad * modified_bessel_k1(x)),
    "The modified Bessel function of the second kind, of order 0.",
)
modified_bessel_k1: Unary = unary_function(
    real_function(
        "modified_bessel_k1",
        lambda x: bessel.bessel_k(x, 1),
        lambda grad, x, result: -grad * (modified_bessel_k0(x) + result / x),
    ),
    "The modified Bessel function of the second kind, of order 1.",
)
scaled_modified_bessel_k0 = unary_function(
    real_function(
        "scaled_modified_bessel_k0",
        lambda x: bessel.bessel_k(x, 0, True),
        lambda grad, x, result: grad * (result - scaled_modified_bessel_k1(x)),
    ),
    "`exp(x) * modified_bessel_k0(x)`.",
)
scaled_modified_bessel_k1: Unary = unary_function(
    real_function(
        "scaled_modified_bessel_k1",
        lambda x: bessel.bessel_k(x, 1, True),
        lambda grad, x, result: grad * (result - result / x - scaled_modified_bessel_k0(x)),
    ),
    "`exp(x) * modified_bessel_k1(x)`.",
)
spherical_bessel_j0 = unary_function(
    real_function("spherical_bessel_j0", lambda x: select(x == 0, 1, select(maths.isinf(x), 0, maths.sin(x) / x))),
    "`sin(x) / x`, and 1 at zero. It has no gradient.",
)
airy_ai = unary_function(real_function("airy_ai", bessel.airy_ai), "The Airy function Ai. It has no gradient.")
