"""The switch for the inference shortcut of the Transformer layers."""

from __future__ import annotations

_settings = {"fastpath": True}


def get_fastpath_enabled() -> bool:
    """The value last given to `set_fastpath_enabled`."""
    return _settings["fastpath"]


def set_fastpath_enabled(value: bool) -> None:
    """Set whether `TransformerEncoder` may give zeros for padded positions in inference."""
    _settings["fastpath"] = value
