"""Values that arrive later, such as the result of an asynchronous collective."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

Value = TypeVar("Value")


class Future(Generic[Value]):
    """A value or an exception that is set once. Callbacks run on the thread that sets it."""

    def __init__(self, *, devices: Iterable[Any] | None = None) -> None:
        if devices:
            raise ValueError("Future: devices names accelerators, and there are none")
        self._outcome = concurrent.futures.Future[Value]()

    def done(self) -> bool:
        """Whether the value or the exception is set."""
        return self._outcome.done()

    def wait(self) -> Value:
        """The value, once it is set."""
        return self._outcome.result()

    def value(self) -> Value:
        """The value, which must be set already."""
        if not self.done():
            raise RuntimeError("Future.value(): the future is not done: wait() for it")
        return self._outcome.result()

    def set_result(self, result: Value) -> None:
        """Set the value, and run the callbacks."""
        self._unset().set_result(result)

    def set_exception(self, result: BaseException) -> None:
        """Set what `wait` raises, and run the callbacks."""
        self._unset().set_exception(result)

    def _unset(self) -> concurrent.futures.Future[Value]:
        if self.done():
            raise RuntimeError("a Future can only be completed once")
        return self._outcome

    def add_done_callback(self, callback: Callable[[Future[Value]], Any]) -> None:
        """Call `callback(self)` once this is done."""
        self._outcome.add_done_callback(lambda outcome: callback(self))

    def then(self, callback: Callable[[Future[Value]], Any]) -> Future[Any]:
        """The future of `callback(self)`, which is called once this is done."""
        following: Future[Any] = type(self)()

        def run(finished: Future[Value]) -> None:
            try:
                following.set_result(callback(finished))
            except Exception as error:
                following.set_exception(error)

        self.add_done_callback(run)
        return following


def collect_all(futures: list[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list, which is done when all in it are. It fails if any of them does."""
    collected, remaining = Future[Any](), list(futures)

    def proceed(finished: Future[Any] | None = None) -> None:
        remaining[:] = [each for each in remaining if not each.done()]
        if remaining:
            remaining[0].add_done_callback(proceed)
        elif errors := [error for each in futures if (error := each._outcome.exception())]:
            collected.set_exception(errors[0])
        else:
            collected.set_result(futures)

    proceed()
    return collected


def wait_all(futures: list[Future[Any]]) -> list[Any]:
    """The values of all the futures."""
    return [each.wait() for each in futures]
