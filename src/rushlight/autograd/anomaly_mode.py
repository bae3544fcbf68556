"""Finding the line of the forward pass that is behind an error, or a NaN, in the backward pass."""

from __future__ import annotations

import os
import threading
import warnings
from contextlib import ExitStack
from typing import Any

from rushlight.core.modes import intercepting
from rushlight.core.nodes import AccumulateGrad, Node
from rushlight.core.tensor import Tensor

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Detection(threading.local):
    interceptors: ExitStack | None = None
    checks_nan = True


_detection = _Detection()


def _note_origin(primitive: Any, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    import traceback

    returned = primitive(*operands, **attributes)
    for result in returned if isinstance(returned, tuple) else (returned,):
        if isinstance(result, Tensor) and result._node is not None and not isinstance(result._node, AccumulateGrad):
            frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_PACKAGE)]
            result._node.metadata.setdefault("traceback_", traceback.format_list(frames))
    return returned


def _watch_node(run: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    node: Node = arguments[0]
    try:
        gradients = run(*arguments)
        for number, (gradient, needed) in enumerate(zip(gradients, arguments[2])):
            if _detection.checks_nan and needed and gradient is not None and gradient.isnan().any():
                raise RuntimeError(f"Function '{node.name()}' returned nan values in its {number}th output.")
    except Exception:
        origin = "".join(node.metadata.get("traceback_", ["  (it was not recorded)"]))
        warnings.warn(f"Error detected in {node.name()}. Traceback of the forward call:\n{origin}", stacklevel=2)
        raise
    return gradients


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turn this thread's anomaly detection on or off."""
    _detection.checks_nan = check_nan
    if enabled and _detection.interceptors is None:
        _detection.interceptors = ExitStack()
        _detection.interceptors.enter_context(intercepting("primitive", _note_origin))
        _detection.interceptors.enter_context(intercepting("node", _watch_node))
    elif not enabled and _detection.interceptors is not None:
        _detection.interceptors.close()
        _detection.interceptors = None


def is_anomaly_enabled() -> bool:
    """Whether this thread is detecting anomalies."""
    return _detection.interceptors is not None


def is_anomaly_check_nan_enabled() -> bool:
    """Whether a NaN in a gradient counts as an anomaly."""
    return _detection.checks_nan


class detect_anomaly:
    """In this block, a NaN gradient is an error, and an error in backward is reported with its forward call."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self.prev = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(True, self.check_nan)

    def __exit__(self, *exception: object) -> None:
        set_anomaly_enabled(*self.prev)


class set_detect_anomaly(detect_anomaly):
    """Turn `detect_anomaly` on or off: at once when called, and only for the block when used in `with`."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self.prev = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass
