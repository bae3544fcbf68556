import numpy as np
import pytest
import scipy.ndimage
from records import Array, Case, Record, assert_matches, checking

import rushlight as rl
from rushlight.nn import functional as F


def sampled(image, coordinates, order, mode):
    return np.stack([scipy.ndimage.map_coordinates(plane, coordinates, order=order, mode=mode) for plane in image])


def interpolate(x, size, mode, align_corners=None):
    axes = []
    for old, new in zip(x.shape[2:], size):
        if mode == "nearest":
            axes.append(np.arange(new) * old // new)
        else:
            axes.append(np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5)
    coordinates = np.meshgrid(*axes, indexing="ij")
    images = [sampled(image, coordinates, int("linear" in mode), "nearest") for image in x]
    return np.reshape(images, x.shape[:2] + tuple(size))


def grid_sample(x, grid, mode, padding_mode, align_corners):
    sizes, points = np.array(x.shape[2:]), grid[..., ::-1]
    points = (points + 1) * (sizes - 1) / 2 if align_corners else (points + 1) * sizes / 2 - 0.5
    edge = {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    order = int(mode == "bilinear")
    return np.stack([sampled(image, np.moveaxis(at, -1, 0), order, edge[padding_mode]) for image, at in zip(x, points)])


def affine_grid(theta, size, align_corners):
    axes = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("nij,...j->n...i", theta, points)


RECORDS = [
    Record(
        "nn.functional.interpolate",
        interpolate,
        [
            Case(Array(2, 3, 5, 7), (8, 19), mode="bilinear"),
            Case(Array(2, 3, 9), (4,), mode="linear", align_corners=True),
            Case(Array(1, 2, 3, 4, 5), (5, 3, 7), mode="trilinear"),
            Case(Array(1, 2, 5, 7), (3, 11), mode="nearest"),
            Case(Array(1, 2, 5, 7), (3, 11), mode="nearest-exact"),
            Case(Array(0, 2, 5, 7), (3, 11), mode="bilinear"),
        ],
    ),
    Record(
        "nn.functional.grid_sample",
        grid_sample,
        [
            Case(Array(2, 3, 5, 7), Array(2, 4, 5, 2), "bilinear", "zeros", False),
            Case(Array(2, 3, 5, 7), Array(2, 4, 5, 2), "bilinear", "reflection", True),
            Case(Array(1, 2, 3, 4, 5), Array(1, 2, 3, 4, 3), "bilinear", "border", False),
        ],
        order=2,
    ),
    Record(
        "nn.functional.affine_grid",
        affine_grid,
        [Case(Array(2, 2, 3), (2, 1, 4, 5), False), Case(Array(2, 3, 4), (2, 1, 3, 4, 5), True)],
    ),
]

test_record = checking(RECORDS)


def test_cubic_filter():
    impulse = rl.tensor([[[[0.0, 0, 1, 0, 0]]]])
    expected = np.array([[[[0, -0.09375, 0, 0.59375, 1, 0.59375, 0, -0.09375, 0]]]])
    assert_matches(F.interpolate(impulse, (1, 9), mode="bicubic", align_corners=True), expected)


def test_antialiasing_widens_the_filter():
    impulse = rl.tensor([[[[0.0, 0, 1, 0, 0, 0]]]])
    assert_matches(F.interpolate(impulse, (1, 3), mode="bilinear", antialias=True), np.array([[[[1 / 7, 3 / 8, 0]]]]))


def test_result_is_a_new_tensor_in_the_same_format():
    x = rl.ones(2, 3, 4, 4).contiguous(memory_format=rl.channels_last)
    for size in (4, 8):
        assert F.interpolate(x, size).zero_().is_contiguous(memory_format=rl.channels_last)
    assert x.all()


def test_points_far_outside_pick_zero():
    grid = rl.tensor([[[[1e30, 0], [0, -1e30], [0, 0]]]])
    assert F.grid_sample(rl.ones(1, 1, 3, 3), grid, align_corners=True).tolist() == [[[[0, 0, 1]]]]


def test_bad_input():
    x = rl.ones(1, 1, 4, 4)
    with pytest.raises(ValueError, match=r"interpolate\(\).*exactly one"):
        F.interpolate(x)
    with pytest.raises(NotImplementedError, match="'linear' is not supported for a 4D"):
        F.interpolate(x, 2, mode="linear")
    with pytest.raises(RuntimeError, match="greater than 0"):
        F.interpolate(x, scale_factor=0.1)
    with pytest.raises(RuntimeError, match=r"grid_sample\(\).*\[2, 1, 1, 2\]"):
        F.grid_sample(x, rl.ones(2, 1, 1, 2), align_corners=False)
