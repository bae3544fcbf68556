"""The samplers, and the image operators."""

import colorsys

import numpy as np
import pytest

import rushlight
from rushlight import npx, tensor
from rushlight.npx import image

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 7, 3), dtype=np.uint8)
GREY = (PIXELS @ [0.299, 0.587, 0.114])[..., None]


@pytest.fixture(autouse=True)
def seeded():
    npx.random.seed(1)


def assert_moments(samples, dim, means, variances):
    samples, count = samples.detach().double().numpy(), samples.shape[dim]
    assert (abs(samples.mean(dim) - means) <= 5 * np.sqrt(np.divide(variances, count))).all()
    np.testing.assert_allclose(samples.var(dim), variances, rtol=0.15)


def test_parameters_shape_the_samples():
    low, scale = tensor([0.0, 10]), tensor([1.0, 2], requires_grad=True)
    assert_moments(npx.random.uniform_n(low, 12, batch_shape=4000), 0, [6, 11], [12, 1 / 3])
    normal = npx.random.normal_n(low, scale, batch_shape=(4000,))
    assert_moments(normal, 0, [0, 10], [1, 4])
    rushlight.testing.assert_close(rushlight.autograd.grad(normal[0].sum(), scale)[0], (normal[0] - low) / scale)
    assert_moments(npx.random.bernoulli(logit=tensor([0.0, np.log(3)]), size=(4000, 2)), 0, [0.5, 0.75], [0.25, 3 / 16])
    assert_moments(npx.tensor_poisson(tensor([0.5, 40]), 4000), 1, [0.5, 40], [0.5, 40])
    assert_moments(npx.scalar_poisson(3, 4000), 0, 3, 3)
    assert npx.random.normal_n().shape == npx.random.bernoulli(0.5).shape == ()
    assert npx.scalar_poisson(shape=(2, 3)).dtype is rushlight.float32


def test_outcomes():
    chances = tensor([[0.2, 0, 0.8], [0.5, 0.25, 0.25]])
    drawn, logarithms = npx.random.categorical(chances, 4000, get_prob=True)
    assert drawn.dtype is rushlight.int32 and logarithms.equal(chances.gather(1, drawn).log())
    assert_moments(drawn, 1, [1.6, 0.75], [0.64, 0.6875])
    trials = np.array([[10], [1000]])
    counts = npx.random.multinomial(tensor(trials[:, 0]), chances, 4000)
    assert (counts.sum(2) == tensor(trials)).all()
    assert_moments(counts, 1, trials * chances.numpy(), trials * (chances * (1 - chances)).numpy())


def test_a_seed_repeats_the_samples():
    first = npx.random.uniform_n(batch_shape=5)
    npx.random.seed(1)
    assert npx.random.uniform_n(batch_shape=5).equal(first)


def turned(pixel):
    hue, lightness, saturation = colorsys.rgb_to_hls(*pixel / 255)
    return np.array(colorsys.hls_to_rgb((hue + 0.3) % 1, lightness, saturation)) * 255


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda x: image.random_brightness(x, 1.5, 1.5), PIXELS * 1.5),
        (lambda x: image.random_contrast(x, 2, 2), PIXELS * 2.0 - GREY.mean()),
        (lambda x: image.random_saturation(x, 2, 2), PIXELS * 2.0 - GREY),
        (lambda x: image.random_hue(x, 0.3, 0.3), np.apply_along_axis(turned, 2, PIXELS)),
        (lambda x: image.adjust_lighting(x, (1, 0, 0)), PIXELS - np.array([31.47355, 32.211166, 32.366455])),
        (lambda x: image.random_color_jitter(x, 0, 0, 0, 0), PIXELS),
        (lambda x: image.random_flip_left_right(x, 1), PIXELS[:, ::-1]),
        (lambda x: image.random_flip_top_bottom(x, 0), PIXELS),
        (lambda x: image.random_crop(x, (1, 1), (0, 0), 3, 2), PIXELS[:2, 4:]),
    ],
)
def test_floats_are_exact_and_bytes_saturate(change, expected):
    np.testing.assert_allclose(change(tensor(PIXELS).float()), expected, atol=1e-3)
    found = change(tensor(PIXELS)[None])[0]
    assert found.dtype is rushlight.uint8
    np.testing.assert_allclose(found.numpy() + 0.5, expected.clip(0, 255), atol=0.501)


def test_colour_gradients():
    def change(x):
        return image.random_saturation(image.random_contrast(x, 0.5, 0.5), 2, 2)

    assert rushlight.autograd.gradcheck(change, [tensor(PIXELS[:2, :2]).double().requires_grad_()])


@pytest.mark.parametrize(
    ("interp", "shrunk", "enlarged"),
    [  # from MXNet 2.0.0b1
        (0, [0, 4, 16], [0, 0, 0, 1, 1, 4, 4]),
        (2, [0.35185, 9, 29.46297], [-0.10933, 0.08163, 0.26531, 1, 2.36443, 3.65015, 4.32799]),
        (3, [1, 9.57143, 28.42857], [0, 0, 0.66667, 1, 2, 4, 4]),
        (4, [0.44056, 9, 29.26297], [0.01173, 0.00864, 0.20688, 1, 2.37541, 3.69305, 4.31237]),
    ],
)
def test_interpolations(interp, shrunk, enlarged):
    squares = rushlight.arange(7.0).view(1, 7, 1) ** 2
    np.testing.assert_allclose(image.resize(squares, (3, 1), interp=interp).flatten(), shrunk, atol=1e-4)
    np.testing.assert_allclose(image.resize(squares[:, :3], (7, 1), interp=interp).flatten(), enlarged, atol=1e-4)


def test_random_crops_reach_every_place_and_have_the_size_asked_for():
    places = rushlight.arange(9, dtype=rushlight.uint8).view(3, 3, 1)
    assert {image.random_crop(places, width=2, height=2)[0, 0].item() for _ in range(40)} == {0, 1, 3, 4}
    pixels = tensor(PIXELS)
    assert image.random_crop(pixels, width=20, height=9).shape == (9, 20, 3)
    assert image.random_resized_crop(pixels, 4, 5).shape == (5, 4, 3)
    assert image.random_resized_crop(pixels, 3, 2, max_trial=0).equal(pixels[2:4, 2:5])
    assert image.resize(pixels, 12, keep_ratio=True).shape == (12, 14, 3)
    assert not image.random_lighting(image.random_color_jitter(pixels, 0.4, 0.4, 0.4, 0.1)).equal(pixels)
    with pytest.raises(ValueError, match=r"crop\(\): a 4x2 crop at \(4, 0\) is empty or leaves the 7x6 image"):
        image.crop(pixels, 4, 0, 4, 2)
