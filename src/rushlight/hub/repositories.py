"""Fetching a repository of models, and running its `hubconf.py`."""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import os
import re
import shutil
import sys
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rushlight.hub.downloads import download_url_to_file, get_dir, replacing

_GITHUB = "https://github.com"
_REPOSITORY = re.compile(r"([\w-]+)/([\w.-]+)(?::([\w./+-]+))?")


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
    with replacing(folder) as partial:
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
