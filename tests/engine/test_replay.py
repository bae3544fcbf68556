"""From its third call with the same kinds of argument, an operator replays its primitives. Nothing may show that."""

import math

import pytest

import rushlight as rl


def warmed(function, *arguments):
    return [function(*arguments) for _ in range(4)][-1]


def test_values_and_offsets_are_not_remembered():
    table = rl.arange(24.0).view(4, 2, 3)
    for row in range(4):
        assert table[row].mean(1).tolist() == [6 * row + 1, 6 * row + 4]
        assert table[row].transpose(0, 1)[2].tolist() == [6 * row + 2, 6 * row + 5]


def test_equal_arguments_of_other_types_are_told_apart():
    x = rl.ones(2, dtype=rl.bool)
    assert [warmed(rl.where, x, fill, x).dtype for fill in (True, 1, 1.0)] == [rl.bool, rl.int64, rl.float32]
    assert [math.copysign(1, warmed(rl.full, (1,), zero)) for zero in (0.0, -0.0)] == [1, -1]


def test_a_tensor_given_twice():
    a, b = rl.ones(1), rl.zeros(1)
    warmed(rl.cat, [a, a])
    assert warmed(rl.cat, [a, b]).tolist() == [1, 0]
    assert rl.cat([b, b]).tolist() == [0, 0]


def test_gradients_follow_the_mode_of_each_call():
    x = rl.ones(2, 3, requires_grad=True)
    with rl.no_grad():
        assert not warmed(rl.sum, x, 0).requires_grad
    warmed(rl.sum, x, 0).sum().backward()
    assert x.grad.tolist() == [[1] * 3] * 2


def test_the_default_dtype_is_followed():
    warmed(rl.zeros, 3)
    rl.set_default_dtype(rl.float64)
    try:
        assert rl.zeros(3).dtype == rl.float64
    finally:
        rl.set_default_dtype(rl.float32)


def test_errors_keep_the_operator_name():
    warmed(rl.gather, rl.ones(3), 0, rl.tensor([1]))
    with pytest.raises(RuntimeError, match="gather"):
        rl.gather(rl.ones(3), 0, rl.tensor([7]))


def test_shapes_that_depend_on_data_and_random_numbers_stay_fresh():
    assert [len(rl.nonzero(rl.arange(5) < count)) for count in range(5)] == [*range(5)]
    assert len({rl.rand(1).item() for _ in range(6)}) == 6
