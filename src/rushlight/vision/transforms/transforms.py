"""The module path under which programs and pickles also know the transforms."""

from rushlight.vision.transforms import *  # noqa: F403
