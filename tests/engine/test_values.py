"""Values that a careless compiler would change."""

import ml_dtypes
import numpy as np
import pytest

import rushlight as rl


def test_no_algebra_is_assumed():
    assert (1 + 0 * rl.tensor([rl.nan, rl.inf] * 20)).isnan().all()
    largest = rl.full((40,), rl.finfo(rl.float32).max)
    assert (largest * largest).abs().sqrt().isposinf().all()


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_every_narrow_float_and_every_tie_between_two_converts_exactly(narrow):
    kind = np.dtype(narrow)
    dtype, codes = getattr(rl, kind.name), np.arange(256**kind.itemsize, dtype=f"u{kind.itemsize}")
    with np.errstate(all="ignore"):
        exact = codes.view(narrow).astype(np.float32)
        ties = exact[:-1] / 2 + exact[1:] / 2
        values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        rounded = values.astype(narrow).astype(np.float32)
    np.testing.assert_array_equal(rl.from_numpy(codes).view(dtype).float().numpy(), exact)
    np.testing.assert_array_equal(rl.from_numpy(values).to(dtype).float().numpy(), rounded)
