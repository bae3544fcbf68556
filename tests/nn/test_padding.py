import numpy as np
import pytest
from records import Array, Case, Record, checking

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F

IMAGES = Array(2, 4, 6, 8)
NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def padded(x, pad, mode="constant", value=0):
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    options = {"constant_values": value} if mode == "constant" else {}
    grown = np.pad(x, np.maximum(pairs, 0), NUMPY_MODES[mode], **options)
    return grown[tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(pairs, grown.shape))]


def columns(x, kernel, dilation, padding, stride):
    x = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    reach = [dilation * (size - 1) + 1 for size in kernel]
    patches = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))[
        ..., ::stride, ::stride, ::dilation, ::dilation
    ]
    return patches.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), -1, patches.shape[2] * patches.shape[3])


def folded(x, size, *settings):
    shape = (len(x), x.shape[1] // np.prod(settings[0]), *size)
    places = columns(np.arange(1, np.prod(shape) + 1).reshape(shape), *settings)
    return np.bincount(places.ravel(), x.ravel(), np.prod(shape) + 1)[1:].reshape(shape)


RECORDS = [
    Record(
        "nn.functional.pad",
        padded,
        [
            *(Case(IMAGES, (3, 5, 2, 0), mode) for mode in NUMPY_MODES),
            *(Case(IMAGES, (-2, 3, 1, -1, 1, 1), mode) for mode in ("constant", "reflect", "replicate")),
            Case(Array(0, 3), (1, 1, 2, 0), value=2.5),
        ],
    ),
    Record("nn.functional.unfold", columns, [Case(IMAGES, (2, 3), 2, 1, 2), Case(IMAGES, (3, 3), 1, 0, 2)]),
    Record(
        "nn.functional.fold",
        folded,
        [Case(Array(2, 12, 9), (6, 8), (2, 3), 2, 1, 2), Case(Array(1, 9, 6), (6, 8), (3, 3), 1, 0, 2)],
    ),
    Record(
        "pixel_shuffle",
        lambda x, r: x.reshape(2, 1, r, r, 6, 8).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 12, 16),
        [Case(IMAGES, 2)],
    ),
    Record("channel_shuffle", lambda x, groups: x[:, [0, 2, 1, 3]], [Case(IMAGES, 2)]),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("format", [rl.contiguous_format, rl.channels_last])
def test_pixel_shuffles_undo_each_other_and_keep_the_memory_format(format):
    x = rl.arange(2 * 8 * 4 * 6.0).view(2, 8, 4, 6).contiguous(memory_format=format)
    larger = nn.PixelShuffle(2)(x)
    assert larger.is_contiguous(memory_format=format)
    assert nn.PixelUnshuffle(2)(larger).tolist() == x.tolist()


def test_layers_pad_every_side():
    x = rl.tensor([[1.0, 2, 3]])
    assert nn.ZeroPad1d(1)(x).tolist() == [[0, 1, 2, 3, 0]]
    assert nn.ConstantPad2d((1, 0, 0, 1), 7)(x).tolist() == [[7, 1, 2, 3], [7, 7, 7, 7]]
    assert nn.ReflectionPad1d(2)(x).tolist() == [[3, 2, 1, 2, 3, 2, 1]]
    assert nn.ReplicationPad1d((0, 2))(x).tolist() == [[1, 2, 3, 3, 3]]
    assert nn.CircularPad1d(1)(x).tolist() == [[3, 1, 2, 3, 1]]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.pad(x, (1,)),
        lambda x: F.pad(x, (-3, -3)),
        lambda x: F.pad(x, (4, 0), "reflect"),
        lambda x: F.pad(x, (5, 0), "circular"),
        lambda x: F.pad(x, (1, 1), "replicate", 3),
        lambda x: F.pad(x, (1, 1), "mirror"),
        lambda x: F.unfold(x, 5),
        lambda x: F.fold(x, 9, 2),
        lambda x: F.pixel_shuffle(x, 2),
    ],
)
def test_bad_input(call):
    with pytest.raises(RuntimeError):
        call(rl.ones(3, 4, 4))
