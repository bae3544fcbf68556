"""Letting ranks take different numbers of steps: one that has finished still answers the others' collectives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from rushlight import ops
from rushlight.distributed.collectives import all_reduce

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    """What a `Joinable` does on a rank that has run out of inputs."""

    def main_hook(self) -> None:
        """Make the collective calls of one step. It runs once for each step that another rank still takes."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs when every rank has finished. `is_last_joiner` says that no rank took more steps than this one."""


class Joinable(ABC):
    """Something that calls collectives in each step, after `Join.notify_join_context(self)`."""

    _join: Join | None = None

    @abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """The hook for a `Join` that was given these keywords."""

    @property
    @abstractmethod
    def join_device(self) -> Any:
        """The device of the tensors by which the ranks count each other."""

    @property
    @abstractmethod
    def join_process_group(self) -> Any:
        """The group of the collectives."""


class Join:
    """A block around a training loop that some ranks leave before others.

    `joinables` are in the order of their collectives, and `kwargs` go to each one's `join_hook`. With
    `throw_on_early_termination`, every rank raises as soon as one has run out.
    """

    def __init__(
        self, joinables: Sequence[Joinable], enable: bool = True, throw_on_early_termination: bool = False,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        if len({each.join_process_group for each in joinables}) != 1:
            raise ValueError("Join needs at least one joinable, and all must have the same process group")
        self._joinables, self._throws = list(joinables) if enable else [], throw_on_early_termination
        self._hooks = [each.join_hook(**kwargs) for each in self._joinables]

    def __enter__(self) -> None:
        for each in self._joinables:
            each._join = self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        try:
            if self._joinables and error_type is None:
                self._follow_the_others()
        finally:
            for each in self._joinables:
                each._join = None

    def _follow_the_others(self) -> None:
        is_last = True
        while self._count_busy_ranks(is_busy=False).result()[0].item():
            is_last = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(is_last)

    def _count_busy_ranks(self, is_busy: bool) -> Any:
        first = self._joinables[0]
        count = ops.tensor([int(is_busy)], device=first.join_device)
        (work := all_reduce(count, group=first.join_process_group, async_op=True)).wait()
        if self._throws and 0 < count.item() < first.join_process_group.size():
            raise RuntimeError("Join: at least one rank has exhausted its inputs, so every rank stops")
        return work

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Any:
        """Tell the ranks that have finished that a step begins. The first joinable gets the `Work` that counted."""
        join = joinable._join
        return join._count_busy_ranks(is_busy=True) if join and joinable is join._joinables[0] else None
