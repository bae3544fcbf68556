"""Interpolation and sampling on grids."""

from __future__ import annotations

import math
from typing import Any

from rushlight import float32, int64
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.errors import OnnxExporterError
from rushlight.onnx.exporting.graphs import Wire, as_wire, constant, graph, needs_opset, positions, vector, where
from rushlight.onnx.exporting.rules.table import for_each, listed, rule
from rushlight.onnx.exporting.rules.windows import adaptive_pool


def resize(input: Wire, lengths: list[Any], factors: list[float] | None, **attributes: Any) -> Wire:
    """ONNX's Resize of all dimensions but the first two."""
    shape = *input.shape[:2], *lengths
    target = [None, vector(shape)] if factors is None else [constant([1, 1, *factors], float32)]
    return input.apply("Resize", None, *target, shape=shape, notes=factors, **attributes)


def _nearest(input: Wire, lengths: list[Any], factors: list[float] | None, is_exact: bool) -> Wire:
    ratios = [new // old if new // old * old == new else None for new, old in zip(lengths, input.shape[2:])]
    if all(isinstance(each, int) for each in ratios) and factors in (None, ratios):
        options = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return resize(input, lengths, ratios, **options)  # type: ignore[arg-type]
    # Resize divides by the scale where we multiply by its inverse, and so now and then picks another element.
    for axis, (new, old) in enumerate(zip(lengths, input.shape[2:]), 2):
        scale = as_wire(old, float32) / new if factors is None else 1 / factors[axis - 2]
        places = ((positions(new).to(float32) + 0.5 * is_exact) * scale).to(int64)
        input = input.take(axis, where(places < old, places, old - 1))
    return input


@rule("F.interpolate")
def _interpolate(
    input: Wire, size: Any, scale_factor: Any, mode: str, align_corners: Any, recomputes: Any, antialias: bool
) -> Wire:
    own, factors = input.shape[2:], None
    if size is None:
        given = [float(each) for each in for_each(scale_factor, len(own))]
        lengths = [n * int(x) if x.is_integer() else sizes.compute(math.floor, n * x) for n, x in zip(own, given)]
        factors = None if recomputes or align_corners else given
    else:
        lengths = for_each(size, len(own))
    if mode == "area":
        return adaptive_pool("Mean", input, lengths)
    if mode.startswith("nearest"):
        return _nearest(input, lengths, factors, mode == "nearest-exact")
    if mode == "lanczos" or not input.dtype.is_floating_point:
        raise OnnxExporterError(f"ONNX has no {mode} interpolation of {input.dtype}")
    options: dict[str, Any] = {"coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel"}
    options |= (
        {"mode": "cubic", "cubic_coeff_a": -0.5 if antialias else -0.75} if mode == "bicubic" else {"mode": "linear"}
    )
    if antialias:
        needs_opset(18, "antialias")
        options |= {"antialias": 1, "exclude_outside": 1}
    if factors is None or all((each * 256).is_integer() for each in factors):
        return resize(input, lengths, factors, **options)
    # Resize finds its sizes in float32, so the factors are raised by a rounding error and any excess is cut off.
    result = resize(input, [None] * len(own), [each * (1 + 2**-22) for each in factors], **options)
    for axis, length in enumerate(lengths, 2):
        result = result.narrow(axis, 0, length)
    return result


@rule("F.grid_sample")
def _grid_sample(input: Wire, grid: Wire, mode: str, padding_mode: str, align_corners: Any) -> Wire:
    if input.ndim > 4:
        needs_opset(20, "sampling a volume")
    mode = mode.removeprefix("bi") if graph().opset >= 20 else mode
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": int(bool(align_corners))}
    return input.apply("GridSample", grid, **options, shape=(*input.shape[:2], *grid.shape[1:-1]))


@rule("F.affine_grid")
def _affine_grid(theta: Wire, size: Any, align_corners: Any) -> Wire:
    lengths = listed(size)[2:]
    columns = theta.reshape(theta.shape[0], *[1] * len(lengths), *theta.shape[1:])
    grid = columns.take(-1, -1)
    for axis, length in enumerate(reversed(lengths)):
        steps = (positions(length) * 2 + (1 - length)).to(theta.dtype) / sizes.compute(
            max, length - int(bool(align_corners)), 1
        )
        grid = grid + columns.take(-1, axis) * steps.reshape(length, *[1] * (axis + 1))
    return grid
