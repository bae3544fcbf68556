"""Saying what `compile` makes of a call."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight.graph.nodes import Step
from rushlight.graph.regions import Region, unrecorded


class Explanation(NamedTuple):
    """The operators in each of the `kernels`, the reason for each of the `cuts`, and the `text` that says it all."""

    kernels: list[list[str]]
    cuts: list[str]
    text: str

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.kernels)} kernels and {len(self.cuts)} cuts>"

    def __str__(self) -> str:
        return self.text


def _operators(step: Step) -> list[str]:
    """One that was split into several loops is named once."""
    return [origin.operator for origin in {id(each): each for each in step.origins}.values()]


def _line(number: int, step: Step) -> str:
    result = [*step.writes()][-1].layout
    format = " channels-last" if result.prefers_channels_last and not result.contiguous else ""
    work = " + ".join(_operators(step))
    return f"{number:4}  {work} -> {list(result.shape)}{format}  {step.origins[0].place}".rstrip()


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Call `fn` compiled, and print its kernels, what fused in each, and where and why the recording was cut."""
    region = Region(insists=True)
    log = region.log = []
    unrecorded(region.run)(fn, args, kwargs)
    kernels, cuts, lines, numbers = list[list[str]](), [], [], itertools.count(1)
    for program, reason, origin in log:
        steps = [launch.step for launch in program.launches]
        kernels += map(_operators, steps)
        lines.append(f"{program.calls} calls in {len(steps)} kernels, with {program.arena_bytes} bytes of temporaries")
        lines += [_line(next(numbers), step) for step in steps]
        if reason:
            cuts.append(f"{reason}{origin.operator and f' ({origin.operator})'} at {origin.place}")
            lines.append(f"cut: {cuts[-1]}")
    if not any(program.gain > 0 for program, _, _ in log):
        lines.append(
            "Fusing saves less than recording costs, so after its first such call the forward pass would run eagerly."
        )
    explanation = Explanation(kernels, cuts, "\n".join(lines))
    print(explanation)
    return explanation
