"""Running programs that import `torch`."""

from rushlight.compat.alias import install, is_installed
