"""What the compiler asks of the convolution planners beyond the operators: epilogues and prepared weights."""

import ctypes
import itertools
from functools import partial

import numpy as np
import pytest
from records import Array, assert_matches, wide

import rushlight as rl
from rushlight.codegen import at_least, float32
from rushlight.kernels.cpu import convolution, epilogue
from rushlight.kernels.formulas import Formula, Window

pytestmark = pytest.mark.host

# Input, weight, stride, groups, dtype.
LAYERS = [
    ((2, 5, 19, 23), (70, 5, 3, 2), 2, 1, "float32"),
    ((3, 40, 21, 18), (70, 40, 3, 3), 1, 1, "float32"),
    ((2, 32, 24, 16), (144, 32, 4, 4), 2, 1, "float32"),
    ((2, 70, 9, 11), (21, 70, 1, 1), 1, 1, "float32"),
    ((2, 21, 13, 9), (21, 1, 3, 3), 1, 21, "float32"),
    ((2, 6, 7, 9), (9, 2, 3, 3), 1, 3, "float32"),
    ((2, 6, 7, 9), (9, 6, 3, 3), 1, 1, "bfloat16"),
]
every_layer = pytest.mark.parametrize(("shape", "weight_shape", "stride", "groups", "dtype"), LAYERS)
every_format = pytest.mark.parametrize("format", [rl.contiguous_format, rl.channels_last], ids=str)


def address(tensor):
    return None if tensor is None else tensor._storage.address + tensor._offset


def add_and_rectify(result, residual):
    return at_least(result + residual, 0)


def check_finished(run, plain, *operands):
    """The epilogue works in place, so an element that is finished twice or never comes out wrong."""
    out, residual = rl.empty_like(plain), rl.empty_like(plain).uniform_(1, 2)
    bind = epilogue.plan(Formula(add_and_rectify, (float32, float32)), [out._layout], [out._layout] * 2)
    assert not run(address(out), *map(address, operands), bind(address(out), address(out), address(residual)))
    assert_matches(out, np.maximum(wide(plain) + wide(residual), 0))


@every_format
@every_layer
def test_epilogue_sees_each_element_once(shape, weight_shape, stride, groups, dtype, format):
    random, padding = np.random.default_rng(0), weight_shape[2] // 2
    input, weight, bias = (Array(*each).draw(random, dtype) for each in (shape, weight_shape, weight_shape[:1]))
    input = input.contiguous(memory_format=format).requires_grad_()
    window = Window((stride, stride), (padding, padding), (1, 1), groups)
    result = rl.conv2d(input, weight, bias, stride, padding, 1, groups)
    run = convolution.plan_forward(result._layout, input._layout, weight._layout, bias._layout, window, finishing=True)
    check_finished(run, result.detach(), input, weight, bias)
    (back,) = rl.autograd.grad(result, input, result)
    run = convolution.plan_input_gradient(back._layout, result._layout, weight._layout, None, window, finishing=True)
    check_finished(run, back, result, weight, None)


def test_epilogue_follows_a_result_that_is_computed_again():
    input, weight, bias = rl.ones(4, 32, 16, 16), rl.ones(32, 32, 3, 3), rl.ones(32)
    input[1, 2, 0, 0] = rl.inf
    result = rl.conv2d(input, weight, bias)
    layouts = [each._layout for each in (result, input, weight, bias)]
    run = convolution.plan_forward(*layouts, Window((1, 1), (0, 0), (1, 1), 1), finishing=True)
    check_finished(run, result, input, weight, bias)


