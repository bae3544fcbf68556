"""The training flag, and MXNet's switches between NumPy's semantics and older ones."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from rushlight.runtime import dtypes

__all__ = [
    "is_np_array", "is_np_default_dtype", "is_np_shape", "is_training", "predict_mode", "reset_np", "set_np",
    "set_np_default_dtype", "train_mode",
]  # fmt: skip

_training = contextvars.ContextVar("training", default=False)


@contextlib.contextmanager
def _mode(training: bool) -> Iterator[None]:
    token = _training.set(training)
    try:
        yield
    finally:
        _training.reset(token)


def train_mode() -> contextlib._GeneratorContextManager[None]:
    """A context manager and decorator in which this thread's `batch_norm`, `dropout`, rrelu and `rnn` train."""
    return _mode(True)


def predict_mode() -> contextlib._GeneratorContextManager[None]:
    """The opposite of `train_mode`, and the state that every thread starts in."""
    return _mode(False)


def is_training() -> bool:
    """Whether this thread is in `train_mode`."""
    return _training.get()


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Choose the default float dtype, as `set_np_default_dtype` does. `shape` and `array` can only be true."""
    if not (shape and array):
        raise NotImplementedError(
            "npx.set_np(): tensors always have NumPy's semantics, so there is no legacy mode to switch to: remove the "
            "call, or use set_np_default_dtype(False) to restore float32"
        )
    set_np_default_dtype(dtype)


def reset_np() -> None:
    """Raise, since the legacy mode that MXNet would return to does not exist."""
    raise NotImplementedError(
        "npx.reset_np(): tensors always have NumPy's semantics, so there is no legacy mode to return to: remove the "
        "call, or use set_np_default_dtype(False) to restore float32"
    )


def is_np_array() -> bool:
    """True: tensors always behave as NumPy's arrays do."""
    return True


def is_np_shape() -> bool:
    """True: 0-d and empty tensors are always allowed."""
    return True


def set_np_default_dtype(is_np_default_dtype: bool = True) -> bool:
    """Make float64 rushlight's default dtype, or go back from it to float32. Returns the previous setting."""
    previous = dtypes.get_default_dtype() is dtypes.float64
    if previous != bool(is_np_default_dtype):
        dtypes.set_default_dtype(dtypes.float32 if previous else dtypes.float64)
    return previous


def is_np_default_dtype() -> bool:
    """Whether float64 is the default dtype."""
    return dtypes.get_default_dtype() is dtypes.float64
