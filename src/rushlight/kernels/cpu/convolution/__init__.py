"""Convolution over two dimensions, its transpose, and the weight's gradient.

Every kernel works on a band of windows at a time, copied into its cache with the padding written out. An estimate of
the work, made from the shapes alone, chooses between the kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from rushlight.kernels.cpu import copy, epilogue
from rushlight.kernels.cpu.convolution import depthwise, direct, weight_gradient, winograd
from rushlight.kernels.cpu.convolution.geometry import Problem, strides_of
from rushlight.kernels.cpu.convolution.weights import Method, Packing
from rushlight.kernels.formulas import Window
from rushlight.kernels.temporaries import computed, through_copies
from rushlight.runtime.launch import Preparable, Run
from rushlight.runtime.layouts import Layout


def _packed(layout: Layout | None) -> Any:
    return layout and layout.new(layout.shape, computed(layout.dtype))


def _usable(layout: Layout) -> Layout:
    """The layout itself if the kernels can take it, and otherwise a packed one."""
    dtype = computed(layout.dtype)
    return layout if dtype is layout.dtype and strides_of(layout) else layout.image_like(layout.shape, dtype)


def _planned(*choices: tuple[float, Callable[[], Any]]) -> Any:
    return min(choices, key=lambda choice: choice[0])[1]()


def _cheapest(problem: Problem) -> Method:
    if depthwise.suits(problem):
        return depthwise.plan(problem)
    exact = partial(direct.plan_across_filters, problem)
    return _planned(
        (direct.cost_across_filters(problem), exact),
        (direct.cost_across_pixels(problem), partial(direct.plan_across_pixels, problem)),
        *((tile.cost(problem), partial(winograd.plan, problem, tile, exact)) for tile in winograd.tiles_for(problem)),
    )


def _prefers_planes(problem: Problem, planar: Problem) -> bool:
    """Channels-last groups of a few filters leave lanes idle and move short runs. Two transpositions can cost less."""
    if problem.groups == 1 or problem.filters >= problem.lanes or depthwise.suits(problem):
        return False
    copies = 16 * (problem.channels + problem.phase_count * problem.filters) / problem.lanes
    return direct.cost_across_pixels(planar) < direct.cost_across_filters(problem) + problem.positions * (40 - copies)


def _filled(out: Layout, bias: Layout | None, finishing: bool) -> Run:
    """The result where nothing is summed."""
    fill = copy.plan(out, bias.viewed((*bias.shape, 1, 1), (*bias.strides, 1, 1)) if bias else int)

    def run(out: int, source: int, weight: int, bias: int | None = None) -> int | None:
        return fill(out, bias or 0)

    return epilogue.afterwards(run, out) if finishing else run


def _plan(
    out: Layout, source: Layout, weight: Layout, bias: Layout | None, window: Window, transposed: bool, finishing: bool
) -> Any:
    if not source.numel:
        return _filled(out, bias, finishing)
    given, wanted = [out, source, weight, bias], [_usable(out), _usable(source), _packed(weight), _packed(bias)]
    problem, planes = Problem(wanted[1], wanted[0], weight.shape, window, transposed), [_packed(out), _packed(source)]
    if _prefers_planes(problem, planar := Problem(planes[1], planes[0], weight.shape, window, transposed)):
        problem, wanted[:2] = planar, planes
    plain, prepared, packing = _cheapest(problem)

    def adapted(run: Run, given: list[Any]) -> Run:
        if finishing and out is wanted[0]:
            return through_copies(run, given, wanted)
        unfinished = through_copies(lambda *arguments: run(*arguments, None), given, wanted)
        return epilogue.afterwards(unfinished, out) if finishing else unfinished

    if packing is not None:
        packing = packing._replace(pack=through_copies(packing.pack, [None, weight], [None, wanted[2]]))
    elif weight.contiguous and weight.dtype is wanted[2].dtype:
        return adapted(plain, given)
    else:
        packing = Packing(copy.plan(wanted[2], weight), wanted[2].nbytes, "contiguous")
    form = packing.form, weight.shape, weight.strides, weight.dtype
    return Preparable(adapted(plain, given), adapted(prepared, [out, source, None, bias]), packing.packed, 2, form)


def plan_forward(
    out: Layout, input: Layout, weight: Layout, bias: Layout | None, window: Window, finishing: bool = False
) -> Run:
    """With `finishing`, the run takes an epilogue as its last argument."""
    return _plan(out, input, weight, bias, window, False, finishing)


def plan_input_gradient(
    out: Layout, input: Layout, weight: Layout, bias: Layout | None, window: Window, finishing: bool = False
) -> Run:
    """The transposed convolution, which may have a bias too. The arguments are those of `plan_forward`."""
    return _plan(out, input, weight, bias, window, True, finishing)


def _direct_gradient(gradient: Layout, problem: Problem, mirrored: Problem) -> Run:
    """Without a stride the input and the result's gradient can change places, so that vectors run across channels."""
    is_possible = mirrored.phase_count == 1 and len(mirrored.phases()[0][2]) == problem.taps
    costs = weight_gradient.cost(problem), weight_gradient.cost(mirrored) + 2 * gradient.numel / problem.groups
    if not is_possible or costs[0] <= costs[1]:
        return weight_gradient.plan(problem, gradient)
    run, shape = (
        weight_gradient.plan(mirrored, gradient),
        (problem.groups, problem.filters, problem.channels, problem.taps),
    )
    layouts = [gradient.new(shape)], [gradient.new(shape, order=(0, 2, 1, 3))]
    return through_copies(lambda out, grad, input: run(out, input, grad), *layouts)


def plan_weight_gradient(out: Layout, grad: Layout, input: Layout, window: Window) -> Run:
    if not grad.numel or not input.numel:
        return _filled(out, None, False)
    wanted = gradient, target, source = _packed(out), _usable(grad), _usable(input)
    problem = Problem(source, target, out.shape, window, False)

    def exact() -> Run:
        return _direct_gradient(gradient, problem, Problem(target, source, out.shape, window, True))

    def transformed(tile: winograd.Tile) -> Run:
        return winograd.with_fallback(winograd.plan_weight_gradient(problem, tile, gradient), exact)

    if depthwise.suits(problem):
        run = depthwise.plan_weight_gradient(problem, gradient)
    else:
        tiled = ((tile.cost(problem), partial(transformed, tile)) for tile in winograd.tiles_for(problem))
        run = _planned((weight_gradient.cost(problem), exact), *tiled)
    return through_copies(run, [out, grad, input], wanted)
