"""`compile`, and what code can ask or say about how it is being run."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from rushlight.compiler.explanation import Explanation, explain
from rushlight.compiler.modules import OptimizedModule
from rushlight.core.modes import thread
from rushlight.graph.regions import Region, unrecorded
from rushlight.nn import Module
from rushlight.runtime import plans

_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BACKENDS = ("inductor", "eager", "aot_eager")


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: Any = None,
) -> Any:
    """A function or module that gives the same results with fused kernels. Without `model`, a decorator.

    Its Python runs on every call, so branches, prints and other effects behave as they always did. With `fullgraph`,
    needing a tensor's value part way is an error. The "eager" and "aot_eager" backends, and `disable`, fuse nothing.

    There is one set of passes, kernels never depend on sizes, and nothing is recompiled, so the same code meets every
    `mode`, `dynamic`, `shapes_spec` and limit on recompiling. `options={"always_record": True}` fuses even where the
    tensors are too small to gain by it.
    """
    if mode is not None and options is not None:
        raise RuntimeError("compile(): either mode or options can be specified, but not both")
    if mode is not None and mode not in _MODES:
        raise RuntimeError(f"compile(): mode must be one of {', '.join(_MODES)}, but got {mode!r}")
    if backend is not None and backend not in _BACKENDS:
        raise NotImplementedError(f"compile(): the backend must be one of {', '.join(_BACKENDS)}, but got {backend!r}")
    foreign = dict(options or {})
    insists = bool(foreign.pop("always_record", False))
    if foreign:
        warnings.warn(
            f"compile(): these options are not rushlight's, and have no effect: {list(foreign)}", stacklevel=2
        )

    def decorate(model: Any) -> Any:
        if not callable(model):
            raise TypeError(f"compile(): expected a function or a module, but got {type(model).__name__}")
        if disable:
            return model
        compiled = Region(fullgraph, insists).wrap(model) if backend in (None, "inductor") else unrecorded(model)
        compiled.__name__ = name or compiled.__name__
        return OptimizedModule(model, compiled) if isinstance(model, Module) else compiled

    return decorate if model is None else decorate(model)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Run a function eagerly, with all that it calls, even inside a compiled one. `reason` is for the reader."""
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    return OptimizedModule(fn, unrecorded(fn)) if isinstance(fn, Module) else unrecorded(fn)


def allow_in_graph(fn: Any) -> Any:
    """The function itself: every function may be part of a compiled one."""
    return fn


assume_constant_result: Callable[[Any], Any] = allow_in_graph


def reset() -> None:
    """Forget every recording and plan. Compiled kernels stay."""
    plans.clear()


def cudagraph_mark_step_begin() -> None:
    """Nothing needs marking: a compiled call never writes over an earlier one's results."""


def is_compiling() -> bool:
    """Whether this is inside a call of a compiled function."""
    return thread.is_compiling


is_dynamo_compiling = is_compiling


def is_exporting() -> bool:
    """False: there is no `export`."""
    return False
