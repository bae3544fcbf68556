"""The release of PyTorch whose API this is. rushlight's own version is `importlib.metadata.version("rushlight")`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from rushlight.runtime.cuda import driver


def _rank(version: Any) -> tuple[Any, ...] | None:
    """What orders a version, given as text, as a tuple of numbers or as a `packaging` Version. None if it is none."""
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    parts = re.fullmatch(r"v?(\d+(?:\.\d+)*)[-._]?(a|b|rc|dev|post)?[\w.]*(?:\+[\w.]+)?", text)
    if parts is None:
        return None
    release = [int(number) for number in parts[1].split(".")]
    while release and not release[-1]:
        release.pop()
    return release, {None: 0, "post": 1}.get(parts[2], -1)


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(self: str, other: Any) -> bool:
        mine, theirs = _rank(self), _rank(other)
        return compare(str(self), other) if mine is None or theirs is None else compare(mine, theirs)

    return method


class TorchVersion(str):
    """A string that compares as a version, so that "2.13.0" comes after "2.8" and after `(2, 8)`."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


__version__ = TorchVersion("2.13.0")
vision = TorchVersion("0.28.0")  # the release of torchvision that goes with it
debug = False
hip = rocm = xpu = None


def __getattr__(name: str) -> str | None:
    """`cuda` is the version of CUDA's runtime if a GPU can be used, which takes a while to find out."""
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return driver.runtime_version()


def lacking(name: str) -> str:
    """What to tell a program that reaches for a part of PyTorch's API that is not here."""
    return f"rushlight lacks {name}: see its page of differences from PyTorch, docs/differences.md"
