"""The list of cases, and the check that most of them share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from large.tensors import BITS, LIMIT, blank, keep_only, noise, period, repeating

import rushlight

MANY = -1  # in a shape: as many as take the largest tensor past the limit


class Case(NamedTuple):
    """`name` starts with an operator or a kernel family. With no `run`, `tested` says why it cannot be."""

    name: str
    tested: str
    run: Callable[[], None] | None


CASES = {}


def case(name):
    """Register a function, whose docstring says what it tests."""
    return lambda run: CASES.setdefault(name, Case(name, " ".join(run.__doc__.split()), run)).run


def impossible(name, reason):
    CASES[name] = Case(name, reason, None)


class Operand:
    """Uniform values, or with `make(generator, count)` whole rows. Floats get a gradient unless they are `fixed`."""

    def __init__(self, *shape, dtype="float16", low=-2, high=2, make=None, fixed=False):
        self.shape, self.dtype, self.bounds, self.make = shape, np.dtype(dtype), (low, high), make
        self.dim = shape.index(MANY) if MANY in shape else None
        self.learns = self.dtype.kind == "f" and not fixed

    def tensor(self, count, seed):
        shape, generator = [count if size == MANY else size for size in self.shape], np.random.default_rng(seed)
        if self.dim is None:
            return rushlight.tensor(generator.uniform(*self.bounds, shape).astype(self.dtype))
        if self.make is None and len(shape) == 1:  # small, and running statistics are written to
            return noise(shape, self.dtype, *self.bounds, seed).clone()
        if self.make is None:
            return noise(shape, self.dtype, *self.bounds, seed)
        rows = period(math.prod(shape[1:]) * self.dtype.itemsize)
        return repeating(self.make(generator, rows).astype(self.dtype), shape)

    def __str__(self):
        return f"{self.dtype} [{', '.join('n' if size == MANY else str(size) for size in self.shape)}]"


def assert_close(found, expected):
    """Equal but for rounding, which depends on how a sum was cut."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = {rushlight.float16: 2e-3, rushlight.float32: 1e-4, rushlight.complex64: 1e-4}.get(found.dtype, 1e-12)
    found, expected = (each.detach().numpy() + 0.0 for each in (found, expected))
    np.testing.assert_allclose(found, expected, tolerance, tolerance * abs(expected[np.isfinite(expected)]).mean())


def _taken(tensor, dim, rows):
    """Rows copied by NumPy, so that reading them owes nothing to the kernels."""
    array = tensor.detach().numpy()
    return rushlight.tensor(array if dim is None else array[(slice(None),) * dim + (rows,)])


def _rows_to_read(count, layouts):
    """The first and last rows, and those on both sides of 2**31 and 2**32 in each (shape, dim)."""
    rows = {0, 1, count - 2, count - 1}
    for shape, dim in layouts:
        for position in (LIMIT // 2, LIMIT):
            middle = position // math.prod(shape[dim + 1 :]) % count
            rows.update(row % count for row in (middle - 1, middle, middle + 1))
    return sorted(rows)


def _compare(function, operands, along, backward, **options):
    def call(inputs):
        rushlight.manual_seed(0)
        results = function(*(each.requires_grad_(backward and own.learns) for each, own in zip(inputs, operands)))
        return list(results) if isinstance(results, (list, tuple)) else [results]

    layouts = [(own.shape, own.dim) for own in operands if own.dim is not None]
    layouts += [(each.shape, along) for each in call([own.tensor(3, seed) for seed, own in enumerate(operands)])]
    count = LIMIT // max(math.prod(shape[:dim] + shape[dim + 1 :]) for shape, dim in layouts) + 5
    rows = _rows_to_read(count, layouts)
    parts = [slice(row, row + 1) for row in rows]
    keep_only(parts, count, [math.prod(shape[:dim]) for shape, dim in layouts], **options)
    large = [own.tensor(count, seed) for seed, own in enumerate(operands)]
    small = [_taken(each, own.dim, rows) for each, own in zip(large, operands)]
    expected, results = call(small), call(large)
    assert max(each.numel() for each in (*large, *results)) > LIMIT
    assert expected[0].min() != expected[0].max() if not expected[0].is_complex() else expected[0].abs().any()
    for number, wanted in enumerate(expected):
        assert results[number].shape[along] == count
        assert_close(_taken(results[number], along, rows), wanted)
    if not backward:
        return
    learners = [number for number, own in enumerate(operands) if own.learns]
    shape, dtype = results[0].shape, results[0].detach().numpy().dtype
    upstream = noise(shape, dtype, seed=99)
    small_upstream = _taken(upstream, along, rows)
    if any(operands[number].dim is None for number in learners):
        # A shared operand's gradient sums over all rows, and a few wrong ones would vanish among millions.
        upstream = blank(shape, dtype, along, parts)
        upstream.numpy()[(slice(None),) * along + (rows,)] = small_upstream.numpy()
    wanted = rushlight.autograd.grad(expected[0], [small[number] for number in learners], small_upstream)
    found = rushlight.autograd.grad(results[0], [large[number] for number in learners], upstream)
    assert wanted[0].any()
    for number, gradient, reference in zip(learners, found, wanted):
        assert_close(_taken(gradient, operands[number].dim, rows), reference)


def by_rows(name, function, *operands, along=0, backward=True, note="", **options):
    """Register a function whose rows are independent: those that are read must equal its result on them alone.

    Results have their rows `along` one dimension. `backward` may be the reason that it is left out. The options are
    those of `keep_only`.
    """
    learns = backward is True and any(each.learns for each in operands)
    directions = "forward and backward" if learns else "forward" if backward is True else f"forward only ({backward})"
    tested = "; ".join(filter(None, [str(operands[0]), note.replace("2^32", f"2^{BITS}"), directions]))
    CASES[name] = Case(name, tested, lambda: _compare(function, operands, along, learns, **options))
