"""Signal processing."""

from rushlight.signal import windows
