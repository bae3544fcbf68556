"""Moving elements between an image's channels and its pixels."""

from __future__ import annotations

from rushlight.ops.shuffles import channel_shuffle, pixel_shuffle, pixel_unshuffle

__all__ = ["channel_shuffle", "native_channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]

native_channel_shuffle = channel_shuffle
