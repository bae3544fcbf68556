"""Results and gradients that MXNet 2.0.0b1 gave on a CPU. The `.params` files are from 1.9.1."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import rushlight
from rushlight import npx

FIXTURES = Path(__file__).parent / "fixtures"
CASES = json.loads((FIXTURES / "cases.json").read_text())
ARRAYS = dict(np.load(FIXTURES / "arrays.npz"))


def assert_matches(found, key):
    found, expected = found.detach().numpy(), ARRAYS[key]
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), key
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=key)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=key)


def listed(results):
    return list(results.values()) if isinstance(results, dict) else results if isinstance(results, list) else [results]


@pytest.mark.parametrize("case", [case for case in CASES if case["op"] != "load"], ids=lambda case: case["id"])
def test_operator(case):
    inputs = [rushlight.tensor(ARRAYS[key]) for key in case["inputs"]]
    learned = [(each.requires_grad_(), key) for each, key in zip(inputs, case["grads"]) if key]
    settings = {name: tuple(each) if isinstance(each, list) else each for name, each in case["kwargs"].items()}
    with npx.train_mode() if case["train"] else npx.predict_mode():
        outputs = listed(functools.reduce(getattr, case["op"].split("."), npx)(*inputs, **settings))
    if case["op"] == "multibox_detection":  # only the class of a suppressed row was recorded
        outputs = [outputs[0].where(outputs[0][..., :1] >= 0, -1)]
    for output, key in zip(outputs, case["outputs"], strict=True):
        assert_matches(output, key)
    if seeds := [(each, rushlight.tensor(ARRAYS[key])) for each, key in zip(outputs, case["grad_outputs"]) if key]:
        rushlight.autograd.backward(*zip(*seeds))
    for each, key in learned:
        assert_matches(each.grad, key)
    for each, key in zip(inputs, case.get("inputs_after", ())):
        if key:
            assert_matches(each, key)


@pytest.mark.parametrize("case", [case for case in CASES if case["op"] == "load"], ids=lambda case: case["id"])
def test_file(case):
    loaded = npx.load(FIXTURES / case["kwargs"]["file"])
    assert (list(loaded) if isinstance(loaded, dict) else None) == case["names"]
    assert isinstance(loaded, rushlight.Tensor) == (len(case["outputs"]) == 1)
    for found, key in zip(listed(loaded), case["outputs"], strict=True):
        assert_matches(found, key)
