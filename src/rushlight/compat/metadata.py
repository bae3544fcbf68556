"""What `importlib.metadata` reports for the aliases. Libraries read it to decide which APIs they may use."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any

from rushlight.version import __version__, vision

_VERSIONS = {"torch": __version__, "torchvision": vision}


class StandIn(importlib.metadata.Distribution):
    def __init__(self, alias: str) -> None:
        fields = f"Name: {alias}\nVersion: {_VERSIONS[alias]}\nSummary: rushlight, standing in\n"
        self._files = {"METADATA": f"Metadata-Version: 2.1\n{fields}", "top_level.txt": f"{alias}\n"}

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path
