"""Downloading files and weights, which are cached in the folder that PyTorch uses."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from tqdm import tqdm

from rushlight import serialization

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_SECONDS_OF_SILENCE = 120
_chosen_folder: str | None = None


def get_dir() -> str:
    """The cache folder: the one given to `set_dir`, or `$TORCH_HOME/hub`, or `torch/hub` in the user's cache."""
    home = os.environ.get("TORCH_HOME") or os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    return _chosen_folder or os.path.expanduser(os.path.join(home, "hub"))


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the cache folder for the rest of this process."""
    global _chosen_folder
    _chosen_folder = os.path.expanduser(d)


@contextlib.contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """A path to fill, which takes the destination's place only if the block ends well."""
    with tempfile.TemporaryDirectory(suffix=".partial", dir=destination.parent) as folder:
        yield Path(folder, destination.name)
        Path(folder, destination.name).replace(destination)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Save what is at `url` as `dst`, which appears only when whole and when its SHA-256 starts with `hash_prefix`."""
    request, digest = urllib.request.Request(url, headers={"User-Agent": "rushlight"}), hashlib.sha256()
    with (
        replacing(Path(dst).expanduser()) as partial,
        urllib.request.urlopen(request, timeout=_SECONDS_OF_SILENCE) as response,
        partial.open("wb") as file,
    ):
        promised = int(response.headers.get("Content-Length", 0))
        with tqdm(total=promised or None, unit="B", unit_scale=True, disable=not progress) as bar:
            while chunk := response.read(1 << 18):
                digest.update(chunk)
                bar.update(file.write(chunk))
        if file.tell() < promised:
            raise ConnectionError(f"the download of {url} ended after {file.tell()} of {promised} bytes")
        if hash_prefix and not digest.hexdigest().startswith(hash_prefix.lower()):
            raise RuntimeError(f"invalid hash value for {url}: expected {hash_prefix}, got {digest.hexdigest()}")
        file.flush()
        os.fsync(file.fileno())


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Load the checkpoint at `url`, which is downloaded once into `model_dir` (by default `get_dir()/checkpoints`).

    With `check_hash`, the file's name must end in `-<start of its SHA-256>.<extension>`, and the download must match.
    """
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url(): {url} does not end in a file's name, so give file_name")
    path = Path(model_dir or Path(get_dir(), "checkpoints")).expanduser() / name
    if path.exists():
        return _load_checkpoint(path, map_location, weights_only)
    prefix = found[1] if check_hash and (found := HASH_REGEX.search(name)) else None
    if check_hash and not prefix:
        raise ValueError(f"load_state_dict_from_url(): check_hash needs a name like model-0a1b2c3d.pth, not {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if progress:
        print(f'Downloading: "{url}" to {path}', file=sys.stderr)
    download_url_to_file(url, path, prefix, progress)
    try:
        return _load_checkpoint(path, map_location, weights_only)
    except serialization.BadFileError:
        path.unlink(missing_ok=True)  # a login page in a model's place would otherwise be served from here for ever
        raise


def _load_checkpoint(path: Path, map_location: Any, weights_only: bool) -> Any:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(members := archive.namelist()) == 1:  # older zoos zipped a checkpoint to save space
                with archive.open(members[0]) as member, tempfile.TemporaryFile() as unpacked:
                    shutil.copyfileobj(member, unpacked)
                    unpacked.seek(0)
                    return serialization.load(unpacked, map_location, weights_only=weights_only)
    return serialization.load(path, map_location, weights_only=weights_only)
