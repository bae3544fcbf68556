"""Passing the alias on to processes that start a fresh interpreter."""

from __future__ import annotations

import os
from collections.abc import Callable
from multiprocessing import spawn
from typing import Any

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def customize_children() -> None:
    """Have every Python that inherits this process's environment run `startup/sitecustomize.py`."""
    path = os.environ.get("PYTHONPATH", "")
    if _STARTUP not in path.split(os.pathsep):
        os.environ["PYTHONPATH"] = _STARTUP + os.pathsep + path if path else _STARTUP


class _Call:
    """Calls a function when it is unpickled."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, ()


def call_first_in_children(function: Callable[[], None]) -> None:
    """Add a call to the first thing that `multiprocessing` sends a child. It offers no hook that is early enough.

    This also reaches the children of `python -I`, which ignore the environment.
    """
    prepare = spawn.get_preparation_data

    def prepare_with_call(name: str) -> dict[str, Any]:
        data = prepare(name)
        if name == "ignore":  # for the fork server, which gets no pickle and so must not import the main module
            data.pop("init_main_from_path", None)
        return {**data, "rushlight": _Call(function)}

    spawn.get_preparation_data = prepare_with_call
