"""Where in a program a step came from. Finding out walks the stack, so it is done once for each recorded step."""

from __future__ import annotations

import os
import sys
import weakref
from types import FrameType
from typing import Any, NamedTuple

from rushlight.core import engine, replay
from rushlight.ops.base import definition

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OPERATOR_FILES = (definition.__file__, replay.__file__)


class Origin(NamedTuple):
    """The outermost operator, the user's line, and the outermost and innermost module being called, if any."""

    operator: str
    line: str
    modules: tuple[weakref.ref[Any], ...]

    @property
    def module(self) -> str:
        """The innermost module's path from the outermost."""
        outermost, innermost = [each() for each in self.modules] or (None, None)
        named = () if outermost is None else outermost.named_modules()
        return next((name.removeprefix("_orig_mod").lstrip(".") for name, each in named if each is innermost), "")

    @property
    def place(self) -> str:
        return f"{self.line} in {self.module}" if self.module else self.line


def locate(primitive: str) -> Origin:
    """The origin of the current call, which is named after the primitive if no operator made it."""
    operator, line, modules = primitive, "", list[weakref.ref[Any]]()
    frame: FrameType | None = sys._getframe(1)
    fused = ""
    # Asking for a frame's locals keeps them alive, so only the frames of wrappers are asked.
    while frame is not None and frame.f_globals["__name__"] != "rushlight.graph.regions":
        file, name = frame.f_code.co_filename, frame.f_code.co_name
        if not file.startswith(_PACKAGE):
            line = line or f"{os.path.basename(file)}:{frame.f_lineno}"
        elif frame.f_globals["__name__"] == "rushlight.graph.attention":
            fused = "attention"
        elif file == engine.__file__ and name == "_step":
            return Origin(operator, frame.f_locals["node"].name(), ())
        elif file in _OPERATOR_FILES and name in ("public", "operator") and not (line or modules):
            operator = frame.f_locals["name"] if name == "public" else frame.f_locals["general"].__name__
        elif name == "__call__" and frame.f_globals["__name__"] == "rushlight.nn.modules.base.calls":
            modules.append(weakref.ref(frame.f_locals["self"]))
        frame = frame.f_back
    return Origin(fused or operator, line, (modules[-1], modules[0]) if modules else ())
