"""Names for annotations."""

from __future__ import annotations

import os
from typing import IO, TypeAlias

from rushlight.runtime import devices, dtypes, layouts

Number: TypeAlias = int | float | bool
Device: TypeAlias = devices.device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

_int, _float, _bool, _dtype, _device = int, float, bool, dtypes.dtype, devices.device
_size: TypeAlias = layouts.Size | list[int] | tuple[int, ...]
