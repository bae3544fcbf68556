"""What the operator database leaves out: special values, Python numbers, narrow floats and activation layers."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch

import rushlight as rl

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 1e-40, 1e30, -1e30, math.inf, -math.inf, math.nan]
NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]


def values(tensor):
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy(force=True)


def assert_same(compute, tolerance=1e-5):
    """`compute(library)` gives the same dtype and values, or raises the same kind of error, in both libraries."""
    try:
        expected = compute(torch)
    except (RuntimeError, TypeError, OverflowError) as error:
        with pytest.raises(RuntimeError if isinstance(error, RuntimeError) else type(error)):
            compute(rl)
        return
    found = compute(rl)
    assert str(found.dtype) == str(expected.dtype)
    if expected.is_floating_point() or expected.is_complex():
        np.testing.assert_allclose(values(found), values(expected), rtol=tolerance, atol=1e-37)
    else:
        np.testing.assert_array_equal(values(found), values(expected))


@pytest.mark.parametrize(
    "name",
    [
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "sin", "cos", "tan", "asin", "acos",
        "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "erfinv", "sigmoid", "logit",
        "lgamma", "digamma", "floor", "ceil", "round", "trunc", "frac", "sign", "signbit", "angle", "relu",
        "reciprocal",
    ],
)  # fmt: skip
def test_special_values_of_one_operand(name):
    assert_same(lambda lib: getattr(lib, name)(lib.tensor(SPECIAL)))


@pytest.mark.parametrize(
    "name",
    [
        "pow", "atan2", "hypot", "copysign", "nextafter", "floor_divide", "maximum", "fmin", "xlogy", "logaddexp",
        "heaviside", "isclose",
    ],
)  # fmt: skip
def test_special_values_of_two_operands(name):
    left, right = zip(*itertools.product(SPECIAL, SPECIAL))
    assert_same(lambda lib: getattr(lib, name)(lib.tensor(left), lib.tensor(right)))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
@pytest.mark.parametrize("number", [300, -1, -200, 2**40 + 44, 2**62 + 3, 44.5, True])
@pytest.mark.parametrize("apply", [operator.eq, operator.lt, operator.add, operator.mod, operator.and_])
def test_small_integers_with_numbers_out_of_range(dtype, number, apply):
    assert_same(lambda lib: apply(lib.tensor([0, 1, 44, 56, 127], dtype=getattr(lib, dtype)), number))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("number", [300, -1, 1e9, 1e300])
@pytest.mark.parametrize(
    "apply",
    [
        lambda x, number: x.clamp(max=number),
        lambda x, number: x.clamp(min=number),
        lambda x, number: x.masked_fill(x > 1, number),
        lambda x, number: x.where(x > 1, number),
    ],
    ids=["max", "min", "masked_fill", "where"],
)
def test_bounds_and_fills_out_of_range(dtype, number, apply):
    assert_same(lambda lib: apply(lib.tensor([0, 1, 44, 127], dtype=getattr(lib, dtype)), number))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("apply", [operator.eq, operator.gt, operator.le, operator.mul, operator.truediv, operator.mod])
@pytest.mark.parametrize("number", [0.1, 0.3, 2049, 1e6])
def test_narrow_floats_with_numbers(dtype, apply, number):
    assert_same(lambda lib: apply(lib.tensor([0.1, 0.3, 1, 2048, math.inf], dtype=getattr(lib, dtype)), number), 0)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_casts(name):
    # Every float32 whose low bits make it a tie, or a neighbour of one, in any of the formats.
    bits = (np.arange(1 << 20, dtype=np.uint32) << 12)[:, None] + np.array([-1, 0, 1]).astype(np.uint32)
    assert_same(lambda lib: lib.from_numpy(bits.view(np.float32)).to(getattr(lib, name)), 0)


LAYERS = [
    *[(name, ()) for name in rl.nn.modules.activation.__all__ if name not in ("Threshold", "MultiheadAttention")],
    *[(name, (True,)) for name in ("ReLU", "ReLU6", "SELU", "SiLU", "Mish", "Hardswish", "Hardsigmoid")],
    *[(name, (0.3, True)) for name in ("ELU", "CELU", "LeakyReLU")],
    *[(name, (1,)) for name in ("Softmax", "Softmin", "LogSoftmax", "GLU", "Hardshrink", "Softshrink")],
    ("Threshold", (0.5, -2)), ("GELU", ("tanh",)), ("PReLU", (4, 0.1)), ("Softplus", (2, 3)),
    ("Hardtanh", (-2, 3, True)),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize(("name", "arguments"), LAYERS, ids=str)
def test_activation_layer(name, arguments):
    data = np.random.default_rng(0).normal(0, 3, (2, 4, 6)).astype(np.float32)
    data[0, 0] = [0, 0.5, -1, 3, -3, 6]  # the kinks
    outcomes = []
    for lib in (rl, torch):
        layer, x = getattr(lib.nn, name)(*arguments).eval(), lib.tensor(data, requires_grad=True)
        y = layer(x * 1)
        gradients = lib.autograd.grad((y * y + y).sum(), [x, *layer.parameters()])
        outcomes.append((repr(layer), [values(each) for each in (y, *gradients)]))
    assert outcomes[0][0] == outcomes[1][0]
    for found, expected in zip(outcomes[0][1], outcomes[1][1], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=5e-6)
