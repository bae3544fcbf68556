"""Downloading, checking and unpacking the files of data sets."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from rushlight.hub.downloads import download_url_to_file, replacing
from rushlight.vision.datasets.vision import Folder

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def calculate_md5(fpath: Folder) -> str:
    """A file's MD5 digest, which is what data sets publish."""
    with open(fpath, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def check_integrity(fpath: Folder, md5: str | None = None) -> bool:
    """Whether the file exists, and has the digest if one is given."""
    return os.path.isfile(fpath) and (md5 is None or calculate_md5(fpath) == md5)


def _file_name(url: str) -> str:
    return os.path.basename(urlparse(url).path)


def download_url(url: str, root: Folder, filename: str | None = None, md5: str | None = None) -> None:
    """Download a file into `root`, unless it is there already. It appears only when whole and checked."""
    path = Path(root).expanduser() / (filename or _file_name(url))
    if check_integrity(path, md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        download_url_to_file(url, partial)
        if not check_integrity(partial, md5):
            raise RuntimeError(f"the download of {url} is corrupted: its MD5 is {calculate_md5(partial)}, not {md5}")


def extract_archive(from_path: Folder, to_path: Folder | None = None, remove_finished: bool = False) -> str:
    """Unpack a zip or tar archive, or a compressed file, into a folder that is by default its own.

    Each file appears only when whole, and none is written outside the folder.
    """
    archive = Path(from_path)
    folder = archive.parent if to_path is None else Path(to_path)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(suffix=".partial", dir=folder) as partial:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(partial)
        elif ".tar" in archive.suffixes or archive.suffix in (".tgz", ".tbz", ".tbz2"):
            with tarfile.open(archive) as tarred:
                tarred.extractall(partial, filter="data")
        elif archive.suffix in _DECOMPRESSORS:
            with _DECOMPRESSORS[archive.suffix](archive) as packed, Path(partial, archive.stem).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        else:
            raise RuntimeError(f"extract_archive(): {archive} is not a zip, tar, gz, bz2 or xz file by its name")
        for path in sorted(Path(partial).rglob("*")):
            place = folder / path.relative_to(partial)
            place.mkdir(exist_ok=True) if path.is_dir() and not path.is_symlink() else path.replace(place)
    if remove_finished:
        archive.unlink()
    return str(folder)


def download_and_extract_archive(
    url: str,
    download_root: Folder,
    extract_root: Folder | None = None,
    filename: str | None = None,
    md5: str | None = None,
    remove_finished: bool = False,
) -> None:
    """`download_url`, then `extract_archive`."""
    download_url(url, download_root, filename, md5)
    extract_archive(Path(download_root).expanduser() / (filename or _file_name(url)), extract_root, remove_finished)


def verify_str_arg(value: str, arg: str | None = None, valid_values: Iterable[str] | None = None) -> str:
    """`value`, if it is one of the valid ones."""
    if not isinstance(value, str) or (valid_values is not None and value not in valid_values):
        raise ValueError(
            f"Unknown value {value!r} for argument {arg}. Valid values are {', '.join(valid_values or ())}"
        )
    return value
