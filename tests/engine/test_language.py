from __future__ import annotations

import numpy as np
import pytest

import rushlight as rl
from rushlight.codegen import (
    Index,
    Pointer,
    Real,
    Span,
    Variable,
    constant,
    float32,
    float64,
    int64,
    kernel,
    lane_sum,
    report,
    spans,
    task,
    transpose,
    vector_lanes,
)
from rushlight.codegen.system import call_c


@kernel
def scaled_row_sums(out: Pointer, rows: Pointer, width: Index, factor: Real, *, element):
    total = Variable(constant(0, element, vector_lanes(element)))
    for span in spans(width, vector_lanes(element)):
        values = (rows + task() * width)[span]
        report(values == 0, 7)
        total.value += values
    out[task()] = lane_sum(total.value) * factor.to(element)


@pytest.mark.parametrize("width", [0, 1, 15, 16, 17, 70])
def test_a_users_kernel_covers_any_remainder(width):
    rows, out = rl.arange(1.0, 5 * width + 1).view(5, width), rl.empty(5)
    assert rl.launch(scaled_row_sums, 5, out, rows, width, 2, element=float32) == 0
    assert out.tolist() == (2 * rows.numpy().sum(1)).tolist()


def test_a_report_reaches_the_caller():
    assert rl.launch(scaled_row_sums, 2, rl.empty(2), rl.tensor([1.0, 1, 1, 0]), 2, 1.0, element=float32) == 7


def test_arguments_are_checked():
    with pytest.raises(TypeError, match="takes 4 arguments, but got 1"):
        rl.launch(scaled_row_sums, 1, rl.empty(1), element=float32)
    with pytest.raises(TypeError, match="integer"):
        rl.launch(scaled_row_sums, 1, rl.empty(1), rl.ones(1), 1.5, 1.0, element=float32)


@pytest.mark.parametrize(("element", "dtype"), [(float32, rl.float32), (float64, rl.float64)])
def test_transpose(element, dtype):
    @kernel
    def flip(square: Pointer, *, element):
        rows = [Span(row * vector_lanes(element), vector_lanes(element)) for row in range(vector_lanes(element))]
        for row, vector in zip(rows, transpose([square[row] for row in rows])):
            square[row] = vector

    lanes = vector_lanes(element)
    square = rl.arange(lanes * lanes, dtype=dtype).view(lanes, lanes)
    rl.launch(flip, 1, square, element=element)
    np.testing.assert_array_equal(square.numpy(), np.arange(lanes * lanes).reshape(lanes, lanes).T)


@pytest.mark.parametrize(("left", "right"), [(7, 2), (-7, 2), (7, -2), (-7, -2), (-6, 3), (2**40 + 1, 3)])
def test_integer_division_means_what_it_does_in_python(left, right):
    @kernel
    def divide(out: Pointer, left: Index, right: Index, *, element):
        out[0], out[1] = divmod(left, right)

    out = rl.empty(2, dtype=rl.int64)
    rl.launch(divide, 1, out, left, right, element=int64)
    assert tuple(out.tolist()) == divmod(left, right)


def test_mistakes_are_python_errors():
    @kernel
    def branches_in_python(size: Index):
        return size if size > 0 else -size

    @kernel
    def mixes_types(size: Index, factor: Real):
        return size * factor

    @kernel
    def calls_nothing():
        call_c("no_function_has_this_name", int64)

    with pytest.raises(TypeError, match=r"use select\(\)"):
        branches_in_python.compile()
    with pytest.raises(TypeError, match="cannot mix"):
        mixes_types.compile()
    with pytest.raises(RuntimeError, match="no_function_has_this_name|materialize"):
        calls_nothing.compile()
