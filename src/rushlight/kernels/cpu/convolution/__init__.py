"""Convolution over two dimensions, and its two gradients.

Every kernel works on a band of rows at a time. It copies the band into its cache with the channels innermost and the
padding written out, computes with vectors across channels, and copies the result back in the tensor's own format.
"""

from __future__ import annotations

from typing import Any

from rushlight.kernels.cpu import copy, epilogue
from rushlight.kernels.cpu.convolution import depthwise, direct, winograd
from rushlight.kernels.cpu.convolution.bands import Problem, usable
from rushlight.kernels.cpu.temporaries import computed, through_copies
from rushlight.kernels.formulas import Window
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def _packed(layout: Layout | None) -> Any:
    return layout and layout.new(layout.shape, computed(layout.dtype))


def _chosen(problem: Problem, planner: str) -> Run:
    if depthwise.suits(problem):
        return getattr(depthwise, planner)(problem)
    if not winograd.suits(problem):
        return getattr(direct, planner)(problem)
    quick, exact = getattr(winograd, planner)(problem), list[Run]()

    def run(*arguments: Any) -> None:
        # The transforms smear an infinity or a NaN over its whole tile, so such a result is computed again directly.
        if quick(*arguments):
            exact[:] = exact or [getattr(direct, planner)(problem)]
            exact[0](*arguments)

    return run


def _zeros(out: Layout) -> Run:
    fill = copy.plan(out, int)
    return lambda out, *operands: fill(out, 0)


def _adapted(run: Run, given: list[Any], wanted: list[Any], finishing: bool) -> Run:
    """Fit a run whose last argument is an epilogue to the caller's layouts."""
    if finishing and given[0] is wanted[0]:
        return through_copies(run, given, wanted)
    plain = through_copies(lambda *arguments: run(*arguments, None), given, wanted)
    return epilogue.afterwards(plain, given[0]) if finishing else plain


def plan_forward(
    out: Layout, input: Layout, weight: Layout, bias: Layout | None, window: Window, finishing: bool = False
) -> Run:
    """With `finishing`, the run takes an epilogue as its last argument."""
    if not input.numel:
        fill = copy.plan(out, bias.viewed((*bias.shape, 1, 1), (*bias.strides, 1, 1)) if bias else int)
        run: Run = lambda out, input, weight, bias: fill(out, bias or 0)  # noqa: E731
        return epilogue.afterwards(run, out) if finishing else run
    problem = Problem(usable(input), usable(out), weight.shape, window)
    wanted = [problem.output, problem.input, _packed(weight), _packed(bias)]
    return _adapted(_chosen(problem, "plan_forward"), [out, input, weight, bias], wanted, finishing)


def plan_input_gradient(out: Layout, grad: Layout, weight: Layout, window: Window, finishing: bool = False) -> Run:
    if not grad.numel:
        return epilogue.afterwards(_zeros(out), out) if finishing else _zeros(out)
    problem = Problem(usable(out), usable(grad), weight.shape, window)
    wanted = [problem.input, problem.output, _packed(weight)]
    return _adapted(_chosen(problem, "plan_input_gradient"), [out, grad, weight], wanted, finishing)


def plan_weight_gradient(out: Layout, grad: Layout, input: Layout, window: Window) -> Run:
    if not grad.numel or not input.numel:
        return _zeros(out)
    problem = Problem(usable(input), usable(grad), out.shape, window)
    wanted = [_packed(out), problem.output, problem.input]
    return through_copies(_chosen(problem, "plan_weight_gradient"), [out, grad, input], wanted)
