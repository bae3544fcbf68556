"""Run at start-up by any Python that descends from a process with the alias, which put this folder on PYTHONPATH.

That Python may be a tool that never imports `torch`, or belong to another environment. So this imports little.
"""

from __future__ import annotations

import importlib.util
import os
import sys

TYPE_CHECKING = False  # `typing` takes longer to import than the rest of start-up
if TYPE_CHECKING:
    from typing import Any


class _Waiting:
    """Gives way to rushlight's own finder at the first question about one of the aliases."""

    def _successor(self, name: str | None) -> Any:
        if name not in ("torch", "torchvision") or importlib.util.find_spec("rushlight") is None:
            return None
        from rushlight.compat import alias

        if alias.is_installed():  # that finder has been asked already
            return None
        sys.meta_path.remove(self)
        return alias.active_finder()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        finder = self._successor(name)
        return finder and finder.find_spec(name, path, target)

    def find_distributions(self, context: Any = None) -> Any:
        finder = self._successor(getattr(context, "name", None))
        return finder.find_distributions(context) if finder else ()


sys.meta_path.insert(0, _Waiting())

# Step aside for the `sitecustomize` that this one hides. If there is none, `site` expects the error and ignores it.
sys.path.remove(os.path.dirname(__file__))
del sys.modules["sitecustomize"]
importlib.import_module("sitecustomize")
