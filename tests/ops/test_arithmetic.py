import math
import operator
import pickle

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl

PAIR = [Case(Array(5, 37), Array(5, 37))]
PAIRS = [*PAIR, Case(Array(3, 1, 4), Array(2, 1)), Case(Array(), Array(0, 3)), Case(Array(), Array())]
DIVISIONS = [Case(Array(5, 37, low=-20, high=20), Array(5, 37, low=1, high=5)), Case(Array(9, low=-20, high=20), -3)]
TRIPLE = [Case(Array(5, 37), Array(5, 37), Array(5, 37, low=1), value=0.3)]

RECORDS = [
    Record("add", np.add, PAIRS, ("float32", "bfloat16", "int64", "complex64")),
    Record("sub", lambda x, y, alpha: x - alpha * y, [Case(Array(5, 37), Array(5, 37), alpha=3)]),
    Record("mul", np.multiply, PAIRS, ("float32", "int8"), order=2),
    Record("div", np.divide, DIVISIONS, ("float32", "int32")),
    Record("floor_divide", np.floor_divide, DIVISIONS, ("float32", "int32", "int64"), order=0),
    Record("remainder", np.remainder, DIVISIONS, ("float32", "int8")),
    Record("fmod", np.fmod, DIVISIONS, ("float32", "int64")),
    Record("pow", np.power, [Case(Array(5, 37, low=1, high=4), Array(5, 37, low=0, high=4))], ("float32", "int32"), 2),
    Record("addcmul", lambda x, y, z, value: x + value * y * z, TRIPLE),
    Record("addcdiv", lambda x, y, z, value: x + value * y / z, TRIPLE),
    Record("lerp", lambda x, y, w: x + w * (y - x), [Case(Array(37), Array(37), Array(37))]),
    Record("maximum", np.maximum, PAIR),
    Record("clamp", np.clip, [Case(Array(5, 37), -1, 1), Case(Array(9), Array(9, high=0), Array(9, low=0))]),
    Record("where", np.where, [Case(Array(37, dtype="bool"), Array(37), Array(37))]),
    Record(
        "masked_fill", lambda x, mask, value: np.where(mask, value, x), [Case(Array(37), Array(37, dtype="bool"), 7)]
    ),
    Record("lt", np.less, PAIRS, order=0),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize(
    "name",
    [
        "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift",
    ],
)  # fmt: skip
def test_python_syntax(name):
    plain, writing, numbers = getattr(operator, name), getattr(operator, "i" + name.strip("_")), [1, 2, 5]
    x = rl.tensor(numbers, dtype=rl.float64 if name == "truediv" else rl.int64)
    assert plain(x, 3).tolist() == [plain(each, 3) for each in numbers]
    assert plain(3, x).tolist() == [plain(3, each) for each in numbers]
    assert writing(x, 3) is x
    assert x.tolist() == [plain(each, 3) for each in numbers]


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7])
def test_powers_with_a_number(exponent):
    x = rl.tensor([0.3, 1.0, 2.5], dtype=rl.float64)
    assert_matches(x**exponent, x.numpy() ** exponent)
    check_gradients(lambda x: x**exponent, [x])


def test_whole_results_are_exact():
    assert (10 ** rl.arange(11.0)).tolist() == [10**power for power in range(11)]
    assert (10 ** rl.arange(11.0)).log10().tolist() == list(range(11))
    assert (3 ** rl.arange(34.0).double()).tolist() == [3**power for power in range(34)]
    assert (2 ** rl.arange(-149.0, 128)).log2().tolist() == list(range(-149, 128))


