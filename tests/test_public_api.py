"""A program written against a release keeps working: names and parameters may be added, and none taken away."""

import inspect
import runpy
from pathlib import Path

import pytest

tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "public_api.py"))


def test_every_released_name_and_signature_still_holds():
    lines = tool["LIST"].read_text().splitlines()
    assert "rushlight.nn.Linear(in_features, out_features, bias=True, device=None, dtype=None)" in lines
    assert list(tool["breaks"](lines)) == []


def test_a_missing_name_or_parameter_is_noticed():
    first, second = tool["breaks"](["rushlight.nn.Nonlinear", "rushlight.nn.ReLU(inplace=False, leak=0)"])
    assert first.startswith("rushlight.nn.Nonlinear is gone") and second == "rushlight.nn.ReLU: leak is gone"


@pytest.mark.parametrize(
    ("old", "new", "first_break"),
    [
        (lambda a, b=1: 0, lambda a=0, b=1, c=2, *, d=3, **more: 0, None),
        (lambda a, /, *, b, c: 0, lambda x, c, b: 0, None),
        (lambda *a, **b: 0, lambda *args, **kwargs: 0, None),
        (lambda a, b: 0, lambda a: 0, "b is gone"),
        (lambda a, b: 0, lambda a, c: 0, "b is gone"),
        (lambda a: 0, lambda a, /: 0, "a is gone"),
        (lambda a, b: 0, lambda b, a: 0, "a has moved"),
        (lambda a, b=1: 0, lambda a, *, b=1: 0, "b has moved"),
        (lambda *a: 0, lambda b=1, *a: 0, "*a has moved"),
        (lambda **a: 0, lambda: 0, "**a is gone"),
        (lambda a=1: 0, lambda a=2: 0, "the default of a has changed"),
        (lambda a=1: 0, lambda a: 0, "the default of a has changed"),
        (lambda a: 0, lambda a, *, b: 0, "b is new and required"),
    ],
)
def test_what_counts_as_a_break(old, new, first_break):
    assert next(tool["broken_calls"](inspect.signature(old), inspect.signature(new)), None) == first_break
