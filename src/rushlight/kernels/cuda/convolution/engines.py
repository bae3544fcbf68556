"""Choosing one of cuDNN's engines for a convolution."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.kernels.cuda.convolution import direct
from rushlight.kernels.cuda.convolution.direct import WEIGHT
from rushlight.kernels.formulas import Window
from rushlight.runtime import dtypes
from rushlight.runtime.cuda import cudnn, cudnn_graphs, driver
from rushlight.runtime.cuda.cudnn_graphs import ALIGNMENT, DATA_TYPES, Graph, Plan, by_speed, first_working, swapped
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, channels_last_order
from rushlight.runtime.settings import are_deterministic_algorithms_enabled, switches

# For each result: the operation, and its names for the images, the weight and the windows.
_OPERATIONS = ("BACKWARD_DATA", "dx", "w", "dy"), ("BACKWARD_FILTER", "x", "dw", "dy"), ("FORWARD", "x", "w", "y")
_SPARE_WORKSPACE, _MOST_TIMED = 1 << 30, 10


def describe(layouts: Sequence[Layout], window: Window, result: int, alignment: int) -> Graph:
    """cuDNN infers the groups from the weight's channels."""
    if not window.padding[1] and all(each.shape[3] == 1 for each in layouts):  # the engines are tuned for long rows
        order = None if all(each.contiguous for each in layouts) else channels_last_order(4)
        layouts = [each.new(swapped(each.shape), None, order) for each in layouts]
        window = Window(window.stride[::-1], window.padding[::-1], window.dilation[::-1], window.groups)
    graph, dtype, (operation, *names) = Graph(alignment), layouts[0].dtype, _OPERATIONS[result]
    sides = zip(window.stride, layouts[0].shape[2:], window.padding)  # a vast stride could overflow in cuDNN
    settings = cudnn.Descriptor(
        "CONVOLUTION",
        comp_type="DOUBLE" if dtype is dtypes.float64 else "FLOAT",
        conv_mode="CROSS_CORRELATION",
        spatial_dims=2,
        pre_paddings=window.padding,
        post_paddings=window.padding,
        dilations=window.dilation,
        filter_strides=[min(step, size + 2 * margin) for step, size, margin in sides],
    )
    tensors = {name: graph.tensor(each.shape, each.strides, DATA_TYPES[dtype]) for name, each in zip(names, layouts)}
    graph.add(f"CONVOLUTION_{operation}", conv_desc=settings, alpha=1, beta=0, **tensors)
    return graph


def candidates(layouts: Sequence[Layout], window: Window, result: int, alignment: int) -> Iterator[Plan]:
    exact = layouts[0].dtype is dtypes.float32 and not switches.cudnn_allow_tf32
    build, most = (
        functools.partial(describe, layouts, window, result, alignment),
        2 * sum(each.nbytes for each in layouts),
    )
    offered = cudnn_graphs.plans(layouts[0].device, build, exact) if cudnn.version() else ()
    return (plan for plan in offered if plan.workspace_bytes <= most + _SPARE_WORKSPACE)


def is_timing() -> bool:
    return switches.cudnn_benchmark and not (switches.cudnn_deterministic or are_deterministic_algorithms_enabled())


def _choose(layouts: Sequence[Layout], window: Window, result: int, alignment: int) -> Run:
    def fallback() -> Run:
        cause = "has no deterministic engine for it" if cudnn.version() else "is not installed"
        shapes = " and ".join(str(list(each.shape)) for each in layouts[: WEIGHT + 1])
        warnings.warn(f"a convolution of {shapes} runs on a slow kernel, as cuDNN {cause}", stacklevel=1)
        return direct.plan(layouts, window, result)

    offered = candidates(layouts, window, result, alignment)
    if not is_timing():
        return first_working(offered, fallback)
    shortlist, chosen = list(itertools.islice(offered, _MOST_TIMED)), None

    def run(*addresses: int) -> int | None:
        nonlocal chosen
        if chosen is None:
            ranked: Any = shortlist if driver.current.capture is not None else by_speed(shortlist, addresses)
            chosen = first_working(iter(ranked), fallback)
        return chosen(*addresses)

    return run


def plan(layouts: Sequence[Layout], window: Window, result: int) -> Run:
    """The layouts are packed, and in one format."""
    aligned = _choose(layouts, window, result, ALIGNMENT)
    anywhere = functools.cache(lambda: _choose(layouts, window, result, layouts[0].dtype.itemsize))

    def run(images: int, weight: int, windows: int) -> int | None:
        return (anywhere() if (images | weight | windows) % ALIGNMENT else aligned)(images, weight, windows)

    return run
