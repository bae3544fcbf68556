import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.runtime.dtypes import BY_NAME

SETTINGS = [{}, {"sci_mode": False}, {"sci_mode": True}, {"profile": "short"}, {"precision": 1, "linewidth": 30},
            {"threshold": 5, "edgeitems": 1}, {"threshold": 5, "edgeitems": 0}]  # fmt: skip


@pytest.fixture(params=SETTINGS, ids=str)
def print_settings(request):
    for lib in (rl, torch):
        lib.set_printoptions(**request.param)
    yield
    for lib in (rl, torch):
        lib.set_printoptions(profile="default")


def test_printing(print_settings):
    random = np.random.default_rng(0)
    for _ in range(150):
        shape = [(), (0,), (2, 0), (1,), (7,), (17,), (3, 9), (2, 3, 2, 2), (40, 30), (2, 7, 80)][random.integers(10)]
        values = np.array(
            random.uniform(0.5, 2, shape) * random.choice([1, -1], shape) * 10.0 ** random.integers(-6, 10)
        )
        values = values.round() if random.random() < 0.3 else values
        values = np.where(random.random(shape) < 0.1, random.choice([0, np.nan, -np.inf, 1e4]), values)
        dtype = random.choice(["float32", "float32", "float64", "int64", "int32", "bool", "complex64"])
        with np.errstate(invalid="ignore"):
            array = np.array(values + 1j * random.integers(-20, 20, shape) if dtype == "complex64" else values, dtype)
        requires_grad = bool("float" in dtype and random.random() < 0.3)
        ours, theirs = (lib.tensor(array, requires_grad=requires_grad) for lib in (rl, torch))
        assert repr(ours) == repr(theirs)
        assert repr(ours.to("meta")) == repr(theirs.to("meta"))


@pytest.mark.parametrize("name", BY_NAME)
def test_dlpack_both_ways(name):
    ours, theirs = (lib.empty(3, 4, dtype=getattr(lib, name)).t()[1:] for lib in (rl, torch))
    for source, received in ((ours, torch.from_dlpack(ours)), (theirs, rl.from_dlpack(theirs))):
        assert str(received.dtype) == str(source.dtype)
        assert (received.shape, received.stride(), received.data_ptr()) == ((3, 3), (1, 4), source.data_ptr())


@pytest.mark.parametrize(
    "layer",
    [
        "ZeroPad2d(1)", "ConstantPad3d((1, 0, -1, 2, 0, 1), 3.5)", "ReflectionPad2d((2, -1, 0, 3))",
        "ReplicationPad3d(2)", "CircularPad2d((2, -1, -1, 1))", "Unfold((2, 3), padding=1, stride=2)",
        "PixelShuffle(2)", "PixelUnshuffle(2)", "ChannelShuffle(2)",
    ],
)  # fmt: skip
@pytest.mark.parametrize("format", ["contiguous_format", "channels_last"])
def test_layers(layer, format):
    array, outcomes = np.random.default_rng(0).integers(9, size=(2, 8, 4, 6)).astype(np.float32), []
    for lib in (rl, torch):
        module = eval(layer, vars(lib.nn).copy())
        x = lib.tensor(array).contiguous(memory_format=getattr(lib, format)).requires_grad_()
        result = module(x)
        (result * result).sum().backward()
        outcomes.append((repr(module), result.tolist(), result.is_contiguous(), x.grad.tolist()))
    assert outcomes[0] == outcomes[1]
