"""Object code on disk. Entries are written atomically and checked when read; any trouble is only a cache miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_CHECK_BYTES = 16


class Entry(NamedTuple):
    """A compiled function: its arguments' kinds, the keys of the subroutines it calls, and its object file."""

    signature: str
    callees: tuple[str, ...]
    code: bytes


def directory() -> Path:
    """`RUSHLIGHT_CACHE_DIR`, or `rushlight` in the user's cache folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("RUSHLIGHT_CACHE_DIR") or Path(caches, "rushlight"))


def files() -> list[Path]:
    """The entries, whole or partly written. Anything else in the folder is somebody else's."""
    return [each for each in directory().glob("*") if re.fullmatch(r".+_[0-9a-f]{32}(\.\w+\.partial)?", each.name)]


def _check(key: str, body: bytes) -> bytes:
    return hashlib.blake2b(key.encode() + body, digest_size=_CHECK_BYTES).digest()


def read(key: str) -> Entry | None:
    try:
        content = (directory() / key).read_bytes()
    except OSError:
        return None
    body = content[_CHECK_BYTES:]
    if content[:_CHECK_BYTES] != _check(key, body):
        return None
    signature, callees, code = body.split(b"\n", 2)
    return Entry(signature.decode(), tuple(callees.decode().split()), code)


def write(key: str, entry: Entry) -> None:
    body = b"\n".join([entry.signature.encode(), " ".join(entry.callees).encode(), entry.code])
    partial = directory() / f"{key}.{os.urandom(8).hex()}.partial"
    try:
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(_check(key, body) + body)
        partial.replace(directory() / key)
    except OSError:  # with nowhere to write, the kernel lives in this process alone
        with contextlib.suppress(OSError):
            partial.unlink()
