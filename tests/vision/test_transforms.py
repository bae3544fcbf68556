"""Tensors are checked against Pillow, NumPy, SciPy and `colorsys`."""

import colorsys
import pickle

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

import rushlight as rl
from rushlight.vision import transforms as T
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms import v2

PIXELS = np.random.default_rng(0).integers(0, 256, (23, 34, 3), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS)
BYTES = rl.tensor(PIXELS).permute(2, 0, 1).contiguous()


def pixels(image):
    return (image.movedim(-3, -1).numpy() if isinstance(image, rl.Tensor) else np.atleast_3d(image)).astype(float)


EXACT = {
    "crop": (lambda image: F.crop(image, 2, 3, 7, 9), PIXELS[2:9, 3:12]),
    "crop outside": (lambda image: F.crop(image, -2, 30, 5, 7), np.pad(PIXELS[:3, 30:], [(2, 0), (0, 3), (0, 0)])),
    "crop far outside": (lambda image: F.crop(image, -9, 40, 5, 7), np.zeros((5, 7, 3))),
    "middle": (T.CenterCrop((10, 11)), PIXELS[6:16, 12:23]),
    "middle padded": (T.CenterCrop((26, 30)), np.pad(PIXELS[:, 2:32], [(1, 2), (0, 0), (0, 0)])),
    "flips": (T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)]), PIXELS[::-1, ::-1]),
    "no flip": (T.RandomHorizontalFlip(0), PIXELS),
    "pad": (T.Pad((1, 2), fill=7), np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)], constant_values=7)),
    "pad colour": (T.Pad((0, 1, 0, -22), fill=(1, 2, 3)), np.stack([np.tile([1, 2, 3], (34, 1)), PIXELS[0]])),
    **{
        mode: (T.Pad((1, 2, -3, 4), padding_mode=mode), np.pad(PIXELS[:, :-3], [(2, 4), (1, 0), (0, 0)], mode))
        for mode in ("edge", "reflect", "symmetric")
    },
    "corner": (lambda image: T.FiveCrop(5)(image)[2], PIXELS[-5:, :5]),
    "mirrored corner": (lambda image: T.TenCrop(5)(image)[5], PIXELS[:5, :-6:-1]),
    "quarter turn": (lambda image: F.rotate(image, 90, expand=True), np.rot90(PIXELS)),
    "half turn": (T.RandomRotation((180, 180)), PIXELS[::-1, ::-1]),
    "clockwise": (lambda image: F.affine(F.crop(image, 0, 0, 9, 9), 90, (0, 0), 1, 0), np.rot90(PIXELS[:9, :9], -1)),
    "move": (
        lambda image: F.affine(image, 0, (3, -2), 1, 0, fill=9),
        np.pad(PIXELS[2:, :-3], [(0, 2), (3, 0), (0, 0)], constant_values=9),
    ),
    "zoom": (lambda image: F.affine(image, 0, (0, 0), 2, 0, center=(0, 0)), PIXELS.repeat(2, 0).repeat(2, 1)[:23, :34]),
    "invert": (T.RandomInvert(1), 255 - PIXELS),
    "solarize": (T.RandomSolarize(100, 1), np.where(PIXELS >= 100, 255 - PIXELS, PIXELS)),
    "gamma": (lambda image: F.adjust_gamma(image, 2), np.floor((PIXELS / 255) ** 2 * 255.999)),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_results(name):
    transform, expected = EXACT[name]
    for result in (transform(PICTURE), transform(BYTES), transform(BYTES.expand(2, 1, -1, -1, -1))[1, 0]):
        np.testing.assert_array_equal(pixels(result), expected)


SMOOTH = PICTURE.resize((4, 3)).point(lambda level: 8 * (level - 112)).resize((68, 46), Image.BICUBIC)
CORNERS = [[0, 0], [67, 0], [67, 45], [0, 45]]
LIKE_PILLOW = {
    "smaller": T.Resize(17),
    "larger": T.Resize((70, 90), Image.BICUBIC),
    "nearest": T.Resize((15, 29), T.InterpolationMode.NEAREST_EXACT),
    "resized crop": T.RandomResizedCrop(20),
    "padded crop": T.RandomCrop((60, 30), padding=2, pad_if_needed=True),
    "rotation": T.RandomRotation((20, 70), T.InterpolationMode.BILINEAR, True),
    "rotation off centre": T.RandomRotation(70, expand=True, center=(9, 20)),
    "affine": T.RandomAffine(40, (0.2, 0.1), (0.8, 1.3), (-9, 9, 5, 20), T.InterpolationMode.BILINEAR),
    "perspective": T.RandomPerspective(p=1),
    "brightness": T.ColorJitter(brightness=(1.4, 1.5)),
    "contrast": T.ColorJitter(contrast=(0.4, 0.5)),
    "saturation": T.ColorJitter(saturation=(1.8, 2)),
    "hue": T.ColorJitter(hue=(-0.3, -0.2)),
    "grey": T.Grayscale(),
    "grey in three": T.RandomGrayscale(1),
}