@every_format
@pytest.mark.parametrize(
    ("shape", "weight_shape", "stride", "groups", "dtype"),
    [*LAYERS, ((1, 100, 15, 14), (150, 100, 3, 3), 1, 1, "float32")],
)
def test_kept_weights_give_the_same_bits_until_they_change(shape, weight_shape, stride, groups, dtype, format):
    random = np.random.default_rng(0)
    input, weight = (
        Array(*each).draw(random, dtype).contiguous(memory_format=format) for each in (shape, weight_shape)
    )

    def results():
        return [rl.conv2d(input, weight, None, stride, 1, 1, groups).nan_to_num() for _ in range(3)]

    first, *later = results()
    assert all(rl.equal(first, each) for each in later)
    weight *= 2
    assert all(rl.equal(2 * first, each) for each in results())
    input[0, 0, 4, 4] = rl.inf
    kept = results()[0]
    weight = weight.clone()
    assert rl.equal(kept, results()[0])


def twice(array):
    array *= 2


# Each prepares a route to a weight's memory, perhaps before the weight is first used, and gives a write through it.
ROUTES = {
    "in place": lambda weight: lambda: weight.mul_(2),
    "data": lambda weight: partial(twice, weight.data),
    "new data": lambda weight: lambda: setattr(weight, "data", weight * 2),
    "view": lambda weight: partial(twice, weight.detach().view(-1)),
    "out": lambda weight: lambda: rl.add(weight, weight, out=weight),
    "set": lambda weight: lambda: weight.set_(weight * 2),
    "storage": lambda weight: lambda: weight.untyped_storage().copy_((weight * 2).untyped_storage()),
    "numpy before": lambda weight: partial(twice, weight.detach().numpy()),
    "numpy after": lambda weight: lambda: twice(weight.detach().numpy()),
    "dlpack": lambda weight: lambda: twice(rl.from_dlpack(weight.detach().__dlpack__())),
    "pointer": lambda weight: (
        lambda: twice(np.ctypeslib.as_array((ctypes.c_float * weight.numel()).from_address(weight.data_ptr())))
    ),
    "compiled": lambda weight: partial(rl.compile(twice), weight),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("size", [1, 3])
def test_a_kept_weight_notices_every_write(size, route, compiled):
    random = np.random.default_rng(0)
    input = Array(2, 32, 16, 16).draw(random, "float32").contiguous(memory_format=rl.channels_last)
    weight = rl.nn.Parameter(Array(48, 32, size, size).draw(random, "float32").clone())

    def layer():
        return rl.conv2d(input, weight).relu()

    with rl.no_grad():
        write, run = ROUTES[route](weight), rl.compile(layer) if compiled else layer
        first = [run() for _ in range(3)][-1]
        assert any(weight._storage.derived.values()) == (route != "numpy before")
        for factor in (2, 4):
            write()
            assert all(rl.equal(run(), factor * first) for _ in range(3))


def test_one_weight_is_kept_apart_for_each_use():
    random = np.random.default_rng(0)
    weights = Array(2, 32, 32, 3, 3).draw(random, "float32").clone()
    inputs = [Array(4, 32, size, size).draw(random, "float32") for size in (6, 16)]
    uses = list(itertools.product((rl.conv2d, rl.conv_transpose2d), inputs, (0, 1), (1, 2), (0, 1)))
    expected = [use(input, weights[number].clone(), None, *window) for use, input, number, *window in uses]
    for _ in range(3):
        for (use, input, number, *window), result in zip(uses, expected):
            assert rl.equal(use(input, weights[number], None, *window), result)
    assert any(weights._storage.derived.values())


@every_format
@every_layer
def test_the_same_bits_at_any_thread_count(shape, weight_shape, stride, groups, dtype, format):
    random, before, results = np.random.default_rng(0), rl.get_num_threads(), []
    input, weight = (Array(*each).draw(random, dtype).requires_grad_() for each in (shape, weight_shape))
    try:
        for threads in (1, 5):
            rl.set_num_threads(threads)
            result = rl.conv2d(input.contiguous(memory_format=format), weight, None, stride, 1, 1, groups)
            results.append([result, *rl.autograd.grad(result, (input, weight), result)])
    finally:
        rl.set_num_threads(before)
    assert all(map(rl.equal, *results))
