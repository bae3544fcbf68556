"""Running the C++ compiler. A product's path digests all that went into it, so none is ever stale."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rushlight.codegen import cache
from rushlight.runtime.pool import get_num_threads
from rushlight.utils.extensions import requirements

FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden")
SUFFIX: str = sysconfig.get_config_var("EXT_SUFFIX")
# Python's own symbols are found when the module is loaded.
_SHARED = ("-shared", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)


def default_root() -> Path:
    return Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache.directory() / "extensions")


def include_paths() -> list[str]:
    return [str(requirements.HEADERS), requirements.package("nanobind").include_dir(), sysconfig.get_path("include")]


def name_flags(name: str) -> list[str]:
    return [f"-D{prefix}_EXTENSION_NAME={name}" for prefix in ("RUSHLIGHT", "TORCH")]


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


class Build:
    """Some sources and their flags. Products are moved into place whole, so processes may build at the same time."""

    def __init__(self, name: str, sources: Sequence[Path], flags: Sequence[str], verbose: bool = False) -> None:
        self.name, self.sources, self.verbose = name, sources, verbose
        self.compiler = requirements.compiler("C++")
        self.flags = [*FLAGS, *(f"-I{path}" for path in include_paths()), *flags]

    def _run(self, *arguments: str | Path) -> bytes:
        command = [*self.compiler, *map(str, arguments)]
        if self.verbose:
            print(shlex.join(command), file=sys.stderr)
        done = subprocess.run(command, capture_output=True)
        messages = done.stderr.decode(errors="replace")
        if done.returncode:
            raise requirements.failure(self.name, self.sources, messages)
        if self.verbose:
            print(messages, end="", file=sys.stderr)
        return done.stdout

    def _make(self, target: Path, *arguments: str | Path) -> Path:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                self._run(*arguments, "-o", Path(scratch, target.name))
                Path(scratch, target.name).replace(target)
        return target

    def _object_name(self, source: Path) -> str:
        """Preprocessing takes in every header, and the macros that name the compiler's version and target."""
        return f"{source.stem}-{_digest(self.compiler, self.flags, self._run(*self.flags, '-E', '-dD', source))}.o"

    def binding(self) -> Path:
        """nanobind's own code, which is compiled once for all extensions."""
        nanobind = requirements.package("nanobind")
        folder = Path(nanobind.source_dir())
        flags = [*FLAGS, "-DNDEBUG", "-fno-strict-aliasing", f"-I{folder.parent / 'ext/robin_map/include'}"]
        flags += [f"-I{path}" for path in include_paths()[1:]]
        flags += [each for each in self.flags if each.startswith(("-D_GLIBCXX", "-stdlib="))]  # they change the ABI
        key = _digest(self.compiler, self._run("--version"), flags, nanobind.__version__, SUFFIX)
        return self._make(default_root() / f"nanobind-{key}.o", *flags, "-c", folder / "nb_combined.cpp")

    def library(self, folder: Path, link_flags: Sequence[str], keep_objects: bool) -> Path:
        with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or get_num_threads())) as pool:
            names = list(pool.map(self._object_name, self.sources))
            linked = [Path(each).read_bytes() for each in link_flags if os.path.isfile(each)]
            # A process loads a path only once, so each version has a folder of its own.
            target = folder / _digest(names, link_flags, linked) / f"{self.name}{SUFFIX}"
            if target.exists():
                return target
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                place = folder if keep_objects else Path(scratch)
                jobs = [pool.submit(self.binding)]
                for name, source in zip(names, self.sources):
                    jobs.append(pool.submit(self._make, place / name, *self.flags, "-c", source))
                return self._make(target, *_SHARED, *[job.result() for job in jobs], *link_flags)
