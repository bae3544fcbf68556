"""The norm, pooling, resizing and classification layers, beside PyTorch's."""

import functools
import random

import numpy as np
import pytest
import torch

import rushlight as rl


def outcome(library, make, shapes, channels_last=False, dtype="float64"):
    """What a callable gives twice in training and once in evaluation, with its gradients and its state."""
    numbers, call, found = np.random.default_rng(0), make(library), []

    def draw(shape):
        return library.from_numpy(numbers.normal(size=shape).astype(dtype))

    is_layer = isinstance(call, library.nn.Module)
    for training in (True, True, False) if is_layer else (True,):
        inputs = [draw(shape) for shape in shapes]
        if channels_last:
            formats = {4: library.channels_last, 5: library.channels_last_3d}
            inputs[0] = inputs[0].contiguous(memory_format=formats[inputs[0].ndim])
        results = (call.double().train(training) if is_layer else call)(*[each.requires_grad_() for each in inputs])
        first, *others = results if isinstance(results, tuple) else (results,)
        wanted = [*inputs, *(call.parameters() if is_layer else ())]
        found += [first, *others, *library.autograd.grad(first, wanted, draw(tuple(first.shape)))]
    state = call.state_dict() if is_layer else {}
    strides = [stride for stride, size in zip(first.stride(), first.shape) if size > 1]
    facts = [repr(call) if is_layer else "", list(state), strides]
    return facts, [each.detach().numpy() for each in (*found, *state.values())]


def compare(*arguments, tolerance=1e-7, **options):
    (our_facts, ours), (their_facts, theirs) = (outcome(library, *arguments, **options) for library in (rl, torch))
    assert our_facts == their_facts
    for our, their in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(our, their, rtol=tolerance, atol=tolerance, strict=True)


def layer(name, *args, **kwargs):
    return pytest.param(lambda library: getattr(library.nn, name)(*args, **kwargs), id=f"{name}{args}{kwargs}")


SIGNAL_LAYERS = [
    layer("BatchNorm1d", 6, momentum=None),
    layer("LazyBatchNorm1d"),
    layer("InstanceNorm1d", 6, affine=True, track_running_stats=True),
    layer("LayerNorm", 19),
    layer("LayerNorm", (6, 19), bias=False),
    layer("RMSNorm", 19),
    layer("MaxPool1d", 3, 2, return_indices=True),
    layer("AvgPool1d", 3, 2, 1, count_include_pad=False),
    layer("LPPool1d", 2, 3),
    layer("AdaptiveMaxPool1d", 5),
    layer("AdaptiveAvgPool1d", 5),
    layer("Upsample", scale_factor=1.5, mode="linear"),
]
IMAGE_LAYERS = [
    layer("BatchNorm2d", 6),
    layer("BatchNorm2d", 6, affine=False, track_running_stats=False),
    layer("BatchNorm2d", 6, bias=False),
    layer("InstanceNorm2d", 6),
    layer("LazyInstanceNorm2d"),
    layer("GroupNorm", 2, 6),
    layer("MaxPool2d", 3, 2, 1, ceil_mode=True),
    layer("AvgPool2d", (2, 3), divisor_override=5),
    layer("AdaptiveMaxPool2d", (None, 4), True),
    layer("AdaptiveAvgPool2d", 1),
    layer("AdaptiveAvgPool2d", (12, 4)),
    layer("UpsamplingNearest2d", scale_factor=2),
    layer("UpsamplingBilinear2d", (5, 30)),
]
VOLUME_LAYERS = [
    layer("BatchNorm3d", 6),
    layer("InstanceNorm3d", 6),
    layer("LocalResponseNorm", 2, 0.5),
    layer("MaxPool3d", 2),
    layer("AvgPool3d", 3, 2, 1),
    layer("LPPool3d", 2, 2),
    layer("AdaptiveAvgPool3d", 3),
    layer("AdaptiveMaxPool3d", 3),
    layer("Upsample", 6, mode="trilinear"),
]


