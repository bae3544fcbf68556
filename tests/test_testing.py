import math

import numpy as np
import pytest

import rushlight as rl
from rushlight.testing import assert_close, make_tensor


@pytest.mark.parametrize(
    ("actual", "expected", "options"),
    [
        (rl.tensor([100.0, math.inf]), rl.tensor([100.0001, math.inf]), {}),
        ({"a": [1, None, (2.0, np.ones(2))]}, {"a": (1.0, None, [2 + 1e-9, np.ones(2)])}, {}),
        (rl.tensor(math.nan), rl.tensor(math.nan), {"equal_nan": True}),
        (rl.tensor(0.1).half(), rl.tensor(0.1), {"check_dtype": False}),
        (rl.tensor(5), rl.tensor(6), {"rtol": 0, "atol": 1}),
        (rl.nn.Parameter(rl.ones(0)), rl.ones(0), {}),
    ],
)
def test_close(actual, expected, options):
    assert assert_close(actual, expected, **options) is None


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (rl.tensor([[1.0, 2.0]]), rl.tensor([[1.0, 4.0]]), r"(?s)1 / 2 \(50.0%\).*2.0 at index \(0, 1\).*0.5 at"),
        (rl.tensor(2**53), rl.tensor(2**53 + 1), "not equal"),
        (rl.tensor(math.nan), rl.tensor(math.nan), "not close"),
        (1j, 1.001j, "not close"),
        (rl.ones(2), rl.ones(1), "'shape'"),
        (rl.ones(2), rl.ones(2).double(), "'dtype'"),
        ({"a": [1, 2]}, {"a": [1, 3]}, r"item \['a'\]\[1\]"),
        ({"a": 1}, {"b": 1}, "keys"),
        ([1], [1, 1], "length"),
    ],
)
def test_not_close(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected)


def test_misuse_and_messages():
    with pytest.raises(TypeError, match="No comparison pair"):
        assert_close(rl.ones(1), 1.0)
    with pytest.raises(ValueError, match="rtol"):
        assert_close(1, 1, rtol=0.1)
    with pytest.raises(AssertionError, match="^mine: Scalars"):
        assert_close(1, 2, msg=lambda text: f"mine: {text}")


def test_make_tensor():
    rl.manual_seed(0)
    assert set(make_tensor(300, dtype=rl.uint8, device="cpu").tolist()) == set(range(10))
    assert set(make_tensor(99, dtype=rl.int64, device="cpu", low=-1, high=2, exclude_zero=True).tolist()) == {-1, 1}
    assert set(make_tensor(99, dtype=rl.bool, device="cpu").tolist()) == {False, True}
    made = make_tensor((9, 9), dtype=rl.complex64, device="cpu", low=2, high=3, noncontiguous=True, requires_grad=True)
    assert (
        made.shape == (9, 9)
        and made.is_leaf
        and not made.is_contiguous()
        and 2 <= made.imag.min() < made.real.max() < 3
    )
    with pytest.raises(ValueError, match="no torch.uint8 value"):
        make_tensor(dtype=rl.uint8, device="cpu", low=-5, high=-1)
