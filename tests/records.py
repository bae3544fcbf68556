"""One record per operator drives all its checks against a NumPy or SciPy reference.

A test module lists its records and ends with `test_record = checking(RECORDS)`.
"""

import dataclasses
import functools
import warnings
import zlib
from collections.abc import Callable

import numpy as np
import pytest

import rushlight as rl

TOLERANCE = {
    "float16": 5e-3,
    "bfloat16": 4e-2,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-10,
    "complex128": 1e-10,
}


class Array:
    """Stands for a random tensor in [low, high). Without a `dtype` of its own, it takes each of the record's."""

    def __init__(self, *shape, low=-2, high=2, dtype=None, prepare=None):
        self.shape, self.low, self.high, self.dtype, self.prepare = shape, low, high, dtype, prepare

    def draw(self, random, dtype):
        dtype = self.dtype or dtype
        if dtype == "bool":
            values = random.random(self.shape) < 0.5
        elif "int" in dtype:
            values = random.integers(max(self.low, 0) if dtype[0] == "u" else self.low, self.high, self.shape)
        else:
            values = random.uniform(self.low, self.high, self.shape)
            if "complex" in dtype:
                values = values + 1j * random.uniform(self.low, self.high, self.shape)
        values = np.array(self.prepare(values) if self.prepare else values)
        return rl.from_numpy(values).to(getattr(rl, dtype))


class Case:
    """The arguments of one call. Arrays may also sit inside lists and tuples."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs


@dataclasses.dataclass
class Record:
    """`name` is a path under `rushlight`, or a method. `reference` takes the same arguments, as float64 arrays.

    Every case is checked for its values in each dtype. The first case is also checked with strided operands, as a
    method, with `out=`, in place, and on the meta device. Gradients up to `order` are checked in float64.
    """

    name: str
    reference: Callable
    cases: list
    dtypes: tuple = ("float32",)
    order: int = 1
    tolerance: float = 1  # a factor on the usual one
    meta: bool = True  # False where the result's shape depends on data

    def __call__(self, *args, **kwargs):
        if "." not in self.name and not callable(getattr(rl, self.name, None)):
            return getattr(args[0], self.name)(*args[1:], **kwargs)
        return functools.reduce(getattr, self.name.split("."), rl)(*args, **kwargs)


def mapped(change, kind, value):
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {key: mapped(change, kind, item) for key, item in value.items()}
    return type(value)(mapped(change, kind, item) for item in value) if type(value) in (list, tuple) else value


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, (list, tuple)) else [value]


def wide(tensor):
    """A tensor's values as a new NumPy array, in 64 bits if they are floats."""
    tensor = tensor.detach()
    if tensor.is_floating_point() or tensor.is_complex():
        tensor = tensor.to(rl.complex128 if tensor.is_complex() else rl.float64)
    return tensor.numpy().copy()


def assert_matches(found, expected, factor=1):
    """Same shapes and values, to the precision of the tensors' dtype."""
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        if not isinstance(ours, rl.Tensor):
            assert ours == theirs
            continue
        theirs = wide(theirs) if isinstance(theirs, rl.Tensor) else np.asarray(theirs)
        assert ours.shape == theirs.shape
        tolerance = TOLERANCE.get(ours.dtype.name, 0) * factor
        if tolerance:
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(wide(ours), theirs, rtol=tolerance, atol=tolerance * min(scale, 100))
        else:
            np.testing.assert_array_equal(wide(ours), theirs)


def scattered(tensor):
    """The same values in a view that is reversed in order, stepped and offset."""
    if not tensor.ndim:
        return tensor
    memory = tensor.new_zeros([2 * size + 1 for size in reversed(tensor.shape)])
    return memory.permute(*reversed(range(tensor.ndim)))[(slice(1, None, 2),) * tensor.ndim].copy_(tensor)


def check_gradients(function, inputs, order=1, seed=0, tolerance=1e-6):
    """Compare gradients with central differences, along a random direction and under random upstream weights."""
    random = np.random.default_rng(seed)

    def noise(like):
        return Array(*like.shape, low=-1, high=1).draw(random, like.dtype.name)

    def fresh(values):
        return [each.detach().clone().requires_grad_() for each in values]

    inputs = fresh(inputs)
    outputs = leaves(function(*inputs))
    weights = {n: noise(each) for n, each in enumerate(outputs) if isinstance(each, rl.Tensor) and each.requires_grad}
    assert weights, "no result requires a gradient"

    def total(*values):
        results = leaves(function(*values))
        return sum((results[number] * weight).sum().real for number, weight in weights.items())

    def gradients(*values):
        return rl.autograd.grad(total(*values), values, create_graph=order > 1, materialize_grads=True)

    for number, gradient in enumerate(gradients(*inputs)):
        assert gradient.shape == inputs[number].shape
        direction, ends = noise(gradient), []
        for step in (1e-6, -1e-6):
            ends.append(
                total(*fresh([*inputs[:number], inputs[number] + direction * step, *inputs[number + 1 :]])).item()
            )
        slope = np.vdot(wide(gradient), wide(direction)).real
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=tolerance, abs=tolerance), f"operand {number}"
    if order > 1:
        check_gradients(gradients, inputs, order - 1, seed + 1, tolerance)