@pytest.mark.parametrize("name", LIKE_PILLOW)
def test_tensors_change_as_pillow_images_do(name):
    transform, results = pickle.loads(pickle.dumps(LIKE_PILLOW[name])), []
    for image in (SMOOTH, F.pil_to_tensor(SMOOTH), F.to_tensor(SMOOTH)):
        rl.manual_seed(3)
        results.append(pixels(transform(image)))
    for result in (results[1], results[2] * 255):
        assert result.shape == results[0].shape
        # Pillow blends nothing across the image's border, and keeps a hue in one byte.
        assert np.percentile(abs(result - results[0]), 90) <= (6 if name == "hue" else 1.5)
    assert results[0].shape != pixels(SMOOTH).shape or np.mean(abs(results[0] - pixels(SMOOTH))) > 5


def test_shear_and_perspective_move_points_as_stated():
    image = rl.zeros(1, 21, 21)
    image[0, 14, 10] = 1
    assert F.affine(image, 0, (0, 0), 1, 45)[0].nonzero().tolist() == [[14, 6]]
    assert F.affine(image.mT, 0, (0, 0), 1, (0, 45))[0].nonzero().tolist() == [[6, 14]]
    moved = F.perspective(image, [[0, 0], [21, 0], [10.5, 14.5], [0, 21]], [[0, 0], [21, 0], [12.5, 16.5], [0, 21]])
    assert divmod(int(moved.argmax()), 21) == (16, 12)


def test_hue_and_blur():
    def turned(colour):
        hue, saturation, value = colorsys.rgb_to_hsv(*colour)
        return colorsys.hsv_to_rgb((hue - 0.37) % 1, saturation, value)

    image = BYTES.double() / 255
    image[:, 0, :3] = rl.tensor([0, 0.5, 1])
    np.testing.assert_allclose(
        pixels(F.adjust_hue(image, -0.37)), np.apply_along_axis(turned, 2, pixels(image)), 0, 1e-12
    )
    expected = scipy.ndimage.gaussian_filter(pixels(image), (2, 0.7, 0), mode="mirror", radius=(3, 1, 0))
    np.testing.assert_allclose(pixels(F.gaussian_blur(image, (3, 7), (0.7, 2))), expected)
    np.testing.assert_allclose(pixels(T.GaussianBlur(5, 1)(PICTURE)), pixels(F.gaussian_blur(BYTES, 5, 1)))


@pytest.mark.parametrize(
    ("size", "max_size", "expected"), [(10, None, (10, 14)), ([20], 25, (17, 25)), (None, 17, (11, 17))]
)
def test_resizing_keeps_the_proportions(size, max_size, expected):
    assert F.resize(BYTES, size, max_size=max_size).shape[1:] == expected
    assert F.resize(BYTES[0].T, size, max_size=max_size).shape == expected[::-1]


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16"])
def test_each_mode_converts_and_comes_back(mode):
    picture = PICTURE.convert("L").convert(mode) if mode == "I;16" else PICTURE.convert(mode)
    raw, scaled, expected = T.PILToTensor()(picture), T.ToTensor()(picture), pixels(picture)
    np.testing.assert_array_equal(pixels(raw), expected)
    np.testing.assert_allclose(pixels(scaled), expected / 255 if raw.dtype == rl.uint8 else expected, 1e-7)
    assert scaled.is_contiguous()
    np.testing.assert_array_equal(pixels(F.pad(picture, 2, padding_mode="edge"))[2:-2, 2:-2], expected)
    if mode != "1":
        assert T.ToPILImage(mode)(raw).tobytes() == T.ToPILImage(mode)(scaled).tobytes() == picture.tobytes()


def test_a_fill_by_name():
    assert T.Pad(1, "red")(PICTURE).getpixel((0, 0)) == (255, 0, 0)


def test_arrays_and_values_out_of_range():
    np.testing.assert_allclose(pixels(F.to_tensor(PIXELS[..., ::-1])), PIXELS[..., ::-1] / 255, 1e-7)
    assert F.to_tensor(np.full((2, 3), 7.0)).tolist() == [[[7.0] * 3] * 2]
    assert list(F.to_pil_image(rl.tensor([[-0.01, 0.5, 1.01]], requires_grad=True)).tobytes()) == [0, 127, 255]


