import functools

import numpy as np
import pytest
from records import Array, Case, Record, checking

import rushlight as rl

MASK = Array(4, 9, dtype="bool", prepare=lambda chosen: chosen | (np.arange(9) < 2))
CASES = [Case(Array(3, 4, 9), 2, mask=MASK), Case(Array(4, 9), None, keepdim=True, mask=MASK), Case(Array(5, 2), 0)]


def reduced(reduce, x, dim, keepdim=False, mask=True):
    return reduce(x, dim, keepdims=keepdim, where=mask)


def softmax(x, dim, mask=True):
    powers = np.exp(x) * mask
    return powers / powers.sum(dim, keepdims=True)


REDUCTIONS = {
    "sum": np.sum, "prod": np.prod, "mean": np.mean,
    "amax": functools.partial(np.max, initial=-np.inf), "amin": functools.partial(np.min, initial=np.inf),
    "var": functools.partial(np.var, ddof=1), "std": functools.partial(np.std, ddof=1),
}  # fmt: skip
RECORDS = [
    *(Record(f"masked.{name}", functools.partial(reduced, each), CASES) for name, each in REDUCTIONS.items()),
    Record("masked.softmax", softmax, CASES[::2]),
    Record("masked.log_softmax", lambda *args, **mask: np.log(softmax(*args, **mask)), CASES[::2], order=0),
]
test_record = checking(RECORDS)


@pytest.mark.parametrize(("name", "slopes"), [("mean", [0.5, 0, 0.5]), ("var", [-2, 0, 2])])
def test_a_hidden_nan_reaches_neither_result_nor_gradient(name, slopes):
    x = rl.tensor([1, rl.nan, 3], requires_grad=True)
    result = getattr(rl.masked, name)(x, 0, mask=~x.isnan())
    result.backward()
    assert result.item() == 2 and x.grad.tolist() == slopes
