"""Special functions, under SciPy's names."""

from rushlight.ops import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    i0,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    xlogy,
)
from rushlight.ops import digamma as psi
from rushlight.ops import igamma as gammainc
from rushlight.ops import igammac as gammaincc
from rushlight.ops import lgamma as gammaln
from rushlight.ops import mvlgamma as multigammaln
from rushlight.ops import sigmoid as expit
from rushlight.special.bessel import *
from rushlight.special.polynomials import *
from rushlight.special.statistics import *
