"""What the compiler asks of the convolution planners beyond the operators: epilogues and prepared weights."""

import numpy as np
import pytest
from records import Array, assert_matches, wide

import rushlight as rl
from rushlight.codegen import at_least, float32
from rushlight.kernels.cpu import convolution, epilogue
from rushlight.kernels.formulas import Formula, Window

# Input, weight, stride, groups, dtype.
LAYERS = [
    ((2, 5, 19, 23), (70, 5, 3, 2), 2, 1, "float32"),
    ((3, 40, 21, 18), (70, 40, 3, 3), 1, 1, "float32"),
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