def check_out(record, args, kwargs, expected):
    """`out=` may be any view: what lies around it is left alone, and one that overlaps itself is refused."""
    blank = expected.new_zeros(expected.shape)
    for out in (blank.clone(), scattered(blank)):
        assert record(*args, **kwargs, out=out) is out
        assert_matches(out, expected, record.tolerance)
    out.zero_()
    assert not wide(out._base if out.ndim else out).any()
    if expected.numel() > 1:
        with pytest.raises(RuntimeError, match="single memory location"):
            record(*args, **kwargs, out=blank.new_zeros(()).expand(expected.shape))


def check_forms(record, args, kwargs, expected):
    """The other ways to call an operator must agree with the plain one."""
    strided_args, strided_kwargs = mapped(scattered, rl.Tensor, (args, kwargs))
    assert_matches(record(*strided_args, **strided_kwargs), expected, record.tolerance)
    if record.meta:
        meta_args, meta_kwargs = mapped(lambda tensor: tensor.to("meta"), rl.Tensor, (args, kwargs))
        for ours, theirs in zip(leaves(record(*meta_args, **meta_kwargs)), leaves(expected), strict=True):
            assert not isinstance(ours, rl.Tensor) or (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if not isinstance(expected, rl.Tensor) or "." in record.name:
        return
    if hasattr(getattr(rl, record.name, None), "__wrapped__"):
        check_out(record, args, kwargs, expected)
    first = args[0]
    same_kind = isinstance(first, rl.Tensor) and (first.shape, first.dtype) == (expected.shape, expected.dtype)
    if same_kind and hasattr(first, record.name + "_"):
        target = first.clone()
        assert getattr(target, record.name + "_")(*args[1:], **kwargs) is target
        assert_matches(target, expected, record.tolerance)


def check_repeats(record, case, dtype, args, kwargs, expected):
    """An operator may learn its steps from a second call, here on other data, and replay them in a third."""
    draw = functools.partial(Array.draw, random=np.random.default_rng(0), dtype=dtype)
    other_args, other_kwargs = mapped(draw, Array, (case.args, case.kwargs))
    record(*other_args, **other_kwargs)
    assert_matches(record(*args, **kwargs), expected, 0)


def check_case_gradients(record, case, random):
    inputs = {}

    def draw(array):
        tensor = array.draw(random, "float64")
        if array.dtype is None:
            inputs[id(tensor)] = tensor
        return tensor

    arguments = mapped(draw, Array, (case.args, case.kwargs))

    def call(*values):
        replacements = dict(zip(inputs, values))
        args, kwargs = mapped(lambda tensor: replacements.get(id(tensor), tensor), rl.Tensor, arguments)
        return record(*args, **kwargs)

    if inputs:
        check_gradients(call, list(inputs.values()), record.order, tolerance=1e-6 * record.tolerance)


def check(record):
    random = np.random.default_rng(zlib.crc32(record.name.encode()))
    for number, case in enumerate(record.cases):
        for dtype in record.dtypes:
            args, kwargs = mapped(
                functools.partial(Array.draw, random=random, dtype=dtype), Array, (case.args, case.kwargs)
            )
            before = mapped(wide, rl.Tensor, (args, kwargs))
            result = record(*args, **kwargs)
            np.testing.assert_equal(mapped(wide, rl.Tensor, (args, kwargs)), before, "an operand was changed")
            with warnings.catch_warnings(action="ignore"):
                assert_matches(result, record.reference(*before[0], **before[1]), record.tolerance)
            check_repeats(record, case, dtype, args, kwargs, result)
            if number == 0 and dtype == record.dtypes[0]:
                check_forms(record, args, kwargs, result)
        if record.order:
            check_case_gradients(record, case, random)


def checking(records):
    @pytest.mark.parametrize("record", records, ids=lambda record: record.name)
    def test_record(record):
        check(record)

    return test_record
