import ml_dtypes
import numpy as np
import pytest
from accuracy import ENTRIES, worst_error

import rushlight as rl

NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_error_is_within_its_bound(entry):
    assert worst_error(entry, "float32", 10_000) <= entry.bound
    assert worst_error(entry, "float64", 150) <= entry.bound


@pytest.mark.parametrize("name", ["sin", "expm1", "erfinv", "lgamma"])
def test_a_result_does_not_depend_on_its_neighbours(name):
    x, function = rl.tensor([0.3, 1e30, -2.5, 0.99999, float("nan"), 85.0]), getattr(rl, name)
    np.testing.assert_array_equal(function(x).numpy(), [function(each).item() for each in x])


@pytest.mark.parametrize("name", NARROW)
def test_every_narrow_float_decodes_and_every_tie_rounds_to_even(name):
    reference, dtype = np.dtype(getattr(ml_dtypes, name, np.float16)), getattr(rl, name)
    codes = np.arange(256**reference.itemsize).astype(f"uint{8 * reference.itemsize}")
    with np.errstate(all="ignore"):
        numbers = codes.view(reference).astype(np.float32)
        np.testing.assert_array_equal(rl.from_numpy(codes).view(dtype).float().numpy(), numbers)
        ordered = np.unique(numbers[np.isfinite(numbers)]).astype(np.float64)
        ties = ((ordered[1:] + ordered[:-1]) / 2).astype(np.float32)
        points = np.concatenate([numbers, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        found, expected = rl.from_numpy(points).to(dtype).float().numpy(), points.astype(reference).astype(np.float32)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))
