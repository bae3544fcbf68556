import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, checking, wide

import rushlight as rl
from rushlight.kernels.cpu.convolution import winograd
from rushlight.runtime import plans


def taps(weight_shape, outputs, stride, dilation):
    """Each tap of a filter, and the slices of the padded input that it meets."""
    rank = len(outputs)
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    for tap in np.ndindex(*weight_shape[2:]):
        yield (
            (..., *tap),
            (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, dilation, outputs, stride))),
        )


def grouped(array, axis, groups):
    return array.reshape(*array.shape[:axis], groups, array.shape[axis] // groups, *array.shape[axis + 1 :])


def padded(input, padding):
    return np.pad(input, [(0, 0), (0, 0), *((margin, margin) for margin in np.broadcast_to(padding, input.ndim - 2))])


def with_bias(result, bias):
    return result if bias is None else result + bias.reshape(-1, *[1] * (result.ndim - 2))


def convolve(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    input = padded(input, padding)
    outputs = (np.array(input.shape[2:]) - (np.array(weight.shape[2:]) - 1) * dilation - 1) // stride + 1
    result = sum(
        np.einsum("ngc...,gfc->ngf...", grouped(input[met], 1, groups), grouped(weight[tap], 0, groups), optimize=True)
        for tap, met in taps(weight.shape, outputs, stride, dilation)
    )
    return with_bias(result.reshape(len(input), len(weight), *outputs), bias)


def convolve_transposed(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    sizes = (np.array(input.shape[2:]) - 1) * stride + (np.array(weight.shape[2:]) - 1) * dilation + 1 + output_padding
    result = np.zeros((len(input), weight.shape[1] * groups, *sizes), input.dtype)
    for tap, met in taps(weight.shape, input.shape[2:], stride, dilation):
        part = np.einsum(
            "ngf...,gfc->ngc...", grouped(input, 1, groups), grouped(weight[tap], 0, groups), optimize=True
        )
        result[met] += part.reshape(result[met].shape)
    margins = np.broadcast_to(padding, len(sizes))
    return with_bias(result[(..., *(slice(margin, size - margin) for margin, size in zip(margins, sizes)))], bias)


def weight_gradient(grad, input, shape, stride=1, padding=0, dilation=1, groups=1):
    input, result = padded(input, padding), np.zeros(shape)
    for tap, met in taps(shape, grad.shape[2:], stride, dilation):
        operands = grouped(grad, 1, groups), grouped(input[met], 1, groups)
        result[tap] = np.einsum("ngfhw,ngchw->gfc", *operands, optimize=True).reshape(shape[:2])
    return result


RECORDS = [
    Record(
        "conv1d",
        convolve,
        [Case(Array(2, 4, 19), Array(6, 2, 3), Array(6), 2, 1, 2, 2), Case(Array(1, 3, 9), Array(2, 3, 4))],
    ),
    Record(
        "conv2d",
        convolve,
        [
            Case(Array(2, 3, 7, 6), Array(4, 3, 3, 2), Array(4), (2, 1), (1, 2)),
            Case(Array(0, 3, 4, 4), Array(2, 3, 3, 3)),
        ],
        ("float32", "float16", "complex64"),
        order=2,
    ),
    Record(
        "conv3d", convolve, [Case(Array(2, 4, 5, 4, 6), Array(6, 2, 2, 3, 2), Array(6), (2, 1, 2), 1, (2, 1, 1), 2)]
    ),
    Record("conv_transpose1d", convolve_transposed, [Case(Array(2, 4, 7), Array(4, 3, 3), Array(6), 3, 1, 2, 2)]),
    Record(
        "conv_transpose2d",
        convolve_transposed,
        [
            Case(Array(2, 3, 4, 5), Array(3, 2, 4, 3), Array(2), 2, 1, 1),
            Case(Array(1, 2, 3, 3), Array(2, 2, 2, 2), None, 1, 0, 2, 1, 3),
        ],
        order=2,
    ),
    Record(
        "conv_transpose3d",
        convolve_transposed,
        [Case(Array(2, 4, 3, 2, 3), Array(4, 3, 2, 3, 2), Array(6), 2, 1, 1, 2)],
    ),
]

test_record = checking(RECORDS)


def check_all_three(shape, weight_shape, format=rl.contiguous_format, **window):
    random = np.random.default_rng(1)
    input = Array(*shape).draw(random, "float32").contiguous(memory_format=format).requires_grad_()
    weight, bias = (Array(*each).draw(random, "float32").requires_grad_() for each in (weight_shape, weight_shape[:1]))
    result = rl.conv2d(input, weight, bias, **window)
    assert result.is_contiguous(memory_format=format) or 1 in shape
    assert_matches(result, convolve(wide(input), wide(weight), wide(bias), **window))
    grad = Array(*result.shape).draw(random, "float32")
    result.backward(grad)
    reach = (np.array(weight_shape[2:]) - 1) * window.get("dilation", 1) + 1
    left_over = (np.array(shape[2:]) + 2 * np.array(window.get("padding", 0)) - reach) % window.get("stride", 1)
    assert_matches(input.grad, convolve_transposed(wide(grad), wide(weight), output_padding=left_over, **window))
    assert_matches(weight.grad, weight_gradient(wide(grad), wide(input), weight_shape, **window))


@pytest.mark.parametrize("seed", range(60))
def test_random_geometry(seed):
    random = np.random.default_rng(seed)
    size, stride, dilation, padding = (random.integers(low, high, 2) for low, high in ((1, 5), (1, 4), (1, 3), (0, 4)))
    groups, channels, filters = [
        (1, *random.integers(1, 90, 2)),
        (3, 5, 7),
        (random.integers(2, random.choice([40, 300])), 1, 1),
    ][seed % 3]
    pixels = (size - 1) * dilation + random.integers(1, random.choice([4, 40]), 2)
    window = {
        "stride": stride.tolist(),
        "padding": padding.tolist(),
        "dilation": dilation.tolist(),
        "groups": int(groups),
    }
    format = [rl.contiguous_format, rl.channels_last][seed % 2]
    check_all_three(
        (random.integers(1, 6), groups * channels, *pixels), (groups * filters, channels, *size), format, **window
    )


WINOGRAD = [
    ((3, 33, 29, 18), 70, 1, 1),
    ((9, 40, 7, 7), 24, 1, 1),
    ((2, 64, 30, 130), 48, 0, 2),
    ((5, 300, 8, 8), 130, 2, 1),
    ((21, 270, 12, 12), 65, 1, 1),
]


@pytest.mark.host
@pytest.mark.parametrize("format", [rl.contiguous_format, rl.channels_last], ids=str)
@pytest.mark.parametrize(("shape", "filters", "padding", "groups"), WINOGRAD)
def test_winograd_sizes(shape, filters, padding, groups, format):
    check_all_three(shape, (filters, shape[1] // groups, 3, 3), format, padding=padding, groups=groups)


# Filter, stride, padding, and the windows along a tile.
SCHEMES = [
    ((3, 3), 1, 1, 2),
    ((3, 3), 1, 4, 3),
    ((3, 3), 2, 1, 4),
    ((3, 3), 2, 0, 2),
    ((4, 4), 2, 1, 3),
    ((5, 5), 1, 2, 2),
    ((5, 5), 1, 0, 4),
    ((7, 7), 2, 3, 3),
    ((2, 2), 1, 1, 5),
    ((1, 9), 1, (0, 4), 4),
    ((7, 1), (3, 1), (2, 0), 4),
    ((4, 3), (2, 1), (3, 0), 3),
]


@pytest.mark.host
@pytest.mark.parametrize("format", [rl.contiguous_format, rl.channels_last], ids=str)
@pytest.mark.parametrize(("size", "stride", "padding", "windows"), SCHEMES)
def test_winograd_schemes(size, stride, padding, windows, format, monkeypatch):
    """Each is forced, since which one is cheapest depends on the instruction set."""
    chosen = []

    def cost(tile, problem):
        if max(each.windows for each in tile) != windows:
            return np.inf
        chosen.append(tile)
        return 0

    monkeypatch.setattr(winograd.Tile, "cost", cost)
    plans.clear()
    window = {"stride": stride, "padding": padding}
    for shape, filters, groups in (((3, 6, 41, 30), 38, 2), ((1, 150, 9, 8), 48, 1), ((1, 16, 24, 24), 16, 1)):
        check_all_three(shape, (filters, shape[1] // groups, *size), format, groups=groups, **window)
    plans.clear()
    assert len(chosen) >= 6


@pytest.mark.host
def test_winograd_can_be_turned_off():
    random = np.random.default_rng(0)
    input, weight = (rl.tensor(random.integers(-9, 9, shape)).float() for shape in ((2, 32, 24, 24), (32, 32, 4, 4)))
    exact = convolve(wide(input), wide(weight), stride=2)
    assert not np.array_equal(wide(rl.conv2d(input, weight, stride=2)), exact)
    rl.backends.cpu.set_winograd_enabled(False)
    try:
        assert np.array_equal(wide(rl.conv2d(input, weight, stride=2)), exact)
    finally:
        rl.backends.cpu.set_winograd_enabled(True)


@pytest.mark.parametrize("groups", [1, 24])
def test_a_stride_far_beyond_the_image(groups):
    check_all_three((2, 24, 5, 6), (24, 24 // groups, 3, 3), stride=1 << 30, padding=1, groups=groups)


def test_infinity_stays_in_its_window():
    input, weight = rl.ones(4, 32, 16, 16), rl.ones(32, 32, 3, 3, requires_grad=True)
    input[1, 2, 0, 0] = rl.inf
    result = rl.conv2d(input, weight)
    expected = np.full((4, 32, 14, 14), 288.0)
    expected[1, :, 0, 0] = np.inf
    assert_matches(result, expected)
    result.backward(rl.ones_like(result))
    assert np.argwhere(~np.isfinite(wide(weight.grad))[0]).tolist() == [[2, 0, 0]]


def test_same_padding_with_an_even_kernel_and_no_batch():
    result = rl.conv1d(rl.arange(4.0).view(1, 4), rl.ones(1, 1, 2), padding="same")
    assert result.tolist() == [[1, 3, 5, 3]]


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        ((2, 4, 3, 3), {}, "to have 4 channels, but got 3"),
        ((2, 3, 9, 9), {}, "can't be greater"),
        ((2, 3, 3), {}, "4 dimensions"),
        ((2, 3, 3, 3), {"stride": 0}, "must be positive"),
        ((2, 3, 3, 3), {"stride": (1, 1, 1)}, "stride must be one integer or 2"),
        ((2, 3, 3, 3), {"padding": "same", "stride": 2}, "stride 1"),
        ((2, 1, 3, 3), {"groups": 3}, "divisible"),
    ],
)
def test_bad_input(weight, options, message):
    with pytest.raises(RuntimeError, match=rf"conv2d\(\): .*{message}"):
        rl.conv2d(rl.ones(1, 3, 5, 5), rl.ones(weight), **options)
