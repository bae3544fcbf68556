"""Moving elements between an image's channels and its pixels."""

from __future__ import annotations

from rushlight.ops.shuffles import channel_shuffle, pixel_shuffle, pixel_unshuffle

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]