def test_integer_division_rounds_as_python_and_c_do():
    x = rl.tensor([-7, 7])
    assert [(x // 2).tolist(), (x % 2).tolist()] == [[-4, 3], [1, 1]]
    assert [x.div(2, rounding_mode="trunc").tolist(), x.fmod(2).tolist()] == [[-3, 3], [-1, 1]]


@pytest.mark.parametrize("dtype", [rl.int32, rl.int64])
def test_integer_division_never_traps(dtype):
    lowest = dtype.element.lowest
    x = rl.tensor([lowest, 5], dtype=dtype)
    assert [(x // -1).tolist(), (x % -1).tolist()] == [[lowest, -5], [0, 0]]
    for divide in (x.floor_divide_, x.remainder_):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            divide(0)
    assert x.tolist() == [lowest, 5]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_remainders_are_exact_at_any_ratio(dtype):
    size = np.dtype(dtype).itemsize
    x, y = np.random.default_rng(0).integers(0, 256, (2, 3000 * size), np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rl.fmod(rl.from_numpy(x), rl.from_numpy(y)).numpy(), np.fmod(x, y))


def test_nan_survives_comparisons_in_either_order():
    x, y = rl.tensor([1, math.nan]), rl.tensor([math.nan, 1])
    for result in (rl.maximum(x, y), rl.minimum(x, y), x.clamp(min=y), x.clamp(max=y)):
        assert result.isnan().tolist() == [True, True]
    for result in (x.relu(), x.clamp(-1, 1), 1 + 0 * x):
        assert result.isnan().tolist() == [False, True]


def test_overlapping_operands_give_the_out_of_place_answer():
    x = rl.arange(4).view(2, 2)
    x += x.t()
    assert x.tolist() == [[0, 3], [3, 6]]
    repeated = rl.tensor(0.5).expand(3)
    with pytest.raises(RuntimeError, match="more than one element"):
        repeated.cos_()
    assert repeated.tolist() == [0.5] * 3


def test_a_narrow_float_equals_the_number_it_was_made_from():
    for dtype in (rl.float16, rl.bfloat16):
        x = rl.tensor([0.1], dtype=dtype)
        assert [(x == 0.1).item(), (x > 0.1).item(), (x < 0.1).item()] == [True, False, False]


def test_equal_and_allclose():
    x = rl.tensor([1.0, math.inf, math.nan])
    assert rl.equal(x[:2], x[:2]) and not rl.equal(x, x) and not rl.equal(x[:1], x[:1].view(1, 1))
    assert rl.allclose(x, x * (1 + 1e-6), equal_nan=True) and not rl.allclose(x[:2], x[:2] * 1.001)


def test_a_factor_may_come_first_with_a_warning():
    x = rl.ones(2)
    with pytest.warns(UserWarning, match="deprecated"):
        assert x.add_(-2, rl.ones(2)).addcmul_(3, x, x).tolist() == [2, 2]


def test_generated_functions_pickle_by_name():
    for function in (rl.tanh, rl.atan2, rl.special.i0e, rl.special.legendre_polynomial_p):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: 1 - (x > 0), RuntimeError, "bool tensor"),
        (lambda x: x.long().add(1, alpha=0.5), RuntimeError, "alpha"),
        (lambda x: x.long() ** -1, RuntimeError, "negative integer powers"),
        (lambda x: x.long().div_(2), RuntimeError, "can't be cast"),
        (lambda x: x.div(2, rounding_mode="up"), RuntimeError, "rounding_mode"),
        (lambda x: x.clamp(), RuntimeError, "'min' or 'max'"),
        (lambda x: x.masked_fill(x, 0), RuntimeError, "boolean mask"),
        (lambda x: x.masked_fill(x > 0, x), RuntimeError, "0-dimensional"),
        (lambda x: rl.where(x, x, x), RuntimeError, "boolean"),
        (lambda x: x & x, RuntimeError, "float32"),
        (lambda x: x.lerp(x.double(), 0.5), RuntimeError, "dtype"),
        (lambda x: x + rl.ones(4), RuntimeError, "add"),
        (lambda x: rl.sin([1.0]), TypeError, "must be Tensor"),
        (lambda x: rl.atan2(x, 1.0), TypeError, "must be Tensor"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(rl.ones(3))


def test_float_power_in_place_has_a_gradient():
    x = rl.tensor([2.0], dtype=rl.float64, requires_grad=True)
    x.clone().float_power_(3).backward()
    assert x.grad.tolist() == [12]
