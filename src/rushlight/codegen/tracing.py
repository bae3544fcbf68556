"""Which function the language's operations are being written into."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rushlight.codegen.targets import Target, host_target
from rushlight.codegen.types import Type

if TYPE_CHECKING:
    from rushlight.codegen.emitter import Emitter


class _Current(threading.local):
    emitter: Emitter | None = None


_current = _Current()


def emitter() -> Emitter:
    if _current.emitter is None:
        raise RuntimeError("the kernel language can be used only inside a kernel that is being compiled")
    return _current.emitter


@contextmanager
def emitting(into: Emitter) -> Iterator[None]:
    outer, _current.emitter = _current.emitter, into
    try:
        yield
    finally:
        _current.emitter = outer


def target() -> Target:
    """The instruction set being compiled for; outside a kernel, that of this process."""
    return host_target() if _current.emitter is None else _current.emitter.target


def vector_lanes(element: Type) -> int:
    """How many loaded values of this type fill a vector register."""
    return target().vector_bytes // element.computed.component.size
