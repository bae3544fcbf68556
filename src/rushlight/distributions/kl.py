"""The Kullback-Leibler divergence, found by the types of its two distributions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight.core.tensor import Tensor
from rushlight.distributions.distribution import Distribution

Divergence: TypeAlias = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], Divergence] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Divergence], Divergence]:
    """A decorator that makes `function(p, q)` the divergence for these types and their subclasses."""
    for each in (type_p, type_q):
        if not (isinstance(each, type) and issubclass(each, Distribution)):
            raise TypeError(f"register_kl(): expected a Distribution subclass, but got {each}")

    def register(function: Divergence) -> Divergence:
        _KL_REGISTRY[type_p, type_q] = function
        _most_specific.cache_clear()
        return function

    return register


@functools.cache
def _most_specific(type_p: type, type_q: type) -> Divergence:
    by_p = [(p, q) for p in type_p.__mro__ for q in type_q.__mro__ if (p, q) in _KL_REGISTRY]
    if not by_p:
        raise NotImplementedError(
            f"No KL(p || q) is implemented for p type {type_p.__name__} and q type {type_q.__name__}"
        )
    by_q = min(by_p, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[by_p[0]] is not _KL_REGISTRY[by_q]:
        cure = f"register_kl({by_p[0][0].__name__}, {by_q[1].__name__})"
        warnings.warn(
            f"Ambiguous kl_divergence({type_p.__name__}, {type_q.__name__}): please {cure}",
            RuntimeWarning,
            stacklevel=3,
        )
    return _KL_REGISTRY[by_p[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q), the mean under `p` of `log p - log q`, over the broadcast batch."""
    types: tuple[type, type] = type(p), type(q)
    return _most_specific(*types)(p, q)