@pytest.mark.parametrize("source", [rl.uint8, rl.int16, rl.int32, rl.float16, rl.float32, rl.float64])
@pytest.mark.parametrize("target", [rl.uint8, rl.int16, rl.float32])
def test_white_stays_white(source, target):
    white = {dtype: 1 if dtype.is_floating_point else rl.iinfo(dtype).max for dtype in (source, target)}
    black, bright = T.ConvertImageDtype(target)(rl.tensor([0, white[source]], dtype=source)).tolist()
    assert black == 0 and 0.996 * white[target] <= bright <= white[target]


@pytest.mark.parametrize("mode", [T.InterpolationMode.BILINEAR, T.InterpolationMode.BICUBIC])
def test_the_newer_resize_rounds_bytes_as_pillow_does(mode):
    for transform in (v2.Resize((41, 15), mode), v2.RandomResizedCrop((41, 15), interpolation=mode)):
        rl.manual_seed(0)
        expected = np.asarray(transform(PICTURE), int)
        rl.manual_seed(0)
        errors = abs(pixels(transform(BYTES)) - expected)
        assert errors.max() <= 1 and errors.mean() < 0.01  # Pillow's weights have more bits


def test_normalising_whitening_and_the_newer_names():
    mean, deviation = (0.1, 0.2, 0.3), np.array([0.5, 1, 2])
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(rl.float32, scale=True), v2.Normalize(mean, deviation)])
    np.testing.assert_allclose(pixels(steps(PICTURE)), (PIXELS / 255 - mean) / deviation, 1e-5, 1e-6)
    image = rl.ones(1, 2, 2)
    assert T.Normalize((0.5,), (0.25,))(image).eq(2).all() and image.eq(1).all()
    assert T.Normalize(3, 2, inplace=True)(image) is image and image.eq(-1).all()
    reverse = T.LinearTransformation(rl.eye(4).flip(0), rl.arange(4.0))
    assert reverse(image).flatten().tolist() == [-4, -3, -2, -1]
    assert "Normalize(mean=(0.1, 0.2, 0.3), std=" in repr(steps)
    assert (T.Scale, T.RandomSizedCrop) == (T.Resize, T.RandomResizedCrop)


def test_random_choices_cover_their_ranges():
    rl.manual_seed(0)
    assert {T.RandomCrop.get_params(BYTES, (22, 32))[:2] for _ in range(99)} == {
        (y, x) for y in (0, 1) for x in (0, 1, 2)
    }
    assert T.RandomResizedCrop.get_params(rl.empty(3, 10, 900), (0.9, 1), (1, 2)) == (0, 440, 10, 20)
    steps = [T.Lambda(lambda text: text + "a"), T.Lambda(lambda text: text + "b")]
    assert {T.RandomOrder(steps)("") for _ in range(99)} == {"ab", "ba"}
    assert {T.RandomChoice(steps, [0, 1])("") for _ in range(9)} == {"b"}
    assert 15 < sum(T.RandomApply(steps, 0.3)("") == "ab" for _ in range(100)) < 45
    erased = T.RandomErasing(1, (0.25, 0.25), (1, 1), (1, 2, 3))(rl.zeros(3, 8, 8))
    assert erased.sum((1, 2)).tolist() == [16, 32, 48]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: T.Resize(3)(PIXELS), TypeError, "PIL image or a tensor.*not ndarray"),
        (lambda: T.ToTensor()(BYTES), TypeError, "not Tensor"),
        (lambda: T.Normalize(0, 1)(PICTURE), TypeError, r"Put ToTensor\(\) before it"),
        (lambda: T.Normalize(0, [1, 0, 1])(BYTES.float()), ValueError, "zero"),
        (lambda: T.Normalize([0] * 3, 1)(BYTES[:1].float()), RuntimeError, "3 values for an image of 1"),
        (lambda: T.RandomCrop(30)(BYTES), ValueError, "larger than the image"),
        (lambda: T.ToPILImage()(BYTES.permute(1, 2, 0)), ValueError, "at most 4 channels"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: T.RandomRotation(-5), ValueError, "degrees"),
        (lambda: F.resize(BYTES, (3, 4), max_size=9), ValueError, "shorter edge"),
        (lambda: F.pad(PICTURE, 1, fill=(1, 2)), ValueError, "3 channels"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
