"""The checks that libraries write as calls, so that tracers can see them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise error_type(message() if message else "Expected cond to be True, but got False")


def _check(cond: Any, message: Callable[[], str] | None = None) -> None:
    _check_with(RuntimeError, cond, message)


def _check_tensor_all_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Any, message: Callable[[], str] | None = None) -> None:
    _check(cond.all(), message)


def _assert_async(tensor: Any, assert_msg: str = "Expected Tensor with single nonzero value, but got zero") -> None:
    _check(tensor, lambda: assert_msg)