@pytest.mark.parametrize("make", SIGNAL_LAYERS)
def test_signal_layers(make):
    compare(make, [(3, 6, 19)])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("make", IMAGE_LAYERS)
def test_image_layers(make, channels_last):
    compare(make, [(3, 6, 9, 19)], channels_last)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("make", VOLUME_LAYERS)
def test_volume_layers(make, channels_last):
    compare(make, [(2, 6, 4, 5, 7)], channels_last)


def test_losses():
    for name in ("CrossEntropyLoss", "NLLLoss"):

        def make(library, name=name):
            loss = getattr(library.nn, name)(library.arange(1.0, 5).double(), ignore_index=2)
            return lambda scores: loss(scores, library.tensor([0, 2, 3]))

        compare(make, [(3, 4)])


def test_converted_batch_norm():
    compare(lambda library: library.nn.SyncBatchNorm.convert_sync_batchnorm(library.nn.BatchNorm1d(3)), [(4, 3)])


@pytest.mark.parametrize("dims", [2, 3])
def test_fractional_pooling_draws_the_same_windows(dims):
    def make(library):
        library.manual_seed(0)
        return getattr(library.nn, f"FractionalMaxPool{dims}d")(2, output_ratio=0.6, return_indices=True)

    compare(make, [(2, 3, *(9, 12, 11)[:dims])])


def function(name, **settings):
    return lambda library: functools.partial(getattr(library.nn.functional, name), **settings)


@pytest.mark.parametrize("seed", range(60))
def test_random_pooling(seed):
    chance = random.Random(seed)
    dims, taps = chance.randint(2, 3), chance.randint(1, 4)
    settings = {"kernel_size": taps, "stride": chance.randint(1, 4), "padding": chance.randint(0, taps // 2)}
    settings["ceil_mode"], channels_last = chance.random() < 0.5, chance.random() < 0.3
    shapes = [(chance.randint(1, 3), chance.randint(2, 20), *(chance.randint(7, n) for n in (8, 12, 90)[-dims:]))]
    maximum = function(f"max_pool{dims}d", **settings, dilation=chance.randint(1, 2), return_indices=True)
    compare(maximum, shapes, channels_last, "float32", tolerance=1e-5)
    average = function(f"avg_pool{dims}d", **settings, count_include_pad=chance.random() < 0.5)
    compare(average, shapes, channels_last, "float32", tolerance=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_random_resizing(seed):
    chance = random.Random(seed)
    settings = {"mode": chance.choice(["nearest", "nearest-exact", "area", "bilinear", "bicubic", "lanczos"])}
    if settings["mode"] == "lanczos":
        settings["antialias"] = True
    elif settings["mode"].startswith("bi"):
        settings.update(antialias=chance.random() < 0.5, align_corners=chance.random() < 0.5)
    if chance.random() < 0.5:
        settings["size"] = (chance.randint(2, 90), chance.randint(2, 90))
    else:
        settings.update(scale_factor=chance.choice([0.3, 0.5, 1.7, 2, 3]), recompute_scale_factor=chance.random() < 0.5)
    shapes = [(2, chance.randint(2, 5), chance.randint(7, 40), chance.randint(7, 40))]
    compare(function("interpolate", **settings), shapes, chance.random() < 0.3, "float32", tolerance=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_resizing_bytes_gives_the_same_bytes(seed):
    chance = np.random.default_rng(seed)
    pixels, mode = (
        chance.integers(0, 256, (2, 3, *chance.integers(2, 90, 2)), np.uint8),
        ["bilinear", "bicubic"][seed % 2],
    )
    settings = {"mode": mode, "antialias": seed % 3 > 0, "align_corners": seed % 5 == 0}
    size = chance.integers(2, 70, 2).tolist()
    ours, theirs = (each.nn.functional.interpolate(each.tensor(pixels), size, **settings) for each in (rl, torch))
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "align_corners"), [("bilinear", False), ("nearest", False), ("bicubic", True)])
def test_grid_sample(mode, padding_mode, align_corners):
    sample = function("grid_sample", mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    compare(sample, [(2, 3, 6, 9), (2, 40, 30, 2)])
