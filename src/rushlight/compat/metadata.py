"""What `importlib.metadata` reports for `torch`. Libraries read it to decide whether they may use PyTorch's API."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any

from rushlight.version import __version__

_FILES = {
    "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\nSummary: rushlight, standing in\n",
    "top_level.txt": "torch\n",
}


class TorchDistribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return _FILES.get(filename)

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[2] / path
