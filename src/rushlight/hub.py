"""Downloaded weights and model repositories, cached in the folder that PyTorch uses."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlparse

from tqdm import tqdm

from rushlight import serialization

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_GITHUB = "https://github.com"
_REPOSITORY = re.compile(r"([\w-]+)/([\w.-]+)(?::([\w./+-]+))?")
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
def _replacing(destination: Path) -> Iterator[Path]:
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
        _replacing(Path(dst).expanduser()) as partial,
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


def _check_trust(owner: str, name: str, trust_repo: bool | str) -> None:
    listing = Path(get_dir(), "trusted_list")
    if trust_repo not in (True, False, "check"):
        raise ValueError(f"hub: trust_repo must be True, False or 'check', not {trust_repo!r}")
    is_listed = listing.exists() and f"{owner}_{name}" in listing.read_text(encoding="utf-8").split()
    if trust_repo is not True and not (trust_repo == "check" and (is_listed or owner == "pytorch")):
        raise RuntimeError(f"hub: this would run the code in {owner}/{name}. If you trust it, pass trust_repo=True")
    if not is_listed:
        with listing.open("a", encoding="utf-8") as file:
            print(f"{owner}_{name}", file=file)


def _repository(github: str, force_reload: bool, skip_validation: bool, trust_repo: bool | str, verbose: bool) -> Path:
    if not (parts := _REPOSITORY.fullmatch(github)):
        raise ValueError(f"hub: a repository is named owner/name or owner/name:ref, not {github!r}")
    owner, name, ref = parts.groups()
    folder = Path(get_dir(), f"{owner}_{name}_{(ref or 'main').replace('/', '_')}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    _check_trust(owner, name, trust_repo)
    if folder.exists() and not force_reload:
        if verbose:
            print(f"Using cache found in {folder}", file=sys.stderr)
        return folder
    # GitHub serves a fork's commits under the original's name too. Branches and tags can only be the owner's.
    refs = [ref or "HEAD"] if skip_validation or not ref else [f"refs/heads/{ref}", f"refs/tags/{ref}"]
    with _replacing(folder) as partial:
        archive, unpacked = partial.parent / "archive.zip", partial.parent / "unpacked"
        for each in refs:
            try:
                download_url_to_file(f"{_GITHUB}/{owner}/{name}/archive/{quote(each)}.zip", archive, progress=verbose)
                break
            except urllib.error.HTTPError as error:
                if error.code != 404:
                    raise
        else:
            raise ValueError(f"hub: there is no repository, branch or tag {github}. A commit needs skip_validation")
        shutil.unpack_archive(archive, unpacked)
        next(unpacked.iterdir()).rename(partial)
        shutil.rmtree(folder, ignore_errors=True)
    return folder


@contextlib.contextmanager
def _entry_points(folder: Path) -> Iterator[dict[str, Any]]:
    """Run a folder's `hubconf.py`. The folder's modules can be imported while the block lasts."""
    sys.path.insert(0, str(folder))
    try:
        script = folder / "hubconf.py"
        namespace: dict[str, Any] = {"__name__": "hubconf", "__file__": str(script)}
        exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), namespace)
        if missing := [each for each in namespace.get("dependencies", ()) if not importlib.util.find_spec(each)]:
            raise RuntimeError(f"hub: {folder} needs packages that are not installed: {', '.join(missing)}")
        yield {name: each for name, each in namespace.items() if callable(each) and not name.startswith("_")}
    finally:
        sys.path.remove(str(folder))


def _chosen(entries: dict[str, Any], model: str) -> Callable[..., Any]:
    if model not in entries:
        raise RuntimeError(f"hub: hubconf.py has no callable {model!r}. It has: {', '.join(sorted(entries))}")
    return entries[model]


def load(
    repo_or_dir: str | os.PathLike[str],
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: bool | str = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Call `model` from the `hubconf.py` of the GitHub repository `owner/name[:ref]`, or of a "local" folder.

    This runs the repository's code, so one from GitHub needs `trust_repo=True` the first time.
    """
    if source.lower() == "local":
        folder = Path(repo_or_dir).expanduser()
    elif source.lower() == "github":
        folder = _repository(str(repo_or_dir), force_reload, skip_validation, trust_repo, verbose)
    else:
        raise ValueError(f"hub.load(): source must be 'github' or 'local', not {source!r}")
    with _entry_points(folder) as entries:
        return _chosen(entries, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names that `load` can call in a repository."""
    with _entry_points(_repository(github, force_reload, skip_validation, trust_repo, verbose)) as entries:
        return sorted(entries)


def help(
    github: str, model: str, force_reload: bool = False, skip_validation: bool = False, trust_repo: bool | str = "check"
) -> str | None:
    """The docstring of one of a repository's models."""
    with _entry_points(_repository(github, force_reload, skip_validation, trust_repo, True)) as entries:
        return _chosen(entries, model).__doc__
