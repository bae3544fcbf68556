"""Brightness, contrast, colour and blur. A factor of 1 leaves the image as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision.images import Image, pillow
from rushlight.vision.transforms.functional.base import Size, as_pair, brightest, get_dimensions, in_floats, is_tensor
from rushlight.vision.transforms.functional.conversions import convert_image_dtype, pil_to_tensor, to_pil_image

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation", "gaussian_blur",
    "invert", "rgb_to_grayscale", "solarize", "to_grayscale",
]  # fmt: skip


def _is_grey(image: Tensor) -> bool:
    if (channels := get_dimensions(image)[0]) not in (1, 3):
        raise TypeError(f"a colour transform needs 1 or 3 channels, but the image's shape is {list(image.shape)}")
    return channels == 1


def rgb_to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The luma of ITU-R 601, in 1 channel or in 3 equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale(): num_output_channels must be 1 or 3, not {num_output_channels}")
    if not is_tensor(img):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    if _is_grey(img):
        grey = img.clone()
    else:
        red, green, blue = img.split(1, -3)
        grey = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return grey if num_output_channels == 1 else grey.expand(*img.shape[:-3], 3, *img.shape[-2:])


to_grayscale = rgb_to_grayscale


def _enhanced(image: Image, factor: float, enhancer: str, plainest: Callable[[], Tensor | float]) -> Image:
    """Move an image towards, or away from, its plainest form."""
    if factor < 0:
        raise ValueError(f"the factor for {enhancer.lower()} must not be negative, but is {factor}")
    if not is_tensor(image):
        return getattr(pillow("ImageEnhance"), enhancer)(image).enhance(factor)
    return (float(factor) * image + (1.0 - factor) * plainest()).clamp(0, brightest(image.dtype)).to(image.dtype)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """A factor of 0 gives black."""
    return _enhanced(img, brightness_factor, "Brightness", lambda: 0)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """A factor of 0 gives the image's mean grey."""

    def mean_grey() -> Tensor:
        return (rgb_to_grayscale(img) * 1.0).mean((-2, -1), keepdim=True)

    return _enhanced(img, contrast_factor, "Contrast", mean_grey)


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """A factor of 0 gives the image in greys."""
    if is_tensor(img) and _is_grey(img) and saturation_factor >= 0:
        return img
    return _enhanced(img, saturation_factor, "Color", lambda: rgb_to_grayscale(img))


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Turn each hue by this share of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue(): hue_factor must lie in [-0.5, 0.5], but is {hue_factor}")
    if not is_tensor(img):
        if len(img.getbands()) == 1 and img.mode != "P":
            return img
        hue, *others = img.convert("HSV").split()
        turned = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
        result = pillow().merge("HSV", (turned, *others)).convert("RGB").convert(img.mode)
        if "A" in img.getbands():
            result.putalpha(img.getchannel("A"))
        return result
    if _is_grey(img):
        return img
    image = convert_image_dtype(img, rushlight.promote_types(img.dtype, rushlight.float32))
    (red, green, blue), most = image.split(1, -3), image.amax(-3, keepdim=True)
    spread = most - image.amin(-3, keepdim=True)
    # The hue in sixths of the wheel, times the spread, counted from whichever channel is largest.
    past_red = rushlight.where(most == green, blue - red + 2 * spread, red - green + 4 * spread)
    sixths = rushlight.where(most == red, green - blue, past_red) / spread.where(spread > 0, 1)
    phases = (sixths + 6 * hue_factor + image.new_tensor([5, 3, 1])[:, None, None]) % 6
    return convert_image_dtype(most - spread * phases.minimum(4 - phases).clamp(0, 1), img.dtype)


def adjust_gamma(img: Image, gamma: float, gain: float = 1) -> Image:
    """`gain * img ** gamma`, with white as 1."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma(): gamma must not be negative, but is {gamma}")
    if not is_tensor(img):
        return _through_table(img, lambda levels: adjust_gamma(levels, gamma, gain))
    image = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * image**gamma).clamp(0, 1), img.dtype)


def _through_table(picture: Image, change: Callable[[Tensor], Tensor]) -> Image:
    """Change a Pillow image's colours as a tensor's would change. Transparency stays."""
    if picture.mode not in ("L", "LA", "RGB", "RGBA"):
        raise ValueError(f"this transform needs a grey or RGB image, but its mode is {picture.mode}")
    table = change(rushlight.arange(256, dtype=rushlight.uint8)[None])[0].tolist()
    return picture.point([level for band in picture.getbands() for level in (range(256) if band == "A" else table)])


def invert(img: Image) -> Image:
    """The negative."""
    return brightest(img.dtype) - img if is_tensor(img) else _through_table(img, invert)


def solarize(img: Image, threshold: float) -> Image:
    """Invert the values from `threshold` up."""
    if not is_tensor(img):
        return _through_table(img, lambda levels: solarize(levels, threshold))
    return rushlight.where(img >= float(threshold), invert(img), img)


def gaussian_blur(img: Image, kernel_size: Size, sigma: float | Sequence[float] | None = None) -> Image:
    """Blur with a Gaussian of odd `kernel_size` (x, y), whose deviation by default suits the size. Edges reflect."""
    if not is_tensor(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = as_pair(kernel_size, "kernel_size")
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else as_pair(sigma, "sigma")
    if any(size < 1 or size % 2 == 0 for size in sizes) or min(sigmas) <= 0:
        raise ValueError(f"gaussian_blur(): needs odd sizes and positive sigmas, but got {kernel_size} and {sigma}")

    def blurred(batch: Tensor) -> Tensor:
        channels = batch.shape[1]
        batch = F.pad(batch, [sizes[0] // 2] * 2 + [sizes[1] // 2] * 2, "reflect")
        for size, deviation, shape in zip(sizes, sigmas, [(1, -1), (-1, 1)]):
            weights = batch.new_tensor([-(((tap - size // 2) / deviation) ** 2) / 2 for tap in range(size)]).softmax(0)
            batch = F.conv2d(batch, weights.view(shape).repeat(channels, 1, 1, 1), groups=channels)
        return batch

    return in_floats(blurred, img)
